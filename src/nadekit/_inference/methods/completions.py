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
    mixture: Mixture,
    support: Array | None,
    codes: Array,
    values: Float64,
    seeds: Array,
    count: int,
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


def numbered(seeds: Array, numbers: Indices) -> Array:
    return np.asarray(seeds + numbers.astype(np.uint64) * _SEED_STEP)


def seeds_of_rows(codes: Array, values: Float64, seed: int) -> Array:
    """A seed for each row that depends on its cells alone, so that an estimate is repeatable."""
    bits = (np.nan_to_num(values, nan=0.0) + 0.0).view(np.uint64)
    words = np.concatenate([codes.astype(np.uint64), bits ^ (bits >> np.uint64(32))], axis=1)
    factors = np.random.default_rng(seed).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return (words * (factors | np.uint64(1))).sum(axis=1, dtype=np.uint64)  # type: ignore[no-any-return]
