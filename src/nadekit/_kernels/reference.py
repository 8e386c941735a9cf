"""The network in plain float64 NumPy, as the papers write it. Its kernels are tested against it.

    a_1 = c,   h_i = g(alpha_i a_i),   p(x_i | x_<i) = head(b_i + V_i h_i),   a_i+1 = a_i + W_i x_i

`weights` holds W (I, H), c (H,), V (untied outputs, H), b (K,),
and perhaps U (I, K) and alpha (D,). Each further layer does h_i += relu(h_i M + p_i), with
M (L - 1, H, H) and p (L - 1, D, H). A grid's cell gets the probability of its code.
In a pruned graph, column i reads only those earlier columns that `net.parents` gives it.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import expit

from nadekit._kernels.core.layout import GRID, INPUT_REACH, KNOT_GAIN, KNOT_REACH, NO_INPUT, Layout
from nadekit._kernels.heads.reference import log_prob, normalise
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float64


def log_conditionals(
    net: Layout, weights: Mapping[str, Array], order: Array, codes: Array, values: Float64
) -> Float64:
    """log p(x_i | x_<i) for each cell, as (n, D) in the columns' own order."""
    terms = np.zeros(codes.shape)
    for i, _, _, z in recurrence(net, weights, order, codes, values):
        observed = codes[:, i] != UNOBSERVED
        terms[observed, i] = log_prob(
            net.columns[i], net.bins, z[observed], codes[observed, i], values[observed]
        )
    return terms


def recurrence(
    net: Layout, weights: Mapping[str, Array], order: Array, codes: Array, values: Float64
) -> Iterator[tuple[int, Float64, Float64, Float64]]:
    """For each position: its column, h_i, a_i+1, and the column's logits."""
    W, c, V, b = (np.asarray(weights[name], float) for name in "WcVb")
    V = np.vstack([W, c, V])[net.output_row]  # A tied output reads a row of W.
    U = weights.get("U", np.zeros((len(W), len(b))))
    alpha = weights.get("alpha", np.ones(len(order)))

    x = np.zeros((len(codes), len(W)))  # The inputs so far.
    owners = np.zeros(len(W), int)  # The column that each of them came from.
    for position, i in enumerate(order):
        column = net.columns[i]
        k = slice(column["first_output"], column["first_output"] + column["n_outputs"])
        read = x * net.parents[owners, i] if net.parents.size else x
        a = alpha[position] * (c + read @ W)
        h = np.maximum(a, 0) if net.relu else expit(a)
        top = h
        for M, p in zip(weights.get("M", ()), weights.get("p", ()), strict=True):
            top = top + np.maximum(top @ M + p[i], 0)
        z = b[k] + top @ V[k].T + read @ U[:, k]
        own = _inputs(net, column, codes[:, i], values)
        x, owners[own.any(axis=0)] = x + own, i
        yield i, h, c + x @ W, z


def _inputs(net: Layout, column: np.void, codes: Array, values: Float64) -> Float64:
    x = np.zeros((len(codes), net.n_inputs))
    rows = net.input_row[column["first_code"] + codes]
    x[rows != NO_INPUT, rows[rows != NO_INPUT]] = 1
    if column["head"] == GRID:
        is_number = (codes >= 0) & (codes < column["n_bins"] * column["n_phases"])
        bins, phases = np.divmod(codes * is_number, column["n_phases"])
        own, hours = net.bins[column["first_bin"] + bins], max(column["n_hours"], 1)
        hats = KNOT_GAIN * np.maximum(
            1 - np.abs(own["place"][:, None] - np.arange(column["n_knots"])), 0
        )
        weekdays = (phases // hours)[:, None] == np.arange(column["n_weekdays"])
        parts = [
            own["score"][:, None],
            hats,
            weekdays,
            (phases % hours)[:, None] == np.arange(column["n_hours"]),
        ]
        features = np.hstack(parts) * is_number[:, None]
        x[:, column["slope_row"] : column["slope_row"] + features.shape[1]] = features
    elif column["is_numeric"]:
        u = normalise(column, values[:, column["slot"]]).clip(-INPUT_REACH, INPUT_REACH)
        knots = np.linspace(-KNOT_REACH, KNOT_REACH, column["n_knots"])
        hats = [np.interp(u, knots, peak) for peak in np.eye(len(knots))]
        features = np.where(np.isnan(u), 0, [u, *hats]).T
        x[:, column["slope_row"] : column["slope_row"] + 1 + len(knots)] = features
    return x
