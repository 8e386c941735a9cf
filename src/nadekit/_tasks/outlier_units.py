"""Put numeric columns in common units, so that a distance means the same in each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from nadekit._typing import Float64

# A number is wild if it lies this many times the others' range beyond them.
_WILD_RATIO, _WILD_SHARE = 3.0, 0.001
_LEAST_SPREAD = 0.3  # Of a column without its farthest rows, as a share of that with them.
_N_KNOTS, _MOST_TO_ROTATE = 64, 1000
# Keeps a wide gap between two neighbouring ranks wider than a narrow one.
_LINEAR_SHARE = 0.2


@dataclass(frozen=True)
class Units:
    """For each column, a rising map: linear between its knots, and by its spread beyond them."""

    knots: Float64  # (n_columns, n_knots)
    levels: Float64  # What the knots map to.
    spreads: Float64
    axes: Float64 | None = None  # Onto which the mapped columns are rotated.

    def __post_init__(self) -> None:
        arrays = [it for it in vars(self).values() if it is not None]
        fits = self.knots.shape == self.levels.shape == (len(self.spreads), self.knots.shape[-1])
        fits &= self.axes is None or self.axes.shape == self.spreads.shape * 2
        if not (fits and all(np.isfinite(it).all() for it in arrays) and self.spreads.min() > 0):
            raise ValueError("one of its scales has impossible units")

    @classmethod
    def standard(cls, numbers: Float64, least_spreads: Any = 0.0) -> "Units":
        """Standard deviations from the mean. `numbers` has NaN for a blank."""
        known = np.ma.masked_invalid(numbers)
        centres = known.mean(axis=0).filled(0)
        spreads = np.maximum(known.std(axis=0).filled(0), least_spreads)
        # A constant column has no spread, but for rounding.
        spreads = np.where(spreads > 1e-14 * abs(centres), spreads, np.maximum(abs(centres), 1))
        return cls(centres[:, None], np.zeros((len(centres), 1)), spreads)

    @classmethod
    def rotated(cls, numbers: Float64) -> "Units":
        """Standard units on the principal axes, or unrotated if most rows have a blank.

        Distances are the same, but a linear relation then needs no learning.
        """
        standard, complete = cls.standard(numbers), numbers[~np.isnan(numbers).any(axis=1)]
        if len(complete) < len(numbers) / 2 or numbers.shape[1] > _MOST_TO_ROTATE:
            return standard
        z = standard.convert(complete)
        return replace(standard, axes=np.linalg.eigh(z.T @ z)[1][:, ::-1].copy())

    @classmethod
    def ranked(cls, numbers: Float64) -> "Units":
        """Nearly the normal scores of the ranks, which spread out the dense part of a column."""
        standard = cls.standard(numbers)
        knots, levels = (
            standard.knots.repeat(_N_KNOTS, axis=1),
            np.zeros((numbers.shape[1], _N_KNOTS)),
        )
        for index, x in enumerate(numbers.T):
            values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
            if len(values) < 2:
                continue
            scores = ndtri((counts.cumsum() - counts / 2) / counts.sum())
            scores += _LINEAR_SHARE * (values - knots[index, 0]) / standard.spreads[index]
            scores -= np.average(scores, weights=counts)
            scores /= np.sqrt(np.average(scores**2, weights=counts))
            # Each knot is the nearer value, so a common value and its neighbours all get one.
            wanted = np.linspace(scores[0], scores[-1], _N_KNOTS)
            chosen = np.searchsorted(scores[:-1] / 2 + scores[1:] / 2, wanted)
            knots[index], levels[index] = values[chosen], scores[chosen]
        return cls(knots, levels, standard.spreads)

    def convert(self, numbers: Float64) -> Float64:
        """A blank stays NaN. With `axes`, so does the rest of its row."""
        inside = numbers.clip(self.knots[:, 0], self.knots[:, -1])
        with np.errstate(over="ignore"):
            z = ((numbers - inside) / self.spreads).clip(-1e100, 1e100)
        if self.knots.shape[1] > 1:
            z += np.transpose([*map(np.interp, inside.T, self.knots, self.levels)])
        return np.asarray(z if self.axes is None else z @ self.axes)


def without_wild(numbers: Float64) -> Float64:
    """A copy in which wild numbers are blank, so that they neither set a spread nor are learnt."""
    ranked, n_known = np.sort(numbers, axis=0), np.isfinite(numbers).sum(axis=0)
    n_outer, columns = np.ceil(_WILD_SHARE * n_known).astype(int), np.arange(numbers.shape[1])
    low = ranked[np.minimum(n_outer, len(ranked) - 1), columns]
    high = ranked[np.maximum(n_known - 1 - n_outer, 0), columns]
    reach = np.where(high > low, _WILD_RATIO * (high - low), np.inf)
    return np.where((numbers < low - reach) | (numbers > high + reach), np.nan, numbers)


def trimmed(numbers: Float64, share: float) -> tuple[Float64, Units]:
    """The rows without that share of the farthest from the centre, and their standard units."""
    units = Units.standard(numbers)
    least = _LEAST_SPREAD * units.spreads
    for _ in range(3):
        distances = np.nansum(units.convert(numbers) ** 2, axis=1)
        kept = numbers[distances <= np.quantile(distances, 1 - share)]
        units = Units.standard(kept, least)
    return kept, units
