"""Further inputs from numeric columns: hat functions of rank, and the numbers decorrelated.

Hat functions let one hidden layer place a sharp threshold. Decorrelation enlarges a small
difference between like columns, such as a length and a width, which gradients are slow to find.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nadekit._baselines.base import batches
from nadekit._checks import checked_arrays
from nadekit._kernels.core.layout import INPUT_REACH
from nadekit._rows import Rows, numeric_variables
from nadekit._schema.normalise import quantiles
from nadekit._schema.schema import Schema
from nadekit._typing import Float64

# Beyond this, the further inputs would cost more than all the others.
MOST_NUMBERS = 64
_N_KNOTS = 24
# Low hats learn more slowly than the smooth inputs, and overfit less.
_HAT_HEIGHT = 0.15
# A common value counts as this share of the rows at most, so that it leaves knots for the others.
_LARGEST_SHARE = 0.005
_MOST_ROWS = 50_000
# The covariance leaves out this share of the rows, the farthest: a few would hide a close relation.
_TRIMMED, _N_PASSES = 0.02, 3


@dataclass(frozen=True)
class NumericInputs:
    """A function of the N normalised numbers of a row."""

    knots: Float64  # (N, K): quantiles of each column, which may repeat.
    mean: Float64  # (N,)
    whitening: Float64  # (N, N): the inverse square root of the covariance.

    @classmethod
    def fit(cls, schema: Schema, rows: Rows) -> "NumericInputs":
        rows = rows.subset(slice(None, None, len(rows) // _MOST_ROWS + 1))
        u = np.vstack([normalised(schema, rows.take(part)[1]) for part in rows.slices()])
        u[:, np.isnan(u).all(axis=0)] = 0
        knots = np.array([_knots(column) for column in u.T])
        fitted, kept = cls(knots, np.nanmean(u, axis=0), np.eye(u.shape[1])), np.ones(len(u), bool)
        for _ in range(_N_PASSES):
            filled = fitted._filled(u)
            mean = filled[kept].mean(axis=0)
            centred = filled[kept] - mean
            # The fewer the rows, the more of a narrow direction is chance.
            ridge = len(mean) * np.eye(len(mean))
            variances, axes = np.linalg.eigh((centred.T @ centred + ridge) / len(centred))
            fitted = cls(knots, mean, axes / np.sqrt(variances) @ axes.T)
            distances = np.linalg.norm((filled - mean) @ fitted.whitening, axis=1)
            kept = distances <= np.quantile(distances, 1 - _TRIMMED)
        return fitted

    @property
    def n_inputs(self) -> int:
        return self.knots.size + len(self.mean)

    def matrix(self, u: Float64) -> Any:
        """A CSR matrix with a row for each row of `u`, in which a blank is NaN."""
        n_knots, is_known = self.knots.shape[1], ~np.isnan(u)
        places = np.empty(u.shape)
        for slot, knots in enumerate(self.knots):
            distinct = np.unique(knots)
            places[:, slot] = np.interp(u[:, slot], distinct, np.arange(len(distinct)))
        rows, slots = np.nonzero(is_known)
        below = np.minimum(places[is_known].astype(int), n_knots - 2)
        above = places[is_known] - below
        columns = slots * n_knots + below
        entries = (
            _HAT_HEIGHT * np.r_[1 - above, above],
            (np.r_[rows, rows], np.r_[columns, columns + 1]),
        )
        hats = sparse.csr_array(entries, (len(u), self.knots.size))
        whitened = np.arcsinh((self._filled(u) - self.mean) @ self.whitening)
        return sparse.hstack([hats, sparse.csr_array(whitened)], "csr", np.float32)

    def _filled(self, u: Float64) -> Float64:
        """With each blank at its mean given the row's other numbers, as if all were normal."""
        is_blank, precision = np.isnan(u), self.whitening @ self.whitening
        centred = np.where(is_blank, 0, u - self.mean)
        counts = is_blank.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in (alike[part] for part in batches(len(alike))):
                slots = np.nonzero(is_blank[rows])[1].reshape(-1, count)
                known = np.take_along_axis(centred[rows] @ precision, slots, axis=1)
                blocks = precision[slots[:, :, None], slots[:, None, :]]
                centred[rows[:, None], slots] = -np.linalg.solve(blocks, known[..., None])[..., 0]
        return np.asarray(centred + self.mean)

    @classmethod
    def checked(cls, stored: dict[str, Any], n_numbers: int) -> "NumericInputs":
        """From a model file."""
        shapes = {"knots": (n_numbers, _N_KNOTS), "mean": (n_numbers,)}
        return cls(**checked_arrays(stored, shapes | {"whitening": (n_numbers,) * 2}, np.float64))


def _knots(u: Float64) -> Float64:
    values, counts = np.unique(u[~np.isnan(u)], return_counts=True)
    masses = np.minimum(counts, max(_LARGEST_SHARE * len(u), 1))
    return quantiles(values, masses, np.linspace(0, 1, _N_KNOTS))


def normalised(schema: Schema, values: Float64) -> Float64:
    """`Rows.values` on the scale on which a NADE reads them."""
    variables = numeric_variables(schema.variables).values()
    columns = [it.normalisation.normalise(x) for it, x in zip(variables, values.T, strict=True)]
    return np.transpose(columns).clip(-INPUT_REACH, INPUT_REACH)
