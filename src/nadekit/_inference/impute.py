"""Give unobserved cells their likeliest values, or draw them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nadekit._frames.cells import Cells
from nadekit._grid import draw_within
from nadekit._heads.states import States
from nadekit._inference.marginalise import (
    ENUMERATED,
    IMPORTANCE,
    OBSERVED_FIRST,
    cached_per_model,
    inference_of,
    run_batches,
)
from nadekit._inference.methods import observed_first
from nadekit._inference.methods.completions import (
    Completions,
    enumerated,
    particles,
    resample_pool,
    seeds_of_rows,
)
from nadekit._inference.methods.diagnostics import EstimateDiagnostics
from nadekit._inference.methods.distributions import Marginals, typical
from nadekit._inference.methods.states import leave_intervals, with_half_widths
from nadekit._model import FittedModel
from nadekit._rows import UNOBSERVED, Rows, code_offsets
from nadekit._typing import Array, Float64, Indices

_PARTICLES_OF_A_DRAW = 16


class Filler:
    """Fills cells with outcomes that `sample` may give: with `blanks`, blank among them."""

    def __init__(self, model: FittedModel, *, blanks: bool) -> None:
        self.inference = inference = inference_of(model)
        self.mixture, self.variables = model.mixture, model.schema.variables
        every = inference.states
        allowed = every.in_support & (blanks | ~every.is_blank)
        self.states = every.where(allowed)
        self.support = inference.support.copy()
        if not blanks:
            first_code = code_offsets(self.variables)[0]
            self.support[(first_code[every.column] + every.code)[every.is_blank]] = False

    def patches(
        self,
        rows: Rows,
        chosen: Sequence[int],
        n_draws: int,
        rng: np.random.Generator | None,
        n_threads: int,
    ) -> tuple[list[dict[int, tuple[Indices, Cells]]], EstimateDiagnostics]:
        """For each draw and each `chosen` column that has blanks: their rows, and their new cells.

        Without `rng` there is one "draw", of the likeliest values.
        """
        diagnostics = EstimateDiagnostics.exact(len(rows))
        is_chosen = np.isin(np.arange(len(self.variables)), chosen)
        blank_codes = np.where(is_chosen, [it.blank_code for it in self.variables], UNOBSERVED)
        slots, gaps = self.states.slot[self.states.starts], self.inference.schema.gaps
        chunks: dict[int, list[tuple[Indices, Array, Float64]]] = {}
        for part in rows.slices(n_draws):
            codes, values = rows.take(part)
            codes[codes == blank_codes] = UNOBSERVED
            blank, report = (codes == UNOBSERVED) & is_chosen, diagnostics.part(part)
            dates = None if rows.dates is None else rows.dates[part, None]
            if dates is not None:
                for index, slot in gaps.slots.items():
                    blank[:, index] = np.isnan(dates[:, 0, slot]) & is_chosen[index]
            codes[~blank.any(axis=1)] = 0  # A row with nothing to fill then takes no work.
            if rng is None:
                self._most_likely(codes, values, report, n_threads)
                codes, values = codes[:, None], values[:, None]
            else:
                codes, values = self._draw(codes, values, n_draws, rng, report, n_threads)
            values = gaps.to_dates(values, dates)
            for index in np.flatnonzero(blank.any(axis=0)).tolist():
                at = np.flatnonzero(blank[:, index])
                own = codes[at, :, index]
                x = values[at, :, slots[index]] if slots[index] >= 0 else own
                chunks.setdefault(index, []).append((part.start + at, own, x))

        found: list[dict[int, tuple[Indices, Cells]]] = [{} for _ in range(n_draws)]
        for index, each in chunks.items():
            at, codes, x = (np.concatenate(arrays) for arrays in zip(*each, strict=True))
            column = self.inference.schema.modelled[index]
            for draw, patch in enumerate(found):
                numbers = x[:, draw] if slots[index] >= 0 else None
                patch[index] = at, column.decode(codes[:, draw], numbers)
        return found, diagnostics

    def _most_likely(
        self, codes: Array, values: Float64, diagnostics: EstimateDiagnostics, n_threads: int
    ) -> None:
        """Give each unobserved cell its own mode or median, in place."""
        n_particles = self.inference.n_particles

        def work(method: int, rows: Indices) -> None:
            cells = (codes[rows], with_half_widths(values[rows]))
            if method == OBSERVED_FIRST:
                marginals = observed_first.marginals(self.mixture, self._own, *cells)
            else:
                seeds = seeds_of_rows(*cells, self.inference.seed) if method == IMPORTANCE else None
                found, diagnostics.effective_size[rows] = self._complete(cells, seeds, n_particles)
                marginals = self._counted(found)
            unknown = cells[0] == UNOBSERVED
            for index in np.flatnonzero(unknown.any(axis=0)).tolist():
                own, within = self._own[index], np.flatnonzero(unknown[:, index])
                p = marginals(index, within)
                codes[rows[within], index], x = typical(self.variables[index], own, p)
                if x is not None:
                    values[rows[within], own.slot[0]] = x

        width = self.states.sizes.max() / len(self.variables)
        run_batches(work, self._batches(codes, n_threads, n_particles, width), n_threads)

    def _draw(
        self,
        codes: Array,
        values: Float64,
        n_draws: int,
        rng: np.random.Generator,
        diagnostics: EstimateDiagnostics,
        n_threads: int,
        only: int | None = None,
    ) -> tuple[Array, Float64]:
        """Joint draws for each row: codes (n, n_draws, D) and values (n, n_draws, N)."""
        n_rows, n_numeric = values.shape
        seeds = rng.integers(2**64, size=(n_rows,), dtype=np.uint64)
        uniforms = rng.random((n_rows, n_draws, 1 + n_numeric))
        new_codes, new_values = (it[:, None].repeat(n_draws, axis=1) for it in (codes, values))
        n_particles = max(self.inference.n_particles, _PARTICLES_OF_A_DRAW * n_draws)

        def work(method: int, rows: Indices) -> None:
            cells = (codes[rows], with_half_widths(values[rows]))
            if method == OBSERVED_FIRST:
                drawn = observed_first.draws(
                    self.mixture, self.support, *cells, seeds[rows], uniforms[rows, :, 0]
                )
            else:
                own_seeds = seeds[rows] if method == IMPORTANCE else None
                found, sizes = self._complete(cells, own_seeds, n_particles)
                diagnostics.effective_size[rows] = sizes
                chosen = found.choose(uniforms[rows, :, 0])
                drawn = (found.codes[chosen], found.values[chosen])
                leave_intervals(self.variables, *drawn, uniforms[rows, :, 1:])
            new_codes[rows], new_values[rows] = drawn[0], drawn[1][..., :n_numeric]

        run_batches(work, self._batches(codes, n_threads, n_particles, n_draws, only), n_threads)
        draw_within(self.variables, new_codes, new_values, rng)
        return new_codes, new_values

    def draw_each(
        self, rows: Rows, n_draws: int, rng: np.random.Generator, n_threads: int
    ) -> tuple[Array, Float64]:
        """`n_draws` completions of each row in turn, as rows. It warns of a poor estimate."""
        diagnostics = EstimateDiagnostics.exact(len(rows))
        parts = [
            self._draw(*rows.take(part), n_draws, rng, diagnostics.part(part), n_threads)
            for part in rows.slices(n_draws)
        ]
        diagnostics.warn_if_poor()
        codes, values = (np.concatenate(it) for it in zip(*parts, strict=True))
        n_rows = len(rows) * n_draws
        return codes.reshape(n_rows, -1), values.reshape(n_rows, values.shape[2])

    def draw_many(
        self, codes: Array, values: Float64, n: int, rng: np.random.Generator, n_threads: int
    ) -> tuple[Array, Float64]:
        """`n` completions of one row, as rows. It warns if they follow a poor estimate."""
        method, diagnostics = self._methods(codes)[0][0], EstimateDiagnostics.exact(1)
        if method == IMPORTANCE:
            *drawn, size = resample_pool(
                self.mixture, self.support, (codes, values), n, rng, n_threads
            )
            if size >= n or self.inference.estimate == IMPORTANCE:
                diagnostics.effective_size[0] = size
                diagnostics.warn_if_poor(n)
                draw_within(self.variables, drawn[0], drawn[1], rng)
                return drawn[0], drawn[1]
            method = OBSERVED_FIRST
        if method == OBSERVED_FIRST:  # As many rows, which threads can share.
            many = (codes.repeat(n, axis=0), values.repeat(n, axis=0))
            codes, values = self._draw(
                *many, 1, rng, EstimateDiagnostics.exact(n), n_threads, method
            )
            return codes[:, 0], values[:, 0]
        codes, values = self._draw(codes, values, n, rng, diagnostics, n_threads)
        return codes[0], values[0]

    @cached_property
    def _own(self) -> list[States]:
        return [self.states.of_column(index) for index in range(len(self.variables))]

    def _methods(self, codes: Array) -> tuple[Array, Float64]:
        unknown = codes == UNOBSERVED
        n_states = self.states.count_joint(unknown)
        is_label = self.states.slot[self.states.starts] < 0
        is_one_label = (unknown.sum(axis=1) == 1) & is_label[unknown.argmax(axis=1)]
        is_small = (n_states <= self.inference.most_states_to_fill) | is_one_label
        return np.where(is_small, ENUMERATED, self.inference.estimates(unknown)), n_states

    def _batches(
        self, codes: Array, n_threads: int, n_particles: int, width: float, only: int | None = None
    ) -> list[tuple[int, Indices]]:
        partial = np.flatnonzero(codes.min(axis=1) == UNOBSERVED)
        methods, n_states = self._methods(codes[partial])
        methods = methods if only is None else np.full_like(methods, only)
        batches = self.inference.batches(methods, n_states, n_threads, n_particles, width)
        return [(method, partial[rows]) for method, rows in batches]

    def _complete(
        self, cells: tuple[Array, Float64], seeds: Array | None, n_particles: int
    ) -> tuple[Completions, Float64 | float]:
        """Completions and effective sizes: by importance sampling if given seeds, else exact."""
        if seeds is None:
            return enumerated(self.mixture, self.states, *cells), np.inf
        found = particles(self.mixture, self.support, *cells, seeds, n_particles)
        return found, found.effective_sizes

    def _counted(self, found: Completions) -> Marginals:
        def marginals(index: int, rows: Indices) -> Float64:
            own, size = self._own[index], self.states.sizes[index]
            x = found.values[:, own.slot[0]] if own.slot[0] >= 0 else None
            places = found.owner * size + own.holding(found.codes[:, index], x)
            counts = np.bincount(places, found.shares, len(found.firsts) * size)
            return counts.reshape(-1, size)[rows].astype(float)

        return marginals


def is_mostly_blank(n_blank: int, n_rows: int) -> bool:
    """Whether a column's fills would outnumber its values, in enough rows for that to matter.

    A column with no values at all is one that the user wants predicted.
    """
    return n_rows >= 20 and n_rows / 2 < n_blank < n_rows


imputer_of = cached_per_model(lambda model: Filler(model, blanks=False))
sampler_of = cached_per_model(lambda model: Filler(model, blanks=True))
