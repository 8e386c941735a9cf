"""DocNADE: a topic model of word counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, checked_arrays, generator
from nadekit._data.base import TrainingSet
from nadekit._data.memory import TableSource
from nadekit._errors import InputError, near_matches
from nadekit._estimators.epochs import GradientModel
from nadekit._frames.table import Table
from nadekit._networks.documents.network import DocumentNetwork, log_n_orders
from nadekit._networks.documents.objective import DocumentLikelihood
from nadekit._networks.documents.tree import clustered_leaves
from nadekit._rows import Rows
from nadekit._schema.schema import ColumnRules
from nadekit._schema.vocabulary import MAX_LENGTH
from nadekit._tasks.classifier.labels import checked_labels, class_codes
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty
from nadekit._typing import Array, Float64, Seed, TableLike

# By weight alone a topic's first words are rare names, and with a power of 0.5 they are stop words.
_FREQUENCY_POWER = 0.25


@dataclass(kw_only=True, eq=False, repr=False)
class DocNADE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GradientModel):  # type: ignore[misc]
    """A topic model of word counts, such as `CountVectorizer` gives. With labels, SupDocNADE.

    A document's words are read in a random order, and each is predicted from those before it,
    through one hidden unit for each topic. The words are the leaves of a binary tree, so each
    costs time in proportion to the logarithm of the vocabulary's size. X is never made dense.

    Parameters
    ----------
    n_components : int
        Topics: the hidden units, and the columns of `transform`.
    n_orders : int
        The orders of a document's words over which its score is averaged.
    label_weight : float
        With labels, the number of words that a label counts as in the loss.
    weight_decay : float
        Each step shrinks the weights by this share of the learning rate.
    learning_rate, batch_size, max_epochs, patience : as for `FVSBN`
    validation_fraction, random_state, verbose : as for `NADE`
    n_jobs : int, optional
        Threads for scoring. Training steps run on one. Results do not depend on it.

    Attributes
    ----------
    components_ : array of shape (n_components, n_words)
        What one occurrence of each word adds to each topic's input.
    classes_ : array
        Only if `fit` was given labels.
    history_ : list of dict
        As for `NADE`, from one order of each document. With labels, the losses include theirs.
    score_is_exact_ : bool
        False, since all but the shortest documents' scores are estimates.
    n_parameters_, n_features_in_ : int

    References
    ----------
    Larochelle and Lauly, "A Neural Autoregressive Topic Model", NIPS 2012. Zheng, Zhang and
    Larochelle, "Topic Modeling of Multimodal Data: an Autoregressive Approach", CVPR 2014.

    Examples
    --------
    >>> from nadekit import DocNADE
    >>> counts, labels = [[3, 2, 0, 0], [0, 0, 1, 4]] * 200, ["sport", "art"] * 200
    >>> model = DocNADE(n_components=4, random_state=0).fit(counts, labels)
    >>> model.predict([[0, 0, 2, 2]]).tolist()
    ['art']
    """

    _private: ClassVar[tuple[str, ...]] = ("_network", "_corpus")
    _resumable = True

    n_components: int = field(default=50, kw_only=False)
    n_orders: int = 8
    label_weight: float = 100.0
    weight_decay: float = 0.1
    learning_rate: float = 0.005
    patience: int | None = 2

    def fit(
        self,
        X: TableLike,
        y: Any = None,
        *,
        X_val: TableLike | None = None,
        y_val: Any = None,
        sample_weight: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Learn the topics of the documents in X and, given `y`, their classes.

        Ctrl-C leaves the best model so far in place, and raises KeyboardInterrupt as usual.

        Parameters
        ----------
        X : sparse matrix, array or data frame of shape (n_documents, n_words)
            Whole numbers from 0.
        y : array of shape (n_documents,), optional
        X_val, y_val : like X and y, optional
            Documents that decide when to stop. Without them, a tenth of X is held out.
        sample_weight, sample_weight_val : arrays of shape (n_documents,), optional
        """
        if (y_val is not None) != (y is not None and X_val is not None):
            raise InputError("y_val is needed if both y and X_val are given, and only then.")
        data = (self._name, X, sample_weight, X_val, sample_weight_val)
        self._fit_source(
            TableSource(*data) if y is None else _LabelledSource(*data, y, y_val, self)
        )
        return self

    def score_samples(self, X: TableLike) -> Float64:
        """log p(each document's counts | its length), in nats. An empty document gets 0.

        That probability is a sum over the distinct orders of the words. It is exact if there are
        at most `n_orders` of them. Otherwise it is a repeatable estimate from that many random
        orders, which is unbiased as a probability, and so on average too low as a logarithm.

        Returns
        -------
        array of shape (n_documents,)
        """
        return super().score_samples(X)

    def perplexity(self, X: TableLike) -> float:
        """The perplexity of a word: exp(-log p(the words, in any one order) / their number).

        Both are totals over X, as for scikit-learn's LDA. It is estimated as `score_samples` is.
        """
        counts = self._encode(X).codes
        _check_has_words(counts, "X")
        return float(np.exp(-self._mean_over_orders(counts).sum() / counts.sum()))

    def transform(self, X: TableLike) -> Float64:
        """Each document's features: its topics' activations, each between 0 and 1."""
        counts = self._encode(X).codes
        return self._network.features(counts).astype(float)

    def predict_proba(self, X: TableLike) -> Float64:
        """The probability of each of `classes_`, if `fit` was given labels."""
        counts = self._encode(X).codes
        if not self._network.n_classes:
            raise InputError("this DocNADE was fitted without labels. Use fit(X, y) to predict.")
        return np.exp(self._network.class_log_prob(self._network.features(counts)))

    def predict(self, X: TableLike) -> Array:
        """Each document's likeliest class, if `fit` was given labels."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def sample(
        self, n: int = 1, *, length: int | None = None, random_state: Seed = None
    ) -> TableLike:
        """Draw the counts of `n` new documents, exactly, in the training data's container.

        Each has `length` words, or else as many as a random training document.
        """
        check_is_fitted(self)
        check_number("n", n, 0, whole=True)
        check_number("length", length, 0, MAX_LENGTH, whole=True, also=(None,))
        rng, weights = generator(random_state), self._corpus["length_weights"]
        usual = rng.choice(self._corpus["lengths"].astype(int), n, p=weights / weights.sum())
        rows = Rows.of(self._network.sample(usual if length is None else np.full(n, length), rng))
        return self._schema.decode(rows.codes, rows.values)

    def topic_words(
        self, n: int = 10, *, vocabulary: Sequence[Any] | None = None
    ) -> list[list[Any]]:
        """For each topic, the `n` words that raise it most, with rare words discounted.

        `vocabulary` names the columns, as a vectoriser's `get_feature_names_out()` does. Without
        it, words are a frame's column names or a matrix's column numbers.
        """
        words = self._words(n, vocabulary)
        strengths = self.components_ * self._corpus["word_totals"] ** _FREQUENCY_POWER
        return [[words[it] for it in np.argsort(-topic, stable=True)[:n]] for topic in strengths]

    def similar_words(
        self, word: Any, n: int = 10, *, vocabulary: Sequence[Any] | None = None
    ) -> list[Any]:
        """The `n` words whose weights have the greatest cosine with this word's, nearest first.

        Words are named as for `topic_words`.
        """
        words = self._words(n, vocabulary)
        if word not in words:
            hint = near_matches(word, words)
            if isinstance(word, str) and not isinstance(words[0], str):
                hint = "To name the columns, give vocabulary=vectorizer.get_feature_names_out()."
            raise InputError(f"there is no word {word!r}. {hint}")
        own, vectors = words.index(word), normalize(self.components_.T)
        is_seen = self._corpus["word_totals"] > 0
        if not is_seen[own]:
            raise InputError(f"no training document has the word {word!r}. Choose another.")
        ranked = np.argsort(-vectors @ vectors[own], stable=True)
        return [words[it] for it in ranked[is_seen[ranked] & (ranked != own)][:n]]

    @property
    def components_(self) -> Float64:
        check_is_fitted(self)
        return self._network.weights()["W"].T.astype(float)

    @property
    def _n_features_out(self) -> int:
        return self._network.n_hidden

    @property
    def _column_rules(self) -> ColumnRules:
        return ColumnRules(None, "refuse", "counts")

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_components", self.n_components, 1, whole=True)
        check_number("n_orders", self.n_orders, 1, 1_000_000, whole=True)
        check_number("label_weight", self.label_weight, 0, above=True)
        check_number("weight_decay", self.weight_decay, 0)

    def _fit(
        self,
        train: TrainingSet,
        valid: Rows,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None,
    ) -> None:
        rows = train.gathered()
        _check_has_words(rows.codes, "the training data")
        _check_has_words(valid.codes, "the validation data")
        lengths, which = np.unique(rows.codes.sum(axis=1), return_inverse=True)
        self._corpus = {"lengths": lengths, "length_weights": np.bincount(which, rows.weights)}
        self._corpus["word_totals"] = rows.weights @ rows.codes

        leaves, n_classes = clustered_leaves(rows.codes, rng), len(getattr(self, "classes_", ()))
        self._network = network = DocumentNetwork(leaves, int(self.n_components), n_classes)
        network.initialise(self._corpus["word_totals"], rng)
        self.n_parameters_ = network.n_parameters
        segments = network.layout.segments(dict.fromkeys("WV", Penalty(self.weight_decay)))
        optimizer = Optimizer(network.parameters, segments, learning_rate=self.learning_rate)
        objective = DocumentLikelihood(network, rows, valid, self.label_weight, self._n_threads)
        self._train(objective, optimizer, self.max_epochs, rng, checkpoint)

    def _encode(self, X: TableLike) -> Rows:
        check_is_fitted(self)
        return self._schema.encode(Table(X, any_width=True), self._name)

    def _score_rows(self, rows: Rows) -> Float64:
        return self._mean_over_orders(rows.codes) + log_n_orders(rows.codes)

    def _score_is_exact(self) -> bool:
        return False

    def _mean_over_orders(self, counts: Any) -> Float64:
        self._check_settings()
        return self._network.score(counts, self.n_orders, self._n_threads)

    def _words(self, n: int, vocabulary: Sequence[Any] | None) -> list[Any]:
        check_is_fitted(self)
        check_number("n", n, 1, whole=True)
        if vocabulary is None:
            return self._schema.names
        if np.shape(vocabulary) != (self.n_features_in_,):
            raise InputError(
                f"vocabulary must list the {self.n_features_in_:,} words in the columns' order, "
                "as vectorizer.get_feature_names_out() does."
            )
        return list(np.asarray(vocabulary).tolist())

    def _export(self) -> dict[str, Any]:
        state = {"network": self._network.to_dict(), "corpus": self._corpus}
        if self._network.n_classes:
            state["classes"] = {"labels": self.classes_.tolist(), "dtype": self.classes_.dtype.str}
        return super()._export() | state

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._network = DocumentNetwork.from_dict(state["network"])
        if "classes" in state:
            self.classes_ = np.array(state["classes"]["labels"], state["classes"]["dtype"])
        by_length = dict.fromkeys(["lengths", "length_weights"], (len(state["corpus"]["lengths"]),))
        shapes = by_length | {"word_totals": (self.n_features_in_,)}
        self._corpus = checked_arrays(state["corpus"], shapes, float)
        sizes = self.n_features_in_, len(getattr(self, "classes_", ()))
        if sizes != (len(self._network.tree.leaves), self._network.n_classes):
            raise ValueError("its weights do not match its words and classes")
        if not all(it.min() >= 0 for it in self._corpus.values()):
            raise ValueError("its lengths and totals must not be negative")


@dataclass
class _LabelledSource(TableSource):
    """Its rows' `values` are their classes' codes. It gives `model` its `classes_`."""

    y: Any = None
    y_val: Any = None
    model: Any = None

    def labelled(self, rows: Rows, *, validation: bool) -> Rows:
        if validation:
            codes = class_codes(checked_labels(self.y_val, len(rows), "y_val"), self.model.classes_)
        else:
            self.model.classes_, codes = np.unique(
                checked_labels(self.y, len(rows)), return_inverse=True
            )
        return Rows.of(rows.codes, codes[:, None].astype(float))


def _check_has_words(counts: Any, name: str) -> None:
    if not counts.nnz:
        raise InputError(f"every document in {name} is empty. Give some that have words.")
