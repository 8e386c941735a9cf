"""Decide whether a table's first row holds names or data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from nadekit._files.common.cells import BLANKS, PLACEHOLDERS, is_value
from nadekit._files.common.names import column_name, loose
from nadekit._files.common.request import KnownTable

Row = Sequence[str]

# A row of data hardly ever counts 0, 1, 2 and so on for this many cells.
_SURE_COUNT = 6


@dataclass(frozen=True)
class Verdict:
    is_header: bool
    is_sure: bool


def judge_header(first: Row, body: Sequence[Row], known: KnownTable | None) -> Verdict:
    """Weigh a row against the rows below it, or against the columns that a model knows."""
    verdict = _judge_by_model(first, body, known) if known else None
    return verdict or _judge_by_body(first, body)


def holds_values(cells: Sequence[str]) -> bool:
    """Whether most filled cells are numbers, dates or booleans."""
    filled = [cell for cell in cells[:50] if not _is_blank(cell)]
    return sum(map(is_value, filled)) > len(filled) / 2


def _is_blank(cell: str) -> bool:
    return cell in BLANKS or cell.lower() in PLACEHOLDERS


def _judge_by_model(first: Row, body: Sequence[Row], known: KnownTable) -> Verdict | None:
    names = {loose(column_name(column.name)) for column in known.needed}
    matches = len(names & set(map(loose, first)))
    if matches == len(names):
        # Names as short as 0,1 could as well be a row of bits.
        if len(names) <= 2 and all(map(is_value, first)):
            return Verdict(list(first) == [column_name(c.name) for c in known.columns], False)
        return Verdict(True, True)
    columns = known.lined_up(len(first))
    if columns is None:
        # If the columns must match by position, an error follows, and no note is needed.
        verdict = _judge_by_body(first, body)
        return (
            Verdict(True, True)
            if matches > 2
            else Verdict(verdict.is_header, verdict.is_sure or not verdict.is_header)
        )
    counts_up = _numbered_cells(first) == set(range(len(first))) and first[0] == "0"
    if counts_up and len(first) > 2 and body:
        return Verdict(True, len(first) >= _SURE_COUNT)
    fits = misfits = 0
    for cell, column in zip(first, columns, strict=True):
        if _is_blank(cell) or column.kind == "ignore":
            continue
        if column.family != "string":
            fits += is_value(cell)
            misfits += not is_value(cell)
        elif cell in column.labels:
            fits += 1
        elif loose(cell) in names:
            misfits += 1
    if misfits > fits:
        return Verdict(True, True)
    return Verdict(False, True) if fits or misfits else None


def _judge_by_body(first: Row, body: Sequence[Row]) -> Verdict:
    if not body:
        is_header = not any(map(is_value, first)) and len(set(first)) == len(first)
        return Verdict(is_header, False)
    columns = list(zip(*body, strict=True))
    numbered, n_copies = _numbered_cells(first), body.count(first)
    words_over_values = values_over_values = new_labels = old_labels = 0
    for position, (cell, below) in enumerate(zip(first, columns, strict=False)):
        if _is_blank(cell) or position in numbered:
            continue
        if holds_values(below):
            values_over_values += is_value(cell)
            words_over_values += not is_value(cell) and below.count(cell) <= n_copies
        elif cell in below:
            old_labels += 1
        else:
            new_labels += len(set(below)) <= len(below) / 2
    like_data = values_over_values + old_labels
    if numbered and not like_data:
        return _judge_numbered(first, columns, numbered, words_over_values + new_labels > 0)
    if words_over_values and (words_over_values >= like_data or len(set(first)) == len(first)):
        return Verdict(True, words_over_values > like_data)
    if like_data > new_labels or values_over_values:
        return Verdict(False, not new_labels)
    return Verdict(True, new_labels > like_data)


def _numbered_cells(first: Row) -> set[int]:
    """Where the row's numbers are, if they count up as names do: 0, 1, 2 or 2019, 2020."""
    found = {i: int(cell) for i, cell in enumerate(first) if cell.isdecimal() and len(cell) < 7}
    values = list(found.values())
    if not values or any(after != before + 1 for before, after in pairwise(values)):
        return set()
    are_years = len(values) > 1 and 1800 < values[0] < 2200
    return (
        set(found) if values[0] == 0 or (values[0] == 1 and len(values) > 2) or are_years else set()
    )


def _judge_numbered(
    first: Row, columns: Sequence[Row], numbered: set[int], has_names: bool
) -> Verdict:
    """Numbers that count up are names if the cells below them are of another sort."""
    below = {cell for position in numbered for cell in columns[position] if not _is_blank(cell)}
    names = [first[position] for position in sorted(numbered)]
    unlike = (
        (below <= {"0", "1"} and int(names[-1]) > 1)
        or (
            len(names) > 1
            and sum(not cell.lstrip("-").isdecimal() for cell in below) > len(below) / 2
        )
        or (
            len(names[0]) == 4
            and not any(cell[:2] == names[0][:2] for cell in below if len(cell) == 4)
        )
    )
    if unlike or (names[0] == "0" and len(names) > 2):
        return Verdict(True, unlike or len(names) >= _SURE_COUNT)
    # pandas leaves the name of its index empty.
    return Verdict(has_names or (first[0] == "" and names[0] == "0" and len(names) > 1), False)
