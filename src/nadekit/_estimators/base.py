"""The base of every density model: input checks, the held-out split, scores, samples, saving."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, checked_weights, generator
from nadekit._data.shards import ShardedTrainingSet
from nadekit._data.split import hold_out
from nadekit._errors import CellError, InputError, naming
from nadekit._estimators.saving import SavedEstimator
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import Schema
from nadekit._threads import thread_count
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.loop import History
from nadekit._typing import Float64, Seed, TableLike


class DensityModel(DensityMixin, SavedEstimator):  # type: ignore[misc]
    """A distribution over a table's rows.

    A subclass stores its settings, among them `random_state`, `n_jobs` and `verbose`, and
    supplies `_check_settings`, `_fit`, `_score_rows` and `_sample_rows`. It extends `_export` and
    `_restore`. It takes complete binary data unless it overrides `_column_rules`.

    `_fit` sets `n_parameters_` before it trains and adds to `history_` as it goes, keeping the
    best model so far in place: after Ctrl-C, a model with any history counts as fitted.
    """

    random_state: Seed
    n_jobs: int | None
    verbose: int
    n_parameters_: int
    history_: History
    _private: ClassVar[tuple[str, ...]] = ("_schema",)
    # Whether `_fit` uses a `_checkpoint`, which the command sets.
    _resumable: ClassVar[bool] = False
    _checkpoint: Checkpoint | None = None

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
        with self._fitting():
            train, rng = self._start(X, sample_weight), generator(self.random_state)
            if X_val is not None:
                valid = self._encode_validation(X_val, sample_weight_val)
            elif sample_weight_val is not None:
                raise InputError("sample_weight_val was given without X_val. Give both or neither.")
            else:
                train, valid = hold_out(train, self._share_to_hold_out, rng)
            if self._checkpoint:
                self._expect_data(self._checkpoint, train.fingerprint(), valid)
            self._fit(train, valid, rng)
        return self

    def score_samples(self, X: TableLike) -> Float64:
        """The log probability of each row, in nats; a log density where a column is real.

        It is exact if `score_is_exact_`. Unobserved cells are summed out: exactly where they have
        few joint states, and otherwise by a repeatable estimate, with an EstimateWarning.

        Returns
        -------
        array of shape (n_rows,)
        """
        return self._score_rows(self._encode(X))

    def score(self, X: TableLike, y: object = None, *, sample_weight: Any = None) -> float:
        """The mean of `score_samples`, in nats a row. Higher is better."""
        rows = self._encode(X)
        rows = rows.weighted(checked_weights(sample_weight, len(rows)))
        return float(np.average(self._score_rows(rows), weights=rows.weights))

    def sample(self, n: int = 1, *, random_state: Seed = None) -> TableLike:
        """Draw `n` new rows, in the training data's container and dtypes.

        `random_state` seeds this call alone; with None, each call gives other rows.
        """
        check_is_fitted(self)
        check_number("n", n, 0, whole=True)
        rows = self._sample_rows(n, generator(random_state))
        return self._schema.decode(rows.codes, rows.values)

    @property
    def score_is_exact_(self) -> bool:
        """Whether the scores of complete rows are exact, and not estimates."""
        check_is_fitted(self)
        return self._score_is_exact()

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _fit(self, train: Rows, valid: Rows, rng: np.random.Generator) -> None:
        """The weights of each set of rows have a mean of 1."""
        raise NotImplementedError

    def _score_rows(self, rows: Rows) -> Float64:
        raise NotImplementedError

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        """See `Rows.of`."""
        raise NotImplementedError

    def _score_is_exact(self) -> bool:
        return True

    def _fit_supply(
        self, supply: ShardedTrainingSet, valid: Rows, rng: np.random.Generator
    ) -> None:
        """As `_fit`. A model that `_streams` overrides this."""
        self._fit(supply.gathered(), valid, rng)

    @property
    def _streams(self) -> bool:
        return False

    @property
    def _column_rules(self) -> tuple[Kinds, str]:
        """The schema's `kinds` and `missing`."""
        return "binary", "refuse"

    @property
    def _share_to_hold_out(self) -> float:
        return getattr(self, "validation_fraction", 0.1)

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Start afresh. After a failure, keep nothing but what Ctrl-C left."""
        self._forget()
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, KeyboardInterrupt) and getattr(self, "history_", None)):
                self._forget()
            raise

    def _check_all_settings(self) -> None:
        check_number("n_jobs", self.n_jobs, whole=True, also=(None,))
        if self.n_jobs == 0:
            raise InputError("n_jobs must not be 0. Use None for every core, or 1 for one.")
        self._check_settings()

    def _start(self, X: TableLike, sample_weight: Any) -> Rows:
        """Check the settings, learn the columns, and encode the training rows."""
        self._check_all_settings()
        table = Table(X)
        weights = checked_weights(sample_weight, table.n_rows)
        self._adopt(Schema.fit(table, *self._column_rules, weights))
        self.history_ = []
        return self._encode_table(table).weighted(weights)

    def _fit_dealt(self, supply: ShardedTrainingSet, valid: Rows, rng: np.random.Generator) -> None:
        """The rest of `fit`, once the schema is adopted and the rows are in shards."""
        self.history_ = []
        if self._checkpoint:
            self._expect_data(self._checkpoint, supply.census.fingerprint, valid)
        self._fit_supply(supply, valid, rng)

    def _expect_data(self, checkpoint: Checkpoint, of_training_rows: str, valid: Rows) -> None:
        described = f"{self._schema.to_dict()} {of_training_rows} {valid.fingerprint()}"
        checkpoint.expect_data(hashlib.sha256(described.encode()).hexdigest())

    def _adopt(self, schema: Schema) -> None:
        self._schema = schema
        self.kinds_ = {column.name: column.kind for column in schema.columns}
        self.n_features_in_ = len(schema.columns)
        if schema.is_named and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)

    def _encode(self, X: TableLike) -> Rows:
        check_is_fitted(self)
        return self._encode_table(Table(X))

    def _encode_table(self, table: Table) -> Rows:
        name = type(self).__name__
        try:
            return self._schema.encode(table, name)
        except CellError as error:
            if self._schema.missing != "refuse" or "kinds=" not in error.problem:
                raise
            fault = error.problem.rpartition(" Correct it")[0]
            remedy = f"{name} takes only 0 and 1: recode the column, or use NADE."
            raise CellError(error.row, error.column, f"{fault} {remedy}") from None

    def _encode_validation(self, X_val: TableLike, weights: Any) -> Rows:
        with naming("X_val"):
            rows = self._encode(X_val)
        return rows.weighted(checked_weights(weights, len(rows), "sample_weight_val"))

    def _export(self) -> dict[str, Any]:
        # JSON has no NaN, which a history may hold for a figure that is not known.
        history = [
            {name: value if math.isfinite(value) else None for name, value in record.items()}
            for record in self.history_
        ]
        schema = self._schema.to_dict()
        return {"schema": schema, "history": history, "n_parameters": self.n_parameters_}

    def _restore(self, state: dict[str, Any]) -> None:
        self._adopt(Schema.from_dict(state["schema"]))
        self.n_parameters_ = state["n_parameters"]
        self.history_ = [
            {name: math.nan if value is None else value for name, value in record.items()}
            for record in state["history"]
        ]


def schema_of(estimator: DensityModel) -> Schema:
    """The columns of a fitted estimator."""
    check_is_fitted(estimator)
    return estimator._schema


def encode_rows(estimator: DensityModel, X: TableLike) -> Rows:
    """X, encoded as the estimator's own methods encode it."""
    return estimator._encode(X)
