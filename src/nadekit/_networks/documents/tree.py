"""A balanced binary tree whose neighbouring leaves are words of similar documents.

`_kernels/documents/reference.py` says how its nodes are numbered.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from nadekit._typing import Array, Float32, Float64

_N_DIMENSIONS, _N_POWER_STEPS, _N_MEANS_STEPS = 32, 4, 3


def subtree_sums(at_leaves: Array) -> Float64:
    """For each node, the sum over its leaves. `at_leaves` is for the nodes from N on."""
    sums, stop = np.r_[np.zeros(len(at_leaves)), at_leaves], len(at_leaves)
    while stop > 1:
        nodes = np.arange((stop + 1) // 2, stop)
        sums[nodes], stop = sums[2 * nodes] + sums[2 * nodes + 1], nodes[0]
    return np.asarray(sums)


def clustered_leaves(counts: Any, rng: np.random.Generator) -> Array:
    """Each word's leaf. Each node divides its words by 2-means, with parts of fixed sizes."""
    n_words = counts.shape[1]
    vectors, sizes = _word_vectors(counts, rng), subtree_sums(np.ones(n_words)).astype(int)
    nodes = np.ones(n_words, np.int64)
    while len(words := np.flatnonzero(nodes < n_words)):
        parents, group, n_members = np.unique(nodes[words], return_inverse=True, return_counts=True)
        members = sparse.csr_array((np.ones(len(words), "f4"), (group, np.arange(len(words)))))
        means = members @ vectors[words] / n_members[:, None].astype(np.float32)
        centred = vectors[words] - means[group]
        first_right = n_members.cumsum() - sizes[2 * parents + 1]
        along, is_right = rng.standard_normal(len(words), np.float32), np.zeros(len(words), bool)
        # Power iteration first, since from a random division 2-means often stops at a poor one.
        for step in range(_N_POWER_STEPS + _N_MEANS_STEPS):
            sides = along if step < _N_POWER_STEPS else is_right
            directions = normalize(members @ (centred * sides[:, None]))
            along = np.einsum("wd,wd->w", centred, directions[group])
            if step >= _N_POWER_STEPS - 1:
                ranked = np.lexsort((along, group))
                is_right[ranked] = np.arange(len(words)) >= first_right[group[ranked]]
        nodes[words] = 2 * nodes[words] + is_right
    return nodes


def _word_vectors(counts: Any, rng: np.random.Generator) -> Float32:
    """Unit vectors from latent semantic analysis of which documents have each word."""
    present = (counts > 0).astype(np.float32)
    present.data /= np.sqrt(present.sum(axis=0))[present.indices]
    present = normalize(present, copy=False)
    size, seed = min(_N_DIMENSIONS + 1, *counts.shape), int(rng.integers(2**32))
    with threadpool_limits(1, "blas"):  # Its rounding depends on the number of threads.
        _, strengths, axes = randomized_svd(present, size, n_iter=4, random_state=seed)
    vectors = axes.T * strengths
    vectors[:, 0] = 0  # The first axis is little more than a word's frequency.
    return normalize(vectors)  # type: ignore[no-any-return]
