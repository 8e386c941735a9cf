"""The Gaussian components of a numeric column, for 16 cells at once."""

import math

import numpy as np

from nadekit._kernels.core.activations import exp
from nadekit._kernels.core.compiling import inlined, subroutine
from nadekit._kernels.core.inputs import normalise
from nadekit._kernels.core.layout import WHOLE
from nadekit._kernels.core.simd import Vector, absolute, fma, maximum, where_less

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@subroutine
def locate(column: np.void, x: float) -> tuple[float, float, float]:
    """The middle and half-width of x's interval in normalised units u, and log du/dx.

    An integer covers [x - 1/2, x + 1/2]. A real has width 0. So does an interval too narrow to
    subtract its ends, whose mass is then taken to be its density.
    """
    if column["head"] == WHOLE:
        low, high = normalise(column, x - 0.5), normalise(column, x + 0.5)
        if high - low > 1e-7:
            return (low + high) / 2, (high - low) / 2, 0.0
    run = column["spread"] * math.hypot(column["width"], x - column["shift"])
    return normalise(column, x), 0.0, -math.log(run)


@inlined
def exp_or_zero(x: Vector) -> Vector:
    """e**x, but 0 below e**-50, so that its products stay clear of slow denormals."""
    return where_less(x, -50.0, 0.0, exp(x))


@inlined
def _mills_ratio(x: Vector) -> Vector:
    """Phi(-x) / phi(x) for x >= 0: a least-squares fit, within 4e-8, relative."""
    t = 4.0 / (x + 4.0)
    s = fma(t, 2.0, -1.0)
    fit = fma(fma(fma(s, 9.82223012e-05, 8.08634664e-05), s, -9.791843e-04), s, -2.17801423e-03)
    fit = fma(fma(fma(fit, s, 4.70705612e-03), s, 0.0378469265), s, 0.116888415)
    return t * fma(fma(fma(fit, s, 0.242602531), s, 0.38094257), s, 0.473304763)


@inlined
def gaussian(t: Vector, w: Vector, scale: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """The mass within `w` scales of a point that is `t` scales from the mean.

    Where `w` is 0 it is the density. It may underflow, so the results are an exponent and three
    factors of e**exponent: the mass, and its derivatives with respect to -t and the log scale.
    """
    # A wide interval is a difference of two tails, each taken from its own edge.
    distance = absolute(t)
    near, far = distance - w, distance + w
    fall = exp_or_zero(-2.0 * distance * w)  # phi(far) / phi(near)
    edge = where_less(0.0, near, _NORMAL_PEAK, _NORMAL_PEAK * exp_or_zero(-0.5 * near * near))
    inner, outer = _mills_ratio(absolute(near)), fall * _mills_ratio(far)
    wide = where_less(0.0, near, edge * (inner - outer), 1.0 - edge * (inner + outer))
    wide_by_mean = where_less(t, 0.0, 0.0 - edge, edge) * (1.0 - fall)
    wide_by_scale = edge * (near - far * fall)

    # In a narrow one that difference would cancel, so it is a series in w.
    size = where_less(0.0, w, 2.0 * w, 1.0 / scale) * _NORMAL_PEAK
    tt, ww = t * t, w * w
    q = tt * ww
    narrow = 1.0 + (q - ww) * (1 / 6) + (q * (q - 6.0 * ww) + 3.0 * ww * ww) * (1 / 120)
    by_mean = 1.0 + (q - 3.0 * ww) * (1 / 6) + (q * (q - 10.0 * ww) + 15.0 * ww * ww) * (1 / 120)
    by_scale = tt - 1.0 + (tt * (q - 6.0 * ww) + 3.0 * ww) * (1 / 6)
    by_scale += (tt * (q * (q - 15.0 * ww) + 45.0 * ww * ww) - 15.0 * ww * ww) * (1 / 120)

    span, nearest = fma(w, distance, w), maximum(0.0, near)
    return (
        -0.5 * where_less(span, 0.25, tt, nearest * nearest),
        where_less(span, 0.25, size * narrow, wide),
        where_less(span, 0.25, size * t * by_mean, wide_by_mean),
        where_less(span, 0.25, size * by_scale, wide_by_scale),
    )
