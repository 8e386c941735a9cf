"""One NADE, and each column's distribution given the other cells of a row."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from nadekit._errors import DataWarning
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._estimators.saving import from_dict, to_dict
from nadekit._grid import GridVariable
from nadekit._inference.methods.states import all_states
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float64

_FEWEST_EPOCHS, _MOST_EPOCHS, _MOST_ROWS_TO_VALIDATE, _FEWEST_ROWS_FOR_DEPTH = 3, 80, 500, 1000
_N_HIDDEN = 128
# Each outcome is taken to have occurred this often in rows drawn at random, and a rare one more
# often, so that no row rules it out more firmly than its few examples can.
_STRAY_COUNT = 0.02
# The powers that calibration tries, on so many held-out rows, of which these shares may be wrong.
_POWERS, _ROWS_TO_CALIBRATE = np.array([0, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1]), 1500
_WRONG_SHARES = np.array([0.0003, 0.003, 0.02])


@dataclass(frozen=True, eq=False)
class Conditionals:
    """It reads a matrix of the checked columns' numbers and label codes, with NaN for no value.

    `columns` are those that `nade` models. `counts` has the training rows with each of their codes,
    and `off_step` the share of their numbers that are no multiples of the grid's step. Each
    column's lifts are raised to its entry of `powers`, which undoes overconfidence.
    """

    nade: NADE | None
    columns: list[int]
    counts: list[Float64]
    off_step: list[float]
    powers: list[float]

    @classmethod
    def fit(
        cls, settings: NADE, x: Float64, n_codes: Mapping[int, int], rows_to_see: int, seed: int
    ) -> "Conditionals":
        """`n_codes` has the columns of labels. Settings at their defaults are chosen here."""
        columns = [at for at, it in enumerate(x.T) if len(np.unique(it[~np.isnan(it)])) > 1]
        if not columns:
            return cls(None, [], [], [], [])
        kinds = {
            place: list(range(n_codes[at])) if at in n_codes else "spiked"
            for place, at in enumerate(columns)
        }
        nade, default = clone(settings), NADE()
        if nade.max_epochs == default.max_epochs:
            nade.max_epochs = min(
                max(math.ceil(rows_to_see / len(x)), _FEWEST_EPOCHS), _MOST_EPOCHS
            )
        if nade.validation_fraction == default.validation_fraction:
            nade.validation_fraction = min(
                _MOST_ROWS_TO_VALIDATE / len(x), nade.validation_fraction
            )
        is_deep = "spiked" in kinds.values() and len(x) >= _FEWEST_ROWS_FOR_DEPTH
        if nade.n_layers == "auto" and nade.n_hidden != 0:
            nade.n_layers = 1 + (is_deep and len(columns) <= 200)
        nade.n_hidden = _N_HIDDEN if nade.n_hidden == "auto" else nade.n_hidden
        nade.set_params(kinds=kinds, missing="unobserved", numbers="grid", order="auto", verbose=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # Extreme values become findings.
            nade.set_params(random_state=seed).fit(x[:, columns])
        model = cls(nade, columns, [], [], [1.0] * len(columns))
        for at, codes in zip(columns, model.encode(x).T, strict=True):
            variable, own = model.variable(at), x[codes >= 0, at]
            model.counts.append(
                np.bincount(codes[codes >= 0], minlength=variable.n_labels).astype(float)
            )
            step = variable.grid.step if isinstance(variable, GridVariable) else 0
            model.off_step.append(float((is_off_step(own, step).sum() + 0.5) / (len(own) + 1)))
        return model

    def calibrated(self, x: Float64) -> "Conditionals":
        """A copy with the powers that best predict these rows, on which it did not train."""
        codes, powers = self.encode(x[:: len(x) // _ROWS_TO_CALIBRATE + 1]), []
        for place, column in enumerate(self.columns):
            own = codes[codes[:, place] >= 0]
            lifts, marginal = self.lifts(own, column), self.marginal(column)
            seen = lifts[np.arange(len(own)), own[:, place]]
            tried = np.array([seen**it / (lifts**it @ marginal) for it in _POWERS])[:, :, None]
            fits = np.log((1 - _WRONG_SHARES) * tried + _WRONG_SHARES).sum(axis=1).max(axis=1)
            powers.append(float(_POWERS[fits.argmax()]))
        return replace(self, powers=powers)

    def variable(self, column: int) -> Any:
        return self._network.variables[self.columns.index(column)]

    def encode(self, x: Float64) -> Array:
        """The network's codes (n, len(columns))."""
        codes = np.empty((len(x), len(self.columns)), np.int16)
        for place, at in enumerate(self.columns):
            codes[:, place] = self.codes(at, x[:, at])
        return codes

    def codes(self, column: int, x: Float64) -> Array:
        variable = self.variable(column)
        return np.where(np.isnan(x), UNOBSERVED, variable.codes(x) if variable.is_numeric else x)

    def marginal(self, column: int) -> Float64:
        """The share of each code in the column."""
        variable, counts = self.variable(column), self.counts[self.columns.index(column)]
        shares = variable.grid.bin_masses if variable.is_numeric else counts + 0.5
        return np.asarray(shares / shares.sum())

    def lifts(self, codes: Array, column: int) -> Float64:
        """p(code | the row's other observed cells) / p(code), as (n, the column's codes)."""
        place, codes, network = self.columns.index(column), codes.copy(), self._network
        codes[:, place] = UNOBSERVED
        values = np.zeros((len(codes), sum(it.is_numeric for it in network.variables)))
        outputs = network.outputs_given_observed(codes, values, [place])[0]
        counts, marginal = self.counts[place], self.marginal(column)
        p = network.heads[place].probabilities(outputs, self._states[place])[:, : len(counts)]
        if network.variables[place].is_numeric:  # A tail is predicted with the bin beside it.
            counts = np.pad(counts[1:-1], 1, "edge")
        lifts = (p / marginal) ** self.powers[place]
        lifts /= (lifts @ marginal)[:, None]
        share = (stray := _STRAY_COUNT + 1 / (counts + 1)) / (counts + stray)
        return np.asarray(lifts * (1 - share) + share)

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("columns", "counts", "off_step", "powers")}
        return fields | {"nade": self.nade and to_dict(self.nade)}

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> "Conditionals":
        return cls(**tree | {"nade": tree["nade"] and from_dict(tree["nade"])})

    @cached_property
    def _network(self) -> Any:
        assert self.nade is not None
        return internal.network_of(self.nade)

    @cached_property
    def _states(self) -> Sequence[Any]:
        assert self.nade is not None
        model = internal.model_of(self.nade)
        states = all_states(model.mixture, model.support)
        return [states.of_column(it) for it in range(len(self.columns))]


def is_off_step(x: Float64, step: float) -> Array:
    """Which numbers have more digits than multiples of the step, if there is one."""
    if not step:
        return np.zeros(x.shape, bool)
    return np.asarray(np.abs(x / step - np.rint(x / step)) > 1e-6 + 1e-12 * np.abs(x / step))
