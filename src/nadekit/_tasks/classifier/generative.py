"""Classification by Bayes' rule, from a NADE that models the label as its first column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from nadekit._data.memory import EncodedSource
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._rows import Rows
from nadekit._schema.columns.categorical import CategoricalColumn
from nadekit._schema.schema import Schema
from nadekit._threads import thread_count
from nadekit._typing import Array, Float64, Indices

# Fitting costs the square of the columns, and predicting costs one scoring for each class.
MOST_COLUMNS, MOST_CLASSES = 500, 50
# It never outvotes the networks: a few validation rows cannot justify that.
_SHARES = np.linspace(0, 0.5, 6)
_ROW_VISITS = 300_000


@dataclass(frozen=True)
class GenerativeVote:
    """p(class | row) from the exact p(class, row), and the share of the vote that it has."""

    nade: NADE
    share: float = 0.0

    @classmethod
    def fit(
        cls,
        classifier: Any,
        schema: Schema,
        train: tuple[Rows, Indices],
        valid: tuple[Rows, Indices],
        rng: np.random.Generator,
    ) -> "GenerativeVote":
        """Fit a NADE to rows that `schema` encoded, each beside its class."""
        nade = NADE(
            n_hidden=min(classifier.n_hidden, 256),
            n_layers=1,
            activation="sigmoid",
            direct=True,  # The direct weights from the label are naive Bayes.
            order="natural",
            learning_rate=0.01,
            weight_decay=0.02,
            l1=0.5,
            batch_size=32 if len(train[0]) < 10_000 else 64,
            max_epochs=min(max(_ROW_VISITS // len(train[0]), 2), classifier.max_epochs),
            patience=3,
            n_jobs=classifier.n_jobs,
            verbose=classifier.verbose,
        )
        label = CategoricalColumn("class", "integer", labels=list(range(len(classifier.classes_))))
        schema = replace(schema, columns=[label, *schema.columns])
        internal.fit_source(nade, EncodedSource(schema, _labelled(*train), _labelled(*valid)), rng)
        return cls(nade)

    def log_probabilities(self, rows: Rows) -> Float64:
        mixture, n_threads = internal.model_of(self.nade).mixture, thread_count(self.nade.n_jobs)
        joint = [
            mixture.score(_labelled(rows, np.full(len(rows), it)), n_threads)
            for it in internal.schema_of(self.nade).columns[0].labels
        ]
        return np.asarray(log_softmax(np.transpose(joint), axis=1))

    def pooled(self, others: Float64, rows: Rows) -> Float64:
        """The log of the weighted mean of its probabilities and exp(`others`)."""
        return _pool(others, self.log_probabilities(rows), self.share)

    def with_best_share(self, others: Float64, rows: Rows, classes: Indices) -> "GenerativeVote":
        """With the share that gives these validation rows the highest likelihood."""
        truth = np.arange(len(rows)), classes
        own = self.log_probabilities(rows)[truth]
        fits = [rows.weights @ _pool(others[truth], own, share) for share in _SHARES]
        return replace(self, share=round(float(_SHARES[np.argmax(fits)]), 2))


def _pool(others: Float64, own: Float64, share: float) -> Float64:
    # A mean and not a product, so that a density's wild tails can move it by `share` at most.
    return np.logaddexp(others + np.log1p(-share), own + np.log(share)) if share else others


def _labelled(rows: Rows, classes: Array) -> Rows:
    """The rows with their classes in front, and weights whose mean is 1."""
    labels, encode = classes.astype(np.int16)[:, None], rows.encode
    if sparse.issparse(rows.codes):
        codes = sparse.hstack([sparse.csr_array(labels), rows.codes], "csr")
    else:
        codes = np.hstack([labels, rows.codes])

    def encode_labelled(dense: Array) -> tuple[Array, Float64]:
        assert encode is not None
        own, values = encode(dense[:, 1:])
        return np.hstack([dense[:, :1].astype(np.int16), own]), values

    weights = rows.weights / rows.weights.mean()
    return Rows(codes, rows.values, weights, encode and encode_labelled)
