"""Contrastive divergence, as an objective for the shared training loop."""

import math
from dataclasses import InitVar, dataclass

import numpy as np
from scipy.special import logit

from nadekit._baselines.base import map_batches, smoothed_frequencies
from nadekit._baselines.rbm.machine import Layer, Machine, as_columns, new_stream
from nadekit._baselines.rbm.partition import Exact, exact_work
from nadekit._kernels.core.simd import LANES
from nadekit._rows import Rows
from nadekit._training.loop import BatchObjective, History
from nadekit._training.parameters import ParameterLayout
from nadekit._typing import Float32, Float64, Indices

_INITIAL_STD = 0.01
# A Gibbs step costs about this many units of enumeration work for each column of each row.
_WORK_PER_DRAW = 10
# Early stopping needs a few validations to choose between, however much they cost.
_FEWEST_VALIDATIONS = 6


@dataclass
class ContrastiveDivergence(BatchObjective):
    """CD-k or persistent CD.

    It is centred: W links x minus its training mean to h minus its initial mean. The biases
    absorb the shifts, so the models are the same, but they are learned several times faster.
    """

    hidden: Layer
    train: Rows
    valid: Rows
    n_gibbs_steps: int
    persistent: bool
    n_threads: int
    rng: InitVar[np.random.Generator]

    def __post_init__(self, rng: np.random.Generator) -> None:
        hidden, train = self.hidden, self.train
        self._stream = new_stream(rng)
        self._flip_seed = rng.integers(2**32)
        self._chains: Float32 | None = None
        self._work = exact_work(hidden, train.n_columns)
        self._is_exact, self.n_rows = self._work < math.inf, len(train)

        frequencies, n_columns = smoothed_frequencies(train), train.n_columns
        self._mean = frequencies.astype(np.float32)
        self.start_bias: Float32 = logit(frequencies).astype(np.float32)
        self.layout = ParameterLayout(
            weights=(hidden.n_units, n_columns), visible=(n_columns,), hidden=(hidden.n_units,)
        )
        zeros = np.zeros((hidden.n_units, LANES), np.float32)
        self._hidden_mean = hidden.activate(zeros, zeros[:, 0].copy())[:, 0].copy()
        self.best = np.zeros(self.layout.size, np.float32)
        views = self.layout.views(self.best)
        views["weights"][:] = rng.normal(0, _INITIAL_STD, views["weights"].shape)
        views["visible"][:] = self.start_bias

    def plan_rounds(self, max_epochs: int, *, stops_early: bool) -> int:
        """Space out costly validations, so that most time goes on training.

        The loop's "epoch" becomes a round of several passes over the rows. Returns their number.
        """
        passes = 1
        if self._is_exact:
            draws = len(self.train) * len(self._mean) * (self.n_gibbs_steps + 2)
            passes = math.ceil(self._work / (draws * _WORK_PER_DRAW))
            # A validation that decides nothing is not worth a long enumeration.
            self._is_exact = stops_early or passes == 1
            passes = max(min(passes, max_epochs // _FEWEST_VALIDATIONS), 1) if stops_early else 1
        n_rounds = max_epochs // passes
        self.n_rows = len(self.train) * (max_epochs // n_rounds)
        return n_rounds

    def correct_history(self, history: History) -> None:
        """Convert rounds to epochs, and rename a validation loss that is a pseudo-likelihood."""
        for record in history:
            record["epoch"] *= self.n_rows // len(self.train)
            del record["train_nll"]
            if not self._is_exact:
                record["validation_pseudo_nll"] = record.pop("validation_nll")

    def machine(self, parameters: Float32) -> Machine:
        views = self.layout.views(parameters)
        hidden_bias = views["hidden"] - views["weights"] @ self._mean
        visible_bias = views["visible"] - self._hidden_mean @ views["weights"]
        return Machine(self.hidden, views["weights"], visible_bias, hidden_bias)

    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        rows = rows % len(self.train)
        n, machine = len(rows), self.machine(parameters)
        data = as_columns(self.train.bits(rows))
        start = data if self._chains is None else self._chains
        model = machine.gibbs(start, self.n_gibbs_steps, self._stream)
        if self.persistent:
            self._chains = model

        visible = np.concatenate([data[:, :n], model[:, :n]], axis=1)
        hidden = np.concatenate([machine.hidden_given(x)[:, :n] for x in (data, model)], axis=1)
        weights = self.train.weights[rows] / n
        signed_weights = np.concatenate([-weights, weights], dtype=np.float32)
        gradients = self.layout.views(out)
        np.matmul(visible, signed_weights, out=gradients["visible"])
        np.matmul(hidden, signed_weights, out=gradients["hidden"])
        visible -= self._mean[:, None]
        hidden -= self._hidden_mean[:, None]
        hidden *= signed_weights
        np.matmul(hidden, visible.T, out=gradients["weights"])
        return 0.0  # The true loss would need Z.

    def validation_loss(self, parameters: Float32) -> float:
        machine, flips = self.machine(parameters), np.random.default_rng(self._flip_seed)

        def pseudo_loss(bits: Float32) -> Float64:
            """The negative log pseudo-likelihood, estimated from one fixed cell of each row."""
            before = machine.log_weight(bits)
            cells = np.arange(len(bits)), flips.integers(bits.shape[1], size=len(bits))
            bits[cells] = 1 - bits[cells]
            return np.asarray(bits.shape[1] * np.logaddexp(0, machine.log_weight(bits) - before))

        if self._is_exact:
            log_z = Exact(machine, self.n_threads).log_partition
            losses = log_z - map_batches(machine.log_weight, self.valid)
        else:
            losses = map_batches(pseudo_loss, self.valid)
        return float(np.average(losses, weights=self.valid.weights))

    def keep(self, parameters: Float32) -> None:
        self.best[:] = parameters
