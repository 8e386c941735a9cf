"""The columns and the container of a training table. Tables become `Rows` here, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nadekit._errors import (
    CellError,
    DataWarning,
    InputError,
    RowCount,
    Setting,
    listing,
    near_matches,
    shown,
    warn,
)
from nadekit._frames import containers
from nadekit._frames.cells import Cells, Name, cells_from_list
from nadekit._frames.table import Table
from nadekit._rows import UNOBSERVED, Rows, Variable
from nadekit._schema.columns import COLUMN_TYPES
from nadekit._schema.columns.base import ONE_VALUE, Column, IgnoredColumn, ModelledColumn
from nadekit._schema.columns.binary import BinaryColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.gaps import Gaps, with_gaps
from nadekit._schema.kinds import Kinds, column_type, declared_kinds, position_of
from nadekit._schema.summaries import ColumnSummary
from nadekit._schema.table_summary import TableSummary
from nadekit._typing import Array, Float64, TableLike


class ColumnRules(NamedTuple):
    """An estimator's settings that decide its schema.

    `numbers` is "grid" or "mixture"; or "counts", for the `Vocabulary` of a model of documents.
    """

    kinds: Kinds
    missing: str
    numbers: str = "mixture"


@dataclass(eq=False)
class Schema:
    """`missing` is "value" or "unobserved"; or "refuse", for a model of complete binary data."""

    columns: list[Column]
    container: dict[str, Any]
    missing: str

    @classmethod
    def fit(cls, table: Table, rules: ColumnRules, weights: Float64) -> "Schema":
        """The schema of a table in memory. A matrix of 0 and 1 needs no summary."""
        declared = declared_kinds(rules.kinds, table.names)
        ignored = {at for at, kind in declared.items() if kind == "ignore"}
        kept = [at for at in range(len(table.names)) if at not in ignored]
        is_binary = all(kind in ("binary", "ignore") for kind in declared.values())
        if is_binary and table.bits_in(kept) is not None:
            cells = map(table.example, range(len(table.names)))
            columns: list[Column] = [
                IgnoredColumn(it.name, it.family)
                if at in ignored
                else BinaryColumn(it.name, it.family, it.dtype, labels=[0, 1])
                for at, it in enumerate(cells)
            ]
            return cls(columns, table.container, rules.missing)
        return cls.from_summary(TableSummary.of(table, rules.kinds, weights), rules)

    @classmethod
    def from_summary(cls, summary: TableSummary, rules: ColumnRules) -> "Schema":
        if rules.numbers == "counts":
            raise InputError(
                "a model of word counts cannot read them in parts. Give it a sparse matrix, or a "
                "LIBSVM or sparse .npz file, on one machine."
            )
        columns = [_fit_column(each, rules.missing) for each in summary.columns]
        if rules.numbers == "grid":
            columns = [
                it.with_grid(each) for it, each in zip(columns, summary.columns, strict=True)
            ]
            columns = with_gaps(columns, summary.columns, summary.gaps)
        schema = cls(columns, summary.container, rules.missing)
        if not schema.modelled:
            raise InputError(
                "no column is left to model: each is blank, ignored, or looks like an ID or free "
                "text. Declare one, as in ",
                Setting("kinds", "categorical", columns[0].name),
                ".",
            )
        for column, each in zip(columns, summary.columns, strict=True):
            for note in column.notes(each):
                warn(note)
        return schema

    @cached_property
    def modelled(self) -> list[ModelledColumn]:
        """The columns that the networks see. An "index" is a position in this list."""
        return [column for column in self.columns if isinstance(column, ModelledColumn)]

    @cached_property
    def variables(self) -> list[Variable]:
        return [column.variable for column in self.modelled]

    @cached_property
    def places(self) -> list[int]:
        """Where each modelled column is among all the columns."""
        return [place for place, it in enumerate(self.columns) if isinstance(it, ModelledColumn)]

    @cached_property
    def indices(self) -> dict[Name, int]:
        return {column.name: index for index, column in enumerate(self.modelled)}

    @cached_property
    def slots(self) -> dict[int, int]:
        """For each numeric one of the modelled columns, its column in `Rows.values`."""
        numeric = [index for index, it in enumerate(self.variables) if it.is_numeric]
        return {index: slot for slot, index in enumerate(numeric)}

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps.of(self.modelled, self.slots)

    @cached_property
    def is_binary(self) -> bool:
        return all(variable.is_bit for variable in self.variables)

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    @property
    def is_named(self) -> bool:
        return self.container["library"] in containers.FRAME_LIBRARIES

    def locate(self, table: Table, owner: str = "the model") -> list[int]:
        """Where each modelled column is in `table`: by name if both have names."""
        if self.is_named and table.frame is not None:
            found = {str(name): position for position, name in enumerate(table.names)}
            wanted = [column.name for column in self.modelled]
            if absent := [name for name in wanted if str(name) not in found]:
                spare = [name for name in table.names if name not in set(self.names)]
                hint = near_matches(absent[0], spare) if spare else "Add it, blank if unknown."
                raise InputError(f"the data lacks the column {listing(absent)}. {hint}")
            return [found[str(name)] for name in wanted]
        if len(table.names) != len(self.columns):
            raise InputError(
                f"X has {len(table.names)} features, but {owner} is expecting {len(self.columns)} "
                "features as input. Give it the columns that it was fitted on."
            )
        return self.places

    def index_of(self, column: object, setting: str) -> int:
        """Where a column that the user names is among the modelled ones."""
        place = position_of(column, self.names, setting)
        if place not in self.places:
            raise InputError(
                f"{setting}: column {self.names[place]!r} is left out of the model. To use it, "
                "fit with ",
                Setting("kinds", "categorical", self.names[place]),
                ".",
            )
        return self.places.index(place)

    def encode_condition(self, given: Any) -> tuple[Rows, list[int]]:
        """A dict's one row or a frame's rows, unobserved but for the given cells; and the indices
        of their columns."""
        if isinstance(given, Mapping):
            columns = [cells_from_list(name, [value]) for name, value in given.items()]
        elif nw.dependencies.is_into_dataframe(given):
            table = Table(given)
            columns = [table.column(position) for position in range(len(table.names))]
        else:
            raise InputError(
                f"given must be a dict from column to value or a frame, not {shown(given)}."
            )
        indices = [self.index_of(cells.name, "given") for cells in columns]
        n_rows = len(columns[0].blank) if columns else 1
        codes = np.full((n_rows, len(self.modelled)), UNOBSERVED, np.int16)
        values = np.full((n_rows, len(self.slots)), np.nan)
        for index, cells in zip(indices, columns, strict=True):
            codes[:, index], x = self.modelled[index].encode_condition(cells)
            if x is not None:
                values[:, self.slots[index]] = x
        return self.gaps.from_dates(Rows.of(codes, values)), indices

    def covering(self, rows: Rows) -> "Schema":
        """This schema, or a copy whose bounds and dtypes cover the numbers of these rows."""
        columns = list(self.columns)
        for part in rows.slices() if self.slots else ():
            numbers = rows.take(part)[1] if rows.dates is None else rows.dates[part]
            for index, x in zip(self.slots, numbers.T, strict=True):
                column = columns[self.places[index]]
                assert isinstance(column, NumericColumn)
                x = x[~np.isin(x, column.labels)]  # An extreme value stays out of bounds.
                low = float(np.fmin.reduce(x, initial=column.low))
                high = float(np.fmax.reduce(x, initial=column.high))
                if (low, high) != (column.low, column.high):
                    columns[self.places[index]] = replace(column, low=low, high=high).widened(x)
        return self if columns == self.columns else replace(self, columns=columns)

    def keeping(self, given: Rows, indices: Sequence[int]) -> "Schema":
        """A copy that decodes the given numbers of these columns as they are."""
        columns = list(self.columns)
        for index in set(indices) & self.slots.keys():
            column, x = self.modelled[index], given.values[:, self.slots[index]]
            assert isinstance(column, NumericColumn)
            if not np.isin(x, column.variable.points).all():
                columns[self.places[index]] = replace(column, decimals=None).widened(x)
        return replace(self, columns=columns) if indices else self

    def unrounded(self) -> "Schema":
        """A copy that decodes real numbers with all their digits."""
        columns = [
            replace(it, decimals=None) if isinstance(it, NumericColumn) else it
            for it in self.columns
        ]
        return replace(self, columns=columns)

    def encode_others(self, X: TableLike, index: int, owner: str) -> Rows:
        """Rows for a query about one column, which is not read. Absent columns are unobserved."""
        if nw.dependencies.is_pandas_like_series(X):  # One row of a frame.
            X = X.to_dict()
        if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
            X = {name: [row.get(name) for row in X] for name in {it: 0 for row in X for it in row}}
        if isinstance(X, Mapping):
            n_rows = max((len(it) for it in X.values() if np.ndim(it)), default=1)
            if any(np.shape(it) not in ((), (n_rows,)) for it in X.values()):
                raise InputError("the lists in X differ in length. Give each one value a row.")
            names = [self.names[position_of(name, self.names, "X")] for name in X]
            matrix = np.empty((n_rows, max(len(X), 1)), object)
            for position, it in enumerate(X.values()):
                matrix[:, position] = list(it) if np.ndim(it) else it
            table, found = Table(matrix), {str(name): at for at, name in enumerate(names)}
            table.names = names or table.names
        else:
            table = Table(X)
            found = {str(name): position for position, name in enumerate(table.names)}
            # Beside a column that the model does not know, an absent one is more likely misspelt.
            if not (self.is_named and table.frame is not None):
                self.locate(table, owner)
                found = {str(name): position for position, name in enumerate(self.names)}
            elif found.keys() - set(map(str, self.names)):
                others = [it for it in self.columns if it is not self.modelled[index]]
                replace(self, columns=others).locate(table, owner)
        positions = [found.get(str(column.name)) for column in self.modelled]
        positions[index] = None
        try:
            return self.gaps.from_dates(self._encode(table, positions, owner))
        except CellError as error:
            if not isinstance(X, Mapping) or error.unseen is None:
                raise
            raise CellError(error.row, error.column, error.problem, [ONE_VALUE]) from None

    def encode(self, table: Table, owner: str = "the model", *, filling: bool = False) -> Rows:
        """The table's rows, encoded. `owner` is the estimator's name in messages.

        With `filling`, any cell may be blank.
        """
        return self.gaps.from_dates(self._encode(table, self.locate(table, owner), owner, filling))

    def encode_leniently(
        self, table: Table, owner: str, *, filling: bool = False
    ) -> tuple[Rows, Array]:
        """As `encode`, but a cell of a kind that training never saw is unobserved, with a warning.

        Such a cell is a 2 in a binary column, or a word among numbers. Also returns their mask.
        """
        unseen = np.zeros((table.n_rows, len(self.modelled)), bool, order="F")
        lenient = None if self.missing == "refuse" else unseen
        rows = self._encode(table, self.locate(table, owner), owner, filling, lenient)
        return self.gaps.from_dates(rows), unseen

    def _encode(
        self,
        table: Table,
        positions: Sequence[int | None],
        owner: str,
        filling: bool = False,
        unseen: Array | None = None,
    ) -> Rows:
        is_aligned = self.is_binary and len(table.names) == len(self.columns)
        if is_aligned and (bits := table.bits_in(self.places)) is not None:
            return Rows.of(bits)
        try:
            if table.is_sparse:
                return self._encode_sparse(table, filling, unseen)
            rows = Rows.of(*self._encode_columns(table, positions, unseen))
        except CellError as error:
            if self.missing != "refuse" or not any(isinstance(it, Setting) for it in error.remedy):
                raise
            remedy = f"{owner} takes only 0 and 1: recode the column, leave it out, or use NADE."
            raise CellError(error.row, error.column, error.problem, [remedy]) from None
        if self.missing == "unobserved" or filling or rows.codes.min() != UNOBSERVED:
            return rows
        blank = (rows.codes == UNOBSERVED) & [position is not None for position in positions]
        if not (blank := blank if unseen is None else blank & ~unseen).any():
            return rows
        if self.missing == "refuse":
            row, index = np.argwhere(blank)[0]
            name = self.modelled[index].name
            remedy = f"{owner} cannot model that: fill it, or use NADE."
            raise CellError(int(row), name, "the cell is blank (NaN).", [remedy])
        names = listing(self.modelled[index].name for index in np.flatnonzero(blank.any(axis=0)))
        news = "so its blanks here are taken as unobserved and summed out"
        count = RowCount(int(blank.any(axis=1).sum()), len(rows))
        warn(DataWarning(f"column {names} had no blanks in training, {news}, in ", count, "."))
        return rows

    def decode(self, codes: Array, values: Float64) -> TableLike:
        """Rows in the training data's container. A frame omits the ignored columns."""
        if self.is_binary and not self.is_named and len(self.modelled) == len(self.columns):
            dtype = np.dtype(self.container["dtype"])
            return containers.build_matrix(self.container, codes.astype(dtype, copy=False))
        values, every = self.gaps.to_dates(values), range(len(self.modelled))
        return self.build([self.decode_column(index, codes, values) for index in every])

    def build(self, cells: list[Cells]) -> TableLike:
        """The modelled columns' cells, in the training data's container."""
        if not self.is_named:
            nothing, none = np.empty(0), np.full(len(cells[0].blank), -1)
            for place, column in enumerate(self.columns):
                if not isinstance(column, ModelledColumn):
                    cells.insert(place, Cells(column.name, "string", nothing, none < 0, none))
        return containers.build(self.container, cells)

    def decode_column(self, index: int, codes: Array, values: Float64) -> Cells:
        x = values[:, self.slots[index]] if index in self.slots else None
        return self.modelled[index].decode(codes[:, index], x)

    def with_ignored(self, by_modelled: Float64) -> Float64:
        """A matrix over the modelled columns, with zeros inserted for the ignored ones."""
        if len(self.modelled) == len(self.columns):
            return by_modelled
        wide = np.zeros((len(by_modelled), len(self.columns)))
        wide[:, self.places] = by_modelled
        return wide

    def to_dict(self) -> dict[str, Any]:
        columns = [column.to_dict() for column in self.columns]
        return {"columns": columns, "container": self.container, "missing": self.missing}

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> "Schema":
        columns = [column_type(each["kind"]).from_dict(each) for each in tree["columns"]]
        if tree["missing"] not in ("value", "unobserved", "refuse"):
            raise ValueError(f"{tree['missing']!r} is no way to treat blanks")
        return cls(columns, tree["container"], tree["missing"])

    def _encode_columns(
        self, table: Table, positions: Sequence[int | None], unseen: Array | None = None
    ) -> tuple[Array, Float64]:
        codes = np.full((len(positions), table.n_rows), UNOBSERVED, np.int16)
        values = np.full((table.n_rows, len(self.slots)), np.nan)
        few_rows = table.few_rows()
        for index, (column, position) in enumerate(zip(self.modelled, positions, strict=True)):
            if position is None:
                continue
            plain = [_encode_value(column, row[position]) for row in few_rows]
            x: Any
            if plain and None not in plain:
                codes[index], x = zip(*plain, strict=True)
            else:
                codes[index], x = _encode_cells(column, table.column(position), unseen, index)
            if index in self.slots:
                values[:, self.slots[index]] = x
        return np.ascontiguousarray(codes.T), values

    def _encode_slice(self, dense: Array) -> tuple[Array, Float64]:
        # Every cell was checked, and any warning issued. This mask says so.
        return self._encode_columns(
            Table(dense), self.places, np.ones((len(dense), len(self.places)), bool)
        )

    def _encode_sparse(self, table: Table, filling: bool, unseen: Array | None) -> Rows:
        """Check every cell now, but keep the matrix, and encode each slice as it is needed."""
        for index, (column, position) in enumerate(zip(self.modelled, self.places, strict=True)):
            cells = table.column(position)
            _encode_cells(column, cells, unseen, index)
            if self.missing == "refuse" and cells.blank.any() and not filling:
                raise cells.error(cells.blank, "is a blank (NaN).", "Fill it, or use NADE.")
        n_rows = table.n_rows
        return Rows(table.matrix, np.empty((n_rows, 0)), np.ones(n_rows), self._encode_slice)


def _fit_column(summary: ColumnSummary, missing: str) -> Column:
    if summary.declared:
        chosen = column_type(summary.declared)
    else:
        chosen = next(each for each in COLUMN_TYPES if each.detect(summary))
    return chosen.fit(summary, missing == "value" and summary.n_blank > 0)


def _encode_cells(
    column: ModelledColumn, cells: Cells, unseen: Array | None, index: int
) -> tuple[Array, Float64 | None]:
    """`column.encode`. Given the mask `unseen`, its column `index` marks what would be refused."""
    try:
        return column.encode(cells)
    except CellError as error:
        if unseen is None or (faulty := error.unseen) is None:
            raise
        if not unseen[faulty, index].all():
            note = f"column {column.name!r} has values of a kind that training never saw, in "
            count = RowCount(int(faulty.sum()), len(faulty))
            warn(DataWarning(note, count, f": {error.problem} Those cells are taken as unknown."))
    unseen[faulty, index] = True
    codes, x = _encode_cells(column, cells.without(faulty), unseen, index)
    codes[faulty] = UNOBSERVED
    return codes, x


def _encode_value(column: ModelledColumn, value: Any) -> tuple[int, float] | None:
    if value is None or (type(value) is float and value != value):
        return column.variable.blank_code, np.nan
    return column.encode_value(value)
