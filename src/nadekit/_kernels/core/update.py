"""One optimiser step: Adam or SGD, the penalties and the running average, in a single pass."""

from typing import NamedTuple

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.compiling import compile_small, kernel, subroutine
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, fma, load, pointer, splat, store
from nadekit._typing import Array, Float32, Float64, Indices

# The rows of an optimiser's state, which is (5, n_parameters).
PARAMETERS, GRADIENT, MOMENTUM, VARIANCE, AVERAGE = range(5)
MOMENTUM_DECAY, EPSILON = 0.9, 1e-8

# A range of parameters with the same penalty. Its ends are multiples of LANES.
SEGMENT = np.dtype(
    [("start", "i8"), ("stop", "i8")]
    + [(name, "f4") for name in ("decay", "l1", "l2", "speed", "fade", "at_once")]
)
# What changes from one step to the next.
_STEP_FACTORS = ("rate", "momentum_gain", "variance_gain", "forgetting", "l1_share", "averaging")
STEP = np.dtype([("adam", "i4"), *((name, "f4") for name in _STEP_FACTORS)])

_TINY = 1e-18  # Values that decay are cut to zero here, before they become slow denormals.


class TrainingJob(NamedTuple):
    """The rows and steps of one call of `train_steps`, as both training kernels take them."""

    optimizer: tuple[Float32, Float32, Array, Array]  # state, mask, segments, steps
    orders: Array  # One row, or one for each batch.
    codes: Array
    values: Float64
    row_weights: Float32  # Divided by the size of the row's batch.
    passes: Indices  # Each is (first row, stop row, batch, whether it ends that, first position).
    log_p: Float64  # The output.


@subroutine
def clear_padding(net: Layout, gradient: Pointer) -> None:
    """Zero the gradient of the units that pad the last tile, so that their weights stay zero."""
    compile_small()
    last = pointer(gradient, (net.n_hidden_tiles - 1) * net.tile_size)
    for row in range(0, net.tile_size, TILE):
        for unit in range(net.n_hidden - (net.n_hidden_tiles - 1) * TILE, TILE):
            last[row + unit] = 0.0


@subroutine
def update_span(
    state: Float32, mask: Float32, segments: Array, step: np.void, start: int, stop: int
) -> None:
    """Update the parameters in [start, stop), and clear their gradient."""
    size = state.shape[1]
    parameters, gradient = pointer(state, PARAMETERS * size), pointer(state, GRADIENT * size)
    momenta, variances = pointer(state, MOMENTUM * size), pointer(state, VARIANCE * size)
    average = pointer(state, AVERAGE * size)
    adam, averaging, masked = step["adam"] != 0, step["averaging"], len(mask) > 0
    momentum_gain, variance_gain = step["momentum_gain"], step["variance_gain"]
    forgetting = step["forgetting"]

    for index in range(len(segments)):
        segment = segments[index]
        rate = step["rate"] * segment["speed"]
        retained, l2 = 1 - rate * segment["decay"], segment["l2"]
        l1, fade = segment["l1"] * max(step["l1_share"], segment["at_once"]), segment["fade"]
        for at in range(max(start, segment["start"]), min(stop, segment["stop"]), LANES):
            value = load(parameters, at)
            grad = fma(value, l2, load(gradient, at))
            step_size = splat(rate)
            if adam:
                momentum = fma(load(momenta, at), MOMENTUM_DECAY, grad * (1 - MOMENTUM_DECAY))
                square = fma(grad, grad, _TINY**1.5) * forgetting
                variance = fma(load(variances, at), 1 - forgetting, square)
                store(momenta, at, simd.where_less(simd.absolute(momentum), _TINY, 0.0, momentum))
                store(variances, at, variance)
                step_size = step_size / fma(simd.sqrt(variance), variance_gain, EPSILON)
                grad = momentum * momentum_gain
            value = value * retained - step_size * grad
            # The proximal step of L1, scaled by the step size, leaves exact zeros.
            threshold = fma(step_size, l1 / fma(simd.absolute(value), fade, 1.0), _TINY)
            value = value - simd.minimum(threshold, simd.maximum(0.0 - threshold, value))
            if masked:
                value = value * load(mask, at)
            store(parameters, at, value)
            store(gradient, at, 0.0)
            mean = fma(load(average, at), 1 - averaging, value * averaging)
            store(average, at, simd.where_less(simd.absolute(mean), _TINY, 0.0, mean))


@kernel
def update_all(state: Float32, mask: Float32, segments: Array, steps: Array) -> None:
    for index in range(len(steps)):
        update_span(state, mask, segments, steps[index], 0, state.shape[1])
