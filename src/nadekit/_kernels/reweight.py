"""Wang and Wu's (2018) reweighted features. The numbers in comments are their equations'."""

import numpy as np

from nadekit._kernels.activations import exp
from nadekit._kernels.compiling import kernel, subroutine
from nadekit._kernels.forward import activate
from nadekit._kernels.simd import (
    LANES,
    Pointer,
    absolute,
    aligned_zeros,
    load,
    minimum,
    padded,
    pointer,
    store,
)
from nadekit._typing import Array, Float32, Float64


def reweight_units(
    summary: Float32, settings: tuple[float, ...], relu: bool, out: Float64
) -> Float32:
    """Write the features of Algorithm 1 into `out` (n, H). Return the rows' weights (n, H).

    `summary` is from `hidden_summary`, and its second half is overwritten with those weights.
    `settings` is (eps_upper, eps_lower, tau_upper, tau_lower).
    """
    a, mean = summary
    work, stride = aligned_zeros(padded(out.shape[1])), a.strides[0] // a.itemsize
    _reweight_units(a, mean, stride, np.array(settings, np.float32), relu, work, out)
    return mean  # type: ignore[no-any-return]


def reweight_inputs(
    codes: Array, log_p: Float64, tau: float, W: Float32, c: Float32, relu: bool, out: Float64
) -> None:
    """Write the per-input scheme's features into `out` (n, H).

    `codes` (n, D) holds bits, `log_p` (n, D) their log conditionals, and `W` is (D, H).
    """
    omega, a = aligned_zeros(padded(codes.shape[1])), aligned_zeros(padded(len(c)))
    _reweight_inputs(codes, np.ascontiguousarray(log_p), float(tau), W, c, relu, omega, a, out)


@subroutine
def _write_features(a: Pointer, n_hidden: int, relu: bool, out: Pointer) -> None:
    for unit in range(0, n_hidden, LANES):
        store(a, unit, activate(load(a, unit), relu))
    for unit in range(n_hidden):
        out[unit] = a[unit]


@kernel
def _reweight_units(
    inputs: Float32,
    means: Float32,
    stride: int,
    settings: Float32,
    relu: bool,
    work: Float32,
    out: Float64,
) -> None:
    n_rows, n_hidden = out.shape
    eps_upper, eps_lower, tau_upper, tau_lower = settings[0], settings[1], settings[2], settings[3]
    scaled = pointer(work, 0)
    for row in range(n_rows):
        a, mean = pointer(inputs, row * stride), pointer(means, row * stride)
        n_upper = n_lower = 0
        for unit in range(n_hidden):
            n_upper += mean[unit] > tau_upper
            n_lower += mean[unit] < tau_lower
        k = n_hidden - n_upper - n_lower + n_upper * eps_upper + n_lower * eps_lower  # 15
        middle = np.float32(n_hidden / k)  # 16
        upper, lower = middle * eps_upper, middle * eps_lower
        for unit in range(n_hidden):
            omega = lower if mean[unit] < tau_lower else middle
            mean[unit] = upper if mean[unit] > tau_upper else omega  # 14
        for unit in range(n_hidden):
            scaled[unit] = mean[unit] * a[unit]  # 17 and 18
        _write_features(scaled, n_hidden, relu, pointer(out, row * n_hidden))  # 19


@kernel
def _reweight_inputs(
    codes: Array,
    log_p: Float64,
    tau: float,
    W: Float32,
    c: Float32,
    relu: bool,
    omegas: Float32,
    work: Float32,
    out: Float64,
) -> None:
    (n_rows, n_columns), n_hidden = codes.shape, len(c)
    omega, a = pointer(omegas, 0), pointer(work, 0)
    for row in range(n_rows):
        bits, terms = pointer(codes, row * n_columns), pointer(log_p, row * n_columns)
        for column in range(n_columns):
            omega[column] = terms[column]
        for column in range(0, n_columns, LANES):
            gap = absolute(exp(load(omega, column)) * 2.0 - 1.0)  # 8
            store(omega, column, minimum(tau, gap))  # 9
        k = 0.0
        for column in range(n_columns):
            k += omega[column]  # 10
        for unit in range(n_hidden):
            a[unit] = c[unit]
        for column in range(n_columns):
            if bits[column] == 1:
                # If every conditional is one half, no input stands out, and 11 would be 0 / 0.
                scale = np.float32(n_columns * omega[column] / k if k > 0 else 1.0)
                weights = pointer(W, column * n_hidden)
                for unit in range(n_hidden):
                    a[unit] += scale * weights[unit]
        _write_features(a, n_hidden, relu, pointer(out, row * n_hidden))  # 12
