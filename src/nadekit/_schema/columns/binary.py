"""Columns of 0 and 1, or of booleans."""

from functools import cached_property
from typing import Any

import numpy as np

from nadekit._frames.cells import Cells, cells_from_numbers, numpy_dtype
from nadekit._rows import UNOBSERVED, Variable
from nadekit._schema.columns.base import Column, ModelledColumn
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64


class BinaryColumn(ModelledColumn):
    kind = "binary"

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        return summary.is_number and summary.is_binary

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> Column:
        return cls(summary.name, summary.family, summary.dtype, has_blank, [0, 1])

    @cached_property
    def variable(self) -> Variable:
        return Variable(2, has_blank=self.has_blank)

    def encode(self, cells: Cells) -> tuple[Array, None]:
        # Dask turns a column of True, False and blanks into text.
        x = cells.numbers(lambda it: it == "True" if it in ("True", "False") else float(it))
        if (faulty := (x != 0) & (x != 1) & ~np.isnan(x)).any():
            raise cells.error(faulty, "is not 0 or 1, and the column is binary.", kind="whole")
        return np.where(np.isnan(x), self.variable.blank_code, x).astype(np.int16), None

    def encode_value(self, value: Any) -> tuple[int, float] | None:
        is_bit = type(value) in (int, float, bool) and value in (0, 1)
        return (int(value), np.nan) if is_bit else None

    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        blank = (codes == UNOBSERVED) | (codes == self.variable.blank_code)
        data = np.where(blank, 0, codes).astype(numpy_dtype(self.family, self.dtype))
        return cells_from_numbers(self.name, data, blank, self.family, self.dtype)
