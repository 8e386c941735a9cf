"""The public queries of a fitted model. Commands use them without importing scikit-learn."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nadekit._checks import check_number, checked_weights, generator
from nadekit._errors import DataWarning, RowCount, warn
from nadekit._frames.patching import patched
from nadekit._frames.table import Table
from nadekit._inference.conditional import Conditional
from nadekit._inference.explain import cell_scores, findings_frame, least_expected_cells
from nadekit._inference.impute import imputer_of, is_mostly_blank
from nadekit._inference.sampling import Sampler
from nadekit._inference.score import column_terms, score
from nadekit._model import FittedModel
from nadekit._networks.devices import find_device
from nadekit._rows import Rows
from nadekit._schema.schema import Schema
from nadekit._threads import thread_count
from nadekit._typing import Float64, Seed, TableLike


class RowQueries:
    """Scores and samples of whole rows. A subclass supplies `_score_rows` and `_sample_rows`."""

    n_jobs: int | None
    _schema: Schema
    _check_fitted: Callable[[], None]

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
        self._check_fitted()
        check_number("n", n, 0, whole=True)
        rows = self._sample_rows(n, generator(random_state))
        return self._schema.decode(rows.codes, rows.values)

    @property
    def score_is_exact_(self) -> bool:
        """Whether the scores of complete rows are exact, and not estimates."""
        self._check_fitted()
        return self._score_is_exact()

    def _score_rows(self, rows: Rows) -> Float64:
        raise NotImplementedError

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        raise NotImplementedError

    def _score_is_exact(self) -> bool:
        return True

    @property
    def _name(self) -> str:
        return type(self).__name__

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    def _encode(self, X: TableLike) -> Rows:
        self._check_fitted()
        return self._schema.encode(Table(X), self._name)


class CellQueries(RowQueries):
    """The queries of a `FittedModel`."""

    _model: FittedModel

    def score_columns(self, X: TableLike) -> Float64:
        """Each column's share of `score_samples`, in nats.

        With one order, these are the exact chain-rule terms, log p(cell | cells before it). A
        mixture of orders has no chain rule, so there they are an attribution: the orders' terms
        under each row's posterior weights, with the remainder spread evenly. An unobserved or
        ignored cell gets 0, and what summing it out changes is spread evenly too.

        Returns
        -------
        array of shape (n_rows, n_columns), in the training columns' order
        """
        rows = self._encode(X)
        return self._schema.with_ignored(column_terms(self._model, rows, self._n_threads))

    def score_cells(self, X: TableLike) -> Float64:
        """log p(cell | every other cell of its row), in nats.

        It is exact, with quadrature in numeric columns, unless the row has unobserved cells of
        too many joint states. An unobserved or ignored cell gets 0.

        Returns
        -------
        array of shape (n_rows, n_columns), in the training columns' order
        """
        rows = self._encode(X)
        return self._schema.with_ignored(cell_scores(self._model, rows, self._n_threads))

    def conditional(self, X: TableLike, column: str | int) -> Conditional:
        """The distribution of one column in each row, given the row's other cells.

        What X holds in that column is not read. X may also be a dict from column to a value or
        a list of values, and any column that a dict or a frame lacks is unknown. The answer is
        exact, with quadrature in numeric columns, unless other cells are unobserved and have too
        many joint states; the result's `is_exact` says which.

        Returns
        -------
        An object with `log_prob(values)` and `sample(n=None, random_state=None)`. It has
        `categories` and `probabilities` for labels, and `mean()` and `quantile(q)` for numbers.
        """
        self._check_fitted()
        index = self._schema.index_of(column, "conditional")
        rows = self._schema.encode_others(X, index, self._name)
        return Conditional(self._model, rows, index, self._n_threads)

    def impute(
        self,
        X: TableLike,
        *,
        columns: Sequence[str | int] | None = None,
        n_draws: int | None = None,
        random_state: Seed = None,
    ) -> TableLike:
        """Fill the blanks of `columns`, or of every modelled column. All else is left as it is.

        Each blank gets its own likeliest label or median number, given the row's observed cells.
        With `n_draws`, a row's blanks are drawn together, so they also agree with each other.
        The answer is exact, with quadrature in numeric columns, where a row's blanks have few
        joint states. Otherwise it is an estimate, with an EstimateWarning if that is poor.
        Without `columns`, a column that is mostly blank gets a DataWarning.

        Returns
        -------
        A copy of X, in its own container; with `n_draws`, a list of them.
        """
        self._check_fitted()
        check_number("n_draws", n_draws, 1, whole=True, also=(None,))
        table, schema = Table(X), self._schema
        rng = None if n_draws is None else generator(random_state)
        rows = schema.encode(table, self._name, filling=True)
        names = [columns] if isinstance(columns, str | int) else columns
        every = range(len(schema.modelled))
        chosen = every if names is None else [schema.index_of(it, "columns") for it in names]
        filler = imputer_of(self._model)
        patches, diagnostics = filler.patches(rows, chosen, n_draws or 1, rng, self._n_threads)
        for index, (filled, _) in patches[0].items():
            if columns is None and is_mostly_blank(len(filled), len(rows)):
                note = f"column {schema.modelled[index].name!r} is mostly blank, and is filled in "
                remedy = "If a blank there means that there is nothing to say, list the others in"
                warn(DataWarning(note, RowCount(len(filled), len(rows)), f". {remedy} columns."))
        diagnostics.warn_if_poor(n_draws or 0)
        positions = schema.locate(table)
        copies = [
            patched(X, table, {positions[index]: patch for index, patch in each.items()})
            for each in patches
        ]
        return copies[0] if n_draws is None else copies

    def sample(
        self,
        n: int = 1,
        *,
        given: Mapping[Any, Any] | TableLike | None = None,
        where: str | None = None,
        random_state: Seed = None,
    ) -> TableLike:
        """Draw `n` new rows, in the training data's container and dtypes.

        Numbers stay within the training bounds, and only labels seen in training are drawn.
        Under `given` or a rare `where`, draws may follow an estimate, with an EstimateWarning if
        that is poor.

        Parameters
        ----------
        n : int
        given : dict or data frame, optional
            Values that every row shall have, by column. A frame gets one sample for each of its
            rows, and needs no `n`.
        where : str, optional
            An SQL condition that every row shall meet, such as ``"age > 60 AND sex = 'F'"``.
        random_state : int, Generator or RandomState, optional
            Seeds this call alone. With None, each call gives other rows.
        """
        self._check_fitted()
        check_number("n", n, 0, whole=True)
        if where is None and (given is None or (isinstance(given, Mapping) and not given)):
            return super().sample(n, random_state=random_state)
        sampler = Sampler(self._model, given, where, generator(random_state), self._n_threads)
        return sampler.table(sampler.sample(n))

    def probability(self, where: str, *, given: Mapping[Any, Any] | None = None) -> float:
        """The probability that a sampled row meets an SQL condition, given some of its values.

        It is exact where the columns have few joint states. Otherwise it is a repeatable
        estimate, with an EstimateWarning that gives its standard error.
        """
        self._check_fitted()
        rng = generator(self._model.seed)
        return Sampler(self._model, given, where or "", rng, self._n_threads).query.probability()

    def explain(self, X: TableLike, *, top: int = 3) -> TableLike:
        """Each row's least expected cells, given all its other cells.

        Cells are ranked by the probability of an outcome no more likely than the one seen, which
        has no units. It is exact or estimated as `score_cells` is. A cell that has its expected
        value is never listed. With more than 3 * (`top` + 20) columns, a model that reads any
        order judges only the `top` + 20 cells that a quick estimate picks, and may miss one.

        Returns
        -------
        A frame of X's library, or of Polars for an array, with up to `top` lines for each row:
        `row` (from 0), `rank` (from 1), `column`, `value`, `probability`, `expected` (the
        likeliest label or the median) and `expected_probability`. A real number has no
        probability of its own, so it gets that of a value no more likely.
        """
        self._check_fitted()
        check_number("top", top, 1, whole=True)
        table = Table(X)
        rows = self._schema.encode(table, self._name)
        findings = least_expected_cells(self._model, rows, top, self._n_threads)
        return findings_frame(findings, self._schema, table)

    def _score_rows(self, rows: Rows) -> Float64:
        device = find_device(getattr(self, "device", "cpu"))
        return score(self._model, rows, self._n_threads, device)

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        return self._model.mixture.sample(n, rng, self._model.support, self._n_threads)
