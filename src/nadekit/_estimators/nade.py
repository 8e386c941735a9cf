"""The Neural Autoregressive Distribution Estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_choice, check_number, checked_weights, generator
from nadekit._data.base import TrainingSet
from nadekit._data.memory import MemoryTrainingSet, TableSource
from nadekit._errors import InputError
from nadekit._estimators.table_model import TableModel
from nadekit._fitting.config import TrainingConfig, resolve
from nadekit._fitting.orders import choose_orders, links_in_use
from nadekit._fitting.pruning import dependent_pairs
from nadekit._grid import grid_variables
from nadekit._inference.reference import Reference, reference_after_fit
from nadekit._kernels.core.layout import MAX_LAYERS
from nadekit._kernels.core.simd import aligned_zeros
from nadekit._kernels.heads.scratch import MAX_COMPONENTS
from nadekit._model import FittedModel
from nadekit._networks.devices import find_device, likelihood_on
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import Rows, count_codes
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import ColumnRules
from nadekit._training import loop
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.loop import Schedule
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float32, Float64, Seed, TableLike

# A larger table is validated within its epochs too, and training may stop there.
_ROWS_BETWEEN_CHECKS = 1_000_000


@dataclass(kw_only=True, eq=False, repr=False)
class NADE(TableModel):
    """Neural Autoregressive Distribution Estimator: the distribution of a table's rows.

    Each column is predicted from those before it, through hidden layers whose weights all
    columns share. Likelihoods are exact, and so are samples. Columns may be binary, categorical,
    real, whole numbers or dates, with blanks, and need no preprocessing.

    Settings left at "auto" follow the data's size; docs/guide/fitting.md gives the rules.

    Parameters
    ----------
    n_hidden : int or "auto"
        Hidden units. Multiples of 64 waste no time.
    n_layers : int or "auto"
        Hidden layers. Each after the first has `n_hidden` ReLU units and a skip connection, and
        runs once for each column. "auto" is 1 for binary data and for small or very wide tables.
    activation : "auto", "sigmoid" or "relu"
        "auto" is the sigmoid for binary data, else ReLU.
    tied : False, True or "all"
        Use the input weights W as the output weights V, in binary and categorical columns.
        "all" also ties the means and shares of numbers' Gaussians, and implies numbers="mixture".
    rescale : False, True or "1/i"
        Learn Bengio's factor alpha_i on the hidden input at each position i, starting at 1
        (True) or at 1/i. Every position then needs new activations, which is slower.
    direct : bool or "auto"
        Add weights straight from each column to the later ones' logits.
    prune : float, optional
        On binary data, keep direct weights only between columns that a pairwise test finds
        dependent at this p-value.
    prune_hidden : bool
        Apply `prune` to the hidden layer too, so that each column is predicted from its
        dependent earlier columns alone. It is slower, needs one layer, and runs only on the CPU.
    order : "auto", "natural", "random", "any" or a sequence of columns
        "any" trains in a new order for each batch, and the model is then the exact mixture of
        `n_orders` stored ones. "auto" is "natural" for complete binary data, and else "any".
        With a grid and missing="value" it stores one order, with labels and dates first, and
        trains in that for four batches in five.
    n_orders : int
        The stored orders, where the order is "any".
    n_components : int
        Gaussians in each numeric column's mixture, with numbers="mixture".
    solver : "adam" or "sgd"
        "adam" also averages the weights over the last tenth of its steps. "sgd" is the papers'
        plain descent, for which "auto" means one row a step and no penalty.
    learning_rate : float or "auto"
    decrease_constant : float
        Step t has the rate ``learning_rate / (1 + decrease_constant * t)``.
    weight_decay : float or "auto"
        Each step shrinks the weights by this share of the learning rate.
    l1 : float or "auto"
        Penalty on the weights' absolute values, in nats against the sum over all rows.
        It fades for large weights, and is up to ten times as strong on direct ones.
    batch_size : int or "auto"
    max_epochs : int
    patience : int, "auto" or None
        Epochs without gain on the validation rows before Adam's rate is cut or training stops.
        Over a million rows, it counts checks, which come at least every million rows.
        The best weights are kept, or on a small table with numbers the last that are nearly as
        good. With None, every epoch is run and the last weights are kept.
    validation_fraction : float
        The share of rows held out when `fit` gets no `X_val`. With 0, or under 20 rows, the
        training rows validate too.
    kinds : str or dict, optional
        A kind for every column, or for those named: "binary", "categorical", "real", "spiked"
        (real with point masses), "whole", "date", "time", "duration", "ignore", or a list of
        categories.
    missing : "value" or "unobserved"
        Whether a blank is an outcome of its column, or hides one.
    numbers : "auto", "grid" or "mixture"
        "grid" predicts a number's bin among about 100 quantiles, and keeps its column's heaps and
        precision. It also models a time's hour and weekday, and a later date as a gap. "mixture"
        is RNADE's mixture of Gaussians. "auto" is "grid", unless `partial_fit` starts the model.
    random_state : int, Generator or RandomState, optional
        Seeds the fit: the split, the orders, the first weights and the batches.
    n_jobs : int, optional
        Threads. None is every core. Results do not depend on it.
    device : "cpu", "cuda" or one such as "cuda:1"
        Where `fit`, `partial_fit`, `score_samples` and `score` run. A GPU needs the `torch`
        extra. A model file does not keep this setting, so a loaded model is on the CPU.
    verbose : int
        Above 0, show progress on standard error.

    Attributes
    ----------
    kinds_ : dict
        Each column's kind, in the form that `kinds` accepts.
    history_ : list of dict
        For each epoch: epoch, train_nll, validation_nll and seconds. Over a million rows, there
        are records within an epoch too, such as epoch 0.25.
    components_, intercept_hidden_ : arrays of shape (n_hidden, n_columns) and (n_hidden,)
        Copies of W and c. Only a fixed-order model of complete binary data has them.
    score_is_exact_ : bool
    n_parameters_, n_features_in_ : int
    feature_names_in_ : array of str
        Only if the columns had names.

    References
    ----------
    Larochelle and Murray, "The Neural Autoregressive Distribution Estimator", and Bengio's
    discussion of it, both AISTATS 2011.

    Examples
    --------
    >>> from nadekit import NADE
    >>> rows = [["FR", "Paris"], ["DE", "Berlin"]] * 200
    >>> model = NADE(random_state=0).fit(rows)
    >>> usual, odd = model.score_samples([["FR", "Paris"], ["FR", "Berlin"]])
    >>> bool(usual > odd + 3)
    True
    """

    _private: ClassVar[tuple[str, ...]] = ("_progress", "_links", "_reference")
    _resumable = True
    _links = cast(Array | None, None)  # The pairs of columns that pruning kept.
    _reference = cast(Reference | None, None)  # What `nadekit drift` compares a batch with.
    # For `partial_fit`: the optimiser, the generator and the rows seen so far.
    _progress = cast(tuple[Optimizer, np.random.Generator, int] | None, None)

    n_hidden: int | str = "auto"
    n_layers: int | str = "auto"
    activation: str = "auto"
    tied: bool | str = False
    rescale: bool | str = False
    direct: bool | str = "auto"
    prune: float | None = None
    prune_hidden: bool = False
    order: str | Sequence[Any] = "auto"
    n_orders: int = 4
    n_components: int = 8
    solver: str = "adam"
    learning_rate: float | str = "auto"
    decrease_constant: float = 0.0
    weight_decay: float | str = "auto"
    l1: float | str = "auto"
    batch_size: int | str = "auto"
    max_epochs: int = 500
    patience: int | str | None = "auto"
    validation_fraction: float = 0.1
    kinds: Kinds = None
    missing: str = "value"
    numbers: str = "auto"
    random_state: Seed = None
    n_jobs: int | None = None
    device: str = "cpu"
    verbose: int = 0

    def partial_fit(self, X: TableLike, y: object = None, *, sample_weight: Any = None) -> Self:
        """Make one pass over X, carrying on from the model as it stands.

        The first call settles the columns, so it should see every category, or `kinds` should
        declare them, and its numbers should be typical. No rows are held out: the record added
        to `history_` is measured on X.
        A model file does not keep the optimiser's momentum, which starts afresh after `load`.
        """
        if not self.__sklearn_is_fitted__():
            rng = generator(self.random_state)
            rows = self._initialise(X, sample_weight, rng)
        else:
            self._check_settings()
            rows = self._encode(X)
            rows = rows.weighted(checked_weights(sample_weight, len(rows)))
            self._model = self._model_for_batch(rows)
            self._schema, self._reference = self._model.schema, None
            rng = self._progress[1] if self._progress else generator(self.random_state)
        config, network = resolve(self, self._schema, len(rows)), self._network
        progress = self._progress or (config.optimizer(network, len(rows), self._links), rng, 0)
        self._progress = None  # A pass that diverges must not affect the next one.
        objective, n_seen = self._likelihood(rows, rows, rng), progress[2] + len(rows)
        optimizer = objective.hold(progress[0])
        optimizer.segments = config.segments(network, n_seen)
        schedule = Schedule(config.schedule.batch_size, 1, None)
        loop.train(objective, optimizer, schedule, rng, self.history_, verbose=self.verbose > 0)
        self._progress = (optimizer, rng, n_seen)
        return self

    @property
    def components_(self) -> Float64:
        return self._binary_weights()["W"].T.astype(float)

    @property
    def intercept_hidden_(self) -> Float64:
        return self._binary_weights()["c"].astype(float)

    @property
    def _network(self) -> ShallowNetwork:
        return cast(ShallowNetwork, self._model.mixture.networks[0])

    def _binary_weights(self) -> dict[str, Float32]:
        check_is_fitted(self)
        if not self._schema.is_binary or self._network.architecture.sees_zeros:
            raise AttributeError("only a fixed-order model of complete binary data has one W and c")
        return self._network.weights()

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_hidden", self.n_hidden, 0, whole=True, also=("auto",))
        check_number("n_layers", self.n_layers, 1, MAX_LAYERS, whole=True, also=("auto",))
        if self.n_hidden == 0 and self.n_layers not in ("auto", 1):
            raise InputError("further layers need hidden units. Raise n_hidden, or use n_layers=1.")
        check_choice("activation", self.activation, "auto", "sigmoid", "relu")
        check_choice("tied", self.tied, False, True, "all")
        if self.tied == "all" and self.numbers == "grid":
            raise InputError("a grid cannot be tied. Use numbers='mixture', or tied=True.")
        check_choice("rescale", self.rescale, False, True, "1/i")
        check_choice("direct", self.direct, "auto", False, True)
        check_number("prune", self.prune, 0, 1, above=True, also=(None,))
        check_choice("prune_hidden", self.prune_hidden, False, True)
        if self.prune_hidden and self.prune is None:
            raise InputError("prune_hidden needs a p-value, such as prune=0.2.")
        if self.prune_hidden and self.n_layers not in ("auto", 1):
            raise InputError("prune_hidden needs one layer. Use n_layers=1.")
        if isinstance(self.order, str) or not np.iterable(self.order):
            check_choice("order", self.order, "auto", "natural", "random", "any")
        check_number("n_orders", self.n_orders, 1, 1024, whole=True)
        check_number("n_components", self.n_components, 1, MAX_COMPONENTS, whole=True)
        check_choice("solver", self.solver, "adam", "sgd")
        check_number("learning_rate", self.learning_rate, 0, above=True, also=("auto",))
        check_number("decrease_constant", self.decrease_constant, 0)
        check_number("weight_decay", self.weight_decay, 0, also=("auto",))
        check_number("l1", self.l1, 0, also=("auto",))
        check_number("batch_size", self.batch_size, 1, whole=True, also=("auto",))
        check_number("max_epochs", self.max_epochs, 1, whole=True)
        check_number("patience", self.patience, 1, whole=True, also=("auto", None))
        find_device(self.device)

    @property
    def _column_rules(self) -> ColumnRules:
        rules = super()._column_rules
        return rules._replace(numbers="mixture") if self.tied == "all" else rules

    @property
    def _streams(self) -> bool:
        return self.prune is None  # Its test reads all the rows at once.

    def _fit(
        self,
        train: TrainingSet,
        valid: Rows,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None,
    ) -> None:
        train = train if self._streams else MemoryTrainingSet(train.gathered())
        subsample = train.subsample()
        config = resolve(self, self._schema, train.n_rows)
        self._build(config, subsample, train.has_unobserved() or valid.has_unobserved(), rng)
        counts = count_codes(self._schema.variables, valid) + train.counts()
        self._model = self._model.allowing(counts)
        local = self._likelihood(subsample, valid, rng)
        optimizer = local.hold(config.optimizer(self._network, train.n_rows, self._links))
        # Replicas train in parallel, so multiply the rows between checks by their number.
        n_rows = train.n_replicas * _ROWS_BETWEEN_CHECKS
        schedule = replace(config.schedule, rows_between_checks=n_rows)
        options: dict[str, Any] = {"verbose": self.verbose > 0, "checkpoint": checkpoint}
        loop.train(train.objective(local), optimizer, schedule, rng, self.history_, **options)
        if self.validation_fraction:
            n_seen = self.history_[-1]["epoch"] * train.n_rows
            self._reference = reference_after_fit(
                self._model, subsample, valid, n_seen, self._n_threads
            )

    def _initialise(self, X: TableLike, sample_weight: Any, rng: np.random.Generator) -> Rows:
        """Learn the columns of X and set the initial weights. Return X encoded."""
        # A first batch may not show a column's range, which a grid would fix for good.
        rules = self._column_rules._replace(
            numbers="mixture" if self.numbers == "auto" else self.numbers
        )
        with self._fitting(TableSource(self._name, X, sample_weight), 0, rng, rules) as (_, rows):
            config = resolve(self, self._schema, len(rows))
            self._build(config, rows, self.missing == "unobserved", rng)
        return rows

    def _build(
        self, config: TrainingConfig, rows: Rows, has_unobserved: bool, rng: np.random.Generator
    ) -> None:
        """Make an untrained model, whose biases match these rows."""
        schema, order = self._schema, self.order
        if isinstance(order, str) and order == "auto":
            order = "natural" if schema.is_binary and not has_unobserved else "any"
            if grid_variables(schema.variables) and self.missing == "value":
                order = "labels first"
        any_order = isinstance(order, str) and order in ("any", "labels first")
        orders = choose_orders(order, schema, self.n_orders, rng)
        network, counts = config.untrained(schema.variables, rows, any_order or has_unobserved, rng)
        if self.rescale == "1/i":
            network.set_weights(alpha=1 / np.arange(1, len(schema.variables) + 1))

        is_direct = network.architecture.direct
        linked = links_in_use(orders, any_order) if is_direct or self.prune_hidden else None
        if self.prune is not None:
            if linked is None or not schema.is_binary:
                raise InputError(
                    "prune applies to a model of binary data: to its direct weights or, with "
                    "prune_hidden=True, to its hidden layer too."
                )
            self._links = linked = linked & dependent_pairs(rows, self.prune)
            if self.prune_hidden:
                network.keep_parents(linked)
        self.n_parameters_ = network.count_parameters(linked if is_direct else None)
        mixture = Mixture(ordered_networks(network, orders))
        self._model = FittedModel.of(schema, mixture, counts, any_order)

    def _model_for_batch(self, rows: Rows) -> FittedModel:
        """A copy of the model that covers a further batch. Earlier answers may use the old one."""
        model, network, schema = self._model, self._network, self._schema.covering(rows)
        has_bits = any(variable.is_bit for variable in schema.variables)
        if has_bits and not network.architecture.sees_zeros and rows.has_unobserved():
            raise InputError(
                "this batch has blanks, which a fixed-order model of complete rows would read as "
                "zeros. Leave those rows out, or start again with missing='unobserved'."
            )
        if schema is model.schema:
            copied = network.with_parameters(aligned_zeros(len(network.parameters)))
        else:
            copied = ShallowNetwork(schema.variables, network.architecture)
        copied.set_parameters(network.parameters)
        mixture = Mixture(ordered_networks(copied, model.mixture.orders))
        counts = model.support + count_codes(schema.variables, rows)
        return FittedModel.of(schema, mixture, counts, model.any_order)

    def _likelihood(self, rows: Rows, valid: Rows, rng: np.random.Generator) -> Likelihood:
        orders, shuffler = self._model.mixture.orders, rng if self._model.any_order else None
        arguments = (self._network, orders, rows, valid, shuffler, self._n_threads)
        objective = likelihood_on(find_device(self.device), *arguments)
        if self._model.mixture.has_grid and str(self.order) == "auto":
            if self.missing == "value":
                objective.emphasis = "stored order"
            elif self._network.architecture.n_layers > 1:
                objective.emphasis = "last positions"
        return objective

    def _export(self) -> dict[str, Any]:
        reference = {"reference": vars(self._reference)} if self._reference else {}
        return super()._export() | {"links": self._links} | reference

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._links = state["links"]
        if "reference" in state:
            self._reference = Reference.from_dict(self._model, state["reference"])
