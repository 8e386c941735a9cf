"""Wang and Wu's (2018) reweighted features. Comments give their equation numbers.

The `bit` functions are for a network of binary columns in which a 0 adds nothing, so that column
i's input is row i of W. They keep a row's sums in registers, which the general recurrence cannot.
"""

import numpy as np

from nadekit._kernels.core import simd
from nadekit._kernels.core.activations import exp
from nadekit._kernels.core.compiling import inlined, kernel, subroutine
from nadekit._kernels.core.layout import TILE, Layout
from nadekit._kernels.core.simd import LANES, Pointer, fma, load, pointer, splat, store
from nadekit._kernels.core.vector4 import add_multiples, load_tile, store_tile
from nadekit._kernels.general.forward import activate
from nadekit._typing import Array, Float32, Float64

_GROUP = 32  # Rows that share each tile of W while it is in the cache.


def reweight_units(
    summary: Float32, settings: tuple[float, ...], relu: bool, out: Float64
) -> Float32:
    """Write the features of Algorithm 1 into `out` (n, H). Return the rows' weights (n, H).

    `summary` is from `hidden_summary`, and is overwritten.
    `settings` is (eps_upper, eps_lower, tau_upper, tau_lower).
    """
    a, mean = summary
    _reweight_rows(a, mean, np.array(settings, np.float32), relu, out)
    return mean[:, : out.shape[1]]  # type: ignore[no-any-return]


def reweight_bits(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    log_p: Float64 | None,
    settings: tuple[float, ...],
    out: Float64,
) -> None:
    """Write the features of the bits (n, D) into `out`.

    With the log conditionals `log_p` (n, D), it is the per-input scheme and `settings` is (tau,).
    Without them it is as `reweight_units`, and the network must have no alpha.
    """
    log_p = np.zeros((0, 0)) if log_p is None else np.ascontiguousarray(log_p)
    width = simd.padded(len(net.columns) + 1)
    events, factors = np.empty((_GROUP, width), np.int32), np.zeros((_GROUP + 1, width), np.float32)
    sums = simd.aligned_zeros(2, _GROUP, net.n_hidden_tiles * TILE)
    buffers = events, np.empty(_GROUP, np.int64), factors, sums
    _bit_features(net, parameters, order, codes, log_p, np.array(settings, "f4"), buffers, out)


@subroutine
def _write_features(a: Pointer, n_hidden: int, relu: bool, out: Pointer) -> None:
    for unit in range(0, n_hidden, LANES):
        store(a, unit, activate(load(a, unit), relu))
    for unit in range(n_hidden):
        out[unit] = a[unit]


@subroutine
def _weigh_units(a: Pointer, mean: Pointer, n_hidden: int, settings: Float32) -> None:
    """Turn each unit's mean into its weight, and scale its input by that."""
    eps_upper, eps_lower, tau_upper, tau_lower = settings[0], settings[1], settings[2], settings[3]
    for unit in range(0, n_hidden, LANES):
        h = load(mean, unit)
        if_not_high = simd.where_less(h, tau_lower, eps_lower, 1.0)
        store(mean, unit, simd.where_less(tau_upper, h, eps_upper, if_not_high))  # 14
    factor = n_hidden / _sum(mean, n_hidden)  # 15
    for unit in range(0, n_hidden, LANES):
        omega = load(mean, unit) * factor  # 16
        store(mean, unit, omega)
        store(a, unit, omega * load(a, unit))  # 17 and 18


@subroutine
def _sum(values: Pointer, size: int) -> float:
    """The sum of `size` values. The padding of their last vector is set to zero."""
    for spare in range(size, -(-size // LANES) * LANES):
        values[spare] = 0
    summed = splat(0.0)
    for at in range(0, size, LANES):
        summed += load(values, at)
    return simd.total(summed)  # type: ignore[no-any-return]


@kernel
def _reweight_rows(
    inputs: Float32, means: Float32, settings: Float32, relu: bool, out: Float64
) -> None:
    (n_rows, n_hidden), stride = out.shape, inputs.shape[1]
    for row in range(n_rows):
        a = pointer(inputs, row * stride)
        _weigh_units(a, pointer(means, row * stride), n_hidden, settings)
        _write_features(a, n_hidden, relu, pointer(out, row * n_hidden))  # 19


@subroutine
def _list_ones(bits: Pointer, order: Array, ones: Pointer) -> int:
    """Write the position of each 1, and then the last position. Return the number of 1s."""
    count = 0
    for position in range(len(order)):
        ones[count] = position
        count += bits[order[position]] == 1  # No branch: the data would defeat its prediction.
    ones[count] = len(order) - 1
    return count


@subroutine
def _weigh_inputs(log_p: Pointer, n_columns: int, tau: float, omega: Pointer) -> None:
    for column in range(n_columns):
        omega[column] = log_p[column]
    for column in range(0, n_columns, LANES):
        gap = simd.absolute(exp(load(omega, column)) * 2.0 - 1.0)  # 8
        store(omega, column, simd.minimum(tau, gap))  # 9
    k = _sum(omega, n_columns)  # 10
    for column in range(0, n_columns, LANES):
        # If every conditional is 1/2, equation 11 would be 0 / 0, so weigh them equally.
        store(omega, column, simd.where_less(0.0, k, load(omega, column) / k * n_columns, 1.0))


@inlined
def _add_weighted(
    c: Pointer, W: Pointer, rows: Pointer, omegas: Pointer, count: int, a: Pointer
) -> None:
    """One tile of the sum in equation 12."""
    summed = load_tile(c)
    for event in range(count):
        summed = add_multiples(summed, load_tile(pointer(W, rows[event])), omegas[event])
    store_tile(a, summed)


@inlined
def _add_and_average(
    c: Pointer,
    W: Pointer,
    rows: Pointer,
    shares: Pointer,
    count: int,
    relu: bool,
    a: Pointer,
    mean: Pointer,
) -> None:
    """One tile of c + Wx and of equation 13, in which each h counts for its run of positions."""
    for unit in range(0, TILE, LANES):
        summed, averaged = load(c, unit), splat(0.0)
        for event in range(count):
            averaged = fma(activate(summed, relu), shares[event], averaged)
            summed += load(W, rows[event] + unit)
        store(a, unit, summed)
        store(mean, unit, fma(activate(summed, relu), shares[count], averaged))


@kernel
def _bit_features(
    net: Layout,
    parameters: Float32,
    order: Array,
    codes: Array,
    log_p: Float64,
    settings: Float32,
    buffers: tuple[Array, Array, Float32, Float32],
    out: Float64,
) -> None:
    (n_rows, n_columns), (events, counts, factors, sums) = codes.shape, buffers
    width, stride, n_hidden = events.shape[1], sums.shape[2], net.n_hidden
    by_input, omega = len(log_p) > 0, pointer(factors, _GROUP * width)
    for first in range(0, n_rows, _GROUP):
        n_lanes = min(_GROUP, n_rows - first)
        for lane in range(n_lanes):
            rows, scales = pointer(events, lane * width), pointer(factors, lane * width)
            start, previous = (first + lane) * n_columns, -1
            counts[lane] = _list_ones(pointer(codes, start), order, rows)
            if by_input:
                _weigh_inputs(pointer(log_p, start), n_columns, settings[0], omega)
            for event in range(counts[lane] + 1):
                position = rows[event]
                column = order[position]
                scales[event] = omega[column] if by_input else (position - previous) / n_columns
                rows[event], previous = column * TILE, position

        for tile in range(net.n_hidden_tiles):
            W = pointer(parameters, tile * net.tile_size)
            c = pointer(W, n_columns * TILE)
            for lane in range(n_lanes):
                rows, scales = pointer(events, lane * width), pointer(factors, lane * width)
                a = pointer(sums, lane * stride + tile * TILE)
                if by_input:
                    _add_weighted(c, W, rows, scales, counts[lane], a)
                else:
                    mean = pointer(a, _GROUP * stride)
                    _add_and_average(c, W, rows, scales, counts[lane], net.relu, a, mean)

        for lane in range(n_lanes):
            a = pointer(sums, lane * stride)
            if not by_input:
                _weigh_units(a, pointer(a, _GROUP * stride), n_hidden, settings)
            _write_features(a, n_hidden, net.relu, pointer(out, (first + lane) * n_hidden))
