"""Cells that may be wrong, each with its odds, a suggestion and the grounds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nadekit._tasks.cleaning.errors import SWAP, TYPO
from nadekit._tasks.cleaning.inspection import Inspection
from nadekit._typing import Array, Float64

# In the order of the kinds of error.
_PROBLEMS = (
    "a typo",
    "does not fit its row",
    "a slipped decimal point or sign",
    "in another unit",
    "a placeholder",
    "an unlikely value",
)
_UNREADABLE_ODDS = 999.0


class Suspect(NamedTuple):
    """`suggestion` is a number as in `CellMatrix`, or NaN. `opponents` are columns."""

    row: int
    column: int
    odds: float
    suggestion: float
    problem: str
    opponents: list[int]
    is_vote: bool = False  # If so, its one opponent is the key that it shares with other rows.


def describe(
    inspection: Inspection, every_kind: Array, odds: Float64, chosen: Array
) -> Iterator[Suspect]:
    """The cells in the mask `chosen`, which the networks and the columns speak against."""
    hidden = inspection.is_suspect | (odds > 1)
    for column in np.flatnonzero(chosen.any(axis=0)).tolist():
        rows = np.flatnonzero(chosen[:, column])
        kinds = every_kind[rows, column]
        suggestions = _suggestions(inspection, rows, hidden[rows], column, kinds)
        opponents = inspection.opponents(rows, hidden[rows], column, suggestions)
        for at, row in enumerate(rows.tolist()):
            against = (
                [] if kinds[at] == TYPO and inspection.is_suspect[row, column] else opponents[at]
            )
            problem = _PROBLEMS[kinds[at]]
            yield Suspect(row, column, odds[row, column], suggestions[at], problem, against)


def describe_unreadable(inspection: Inspection, odds: Float64, chosen: Array) -> Iterator[Suspect]:
    """The cells in the mask `chosen`, which are text among numbers or dates."""
    for column in np.flatnonzero(chosen.any(axis=0)).tolist():
        rows = np.flatnonzero(chosen[:, column])
        hidden = inspection.is_suspect[rows] | (odds[rows] > 1)
        suggestions = _suggestions(inspection, rows, hidden, column, np.full(len(rows), SWAP))
        problem = f"not a {inspection.columns[column].kind}"
        for row, suggestion in zip(rows.tolist(), suggestions, strict=True):
            yield Suspect(row, column, _UNREADABLE_ODDS, suggestion, problem, [])


def _suggestions(
    inspection: Inspection, rows: Array, hidden: Array, column: int, kinds: Array
) -> Float64:
    found, x = np.full(len(rows), np.nan), inspection.x[rows, column]
    for own, errors, lifts, marginal in inspection.conditionals(rows, hidden, column):
        found[own] = errors.suggestions(x[own], lifts, marginal, kinds[own])
    return np.where(found == x, np.nan, found)
