"""DocNADE in float64 NumPy. The kernels are tested against it.

With N words and H hidden units, W and V are (N, H), c is (H,) and b is (N,). The words are the
leaves of a binary tree whose node k has the children 2k and 2k + 1. The root is node 1, so row 0
of V and b is not used, and `leaves` gives each word a node from N to 2N - 1.

    h_i = sigmoid(c + the sum of W[word] over the words before position i)
    p(node 2k + 1 | node k, h_i) = sigmoid(b[k] + V[k] h_i)
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit, log_expit

from nadekit._typing import Array, Float64


def next_word_log_prob(weights: Mapping[str, Array], leaves: Array, h: Float64) -> Float64:
    """log p of every word (n, N), given hidden states (n, H)."""
    logits = h @ weights["V"].T + weights["b"]
    log_p = np.zeros((2 * len(leaves), len(h)))
    for node in range(2, len(log_p)):
        log_p[node] = log_p[node // 2] + log_expit(logits[:, node // 2] * (1 if node % 2 else -1))
    return log_p[leaves].T


def word_terms(weights: Mapping[str, Array], leaves: Array, words: Sequence[int]) -> Float64:
    """log p(word | the words before it), for each word of a sequence."""
    added = weights["W"][list(words)].astype(float)
    h = expit(weights["c"] + added.cumsum(axis=0) - added)
    return next_word_log_prob(weights, leaves, h)[np.arange(len(words)), list(words)]
