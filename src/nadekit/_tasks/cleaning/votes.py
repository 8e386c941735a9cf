"""Breaches of near dependencies: the rows that share a key vote on what it determines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from nadekit._errors import counted
from nadekit._rules.groups import codes_of
from nadekit._rules.search.approximate import find_near_dependencies
from nadekit._rules.values import Values
from nadekit._tasks.cleaning.suspects import Suspect
from nadekit._typing import Array, Float64, Indices

_BLANK_ODDS = 4.0  # A blank may be meant, however sure the value is.
# Where the key is as likely to be wrong, the dependent is blamed, since its repair is known.
_EITHER_CELL = 0.6
_LEAST_MARGIN = 10  # Against a cell that is no attribute. Its key may have a few real exceptions.
_NEARLY_ALWAYS = 0.9  # Below this share, two rows are too few to outvote one.


@dataclass(frozen=True)
class Vote:
    """A `NearDependency`, with the `counts` of the training pairs of `keys` and `values`.

    The pairs are sorted by key, and then by falling count.
    """

    key: int
    dependent: int
    share: float
    is_attribute: bool
    keys: Float64
    values: Float64
    counts: Float64

    def tally(self, x: Float64, is_known: Array) -> tuple[Float64, Float64, Float64]:
        """For each row: its key's commonest value, the rows with that, and others with its own."""
        keys, values = x[:, self.key], x[:, self.dependent]
        first = _places(self.keys, keys)
        pairs = self.keys + 1j * self.values  # Complex numbers sort as pairs do.
        order = np.argsort(pairs)
        own = _places(pairs[order], keys + 1j * values)
        counts = np.append(self.counts, 0)
        n_own = np.maximum(counts[np.append(order, -1)[own]] - is_known, 0)
        return np.append(self.values, np.nan)[first], counts[first], n_own


def fit_votes(x: Float64, is_label: Array) -> list[Vote]:
    """`x` has NaN for the cells that are not to vote."""
    codes, found = np.array([codes_of(Values("number", it)) for it in x.T]), []
    for rule in find_near_dependencies(codes, is_label):
        pairs = x[:, rule.key] + 1j * x[:, rule.dependent]
        pairs, counts = np.unique(pairs[~np.isnan(pairs)], return_counts=True)
        order = np.lexsort((-counts, pairs.real))
        own = pairs.real[order], pairs.imag[order], counts[order].astype(float)
        found.append(Vote(rule.key, rule.dependent, rule.share, rule.is_attribute, *own))
    return found


def outvoted(
    votes: Sequence[Vote], x: Float64, odds: Float64, is_known: Array
) -> Iterator[Suspect]:
    """Cells that differ from those of their key's other rows, and blanks that a key determines.

    `odds` are the cells' so far, and `is_known` marks the rows that were trained on.
    """
    odds = odds.copy()
    for key, own in groupby(votes, lambda it: it.key):
        tallies = [(it, *it.tally(x, is_known)) for it in own]
        # If every attribute has the usual value of some other key, the key may be the wrong cell.
        n_compared, n_foreign = np.zeros((2, len(x)))
        for vote, usual, n_usual, n_own in [it for it in tallies if it[0].is_attribute]:
            cells = x[:, vote.dependent]
            winners = vote.values[np.unique(vote.keys, return_index=True)[1]]
            n_compared += ~np.isnan(cells) & (n_usual > is_known)
            n_foreign += (n_usual > n_own + is_known) & (cells != usual) & np.isin(cells, winners)
        trust = np.where(n_foreign < n_compared, 1, _EITHER_CELL * 0.1 ** (n_foreign - 1).clip(0))
        for vote, usual, n_usual, n_own in tallies:
            cells = x[:, vote.dependent]
            is_blank, margin = np.isnan(cells), n_usual / (n_own + 1)
            # Wrong reports copy one another, so a margin counts for less than if they did not.
            against = np.minimum(margin**2 / max(vote.share, 0.5), 5 / (1.01 - vote.share))
            against *= (n_usual > n_own + is_known) & (n_usual > 1 + (vote.share < _NEARLY_ALWAYS))
            against *= vote.is_attribute | (margin >= _LEAST_MARGIN)
            against = np.where(is_blank, np.minimum(n_usual**2 / 2, _BLANK_ODDS), against)
            p = np.where(is_blank, 1, trust) * against / (1 + against) * (cells != usual)
            p /= 1 + odds[:, key]
            # An outvoted cell is no witness against others.
            odds[:, vote.dependent] = np.maximum(odds[:, vote.dependent], p / (1 - p))
            for row in np.flatnonzero(p > 0).tolist():
                problem = "blank, unlike" if is_blank[row] else "differs from"
                problem += f" {counted(int(n_usual[row]), 'row')} with"
                parts = p[row] / (1 - p[row]), usual[row], problem, [key]
                yield Suspect(row, vote.dependent, *parts, is_vote=True)


def _places(known: Array, wanted: Array) -> Indices:
    """The first place of each wanted value among the sorted known ones, or -1."""
    places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(known[places] == wanted, places, -1)
