"""A few cells of each column that represent all of it, for a file too large to hold.

`ColumnReader` only tests whether any, all or how many cells have certain traits. So the first few
cells of each group with equal traits, with the group's count, give the same result as the whole
column. Each chunk is read together with them, and so gets the dtype and spelling of the whole file.
A new test in `ColumnReader` needs its trait here.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from nadekit._files.common import cells as words
from nadekit._files.common.cells import TextColumn, nameless, tidy
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.origin import Origin
from nadekit._files.types import dates, numbers
from nadekit._schema.sketches import MAX_CATEGORIES

# The distinct cells that are kept of each group of numbers or dates.
_VALUES_PER_GROUP = 32
_CELLS_AT_A_TIME = 1 << 19
# Most numbers match this, and need fewer tests.
_PLAIN = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?$"


class RepresentativeCells:
    """For the columns `names`. Those in `labelled` keep as many labels as a model allows."""

    def __init__(self, names: Sequence[str], labelled: Iterable[str], date_order: str | None):
        self.names, self.orders = names, [date_order] if date_order else ["dmy", "mdy"]
        self.labelled = [names.index(name) for name in labelled]
        self.found: list[pl.DataFrame] = []

    def add(self, chunk: Chunk) -> None:
        step = max(_CELLS_AT_A_TIME // len(chunk.lines), 1)
        for start in range(0, len(self.names), step):
            positions = range(start, min(start + step, len(self.names)))
            self.found.append(_first_of_each_group(self._distinct(chunk, positions)))
        if self.found:
            cells = pl.concat(self.found).group_by("column", "cell", maintain_order=True)
            merged = cells.agg(pl.first("line", "group", "limit"), pl.sum("count"))
            # Rebuilt, since a view of one cell would keep its whole chunk in memory.
            kept = _first_of_each_group(merged)
            self.found = [kept.with_columns(pl.Series("cell", kept["cell"].to_list(), pl.String))]

    def columns(self, origin: Origin) -> dict[str, TextColumn]:
        """Each column's representative cells, with their counts."""
        columns = {}
        for found in self.found[0].partition_by("column") if self.found else ():
            name, lines = self.names[found["column"][0]], found["line"].to_numpy()
            text, counts = nameless(found["cell"]), found["count"].to_numpy()
            columns[name] = TextColumn(name, text, lines, origin, counts)
        return columns

    def _distinct(self, chunk: Chunk, positions: range) -> pl.DataFrame:
        cells = [nameless(chunk.cells[self.names[it]]).cast(pl.String) for it in positions]
        long = {
            "column": np.array(positions, np.int32).repeat(len(chunk.lines)),
            "cell": pl.concat(cells),
            "line": np.tile(chunk.lines.astype(np.int64), len(positions)),
        }
        groups = pl.DataFrame(long).group_by("column", "cell", maintain_order=True)
        found = groups.agg(pl.first("line"), count=pl.len().cast(pl.Int64))
        hashes, is_value = _group_hashes(nameless(found["cell"]), self.orders)
        every = pl.when(pl.col("column").is_in(self.labelled)).then(MAX_CATEGORIES + 1)
        limit = (
            every.when(is_value).then(_VALUES_PER_GROUP).otherwise(words.MAX_COMPARED_LABELS + 1)
        )
        return found.with_columns(group=hashes, limit=limit)


def _first_of_each_group(cells: pl.DataFrame) -> pl.DataFrame:
    """The first cell of a group carries the group's count."""
    rank = pl.int_range(pl.len()).over("column", "group")
    count = pl.sum("count").over("column", "group") * (rank == 0)
    kept = cells.with_columns(count).filter(rank < pl.col("limit"))
    return kept.select("column", "cell", "line", "group", "limit", "count")


def _group_hashes(cells: pl.Series, orders: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """A hash of each cell's traits, and whether it is a number or a date."""
    hashes, is_value = np.zeros(len(cells), np.uint64), np.ones(len(cells), bool)

    def record(rows: pl.Series, seed: int, traits: list[pl.Series]) -> None:
        frame = pl.DataFrame({str(number): trait for number, trait in enumerate(traits)})
        hashes[rows.to_numpy()] = frame.hash_rows(seed).to_numpy()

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
    is_word = text.is_in(words.BLANKS) | text.str.contains(words.PLACEHOLDER)
    is_word |= text.str.to_lowercase().is_in(list(words.LAX_BOOLEANS))
    record(rows, 3, [text.set(~is_word, None), text.str.contains(words.LETTER_CODE)])
    is_value[rows.to_numpy()] = False
    return pl.Series(hashes), pl.Series(is_value)
