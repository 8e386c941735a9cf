"""How odd a row is: rare as a whole, or holding a label that clashes with its other cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._networks.mixture import log_sum_exp
from nadekit._rows import UNOBSERVED, Rows
from nadekit._typing import Array, Float64, Indices

# In nats. Where nearly all rows are alike, a slight difference must not pass for a sign.
_LEAST_SCALE = 0.25


@dataclass
class OutlierScorer:
    """What ordinary rows are like. Each column's codes lie end to end in the first two tables."""

    log_shares: Float64  # Of each label in its column.
    log_units: Float64  # Takes the units out of a density, so that it can stand beside a mass.
    usual_terms: Float64  # Each column's mean share of a row's score.
    centres: Float64  # Of the two signs.
    scales: Float64

    @classmethod
    def measure(cls, nade: Any, rows: Rows, held_out: Rows) -> "OutlierScorer":
        schema, (starts, sizes) = nade._schema, _places(nade)
        counts, log_units, numbers = np.full(sizes.sum(), 0.5), np.zeros(sizes.sum()), []
        for codes, values in map(rows.take, rows.slices()):
            counts += np.bincount((codes + starts)[codes != UNOBSERVED], minlength=len(counts))
            numbers.append(values)
        log_shares = np.log(counts / np.add.reduceat(counts, starts).repeat(sizes))
        spreads = np.ma.masked_invalid(np.concatenate(numbers)).std(axis=0).filled(0)
        for index, slot in schema.slots.items():
            if not (column := schema.modelled[index]).is_counted:
                log_units[starts[index] + column.n_discrete] = np.log(spreads[slot] or 1)

        totals, n_seen = np.zeros((2, len(sizes)))
        for codes, values in map(held_out.take, held_out.slices(len(nade._mixture.chains))):
            terms = nade._mixture.terms(codes, values) + log_units[codes + starts]
            totals += (terms * (codes != UNOBSERVED)).sum(axis=0)
            n_seen += (codes != UNOBSERVED).sum(axis=0)
        found = cls(log_shares, log_units, totals / np.maximum(n_seen, 1), np.zeros(2), np.ones(2))
        # As for an exponential variable, the 90th percentile comes log 5 above the median.
        found.centres, high = np.quantile(found._signs(nade, held_out), [0.5, 0.9], axis=0)
        found.scales = np.maximum((high - found.centres) / np.log(5), _LEAST_SCALE)
        return found

    def outlier_score(self, nade: Any, rows: Rows) -> Float64:
        """A smooth maximum of the two signs, each on the scale of ordinary rows."""
        rarity, clash = ((self._signs(nade, rows) - self.centres) / self.scales).T
        return np.logaddexp(rarity, clash) if _is_label(nade).any() else rarity  # type: ignore[no-any-return]

    def _signs(self, nade: Any, rows: Rows) -> Float64:
        """Each row's rarity and its clash, in nats: (n, 2).

        The clash is the log of a mean, over label columns, of a label's share in its column over
        its probability in this row: the evidence that one label was drawn blind to the others.
        """
        mixture, starts, is_label = nade._mixture, _places(nade)[0], _is_label(nade)
        signs = np.zeros((len(rows), 2))
        summed_out = nade._score_rows(rows) if rows.has_unobserved() else None

        def work(part: slice) -> None:
            codes, values = rows.take(part)
            terms = np.array([chain.score(codes, values, itemise=True) for chain in mixture.chains])
            is_seen, log_p = codes != UNOBSERVED, None if summed_out is None else summed_out[part]
            if log_p is None:
                log_p = log_sum_exp(terms.sum(axis=2) + mixture.log_weights[:, None])
            usual = (self.usual_terms - self.log_units[codes + starts]) * is_seen
            signs[part, 0] = usual.sum(axis=1) - log_p
            if is_label.any():
                # In a fixed order, the terms after an unobserved cell are not its conditionals.
                is_judged = is_seen & (nade._any_order or is_seen.all(axis=1, keepdims=True))
                in_row = np.einsum("k,knd->nd", mixture.weights, terms)
                ratios = ((self.log_shares[codes + starts] - in_row) * is_judged)[:, is_label]
                signs[part, 1] = log_sum_exp(ratios, axis=1) - np.log(is_label.sum())

        mixture.in_slices(work, len(rows), nade._n_threads)
        return signs


def _is_label(nade: Any) -> Array:
    return np.array([not column.is_numeric for column in nade._schema.modelled])


def _places(nade: Any) -> tuple[Indices, Indices]:
    """Where each column's codes start, and how many it has."""
    sizes = np.array([column.n_discrete + column.is_numeric for column in nade._schema.modelled])
    return sizes.cumsum() - sizes, sizes
