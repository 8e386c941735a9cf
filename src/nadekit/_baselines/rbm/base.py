"""The estimator behind `RBM`, `MultinomialRBM` and `RBForest`."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nadekit._baselines.base import batches, map_batches
from nadekit._baselines.rbm import partition
from nadekit._baselines.rbm.machine import Layer, Machine, as_columns, new_stream
from nadekit._baselines.rbm.partition import Annealing, Partition
from nadekit._baselines.rbm.training import ContrastiveDivergence
from nadekit._checks import check_choice, check_number, checked_arrays, generator
from nadekit._errors import EstimateWarning
from nadekit._estimators.epochs import GradientModel
from nadekit._rows import Rows
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty
from nadekit._typing import Float32, Float64, Seed, TableLike


@dataclass(kw_only=True, eq=False, repr=False)
class BoltzmannModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GradientModel):  # type: ignore[misc]
    """A subclass supplies `_layer`. `RBM` documents the settings."""

    n_gibbs_steps: int = 10
    persistent: bool = True
    solver: str = "adam"
    learning_rate: float = 0.005
    l2: float = 0.0
    max_epochs: int = 100
    patience: int | None = 3
    n_chains: int = 128
    n_temperatures: int = 10_000

    _private: ClassVar[tuple[str, ...]] = ("_trained", "_annealing", "_log_z")
    _log_z = cast(Partition | None, None)  # Computed on demand: features do not need it.

    def transform(self, X: TableLike) -> Float64:
        """The exact mean of each hidden unit given each row, as (n_rows, n_hidden_units)."""
        return map_batches(self._machine.hidden_means, self._encode(X), self._n_features_out)

    def gibbs(self, X: TableLike, n_steps: int = 1, *, random_state: Seed = None) -> TableLike:
        """Move each row of X by block Gibbs sampling, and return the rows reached."""
        rows, stream = self._encode(X), new_stream(generator(random_state))
        check_number("n_steps", n_steps, 0, whole=True)
        moved = [
            self._machine.gibbs(as_columns(bits), n_steps, stream).T[: len(bits)].astype(np.uint8)
            for bits in map(rows.bits, rows.slices())
        ]
        return self._schema.decode(np.concatenate(moved), rows.values)

    @property
    def components_(self) -> Float32:
        return self._machine.weights

    @property
    def intercept_hidden_(self) -> Float32:
        return self._machine.hidden_bias

    @property
    def intercept_visible_(self) -> Float32:
        return self._machine.visible_bias

    def log_partition(self, *, ais: bool = False) -> Partition:
        """log Z in nats, as a named tuple (value, low, high). It is computed once, on first use.

        If `score_is_exact_`, the three are equal. Otherwise the value is an estimate by annealed
        importance sampling, and the others bound a 95% bootstrap interval over its chains. That
        interval cannot see a mode that every chain missed, so the estimate tends to be too low,
        and scores too high.

        With `ais=True` it is estimated afresh even where it is known exactly, to check AIS.
        """
        if ais:
            return partition.estimate_partition(self._machine, self._annealing)
        if self.score_is_exact_ and self._log_z is None:
            value = partition.Exact(self._machine, self._n_threads).log_partition
            self._log_z = Partition(value, value, value)
        self._log_z = self._log_z or self.log_partition(ais=True)
        return self._log_z

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    @property
    def _machine(self) -> Machine:
        check_is_fitted(self)
        return self._trained

    @property
    def _n_features_out(self) -> int:
        return self._machine.hidden.n_units

    def _layer(self) -> Layer:
        """Check the settings of the hidden layer, and return it."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        self._layer()
        check_number("n_gibbs_steps", self.n_gibbs_steps, 1, whole=True)
        check_choice("persistent", self.persistent, True, False)
        check_choice("solver", self.solver, "adam", "sgd")
        check_number("l2", self.l2, 0)
        check_number("n_chains", self.n_chains, 2, whole=True)
        check_number("n_temperatures", self.n_temperatures, 1, whole=True)

    def _fit_rows(self, train: Rows, valid: Rows, rng: np.random.Generator) -> None:
        hidden, n_columns = self._layer(), train.n_columns
        self.n_parameters_ = (hidden.n_units + 1) * (n_columns + 1) - 1
        objective = ContrastiveDivergence(
            hidden, train, valid, self.n_gibbs_steps, self.persistent, self._n_threads, rng
        )
        n_rounds = objective.plan_rounds(self.max_epochs, stops_early=self.patience is not None)
        seed = int(rng.integers(2**32))
        self._annealing = Annealing(objective.start_bias, self.n_chains, self.n_temperatures, seed)
        optimizer = Optimizer(
            objective.best,
            objective.layout.segments({"weights": Penalty(l2=self.l2 / len(train))}),
            solver=self.solver,
            learning_rate=self.learning_rate,
            average=True,
        )
        try:
            self._train(objective, optimizer, n_rounds, rng)
        finally:
            self._trained: Machine = objective.machine(objective.best)
            self._log_z = None
            objective.correct_history(self.history_)

    def _score_is_exact(self) -> bool:
        return partition.exact_work(self._trained.hidden, self._trained.visible.n_units) < math.inf

    def _score_rows(self, rows: Rows) -> Float64:
        log_z = self.log_partition()
        if not self._score_is_exact():
            warnings.warn(
                f"these scores are estimates: log Z = {log_z.value:.2f} comes from annealed "
                f"importance sampling (95% interval {log_z.low:.2f} to {log_z.high:.2f}), which "
                "tends to flatter a model.",
                EstimateWarning,
                stacklevel=3,
            )
        return map_batches(self._machine.log_weight, rows) - log_z.value

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        if not self._score_is_exact():
            message = "these samples are approximate: each is the end of an annealed Gibbs chain."
            warnings.warn(message, EstimateWarning, stacklevel=3)
        elif n > 0:
            return Rows.of(partition.Exact(self._machine, self._n_threads).sample(n, rng))
        bits = np.empty((n, self.n_features_in_), np.uint8)
        for part in batches(n):
            bits[part] = partition.anneal(self._machine, self._annealing, len(bits[part]), rng)[0]
        return Rows.of(bits)

    def _export(self) -> dict[str, Any]:
        machine = self._machine
        return super()._export() | {
            "layer": [machine.hidden.kind, machine.hidden.n_groups, machine.hidden.size],
            "W": machine.weights,
            "b": machine.visible_bias,
            "c": machine.hidden_bias,
            "annealing": self._annealing._asdict(),
            "log_partition": self._log_z,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        hidden, n_columns = Layer(*state["layer"]), self.n_features_in_
        shapes = {"W": (hidden.n_units, n_columns), "b": (n_columns,), "c": (hidden.n_units,)}
        self._trained = Machine(hidden, *checked_arrays(state, shapes, np.float32).values())
        start = checked_arrays(state["annealing"], {"start_bias": (n_columns,)}, np.float32)
        self._annealing = Annealing(**state["annealing"] | start)
        self._log_z = state["log_partition"] and Partition(*state["log_partition"])
