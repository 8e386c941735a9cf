"""Random numbers for the samplers.

Each row has its own seed. A draw depends on that seed and the column alone, so it is the same
in any block, on any thread and in either sampler.
"""

import numpy as np

from nadekit._kernels.core.compiling import inlined

DRAWS_PER_CELL = 256


@inlined
def uniform(seed: np.uint64, counter: int) -> float:
    """Draw number `counter` of a SplitMix64 stream, in (0, 1)."""
    bits = seed + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52
