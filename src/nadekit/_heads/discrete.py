"""The heads of variables that have only labels and perhaps a blank."""

from typing import Any

import numpy as np

from nadekit._heads.base import Head
from nadekit._heads.states import States
from nadekit._kernels.core.layout import BERNOULLI, SOFTMAX
from nadekit._numerics import expit, log_sum_exp
from nadekit._rows import Variable
from nadekit._typing import Array, Float64


class CategoricalHead(Head):
    """A softmax, with one logit for each outcome."""

    @classmethod
    def supports(cls, variable: Variable) -> bool:
        return not variable.is_numeric

    @property
    def n_outputs(self) -> int:
        return self.variable.n_discrete

    def record(self) -> dict[str, Any]:
        return {"head": SOFTMAX}

    def initial_bias(self, counts: Float64) -> Float64:
        log_counts = np.log(counts[:-1] + 0.5)
        return np.asarray(log_counts - log_counts.max())

    def support(self, seen: Array) -> Array:
        support, n_labels = seen.copy(), self.variable.n_labels
        support[:n_labels] |= not seen[:n_labels].any()  # Declared, but only ever seen blank.
        support[n_labels] &= not self.variable.has_unseen
        return support

    def states(self, seen: Array, sharpness: float) -> dict[str, Array]:
        codes = np.arange(self.variable.n_discrete)
        numbers = dict.fromkeys(("value", "half_width", "low", "high"), np.full(len(codes), np.nan))
        return numbers | {"code": codes, "in_support": seen[:-1] | self.variable.is_bit}

    def probabilities(self, outputs: Float64, states: States) -> Float64:
        return np.exp(outputs - log_sum_exp(outputs, axis=1)[:, None])[:, states.code] + 1e-300


class BernoulliHead(CategoricalHead):
    """The case of two outcomes, with the logit of 1 as its only output."""

    @classmethod
    def supports(cls, variable: Variable) -> bool:
        return variable.is_bit

    @property
    def n_outputs(self) -> int:
        return 1

    def record(self) -> dict[str, Any]:
        return {"head": BERNOULLI}

    def initial_bias(self, counts: Float64) -> Float64:
        return np.diff(np.log(counts[:2] + 0.5))

    def probabilities(self, outputs: Float64, states: States) -> Float64:
        return np.asarray(expit(outputs * np.array([-1, 1])))
