"""The Gaussian components of a numeric column, for 16 cells at once."""

import math

import numpy as np

from nadekit._kernels.core.activations import exp
from nadekit._kernels.core.compiling import inlined, subroutine
from nadekit._kernels.core.inputs import warp
from nadekit._kernels.core.layout import WHOLE
from nadekit._kernels.core.simd import Vector, absolute, fma, maximum, where_less

_PEAK = 1 / math.sqrt(2 * math.pi)


@subroutine
def locate(column: np.void, x: float) -> tuple[float, float, float]:
    """Where x lies in u: the middle and half-width of its interval, and log du/dx.

    A whole number owns [x - 1/2, x + 1/2]. A real has no width; nor has an interval too
    narrow to subtract its ends, whose mass is then its density.
    """
    if column["head"] == WHOLE:
        low, high = warp(column, x - 0.5), warp(column, x + 0.5)
        if high - low > 1e-7:
            return (low + high) / 2, (high - low) / 2, 0.0
    run = column["spread"] * math.hypot(column["width"], x - column["shift"])
    return warp(column, x), 0.0, -math.log(run)


@inlined
def faint_exp(x: Vector) -> Vector:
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

    Where `w` is 0 it is the density. It comes as an exponent and a factor of e**exponent, since
    it may underflow; then the like factors of its derivatives by t's negative and by log scale.
    """
    # A wide interval is a difference of two tails, each taken from its own edge.
    distance = absolute(t)
    near, far = distance - w, distance + w
    fall = faint_exp(-2.0 * distance * w)  # phi(far) / phi(near)
    edge = where_less(0.0, near, _PEAK, _PEAK * faint_exp(-0.5 * near * near))
    inner, outer = _mills_ratio(absolute(near)), fall * _mills_ratio(far)
    wide = where_less(0.0, near, edge * (inner - outer), 1.0 - edge * (inner + outer))
    wide_by_mean = where_less(t, 0.0, 0.0 - edge, edge) * (1.0 - fall)
    wide_by_scale = edge * (near - far * fall)

    # In a narrow one that difference would cancel, so it is a series in w.
    size = where_less(0.0, w, 2.0 * w, 1.0 / scale) * _PEAK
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
