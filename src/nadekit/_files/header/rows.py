"""Extract a table's data rows from a file's grids, with a note on the rows that are skipped."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import polars as pl

from nadekit._errors import Part, Setting, counted
from nadekit._files.common.cells import GUARDED, nameless, tidy
from nadekit._files.common.chunks import Chunk, chained, with_last
from nadekit._files.common.names import distinct_names
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownTable, Request
from nadekit._files.formats.delimited import Grid
from nadekit._files.header.footer import MAX_FOOTER_ROWS, Footer
from nadekit._files.header.start import find_start, n_sampled_rows, quoted
from nadekit._typing import Array

_NOTES = {
    "repeat": "skipped {} of the header.",
    "empty line": "read {} as blank cells.",
    "blank row": "skipped {}.",
}


class TableLocator:
    """Locates the table in a file's grids. Each call of `grids` must start a new pass."""

    def __init__(self, grids: Callable[[], Iterator[Grid]], request: Request, origin: Origin):
        self.grids, self.origin = grids, origin
        held, filled, rest = [], [], grids()
        for grid in rest:
            held.append(grid)
            filled.append(grid.without(_blank_rows(grid.cells)))
            if sum(len(it.lines) for it in filled) >= n_sampled_rows(grid.cells.width):
                break
        if not any(len(it.lines) for it in filled):
            raise origin.empty("every cell is empty. Save or export the table again.")
        self.start = start = find_start(Grid.stacked(filled), request, origin)
        self._unread: Iterator[Grid] | None = chained(held, rest)
        self.footer = Footer(lambda: map(self._below_header, grids()), start.width, request)
        names = [it[1:] if re.match(GUARDED, it) else it for it in start.first]
        names = names if start.is_header else [""] * len(names)
        names = [names[0].removeprefix("# "), *names[1 : start.width]]
        self.kept = self._used_columns(names, request.known)
        self.names = distinct_names([names[it] for it in self.kept], origin, start.line)

    def read_chunks(self) -> Iterator[Chunk]:
        """The table's data rows. Only the first call issues warnings."""
        grids, self._unread = self._unread, None
        origin = replace(self.origin, muted=grids is None)
        for rows in self._rows(grids or self.grids(), origin, self.kept[-1] + 1):
            cells = _unguarded(rows.cells[:, self.kept])
            cells.columns = self.names
            yield Chunk(cells, rows.lines, self.start.is_header, rows.spelling)

    def _rows(self, grids: Iterator[Grid], origin: Origin, n_needed: int) -> Iterator[Grid]:
        counts, first_lines = Counter[str](), dict[str, int]()

        def count(noun: str, lines: Array) -> None:
            counts[noun] += len(lines)
            first_lines[noun] = first_lines.get(noun) or int(next(iter(lines), 0))

        width, is_first = self.start.width, True
        grids = (self._without_repeats(self._below_header(grid), count) for grid in grids)
        for grid, blank, is_last in _with_footer_in_last(grids):
            rows, inside = grid.without(blank), blank
            if is_last:
                rows = self.footer.removed(rows, grid.lines[blank], origin)
                inside = blank & (grid.lines < rows.lines.max(initial=0))
            _check_widths(rows, width, n_needed, is_first and is_last, origin)
            if width == 1 and inside.any():  # In a table of one column, they are blank cells.
                count("empty line", grid.lines[inside])
                rows = grid.without(~inside & ~np.isin(grid.lines, rows.lines))
                blank = blank & ~inside
            # Empty lines at the very end of a wider table were never rows.
            count("blank row", grid.lines[blank & (inside | (grid.widths >= width))])
            if len(rows.lines):
                is_first = False
                yield rows
        for noun, note in _NOTES.items():
            if counts[noun]:
                origin.warn(note.format(counted(counts[noun], noun)), first_lines[noun])

    def _below_header(self, grid: Grid) -> Grid:
        start = self.start
        grid = grid.take(slice(np.searchsorted(grid.lines, start.line + start.is_header), None))
        return grid.without(grid.lines == start.units_line).widened(start.width)

    def _without_repeats(self, grid: Grid, count: Callable[[str, Array], None]) -> Grid:
        if not self.start.may_repeat:
            return grid
        repeats = _rows_like(grid.cells, self.start.first)
        count("repeat", grid.lines[repeats])
        return grid.without(repeats)

    def _used_columns(self, names: list[str], known: KnownTable | None) -> list[int]:
        """Positions of the columns to keep: all but those with neither a name nor a value."""
        start, width = self.start, len(names)
        unused = {it for it in range(width) if not (names[it] or start.first_data[it])}
        if not start.is_header:
            # Without names, position is all that a column has, so only the last ones can go.
            last = max(set(range(width)) - unused, default=0)
            unused = set(range(last + 1, width))
        for rows in self._rows(self.grids(), replace(self.origin, muted=True), 0) if unused else ():
            if not (unused := {it for it in unused if _blank_rows(rows.cells[:, [it]]).all()}):
                break
        if start.is_header:
            return [position for position in range(width) if position not in unused]
        while width - 1 in unused and not (known and known.lined_up(width)):
            width -= 1
        return list(range(width))


def _with_footer_in_last(grids: Iterator[Grid]) -> Iterator[tuple[Grid, Array, bool]]:
    """Each grid, its blank rows, and whether it is the last. Any footer is moved into the last."""
    pending: list[Grid] = []
    for grid, is_last in with_last(grids):
        grid = Grid.stacked([*pending, grid])
        blank = _blank_rows(grid.cells)
        foot = np.flatnonzero(~blank)[-2 * MAX_FOOTER_ROWS :]
        n_ready = len(blank) if is_last else int(foot.min(initial=len(blank)))
        pending = [grid.take(slice(n_ready, None))]
        yield grid.take(slice(n_ready)), blank[:n_ready], is_last


def _unguarded(cells: pl.DataFrame) -> pl.DataFrame:
    """Remove the apostrophes that `write_table` puts before formulas."""
    # One check of all cells first, since a call for each column of a wide table is slow.
    if not pl.concat(list(map(nameless, cells.iter_columns()))).str.starts_with("'").any():
        return cells
    unguarded = (it.str.slice(1).zip_with(it.str.contains(GUARDED), it) for it in cells)
    return cells.with_columns(unguarded)


def _rows_like(cells: pl.DataFrame, row: Sequence[str]) -> Array:
    """Which rows start with these cells, and have no others."""
    suspects = np.arange(cells.height)
    for cell, column in zip(chain(row, repeat("")), cells.iter_columns(), strict=False):
        suspects = suspects[(tidy(column.gather(suspects)).fill_null("") == cell).to_numpy()]
        if not len(suspects):
            break
    return np.bincount(suspects, minlength=cells.height) > 0


def _blank_rows(cells: pl.DataFrame) -> Array:
    return _rows_like(cells, ())


def _check_widths(rows: Grid, width: int, needed: int, is_whole: bool, origin: Origin) -> None:
    ragged = rows.widths < needed
    if rows.cells.width > width:
        ragged |= ~_blank_rows(rows.cells[:, width:])
    if not ragged.any():
        return
    row, separator = int(ragged.argmax()), rows.spelling.get("separator")
    n_cells, line, cells = rows.widths[row], rows.lines[row], rows.rows(slice(row, row + 1))[0]
    count = f"{'' if is_whole else 'at least '}{counted(int(ragged.sum()), 'such row')}"
    problem = f"{counted(n_cells, 'cell')} where the table has {width:,}, in {quoted(cells)}"
    advice = "Add the missing ones" if n_cells < needed else "Quote cells that hold it"
    remedy: list[Part] = [f"The separator was taken to be {separator!r}. {advice}, or name "]
    remedy += ["another, as in ", Setting("separator", ";"), "."]
    if n_cells < needed and line == rows.unended_line:
        remedy = ["It has no line end, so the file may be cut short. Copy it again, or fix it."]
    remedy = remedy if separator else ["Make the rows match."]
    raise origin.error((f"{problem} ({count}). ", *remedy), line)
