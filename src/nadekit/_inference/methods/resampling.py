"""Many draws under one condition, from a fixed-order model, by importance resampling."""

import numpy as np

from nadekit._inference.methods.completions import draw_particles
from nadekit._networks.mixture import Mixture
from nadekit._numerics import log_sum_exp
from nadekit._typing import Array, Float64, Indices

_WORK_OF_A_POOL = 2e11  # Weights applied, some seconds.
_LARGEST_POOL = 1 << 23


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
