"""Elementary functions of 16 lanes, each within 1e-6 of the truth, relative."""

from nadekit._kernels.core.compiling import inlined
from nadekit._kernels.core.simd import (
    ROUNDER,
    Vector,
    absolute,
    exponent_of,
    fma,
    maximum,
    minimum,
    scale_by_power_of_two,
    splat,
    where_less,
)

_LOG2_E, _LOG_2, _ROOT_2 = 1.4426950408889634, 0.6931471805599453, 2**0.5
# log 2 in two parts, the first short enough for its multiples to be exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.12194440e-4
# Past this, a sigmoid is within 1e-13 of its limit, and its products stay clear of denormals.
_SATURATION = 30.0


@inlined
def exp(x: Vector) -> Vector:
    """e**x for x up to 87. Below -87 it stays at e**-87."""
    x = maximum(-87.0, x)
    biased = fma(x, _LOG2_E, ROUNDER)
    n = biased - ROUNDER
    r = fma(n, -_LOG_2_LOW, fma(n, -_LOG_2_HIGH, x))
    series = fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6)
    return scale_by_power_of_two(fma(fma(fma(series, r, 0.5), r, 1.0), r, 1.0), biased)


@inlined
def sigmoid(x: Vector) -> Vector:
    """1 / (1 + e**-x), for x clamped to [-30, 30]."""
    x = minimum(_SATURATION, maximum(-_SATURATION, x))
    biased = fma(x, _LOG2_E, ROUNDER)
    r = fma(biased - ROUNDER, -_LOG_2, x)
    # e**r is about (q + r) / (q - r), a minimax fit; the sigmoid's one division serves both.
    q = fma(r * r, 0.166250436, 2.000012510)
    odds = scale_by_power_of_two(q + r, biased)
    return odds / (odds + (q - r))


@inlined
def log(x: Vector) -> Vector:
    """log x, for x above 1e-37."""
    n = exponent_of(x * _ROOT_2)
    return fma(n, _LOG_2, log1p(scale_by_power_of_two(x, ROUNDER - n) - 1.0))


@inlined
def log1p(x: Vector) -> Vector:
    """log(1 + x) for x in [-1/2, 1], as 2 atanh(x / (2 + x))."""
    s = x / (x + 2.0)
    square = where_less(absolute(s), 1e-9, 0.0, s)  # Squaring a tiny s would give a slow denormal.
    square = square * square
    series = fma(fma(fma(square, 2 / 13, 2 / 11), square, 2 / 9), square, 2 / 7)
    return s * fma(fma(fma(series, square, 2 / 5), square, 2 / 3), square, 2.0)


@inlined
def softplus(x: Vector) -> Vector:
    """log(1 + e**x), for any x."""
    return maximum(0.0, x) + log1p(exp(maximum(-80.0, splat(0.0) - absolute(x))))
