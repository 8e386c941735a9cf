"""Find the table in a grid: its header, its rows, and what surrounds them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nadekit._files.cells import BLANKS, is_value, tidy, tidy_cell
from nadekit._files.delimited import Grid
from nadekit._files.header import Row, Verdict, holds_values, judge_header
from nadekit._files.names import distinct_names
from nadekit._files.origin import Origin, counted, shown
from nadekit._files.request import KnownTable
from nadekit._files.writing import unguard, unguard_cell
from nadekit._typing import Array

_MOST_TITLE_ROWS = 40
_MOST_FOOTER_ROWS = 5
_SAMPLED_CELLS = 40_000
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_UNIT_OF_TEXT = re.compile(r"|-+|[(\[].*[)\]]")


@dataclass(frozen=True)
class Body:
    """A table's cells, under their final names, and the line on which each row starts."""

    cells: pl.DataFrame
    lines: Array
    has_header: bool
    separator: str | None = None


def find_table(grid: Grid, header: bool | None, known: KnownTable | None, origin: Origin) -> Body:
    """Cut the table out of the grid, and tell the user of every row that is left out."""
    blank = _blank_rows(grid.cells)
    if blank.all():
        raise origin.error("every cell is empty. Save or export the table again.")
    filled = grid.take(np.flatnonzero(~blank)) if blank.any() else grid
    sample = _rows(filled, slice(min(1000, max(50, _SAMPLED_CELLS // grid.cells.width))))
    width = _usual_width(filled.widths)
    start, verdict = _find_start(sample, filled.widths, width, header, known)
    if start:
        origin.tell(
            f"skipped {counted(start, origin.unit)} above the table: {_joined(sample[0])}.",
            filled.lines[0],
        )
    first, first_line = sample[start], filled.lines[start]
    _tell_verdict(verdict, first, first_line, header is None, known, origin)
    rows = filled.take(slice(start + verdict.is_header, None))
    if verdict.is_header:
        width = int(filled.widths[start])
        rows = _drop_units(rows, sample[start + 1 :], origin)
        rows = _drop_repeated_headers(rows, first, origin)
    rows = _drop_footer(rows, width, grid.lines[blank], origin)
    if not len(rows.lines):
        raise origin.error(
            f"there are no rows below the header, {_joined(first)}. "
            "If that is a row of data, give header=False.",
            first_line,
        )
    names = [unguard_cell(name) for name in first[:width]] if verdict.is_header else [""] * width
    names[0] = names[0].removeprefix("# ")
    kept = _used_columns(rows, names, verdict.is_header, known)
    _check_widths(rows, width, kept[-1] + 1, origin)
    rows = _settle_blank_rows(grid, rows, blank & (grid.lines > first_line), width, origin)
    cells = unguard(rows.cells[:, kept])
    cells.columns = distinct_names([names[position] for position in kept], origin, first_line)
    return Body(cells, rows.lines, verdict.is_header, grid.separator)


def _rows(grid: Grid, rows: slice) -> list[Row]:
    return [[tidy_cell(cell) for cell in row] for row in grid.cells[rows].iter_rows()]


def _joined(row: Row) -> str:
    return shown(", ".join(cell for cell in row if cell))


def _is_empty(cells: pl.Series) -> pl.Series:
    return (tidy(cells) == "").fill_null(True)


def _blank_rows(cells: pl.DataFrame) -> Array:
    suspects = np.arange(cells.height)
    for column in cells.iter_columns():
        suspects = suspects[_is_empty(column.gather(suspects)).to_numpy()]
        if not len(suspects):
            break
    blank = np.zeros(cells.height, dtype=bool)
    blank[suspects] = True
    return blank


def _usual_width(widths: Array) -> int:
    counts = np.bincount(widths)
    if len(counts) > 2 and counts[1] <= 5:
        counts[1] = 0  # In a short file, titles can outnumber the rows.
    return int(next(width for width in widths if counts[width] == counts.max()))


def _find_start(
    sample: Sequence[Row], widths: Array, width: int, header: bool | None, known: KnownTable | None
) -> tuple[int, Verdict]:
    """How many rows are titles, and whether the next one is a header."""
    n_filled = [sum(map(bool, row)) for row in sample]
    last = min(len(sample) - 1, _MOST_TITLE_ROWS)

    def judge(row: int) -> Verdict:
        return judge_header(sample[row][: widths[row]], sample[row + 1 :], known)

    def is_note(row: int) -> bool:
        alone = n_filled[row] == 1 and not is_value(sample[row][0])
        return widths[row] != width and (alone or sample[row][0].startswith("#"))

    def may_be_title(row: int) -> bool:
        is_sparse = n_filled[row] <= max(n_filled) / 2
        return is_sparse or widths[row] != width or sample[row][0].startswith("#")

    start = next((row for row in range(last) if not is_note(row)), last)
    below = next((row for row in range(start, last) if not may_be_title(row)), start)
    # A row that could be data is skipped only if a header plainly follows it.
    if below > start and header is not False:
        verdict = judge(below)
        lone_titles = max(n_filled[start:below]) == 1 and all(r[0] for r in sample[start:below])
        if verdict.is_header and (verdict.is_sure or lone_titles):
            return below, verdict
    return start, judge(start) if header is None else Verdict(header, True)


def _tell_verdict(
    verdict: Verdict, first: Row, line: int, guessed: bool, known: KnownTable | None, origin: Origin
) -> None:
    if verdict.is_header and not verdict.is_sure:
        news = "is taken as the header. If it is a row of data, give header=False."
    elif not verdict.is_header and guessed and (known is None or not verdict.is_sure):
        naming = "" if known else ", so the columns are named column_0, column_1 and so on"
        news = f"is taken as data{naming}. If it is the header, give header=True."
    else:
        return
    origin.tell(f"{_joined(first)} {news}", line)


def _drop_units(rows: Grid, sample: Sequence[Row], origin: Origin) -> Grid:
    """Drop a first row that has words over all the numbers and nothing over the text."""
    if len(sample) < 3 or any(map(is_value, sample[0])):
        return rows
    units = 0
    for cell, below in zip(sample[0], zip(*sample[1:], strict=True), strict=True):
        if holds_values(below):
            if cell and cell in below:
                return rows
            units += cell not in BLANKS
        elif not _UNIT_OF_TEXT.fullmatch(cell):
            return rows
    if units < (1 if len(sample[0]) > 3 else 2):
        return rows
    origin.tell(f"skipped a row of units: {_joined(sample[0])}.", rows.lines[0])
    return rows.take(slice(1, None))


def _drop_repeated_headers(rows: Grid, header: Row, origin: Origin) -> Grid:
    """Files joined end to end repeat their header."""
    if sum(bool(name) and not is_value(name) for name in header) < 2:
        return rows
    repeats = np.arange(len(rows.lines))
    for name, column in zip(header, rows.cells.iter_columns(), strict=True):
        repeats = repeats[(tidy(column.gather(repeats)).fill_null("") == name).to_numpy()]
        if not len(repeats):
            return rows
    if not any(holds_values(column) for column in zip(*_rows(rows, slice(50)), strict=True)):
        return rows
    origin.tell(f"skipped {counted(len(repeats), 'repeat')} of the header.", rows.lines[repeats[0]])
    return rows.take(np.delete(np.arange(len(rows.lines)), repeats))


def _drop_footer(rows: Grid, width: int, blank_lines: Array, origin: Origin) -> Grid:
    """Drop notes and a row of totals from the foot of the table."""
    for _ in range(min(len(rows.lines) // 2, _MOST_FOOTER_ROWS)):
        last, line = _rows(rows, slice(-1, None))[0], rows.lines[-1]
        filled = [cell for cell in last if cell]
        is_apart = rows.widths[-1] == 1 or (width > 2 and line - 1 in blank_lines)
        if width > 1 and is_apart and len(filled) == 1 and not is_value(filled[0]):
            what = "a note below the table"
        elif (
            _TOTAL.fullmatch(filled[0])
            and len(filled) > 1
            and all(map(is_value, filled[1:]))
            and (tidy(rows.cells[:, last.index(filled[0])]) == filled[0]).sum() == 1
        ):
            what = "a row of totals"
        else:
            break
        origin.tell(f"skipped {what}: {_joined(last)}.", line)
        rows = rows.take(slice(-1))
    return rows


def _used_columns(rows: Grid, names: Row, has_header: bool, known: KnownTable | None) -> list[int]:
    """Positions of the columns to keep: all but those with neither a name nor a value."""

    def is_used(position: int) -> bool:
        cells = rows.cells[:, position]
        return bool(names[position] or tidy_cell(cells[0])) or not _is_empty(cells).all()

    if has_header:
        return [position for position in range(len(names)) if is_used(position)]
    # Without names, position is all that a column has, so only the last ones can go.
    width = len(names)
    while width > 1 and not (known and known.lined_up(width)) and not is_used(width - 1):
        width -= 1
    return list(range(width))


def _check_widths(rows: Grid, width: int, needed: int, origin: Origin) -> None:
    ragged = rows.widths < needed
    if rows.cells.width > width:
        ragged |= ~_blank_rows(rows.cells[:, width:])
    if not ragged.any():
        return
    row = int(ragged.argmax())
    advice = "Add the missing ones" if rows.widths[row] < needed else "Quote cells that hold it"
    if rows.separator is None:
        advice = "Make the rows match"
    split = f"The separator was taken to be {rows.separator!r}. " if rows.separator else ""
    hint = ", or name another, as in separator=';'" if rows.separator else ""
    raise origin.error(
        f"{counted(rows.widths[row], 'cell')} where the table has {width:,}, in "
        f"{_joined(_rows(rows, slice(row, row + 1))[0])} "
        f"({counted(int(ragged.sum()), 'such row')}). {split}{advice}{hint}.",
        rows.lines[row],
    )


def _settle_blank_rows(grid: Grid, rows: Grid, blank: Array, width: int, origin: Origin) -> Grid:
    """Blank rows are skipped, except that in a table of one column they are blank cells."""
    inside = blank & (grid.lines < rows.lines[-1])
    if width == 1 and inside.any():
        origin.tell(
            f"read {counted(int(inside.sum()), 'empty line')} as blank cells.",
            grid.lines[inside][0],
        )
        rows = grid.take(np.flatnonzero(inside | np.isin(grid.lines, rows.lines)))
        blank = blank & ~inside
    # Empty lines at the very end of a wider table were never rows.
    skipped = blank & (inside | (grid.widths >= width))
    if skipped.any():
        origin.tell(f"skipped {counted(int(skipped.sum()), 'blank row')}.", grid.lines[skipped][0])
    return rows
