"""Fill blanks, as a pipeline step."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, generator
from nadekit._errors import InputError, listing
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._frames import containers
from nadekit._frames.table import Table
from nadekit._tasks.base import DensityTask
from nadekit._typing import Seed, TableLike

# Fills stop improving long before the likelihood does.
_ROWS_TO_SEE, _FEWEST_EPOCHS = 700_000, 3
_MOST_ROWS_TO_VALIDATE = 500
_BOOTSTRAP_ROWS_TO_SEE, _BOOTSTRAP_EPOCHS, _BOOTSTRAP_RATE = 10_000, (3, 20), 0.004


class NADEImputer(OneToOneFeatureMixin, TransformerMixin, DensityTask):  # type: ignore[misc]
    """Fill each blank with its likeliest label or median number, given the rest of its row.

    It learns from incomplete rows, of any mixture of labels, numbers and dates. Fills are exact
    or estimated as `NADE.impute` says. For multiple imputation, use `fit_sample`.

    Parameters
    ----------
    nade : NADE or NADEEnsemble, optional
        The model and its settings, such as ``NADE(kinds={"zip": "categorical"})``. A copy is
        fitted, with missing="unobserved". One in a FrozenEstimator is used as it is. The default
        stops after about 700,000 rows, or 3 epochs if that is more. ``NADE()`` trains to the end.
    columns : list of names or positions, optional
        The columns to fill. By default all are, with a warning for one that is mostly blank.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, in place of the model's own seed. It seeds `fit_sample` too.
        `transform` is always repeatable.

    Attributes
    ----------
    nade_ : NADE or NADEEnsemble
        The fitted model, which also gives random fills and intervals.
    n_features_in_, feature_names_in_ : as for `NADE`

    Examples
    --------
    >>> from nadekit import NADEImputer
    >>> rows = [["FR", "Paris"], ["DE", "Berlin"], ["FR", None]] * 100
    >>> NADEImputer(random_state=0).fit(rows).transform([["DE", None]]).tolist()
    [['DE', 'Berlin']]
    """

    def __init__(
        self,
        nade: Any = None,
        *,
        columns: Sequence[str | int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.nade = nade
        self.columns = columns
        self.random_state = random_state

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn the distribution of X's rows, taking each blank to hide a value. y is ignored."""
        self._fit(X)
        return self

    def fit_sample(self, X: TableLike, *, n_draws: int = 20) -> list[TableLike]:
        """Fit to X, and return copies of it with random fills, for multiple imputation.

        Each copy is filled by a model that trained further on its own bootstrap of the rows, so
        the copies carry the uncertainty of the fit too. Analyse each, and combine the results with
        `pool`. Here numbers="auto" means "mixture", which biases a regression less.
        A frozen `nade` is not changed, and should have been fitted to X.
        """
        check_number("n_draws", n_draws, 1, whole=True)
        self._fit(X, **self._smooth_numbers)
        rng = generator(self.random_state)
        return [bootstrap_fill(self.nade_, X, self.columns, rng) for _ in range(n_draws)]

    def transform(self, X: TableLike) -> TableLike:
        """A copy of X, in its own container, with the blanks filled.

        A column that the model leaves out, such as an ID, passes through with its blanks.
        """
        check_is_fitted(self)
        # Later steps, and `set_output`, know the columns by their positions alone.
        schema, table = internal.schema_of(self.nade_), Table(X)
        if not schema.is_named or table.frame is None:
            schema.locate(table, type(self).__name__)
        elif table.names != schema.names:
            raise InputError(
                f"X has the columns {listing(table.names, 20)}, and the imputer was fitted on "
                f"{listing(schema.names, 20)}. Give it those, in that order."
            )
        filled = self.nade_.impute(X, columns=self.columns)
        # scikit-learn would convert another library's frame through NumPy, and lose its dtypes.
        own = getattr(self, "_sklearn_output_config", {})
        wanted = own.get("transform", get_config()["transform_output"])
        if table.frame is None or wanted in ("default", table.container["library"]):
            return filled
        return containers.converted(Table(filled), wanted)

    def _fit(self, X: TableLike, **settings: Any) -> None:
        self._forget()
        n_rows, default = Table(X).n_rows, NADE()
        n_epochs = max(math.ceil(_ROWS_TO_SEE / n_rows), _FEWEST_EPOCHS)
        default.max_epochs = min(n_epochs, default.max_epochs)
        default.validation_fraction = min(
            _MOST_ROWS_TO_VALIDATE / n_rows, default.validation_fraction
        )
        self._adopt(self._fitted_nade(X, default, missing="unobserved", **settings))


def bootstrap_fill(
    nade: Any, X: TableLike, columns: Sequence[str | int] | None, rng: np.random.Generator
) -> TableLike:
    """X with random fills, from a copy of `nade` that trained on a Bayesian bootstrap of X."""
    weights, seed = rng.exponential(size=Table(X).n_rows), int(rng.integers(2**32))
    if isinstance(nade, NADE):
        # The penalty that helps predictions would shrink every relation among the fills.
        model = deepcopy(nade).set_params(random_state=seed, l1=0.0, verbose=0)
        if model.learning_rate == "auto":
            model.learning_rate = _BOOTSTRAP_RATE
        n_epochs = np.clip(_BOOTSTRAP_ROWS_TO_SEE // len(weights), *_BOOTSTRAP_EPOCHS)
        for _ in range(n_epochs):
            model.partial_fit(X, sample_weight=weights)
    else:  # An ensemble cannot train further.
        model = clone(nade).set_params(random_state=seed).fit(X, sample_weight=weights)
    return model.impute(X, columns=columns, n_draws=1, random_state=rng)[0]
