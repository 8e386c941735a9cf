"""The schema of word counts: a column for each word, and a row for each document."""

from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from nadekit._errors import CellError, InputError
from nadekit._frames import containers
from nadekit._frames.cells import cells_from_array
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.columns.base import Column, ModelledColumn
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._typing import Array, Float64, TableLike

MAX_LENGTH = 10_000_000
_REMEDY = "Give whole numbers from 0, as CountVectorizer does, and not tf-idf weights."


class WordColumn(Column):
    kind = "count"


class Vocabulary(Schema):
    """Its rows' `codes` are a CSR matrix of counts, which is never made dense."""

    @classmethod
    def fit(cls, table: Table, rules: ColumnRules, weights: Float64) -> "Vocabulary":
        return cls.from_dict({"words": table.names, "container": table.container})

    @cached_property
    def modelled(self) -> list[ModelledColumn]:
        return cast(list[ModelledColumn], self.columns)

    @cached_property
    def places(self) -> list[int]:
        return list(range(len(self.columns)))

    def encode(self, table: Table, owner: str = "the model", *, filling: bool = False) -> Rows:
        counts = _as_csr(table, self.locate(table, owner))
        x = counts.data.astype(float)
        if (faulty := ~((x >= 0) & (x <= MAX_LENGTH) & (x == np.floor(x)))).any():
            at = int(faulty.argmax())
            row = int(np.searchsorted(counts.indptr, at, "right")) - 1
            problem = f"{x[at]:g} is not a count of words."
            raise CellError(row, self.columns[counts.indices[at]].name, problem, [_REMEDY])
        counts = counts.astype(np.int32)
        counts.eliminate_zeros()
        if (lengths := counts.sum(axis=1)).max() > MAX_LENGTH:
            raise InputError(
                f"row {lengths.argmax()} has {lengths.max():,} words, and the limit is "
                f"{MAX_LENGTH:,}. Split that document."
            )
        return Rows.of(counts)

    def decode(self, codes: Any, values: Float64) -> TableLike:
        """Counts as int64, in the training data's container."""
        if self.container["library"].startswith("csr"):
            return containers.build_matrix(self.container, codes)
        dense: Array = codes.toarray()
        if not self.is_named:
            return dense
        return self.build(list(map(cells_from_array, self.names, dense.T)))

    def to_dict(self) -> dict[str, Any]:
        return {"words": self.names, "container": self.container}

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> "Vocabulary":
        columns: list[Column] = [WordColumn(name, "integer") for name in tree["words"]]
        return cls(columns, tree["container"], "refuse")


def schema_type(rules: ColumnRules) -> type[Schema]:
    return Vocabulary if rules.numbers == "counts" else Schema


def _as_csr(table: Table, positions: list[int]) -> Any:
    """The numbers in these columns. A matrix has no other columns."""
    if table.frame is None and table.matrix.dtype.kind in "biuf":
        is_half = table.matrix.dtype == np.float16  # SciPy has no such dtype.
        return sparse.csr_array(table.matrix.astype(np.float32) if is_half else table.matrix)
    columns = []
    for position in positions:
        try:
            columns.append(sparse.csc_array(table.column(position).numbers()[:, None]))
        except CellError as error:
            remedy = "Count the words first, as with CountVectorizer."
            raise CellError(error.row, error.column, error.problem, [remedy]) from None
    return sparse.hstack(columns, "csr")
