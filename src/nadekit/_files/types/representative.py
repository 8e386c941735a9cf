"""A few cells of each column that stand for all of it, when a file is too large to hold.

`ColumnReader` asks only whether any or all of a column's cells have some trait, and how many do.
So cells with the same traits are alike to it, and the first few of each sort, with a count, settle
the column as all its cells would. A chunk that is read together with these witnesses has every
sort in it, and gets the dtype and the conventions of the whole file.

A new question in `ColumnReader` needs its trait here.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from nadekit._files.common.cells import (
    BLANKS,
    LAX_BOOLEANS,
    LETTER_CODE,
    MOST_COMPARED_LABELS,
    PLACEHOLDER_FORMS,
    TextColumn,
    nameless,
    tidy,
)
from nadekit._files.common.chunks import Body
from nadekit._files.common.origin import Origin
from nadekit._files.types import dates, numbers
from nadekit._schema.sketches import MAX_CATEGORIES

# The distinct cells that are kept of each sort of number or date.
_VALUES_OF_A_SORT = 32
_CELLS_AT_A_TIME = 1 << 19
# Most numbers are like this, and have few traits.
_PLAIN = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?$"


class RepresentativeCells:
    """Of the columns `names`. Those that are `labelled` keep all the labels that a model could."""

    def __init__(self, names: Sequence[str], labelled: Iterable[str], date_order: str | None):
        self.names, self.orders = names, [date_order] if date_order else ["dmy", "mdy"]
        self.labelled = [names.index(name) for name in labelled]
        self.found: list[pl.DataFrame] = []

    def add(self, body: Body) -> None:
        step = max(_CELLS_AT_A_TIME // len(body.lines), 1)
        for start in range(0, len(self.names), step):
            positions = range(start, min(start + step, len(self.names)))
            self.found.append(self._first_of_each_sort(self._distinct(body, positions)))
        if self.found:
            cells = pl.concat(self.found).group_by("column", "cell", maintain_order=True)
            merged = cells.agg(pl.first("line", "sort", "most"), pl.sum("count"))
            # Rebuilt, since a view of one cell would keep its whole chunk in memory.
            kept = self._first_of_each_sort(merged)
            self.found = [kept.with_columns(pl.Series("cell", kept["cell"].to_list(), pl.String))]

    def columns(self, origin: Origin) -> dict[str, TextColumn]:
        columns = {}
        for found in self.found[0].partition_by("column") if self.found else ():
            name, lines = self.names[found["column"][0]], found["line"].to_numpy()
            text, counts = nameless(found["cell"]), found["count"].to_numpy()
            columns[name] = TextColumn(name, text, lines, origin, counts)
        return columns

    def _distinct(self, body: Body, positions: range) -> pl.DataFrame:
        cells = [nameless(body.cells[self.names[it]]).cast(pl.String) for it in positions]
        long = {
            "column": np.array(positions, np.int32).repeat(len(body.lines)),
            "cell": pl.concat(cells),
            "line": np.tile(body.lines.astype(np.int64), len(positions)),
        }
        groups = pl.DataFrame(long).group_by("column", "cell", maintain_order=True)
        found = groups.agg(pl.first("line"), count=pl.len().cast(pl.Int64))
        sorts, is_value = _sorts(nameless(found["cell"]), self.orders)
        every = pl.when(pl.col("column").is_in(self.labelled)).then(MAX_CATEGORIES + 1)
        most = every.when(is_value).then(_VALUES_OF_A_SORT).otherwise(MOST_COMPARED_LABELS + 1)
        return found.with_columns(sort=sorts, most=most)

    @staticmethod
    def _first_of_each_sort(cells: pl.DataFrame) -> pl.DataFrame:
        """The first cell of a sort carries the count of them all."""
        rank = pl.int_range(pl.len()).over("column", "sort")
        ranked = cells.with_columns(pl.sum("count").over("column", "sort"), rank=rank)
        kept = ranked.filter(pl.col("rank") < pl.col("most"))
        count = pl.col("count") * (pl.col("rank") == 0)
        return kept.select("column", "cell", "line", "sort", "most", count)


def _sorts(cells: pl.Series, orders: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """A hash of each cell's traits, and whether it is a number or a date."""
    sorts, is_value = np.zeros(len(cells), np.uint64), np.ones(len(cells), bool)

    def record(rows: pl.Series, seed: int, traits: list[pl.Series]) -> None:
        frame = pl.DataFrame({str(number): trait for number, trait in enumerate(traits)})
        sorts[rows.to_numpy()] = frame.hash_rows(seed).to_numpy()

    is_plain = cells.str.contains(_PLAIN).fill_null(False)
    plain, rows = cells.filter(is_plain), (~is_plain).arg_true()
    record(is_plain.arg_true(), 0, numbers.plain_traits(plain) + dates.numbered_traits(plain))
    text = tidy(cells.gather(rows)).fill_null("")
    if (are := numbers.looks_numeric(text)).any():
        found = text.filter(are)
        record(rows.filter(are), 1, numbers.traits(found) + dates.numbered_traits(found))
        text, rows = text.filter(~are), rows.filter(~are)
    if (are := dates.looks_like_date(text)).any():
        record(rows.filter(are), 2, dates.traits(text.filter(are), orders))
        text, rows = text.filter(~are), rows.filter(~are)
    is_word = text.is_in([*BLANKS, *PLACEHOLDER_FORMS])
    is_word |= text.str.to_lowercase().is_in(list(LAX_BOOLEANS))
    record(rows, 3, [text.set(~is_word, None), text.str.contains(LETTER_CODE)])
    is_value[rows.to_numpy()] = False
    return pl.Series(sorts), pl.Series(is_value)
