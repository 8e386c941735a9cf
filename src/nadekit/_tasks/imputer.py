"""Fill blanks, as a pipeline step."""

import math
from collections.abc import Sequence
from typing import Any, Self

from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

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


class NADEImputer(OneToOneFeatureMixin, TransformerMixin, DensityTask):  # type: ignore[misc]
    """Fill each blank with its likeliest label or median number, given the rest of its row.

    It learns from incomplete rows, of any mixture of labels, numbers and dates. Fills are exact
    or estimated as `NADE.impute` says. For random draws, use ``nade_.impute(X, n_draws=5)``.

    Parameters
    ----------
    nade : NADE or NADEEnsemble, optional
        The model and its settings, such as ``NADE(kinds={"zip": "categorical"})``. A copy is
        fitted, with missing="unobserved". One in a FrozenEstimator is used as it is. The default
        stops after about 700,000 rows, or 3 epochs if that is more. ``NADE()`` trains to the end.
    columns : list of names or positions, optional
        The columns to fill. By default all are, with a warning for one that is mostly blank.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, in place of the model's own seed. `transform` is always repeatable.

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
        self._forget()
        n_rows, default = Table(X).n_rows, NADE()
        n_epochs = max(math.ceil(_ROWS_TO_SEE / n_rows), _FEWEST_EPOCHS)
        default.max_epochs = min(n_epochs, default.max_epochs)
        default.validation_fraction = min(
            _MOST_ROWS_TO_VALIDATE / n_rows, default.validation_fraction
        )
        self._adopt(self._fitted_nade(X, default, missing="unobserved"))
        return self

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
