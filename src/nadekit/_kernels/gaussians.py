"""One cell's share of a mixture of Gaussians, in float64."""

import math

import numpy as np

from nadekit._kernels.compiling import inlined, subroutine
from nadekit._kernels.inputs import warp
from nadekit._kernels.layout import MAX_LOG_SCALE, WHOLE

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)
_ROOT_HALF = math.sqrt(0.5)


@inlined
def component_scale(column: np.void, log_scale: float) -> float:
    return float(column["floor"] + math.exp(min(float(log_scale), MAX_LOG_SCALE)))


@subroutine
def locate(column: np.void, x: float) -> tuple[float, float, float]:
    """Where x lies in u: the middle and half-width of its interval, and log du/dx.

    A whole number owns [x - 1/2, x + 1/2]. A real has no width; nor has an interval too
    narrow to subtract its ends, whose mass is then its density.
    """
    slope = 1 / (column["spread"] * math.hypot(column["width"], x - column["shift"]))
    if column["head"] == WHOLE and slope > 1e-7:
        low, high = warp(column, x - 0.5), warp(column, x + 0.5)
        return (low + high) / 2, (high - low) / 2, 0.0
    return warp(column, x), 0.0, math.log(slope)


@subroutine
def _log_mills_ratio(t: float) -> float:
    """log(Phi(t) / phi(t)), by a continued fraction that is exact to 1e-12 below -15."""
    tail = 0.0
    for depth in range(6, 0, -1):
        tail = depth / (tail - t)
    return -math.log(tail - t)


@subroutine
def gaussian(offset: float, half_width: float, scale: float) -> tuple[float, float, float]:
    """Log density at `offset` from the mean, or log mass within `half_width` of there.

    Also its derivatives by the mean and by the scale.
    """
    t, w = offset / scale, half_width / scale
    if w * (1 + abs(t)) < 1e-4:
        size = (2 * half_width if half_width > 0 else 1.0) / scale
        return math.log(size) - _LOG_ROOT_TAU - t * t / 2, t / scale, (t * t - 1) / scale

    # By symmetry, work in the lower tail, where erfc loses nothing.
    low, high = -abs(t) - w, -abs(t) + w
    log_peak = -_LOG_ROOT_TAU - high * high / 2
    fall = math.exp(-2 * abs(t) * w)  # phi(low) / phi(high)
    if high > -15:
        mass = (math.erfc(-high * _ROOT_HALF) - math.erfc(-low * _ROOT_HALF)) / 2
        log_mass, hazard = math.log(mass), math.exp(log_peak) / mass
    else:
        ratio = math.exp(_log_mills_ratio(high)) - fall * math.exp(_log_mills_ratio(low))
        log_mass, hazard = log_peak + math.log(ratio), 1 / ratio
    by_mean = math.copysign(hazard * (1 - fall), t)
    return log_mass, by_mean / scale, hazard * (low * fall - high) / scale
