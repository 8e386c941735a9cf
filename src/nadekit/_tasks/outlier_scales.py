"""Small NADEs of a table's numbers plus noise, which judge a row at several scales.

With noise of a given size, a row is unlikely only if it is farther than that from ordinary rows.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from nadekit._fitting.config import TrainingConfig
from nadekit._networks.mixture import ordered_networks
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import UNOBSERVED, Normalisation, NumericVariable, Rows, Variable
from nadekit._training import loop
from nadekit._training.parameters import Penalty
from nadekit._typing import Array, Float64

# Each scale's noise, in standard deviations, and the share of farthest rows that it does not
# train on. A group of outliers in the training rows would otherwise look ordinary at every scale.
_SCALES = ((0.05, 0.0), (0.15, 0.0), (0.5, 0.0), (0.5, 0.1))
_ARCHITECTURE = Architecture(64, "relu", False, False, False, n_components=3, n_knots=6)
_BATCH_SIZE, _EPOCHS = 64, 40
_FEWEST_ROWS_TO_SEE, MOST_ROWS_TO_SEE = 6_400, 40_000
# A number is wild if it lies this many times the others' range beyond it.
_WILD_RATIO, _WILD_SHARE = 3.0, 0.001
_LEAST_SPREAD = 0.3  # Of a column without its farthest rows, as a share of that with them.
# The shares of held-out rows above the scores that calibrate a scale.
_TAIL_SHARES = np.array([0.5, 0.1, 0.03, 0.01])
_LEAST_SLOPE = 0.25  # In nats, for each step of 1 in the log of those shares.


@dataclass(frozen=True)
class Scale:
    """A network of standardised numbers with this much noise, and its scores of ordinary rows."""

    noise: float
    network: ShallowNetwork
    order: Array
    centres: Float64  # This and the next two have an entry for each numeric column.
    spreads: Float64
    usual_terms: Float64
    quantiles: Float64  # At the first few `_TAIL_SHARES`.

    def outlier_score(self, numbers: Float64) -> Float64:
        """About minus the log of twice the share of ordinary rows that are as unlikely.

        Beyond the last quantile, it grows in proportion to the row's distance from them.
        """
        terms = _terms(self.network, self.order, _standardised(numbers, self.centres, self.spreads))
        raw, levels = np.nansum(self.usual_terms - terms, axis=1), _levels(len(self.quantiles))
        slopes = np.diff(self.quantiles) / np.diff(levels)
        below = np.minimum(raw - self.quantiles[0], 0) / slopes[0]
        above = np.maximum(raw - self.quantiles[-1], 0) / slopes[-1]
        return np.asarray(np.interp(raw, self.quantiles, levels) + below + _root(above))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"network": self.network.to_dict()}

    @classmethod
    def from_dict(cls, tree: dict[str, Any], n_numeric: int) -> "Scale":
        arrays = [tree[it.name] for it in fields(cls)[3:]]
        if (
            [*map(np.shape, arrays[:3])] != [(n_numeric,)] * 3
            or tree["quantiles"].shape not in [(2,), (3,), (4,)]
            or not all(np.isfinite(it).all() for it in arrays)
            or not min(tree["noise"], *tree["spreads"], *np.diff(tree["quantiles"])) > 0
        ):
            raise ValueError("one of its scales does not match its columns")
        network = ShallowNetwork.from_dict(_variables(n_numeric, tree["noise"]), tree["network"])
        return cls(
            tree["noise"], network, ordered_networks(network, [tree["order"]])[0].order, *arrays
        )


def fit_scales(
    numbers: Float64, held_out: Float64, rng: np.random.Generator, n_threads: int
) -> list[Scale]:
    """Train on `numbers`, and calibrate on `held_out`. Both have NaN for a blank."""
    numbers, scales = _without_wild(numbers), []
    for noise, trimmed_share in _SCALES:
        kept, centres, spreads = _nearest_rows(numbers, trimmed_share)
        order = rng.permutation(numbers.shape[1]).astype(np.int32)
        network = _train(_standardised(kept, centres, spreads), noise, order, rng, n_threads)
        terms = _terms(network, order, _standardised(held_out, centres, spreads))
        # Medians, since one wild number among the held-out rows would decide a mean.
        usual = np.ma.median(np.ma.masked_invalid(terms), axis=0).filled(0)
        quantiles = _tail_quantiles(np.nansum(usual - terms, axis=1))
        scales.append(Scale(noise, network, order, centres, spreads, usual, quantiles))
    return scales


def _train(
    z: Float64, noise: float, order: Array, rng: np.random.Generator, n_threads: int
) -> ShallowNetwork:
    def with_noise(batch: Float64) -> tuple[Array, Float64]:
        # A few cells are hidden, so that a blank in a new row does not spoil its other terms.
        hidden = rng.random(batch.shape) < 0.1 / z.shape[1]
        return _encoded(np.where(hidden, np.nan, batch + rng.normal(0, noise, batch.shape)))

    n_to_see = min(max(_EPOCHS * len(z), _FEWEST_ROWS_TO_SEE), MOST_ROWS_TO_SEE)
    z = z.repeat(math.ceil(10 * _BATCH_SIZE / len(z)), axis=0)  # Fills the batches.
    rows = Rows(z, np.empty((len(z), 0)), np.ones(len(z)), with_noise)
    schedule = loop.Schedule(_BATCH_SIZE, math.ceil(n_to_see / len(z)), patience=None)
    config = TrainingConfig(_ARCHITECTURE, schedule, "adam", 0.01, 0.0, Penalty(0.02), Penalty(), 1)
    network = config.untrained(_variables(z.shape[1], noise), rows, True, rng)[0]
    valid = Rows.of(*rows.take(slice(_BATCH_SIZE)))
    objective = Likelihood(network, order[None], rows, valid, None, n_threads)
    loop.train(objective, config.optimizer(network, len(z)), schedule, rng, [])
    return network


def _variables(n_numeric: int, noise: float) -> list[Variable]:
    """Real numbers that are taken as they are, and whose Gaussians cover the noise."""
    unchanged = Normalisation(shift=0.0, width=1e3, centre=0.0, spread=1e-3)
    shape: dict[str, Any] = {"normalisation": unchanged, "low": -1e3, "high": 1e3}
    return [
        NumericVariable(0, points=[], is_integer=False, min_scale=0.9 * noise, **shape)
    ] * n_numeric


def _encoded(z: Float64) -> tuple[Array, Float64]:
    return np.where(np.isnan(z), UNOBSERVED, 0).astype(np.int16, order="C"), np.ascontiguousarray(z)


def _terms(network: ShallowNetwork, order: Array, z: Float64) -> Float64:
    """Each cell's log density given those before it, or NaN for a blank."""
    return np.where(np.isnan(z), np.nan, network.log_prob(order, *_encoded(z), itemise=True))


def _standardised(numbers: Float64, centres: Float64, spreads: Float64) -> Float64:
    with np.errstate(over="ignore"):
        return np.asarray(((numbers - centres) / spreads).clip(-1e100, 1e100))


def _without_wild(numbers: Float64) -> Float64:
    """A copy in which wild numbers are blank, so that they neither set a spread nor are learnt."""
    ranked, n_known = np.sort(numbers, axis=0), np.isfinite(numbers).sum(axis=0)
    n_outer, columns = np.ceil(_WILD_SHARE * n_known).astype(int), np.arange(numbers.shape[1])
    low = ranked[np.minimum(n_outer, len(ranked) - 1), columns]
    high = ranked[np.maximum(n_known - 1 - n_outer, 0), columns]
    reach = np.where(high > low, _WILD_RATIO * (high - low), np.inf)
    return np.where((numbers < low - reach) | (numbers > high + reach), np.nan, numbers)


def _nearest_rows(numbers: Float64, trimmed_share: float) -> tuple[Float64, Float64, Float64]:
    """The rows without that share of the farthest, and their columns' means and spreads."""
    kept = numbers
    centres, spreads = _moments(kept)
    least = _LEAST_SPREAD * spreads
    for _ in range(3 if trimmed_share else 0):
        distances = np.nansum(_standardised(numbers, centres, spreads) ** 2, axis=1)
        kept = numbers[distances <= np.quantile(distances, 1 - trimmed_share)]
        centres, spreads = _moments(kept, centres, least)
    return kept, centres, spreads


def _moments(numbers: Float64, centres: Any = 0.0, least: Any = None) -> tuple[Float64, Float64]:
    known = np.ma.masked_invalid(numbers)
    centres, spreads = known.mean(axis=0).filled(centres), known.std(axis=0).filled(0)
    if least is None:  # A constant column has no spread, but for rounding.
        return centres, np.where(
            spreads > 1e-12 * abs(centres), spreads, np.maximum(abs(centres), 1)
        )
    return centres, np.maximum(spreads, least)


def _tail_quantiles(raw: Float64) -> Float64:
    """Rising scores at those of `_TAIL_SHARES` that have enough rows above them."""
    count = max(np.count_nonzero(_TAIL_SHARES * len(raw) >= 3), 2)
    quantiles = np.quantile(raw, 1 - _TAIL_SHARES[:count])
    steps = np.maximum(np.diff(quantiles), _LEAST_SLOPE * np.diff(_levels(count)))
    return np.asarray(quantiles[0] + np.r_[0, steps.cumsum()])


def _levels(count: int) -> Float64:
    return -np.log(2 * _TAIL_SHARES[:count])


def _root(excess: Float64) -> Float64:
    """Equal to a small `excess`, and in proportion to the square root of a large one."""
    return 2 * (np.sqrt(1 + excess) - 1)
