"""Scores, gradients and samples of word sequences. `reference.py` defines the model.

Document i is `words[starts[i] : starts[i + 1]]`. The hidden axis is padded to a multiple of LANES,
and `live` is 1 for a real unit and 0 for padding, whose weights therefore get no gradient.
"""

import math
from typing import NamedTuple

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import sigmoid, softplus
from nadekit._kernels.core.compiling import inlined, kernel
from nadekit._kernels.core.rng import uniform
from nadekit._kernels.core.simd import LANES, Pointer, fma, load, pointer, splat, store
from nadekit._typing import Array, Float32, Float64, Indices

_MAX_DEPTH = 2 * LANES
_CERTAIN = 100.0  # A logit whose loss is 0, for the lanes beyond a path's end.


class Weights(NamedTuple):
    W: Float32
    c: Float32
    V: Float32
    b: Float32


class Tree(NamedTuple):
    leaves: Array  # Each word's node.
    words: Array  # The word at each node from N on.
    live: Float32


def log_prob(weights: Weights, tree: Tree, words: Array, starts: Indices) -> Float64:
    """log p of each sequence, given its length."""
    return add_gradient(weights, tree, words, starts, np.zeros(0, np.float32), weights)


def add_gradient(
    weights: Weights, tree: Tree, words: Array, starts: Indices, scales: Float32, out: Weights
) -> Float64:
    """As `log_prob`, and add to `out` the gradient of the sum of -scale * log p."""
    log_p = np.zeros(len(starts) - 1)
    work = simd.aligned_zeros(4, max(len(weights.c), _MAX_DEPTH))
    _run(weights, tree, words, starts, scales, out, work, log_p)
    return log_p


def sample(weights: Weights, tree: Tree, starts: Indices, seeds: Array) -> Array:
    """The words of a sequence for each seed."""
    words = np.empty(starts[-1], np.int32)
    _draw(weights, tree, starts, seeds, simd.aligned_zeros(2, len(weights.c)), words)
    return words


@inlined
def _dot(x: Pointer, y: Pointer, width: int) -> float:
    products = splat(0.0)
    for unit in range(0, width, LANES):
        products = fma(load(x, unit), load(y, unit), products)
    return simd.total(products)  # type: ignore[no-any-return]


@inlined
def _add(target: Pointer, source: Pointer, scale: float, width: int) -> None:
    for unit in range(0, width, LANES):
        store(target, unit, fma(load(source, unit), scale, load(target, unit)))


@inlined
def _activate(a: Pointer, live: Float32, h: Pointer) -> None:
    for unit in range(0, len(live), LANES):
        store(h, unit, sigmoid(load(a, unit)) * load(live, unit))


@inlined
def _word_loss(weights: Weights, leaf: int, h: Pointer, z: Pointer) -> float:
    """-log p of a leaf. `z` gets, from the leaf upwards, the chance of each branch not taken."""
    width, depth = len(weights.c), 0
    for lane in range(0, _MAX_DEPTH, LANES):
        store(z, lane, _CERTAIN)
    while leaf > 1:
        node = leaf >> 1
        logit = weights.b[node] + _dot(pointer(weights.V, node * width), h, width)
        z[depth] = logit * np.float32(2 * (leaf & 1) - 1)
        leaf, depth = node, depth + 1
    losses = splat(0.0)
    for lane in range(0, depth, LANES):
        against = 0.0 - load(z, lane)
        losses += softplus(against)
        store(z, lane, sigmoid(against))
    return simd.total(losses)  # type: ignore[no-any-return]


@inlined
def _word_gradient(
    weights: Weights, out: Weights, leaf: int, h: Pointer, z: Pointer, scale: float, da: Pointer
) -> None:
    """Add to the gradient of V and b, and to `da`, that of the hidden input."""
    width, node, depth = len(weights.c), leaf, 0
    while node > 1:
        z[depth] *= scale * np.float32(1 - 2 * (node & 1))
        node >>= 1
        out.b[node] += z[depth]
        depth += 1
    for unit in range(0, width, LANES):
        hidden, dh = load(h, unit), splat(0.0)
        for level in range(depth):
            at = (leaf >> (level + 1)) * width + unit
            dh = fma(load(weights.V, at), z[level], dh)
            store(out.V, at, fma(hidden, z[level], load(out.V, at)))
        store(da, unit, fma(dh, hidden * (1.0 - hidden), load(da, unit)))


@kernel
def _run(
    weights: Weights,
    tree: Tree,
    words: Array,
    starts: Indices,
    scales: Float32,
    out: Weights,
    work: Float32,
    log_p: Float64,
) -> None:
    width, size, learn = len(weights.c), work.shape[1], len(scales) > 0
    a, h = pointer(work, 0), pointer(work, size)
    da, z = pointer(work, 2 * size), pointer(work, 3 * size)
    for row in range(len(log_p)):
        for unit in range(0, width, LANES):
            store(a, unit, load(weights.c, unit))
            store(da, unit, 0.0)
        for at in range(starts[row], starts[row + 1]):
            leaf, own = tree.leaves[words[at]], words[at] * width
            _activate(a, tree.live, h)
            log_p[row] -= _word_loss(weights, leaf, h, z)
            _add(a, pointer(weights.W, own), 1.0, width)
            if learn:
                _word_gradient(weights, out, leaf, h, z, scales[row], da)
                # A word affects the later positions: all of them, added below, less those so far.
                _add(pointer(out.W, own), da, -1.0, width)
        if learn:
            _add(pointer(out.c, 0), da, 1.0, width)
            for at in range(starts[row], starts[row + 1]):
                _add(pointer(out.W, words[at] * width), da, 1.0, width)


@kernel
def _draw(
    weights: Weights, tree: Tree, starts: Indices, seeds: Array, work: Float32, words: Array
) -> None:
    width, n_words = len(weights.c), len(tree.words)
    a, h = pointer(work, 0), pointer(work, width)
    for row in range(len(seeds)):
        n_draws = 0
        for unit in range(0, width, LANES):
            store(a, unit, load(weights.c, unit))
        for at in range(starts[row], starts[row + 1]):
            _activate(a, tree.live, h)
            node = 1
            while node < n_words:
                logit = weights.b[node] + _dot(pointer(weights.V, node * width), h, width)
                node = 2 * node + (uniform(seeds[row], n_draws) * (1 + math.exp(-logit)) < 1)
                n_draws += 1
            words[at] = tree.words[node - n_words]
            _add(a, pointer(weights.W, words[at] * width), 1.0, width)
