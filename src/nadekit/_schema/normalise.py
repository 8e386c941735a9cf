"""Fit a numeric column's point masses, normalisation and precision to its distinct values."""

import numpy as np

from nadekit._rows import Normalisation
from nadekit._typing import Array, Float64

_MOST_POINT_MASSES = 64
# With this few distinct values, each seen often enough, every one gets a point mass.
_FEW_VALUES = 20
# An extreme value is this many times farther from the median than any ordinary one.
_EXTREME_RATIO, _MOST_EXTREMES = 1e3, 16
_LEAST_SCALE = 2e-3
_QUANTILES = (np.arange(512) + 0.5) / 512


def find_point_masses(values: Float64, counts: Float64, *, whole: bool) -> Float64:
    """The sorted distinct `values` that are far more common than their neighbours."""
    total = counts.sum()
    if len(values) <= _FEW_VALUES and total >= (2 if whole else 10) * len(values) - 1:
        return values
    if whole:
        around = values[:, None] + np.array([-2, -1, 1, 2])
        places = np.searchsorted(values, around).clip(max=len(values) - 1)
        neighbours = np.where(values[places] == around, counts[places], 0)
    else:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 2), 5)
        neighbours = windows[:, [0, 1, 3, 4]]
    # A point mass changes a real number's score from a density to a mass, so it must stand out.
    least = max(8, total * (0.0002 if whole else 0.05))
    usual = np.median(neighbours, axis=1)
    spikes = np.flatnonzero((counts >= least) & (counts > 2 * usual + 4 * np.sqrt(usual)))
    return values[np.sort(spikes[np.argsort(-counts[spikes], kind="stable")[:_MOST_POINT_MASSES]])]


def find_extremes(values: Float64, counts: Float64) -> Array:
    """A mask of the few rare values, such as 9.97e36 for "no data", that lie far from the rest."""
    distances = np.abs(values - quantiles(values, counts, np.array([0.5])))
    farthest = np.argsort(-distances)[: min(_MOST_EXTREMES + 1, max(len(values) - 2, 0))]
    is_cut = distances[farthest[:-1]] > _EXTREME_RATIO * distances[farthest[1:]]
    is_cut &= counts[farthest[:-1]].cumsum() < 0.05 * counts.sum()
    return np.isin(np.arange(len(values)), farthest[: np.flatnonzero(is_cut).max(initial=-1) + 1])


def quantiles(values: Float64, counts: Float64, shares: Float64) -> Float64:
    """Weighted quantiles of sorted values."""
    places = np.searchsorted(counts.cumsum() / counts.sum(), shares)
    return np.asarray(values[places.clip(max=len(values) - 1)])


def fit_normalisation(values: Float64, counts: Float64, *, whole: bool) -> Normalisation:
    """The normalisation under which these sorted values, with these counts, are most normal.

    A large width leaves the column as it is, but for far outliers; a small one, with the shift
    at an end, is a logarithm. Every choice scales with the data, so units do not matter.
    """
    x = quantiles(values, counts, _QUANTILES)
    median, size = x[len(x) // 2], (x - x[0]).std() or np.ptp(values)
    if size == 0:
        size = 1.0 if whole else abs(median) or 1.0
        return Normalisation(float(median), float(20 * size), 0.0, 0.05)

    def misfit(shift: float, width: float) -> float:
        spread = np.arcsinh((x - shift) / width).std()
        return float(np.log(spread or np.inf) + np.log(np.hypot(width, x - shift)).mean())

    best = (median, 20 * size)
    # A width below the gaps between values would win by stretching ties apart.
    least = 2 * max(np.diff(values).min(), _typical_gap(values, counts) if len(values) > 1 else 0)
    # The quartiles give the bulk's size, which a few values such as 999999999 do not move.
    least = max(least, min(size, x[3 * len(x) // 4] - x[len(x) // 4] or size) / 257)
    widths = [width for width in size * 2.0 ** np.arange(1, -64, -1) if width >= least]
    candidates = [(shift, width) for shift in (median, values[0], values[-1]) for width in widths]
    if candidates:
        fitted = min(candidates, key=lambda pair: round(misfit(*pair), 6))
        best = fitted if misfit(*fitted) < misfit(*best) - 0.02 else best
    u = np.arcsinh((x - best[0]) / best[1])
    spread = u.std() if np.ptp(x) > 0 else 0.05
    return Normalisation(*map(float, (*best, u.mean(), spread)))


def min_scale(u: Float64, counts: Float64) -> float:
    """The least scale of a real column's Gaussians: too wide to sit on one rounded value."""
    repeated = counts >= 2
    if len(u) < 2 or counts[repeated].sum() < counts.sum() / 2:
        return _LEAST_SCALE
    if repeated.sum() > 1:
        u, counts = u[repeated], counts[repeated]
    return max(_LEAST_SCALE, min(_typical_gap(u, counts) / 2, 0.25))


def _typical_gap(values: Float64, counts: Float64) -> float:
    """The distance to the next distinct value, for the median row."""
    gaps, weights = np.diff(values), counts[1:] + counts[:-1]
    ranked = np.argsort(gaps, kind="stable")
    return float(quantiles(gaps[ranked], weights[ranked], np.array([0.5]))[0])


def decimal_places(values: Float64, *, single: bool) -> int | None:
    """The fewest decimals that hold every value, or None if they are not rounded."""
    dtype = np.float32 if single else np.float64
    for places in range(most_places(values, single=single)):
        if (values.round(places).astype(dtype) == values.astype(dtype)).all():
            return places
    return None


def most_places(values: Float64, *, single: bool) -> int:
    """With this many decimals, the dtype itself does the rounding."""
    return min((6 if single else 14) - int(np.log10(np.abs(values).max() or 1)), 16)
