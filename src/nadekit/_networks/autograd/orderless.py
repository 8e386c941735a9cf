"""Scores and samples of a network that predicts any variables from any others.

Such a network (Uria, Murray and Larochelle, 2014) takes one pass for each position of an order.
"""

from collections.abc import Sequence

import numpy as np

from nadekit._networks.autograd.base import AutogradNetwork, log_terms, thresholds
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array, Float32, Float64


class OrderlessNetwork(AutogradNetwork):
    """Its logits for the unknown variables are their marginals, given the known ones."""

    any_order = True

    def conditional_logits(self, order: Array, codes: Array, first_position: int) -> Float32:
        weights, observed, position = self.tensors(), codes != UNOBSERVED, np.argsort(order)
        logits = np.zeros(codes.shape, np.float32)
        owners, columns = np.nonzero(observed & (position >= first_position))
        for start in range(0, len(owners), self.rows_at_once):
            rows, own = (it[start : start + self.rows_at_once] for it in (owners, columns))
            known = observed[rows] & (position < position[own, None])
            logits[rows, own] = self.predict(weights, codes[rows], known)[np.arange(len(rows)), own]
        return logits

    def complete(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        seeds: Array,
        support: Array | None,
        **options: bool,
    ) -> Float64:
        weights, observed = self.tensors(), codes != UNOBSERVED
        known, weigh = observed & options.get("observed_first", False), options.get("weigh", False)
        noise, log_weights = thresholds(seeds, len(order)), np.zeros(len(codes))
        for index in order.tolist():
            rows = np.flatnonzero(~known[:, index] & (~observed[:, index] | weigh))
            logits = self.predict(weights, codes[rows], known[rows])[:, index]
            log_weights[rows] += log_terms(logits, codes[rows, index])
            drawn = logits > noise[rows, index]
            codes[rows, index] = np.where(observed[rows, index], codes[rows, index], drawn)
            known[:, index] = True
        return log_weights

    def outputs_given_observed(
        self, codes: Array, values: Float64, columns: Sequence[int] | None = None
    ) -> list[Float32]:
        logits = self.predict(self.tensors(), codes, codes != UNOBSERVED)
        return [logits[:, [it]] for it in (range(codes.shape[1]) if columns is None else columns)]
