"""The base of every density model: input checks, the held-out split, scores, samples, saving."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import Tags

from nadekit._checks import check_number, generator
from nadekit._data.base import DataSource, Split, TrainingSet
from nadekit._data.memory import TableSource
from nadekit._errors import InputError
from nadekit._estimators.queries import RowQueries
from nadekit._estimators.saving import SavedEstimator
from nadekit._rows import Rows
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._schema.vocabulary import schema_type
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.loop import History
from nadekit._typing import Seed, TableLike


class DensityModel(RowQueries, DensityMixin, SavedEstimator):  # type: ignore[misc]
    """A distribution over a table's rows.

    A subclass stores its settings, among them `random_state`, `n_jobs` and `verbose`. It supplies
    `_check_settings`, `_score_rows`, `_sample_rows`, and `_fit_rows` or `_fit`; and it extends
    `_export` and `_restore`. It takes complete binary data unless it overrides `_column_rules`.

    Fitting sets `n_parameters_` before it trains, adds to `history_` as it goes, and keeps the
    best model so far in place: after Ctrl-C, a model with any history counts as fitted.
    """

    random_state: Seed
    verbose: int
    n_parameters_: int
    history_: History
    _private: ClassVar[tuple[str, ...]] = ("_schema",)
    _resumable: ClassVar[bool] = False  # Whether `_fit` uses its checkpoint.

    def fit(
        self,
        X: TableLike,
        y: object = None,
        *,
        X_val: TableLike | None = None,
        sample_weight: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Learn the distribution of the rows of X.

        Ctrl-C leaves the best model so far in place, and raises KeyboardInterrupt as usual.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored
        X_val : like X, optional
            Rows that decide when to stop. Without them, a tenth of X is held out.
        sample_weight, sample_weight_val : arrays of shape (n_rows,), optional
            Relative weights of the rows. A row of weight 0 plays no part.
        """
        self._fit_source(TableSource(self._name, X, sample_weight, X_val, sample_weight_val))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _fit(
        self,
        train: TrainingSet,
        valid: Rows,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._fit_rows(train.gathered(), valid, rng)

    def _fit_rows(self, train: Rows, valid: Rows, rng: np.random.Generator) -> None:
        """Fit to rows in memory. The weights of each set have a mean of 1."""
        raise NotImplementedError

    @property
    def _streams(self) -> bool:
        """Whether `_fit` trains without gathering its rows in memory."""
        return False

    @property
    def _column_rules(self) -> ColumnRules:
        return ColumnRules("binary", "refuse")

    def _fit_source(
        self,
        source: DataSource,
        rng: np.random.Generator | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """The fit procedure, for every model and every source of rows."""
        rng = rng or generator(self.random_state)
        fraction = getattr(self, "validation_fraction", 0.1)
        with self._fitting(source, fraction, rng) as (train, valid):
            if checkpoint:
                described = f"{self._schema.to_dict()} {train.fingerprint()} {valid.fingerprint()}"
                checkpoint.expect_data(hashlib.sha256(described.encode()).hexdigest())
            self._fit(train, valid, rng, checkpoint)

    @contextmanager
    def _fitting(
        self,
        source: DataSource,
        fraction: float,
        rng: np.random.Generator,
        rules: ColumnRules | None = None,
    ) -> Iterator[Split]:
        """Drop any earlier fit, learn the columns, and yield the training and validation rows.

        A failure leaves the estimator unfitted, unless it is Ctrl-C after some training.
        """
        self._forget()
        try:
            self._check_all_settings()
            self._adopt(source.fit_schema(rules or self._column_rules))
            self.history_ = []
            yield source.split(self._schema, fraction, rng)
        except BaseException as error:
            if not (isinstance(error, KeyboardInterrupt) and getattr(self, "history_", None)):
                self._forget()
            raise

    def _check_all_settings(self) -> None:
        check_number("n_jobs", self.n_jobs, whole=True, also=(None,))
        if self.n_jobs == 0:
            raise InputError("n_jobs must not be 0. Use None for every core, or 1 for one.")
        self._check_settings()

    def _adopt(self, schema: Schema) -> None:
        self._schema = schema
        self.kinds_ = {column.name: column.kind for column in schema.columns}
        self._adopt_columns(schema)

    def _export(self) -> dict[str, Any]:
        # JSON has no NaN, which a history may hold for a figure that is not known.
        history = [
            {name: value if math.isfinite(value) else None for name, value in record.items()}
            for record in self.history_
        ]
        schema = self._schema.to_dict()
        return {"schema": schema, "history": history, "n_parameters": self.n_parameters_}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_all_settings()
        self._adopt(schema_type(self._column_rules).from_dict(state["schema"]))
        self.n_parameters_ = state["n_parameters"]
        self.history_ = [
            {name: math.nan if value is None else value for name, value in record.items()}
            for record in state["history"]
        ]
