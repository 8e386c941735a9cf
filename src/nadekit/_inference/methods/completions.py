"""The ways to complete rows that have unobserved cells, each with weights.

Here `values` always has room for half-widths: see `with_half_widths`.
"""

from dataclasses import dataclass

import numpy as np

from nadekit._heads.states import States
from nadekit._networks.mixture import Mixture
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float64, Indices

_SEED_STEP = np.uint64(0xD1342543DE82EF95)
_WORK_OF_A_POOL = 2e11  # Weights applied, some seconds.
_LARGEST_POOL = 1 << 23


@dataclass(eq=False)
class Completions:
    """Whole rows, grouped by the row that they complete, their `owner`."""

    owner: Indices
    codes: Array
    values: Float64
    log_weights: Float64

    def __post_init__(self) -> None:
        self.firsts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        peaks = np.maximum.reduceat(self.log_weights, self.firsts)
        weights = np.exp(self.log_weights - peaks[self.owner])
        totals = np.add.reduceat(weights, self.firsts)
        self.log_totals = peaks + np.log(totals)  # log p(the owner's observed cells)
        self.shares = weights / totals[self.owner]

    @property
    def effective_sizes(self) -> Float64:
        return 1 / np.add.reduceat(self.shares**2, self.firsts)

    def choose(self, uniforms: Float64) -> Indices:
        """Completions drawn by weight, for uniform numbers of shape (n_owners, n_draws)."""
        chosen = np.searchsorted(self.shares.cumsum(), np.arange(len(uniforms))[:, None] + uniforms)
        lasts = np.append(self.firsts[1:], len(self.owner)) - 1
        return chosen.clip(self.firsts[:, None], lasts[:, None])


def enumerated(mixture: Mixture, states: States, codes: Array, values: Float64) -> Completions:
    """Every joint state of the unobserved cells, weighted by its probability."""
    owner, joints, chosen = states.enumerate(codes == UNOBSERVED)
    codes, values = codes[owner], values[owner]
    states.put(codes, values, joints, chosen)
    return Completions(owner, codes, values, log_sum_exp(mixture.joint(codes, values)))


def particles(
    mixture: Mixture, support: Array | None, codes: Array, values: Float64, seeds: Array, count: int
) -> Completions:
    """About `count` importance samples for each row, shared evenly among the components."""
    n_components = len(mixture.components)
    count = -(-count // n_components) * n_components
    owner, numbers = np.divmod(np.arange(len(codes) * count), count)
    codes, values = codes[owner], values[owner]
    log_weights = draw_particles(mixture, support, codes, values, seeds[owner], numbers)
    return Completions(owner, codes, values, log_weights - np.log(count))


def draw_particles(
    mixture: Mixture,
    support: Array | None,
    codes: Array,
    values: Float64,
    seeds: Array,
    numbers: Indices,
) -> Float64:
    """Make each row particle `numbers[row]` of its seed, in place. Return its log weight."""
    n_components, seeds = len(mixture.components), numbered(seeds, numbers)
    choices = numbers % n_components
    log_weights = mixture.complete(codes, values, choices, seeds, support, weigh=True)
    return log_weights + mixture.log_weights[choices] + np.log(n_components)  # type: ignore[no-any-return]


def draw_reordered(
    mixture: Mixture, support: Array, codes: Array, values: Float64, seeds: Array, numbers: Indices
) -> Float64:
    """As `draw_particles`, but the observed columns, the same in every row, are read first.

    The weights make up for the change of order.
    """
    n_components, seeds = len(mixture.components), numbered(seeds, numbers)
    is_unobserved, log_weights = codes[0] == UNOBSERVED, np.empty(len(codes))
    for place, it in enumerate(mixture.components):
        rows = np.flatnonzero(numbers % n_components == place)
        order, cells = (
            it.order[np.argsort(is_unobserved[it.order], kind="stable")],
            (codes[rows], values[rows]),
        )
        found = it.network.complete(order, *cells, seeds[rows], support, weigh=True)
        log_weights[rows] = found + it.score(*cells) - it.network.log_prob(order, *cells)
        log_weights[rows] += mixture.log_weights[place] + np.log(n_components)
        codes[rows], values[rows] = cells
    return log_weights


def numbered(seeds: Array, numbers: Indices) -> Array:
    return np.asarray(seeds + numbers.astype(np.uint64) * _SEED_STEP)


def seeds_of_rows(codes: Array, values: Float64, seed: int) -> Array:
    """A seed for each row that depends on its cells alone, so that an estimate is repeatable."""
    bits = (np.nan_to_num(values, nan=0.0) + 0.0).view(np.uint64)
    words = np.concatenate([codes.astype(np.uint64), bits ^ (bits >> np.uint64(32))], axis=1)
    factors = np.random.default_rng(seed).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return (words * (factors | np.uint64(1))).sum(axis=1, dtype=np.uint64)  # type: ignore[no-any-return]


def resample_pool(
    mixture: Mixture,
    support: Array,
    row: tuple[Array, Float64],
    n: int,
    rng: np.random.Generator,
    n_threads: int,
) -> tuple[Array, Float64, float]:
    """Grow a pool of particles until it is worth ten times `n`, and choose among them.

    Only the weights are kept. The chosen particles are drawn again from their numbers.
    Returns their codes and values, and the pool's effective size.
    """
    codes, values = row
    seed, n_components = rng.integers(2**64, size=1, dtype=np.uint64), len(mixture.components)

    def drawn(numbers: Indices, keep: bool) -> tuple[Array, Float64, Float64]:
        size = len(numbers) * keep
        kept = (codes.repeat(size, axis=0), values.repeat(size, axis=0), np.empty(len(numbers)))

        def work(part: slice) -> None:
            count = len(numbers[part])
            cells = (codes.repeat(count, axis=0), values.repeat(count, axis=0))
            kept[2][part] = draw_particles(mixture, support, *cells, seed, numbers[part])
            if keep:
                kept[0][part], kept[1][part] = cells

        mixture.in_slices(work, len(numbers), n_threads, 1 / n_components)
        return kept

    largest = max(min(_WORK_OF_A_POOL * n_components / mixture.cost, _LARGEST_POOL), 4 * n)
    log_weights, size = np.empty(0), max(n, 256) * n_components
    while True:
        log_weights = np.append(log_weights, drawn(np.arange(len(log_weights), size), False)[2])
        shares = np.exp(log_weights - log_sum_exp(log_weights))
        effective = 1 / (shares**2).sum()
        # Equal weights mean that the given cells came first, and each particle is exact.
        if effective >= 10 * n + 2000 or size >= largest or np.ptp(log_weights) < 1e-9:
            break
        size *= 2
    # Evenly spaced choices repeat a particle only if it outweighs 1 / n.
    shuffled = rng.permutation(size)
    places = np.searchsorted(shares[shuffled].cumsum(), (np.arange(n) + rng.random()) / n)
    return *drawn(rng.permutation(shuffled[places.clip(max=size - 1)]), True)[:2], effective
