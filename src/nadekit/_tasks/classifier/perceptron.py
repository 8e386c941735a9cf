"""A classifier with one hidden layer, on a float32 matrix that is dense or CSR."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from threadpoolctl import ThreadpoolController

from nadekit._checks import checked_arrays
from nadekit._kernels.core.layout import Layout
from nadekit._kernels.sparse_layer import add_product
from nadekit._training import loop
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import ParameterLayout, Penalty, check_size
from nadekit._typing import Array, Float32, Float64, Indices

_ROWS_AT_A_TIME = 512
# Early stopping waits for this many steps at least, however short an epoch is.
_MIN_PATIENCE_STEPS = 100

_thread_pools = functools.cache(ThreadpoolController)


class Examples(NamedTuple):
    """Inputs, their classes counted from 0, and their weights."""

    inputs: Any
    classes: Indices
    weights: Float64

    @classmethod
    def of(cls, inputs: Any, classes: Indices) -> "Examples":
        """Examples of equal weight."""
        return cls(inputs, classes, np.ones(len(classes)))

    def subset(self, index: Array) -> "Examples":
        return Examples(self.inputs[index], self.classes[index], self.weights[index])


class Layer(NamedTuple):
    """A hidden layer: W is (n_inputs, n_hidden) and c is (n_hidden,)."""

    W: Float32
    c: Float32

    @classmethod
    def random(cls, n_inputs: int, n_hidden: int, rng: np.random.Generator) -> "Layer":
        """Glorot and Bengio's uniform start."""
        check_size(n_inputs * n_hidden, "Use fewer hidden units.")
        reach = np.float32(math.sqrt(6 / (n_inputs + n_hidden)))
        W = (2 * rng.random((n_inputs, n_hidden), np.float32) - 1) * reach
        return cls(W, np.zeros(n_hidden, np.float32))

    def widened(self, n_inputs: int) -> "Layer":
        """The same function, with weights of zero for further inputs."""
        return Layer(np.pad(self.W, [(0, n_inputs - len(self.W)), (0, 0)]), self.c)

    def scaled(self, factors: Array | float) -> "Layer":
        """Each unit's weights and bias times its factor: Wang and Wu's equations 21 and 22."""
        factors = np.asarray(factors, np.float32)
        return Layer(self.W * factors, self.c * factors)


@dataclass(frozen=True)
class Perceptron:
    """p(class | x) = softmax(b + g(c + xW) V)."""

    weights: dict[str, Float32]
    relu: bool

    @classmethod
    def checked(
        cls, stored: dict[str, Array], net: Layout, n_inputs: int, n_classes: int
    ) -> "Perceptron":
        """From weights in a model file."""
        shapes = _shapes(n_inputs, net.n_hidden, n_classes)
        return cls(checked_arrays(stored, shapes, np.float32), net.relu)

    def hidden(self, inputs: Any) -> Float32:
        W, c = self.weights["W"], self.weights["c"]
        if sparse.issparse(inputs):
            a = np.tile(c, (inputs.shape[0], 1))
            add_product(inputs, W, a)
        else:
            a = inputs @ W
            a += c
        if self.relu:
            return np.maximum(a, 0, out=a)
        # The sigmoid by way of tanh, which NumPy vectorises and which cannot overflow.
        a *= 0.5
        np.tanh(a, out=a)
        a += 1
        a *= 0.5
        return a

    def log_probabilities(self, inputs: Any) -> Float64:
        logits = [
            self.hidden(inputs[start : start + _ROWS_AT_A_TIME]) @ self.weights["V"]
            for start in range(0, inputs.shape[0], _ROWS_AT_A_TIME)
        ]
        return np.asarray(log_softmax(np.concatenate(logits, dtype=float) + self.weights["b"], 1))

    def assess(self, examples: Examples) -> tuple[float, float]:
        """The error rate, and the mean negative log-likelihood in nats."""
        log_p = self.log_probabilities(examples.inputs)
        wrong = log_p.argmax(axis=1) != examples.classes
        losses = -log_p[np.arange(len(log_p)), examples.classes]
        error, loss = np.average([wrong, losses], axis=1, weights=examples.weights)
        return float(error), float(loss)


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """Adam with averaged weights, dropout and early stopping, through the shared loop."""

    relu: bool
    learning_rate: float
    max_epochs: int
    patience: int
    dropout: float = 0.0
    input_dropout: float = 0.0
    weight_decay: float = 0.0
    least_gain: float = 0.0  # As in `Schedule`.
    verbose: bool = False

    def train(
        self,
        start: Layer,
        n_classes: int,
        train: Examples,
        valid: Examples,
        rng: np.random.Generator,
    ) -> tuple[Perceptron, loop.History]:
        objective = CrossEntropy(self, start, n_classes, train, valid, rng)
        decay = Penalty(decay=self.weight_decay)
        segments = objective.layout.segments({"W": decay, "V": decay})
        optimizer = Optimizer(objective.best, segments, learning_rate=self.learning_rate)
        batch_size = min(max(objective.n_rows // 16, 16), 128)
        n_steps = math.ceil(objective.n_rows / batch_size)
        patience = max(self.patience, math.ceil(_MIN_PATIENCE_STEPS / n_steps))
        schedule = loop.Schedule(
            batch_size, self.max_epochs, patience, tolerance=1e-3, least_gain=self.least_gain
        )
        history: loop.History = []
        # These products are too small to share: BLAS threads would mostly wait.
        with _thread_pools().limit(limits=1, user_api="blas"):
            loop.train(objective, optimizer, schedule, rng, history, verbose=self.verbose)
        return objective.network(objective.best), history


@dataclass(eq=False)
class CrossEntropy(loop.BatchObjective):
    """The weighted negative log-likelihood of the classes."""

    trainer: Trainer
    start: Layer
    n_classes: int
    train: Examples
    valid: Examples
    rng: np.random.Generator

    def __post_init__(self) -> None:
        train, start, n_classes = self.train, self.start, self.n_classes
        self.train = train._replace(weights=train.weights / train.weights.mean())
        self.n_rows, n_hidden = len(train.classes), len(start.c)
        self.layout = ParameterLayout(**_shapes(len(start.W), n_hidden, n_classes))
        self.best = np.zeros(self.layout.size, np.float32)
        first = self.layout.views(self.best)
        first["W"][:], first["c"][:] = start
        first["V"][:] = 0.1 * Layer.random(n_hidden, n_classes, self.rng).W
        counts = np.bincount(train.classes, self.train.weights, n_classes)
        first["b"][:] = log_softmax(np.log(counts + 0.5))

    def network(self, parameters: Float32) -> Perceptron:
        return Perceptron(self.layout.views(parameters), self.trainer.relu)

    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        network, slopes = self.network(parameters), self.layout.views(out)
        (inputs, classes, weights), V = self.train.subset(rows), network.weights["V"]
        is_sparse = sparse.issparse(inputs)
        if self.trainer.input_dropout:
            cells = inputs.data if is_sparse else inputs
            cells *= self._dropout(cells.shape, self.trainer.input_dropout)
        hidden = network.hidden(inputs)
        gate: Array = (hidden > 0).astype(np.float32) if network.relu else hidden * (1 - hidden)
        if self.trainer.dropout:
            mask = self._dropout(hidden.shape, self.trainer.dropout)
            hidden *= mask
            gate *= mask

        logits, truth = hidden @ V + network.weights["b"], (np.arange(len(rows)), classes)
        logits -= logits.max(axis=1, keepdims=True)
        # The floor keeps slow denormals out of the products below.
        by_logit = np.exp(np.maximum(logits, -30))
        sums, shares = by_logit.sum(axis=1), (weights / len(rows)).astype(np.float32)
        by_logit *= (shares / sums)[:, None]
        by_logit[truth] -= shares

        np.matmul(hidden.T, by_logit, out=slopes["V"])
        slopes["b"][:] = by_logit.sum(axis=0)
        gate *= by_logit @ V.T
        slopes["c"][:] = gate.sum(axis=0)
        if is_sparse:
            add_product(inputs, gate, slopes["W"], transposed=True)
        else:
            np.matmul(inputs.T, gate, out=slopes["W"])
        return float(shares @ (np.log(sums) - logits[truth]))

    def validation_loss(self, parameters: Float32) -> float:
        return self.network(parameters).assess(self.valid)[1]

    def keep(self, parameters: Float32) -> None:
        self.best[:] = parameters

    def _dropout(self, shape: tuple[int, ...], rate: float) -> Float32:
        """Factors with a mean of 1. A byte for each is enough, and far quicker than a float."""
        size, threshold = math.prod(shape), round(256 * rate)
        draws = self.rng.integers(2**64, size=size // 8 + 1, dtype=np.uint64).view(np.uint8)[:size]
        return (draws.reshape(shape) >= threshold) * np.float32(256 / (256 - threshold))


def _shapes(n_inputs: int, n_hidden: int, n_classes: int) -> dict[str, tuple[int, ...]]:
    hidden = {"W": (n_inputs, n_hidden), "c": (n_hidden,)}
    return {**hidden, "V": (n_hidden, n_classes), "b": (n_classes,)}
