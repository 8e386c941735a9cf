"""The base classes of the column types."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from nadekit._errors import CellError, DataWarning, InputError, Setting
from nadekit._frames.cells import Cells, Name
from nadekit._rows import Variable
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64

ONE_VALUE = (
    "It takes one value for each column. For a range or a choice of values, sample with a where "
    "condition."
)


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the training table. `family` and `dtype` are those of its `Cells`."""

    kind: ClassVar[str]  # The type's name in `kinds=` and in model files.
    name: Name
    family: str
    dtype: dict[str, Any] = field(default_factory=dict)
    has_blank: bool = False  # Whether blank is one of its outcomes.
    labels: list[Any] = field(default_factory=list)  # Categories, or numbers with a point mass.

    @classmethod
    def accepts(cls, cells: Cells) -> bool:
        """Whether this type should summarise such cells, when no kind is declared."""
        return False

    @classmethod
    def summarise(cls, cells: Cells, weights: Float64) -> ColumnSummary:
        """What `detect` and `fit` need to know of these cells."""
        return ColumnSummary.of(cells, weights)

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        """Whether a column with no declared kind is of this type."""
        return False

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> "Column":
        """The column that the summary of all its training cells describes."""
        return cls(summary.name, summary.family, summary.dtype, has_blank)

    def with_grid(self, summary: ColumnSummary) -> Self:
        """This column with its numbers in bins, if it has any. It was fitted to `summary`."""
        return self

    def notes(self, summary: ColumnSummary) -> list[DataWarning]:
        """What the user should know of how the column was fitted to this summary."""
        return []

    def describe(self) -> list[str]:
        """A few phrases about its values, for `nadekit info`."""
        return ["blanks"] * self.has_blank

    def to_dict(self) -> dict[str, Any]:
        """Its entry in a model file. Format 1 has all these keys in every column."""
        return {
            "name": self.name,
            "kind": self.kind,
            "family": self.family,
            "dtype": self.dtype,
            "has_blank": self.has_blank,
            "labels": self.labels,
        } | {"shape": {}, "step": 1, "decimals": None, "zone": None}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], **fields: Any) -> Self:
        shared = (stored[key] for key in ("name", "family", "dtype", "has_blank", "labels"))
        if not (isinstance(stored["dtype"], dict) and isinstance(stored["labels"], list)):
            raise ValueError(f"column {stored['name']!r} has no dtype or no list of labels")
        return cls(*shared, **fields)


class IgnoredColumn(Column):
    """A column that is left out of the model: by request, or as no other type detects it."""

    kind = "ignore"

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        return True

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> Column:
        return cls(summary.name, summary.family)

    def notes(self, summary: ColumnSummary) -> list[DataWarning]:
        name, left_out = self.name, "and is left out of the model."
        if summary.declared is not None:
            return []
        if not summary.n_filled:
            return [DataWarning(f"column {name!r} is blank throughout, {left_out}")]
        counts = f"{summary.n_labels_text} distinct values in {summary.n_filled:,} cells"
        keep, ignore = (Setting("kinds", kind, name) for kind in ("categorical", "ignore"))
        note = f"column {name!r} looks like an ID or free text ({counts}), {left_out}"
        return [DataWarning(note, " To model it, use ", keep, "; to silence this, ", ignore, ".")]

    def describe(self) -> list[str]:
        return ["left out of the model"]


class ModelledColumn(Column, ABC):
    """A column that the networks see as one `Variable`."""

    @property
    @abstractmethod
    def variable(self) -> Variable: ...

    @abstractmethod
    def encode(self, cells: Cells) -> tuple[Array, Float64 | None]:
        """Each cell's code (int16) and, if the variable is numeric, its number or NaN."""

    @abstractmethod
    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        """The cells that `encode` would turn into these codes and numbers."""

    @property
    def is_quantity(self) -> bool:
        """Whether its cells are its variable's numbers, in some unit."""
        return self.variable.is_numeric

    def encode_value(self, value: Any) -> tuple[int, float] | None:
        """A shortcut to `encode` for one Python value. None means that `encode` must be used."""
        return None

    def encode_condition(self, cells: Cells) -> tuple[Array, Float64 | None]:
        """As `encode`, for a column of `given`. A value that cannot be sampled is an error."""
        place = f"given: column {self.name!r}"
        if cells.family == "other":
            raise InputError(f"{place} needs one value, not {cells.data[0]}. {ONE_VALUE}")
        if cells.blank.any() and not self.has_blank:
            problem = "is never blank in this model. Leave it out of the condition."
            raise InputError(f"{place} {problem}")
        try:
            if not cells.blank.all() and (fault := self._fault_in_condition(cells)):
                raise InputError(f"{place} {fault}")
            return self.encode(cells)
        except CellError as error:
            remedy = ONE_VALUE if error.unseen is not None else "Give another value."
            raise InputError(f"{place}: {error.problem} {remedy}") from None

    def repeated(self, value: Any, drawn: Cells) -> Cells:
        """The cells for a value of `given`, from those that `decode` made of it."""
        return drawn

    def _fault_in_condition(self, cells: Cells) -> str | None:
        """Why one of these cells, which `encode` may accept, cannot be a condition."""
        return None
