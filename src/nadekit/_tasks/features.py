"""Wang and Wu's reweighted features, as a transformer."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_choice, check_number, generator
from nadekit._errors import InputError
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._frames.table import Table
from nadekit._tasks import reweighting
from nadekit._tasks.base import NADETask, unfrozen
from nadekit._tasks.classifier.labels import checked_labels, class_codes, held_out
from nadekit._tasks.classifier.perceptron import Examples, Layer, Trainer
from nadekit._tasks.classifier.pretraining import fit_pretrainer
from nadekit._tasks.reweighting import Reweighting
from nadekit._typing import Float64, TableLike

Choices = float | Sequence[float]
Settings = dict[str, float]

# The classifier that evaluates each candidate's features, as in the paper's Table 2.
_PROBE = Trainer(relu=False, learning_rate=0.01, max_epochs=50, patience=3)
_PROBE_HIDDEN, _PROBE_HELD_OUT = 200, 0.2


@dataclass(eq=False, repr=False)
class ReweightedFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NADETask):  # type: ignore[misc]
    """A NADE's hidden features, with its weights rescaled for each row.

    Features are exact, and the NADE is left as it is. Give any setting as a list, and `fit`
    chooses by the validation error of a small neural network on the features, with "no
    reweighting" among the candidates and one NADE for them all. docs/results/reweighting.md
    measures how much the method helps.

    Parameters
    ----------
    nade : NADE, or a fitted NADE in a FrozenEstimator
        It must have one order. For an unfitted NADE, "auto" means the natural order and sigmoid
        units here, since the default thresholds are made for activations between 0 and 1. Its
        `random_state` seeds the choice of settings too, and its `n_jobs` sets the threads.
    scheme : "hidden", "input" or "exact"
        "hidden" is the paper's Algorithm 1, which weighs each hidden unit. "input" weighs each
        column by how sure the NADE is of it, given the columns before it. "exact" does so given
        all other columns, and costs what `NADE.score_cells` does. Both need binary data.
    eps_upper, eps_lower : float or list of floats
        For "hidden": the relative weights of the units whose mean activation along the order is
        above `tau_upper`, and below `tau_lower`. The other units have a weight of 1.
    tau_upper, tau_lower : float or list of floats
        For "hidden": those two thresholds, from 0 to 1.
    tau : float or list of floats
        For "input" and "exact": the cap on a column's weight, abs(2 p - 1).

    Attributes
    ----------
    nade_ : NADE
    settings_ : dict
        The scheme's settings in use. It is empty if "no reweighting" was chosen.
    selection_ : list of dict
        Each candidate's `settings` and `validation_error`; empty if there was no choice to make.
    n_features_in_, feature_names_in_ : as for `NADE`

    References
    ----------
    Wang and Wu, "A Reweighted Scheme to Improve the Representation of the Neural Autoregressive
    Distribution Estimator", 2018.

    Examples
    --------
    >>> from nadekit import NADE, ReweightedFeatures
    >>> rows = [[0, 1, 1], [1, 0, 0]] * 50
    >>> ReweightedFeatures(NADE(n_hidden=8, random_state=0)).fit_transform(rows).shape
    (100, 8)
    """

    nade: Any
    _: KW_ONLY
    scheme: str = "hidden"
    eps_upper: Choices = 0.6
    eps_lower: Choices = 1.4
    tau_upper: Choices = 0.67
    tau_lower: Choices = 0.33
    tau: Choices = 0.8

    _saved: ClassVar[tuple[str, ...]] = ("settings", "selection")

    def fit(
        self, X: TableLike, y: Any = None, *, X_val: TableLike | None = None, y_val: Any = None
    ) -> Self:
        """Fit the NADE, unless it is frozen, and choose among any settings given as lists.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,), optional
            Class labels, needed only to choose settings.
        X_val, y_val : like X and y, optional
            Validation rows. Without them, a fifth of each class is held out from the choice.
        """
        with self._fitting():
            candidates = self._candidates()
            if len(candidates) > 1:
                y = checked_labels(y, Table(X).n_rows)
                if (X_val is None) != (y_val is None):
                    raise InputError("X_val and y_val choose the settings. Give both or neither.")
            self._adopt(self._fitted_nade(X, X_val))
            self.settings_, self.selection_ = candidates[0], list[dict[str, Any]]()
            if len(candidates) > 1:
                self._select(candidates, X, y, X_val, y_val)
        return self

    def transform(self, X: TableLike) -> Float64:
        """The reweighted features, as an array of shape (n_rows, n_hidden)."""
        check_is_fitted(self)
        return self._features_of(X)(self.settings_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self.scheme == "hidden"
        return tags

    @property
    def _n_features_out(self) -> int:
        return internal.network_of(self.nade_).n_features

    def _candidates(self) -> list[Settings]:
        check_choice("scheme", self.scheme, "hidden", "input", "exact")
        if self.scheme == "hidden":
            given = {name: getattr(self, name) for name in Reweighting._fields}
            grid = reweighting.expand_grid(given)
            if not any(np.ndim(value) for value in given.values()):
                return [grid[0]._asdict()]
            return [{}, *(it._asdict() for it in reweighting.with_no_reweighting(grid)[1:])]
        taus: list[Any] = np.array(self.tau, object).ravel().tolist()
        for tau in taus or [self.tau]:
            check_number("tau", tau, 0, 1)
        candidates = [{"tau": float(tau)} for tau in taus]
        return [{}, *candidates] if np.ndim(self.tau) else candidates

    def _fitted_nade(self, X: TableLike, X_val: TableLike | None) -> NADE:
        if not isinstance(unfrozen(self.nade), NADE):
            raise InputError(f"nade must be a NADE or a frozen NADE, not {self.nade!r}.")
        model = clone(self.nade)
        if not self._is_frozen and model.activation == "auto":
            model.set_params(activation="sigmoid")
        if not self._is_frozen and model.numbers == "auto":  # One dense layer of features.
            model.set_params(numbers="mixture")
        nade: NADE = fit_pretrainer(model, X, X_val, None)
        reweighting.only_order(nade, needs_bits=self.scheme != "hidden")
        return nade

    def _features_of(self, X: TableLike) -> Callable[[Settings], Float64]:
        """From settings to features. What does not depend on the settings is done once."""
        nade, cells = self.nade_, list[Float64]()
        schema = internal.schema_of(nade)
        rows = schema.encode(Table(X), type(self).__name__)

        def features(settings: Settings) -> Float64:
            if "tau" in settings and self.scheme == "exact" and not cells:
                cells.append(nade.score_cells(X)[:, schema.places])
            return reweighting.reweighted_features(nade, rows, settings, *cells)

        return features

    def _select(self, candidates: list[Settings], X: Any, y: Any, X_val: Any, y_val: Any) -> None:
        classes, codes = np.unique(y, return_inverse=True)
        seed = int(generator(self.nade_.random_state).integers(2**32))
        of_train = of_valid = self._features_of(X)
        if X_val is None:
            valid_codes, held = codes, held_out(codes, _PROBE_HELD_OUT, 0, seed)
            kept, held = ~held, held if held.any() else ~held
        else:
            valid_codes = class_codes(checked_labels(y_val, Table(X_val).n_rows, "y_val"), classes)
            kept, held, of_valid = codes >= 0, valid_codes >= 0, self._features_of(X_val)
        for settings in candidates:
            train = Examples.of(of_train(settings).astype(np.float32), codes).subset(kept)
            valid = Examples.of(of_valid(settings).astype(np.float32), valid_codes).subset(held)
            rng = np.random.default_rng(seed)
            start = Layer.random(self._n_features_out, _PROBE_HIDDEN, rng)
            error = _PROBE.train(start, len(classes), train, valid, rng)[0].assess(valid)[0]
            self.selection_.append({"settings": settings, "validation_error": error})
        self.settings_ = min(self.selection_, key=lambda it: it["validation_error"])["settings"]
