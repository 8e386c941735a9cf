"""RNADE's head: a mixture of Gaussians over the normalised number, beside any point masses."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nadekit._heads.base import Head
from nadekit._heads.states import States
from nadekit._kernels.core.layout import MAX_LOG_SCALE, REAL, WHOLE
from nadekit._numerics import log_sum_exp, normal_scores
from nadekit._rows import NumericVariable, Variable
from nadekit._typing import Array, Float64

_MIN_INTERVALS, _MAX_INTERVALS = 64, 2048
_BEYOND_BOUNDS = np.array([0.05, 0.2, 0.6, 2.0])  # Further edges, in normalised units.
_LAST_ANGLE = 250.0  # Its sinh is 1e108.


class GaussianMixtureHead(Head):
    """Outputs: the logits of the discrete outcomes, then the Gaussians' logits, means, log scales.

    A whole number has the mixture's mass within 1/2 of it.
    """

    variable: NumericVariable

    @classmethod
    def supports(cls, variable: Variable) -> bool:
        return variable.is_numeric

    @property
    def n_outputs(self) -> int:
        return self.variable.n_discrete + 3 * self.n_components

    @property
    def n_logits(self) -> int:
        return self.variable.n_discrete + self.n_components

    def record(self) -> dict[str, Any]:
        variable = self.variable
        return asdict(variable.normalisation) | {
            "head": WHOLE if variable.is_integer else REAL,
            "n_components": self.n_components,
            "floor": variable.min_scale,
            "low": variable.low,
            "high": variable.high,
        }

    def initial_bias(self, counts: Float64) -> Float64:
        log_counts, count = np.log(counts + 0.5), self.n_components
        log_counts -= log_counts.max()
        # Together the components approximate a standard normal, as the normalised numbers do.
        weights = np.full(count, log_counts[-1] - np.log(count))
        means = normal_scores(count)
        log_scales = np.full(count, -0.4 * np.log(count))
        return np.concatenate([log_counts[:-1], weights, means, log_scales])

    def support(self, seen: Array) -> Array:
        points, seen = np.array(self.variable.points), seen.copy()
        seen[: len(points)] &= (self.variable.low <= points) & (points <= self.variable.high)
        return seen

    def probabilities(self, outputs: Float64, states: States) -> Float64:
        from scipy.special import ndtr

        variable, n_discrete = self.variable, self.variable.n_discrete
        logits = outputs[:, : self.n_logits]
        shares = np.exp(logits - log_sum_exp(logits, axis=1)[:, None])
        masses = shares[:, np.minimum(states.code, self.n_logits - 1)] * (states.code < n_discrete)
        mean, log_scale = np.split(outputs[:, self.n_logits :], 2, axis=1)
        scale = variable.min_scale + np.exp(np.minimum(log_scale, MAX_LOG_SCALE))
        edges, lows, highs = states.edges
        t = (variable.normalisation.normalise(edges) - mean[:, :, None]) / scale[:, :, None]
        below = np.einsum("nk,nke->ne", shares[:, n_discrete:], ndtr(t))
        return np.asarray(masses + np.maximum(below[:, highs] - below[:, lows], 0) + 1e-300)

    def states(self, seen: Array, sharpness: float) -> dict[str, Array]:
        variable, normalisation = self.variable, self.variable.normalisation
        points, plain = np.array(variable.points, float), variable.n_discrete
        # Beyond this, float64 has no halves to put between whole numbers.
        stepped = variable.is_integer and max(variable.high, -variable.low) < 2**51
        edges, least, most = self._edges(points, sharpness, fine=seen[plain], stepped=stepped)
        low, high, u = edges[:-1], edges[1:], normalisation.normalise(edges)
        value, half_width = normalisation.denormalise((u[:-1] + u[1:]) / 2), np.diff(u) / 2
        code = np.where(half_width > 0, plain + 1, plain)  # Too narrow for u: use its density.
        if stepped:
            value = np.where(single := high - low == 1, low + 0.5, value)
            code = np.where(single, variable.codes(value), code)
            points = points[:0]
        inside = (low >= least) & (high <= most) & seen[np.minimum(code, plain)]

        extra = np.append(points, [np.nan] * variable.has_blank)
        extra_code = np.array([*range(len(points)), *[plain - 1] * variable.has_blank], np.int64)
        states = {
            "code": np.append(code, extra_code),
            "value": np.append(value, extra),
            "half_width": np.append(half_width, np.zeros(len(extra))),
            "low": np.append(low, extra),
            "high": np.append(high, extra),
            "in_support": np.append(inside, seen[extra_code]),
        }
        rising = np.lexsort((states["high"], states["low"]))
        return {name: array[rising] for name, array in states.items()}

    def _edges(
        self, points: Float64, sharpness: float, *, fine: bool, stepped: bool
    ) -> tuple[Float64, float, float]:
        """The intervals' edges, and the two that bound the training numbers."""
        variable, normalisation = self.variable, self.variable.normalisation
        bounds = np.array([variable.low, variable.high]) + np.array([-0.5, 0.5]) * stepped
        u = normalisation.normalise(bounds)
        if u[0] == u[1]:
            u += np.array([-1, 1]) * variable.min_scale
            bounds = normalisation.denormalise(u)
        # Even in asinh u: finest in the bulk of the data, yet they reach any outlier.
        first, last = np.arcsinh(u)
        wanted = np.clip((last - first) * sharpness, _MIN_INTERVALS, _MAX_INTERVALS)
        n_intervals = 2 ** int(np.ceil(np.log2(wanted))) if fine else 1
        inner = np.sinh(np.linspace(first, last, n_intervals + 1))[1:-1]
        ends = (np.array([-_LAST_ANGLE, _LAST_ANGLE]) - normalisation.centre) / normalisation.spread
        beyond = _BEYOND_BOUNDS if fine else _BEYOND_BOUNDS[:0]
        u_edges = np.concatenate([inner, u[0] - beyond, u[1] + beyond, ends])
        edges = normalisation.denormalise(u_edges)
        if stepped:
            is_short = bounds[1] - bounds[0] <= 2 * n_intervals  # Then each number gets a state.
            every = np.arange(bounds[0], bounds[1] if is_short else bounds[0])
            edges = np.floor(edges) + 0.5
            points = np.concatenate([points - 0.5, points + 0.5, every])
        return np.unique(np.concatenate([edges, bounds, points])), bounds[0], bounds[1]
