"""A neural-network classifier whose hidden layer starts from a density model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_choice, check_number, checked_weights, generator
from nadekit._errors import InputError, naming
from nadekit._estimators.saving import from_dict, to_dict
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import Schema
from nadekit._tasks.base import Task
from nadekit._tasks.classifier.assessment import Assessment, assess
from nadekit._tasks.classifier.committee import LabelledData, mean_vote
from nadekit._tasks.classifier.generative import MOST_CLASSES, MOST_COLUMNS, GenerativeVote
from nadekit._tasks.classifier.inputs import Inputs
from nadekit._tasks.classifier.labels import checked_labels, class_codes
from nadekit._tasks.classifier.perceptron import Examples, Layer, Perceptron, Trainer
from nadekit._tasks.classifier.pretraining import check_init, initial_layers
from nadekit._tasks.reweighting import Reweighting
from nadekit._typing import Array, Float64, Indices, Seed, TableLike

_INPUT_DROPOUTS = (0.0, 0.2)

Labelled = tuple[Rows, Indices]


@dataclass(kw_only=True, eq=False, repr=False)
class NADEClassifier(ClassifierMixin, Task):  # type: ignore[misc]
    """Neural networks whose hidden layer starts from a NADE of the inputs.

    Their probabilities are averaged, along with those of a NADE that models the label too.
    It takes the tables that `NADE` takes, with no preprocessing, and can learn from unlabelled
    rows. docs/results/classifier.md has measured errors.

    Parameters
    ----------
    init : "nade", "rbm", "random", or a NADE or RBM, which may be in a FrozenEstimator
        Where the hidden layer starts. An estimator brings its own size, activation and kinds.
        An RBM takes binary data only, and has sigmoid units.
    reweight : bool or dict
        Rescale the NADE's units first, by Wang and Wu's Algorithm 2. The settings are chosen by
        validation error, with "no reweighting" among the candidates. True tries three from the
        paper. A dict gives numbers or lists for the four settings of `ReweightedFeatures`.
    force_reweight : bool
        Leave "no reweighting" out of those candidates, as the paper does.
    generative : bool or "auto"
        Also fit a NADE with the label as its first column, which classifies by Bayes' rule.
        Validation rows set its share of the vote, from 0 to a half. "auto" fits it for up to
        500 columns and 50 classes.
    n_hidden : int
        Hidden units of each network, and of the model that it starts from.
    activation : "relu" or "sigmoid"
    n_members : int
        Networks whose probabilities are averaged. They share one pretraining.
    dropout : float
        The share of hidden units left out of each training step.
    input_dropout : float or "auto"
        Likewise for inputs. "auto" is 0 or 0.2, whichever the first member validates better with.
    learning_rate, weight_decay : float
        As for `NADE` with Adam.
    max_epochs : int
        The most passes over the rows for each member.
    patience : int
        Epochs without gain on the validation rows, and 100 steps at least, before a member stops.
    validation_fraction : float
        The share of each class held out when `fit` gets no `X_val`. Each member holds out
        different rows. If there are none to spare, the training rows validate too.
    kinds, random_state, n_jobs, verbose : as for `NADE`
        Threads serve the NADEs. Members are trained in turn, on one thread.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    target_name_ : str or None
        The name of y, if it was a series. `nadekit predict` looks for a column of that name.
    validation_error_ : float
        The single networks' mean error rate, on the rows that stopped them.
    input_dropout_ : float
        The rate that was used.
    generative_share_ : float
        With a share of 0, that NADE is not kept.
    reweighting_ : dict
        The settings that were chosen. It is empty for "no reweighting".
    selection_ : list of dict
        With `reweight`, each candidate's `settings` and `validation_error`.
    n_iter_ : int
        The most epochs that a member ran.
    n_features_in_, feature_names_in_ : as for `NADE`

    Examples
    --------
    >>> from nadekit import NADEClassifier
    >>> rows, labels = [["FR", 1.5], ["DE", 7.0]] * 50, ["west", "east"] * 50
    >>> NADEClassifier(random_state=0).fit(rows, labels).predict([["DE", 7.0]]).tolist()
    ['east']
    """

    init: Any = "nade"
    reweight: bool | Mapping[str, Any] = False
    force_reweight: bool = False
    generative: bool | str = "auto"
    n_hidden: int = 512
    activation: str = "relu"
    n_members: int = 3
    dropout: float = 0.3
    input_dropout: float | str = "auto"
    learning_rate: float = 0.003
    weight_decay: float = 0.1
    max_epochs: int = 60
    patience: int = 4
    validation_fraction: float = 0.15
    kinds: Kinds = None
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    _private: ClassVar[tuple[str, ...]] = ("_inputs", "_members", "_vote", "_held_out")
    _saved: ClassVar[tuple[str, ...]] = (
        *("generative_share", "input_dropout", "validation_error"),
        *("reweighting", "selection", "n_iter"),
    )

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
            Rows that decide when to stop, and choose every setting.
        X_unlabeled : like X, optional
            More rows for the pretraining, each with the mean weight. A frozen or random `init`
            has no pretraining, and refuses them.
        sample_weight : array of shape (n_rows,), optional
            Relative weights of the rows. A row of weight 0 plays no part.
        """
        with self._fitting():
            check_init(self, X_unlabeled is not None)
            self._check_settings()
            if (X_val is None) != (y_val is None):
                raise InputError("only one of X_val and y_val was given. Give both or neither.")
            table, rng = Table(X), generator(self.random_state)
            labels = checked_labels(y, table.n_rows)
            weights = checked_weights(sample_weight, table.n_rows)
            self.classes_, classes = np.unique(labels[weights > 0], return_inverse=True)
            name = getattr(y, "name", None)
            self.target_name_ = name if isinstance(name, str) and name else None
            given = None
            if X_val is not None:
                given = checked_labels(y_val, Table(X_val).n_rows, "y_val")
                given = class_codes(given, self.classes_)
            inputs, rows, starts = initial_layers(self, X, X_val, X_unlabeled, weights, rng)
            self._adopt(inputs.with_numbers(rows))
            valid = None
            if given is not None:
                with naming("X_val"):
                    valid_rows = inputs.rows(X_val, type(self).__name__)
                valid = valid_rows.subset(np.flatnonzero(given >= 0)), given[given >= 0]
            self._train(starts, (rows, classes), valid, rng)
        return self

    def predict_log_proba(self, X: TableLike) -> Float64:
        """The natural logarithm of `predict_proba`."""
        check_is_fitted(self)
        rows = self._inputs.rows(X, type(self).__name__)
        mean = mean_vote(self._members, self._inputs.matrix(rows))
        return mean if self._vote is None else self._vote.pooled(mean, rows)

    def predict_proba(self, X: TableLike) -> Float64:
        """The probability of each of `classes_`, as an array of shape (n_rows, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: TableLike) -> Array:
        """The most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @property
    def _schema(self) -> Schema:
        return self._inputs.schema

    def _assess(self, X: TableLike, y: Any) -> Assessment:
        """Of the networks alone, on the X and y of a fit that had no `X_val` and no weights."""
        rows = self._inputs.rows(X, type(self).__name__)
        held_out = list(zip(self._members, self._held_out, strict=True))
        return assess(self._inputs, held_out, rows, class_codes(np.asarray(y), self.classes_))

    def _check_settings(self) -> None:
        for name in ("n_hidden", "n_members", "max_epochs", "patience"):
            check_number(name, getattr(self, name), 1, whole=True)
        for name in ("dropout", "validation_fraction"):
            check_number(name, getattr(self, name), 0, 0.9)
        check_number("input_dropout", self.input_dropout, 0, 0.9, also=("auto",))
        check_choice("generative", self.generative, "auto", False, True)
        check_number("n_jobs", self.n_jobs, whole=True, also=(None,))
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("weight_decay", self.weight_decay, 0)

    def _adopt(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._adopt_columns(inputs.schema)

    def _train(
        self,
        starts: dict[Reweighting, Layer | int],
        train: Labelled,
        valid: Labelled | None,
        rng: np.random.Generator,
    ) -> None:
        def examples(rows: Rows, classes: Indices) -> Examples:
            return Examples(self._inputs.matrix(rows), classes, rows.weights)

        given, seed = None if valid is None else examples(*valid), int(rng.integers(2**32))
        n_classes, schema = len(self.classes_), self._schema
        data = LabelledData(examples(*train), given, n_classes, self.validation_fraction, seed)
        self._train_members(data, starts)
        self._held_out = [np.flatnonzero(data.held_out(it)) for it in range(self.n_members)]

        self._vote, self.generative_share_ = None, 0.0
        is_small = len(schema.modelled) <= MOST_COLUMNS and n_classes <= MOST_CLASSES
        if not (is_small if self.generative == "auto" else self.generative):
            return
        networks = self._members
        if valid is None:  # Only the first member has not learned from the rows that it held out.
            (rows, classes), networks = train, networks[:1]
            train, valid = ((rows.subset(it), classes[it]) for it in data.split(0))
        vote = GenerativeVote.fit(self, schema, train, valid, rng)
        vote = vote.with_best_share(mean_vote(networks, self._inputs.matrix(valid[0])), *valid)
        self._vote, self.generative_share_ = vote if vote.share else None, vote.share

    def _train_members(self, data: LabelledData, starts: dict[Reweighting, Layer | int]) -> None:
        """The first member chooses the input dropout and then the start. The others use those."""
        shared = ("learning_rate", "weight_decay", "max_epochs", "patience", "dropout")
        settings = {name: getattr(self, name) for name in shared}
        trainer = Trainer(relu=self._inputs.layout.relu, verbose=self.verbose > 0, **settings)
        rates = _INPUT_DROPOUTS if self.input_dropout == "auto" else [float(self.input_dropout)]
        first = next(iter(starts))
        by_rate = {
            rate: data.train_member(0, replace(trainer, input_dropout=rate), starts[first])
            for rate in rates
        }
        self.input_dropout_ = min(by_rate, key=lambda it: by_rate[it].loss)
        trainer = replace(trainer, input_dropout=self.input_dropout_)
        by_start = {first: by_rate[self.input_dropout_]}
        by_start |= {it: data.train_member(0, trainer, starts[it]) for it in list(starts)[1:]}
        best = min(by_start, key=lambda it: by_start[it].error)
        members = [by_start[best]]
        members += [data.train_member(it, trainer, starts[best]) for it in range(1, self.n_members)]

        self._members = [member.network for member in members]
        for network in self._members:  # No row has trained these weights as inputs.
            network.weights["W"][self._inputs.of_unseen_labels] = 0
        self.validation_error_ = float(np.mean([member.error for member in members]))
        self.n_iter_ = max(member.n_epochs for member in members)
        self.reweighting_ = best.as_settings()
        self.selection_ = [
            {"settings": candidate.as_settings(), "validation_error": member.error}
            for candidate, member in by_start.items()
            if len(by_start) > 1
        ]

    def _export(self) -> dict[str, Any]:
        return {
            "inputs": self._inputs.to_dict(),
            "classes": self.classes_.tolist(),
            "class_dtype": self.classes_.dtype.str,
            "target_name": self.target_name_,
            "members": [member.weights for member in self._members],
            "generative": self._vote and to_dict(self._vote.nade),
            **super()._export(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._adopt(Inputs.from_dict(state["inputs"]))
        self.classes_ = np.array(state["classes"], state["class_dtype"])
        self.target_name_ = state.get("target_name")
        sizes = self._inputs.layout, self._inputs.n_inputs, len(self.classes_)
        self._members = [Perceptron.checked(it, *sizes) for it in state["members"]]
        joint = state["generative"]
        if not (self._members and 0 <= self.generative_share_ < 1):
            raise ValueError("its committee is empty, or has an impossible share")
        self._vote = joint and GenerativeVote(from_dict(joint), self.generative_share_)
