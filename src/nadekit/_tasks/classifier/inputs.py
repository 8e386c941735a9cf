"""What a classifier's hidden layer reads: a table's cells, as a sparse matrix."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nadekit._errors import DataWarning, listing
from nadekit._frames.table import Table
from nadekit._kernels.core.layout import Layout
from nadekit._kernels.sparse_layer import input_matrix
from nadekit._networks.shallow.layout import Architecture, lay_out
from nadekit._rows import UNOBSERVED, Rows
from nadekit._schema.schema import Schema
from nadekit._tasks.classifier.numbers import MOST_NUMBERS, NumericInputs, normalised
from nadekit._typing import Array, Float64, TableLike


@dataclass(frozen=True)
class Inputs:
    """Turns a table into the inputs of a hidden layer: a NADE's rows of W, then `numbers`."""

    schema: Schema
    architecture: Architecture
    numbers: NumericInputs | None = None

    def with_numbers(self, rows: Rows) -> "Inputs":
        """With the further inputs of any numeric columns, fitted to these rows."""
        if not 0 < len(self.schema.slots) <= MOST_NUMBERS:
            return self
        return replace(self, numbers=NumericInputs.fit(self.schema, rows))

    @property
    def n_inputs(self) -> int:
        return self.layout.n_inputs + (self.numbers.n_inputs if self.numbers else 0)

    @property
    def layout(self) -> Layout:
        return lay_out(self.schema.variables, self.architecture)

    @property
    def of_unseen_labels(self) -> Array:
        """The inputs that stand for a label that training never saw."""
        net = self.layout
        pairs = zip(net.columns["first_code"], self.schema.variables, strict=True)
        codes = [first + variable.n_labels for first, variable in pairs if variable.has_unseen]
        return net.input_row[codes]

    def rows(self, X: TableLike, owner: str) -> Rows:
        filling = self.schema.missing != "refuse"
        rows, unseen = self.schema.encode_leniently(Table(X), owner, filling=filling)
        parts = rows.slices() if self.schema.missing == "value" and rows.has_unobserved() else ()
        blank = [((rows.take(it)[0] == UNOBSERVED) & ~unseen[it]).any(axis=0) for it in parts]
        if len(indices := np.flatnonzero(np.any(blank, axis=0))):
            names = listing(self.schema.modelled[index].name for index in indices)
            message = f"column {names} had no blanks in training. Its blanks here add no input."
            warnings.warn(message, DataWarning, stacklevel=4)
        return rows

    def matrix(self, rows: Rows) -> Any:
        layout = self.layout
        parts = [self._matrix(layout, *rows.take(part)) for part in rows.slices()]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")

    def _matrix(self, layout: Layout, codes: Array, values: Float64) -> Any:
        own = input_matrix(layout, codes, values)
        if self.numbers is None:
            return own
        return sparse.hstack([own, self.numbers.matrix(normalised(self.schema, values))], "csr")

    def to_dict(self) -> dict[str, Any]:
        tree = {"schema": self.schema.to_dict(), "architecture": self.architecture.to_dict()}
        return tree | ({"numbers": asdict(self.numbers)} if self.numbers else {})

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> "Inputs":
        schema, stored = Schema.from_dict(tree["schema"]), tree.get("numbers")
        numbers = NumericInputs.checked(stored, len(schema.slots)) if stored else None
        return cls(schema, Architecture.from_dict(tree["architecture"], 10**5), numbers)
