"""Decide whether a table's first row holds names or data."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from nadekit._files.common.cells import is_placeholder, is_value
from nadekit._files.common.names import column_name, loose
from nadekit._files.common.request import KnownTable

Row = Sequence[str]

# A first row of 0, 1, 2 and so on is certainly a header if it has this many cells.
_MIN_CERTAIN_SEQUENCE = 6


class HeaderGuess(NamedTuple):
    is_header: bool
    is_sure: bool


def guess_header(first: Row, body: Sequence[Row], known: KnownTable | None) -> HeaderGuess:
    """Compare a row with a model's columns if that is conclusive, else with the rows below it."""
    guess = _guess_from_model(first, body, known) if known else None
    return guess or _guess_from_rows(first, body)


def holds_values(cells: Sequence[str]) -> bool:
    """Whether most filled cells are numbers, dates or booleans."""
    filled = [cell for cell in cells[:50] if not is_placeholder(cell)]
    return sum(map(is_value, filled)) > len(filled) / 2


def _guess_from_model(first: Row, body: Sequence[Row], known: KnownTable) -> HeaderGuess | None:
    names = {loose(column_name(column.name)) for column in known.needed}
    matches = len(names & set(map(loose, first)))
    if matches == len(names):
        # Names as short as 0,1 could as well be a row of bits.
        if len(names) <= 2 and all(map(is_value, first)):
            return HeaderGuess(list(first) == [column_name(c.name) for c in known.columns], False)
        return HeaderGuess(True, True)
    columns = known.lined_up(len(first))
    if columns is None:
        # If the columns must match by position, an error follows, and no note is needed.
        guess = _guess_from_rows(first, body)
        is_sure = guess.is_sure or not guess.is_header
        return HeaderGuess(True, True) if matches > 2 else HeaderGuess(guess.is_header, is_sure)
    counts_up = _numbered_cells(first) == set(range(len(first))) and first[0] == "0"
    if counts_up and len(first) > 2 and body:
        return HeaderGuess(True, len(first) >= _MIN_CERTAIN_SEQUENCE)
    fits = misfits = 0
    for cell, column in zip(first, columns, strict=True):
        if is_placeholder(cell) or column.kind == "ignore":
            continue
        if column.family != "string":
            fits += is_value(cell)
            misfits += not is_value(cell)
        elif cell in column.labels:
            fits += 1
        elif loose(cell) in names:
            misfits += 1
    if misfits > fits:
        return HeaderGuess(True, True)
    return HeaderGuess(False, True) if fits or misfits else None


def _guess_from_rows(first: Row, body: Sequence[Row]) -> HeaderGuess:
    if not body:
        is_header = not any(map(is_value, first)) and len(set(first)) == len(first)
        return HeaderGuess(is_header, False)
    columns = list(zip(*body, strict=True))
    numbered, n_copies = _numbered_cells(first), body.count(first)
    words_over_values = values_over_values = new_labels = old_labels = 0
    for position, (cell, below) in enumerate(zip(first, columns, strict=False)):
        if is_placeholder(cell) or position in numbered:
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
        return _guess_numbered(first, columns, numbered, words_over_values + new_labels > 0)
    if words_over_values and (words_over_values >= like_data or len(set(first)) == len(first)):
        return HeaderGuess(True, words_over_values > like_data)
    if like_data > new_labels or values_over_values:
        return HeaderGuess(False, not new_labels)
    return HeaderGuess(True, new_labels > like_data)


def _numbered_cells(first: Row) -> set[int]:
    """Where the row's numbers are, if they count up as names do: 0, 1, 2 or 2019, 2020."""
    found = {i: int(cell) for i, cell in enumerate(first) if cell.isdecimal() and len(cell) < 7}
    values = list(found.values())
    if not values or any(after != before + 1 for before, after in pairwise(values)):
        return set()
    are_years = len(values) > 1 and 1800 < values[0] < 2200
    are_indices = values[0] == 0 or (values[0] == 1 and len(values) > 2)
    return set(found) if are_indices or are_years else set()


def _guess_numbered(
    first: Row, columns: Sequence[Row], numbered: set[int], has_names: bool
) -> HeaderGuess:
    """Numbers that count up are names if the cells below them look different."""
    below = {
        cell for position in numbered for cell in columns[position] if not is_placeholder(cell)
    }
    names = [first[position] for position in sorted(numbered)]
    are_bits = below <= {"0", "1"} and int(names[-1]) > 1
    n_fractions = sum(not cell.lstrip("-").isdecimal() for cell in below)
    centuries = {cell[:2] for cell in below if len(cell) == 4}
    only_years = len(names[0]) == 4 and names[0][:2] not in centuries
    unlike = are_bits or only_years or (len(names) > 1 and n_fractions > len(below) / 2)
    if unlike or (names[0] == "0" and len(names) > 2):
        return HeaderGuess(True, unlike or len(names) >= _MIN_CERTAIN_SEQUENCE)
    # pandas leaves the name of its index empty.
    return HeaderGuess(has_names or (first[0] == "" and names[0] == "0" and len(names) > 1), False)
