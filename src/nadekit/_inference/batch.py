"""Encoded rows that rules and conditions can be evaluated on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._frames.cells import Cells, Name
from nadekit._rows import Rows
from nadekit._rules.values import Columns
from nadekit._schema.columns.base import ModelledColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.schema import Schema
from nadekit._typing import Array, Float64


@dataclass(frozen=True)
class Batch:
    """`codes` and `numbers` are as from `Rows.take`, but a later date is a date and not a gap."""

    schema: Schema
    codes: Array
    numbers: Float64

    @classmethod
    def of(cls, schema: Schema, rows: Rows) -> "Batch":
        codes, values = rows.take()
        return cls(schema, codes, values if rows.dates is None else rows.dates)

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        codes, numbers = (np.concatenate(it) for it in zip(*map(_arrays, parts), strict=True))
        return cls(parts[0].schema, codes, numbers)

    def __len__(self) -> int:
        return len(self.codes)

    def subset(self, rows: Array | slice) -> "Batch":
        return replace(self, codes=self.codes[rows], numbers=self.numbers[rows])

    def repeated(self, count: int, cells: Mapping[Name, tuple[Array, Float64]]) -> "Batch":
        """Copies of its one row, with these columns' codes and numbers."""
        rows = self.subset(np.zeros(count, np.intp))
        for name, own in cells.items():
            rows.put(name, np.arange(count), *own)
        return rows

    def get(self, name: Name) -> tuple[Array, Float64 | None]:
        """A column's codes, and its numbers if it has any."""
        slot = self.schema.slots.get(index := self.schema.indices[name])
        return self.codes[:, index], None if slot is None else self.numbers[:, slot]

    def put(self, name: Name, rows: Array, codes: Any, x: Any) -> None:
        own_codes, own_x = self.get(name)
        own_codes[rows] = codes
        if own_x is not None:
            own_x[rows] = x

    def column(self, name: Name) -> ModelledColumn:
        return self.schema.modelled[self.schema.indices[name]]

    def cells(self, name: Name) -> Cells:
        return decoded(self.column(name), *self.get(name))

    def columns(self) -> Columns:
        """The cells as they are now."""
        return Columns.of_cells(len(self), self.cells)


def decoded(column: ModelledColumn, codes: Array, x: Float64 | None) -> Cells:
    """`column.decode`, in a wider dtype if a number beyond the training range needs one."""
    if isinstance(column, NumericColumn) and x is not None:
        column = column.widened(x[(x < column.low) | (x > column.high)])
    return column.decode(codes, x)


def _arrays(batch: Batch) -> tuple[Array, Float64]:
    return batch.codes, batch.numbers
