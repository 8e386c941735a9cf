"""Give unobserved cells their likeliest values, or draw them. `inference` has the methods."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr

from nadekit._kernels.layout import MAX_LOG_SCALE, UNOBSERVED
from nadekit._kernels.stepwise import logits_given_observed
from nadekit._models.chains import log_sum_exp
from nadekit._models.completions import (
    Completions,
    draw_particles,
    enumerated,
    numbered,
    particles,
    seeds_of_rows,
)
from nadekit._models.distributions import typical
from nadekit._models.inference import (
    ENUMERATED,
    IMPORTANCE,
    OBSERVED_FIRST,
    Inference,
    Quality,
    run_batches,
)
from nadekit._models.states import States, with_half_widths
from nadekit._tables.cells import Cells
from nadekit._tables.columns import Column
from nadekit._tables.numbers import unwarp, warp
from nadekit._tables.rows import Rows
from nadekit._typing import Array, Float32, Float64, Indices

# (column, rows) to the rows' probabilities of that column's states, not normalised.
Marginals = Callable[[int, Indices], Float64]

_PARTICLES_OF_A_DRAW = 16
_WORK_OF_A_POOL = 2e11  # Weights applied, some seconds.
_LARGEST_POOL = 1 << 23


class Filler:
    """Fills cells with outcomes that `sample` may give: with `blanks`, blank among them."""

    def __init__(self, inference: Inference, *, blanks: bool) -> None:
        self.inference, self.mixture = inference, inference.mixture
        self.columns = self.mixture.columns
        every = inference.states
        allowed = every.is_drawable & (blanks | ~every.is_blank)
        self.states = every.where(allowed)
        self.drawable = inference.drawable.copy()
        if not blanks:
            first_code = self.mixture.chains[0].network.layout.columns["first_code"]
            self.drawable[(first_code[every.column] + every.code)[every.is_blank]] = False

    def patches(
        self, rows: Rows, n_draws: int, rng: np.random.Generator | None, n_threads: int
    ) -> tuple[list[dict[int, tuple[Indices, Cells]]], Quality]:
        """For each draw and each column that has blanks: their rows, and their new cells.

        Without `rng` there is one "draw", of the likeliest values.
        """
        quality, blank_codes = Quality.exact(len(rows)), [it.blank_code for it in self.columns]
        slots = self.states.slot[self.states.starts]
        pieces: dict[int, list[tuple[Indices, Array, Float64]]] = {}
        for part in rows.slices(n_draws):
            codes, values = rows.take(part)
            codes[codes == blank_codes] = UNOBSERVED
            blank = codes == UNOBSERVED
            if rng is None:
                self._most_likely(codes, values, quality.part(part), n_threads)
                codes, values = codes[:, None], values[:, None]
            else:
                codes, values = self._draw(
                    codes, values, n_draws, rng, quality.part(part), n_threads
                )
            for index in np.flatnonzero(blank.any(axis=0)).tolist():
                at = np.flatnonzero(blank[:, index])
                own = codes[at, :, index]
                piece = (
                    part.start + at,
                    own,
                    values[at, :, slots[index]] if slots[index] >= 0 else own,
                )
                pieces.setdefault(index, []).append(piece)

        found: list[dict[int, tuple[Indices, Cells]]] = [{} for _ in range(n_draws)]
        for index, each in pieces.items():
            at, codes, x = (np.concatenate(arrays) for arrays in zip(*each, strict=True))
            for draw, patch in enumerate(found):
                numbers = x[:, draw] if slots[index] >= 0 else None
                patch[index] = at, self.columns[index].decode(codes[:, draw], numbers)
        return found, quality

    def _most_likely(self, codes: Array, values: Float64, quality: Quality, n_threads: int) -> None:
        """Give each unobserved cell its own mode or median, in place."""
        n_particles = self.inference.n_particles

        def work(method: int, rows: Indices) -> None:
            cells = (codes[rows], with_half_widths(values[rows]))
            if method == OBSERVED_FIRST:
                marginals = self._predicted(*cells)
            else:
                seeds = seeds_of_rows(*cells, self.inference.salt) if method == IMPORTANCE else None
                marginals = self._counted(self._complete(cells, seeds, n_particles, quality, rows))
            unknown = cells[0] == UNOBSERVED
            for index in np.flatnonzero(unknown.any(axis=0)).tolist():
                own, within = self._own[index], np.flatnonzero(unknown[:, index])
                codes[rows[within], index], x = typical(
                    self.columns[index], own, marginals(index, within)
                )
                if x is not None:
                    values[rows[within], own.slot[0]] = x

        width = self.states.sizes.max() / len(self.columns)
        run_batches(work, self._batches(codes, n_threads, n_particles, width), n_threads)

    def _draw(
        self,
        codes: Array,
        values: Float64,
        n_draws: int,
        rng: np.random.Generator,
        quality: Quality,
        n_threads: int,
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
                drawn = self._after_observed(*cells, seeds[rows], uniforms[rows, :, 0])
            else:
                own_seeds = seeds[rows] if method == IMPORTANCE else None
                found = self._complete(cells, own_seeds, n_particles, quality, rows)
                chosen = found.choose(uniforms[rows, :, 0])
                drawn = (found.codes[chosen], found.values[chosen])
                self._leave_intervals(*drawn, uniforms[rows, :, 1:])
            new_codes[rows], new_values[rows] = drawn[0], drawn[1][..., :n_numeric]

        run_batches(work, self._batches(codes, n_threads, n_particles, n_draws), n_threads)
        return new_codes, new_values

    def draw_many(
        self,
        codes: Array,
        values: Float64,
        n: int,
        rng: np.random.Generator,
        quality: Quality,
        n_threads: int,
    ) -> tuple[Array, Float64]:
        """`n` completions of one row, as rows."""
        method = self._methods(codes)[0][0]
        if method == IMPORTANCE:
            return self._resample_pool(codes, values, n, rng, quality, n_threads)
        if method == OBSERVED_FIRST:  # As many rows, which threads can share.
            many = (codes.repeat(n, axis=0), values.repeat(n, axis=0))
            codes, values = self._draw(*many, 1, rng, Quality.exact(n), n_threads)
            return codes[:, 0], values[:, 0]
        codes, values = self._draw(codes, values, n, rng, quality, n_threads)
        return codes[0], values[0]

    @cached_property
    def _own(self) -> list[States]:
        return [self.states.of_column(index) for index in range(len(self.columns))]

    def _methods(self, codes: Array) -> tuple[Array, Float64]:
        unknown = codes == UNOBSERVED
        n_states = self.states.count_joint(unknown)
        is_one_label = (unknown.sum(axis=1) == 1) & (self.states.slot[self.states.starts] < 0)[
            unknown.argmax(axis=1)
        ]
        is_small = (n_states <= self.inference.most_states_to_fill) | is_one_label
        return np.where(is_small, ENUMERATED, self.inference.estimate), n_states

    def _batches(
        self, codes: Array, n_threads: int, n_particles: int, width: float
    ) -> list[tuple[int, Indices]]:
        partial = np.flatnonzero(codes.min(axis=1) == UNOBSERVED)
        batches = self.inference.batches(
            *self._methods(codes[partial]), n_threads, n_particles, width
        )
        return [(method, partial[rows]) for method, rows in batches]

    def _complete(
        self,
        cells: tuple[Array, Float64],
        seeds: Array | None,
        n_particles: int,
        quality: Quality,
        rows: Indices,
    ) -> Completions:
        """By importance sampling if given seeds, else by enumeration."""
        if seeds is None:
            return enumerated(self.mixture, self.states, *cells)
        found = particles(self.mixture, self.drawable, *cells, seeds, n_particles)
        quality.effective_size[rows] = found.effective_sizes
        return found

    def _counted(self, found: Completions) -> Marginals:
        def marginals(index: int, rows: Indices) -> Float64:
            own, size = self._own[index], self.states.sizes[index]
            x = found.values[:, own.slot[0]] if own.slot[0] >= 0 else None
            places = found.owner * size + own.holding(found.codes[:, index], x)
            counts = np.bincount(places, found.shares, len(found.firsts) * size)
            return counts.reshape(-1, size)[rows].astype(float)

        return marginals

    def _predicted(self, codes: Array, values: Float64) -> Marginals:
        """What the networks predict for a column that comes straight after the observed ones."""
        networks = self.mixture.networks
        shares = np.ones((1, len(codes)))
        if len(networks) > 1:
            posterior = self._posterior(codes, values)
            shares = np.array([posterior[self.mixture.places(it)].sum(axis=0) for it in networks])
        logits = [logits_given_observed(it.layout, it.parameters, codes, values) for it in networks]

        def marginals(index: int, rows: Indices) -> Float64:
            total = np.zeros((len(rows), self.states.sizes[index]))
            for network, share, z in zip(networks, shares, logits, strict=True):
                first, count = network.layout.columns[["first_output", "n_outputs"]][index]
                z = z[rows, first : first + count]
                total += share[rows, None] * _head(self.columns[index], self._own[index], z)
            return total

        return marginals

    def _posterior(self, codes: Array, values: Float64) -> Float64:
        """Each chain's share of each row, given its observed cells: (n_chains, n)."""
        joint = self.mixture.joint(codes, values)
        return np.exp(joint - log_sum_exp(joint))

    def _after_observed(
        self, codes: Array, values: Float64, seeds: Array, uniforms: Float64
    ) -> tuple[Array, Float64]:
        n_rows, n_draws = uniforms.shape
        shares = self.mixture.weights[:, None]
        if len(self.mixture.networks) > 1:
            shares = self._posterior(codes, values)
        choices = (shares.cumsum(axis=0)[:-1, :, None] < uniforms).sum(axis=0).ravel()
        seeds = numbered(seeds[:, None], np.arange(n_draws)).ravel()
        codes, values = codes.repeat(n_draws, axis=0), values.repeat(n_draws, axis=0)
        self.mixture.complete(codes, values, choices, seeds, self.drawable, observed_first=True)
        return codes.reshape(n_rows, n_draws, -1), values.reshape(n_rows, n_draws, values.shape[1])

    def _leave_intervals(self, codes: Array, values: Float64, uniforms: Float64) -> None:
        """Turn each cell that stands for an interval into a number within it."""
        numeric = [pair for pair in enumerate(self.columns) if pair[1].is_numeric]
        for slot, (index, column) in enumerate(numeric):
            is_interval = codes[..., index] > column.n_discrete
            x, half_width = values[..., slot], values[..., slot + len(numeric)]
            u = warp(column.shape, x) + half_width * (2 * uniforms[..., slot] - 1)
            x[is_interval] = column.nearest_value(unwarp(column.shape, u[is_interval]))
            codes[..., index][is_interval] = column.n_discrete

    def _resample_pool(
        self,
        codes: Array,
        values: Float64,
        n: int,
        rng: np.random.Generator,
        quality: Quality,
        n_threads: int,
    ) -> tuple[Array, Float64]:
        """Grow a pool of particles until it is worth ten times `n`, and choose among them.

        Only the weights are kept. The chosen particles are drawn again from their numbers.
        """
        seed, n_chains = rng.integers(2**64, size=1, dtype=np.uint64), len(self.mixture.chains)

        def drawn(numbers: Indices, keep: bool) -> tuple[Array, Float64, Float64]:
            size = len(numbers) * keep
            kept = (codes.repeat(size, axis=0), values.repeat(size, axis=0), np.empty(len(numbers)))

            def work(part: slice) -> None:
                count = len(numbers[part])
                cells = (codes.repeat(count, axis=0), values.repeat(count, axis=0))
                kept[2][part] = draw_particles(
                    self.mixture, self.drawable, *cells, seed, numbers[part]
                )
                if keep:
                    kept[0][part], kept[1][part] = cells

            self.mixture.in_slices(work, len(numbers), n_threads, 1 / n_chains)
            return kept

        largest = max(min(_WORK_OF_A_POOL * n_chains / self.inference.cost, _LARGEST_POOL), 4 * n)
        log_weights, size = np.empty(0), max(n, 256) * n_chains
        while True:
            log_weights = np.append(log_weights, drawn(np.arange(len(log_weights), size), False)[2])
            shares = np.exp(log_weights - log_sum_exp(log_weights))
            quality.effective_size[0] = effective = 1 / (shares**2).sum()
            # Equal weights mean that the given cells came first, and each particle is exact.
            if effective >= 10 * n + 2000 or size >= largest or np.ptp(log_weights) < 1e-9:
                break
            size *= 2
        # Evenly spaced choices repeat a particle only if it outweighs 1 / n.
        shuffled = rng.permutation(size)
        places = np.searchsorted(shares[shuffled].cumsum(), (np.arange(n) + rng.random()) / n)
        return drawn(rng.permutation(shuffled[places.clip(max=size - 1)]), True)[:2]


def _head(column: Column, own: States, z: Float32) -> Float64:
    """The probabilities of a column's states, from its logits."""
    logits = z.astype(float)
    if column.is_bit:
        return expit(logits * np.array([-1, 1]))  # type: ignore[no-any-return]
    n_discrete, n_components = column.n_discrete, (z.shape[1] - column.n_discrete) // 3
    shares = logits[:, : n_discrete + n_components]
    shares = np.exp(shares - log_sum_exp(shares, axis=1)[:, None])
    found = shares[:, np.minimum(own.code, shares.shape[1] - 1)] * (own.code < n_discrete)
    if n_components:
        mean, log_scale = logits[:, -2 * n_components : -n_components], logits[:, -n_components:]
        scale = column.shape["floor"] + np.exp(np.minimum(log_scale, MAX_LOG_SCALE))
        edges, lows, highs = own.edges
        t = (warp(column.shape, edges) - mean[:, :, None]) / scale[:, :, None]
        below = np.einsum("nk,nke->ne", shares[:, n_discrete:], ndtr(t))
        found += np.maximum(below[:, highs] - below[:, lows], 0)
    return found + 1e-300  # type: ignore[no-any-return]
