"""Rows under a condition, and its probability.

Where the joint states are too many to enumerate, both come from weighted particles, made in
the most efficient of three ways. FREE rows are kept if they meet the condition. IN_ORDER ones get
proposed values in its columns, and the rest in the model's order. REORDERED ones get the rest
after those columns, which only an any-order model does well. All are exact in the limit.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadekit._errors import EstimateWarning, InputError, Setting, warn
from nadekit._grid import draw_within
from nadekit._inference.batch import Batch
from nadekit._inference.impute import sampler_of
from nadekit._inference.marginalise import MOST_CELLS, OBSERVED_FIRST
from nadekit._inference.methods.completions import draw_particles, draw_reordered
from nadekit._inference.where.enumeration import Enumeration
from nadekit._inference.where.proposal import Encoded, Proposal
from nadekit._model import FittedModel
from nadekit._numerics import softmax
from nadekit._rows import Rows
from nadekit._rules.rules import Condition
from nadekit._schema.schema import Schema
from nadekit._typing import Array, Float64

FREE, IN_ORDER, REORDERED = range(3)
# Work counts passes of a row through a network. Proposing a row costs far less.
_WORK_OF_A_PARTICLE, _WORK_OF_A_PROPOSAL = (1, 1, 3), 1 / 32
_PILOT, _USUAL_WORK, _USUAL_WORK_OF_A_ROW = 2048, 1 << 13, 14
_HOPELESS_WORK, _MOST_WORK = 1 << 17, 1 << 23
# The share of the probability that the chosen rows may misplace.
_GOOD, _FAIR, _POOR = 0.002, 0.1, 0.3
_MOST_JOINT_STATES, _WEIGHTS_TO_ENUMERATE, _WANTED_ERROR = 1 << 20, 1e11, 0.003


@dataclass(frozen=True)
class _Particles:
    """Rows that meet the condition. Their weights' sum over `n_tried` is its probability."""

    rows: Batch
    log_weights: Float64
    n_tried: int
    work: float

    @property
    def efficiency(self) -> float:
        """About how many rows could be chosen from them, for each unit of work."""
        if not len(self.rows):
            return 0.0
        shares = softmax(self.log_weights)
        return float(max(1 / shares.max(), 0.25 / (shares @ shares)) / self.work)


class Query:
    """`given` is one row, and `schema` is the model's, but keeps the given numbers as they are."""

    def __init__(
        self,
        model: FittedModel,
        schema: Schema,
        where: Condition,
        given: Rows,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.model, self.schema, self.where, self.given = model, schema, where, given
        self.rng, self.n_threads, self.mixture = rng, n_threads, model.mixture
        self.start, self.filler = Batch(schema, *given.take()), sampler_of(model)
        self.reorders = self.filler.inference.estimate == OBSERVED_FIRST
        self.pilot = next(self._particles(FREE, _PILOT, every=True))

    @cached_property
    def proposal(self) -> Proposal:
        return Proposal(self.model, self.where, self.given, self.pilot.rows)

    @cached_property
    def enumeration(self) -> Enumeration:
        return Enumeration(self.mixture, self.filler.states, self.proposal, self.start)

    @property
    def free_share(self) -> float:
        """About the share of free rows that meet the condition, if nothing is given."""
        return float(self.where.holds(self.pilot.rows.columns()).mean())

    def sample(self, n: int) -> Batch:
        """`n` rows. It warns if they follow a poor estimate."""
        usual = _USUAL_WORK + _USUAL_WORK_OF_A_ROW * n
        if not self.proposal.is_empty and not self.enumeration.is_within(usual):
            return self._select(n, usual)
        if self.proposal.is_empty or (drawn := self.enumeration.sample(n, self.rng)) is None:
            problem = "no row can meet it, with the values that this model knows."
            raise InputError(f"{self.where.place}: {problem} Widen it.")
        return self._finished(*drawn)

    def probability(self) -> float:
        """Among the rows that `sample` gives under the given cells. It warns of an estimate."""
        if self.proposal.is_empty or self.proposal.is_outside:
            return 0.0
        most = min(_MOST_JOINT_STATES, _WEIGHTS_TO_ENUMERATE / self.mixture.cost)
        if self.enumeration.is_within(most):
            return self.enumeration.probability(self.n_threads)
        log_part, error = _estimate(self._best_particles())
        log_whole, other = _estimate(self._particles(FREE, _PILOT, every=True))
        note = f"the probability of {self.where.place} is an estimate"
        known = f", with a standard error of {math.hypot(error, other):.1%} of it."
        warn(EstimateWarning(note, known if log_part > -np.inf else ": no row met it."))
        return min(math.exp(log_part - log_whole), 1.0)

    def _select(self, n: int, usual_work: float) -> Batch:
        """Priority sampling (Duffield, Lund and Thorup, 2007), which repeats no particle.

        It is exact rejection sampling once no weight is above the last priority.
        """
        kept, weights, keys = self.start.subset(slice(0)), np.empty(0), np.empty(0)
        log_total, n_found, work = -np.inf, 0, 0.0
        for found in self._best_particles():
            log_total = np.logaddexp.reduce(np.append(found.log_weights, log_total))
            n_found, work = n_found + len(found.rows), work + found.work
            keys = np.append(keys, found.log_weights + self.rng.exponential(size=len(found.rows)))
            best = np.argsort(-keys)[: n + 1]
            kept, keys = Batch.joined([kept, found.rows]).subset(best), keys[best]
            weights = np.append(weights, found.log_weights)[best]
            if n_found > n:
                error = (np.exp(weights - log_total) - np.exp(keys[-1] - log_total)).clip(0).sum()
                # The longer it takes, the larger the error that it settles for.
                if error <= (_GOOD if work < usual_work else _FAIR * work / usual_work):
                    break
            elif work >= _HOPELESS_WORK and work * n > n_found * (_MOST_WORK + 1000 * n):
                raise InputError(
                    f"{self.where.place}: only {n_found:,} of the many rows that were tried meet "
                    "it. If it is possible, add a range for each of its columns, as in: a < 5."
                )
        if error > _POOR:
            note = f"{self.where.place} is so rare that the rows follow a poor estimate."
            remedy = (" For such questions, fit with ", Setting("order", "any"), ".")
            warn(EstimateWarning(note, *(() if self.reorders else remedy)))
        return kept.subset(self.rng.permutation(n))

    def _best_particles(self) -> Iterator[_Particles]:
        """Of the way that does best in its first batch."""
        hits, tried = self.where.holds(self.pilot.rows.columns()), []
        pilot = _Particles(
            self.pilot.rows.subset(hits), self.pilot.log_weights[hits], _PILOT, _PILOT
        )
        for way in (FREE, IN_ORDER, REORDERED)[: 2 + self.reorders]:
            batches = self._particles(way, _PILOT / _WORK_OF_A_PARTICLE[way])
            first = pilot if way == FREE else next(batches)
            tried.append((first.efficiency, way, first, batches))
            if first.efficiency >= 1 / _USUAL_WORK_OF_A_ROW:
                break
        *_, first, batches = max(tried, key=lambda it: it[:2])
        return itertools.chain([first], batches)

    def _particles(self, way: int, size: float, *, every: bool = False) -> Iterator[_Particles]:
        """Without end, in batches that grow from `size` rows. With `every`, none is dropped."""
        passing = 1.0
        while True:
            n_tried = int(min(size / passing, MOST_CELLS))
            free = [(0, Encoded(), np.zeros(n_tried))]
            parts, weights, count = [self.start.subset(slice(0))], [np.empty(0)], 0
            for place, cells, proposed in (
                free if way == FREE else self.proposal.draw(n_tried, self.rng)
            ):
                rows, log_weights = self._complete(cells, len(proposed), way)
                columns, count = rows.columns(), count + len(rows)
                hits = np.ones(len(rows), bool) if every else self.where.holds(columns)
                if way != FREE:  # A row that meets several alternatives could come from each.
                    meeting = np.array(
                        [self.proposal.meeting(it, columns) for it in self.proposal.terms]
                    )
                    hits &= meeting[place]
                    log_weights += proposed - np.log(meeting.sum(axis=0).clip(1))
                parts.append(rows.subset(hits))
                weights.append(log_weights[hits])
            work = count * _WORK_OF_A_PARTICLE[way] + n_tried * _WORK_OF_A_PROPOSAL
            yield _Particles(Batch.joined(parts), np.concatenate(weights), n_tried, work)
            size = min(size * 1.25, max(2 * MOST_CELLS / len(self.schema.modelled), _PILOT))
            passing = (count + 1) / (n_tried + 1)

    def _complete(self, cells: Encoded, count: int, way: int) -> tuple[Batch, Float64]:
        """Whole rows that have these cells and the given ones, with log importance weights."""
        mixture, support, rows = self.mixture, self.model.support, self.start.repeated(count, cells)
        seed, log_weights = self.rng.integers(2**64, size=1, dtype=np.uint64), np.zeros(count)
        numbers = np.arange(count) + self.rng.integers(len(mixture.components))
        draw = draw_reordered if way == REORDERED else draw_particles

        def work(part: slice) -> None:
            own = rows.codes[part], rows.numbers[part]
            log_weights[part] = draw(mixture, support, *own, seed, numbers[part])

        mixture.in_slices(work, count, self.n_threads, 1 / len(mixture.components))
        return self._finished(rows.codes, rows.numbers), log_weights

    def _finished(self, codes: Array, values: Float64) -> Batch:
        draw_within(self.mixture.variables, codes, values, self.rng)
        return Batch(self.schema, codes, self.schema.gaps.to_dates(values, self.given.dates))


def _estimate(particles: Iterator[_Particles]) -> tuple[float, float]:
    """The log of the weights' mean, and its relative standard error."""
    log_sums, n_tried, work, error = np.full(2, -np.inf), 0, 0.0, np.inf
    while error > _WANTED_ERROR and work < 2 * _HOPELESS_WORK:
        found = next(particles)
        both = np.column_stack([np.outer([1, 2], found.log_weights), log_sums])
        log_sums, n_tried = np.logaddexp.reduce(both, axis=1), n_tried + found.n_tried
        work += found.work
        if log_sums[0] > -np.inf:
            error = max(math.exp(log_sums[1] - 2 * log_sums[0]) - 1 / n_tried, 0) ** 0.5
    return float(log_sums[0] - math.log(n_tried)), error
