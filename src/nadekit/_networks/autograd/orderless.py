"""Scores and samples of a network that predicts any variables from any others.

Such a network (Uria, Murray and Larochelle, 2014) takes one pass for each position of an order.
"""

from collections.abc import Sequence

import numpy as np

from nadekit._networks.autograd.base import AutogradNetwork, log_terms, thresholds
from nadekit._networks.autograd.runtime import Weights, single_threaded
from nadekit._rows import UNOBSERVED
from nadekit._threads import raise_if_abandoned
from nadekit._typing import Array, Float32, Float64


class OrderlessNetwork(AutogradNetwork):
    """Its logits for the unknown variables are their marginals, given the known ones."""

    any_order = True

    def log_prob(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        *,
        first_position: int = 0,
        itemise: bool = False,
    ) -> Float64:
        weights, observed, position = self.tensors(), codes != UNOBSERVED, np.argsort(order)
        terms = np.zeros(codes.shape)
        # By position, so that the rows of a pass have nearly the same known variables.
        steps, owners = np.nonzero(observed[:, order[first_position:]].T)
        for start in range(0, len(steps), self.rows_at_once):
            rows, at = (it[start : start + self.rows_at_once] for it in (owners, steps))
            at, each = at + first_position, np.arange(len(rows))
            logits = self._predict(weights, codes[rows], observed[rows] & (position < at[:, None]))
            terms[rows, order[at]] = log_terms(logits[each, order[at]], codes[rows, order[at]])
        return terms if itemise else terms.sum(axis=1)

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
            logits = self._predict(weights, codes[rows], known[rows])[:, index]
            log_weights[rows] += log_terms(logits, codes[rows, index])
            drawn = logits > noise[rows, index]
            codes[rows, index] = np.where(observed[rows, index], codes[rows, index], drawn)
            known[:, index] = True
        return log_weights

    def outputs_given_observed(
        self, codes: Array, values: Float64, columns: Sequence[int] | None = None
    ) -> list[Float32]:
        logits = self._predict(self.tensors(), codes, codes != UNOBSERVED)
        return [logits[:, [it]] for it in (range(codes.shape[1]) if columns is None else columns)]

    def _predict(self, weights: Weights, codes: Array, known: Array) -> Float32:
        logits = np.empty(codes.shape, np.float32)
        with single_threaded() as torch:
            for start in range(0, len(codes), self.rows_at_once):
                raise_if_abandoned()
                part = slice(start, start + self.rows_at_once)
                masks = (known[part] & (codes[part] == 1), known[part])
                logits[part] = self.logits(weights, *(torch.tensor(it).float() for it in masks))
        return logits
