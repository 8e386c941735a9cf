"""One layer of an RBM, given the other: its means, a draw from it, and its normaliser.

Every array is (units, n), with one example in each column and n a multiple of LANES, so that the
same code runs on 16 examples at once whatever the layer's structure. Unit j has the input
a = scale * inputs[j] + bias[j].

A layer is a run of groups of `size` units. A BINARY group is one free unit, a SOFTMAX group has
exactly one unit on, and a TREE is stored as a heap, in which a unit that is on allows only its
left subtree and a unit that is off allows only its right.
"""

import numpy as np

from nadekit._kernels.core.activations import exp, sigmoid, softplus
from nadekit._kernels.core.compiling import inlined, kernel, subroutine
from nadekit._kernels.core.simd import (
    LANES,
    Pointer,
    Vector,
    fma,
    load,
    maximum,
    pointer,
    splat,
    store,
    where_less,
)
from nadekit._typing import Array, Float32

BINARY, SOFTMAX, TREE = range(3)

_NEGLIGIBLE = 1e-15  # Smaller probabilities become 0, to avoid slow denormal products.


@inlined
def _mix(x: np.uint32) -> np.uint32:
    """Wellons's "lowbias32" bijection. The casts keep it to 32 bits."""
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(0x7FEB352D))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(x ^ (x >> np.uint32(16)))


@subroutine
def _fill_uniform(stream: Array, out: Pointer, count: int) -> None:
    """Numbers in [0, 1), hashed from their position and a key that each call advances."""
    stream[0] = stream[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    high, low = np.uint32(stream[0] >> np.uint64(32)), np.uint32(stream[0])
    for index in range(count):
        bits = _mix(np.uint32(_mix(np.uint32(np.uint32(index) + high)) ^ low))
        out[index] = np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24)


@inlined
def _load_group(
    inputs: Float32, bias: Float32, scale: float, first: int, size: int, lane: int, a: Pointer
) -> None:
    """Copy one group's inputs for 16 examples into `a`."""
    for k in range(size):
        value = load(inputs, (first + k) * inputs.shape[1] + lane)
        store(a, k * LANES, fma(value, scale, bias[first + k]))


@inlined
def _log_add(x: Vector, y: Vector) -> Vector:
    return y + softplus(x - y)


@inlined
def _tree_log_normaliser(a: Pointer, size: int, sums: Pointer) -> Vector:
    """Return a tree's log normaliser, and turn `a` into each unit's log odds once reached."""
    for k in range(size - 1, -1, -1):
        on, off = load(a, k * LANES), splat(0.0)
        if 2 * k + 1 < size:
            on, off = on + load(sums, (2 * k + 1) * LANES), load(sums, (2 * k + 2) * LANES)
        store(a, k * LANES, on - off)
        store(sums, k * LANES, _log_add(on, off))
    return load(sums, 0)


@inlined
def _activate_tree(
    odds: Pointer, size: int, reach: Pointer, drawing: bool, out: Float32, at: int
) -> None:
    store(reach, 0, 1.0)
    for k in range(size):
        place = at + k * out.shape[1]
        choice, reached = sigmoid(load(odds, k * LANES)), load(reach, k * LANES)
        if drawing:
            choice = where_less(load(out, place), choice, 1.0, 0.0)
        on = reached * choice
        on = where_less(on, _NEGLIGIBLE, 0.0, on)
        store(out, place, on)
        if 2 * k + 1 < size:
            store(reach, (2 * k + 1) * LANES, on)
            store(reach, (2 * k + 2) * LANES, reached - on)


@inlined
def _activate_softmax(a: Pointer, size: int, drawing: bool, out: Float32, at: int) -> None:
    top, total = load(a, 0), splat(0.0)
    for k in range(1, size):
        top = maximum(top, load(a, k * LANES))
    for k in range(size):
        weight = exp(load(a, k * LANES) - top)
        weight = where_less(weight, _NEGLIGIBLE, 0.0, weight)
        store(a, k * LANES, weight)
        total = total + weight
    if drawing:
        level, cumulative, passed = load(out, at) * total, splat(0.0), splat(0.0)
        for k in range(size):
            cumulative = cumulative + load(a, k * LANES)
            passing = where_less(level, cumulative, 1.0, 0.0)
            store(out, at + k * out.shape[1], passing - passed)
            passed = passing
    else:
        share = 1.0 / total
        for k in range(size):
            store(out, at + k * out.shape[1], load(a, k * LANES) * share)


def activate(
    kind: int, size: int, inputs: Float32, bias: Float32, scale: float, stream: Array, out: Float32
) -> None:
    """Write the units' means into `out`, or a draw of them if `stream` holds a uint64 state."""
    _activate(kind, _group_memory(size), inputs, bias, float(scale), stream, out)


def log_normaliser(
    kind: int, size: int, inputs: Float32, bias: Float32, scale: float, out: Float32
) -> None:
    """For each example, the log of the sum of exp(a . h) over the layer's states h."""
    _log_normaliser(kind, _group_memory(size), inputs, bias, float(scale), out)


def _group_memory(size: int) -> Float32:
    return np.empty((2, size, LANES), np.float32)


@kernel
def _activate(
    kind: int,
    work: Float32,
    inputs: Float32,
    bias: Float32,
    scale: float,
    stream: Array,
    out: Float32,
) -> None:
    (n_units, n), size = inputs.shape, work.shape[1]
    drawing = len(stream) > 0
    if drawing:
        _fill_uniform(stream, pointer(out, 0), n_units * n)
    if kind == BINARY:
        for unit in range(n_units):
            for at in range(unit * n, (unit + 1) * n, LANES):
                mean = sigmoid(fma(load(inputs, at), scale, bias[unit]))
                store(out, at, where_less(load(out, at), mean, 1.0, 0.0) if drawing else mean)
        return
    a, spare = pointer(work, 0), pointer(work, size * LANES)
    for first in range(0, n_units, size):
        for lane in range(0, n, LANES):
            _load_group(inputs, bias, scale, first, size, lane, a)
            if kind == SOFTMAX:
                _activate_softmax(a, size, drawing, out, first * n + lane)
            else:
                _tree_log_normaliser(a, size, spare)
                _activate_tree(a, size, spare, drawing, out, first * n + lane)


@kernel
def _log_normaliser(
    kind: int, work: Float32, inputs: Float32, bias: Float32, scale: float, out: Float32
) -> None:
    (n_units, n), size = inputs.shape, work.shape[1]
    a, spare = pointer(work, 0), pointer(work, size * LANES)
    for lane in range(0, n, LANES):
        total, error = splat(0.0), splat(0.0)
        for first in range(0, n_units, size):
            _load_group(inputs, bias, scale, first, size, lane, a)
            if kind == SOFTMAX:
                term = load(a, 0)
                for k in range(1, size):
                    term = _log_add(term, load(a, k * LANES))
            else:  # A binary unit is a tree of one.
                term = _tree_log_normaliser(a, size, spare)
            # Kahan's summation, since AIS takes differences of these sums.
            term = term - error
            larger = total + term
            total, error = larger, (larger - total) - term
        store(out, lane, total)
