"""Columns of durations and of times of day."""

import datetime as dt
from typing import Any

import numpy as np

from nadekit._frames.cells import Cells, microseconds
from nadekit._frames.zones import DAY
from nadekit._schema.columns.date import DateColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64


class DurationColumn(DateColumn):
    """Its variable is a number of whole steps."""

    kind = "duration"

    @classmethod
    def accepts(cls, cells: Cells) -> bool:
        return cells.family == cls.kind

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        return summary.numbers is not None and summary.family == cls.kind

    def decode_numbers(self, x: Array) -> Array:
        return (x.astype(np.int64) * self.step).astype("m8[us]")

    decode_statistic = decode_numbers

    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        cells = NumericColumn.decode(self, codes, x)
        spans, index = np.unique(cells.data, return_inverse=True)
        labels = np.array([self._label(it) for it in spans.tolist()], object)
        dtype = self.dtype if self.family == self.kind else {}
        return Cells(
            self.name, self.kind, labels, cells.blank, np.where(cells.blank, -1, index), dtype
        )

    @staticmethod
    def _label(span: dt.timedelta) -> Any:
        return span

    @classmethod
    def _microseconds(cls, cells: Cells) -> Float64:
        if cells.index is None and not cells.blank.all():
            raise cells.error(~cells.blank, f"is not a {cls.kind}.", kind="real")
        return cells.numbers(cls._parse, f"a {cls.kind} such as 09:30:00")

    @classmethod
    def _parse(cls, label: Any) -> int:
        return microseconds(label)


class TimeColumn(DurationColumn):
    """Its variable is the number of whole steps since midnight."""

    kind = "time"

    @staticmethod
    def _label(span: dt.timedelta) -> Any:
        return (dt.datetime.min + span).time()

    @classmethod
    def _parse(cls, label: Any) -> int:
        if not 0 <= (length := super()._parse(label)) < DAY:
            raise ValueError(label)
        return length
