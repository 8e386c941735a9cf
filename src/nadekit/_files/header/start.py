"""Find where a table starts in a grid: its titles, its header and any row of units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadekit._files.common.cells import BLANKS, is_value
from nadekit._files.common.origin import Origin, counted, shown
from nadekit._files.common.request import KnownTable
from nadekit._files.formats.delimited import Grid
from nadekit._files.header.detection import Row, Verdict, holds_values, judge_header
from nadekit._typing import Array

_MOST_TITLE_ROWS = 40
_SAMPLED_CELLS = 40_000
_UNIT_OF_TEXT = re.compile(r"|-+|[(\[].*[)\]]")


@dataclass(frozen=True)
class Heading:
    """`first` is the table's first row, which is on `line`, and may be its header."""

    first: Row
    line: int
    is_header: bool
    width: int
    units_line: int | None
    may_repeat: bool  # Whether a later row like the header would be no data.
    first_data: Row


def n_sampled_rows(width: int) -> int:
    return min(1000, max(50, _SAMPLED_CELLS // max(width, 1)))


def find_heading(
    filled: Grid, header: bool | None, known: KnownTable | None, origin: Origin
) -> Heading:
    """`filled` has the first rows that are not blank. The user is told of all that is skipped."""
    sample = filled.rows(slice(n_sampled_rows(filled.cells.width)))
    width = _usual_width(filled.widths)
    start, verdict = _find_start(sample, filled.widths, width, header, known)
    if start:
        origin.tell(
            f"skipped {counted(start, origin.unit)} above the table: {quoted(sample[0])}.",
            filled.lines[0],
        )
    first, line = sample[start], int(filled.lines[start])
    _tell_verdict(verdict, first, line, header is None, known, origin)
    if not verdict.is_header:
        return Heading(first, line, False, width, None, False, first)
    below, units_line = sample[start + 1 :], None
    if _starts_with_units(below):
        units_line = int(filled.lines[start + 1])
        origin.tell(f"skipped a row of units: {quoted(below.pop(0))}.", units_line)
    if not below:
        raise origin.empty(
            f"there are no rows below the header, {quoted(first)}. "
            "If that is a row of data, give header=False.",
            line,
        )
    # Files joined end to end repeat their header.
    may_repeat = sum(bool(name) and not is_value(name) for name in first) >= 2 and any(
        holds_values(column) for column in zip(*below[:50], strict=True)
    )
    return Heading(first, line, True, int(filled.widths[start]), units_line, may_repeat, below[0])


def quoted(row: Row) -> str:
    return shown(", ".join(cell for cell in row if cell))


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
    origin.tell(f"{quoted(first)} {news}", line)


def _starts_with_units(sample: Sequence[Row]) -> bool:
    """Whether the first row has words over all the numbers and nothing over the text."""
    if len(sample) < 3 or any(map(is_value, sample[0])):
        return False
    units = 0
    for cell, below in zip(sample[0], zip(*sample[1:], strict=True), strict=True):
        if holds_values(below):
            if cell and cell in below:
                return False
            units += cell not in BLANKS
        elif not _UNIT_OF_TEXT.fullmatch(cell):
            return False
    return units >= (1 if len(sample[0]) > 3 else 2)
