"""The heads' working memory, and the softmax that they share."""

from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import exp
from nadekit._kernels.core.compiling import compile_small, subroutine
from nadekit._kernels.core.layout import GRID_COMPONENTS
from nadekit._kernels.core.simd import LANES, Pointer, load, splat, store
from nadekit._typing import Array

MAX_COMPONENTS = 32

# Offsets into the scratch space. Each holds a vector, except SUMS (16 float64), PARTS (four vectors
# for each component) and EXPS (e**(z - max z), a vector for each output).
TERMS, WEIGHTS, PEAK, SUM, CHOSEN, LIKELIHOOD = range(0, 6 * LANES, LANES)
POINT, MIDDLE, HALF_WIDTH, LOG_SLOPE, SUMS = range(6 * LANES, 11 * LANES, LANES)
PARTS = SUMS + 2 * LANES
EXPS = PARTS + 4 * MAX_COMPONENTS * LANES
LOG_ZERO = -1e30  # The logit of an impossible outcome. Infinity would produce NaN.


def scratch_size(columns: Array) -> int:
    n_vectors = columns["n_outputs"] + (GRID_COMPONENTS + 2) * columns["n_bins"]
    return EXPS + LANES * int(n_vectors.max(initial=0))


@subroutine
def softmax_parts(z: Pointer, count: int, scratch: Pointer) -> None:
    compile_small()
    peak, total = load(z, 0), splat(0.0)
    for at in range(LANES, count * LANES, LANES):
        peak = simd.maximum(peak, load(z, at))
    for at in range(0, count * LANES, LANES):
        share = exp(simd.maximum(-60.0, load(z, at) - peak))
        store(scratch, EXPS + at, share)
        total += share
    store(scratch, PEAK, peak)
    store(scratch, SUM, total)
