"""A condition's probability and samples, exactly, where the columns have few joint states."""

import math
from dataclasses import dataclass

import numpy as np

from nadekit._grid import GridVariable
from nadekit._heads.states import States
from nadekit._inference.batch import Batch
from nadekit._inference.methods.completions import Completions, enumerated
from nadekit._inference.methods.states import leave_intervals, with_half_widths
from nadekit._inference.where.pieces import Pieces
from nadekit._inference.where.proposal import Encoded, Proposal
from nadekit._networks.mixture import Mixture
from nadekit._numerics import softmax
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float64, Indices


@dataclass
class Enumeration:
    """Sums over the pieces of a condition's columns, and over the `states` of all others.

    `given` is one row, whose later dates are gaps.
    """

    mixture: Mixture
    states: States
    proposal: Proposal
    given: Batch

    def __post_init__(self) -> None:
        self.pieces = {name: it.where(~it.is_spare) for name, it in self.proposal.pieces.items()}
        self.middles = {name: it.middles() for name, it in self.pieces.items()}
        # The networks see only a number's bin, so a bin's first piece stands for all of them.
        self.firsts, self.places = list[Indices](), list[Indices]()
        for name, own in self.pieces.items():
            seen = self.middles[name][0] if _is_binned(own) else np.arange(len(own))
            _, first, place = np.unique(seen, return_index=True, return_inverse=True)
            self.firsts.append(first)
            self.places.append(place)
        unknown = self.given.codes == UNOBSERVED
        unknown[0, [self.given.schema.indices[it] for it in self.pieces]] = False
        self.n_others = int(self.states.count_joint(unknown)[0])
        self.shape = [len(it) for it in self.firsts]

    def is_within(self, n_rows: float) -> bool:
        """Whether it is exact, and scores or tests no more rows than this."""
        is_plain = all(_is_binned(it) or it.is_single.all() for it in self.pieces.values())
        size = max(self.n_others * math.prod(self.shape), math.prod(map(len, self.places)))
        return (
            self.proposal.is_exact and not self.proposal.is_outside and is_plain and size <= n_rows
        )

    def probability(self, n_threads: int) -> float:
        cells, log_p = self._combined(self.firsts), np.empty(math.prod(self.shape))

        def work(part: slice) -> None:
            own = {name: (codes[part], x[part]) for name, (codes, x) in cells.items()}
            log_p[part] = self._completions(own, len(log_p[part])).log_totals

        self.mixture.in_slices(work, len(log_p), n_threads, self.n_others)
        return float(self._meeting(log_p).sum())

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Float64] | None:
        """Codes and values, in which a bin may still lack its number. None if no row meets it."""
        found = self._completions(self._combined(self.firsts), math.prod(self.shape))
        if not (p := self._meeting(found.log_totals)).any():
            return None
        chosen, owners = rng.choice(len(p), n, p=p / p.sum()), np.zeros(n, np.intp)
        by_column = np.unravel_index(chosen, [*map(len, self.places), 1])
        for place, size, own in zip(self.places, self.shape, by_column, strict=False):
            owners = owners * size + place[own]
        within = (
            np.searchsorted(found.shares.cumsum(), owners + rng.random(n)) - owners * self.n_others
        )
        rows = owners * self.n_others + within.clip(0, self.n_others - 1)
        codes, values, n_numeric = (
            found.codes[rows],
            found.values[rows],
            self.given.numbers.shape[1],
        )
        leave_intervals(self.mixture.variables, codes, values, rng.random((n, n_numeric)))
        batch = Batch(self.given.schema, codes, values[:, :n_numeric])
        for (name, pieces), own in zip(self.pieces.items(), by_column, strict=False):
            batch.put(name, np.arange(n), *pieces.at(own, rng.random(n))[:2])
        return batch.codes, batch.numbers

    def _combined(self, choices: list[Indices]) -> Encoded:
        """Every combination of these pieces of each column."""
        each = zip(self.middles.items(), np.meshgrid(*choices, indexing="ij"), strict=True)
        return {name: (it[0][at.ravel()], it[1][at.ravel()]) for (name, it), at in each}

    def _completions(self, cells: Encoded, count: int) -> Completions:
        rows = self.given.repeated(count, cells)
        return enumerated(self.mixture, self.states, rows.codes, with_half_widths(rows.numbers))

    def _meeting(self, log_p: Float64) -> Float64:
        """Each combination of pieces' probability, or 0 if it does not meet the condition."""
        log_factors = sum(np.ix_(*(it[2] for it in self.middles.values())))
        joint = np.ravel(log_p.reshape(self.shape)[np.ix_(*self.places)] + log_factors)
        cells = self._combined([np.arange(len(it)) for it in self.places])
        holds = self.proposal.where.holds(self.proposal.columns(cells, len(joint)))
        return np.asarray(softmax(joint) * holds)


def _is_binned(pieces: Pieces) -> bool:
    variable = pieces.column.variable
    return isinstance(variable, GridVariable) and variable.cycle is None
