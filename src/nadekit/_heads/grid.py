"""The head of a number on a grid: a softmax over its bins, whose logits vary smoothly."""

from typing import Any

import numpy as np

from nadekit._grid import GridVariable
from nadekit._heads.base import Head
from nadekit._heads.states import States
from nadekit._kernels.core.layout import BIN, COLUMN, GRID, GRID_COMPONENTS, NO_INPUT
from nadekit._kernels.heads.reference import grid_log_probs
from nadekit._numerics import normal_scores
from nadekit._rows import Variable
from nadekit._typing import Array, Float64

_MOST_KNOTS = 24


class GridHead(Head):
    """A bin's logit is its log share, plus a piecewise linear function of its rank, plus the log
    of a mixture of Gaussians at its rank's normal score, plus its own logit if it is a heap.

    A time's weekday and hour have a softmax each. `_kernels.core.layout` lists the outputs.
    """

    variable: GridVariable

    @classmethod
    def supports(cls, variable: Variable) -> bool:
        return isinstance(variable, GridVariable)

    @property
    def n_knots(self) -> int:
        return max(min(_MOST_KNOTS, len(self.variable.grid.starts)), 2)

    @property
    def own_codes(self) -> list[int]:
        """The codes that have an input and a logit of their own: the heaps, and any blank."""
        variable = self.variable
        # With a knot for each bin, every bin has weights of its own already.
        heaps = variable.grid.heaps.tolist() if len(variable.grid.starts) > self.n_knots else []
        return heaps + [variable.blank_code] * variable.has_blank

    @property
    def cycle_sizes(self) -> tuple[int, int]:
        """The weekdays and the hours that it predicts, each 0 if it has no such cycle."""
        cycle = self.variable.cycle
        return (7 * (cycle.n_weekdays > 1), 24 * (cycle.n_hours > 1)) if cycle else (0, 0)

    @property
    def n_outputs(self) -> int:
        return len(self.own_codes) + self.n_knots + sum(self.cycle_sizes) + 3 * GRID_COMPONENTS

    @property
    def n_logits(self) -> int:
        return self.n_outputs - 2 * GRID_COMPONENTS

    def record(self) -> dict[str, Any]:
        variable, (n_weekdays, n_hours) = self.variable, self.cycle_sizes
        fields = {"head": GRID, "n_bins": variable.grid.n_bins, "n_phases": variable.n_phases}
        fields |= {"n_weekdays": n_weekdays, "n_hours": n_hours, "n_own": len(self.own_codes)}
        return fields | {"n_knots": self.n_knots, "floor": 0.5 / len(variable.grid.starts)}

    def bins(self) -> Array:
        """The kernels' `BIN` record of each bin."""
        grid, n_inner = self.variable.grid, len(self.variable.grid.starts)
        ranks, table = np.arange(-1, n_inner + 1).clip(0, n_inner - 1), np.zeros(grid.n_bins, BIN)
        table["score"] = scores = normal_scores(n_inner)[ranks]
        table["place"] = ranks / max(n_inner - 1, 1) * (self.n_knots - 1)
        # Over a standard normal's density, so that such a mixture gives each bin its share.
        table["log_share"] = np.log(grid.bin_masses) + scores**2 / 2
        own = [code for code in self.own_codes if code < self.variable.n_labels]
        table["own"] = NO_INPUT
        table["own"][own] = range(len(own))
        return table

    def initial_bias(self, counts: Float64) -> Float64:
        variable, bias = self.variable, np.zeros(self.n_outputs)
        filled = counts[: variable.n_labels]
        if variable.has_blank:
            bias[len(self.own_codes) - 1] = np.log((counts[-2] + 0.5) / (filled.sum() + 0.5))
        start = len(self.own_codes) + self.n_knots
        by_phase = filled.reshape(-1, *np.maximum(self.cycle_sizes, 1)).sum(axis=0)
        for size, own in zip(self.cycle_sizes, (by_phase.sum(1), by_phase.sum(0)), strict=True):
            bias[start : start + size] = np.log((own + 0.5) / (own + 0.5).max())
            start += size
        means = np.linspace(-0.5, 0.5, GRID_COMPONENTS)
        bias[start:] = np.r_[np.full_like(means, -np.log(GRID_COMPONENTS)), means, 0 * means - 0.1]
        return bias

    def support(self, seen: Array) -> Array:
        variable, support = self.variable, seen.copy()
        by_bin = support[: variable.n_labels].reshape(-1, variable.n_phases)
        # Only a later batch's wider bounds reach the tails. An extreme value lies outside them.
        ends = variable.codes(np.array([variable.low, variable.high])) // variable.n_phases
        by_bin[:] = True
        by_bin[[0, -1]] = (ends == [0, len(by_bin) - 1])[:, None]
        return support

    def states(self, seen: Array, sharpness: float) -> dict[str, Array]:
        variable = self.variable
        means, widths = (
            np.append(it, [np.nan] * variable.has_blank) for it in variable.means_and_widths()
        )
        return {
            "code": np.arange(variable.n_discrete),
            "value": np.full(variable.n_discrete, np.nan),
            "half_width": np.zeros(variable.n_discrete),
            "low": means - widths / 2,
            "high": means + widths / 2,
            "in_support": seen[:-1],
        }

    def probabilities(self, outputs: Float64, states: States) -> Float64:
        column = np.zeros(1, COLUMN)[0]
        for name, value in (self.record() | {"n_discrete": self.variable.n_discrete}).items():
            column[name] = value
        return np.exp(grid_log_probs(column, self.bins(), outputs))[:, states.code] + 1e-300
