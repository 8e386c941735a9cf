"""Flag unusual rows, as a pipeline step."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, generator
from nadekit._data.memory import hold_out
from nadekit._errors import InputError
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._frames.table import Table
from nadekit._numerics import log_sum_exp
from nadekit._rows import Rows
from nadekit._tasks.base import DensityTask
from nadekit._tasks.outlier_scales import MOST_ROWS_TO_SEE, Scale, fit_scales
from nadekit._tasks.outlier_score import OutlierScorer
from nadekit._threads import thread_count
from nadekit._typing import Float64, Indices, Seed, TableLike

_AUTO_SHARE = 0.01
# Equal rows must tie, although another processor rounds their scores differently.
_TIE = 1e-3
# For each cell that the model gives no probability at all. It is finite, so that scores rank.
_IMPOSSIBLE = 1e12
_N_DRAWS, _MOST_CELLS = 10_000, 1 << 22


class NADEOutlierDetector(OutlierMixin, DensityTask):  # type: ignore[misc]
    """Flag rows that are unlikely, far from the others, or have a label that conflicts.

    It takes any mixture of labels, numbers, dates and blanks, with no preprocessing. Beside its
    model, it fits five small NADEs to the numbers plus noise of several sizes. As in
    scikit-learn, `predict` gives -1 for an outlier and 1 for any other row.

    Parameters
    ----------
    nade : NADE or NADEEnsemble, optional
        The model and its settings. A copy is fitted, and the rows that it holds out calibrate
        the scores: a fifth of them by default. Here numbers="auto" means "mixture". One in a
        FrozenEstimator is used as it is, and then all rows given to `fit` calibrate, so they
        should be new to it.
    contamination : "auto" or float in (0, 0.5]
        A number is the share of the rows given to `fit` that are flagged. "auto" flags what is
        less usual than 99% of the held-out rows, and so about 1% of new, ordinary rows. With n
        held-out rows, that share is at least 2 / (n + 1).
    random_state : int, Generator or RandomState, optional
        Seeds the fit, in place of the model's own seed. Scores are always repeatable.

    Attributes
    ----------
    nade_ : NADE or NADEEnsemble
        Its `explain` says which cells of a row are unusual, and `score_samples` gives log p.
    offset_ : float
        The score below which a row is an outlier.
    n_features_in_, feature_names_in_ : as for `NADE`

    Examples
    --------
    >>> from nadekit import NADEOutlierDetector
    >>> rows = [["FR", "Paris"], ["DE", "Berlin"]] * 200
    >>> detector = NADEOutlierDetector(random_state=0).fit(rows)
    >>> detector.predict([["FR", "Paris"], ["FR", "Berlin"]]).tolist()
    [1, -1]
    """

    _private: ClassVar[tuple[str, ...]] = ("_scorer", "_scales", "_calibration")

    def __init__(
        self, nade: Any = None, *, contamination: float | str = "auto", random_state: Seed = None
    ) -> None:
        self.nade = nade
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn what ordinary rows are like. X may hold outliers. y is ignored."""
        self._forget()
        check_number("contamination", self.contamination, 0, 0.5, above=True, also=("auto",))
        if not self._is_frozen and getattr(self.nade, "validation_fraction", None) == 0:
            raise InputError("held-out rows calibrate the scores. Raise validation_fraction.")
        # A grid would call a number odd for its last digit, where a smooth density does not.
        nade = self._fitted_nade(X, NADE(validation_fraction=0.2), **self._smooth_numbers)
        rows, model = internal.encode_rows(nade, X), internal.model_of(nade)
        n_threads = thread_count(nade.n_jobs)
        places = np.arange(len(rows)) if self._is_frozen else _held_out(nade, len(rows))
        held_out = rows.subset(places)
        scorer = OutlierScorer.measure(model, rows, held_out, n_threads)
        scales = self._fit_scales(nade, rows, places)
        calibration = np.sort(-_outlier_score(nade, scorer, scales, held_out))
        if isinstance(self.contamination, str):
            # A new row falls below the k-th least of n scores with probability k / (n + 1).
            # The very least may be a gross outlier, which would then hide itself and all others.
            k = max(round(_AUTO_SHARE * (len(calibration) + 1)), 2)
            offset = calibration[:k][-1] - _TIE
        else:
            scores = -_outlier_score(nade, scorer, scales, rows)
            offset = np.quantile(scores, self.contamination)
            offset -= _TIE * np.isclose(scores, offset).any()
        self._adopt(nade)
        self._scorer, self._scales, self._calibration = scorer, scales, calibration
        self.offset_ = float(offset)
        return self

    def score_samples(self, X: TableLike) -> Float64:
        """A score for each row, which is lower for a more unusual one.

        It has no units, and does not depend on those of the columns. It is no log probability:
        docs/guide/outliers.md defines it. Unobserved cells count neither for a row nor against it.
        A value that the model cannot hold, such as 2 in a binary column, gives the lowest scores.
        """
        check_is_fitted(self)
        model = internal.model_of(self.nade_)
        rows, unseen = model.schema.encode_leniently(Table(X), type(self).__name__)
        scores = _outlier_score(self.nade_, self._scorer, self._scales, rows)
        return np.asarray(-scores - _IMPOSSIBLE * unseen.sum(axis=1))

    def decision_function(self, X: TableLike) -> Float64:
        """`score_samples` less `offset_`: negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: TableLike) -> Indices:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def tail_percentile(self, X: TableLike) -> Float64:
        """For each row, the percentage of ordinary rows that are at least as unusual.

        It is an estimate from the n held-out rows, and is never below 100 / (n + 1). Of new rows
        like those, about p% get p or less. Under 20 rows, none are held out and it is too low.
        """
        scores = self.score_samples(X)
        n_below = np.searchsorted(self._calibration, scores + _TIE, side="right")
        return 100 * (n_below + 1) / (len(self._calibration) + 1)

    def _fit_scales(self, nade: Any, rows: Rows, held_out: Indices) -> list[Scale]:
        model, n_threads = internal.model_of(nade), thread_count(nade.n_jobs)
        if not model.schema.slots:
            return []
        # The model's weights seed the scales, so a frozen model always gets the same ones.
        rng = np.random.default_rng(model.seed)
        most = min(MOST_ROWS_TO_SEE, max(_MOST_CELLS // rows.n_columns, 1000))
        if self._is_frozen:  # The given rows must stay new, so its draws stand in for others.
            train = model.mixture.sample(min(most, _N_DRAWS), rng, model.support, n_threads)
        else:
            others = np.setdiff1d(np.arange(len(rows)), held_out)
            train = rows.subset(rng.permutation(others)[:most]) if len(others) else rows
        valid = rows.subset(rng.permutation(held_out)[:most])
        return fit_scales(train.take()[1], valid.take()[1], rng, n_threads)

    def _export(self) -> dict[str, Any]:
        own = {"yardstick": vars(self._scorer), "calibration": self._calibration}
        scales = [scale.to_dict() for scale in self._scales]
        return super()._export() | own | {"scales": scales, "offset": self.offset_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._scorer = OutlierScorer(**state["yardstick"])
        self._scorer.check(internal.model_of(self.nade_))
        n_numeric = len(internal.schema_of(self.nade_).slots)
        self._scales = [Scale.from_dict(it, n_numeric) for it in state.get("scales", [])]
        self._calibration, self.offset_ = state["calibration"], float(state["offset"])


def _outlier_score(nade: Any, scorer: OutlierScorer, scales: list[Scale], rows: Rows) -> Float64:
    """A smooth maximum of the model's own score and those of the scales."""
    model, n_threads = internal.model_of(nade), thread_count(nade.n_jobs)
    scores = scorer.outlier_score(model, rows, n_threads)
    if not scales:
        return scores
    # The scales see only the numbers, so they count by the numbers' share of a dummy-coded row.
    width = sum(1 if it.is_numeric else max(it.n_labels - 1, 1) for it in model.schema.variables)
    log_weight = np.log(len(model.schema.slots) / width) / 2

    def work(part: slice) -> None:
        numbers = rows.take(part)[1]
        by_scale = np.array([scale.outlier_score(numbers) for scale in scales])
        scores[part] = np.logaddexp(scores[part], log_sum_exp(by_scale) + log_weight)

    model.mixture.in_slices(work, len(rows), n_threads)
    return scores


def _held_out(nade: Any, n_rows: int) -> Indices:
    """The rows that `nade.fit` held out, found by making its split again from its seed."""
    numbers, share = Rows.of(np.arange(n_rows)[:, None]), getattr(nade, "validation_fraction", 0.1)
    return np.asarray(hold_out(numbers, share, generator(nade.random_state))[1].codes[:, 0])
