"""Small NADEs of a table's numbers plus noise, which judge a row at several scales.

With noise of a given size, a row is unlikely only if it is farther than that from ordinary rows.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._fitting.config import TrainingConfig
from nadekit._networks.mixture import OrderedNetwork, ordered_networks
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import UNOBSERVED, Normalisation, NumericVariable, Rows, Variable
from nadekit._tasks.outlier_units import Units, trimmed, without_wild
from nadekit._training import loop
from nadekit._training.parameters import Penalty
from nadekit._typing import Array, Float64

# Each scale's units, and its noise in those units. "trimmed" leaves out the farthest training
# rows: a group of outliers among them looks ordinary at the other scales.
_SCALES = (
    ("rotated", 0.05),
    ("standard", 0.15),
    ("ranked", 0.1),
    ("ranked", 0.3),
    ("trimmed", 0.5),
)
# To that scale, a long but harmless tail looks wild. So it counts less, and only up to a limit.
_TRIMMED_SHARE, _TRIMMED_WEIGHT, _TRIMMED_LIMIT = 0.1, 0.4, 6.0
_ROWS_FOR_FULL_DETAIL = 800  # Fewer rows get more noise, as a kernel density's would.
_ARCHITECTURE = Architecture(64, "relu", False, False, False, n_components=3, n_knots=6)
_BATCH_SIZE, _EPOCHS, _ROWS_WITH_BLANK = 64, 40, 0.04
_FEWEST_ROWS_TO_SEE, MOST_ROWS_TO_SEE = 12_800, 100_000
# The shares of held-out rows above the scores that calibrate a scale.
_TAIL_SHARES = np.array([0.5, 0.1, 0.03, 0.01])
_LEAST_SLOPE = 0.25  # In nats, for each step of 1 in the log of those shares.


@dataclass(frozen=True)
class Scale:
    """A network of the numbers with this much noise, and its scores of ordinary rows."""

    units: Units
    noise: float
    is_trimmed: bool
    network: OrderedNetwork
    usual_terms: Float64  # Of each numeric column.
    quantiles: Float64  # At the first few `_TAIL_SHARES`.

    def outlier_score(self, numbers: Float64) -> Float64:
        """About minus the log of twice the share of ordinary rows that are as unlikely.

        Beyond the last quantile, it grows with the row's distance from them.
        """
        terms = _terms(self.network, self.units.convert(numbers))
        raw, levels = np.nansum(self.usual_terms - terms, axis=1), _levels(len(self.quantiles))
        slopes = np.diff(self.quantiles) / np.diff(levels)
        below = np.minimum(raw - self.quantiles[0], 0) / slopes[0]
        # A Gaussian's log density falls with the square of the distance.
        above = 2 * np.sqrt(1 + np.maximum(raw - self.quantiles[-1], 0) / slopes[-1]) - 2
        if self.is_trimmed:
            above = np.minimum(_TRIMMED_WEIGHT * above, _TRIMMED_LIMIT) + np.log(_TRIMMED_WEIGHT)
        return np.asarray(below + np.interp(raw, self.quantiles, levels) + above)

    def to_dict(self) -> dict[str, Any]:
        network = {"network": self.network.network.to_dict(), "order": self.network.order}
        return vars(self) | {"units": vars(self.units)} | network

    @classmethod
    def from_dict(cls, tree: dict[str, Any], n_numeric: int) -> "Scale":
        units, usual, quantiles = Units(**tree["units"]), tree["usual_terms"], tree["quantiles"]
        if not (
            usual.shape == units.spreads.shape == (n_numeric,)
            and 2 <= len(quantiles) <= len(_TAIL_SHARES)
            and np.isfinite([*usual, *quantiles]).all()
            and min(tree["noise"], *np.diff(quantiles)) > 0
        ):
            raise ValueError("one of its scales does not match its columns")
        network = ShallowNetwork.from_dict(_variables(n_numeric, tree["noise"]), tree["network"])
        (ordered,) = ordered_networks(network, [tree["order"]])
        return cls(units, tree["noise"], tree["is_trimmed"], ordered, usual, quantiles)


def fit_scales(
    numbers: Float64, held_out: Float64, rng: np.random.Generator, n_threads: int
) -> list[Scale]:
    """Train on `numbers`, and calibrate on `held_out`. Both have NaN for a blank."""
    numbers, scales = without_wild(numbers), []
    views = {
        "standard": (numbers, Units.standard(numbers)),
        "rotated": (numbers, Units.rotated(numbers)),
        "ranked": (numbers, Units.ranked(numbers)),
        "trimmed": trimmed(numbers, _TRIMMED_SHARE),
    }
    for view, least_noise in _SCALES:
        noise = least_noise * max(_ROWS_FOR_FULL_DETAIL / len(numbers), 1) ** 0.5
        kept, units = views[view]
        every = np.arange(numbers.shape[1])
        order = rng.permutation(every) if units.axes is None else every
        network = _train(units.convert(kept), noise, order, rng, n_threads)
        terms = _terms(network, units.convert(held_out))
        # Medians, since one wild number among the held-out rows would decide a mean.
        usual = np.nanmedian(np.where(np.isnan(terms).all(axis=0), 0, terms), axis=0)
        quantiles = _tail_quantiles(np.nansum(usual - terms, axis=1))
        if is_trimmed := view == "trimmed":  # The higher ones may be the outliers' own scores.
            quantiles = quantiles[:2]
        scales.append(Scale(units, noise, is_trimmed, network, usual, quantiles))
    return scales


def _train(
    z: Float64, noise: float, order: Array, rng: np.random.Generator, n_threads: int
) -> OrderedNetwork:
    def with_noise(batch: Float64) -> tuple[Array, Float64]:
        # A few cells are hidden, so that a blank in a new row does not spoil its other terms.
        hidden = rng.random(batch.shape) < _ROWS_WITH_BLANK / z.shape[1]
        return _encoded(np.where(hidden, np.nan, batch + rng.normal(0, noise, batch.shape)))

    n_to_see = min(max(_EPOCHS * len(z), _FEWEST_ROWS_TO_SEE), MOST_ROWS_TO_SEE)
    z = z.repeat(math.ceil(10 * _BATCH_SIZE / len(z)), axis=0)  # Fills the batches.
    rows = Rows(z, np.empty((len(z), 0)), np.ones(len(z)), with_noise)
    schedule = loop.Schedule(_BATCH_SIZE, math.ceil(n_to_see / len(z)), patience=None)
    config = TrainingConfig(_ARCHITECTURE, schedule, "adam", 0.01, 0.0, Penalty(0.02), Penalty(), 1)
    network = config.untrained(_variables(z.shape[1], noise), rows, True, rng)[0]
    valid = Rows.of(*rows.take(slice(_BATCH_SIZE)))
    ordered = ordered_networks(network, [order])[0]
    objective = Likelihood(network, ordered.order[None], rows, valid, None, n_threads)
    loop.train(objective, config.optimizer(network, len(z)), schedule, rng, [])
    return ordered


def _variables(n_numeric: int, noise: float) -> list[Variable]:
    """Real numbers that are taken as they are, and whose Gaussians cover the noise."""
    unchanged = Normalisation(shift=0.0, width=1e3, centre=0.0, spread=1e-3)
    shape: dict[str, Any] = {"normalisation": unchanged, "low": -1e3, "high": 1e3}
    return [
        NumericVariable(0, points=[], is_integer=False, min_scale=0.9 * noise, **shape)
    ] * n_numeric


def _encoded(z: Float64) -> tuple[Array, Float64]:
    return np.where(np.isnan(z), UNOBSERVED, 0).astype(np.int16, order="C"), np.ascontiguousarray(z)


def _terms(network: OrderedNetwork, z: Float64) -> Float64:
    """Each cell's log density given those before it, or NaN for a blank."""
    terms = network.score(*_encoded(z), itemise=True).astype(float)
    return np.where(np.isnan(z), np.nan, terms)


def _tail_quantiles(raw: Float64) -> Float64:
    """Rising scores at those of `_TAIL_SHARES` that have enough rows above them."""
    count = max(int(np.sum(_TAIL_SHARES * len(raw) >= 3)), 2)
    quantiles = np.quantile(raw, 1 - _TAIL_SHARES[:count])
    steps = np.maximum(np.diff(quantiles), _LEAST_SLOPE * np.diff(_levels(count)))
    return np.asarray(quantiles[0] + np.r_[0, steps.cumsum()])


def _levels(count: int) -> Float64:
    return np.asarray(-np.log(2 * _TAIL_SHARES[:count]))
