"""What `fit` must know of a whole file before it models any of it. Import this in a command."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nadekit._files.common.cells import nameless
from nadekit._files.common.names import column_name
from nadekit._files.table import FileTable
from nadekit._schema.columns.numeric import ID_NAME, SHORTEST_KEY
from nadekit._schema.sketches import MAX_CATEGORIES, Numbers

# What pandas and Dask call an index that had no name. Its numbers may restart in each partition.
_INDEX_NAME = re.compile(r"(?i:unnamed: 0)|__index_level_[0-9]+__|__null_dask_index__")
# Beyond this many, numbers are checked for repeats in a sample.
_MOST_NUMBERS = 1 << 17


@dataclass
class Overview:
    """The columns that are row IDs or may still be, and the labels of the text columns."""

    n_rows: int
    suspects: dict[str, Numbers | None]
    indexes: list[str] = field(default_factory=list)
    labels: dict[str, dict[str, None]] = field(default_factory=dict)

    @classmethod
    def starting(cls, first: FileTable, n_rows: int, *, with_labels: bool) -> "Overview":
        if not isinstance(first.values, pl.DataFrame):
            return cls(n_rows, {})
        dtypes = first.values.schema
        whole = [it for it, dtype in dtypes.items() if dtype.is_integer() and it not in first.kinds]
        written = _index_names(dtypes.names())
        indexes = [name for name in whole if name in written]
        overview = cls(n_rows, {name: None for name in whole if name not in indexes}, indexes)
        if with_labels:
            overview.labels = {name: {} for name, dtype in dtypes.items() if dtype == pl.String}
        overview.add(first)
        return overview

    @property
    def needs_more(self) -> bool:
        return bool(self.suspects or self.labels)

    @property
    def row_ids(self) -> list[str]:
        return self.indexes + (list(self.suspects) if self.n_rows >= 3 else [])

    def add(self, table: FileTable) -> None:
        for name, before in list(self.suspects.items()):
            if tally := self._distinct(name, nameless(table.frame[name]), before):
                self.suspects[name] = tally
            else:
                del self.suspects[name]
        for name, labels in self.labels.items():
            if len(labels) <= MAX_CATEGORIES:
                labels |= dict.fromkeys(nameless(table.frame[name]).drop_nulls().unique())

    def _distinct(self, name: str, column: pl.Series, before: Numbers | None) -> Numbers | None:
        """The numbers so far, if they are all distinct, and in a run or named as an ID."""
        head = column.head(100)
        if column.has_nulls() or head.n_unique() < len(head) or column.n_unique() < len(column):
            return None
        # Exact, and not floats, which would merge long IDs.
        values, ones = column.sort().to_numpy(), np.ones(len(column), np.int64)
        tally = Numbers(values, ones, np.ones(len(column)), int(values[0]), int(values[-1]))
        tally = tally if before is None else before.merged(tally)
        is_run = SHORTEST_KEY <= self.n_rows > tally.high - tally.low
        is_id = (is_run or ID_NAME.search(name)) and tally.counts.max() == 1
        return tally.bounded(_MOST_NUMBERS) if is_id else None


def _index_names(names: list[str]) -> set[str]:
    """In a CSV, an index is a first column with an empty place in a header that names the rest."""
    found = set(filter(_INDEX_NAME.fullmatch, names))
    if [it for it in names if it.startswith("column_")] == [column_name(0)]:
        found.add(column_name(0))
    return found
