"""The orders in which a document's words are read."""

import numpy as np

from nadekit._kernels.core.compiling import compile_small, kernel, subroutine
from nadekit._kernels.core.rng import uniform
from nadekit._typing import Array, Indices


@kernel
def reorder(words: Array, starts: Indices, is_enumerated: Array, seed: np.uint64) -> None:
    """Give each document, `words[starts[i] : starts[i + 1]]`, another order in place.

    One that `is_enumerated` gets its next distinct order. The others get a random one, which
    depends only on `seed` and their own words. A saved model's scores depend on these orders.
    """
    compile_small()
    for row in range(len(starts) - 1):
        if is_enumerated[row]:
            _next_permutation(words, starts[row], starts[row + 1])
        else:
            _shuffle(words, starts[row], starts[row + 1], seed)


@subroutine
def _shuffle(words: Array, start: int, stop: int, seed: np.uint64) -> None:
    for at in range(start, stop):
        seed = (seed ^ np.uint64(words[at])) * np.uint64(0x100000001B3) + np.uint64(1)
    for count in range(stop - start, 1, -1):
        last, other = start + count - 1, start + int(uniform(seed, count) * count)
        words[last], words[other] = words[other], words[last]


@subroutine
def _next_permutation(words: Array, start: int, stop: int) -> None:
    """In lexicographic order. The first follows the last."""
    low, high = stop - 1, stop - 1
    while low > start and words[low - 1] >= words[low]:
        low -= 1
    if low > start:
        larger = high
        while words[larger] <= words[low - 1]:
            larger -= 1
        words[low - 1], words[larger] = words[larger], words[low - 1]
    while start <= low < high:
        words[low], words[high] = words[high], words[low]
        low, high = low + 1, high - 1
