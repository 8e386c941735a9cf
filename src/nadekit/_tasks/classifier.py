"""A neural-network classifier whose hidden layer starts from a density model."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from nadekit._errors import CellError, InputError
from nadekit._models.comparison_base import checked_arrays
from nadekit._models.nade import NADE
from nadekit._models.network import Architecture
from nadekit._models.rbm import RBM
from nadekit._models.saving import SavedEstimator
from nadekit._models.settings import check_choice, check_number, generator
from nadekit._tables.kinds import Kinds
from nadekit._tables.rows import Rows, checked_weights
from nadekit._tables.schema import Schema
from nadekit._tables.table import Table
from nadekit._tasks import reweighting
from nadekit._tasks.labels import checked_labels, class_codes, held_out
from nadekit._tasks.perceptron import Examples, Layer, Perceptron, Trainer
from nadekit._tasks.pretraining import Inputs, adopt_columns, first_layer, fit_pretrainer, stacked
from nadekit._tasks.reweighting import NO_REWEIGHTING, Reweighting
from nadekit._typing import Array, Float64, Indices, Seed, TableLike

# Pretraining makes about this many row visits, within these numbers of epochs.
_PRETRAINING_ROWS, _PRETRAINING_EPOCHS = 200_000, (2, 20)
_KNOTS = 6


@dataclass(kw_only=True, eq=False, repr=False)
class NADEClassifier(ClassifierMixin, SavedEstimator):  # type: ignore[misc]
    """A neural network whose hidden layer starts from a NADE of the inputs.

    It takes the tables that `NADE` takes, with no preprocessing, and can learn from unlabelled
    rows too. docs/classifier.md has measured errors.

    Parameters
    ----------
    init : "nade", "rbm", "random", or a NADE or RBM, which may be in a FrozenEstimator
        Where the hidden layer starts. An estimator brings its own size, activation and kinds.
        An RBM takes binary data only, and has sigmoid units.
    reweight : bool or dict
        Rescale the NADE's units first, by Wang and Wu's Algorithm 2. The settings are chosen by
        validation error, with "no reweighting" among the candidates. True tries three from the
        paper. A dict gives numbers or lists for the four settings of `ReweightedFeatures`.
    n_hidden : int
    activation : "relu" or "sigmoid"
    n_members : int
        Networks whose probabilities are averaged. They share one pretraining.
    dropout, input_dropout : float
        The shares of hidden units, and of inputs, left out of each training step.
    learning_rate, weight_decay : float
        As for `NADE` with Adam.
    max_epochs : int
    patience : int
        Epochs without gain on the validation rows, and 100 steps at least, before a member stops.
    validation_fraction : float
        The share of each class held out when `fit` gets no `X_val`. Each member holds out
        different rows. If there are none to spare, the training rows validate too.
    kinds : str or dict, optional
        As for `NADE`.
    random_state, n_jobs, verbose : as for `NADE`
        Threads serve the pretraining. Members are trained in turn, on one thread.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    validation_error_ : float
        The members' mean error rate on the rows that stopped them, so it is a little hopeful.
    reweighting_ : dict
        The settings that were chosen. It is empty for "no reweighting".
    selection_ : list of dict
        With `reweight`, each candidate's `settings` and `validation_error`.
    n_iter_ : int
        The most epochs that a member ran.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if the columns had names.

    Examples
    --------
    >>> from nadekit import NADEClassifier
    >>> rows, labels = [["FR", 1.5], ["DE", 7.0]] * 50, ["west", "east"] * 50
    >>> NADEClassifier(random_state=0).fit(rows, labels).predict([["DE", 7.0]]).tolist()
    ['east']
    """

    init: Any = "nade"
    reweight: bool | Mapping[str, Any] = False
    n_hidden: int = 512
    activation: str = "relu"
    n_members: int = 3
    dropout: float = 0.3
    input_dropout: float = 0.1
    learning_rate: float = 0.003
    weight_decay: float = 0.05
    max_epochs: int = 100
    patience: int = 4
    validation_fraction: float = 0.15
    kinds: Kinds = None
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    _private: ClassVar[tuple[str, ...]] = ("_inputs", "_members")

    def fit(
        self,
        X: TableLike,
        y: Any,
        *,
        X_val: TableLike | None = None,
        y_val: Any = None,
        X_unlabeled: TableLike | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Pretrain on X and X_unlabeled, then learn to predict y from X.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
            Text, booleans or whole numbers.
        X_val, y_val : like X and y, optional
            Rows that decide when to stop, and which reweighting to use.
        X_unlabeled : like X, optional
            More rows for the pretraining, each with the mean weight. A frozen or random `init`
            has no pretraining, and refuses them.
        sample_weight : array of shape (n_rows,), optional
            Relative weights of the rows. A row of weight 0 plays no part.
        """
        self._forget()
        try:
            self._check_settings(X_unlabeled is not None)
            if (X_val is None) != (y_val is None):
                raise InputError("only one of X_val and y_val was given. Give both or neither.")
            table, rng = Table(X), generator(self.random_state)
            labels = checked_labels(y, table.n_rows)
            weights = checked_weights(sample_weight, table.n_rows)
            self.classes_, classes = np.unique(labels[weights > 0], return_inverse=True)
            given = None
            if X_val is not None:
                given = checked_labels(y_val, Table(X_val).n_rows, "y_val")
                given = class_codes(given, self.classes_)
            model, start = self._pretrain(X, X_val, X_unlabeled, weights, rng)
            rows = self._inputs.rows(X, type(self).__name__).weighted(weights)
            valid = None if given is None else self._validation(X_val, given)
            # These products are too small to share: BLAS threads would mostly wait.
            with threadpool_limits(1, "blas"):
                self._train(model, start, rows, classes, valid, rng)
        except BaseException:
            self._forget()
            raise
        return self

    def predict_log_proba(self, X: TableLike) -> Float64:
        """The natural logarithm of `predict_proba`."""
        check_is_fitted(self)
        inputs = self._inputs.matrix(self._inputs.rows(X, type(self).__name__))
        each = [member.log_probabilities(inputs) for member in self._members]
        return np.asarray(logsumexp(each, axis=0) - math.log(len(each)))

    def predict_proba(self, X: TableLike) -> Float64:
        """The probability of each of `classes_`, as an array of shape (n_rows, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: TableLike) -> Array:
        """The most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _schema(self) -> Schema:
        return self._inputs.schema

    def _check_settings(self, has_unlabelled: bool) -> None:
        frozen = isinstance(self.init, FrozenEstimator)
        source = self.init.estimator if frozen else self.init
        if not isinstance(source, NADE | RBM):
            check_choice("init, if it is no NADE or RBM,", source, "nade", "rbm", "random")
        elif self.kinds is not None:
            raise InputError("init is an estimator, with kinds of its own. Leave kinds out here.")
        if self._reweightings() and not (isinstance(source, NADE) or source == "nade"):
            raise InputError("reweight applies to a NADE. Use init='nade' or reweight=False.")
        if source == "rbm" and self.kinds is not None:
            raise InputError("an RBM takes binary columns only. Leave kinds out.")
        if has_unlabelled and (frozen or source == "random"):
            raise InputError("this init is not pretrained here. Leave X_unlabeled out.")
        check_choice("activation", self.activation, "relu", "sigmoid")
        for name in ("n_hidden", "n_members", "max_epochs", "patience"):
            check_number(name, getattr(self, name), 1, whole=True)
        for name in ("dropout", "input_dropout", "validation_fraction"):
            check_number(name, getattr(self, name), 0, 0.9)
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("weight_decay", self.weight_decay, 0)

    def _reweightings(self) -> list[Reweighting]:
        if isinstance(self.reweight, Mapping):
            return reweighting.with_no_reweighting(reweighting.expand_grid(self.reweight))
        check_choice("reweight, if it is no dict,", self.reweight, False, True)
        return reweighting.with_no_reweighting(reweighting.PAPER_SETTINGS) if self.reweight else []

    def _pretrain(
        self, X: Any, X_val: Any, X_unlabeled: Any, weights: Float64, rng: np.random.Generator
    ) -> tuple[Any, Layer | None]:
        """Settle the inputs. Return the density model and its layer, unless `init` is random."""
        if self.init == "random":
            schema = Schema.fit(Table(X), self.kinds, "value", weights)
            self._adopt(
                Inputs(schema, Architecture(self.n_hidden, self.activation, n_knots=_KNOTS))
            )
            return None, None
        n_labelled = len(weights)
        if X_unlabeled is not None:
            with _naming("X_unlabeled"):
                unlabelled = Table(X_unlabeled)
            X, weights = stacked(Table(X), unlabelled), np.r_[weights, np.ones(unlabelled.n_rows)]
        try:
            model = self._pretrainer(np.count_nonzero(weights), rng)
            model = fit_pretrainer(model, X, X_val, weights)
        except CellError as error:
            if error.row < n_labelled or error.problem.startswith("in X_val"):
                raise
            problem = f"in X_unlabeled, {error.problem}"
            raise CellError(error.row - n_labelled, error.column, problem) from None
        inputs, start = first_layer(model)
        self._adopt(inputs)
        return model, start

    def _pretrainer(self, n_rows: int, rng: np.random.Generator) -> Any:
        seed = int(rng.integers(2**32))
        if not isinstance(self.init, str):
            model = clone(self.init)
            is_unseeded = not isinstance(model, FrozenEstimator) and model.random_state is None
            return model.set_params(random_state=seed) if is_unseeded else model
        shared: dict[str, Any] = {
            "n_hidden": self.n_hidden,
            "max_epochs": int(np.clip(round(_PRETRAINING_ROWS / n_rows), *_PRETRAINING_EPOCHS)),
            "random_state": seed,
            "n_jobs": self.n_jobs,
            "verbose": self.verbose,
        }
        if self.init == "rbm":
            return RBM(n_gibbs_steps=1, persistent=False, partition="ais", **shared)
        # Direct weights and L1 would keep from the hidden layer what the classifier needs there.
        return NADE(activation=self.activation, direct=False, l1=0.0, kinds=self.kinds, **shared)

    def _adopt(self, inputs: Inputs) -> None:
        self._inputs = inputs
        adopt_columns(self, inputs.schema)

    def _validation(self, X_val: TableLike, classes: Indices) -> Examples:
        with _naming("X_val"):
            inputs = self._inputs.matrix(self._inputs.rows(X_val, type(self).__name__))
        return Examples.of(inputs, classes).subset(np.flatnonzero(classes >= 0))

    def _train(
        self,
        model: Any,
        start: Layer | None,
        rows: Rows,
        classes: Indices,
        given: Examples | None,
        rng: np.random.Generator,
    ) -> None:
        examples = Examples(self._inputs.matrix(rows), classes, rows.weights)
        split_seed, *seeds = rng.integers(2**32, size=1 + self.n_members).tolist()
        shared = ("learning_rate", "max_epochs", "patience", "dropout", "input_dropout")
        trainer = Trainer(
            relu=self._inputs.layout.relu,
            weight_decay=self.weight_decay,
            verbose=self.verbose > 0,
            **{name: getattr(self, name) for name in shared},
        )

        def member(index: int, layer: Layer | None) -> tuple[float, int, Perceptron]:
            own, train, valid = np.random.default_rng(seeds[index]), examples, given or examples
            held = held_out(classes, self.validation_fraction, index, split_seed)
            if given is None and held.any():
                train, valid = (examples.subset(np.flatnonzero(it)) for it in (~held, held))
            layer = layer or Layer.random(examples.inputs.shape[1], self.n_hidden, own)
            network, history = trainer.train(layer, len(self.classes_), train, valid, own)
            return network.assess(valid)[0], len(history), network

        # The first member chooses the reweighting, and the others start from its choice.
        starts = {NO_REWEIGHTING: start}
        if start is not None and (candidates := self._reweightings()):
            factors = {it: reweighting.mean_unit_weights(model, rows, it) for it in candidates[1:]}
            starts |= {settings: start.scaled(each) for settings, each in factors.items()}
        tried = {settings: member(0, layer) for settings, layer in starts.items()}
        best = min(tried, key=lambda settings: tried[settings][0])
        members = [tried[best], *(member(index, starts[best]) for index in range(1, len(seeds)))]

        named = {it: {} if it == NO_REWEIGHTING else it._asdict() for it in tried}
        selection = [{"settings": named[it], "validation_error": tried[it][0]} for it in tried]
        self.reweighting_, self.selection_ = named[best], selection if len(tried) > 1 else []
        errors, epochs, networks = zip(*members, strict=True)
        self.validation_error_, self.n_iter_ = float(np.mean(errors)), max(epochs)
        self._members = list(networks)

    def _export(self) -> dict[str, Any]:
        return {
            "inputs": self._inputs.to_tree(),
            "classes": self.classes_.tolist(),
            "class_dtype": self.classes_.dtype.str,
            "members": [member.weights for member in self._members],
            "validation_error": self.validation_error_,
            "reweighting": self.reweighting_,
            "selection": self.selection_,
            "n_iter": self.n_iter_,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._adopt(Inputs.from_tree(state["inputs"]))
        self.classes_ = np.array(state["classes"], state["class_dtype"])
        net, n_classes = self._inputs.layout, len(self.classes_)
        shapes: dict[str, tuple[int, ...]] = {"W": (net.n_inputs, net.n_hidden), "b": (n_classes,)}
        shapes |= {"c": (net.n_hidden,), "V": (net.n_hidden, n_classes)}
        self._members = [
            Perceptron(checked_arrays(it, shapes, np.float32), net.relu) for it in state["members"]
        ]
        self.validation_error_, self.n_iter_ = state["validation_error"], state["n_iter"]
        self.reweighting_, self.selection_ = state["reweighting"], state["selection"]


@contextmanager
def _naming(argument: str) -> Iterator[None]:
    """Say which argument an error is about."""
    try:
        yield
    except CellError as error:
        raise CellError(error.row, error.column, f"in {argument}, {error.problem}") from None
    except InputError as error:
        raise InputError(f"{argument}: {error}") from None
