"""A row's outlier score, from its rarity and from labels that conflict with its other cells."""

from dataclasses import dataclass

import numpy as np

from nadekit._grid import GridVariable
from nadekit._inference.score import score
from nadekit._model import FittedModel
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED, Rows, numeric_variables
from nadekit._typing import Array, Float64, Indices

# In nats. Where nearly all rows are alike, a slight difference must not count as a large one.
_LEAST_SCALE = 0.25


@dataclass
class OutlierScorer:
    """Statistics of ordinary rows. The first two arrays hold each column's codes, end to end."""

    log_shares: Float64  # Of each label in its column.
    # Added to a cell's term. It removes a density's units, and makes up for a label's rarity.
    log_units: Float64
    usual_terms: Float64  # Each column's mean share of a row's score.
    centres: Float64  # Of the two raw scores.
    scales: Float64

    @classmethod
    def measure(
        cls, model: FittedModel, rows: Rows, held_out: Rows, n_threads: int
    ) -> "OutlierScorer":
        schema, (starts, sizes) = model.schema, _code_ranges(model)
        counts, log_units, numbers = np.full(sizes.sum(), 0.5), np.zeros(sizes.sum()), []
        for codes, values in map(rows.take, rows.slices()):
            counts += np.bincount((codes + starts)[codes != UNOBSERVED], minlength=len(counts))
            numbers.append(values)
        log_shares = np.log(counts / np.add.reduceat(counts, starts).repeat(sizes))
        for start, stop in np.c_[starts, starts + sizes][_is_label(model)]:
            log_units[start:stop] = _log_rarity_allowance(counts[start:stop])
        spreads = np.ma.masked_invalid(np.concatenate(numbers)).std(axis=0).filled(0)
        for slot, (index, variable) in enumerate(numeric_variables(schema.variables).items()):
            if not variable.is_integer:
                # The codes that have a density: a grid's bins, or a mixture's plain number.
                is_grid = isinstance(variable, GridVariable)
                own = np.arange(variable.n_labels) if is_grid else variable.n_discrete
                log_units[starts[index] + own] = np.log(spreads[slot] or 1)

        totals, n_seen = np.zeros((2, len(sizes)))
        for codes, values in map(held_out.take, held_out.slices(len(model.mixture.components))):
            terms = model.mixture.terms(codes, values) + log_units[codes + starts]
            totals += (terms * (codes != UNOBSERVED)).sum(axis=0)
            n_seen += (codes != UNOBSERVED).sum(axis=0)
        found = cls(log_shares, log_units, totals / np.maximum(n_seen, 1), np.zeros(2), np.ones(2))
        # As for an exponential variable, the 90th percentile comes log 5 above the median.
        raw = found._raw_scores(model, held_out, n_threads)
        found.centres, high = np.quantile(raw, [0.5, 0.9], axis=0)
        found.scales = np.maximum((high - found.centres) / np.log(5), _LEAST_SCALE)
        return found

    def check(self, model: FittedModel) -> None:
        """Raise if the arrays, which may come from a file, do not suit the model."""
        sizes = _code_ranges(model)[1]
        shapes = [(sizes.sum(),), (sizes.sum(),), sizes.shape, (2,), (2,)]
        arrays = vars(self).values()
        are_finite = all(np.isfinite(it).all() for it in arrays)
        if [*map(np.shape, arrays)] != shapes or not (are_finite and (self.scales > 0).all()):
            raise ValueError("its calibration does not match its columns")

    def outlier_score(self, model: FittedModel, rows: Rows, n_threads: int) -> Float64:
        """A smooth maximum of the two raw scores, each on the scale of ordinary rows."""
        raw = self._raw_scores(model, rows, n_threads)
        rarity, conflict = ((raw - self.centres) / self.scales).T
        return np.logaddexp(rarity, conflict) if _is_label(model).any() else rarity  # type: ignore[no-any-return]

    def _raw_scores(self, model: FittedModel, rows: Rows, n_threads: int) -> Float64:
        """Each row's rarity and its conflict, in nats: (n, 2).

        The conflict is the log of a mean, over label columns, of a label's share in its column
        over its probability in this row: the evidence that a label is independent of the others.
        """
        mixture, starts, is_label = model.mixture, _code_ranges(model)[0], _is_label(model)
        scores = np.zeros((len(rows), 2))
        summed_out = score(model, rows, n_threads) if rows.has_unobserved() else None

        def work(part: slice) -> None:
            codes, values = rows.take(part)
            terms = np.array([it.score(codes, values, itemise=True) for it in mixture.components])
            is_seen, log_p = codes != UNOBSERVED, None if summed_out is None else summed_out[part]
            if log_p is None:
                log_p = log_sum_exp(terms.sum(axis=2) + mixture.log_weights[:, None])
                log_p += mixture.within(codes, values)
            usual = (self.usual_terms - self.log_units[codes + starts]) * is_seen
            scores[part, 0] = usual.sum(axis=1) - log_p
            if is_label.any():
                # In a fixed order, the terms after an unobserved cell are not its conditionals.
                is_judged = is_seen & (model.any_order or is_seen.all(axis=1, keepdims=True))
                in_row = np.einsum("k,knd->nd", mixture.weights, terms)
                ratios = ((self.log_shares[codes + starts] - in_row) * is_judged)[:, is_label]
                scores[part, 1] = log_sum_exp(ratios, axis=1) - np.log(is_label.sum())

        mixture.in_slices(work, len(rows), n_threads)
        return scores


def _log_rarity_allowance(counts: Float64) -> Float64:
    """For each label, the log of how many labels share its rarity. A rarer one counts in part.

    One of a hundred rare countries is then as unusual as the hundred together.
    """
    ranked = np.sort(counts)
    n_rarer = np.searchsorted(ranked, counts)
    in_part = np.r_[0, ranked.cumsum()][n_rarer] / counts
    return np.asarray(np.log(in_part + len(counts) - n_rarer))


def _is_label(model: FittedModel) -> Array:
    return np.array([not column.is_numeric for column in model.schema.variables])


def _code_ranges(model: FittedModel) -> tuple[Indices, Indices]:
    """Where each column's codes start, and how many it has."""
    sizes = np.array([column.n_discrete + column.is_numeric for column in model.schema.variables])
    return sizes.cumsum() - sizes, sizes
