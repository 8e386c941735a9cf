"""Sums over unobserved cells: the scores of partial rows, and each cell given the rest.

A row is answered by one of three methods. Where its unknown cells have few joint states, they
are enumerated. Otherwise an any-order model reads the observed cells first, and a fixed-order
one uses importance sampling. So does a model that was mostly trained in one order, on rows with
few unknown or few known cells: there the weights vary little.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from nadekit._grid import GridVariable
from nadekit._heads.states import States
from nadekit._inference.methods.completions import enumerated, particles, seeds_of_rows
from nadekit._inference.methods.diagnostics import EstimateDiagnostics
from nadekit._inference.methods.states import all_states, hide, with_half_widths
from nadekit._kernels.core.simd import LANES, padded
from nadekit._model import FittedModel
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED, Rows
from nadekit._threads import for_each_slice, raise_if_abandoned
from nadekit._typing import Array, Float64, Indices

ENUMERATED, OBSERVED_FIRST, IMPORTANCE = range(3)

MOST_CELLS = 1 << 20  # In the completions that are held at a time.
_MOST_STATES = 4096
_WORK_OF_A_ROW = 3e7  # Weights applied, about two milliseconds.
_WORK_OF_A_SLICE = 3e9  # With less, a thread gains no more than its share of Python costs.
_FEW_UNKNOWN, _FEW_KNOWN = 10, 3
T = TypeVar("T")


def cached_per_model(build: Callable[[FittedModel], T]) -> Callable[[FittedModel], T]:
    """`build`, called once for each model. Its result must not refer to the model."""
    cache: WeakKeyDictionary[FittedModel, T] = WeakKeyDictionary()
    return lambda model: cache.get(model) or cache.setdefault(model, build(model))


class Inference:
    """Sums over a model's unobserved cells, and the tables that those need."""

    def __init__(self, model: FittedModel) -> None:
        # No reference to the model itself, which would keep it in the cache for ever.
        self.schema, self.support, self.seed = model.schema, model.support, model.seed
        self.mixture = mixture = model.mixture
        reorders = model.any_order and not any(it.depends_on_position for it in mixture.networks)
        self.estimate = OBSERVED_FIRST if reorders else IMPORTANCE
        has_one_order = any(len(mixture.places(it)) == 1 for it in mixture.networks)
        self._prefers_stored_order = mixture.has_grid and has_one_order
        affordable = int(_WORK_OF_A_ROW / self.mixture.cost)
        self.most_states_to_fill = min(max(affordable // 2, 32 if reorders else 1024), _MOST_STATES)
        self.most_states_to_score = min(16 * self.most_states_to_fill, _MOST_STATES)
        self.n_particles = min(max(affordable, 256), _MOST_STATES)

    @cached_property
    def states(self) -> States:
        return all_states(self.mixture, self.support)

    def estimates(self, unknown: Array, most_unknown: int = _FEW_UNKNOWN) -> Array:
        """The method for each row, if these cells have too many joint states to enumerate."""
        is_easy = (unknown.sum(axis=1) <= most_unknown) | ((~unknown).sum(axis=1) <= _FEW_KNOWN)
        return np.where(is_easy & self._prefers_stored_order, IMPORTANCE, self.estimate)

    def batches(
        self, methods: Array, n_states: Float64, n_threads: int, n_particles: int, width: float = 1
    ) -> list[tuple[int, Indices]]:
        """Rows in groups of one method and of bounded size. A row counts for at least `width`."""
        sizes = np.choose(methods, [n_states, 1, n_particles]).clip(min=width)
        most = max(sizes.sum() / (4 * n_threads), _WORK_OF_A_ROW / self.mixture.cost)
        most = min(most, MOST_CELLS / len(self.mixture.variables))
        found = []
        for method in np.unique(methods).tolist():
            rows = np.flatnonzero(methods == method)
            cuts = np.flatnonzero(np.diff((sizes[rows].cumsum() - 1) // most)) + 1
            found += [(method, group) for group in np.split(rows, cuts)]
        return found

    def score(self, rows: Rows, n_threads: int) -> tuple[Float64, EstimateDiagnostics]:
        """log p(observed cells)."""
        scores, diagnostics = np.empty(len(rows)), EstimateDiagnostics.exact(len(rows))
        for part in rows.slices():
            codes, values = rows.take(part)
            values, unknown = with_half_widths(values), codes == UNOBSERVED
            n_states, n_unknown = self.states.count_joint(unknown), unknown.sum(axis=1)
            is_small = (n_states <= self.most_states_to_score) | (n_unknown <= 1)
            is_empty = n_unknown == unknown.shape[1]  # Its probability is 1, by any method.
            methods = np.where(is_small & ~is_empty, ENUMERATED, self.estimates(unknown))
            methods[is_empty] = OBSERVED_FIRST
            diagnostics.is_estimate[part] = ~is_small & ~is_empty
            seeds = seeds_of_rows(codes, values, self.seed)
            scores[part], diagnostics.effective_size[part] = self._sum_out(
                codes, values, seeds, methods, n_threads
            )
            scores[part] += self.mixture.within(codes, values)
        if rows.dates is not None:
            diagnostics.is_estimate |= self.schema.gaps.estimated(rows.dates)
        return scores, diagnostics

    def in_parts(self, rows: Rows, work: Callable[[slice], None], n_threads: int) -> None:
        """Run `work` in threads, on slices of rows that are small enough for `cell_joints`."""
        most = min(MOST_CELLS // (int(self.states.sizes.max()) * len(self.mixture.variables)), 256)
        least = min(int(_WORK_OF_A_SLICE / (len(self.states.code) * self.mixture.cost)) + 1, LANES)
        size = min(padded(-(-len(rows) // n_threads), least), max(most, 1))
        for_each_slice(work, len(rows), size, n_threads)

    def cell_joints(
        self,
        codes: Array,
        values: Float64,
        indices: Sequence[int],
        diagnostics: EstimateDiagnostics,
        *,
        own_only: bool = False,
        chosen: Array | None = None,
    ) -> Iterator[tuple[int, Float64, Float64]]:
        """For each of these columns, log p(the row's other cells, and this one).

        Yields the column, that figure for each of its states (n, S), and for the cell as it is.
        The columns before it in a component are scored once, not once for each state.
        With a mask `chosen` (n, D), the figures of other cells mean nothing.
        """
        values, unknown = with_half_widths(values), codes == UNOBSERVED
        components, n_unknown = self.mixture.components, unknown.sum(axis=1)
        n_states = self.states.count_joint(unknown)
        estimates = self.estimates(unknown, 0)  # Each state would need particles of its own.
        # (component, row, position): the log of its weight and of the cells before that position.
        terms = [it.score(codes, values, itemise=True)[:, it.order] for it in components]
        before = np.pad(terms, ((0, 0), (0, 0), (1, 0))).cumsum(axis=2)
        before += self.mixture.log_weights[:, None, None]
        whole = log_sum_exp(before[:, :, -1])
        positions = np.argsort([it.order for it in components])

        for index in indices:
            raise_if_abandoned()
            own = self.states.of_column(index)
            is_alone = n_unknown == unknown[:, index]
            n_joint = n_states * np.where(unknown[:, index], 1, len(own.code))
            methods = np.where(n_joint <= self.most_states_to_score, ENUMERATED, estimates)
            diagnostics.is_estimate |= ~is_alone & (methods != ENUMERATED)
            is_direct = is_alone | (methods == OBSERVED_FIRST)

            # The last place stands for the cell as it is, which a state may merely repeat.
            joint = np.repeat(whole[:, None], len(own.code) + 1, axis=1)
            is_discrete = own.code < self.mixture.variables[index].n_discrete
            is_repeat = (codes[:, [index]] == own.code) & is_discrete
            wanted = np.column_stack([~(is_repeat & is_direct[:, None] | own_only), ~is_direct])
            if chosen is not None:
                wanted &= chosen[:, [index]]

            rows, places = np.nonzero(wanted & is_direct[:, None])
            changed = (codes[rows], values[rows])
            own.put(*changed, np.arange(len(rows)), places)
            scores = [
                before[k, rows, first] + components[k].score(*changed, first_position=first)
                for k, first in enumerate(positions[:, index])
            ]
            joint[rows, places] = log_sum_exp(np.array(scores))

            rows, places = np.nonzero(wanted & ~is_direct[:, None])
            if len(rows):
                changed = (codes[rows], values[rows])
                hidden = (codes.copy(), values.copy())
                hide(*hidden, index, own.slot[0])
                seeds = seeds_of_rows(*hidden, self.seed)[rows]  # Shared, so errors cancel.
                is_state = places < len(own.code)
                own.put(*changed, np.flatnonzero(is_state), places[is_state])
                joint[rows, places], sizes = self._sum_out(*changed, seeds, methods[rows], 1)
                _note_likeliest(diagnostics, joint, rows, places, sizes)
            if isinstance(variable := self.mixture.variables[index], GridVariable):
                joint[:, -1] += variable.log_within(values[:, own.slot[0]])
            yield index, joint[:, :-1], joint[:, -1]

    def _sum_out(
        self, codes: Array, values: Float64, seeds: Array, methods: Array, n_threads: int
    ) -> tuple[Float64, Float64]:
        """log p(observed cells), and the effective sample size behind it."""
        scores, sizes = np.empty(len(codes)), np.full(len(codes), np.inf)

        def work(method: int, rows: Indices) -> None:
            cells = (codes[rows], values[rows])
            if method == OBSERVED_FIRST:
                scores[rows] = log_sum_exp(self.mixture.joint(*cells))
            elif method == ENUMERATED:
                scores[rows] = enumerated(self.mixture, self.states, *cells).log_totals
            else:
                drawn = particles(self.mixture, None, *cells, seeds[rows], self.n_particles)
                scores[rows], sizes[rows] = drawn.log_totals, drawn.effective_sizes

        n_states = self.states.count_joint(codes == UNOBSERVED)
        run_batches(work, self.batches(methods, n_states, n_threads, self.n_particles), n_threads)
        return scores, sizes


inference_of = cached_per_model(Inference)


def run_batches(
    work: Callable[[int, Indices], None], batches: list[tuple[int, Indices]], n_threads: int
) -> None:
    for_each_slice(lambda part: work(*batches[part.start]), len(batches), 1, n_threads)


def _note_likeliest(
    diagnostics: EstimateDiagnostics, joint: Float64, rows: Indices, places: Indices, sizes: Float64
) -> None:
    """A poor estimate of an unlikely state does no harm, so only the likeliest is judged."""
    is_likeliest = places == joint[rows, :-1].argmax(axis=1)
    np.minimum.at(diagnostics.effective_size, rows[is_likeliest], sizes[is_likeliest])
