"""Find where a table starts in a grid: its titles, its header and any row of units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadekit._errors import Setting, counted, shown
from nadekit._files.common.cells import is_placeholder, is_value
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownTable, Request
from nadekit._files.formats.delimited import Grid
from nadekit._files.header.detection import HeaderGuess, Row, guess_header, holds_values
from nadekit._typing import Array

_MAX_TITLE_ROWS = 40
_SAMPLED_CELLS = 40_000
_UNIT_OF_TEXT = re.compile(r"|-+|[(\[].*[)\]]")


@dataclass(frozen=True)
class TableStart:
    """`first` is the table's first row, which is on `line`, and may be its header."""

    first: Row
    line: int
    is_header: bool
    width: int
    units_line: int | None
    may_repeat: bool  # Whether a later copy of the header can be told from a row of data.
    first_data: Row


def n_sampled_rows(width: int) -> int:
    return min(1000, max(50, _SAMPLED_CELLS // max(width, 1)))


def find_start(filled: Grid, request: Request, origin: Origin) -> TableStart:
    """`filled` has the first rows that are not blank. Every skipped row gets a note."""
    header, known, blanks = request.options.header, request.known, request.options.blanks
    rows = filled.rows(slice(n_sampled_rows(filled.cells.width)))
    sample = [["?" if cell in blanks else cell for cell in row] for row in rows]
    width = _usual_width(filled.widths)
    start, guess = _count_titles(sample, filled.widths, width, header, known)
    if start:
        note = f"skipped {counted(start, origin.unit)} above the table: {quoted(sample[0])}."
        origin.warn(note, filled.lines[0])
    first, line = rows[start], int(filled.lines[start])
    if guess.is_header and not guess.is_sure:
        note = f"{quoted(first)} is taken as the header. If it is a row of data, give "
        origin.warn((note, Setting("header", False), "."), line)
    if not guess.is_header:
        if header is None and (known is None or not guess.is_sure):
            naming = "" if known else ", so the columns are named column_0, column_1 and so on"
            note = f"{quoted(first)} is taken as data{naming}. If it is the header, give "
            origin.warn((note, Setting("header", True), "."), line)
        return TableStart(first, line, False, width, None, False, first)
    below, units_line = sample[start + 1 :], None
    if _starts_with_units(below):
        units_line = int(filled.lines[start + 1])
        origin.warn(f"skipped a row of units: {quoted(below.pop(0))}.", units_line)
    if not below:
        problem = f"there are no rows below the header, {quoted(first)}. If that is a row of data, "
        raise origin.empty((problem, "give ", Setting("header", False), "."), line)
    # Concatenated files repeat their header.
    may_repeat = sum(bool(name) and not is_value(name) for name in first) >= 2 and any(
        holds_values(column) for column in zip(*below[:50], strict=True)
    )
    width = int(filled.widths[start])
    return TableStart(first, line, True, width, units_line, may_repeat, below[0])


def quoted(row: Row) -> str:
    return shown(", ".join(cell for cell in row if cell))


def _usual_width(widths: Array) -> int:
    counts = np.bincount(widths)
    if len(counts) > 2 and counts[1] <= 5:
        counts[1] = 0  # In a short file, titles can outnumber the rows.
    return int(next(width for width in widths if counts[width] == counts.max()))


def _count_titles(
    sample: Sequence[Row], widths: Array, width: int, header: bool | None, known: KnownTable | None
) -> tuple[int, HeaderGuess]:
    """How many rows are titles, and whether the next one is a header."""
    n_filled = [sum(map(bool, row)) for row in sample]
    last = min(len(sample) - 1, _MAX_TITLE_ROWS)

    def guess_at(row: int) -> HeaderGuess:
        return guess_header(sample[row][: widths[row]], sample[row + 1 :], known)

    def is_note(row: int) -> bool:
        alone = n_filled[row] == 1 and not is_value(sample[row][0])
        return widths[row] != width and (alone or sample[row][0].startswith("#"))

    def may_be_title(row: int) -> bool:
        is_sparse = n_filled[row] <= max(n_filled) / 2
        return is_sparse or widths[row] != width or sample[row][0].startswith("#")

    start = next((row for row in range(last) if not is_note(row)), last)
    below = next((row for row in range(start, last) if not may_be_title(row)), start)
    # A row that could be data is skipped only if a header clearly follows it.
    if below > start and header is not False:
        guess = guess_at(below)
        lone_titles = max(n_filled[start:below]) == 1 and all(r[0] for r in sample[start:below])
        if guess.is_header and (guess.is_sure or lone_titles):
            return below, guess
    return start, guess_at(start) if header is None else HeaderGuess(header, True)


def _starts_with_units(sample: Sequence[Row]) -> bool:
    """Whether the first row has words over all the numbers and nothing over the text."""
    if len(sample) < 3 or any(map(is_value, sample[0])):
        return False
    units = 0
    for cell, below in zip(sample[0], zip(*sample[1:], strict=True), strict=True):
        if holds_values(below):
            if cell and cell in below:
                return False
            units += cell == "-" or not is_placeholder(cell)  # A dash also stands for no unit.
        elif not _UNIT_OF_TEXT.fullmatch(cell):
            return False
    return units >= (1 if len(sample[0]) > 3 else 2)
