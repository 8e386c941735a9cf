"""The network of Bengio and Bengio (2000): NADE's predecessor, without weight sharing.

With D columns and H units for each, and the hidden units numbered group by group:

    h = tanh(c + U x)        U is (D H, D), and group j reads only columns before j
    logits = b + V h         V is (D, D H), and output i reads only groups up to i
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from nadekit._baselines import base
from nadekit._checks import check_number, checked_arrays
from nadekit._estimators.epochs import GradientModel
from nadekit._fitting.pruning import dependent_pairs
from nadekit._rows import Rows
from nadekit._training.loop import BatchObjective
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import ParameterLayout
from nadekit._typing import Array, Float32, Float64, Indices

Weights = dict[str, Float32]


@dataclass(kw_only=True, eq=False, repr=False)
class BengioNet(GradientModel):
    """An autoregressive network with a separate group of tanh units for each binary column.

    Scores are exact, in nats, and so are samples. Time and memory grow with the square of the
    number of columns, which are read in their natural order.

    Parameters
    ----------
    n_hidden : int, default=4
        Hidden units for each column.
    prune : float or None, default=None
        If set, two columns are linked only if a pairwise Kolmogorov-Smirnov test finds them
        dependent at this p-value. The test is far stricter than the p-value suggests.
    l2 : float, default=0.03
        Adds l2 * fan_in * w**2 / 2 for each weight to the summed loss of the training rows, where
        fan_in counts the links into the unit that the weight feeds.
    learning_rate : float, default=0.005
    batch_size, max_epochs, patience, validation_fraction, random_state, verbose : as for `FVSBN`
    n_jobs : ignored
        The work is done by BLAS, whose threads `threadpoolctl` controls.

    Attributes
    ----------
    n_parameters_, history_, score_is_exact_ : as for `NADE`
    """

    n_hidden: int = 4
    prune: float | None = None
    l2: float = 0.03
    learning_rate: float = 0.005

    _private: ClassVar[tuple[str, ...]] = ("_weights",)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_hidden", self.n_hidden, 1, whole=True)
        check_number("prune", self.prune, 0, 1, above=True, also=(None,))
        check_number("l2", self.l2, 0)

    def _fit_rows(self, train: Rows, valid: Rows, rng: np.random.Generator) -> None:
        linked = np.tri(train.n_columns, k=-1, dtype=bool)
        if self.prune is not None:
            linked &= dependent_pairs(train, self.prune)
        layout = _layout(train.n_columns, self.n_hidden)
        objective = _Objective(layout, linked, train, valid, self.l2)
        objective.initialise(rng)
        self._weights = layout.views(objective.best)
        self.n_parameters_ = int(np.count_nonzero(objective.mask))
        segments, rate = layout.segments({}), self.learning_rate
        optimizer = Optimizer(objective.best, segments, learning_rate=rate, mask=objective.mask)
        self._train(objective, optimizer, self.max_epochs, rng)

    def _score_rows(self, rows: Rows) -> Float64:
        return _score(self._weights, rows)

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        U, c, V, b = (self._weights[name] for name in "UcVb")
        size, rows = len(c) // len(b), np.empty((n, len(b)), np.uint8)
        for part in base.batches(n, 2048):
            count = part.stop - part.start
            x, h = np.empty((len(b), count), np.float32), np.empty((len(c), count), np.float32)
            for i in range(len(b)):
                group = slice(i * size, (i + 1) * size)
                h[group] = np.tanh(c[group, None] + U[group, :i] @ x[:i])
                x[i] = rng.random(count) < expit(b[i] + V[i, : group.stop] @ h[: group.stop])
            rows[part] = x.T
        return Rows.of(rows)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"weights": self._weights}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        layout = _layout(self.n_features_in_, len(state["weights"]["c"]) // self.n_features_in_)
        self._weights = checked_arrays(state["weights"], layout.shapes, np.float32)


class _Objective(BatchObjective):
    """`linked[i, j]` says whether the earlier column j is an input for column i."""

    def __init__(
        self, layout: ParameterLayout, linked: Array, train: Rows, valid: Rows, l2: float
    ) -> None:
        self.layout, self.train, self.valid, self.n_rows = layout, train, valid, len(train)
        self.best, self.mask = np.zeros((2, layout.size), np.float32)
        size = layout.shapes["c"][0] // len(linked)
        # A group with no inputs would only repeat the biases, so it is left out.
        active = linked.any(axis=1).repeat(size)
        masks = layout.views(self.mask)
        masks["U"][:] = linked.repeat(size, axis=0)
        masks["V"][:] = (linked | np.eye(len(linked), dtype=bool)).repeat(size, axis=1) & active
        masks["c"][:], masks["b"][:] = active, 1
        self.fan_in = {name: masks[name].sum(axis=1, keepdims=True) for name in "UV"}
        self.decay = np.zeros(layout.size, np.float32)
        for name, fan_in in self.fan_in.items():
            layout.views(self.decay)[name][:] = l2 * fan_in / len(train)

    def initialise(self, rng: np.random.Generator) -> None:
        weights = self.layout.views(self.best)
        for name, gain in (("U", 1.0), ("V", 0.1)):
            bound = gain / np.sqrt(np.maximum(self.fan_in[name], 1))
            weights[name][:] = rng.uniform(-bound, bound, weights[name].shape)
        weights["b"][:] = logit(base.smoothed_frequencies(self.train))
        self.best *= self.mask

    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        weights, gradients = self.layout.views(parameters), self.layout.views(out)
        x = self.train.bits(rows)
        row_weights = self.train.weights[rows].astype(np.float32) / len(rows)
        h, logits = _forward(weights, x)
        error = (0.5 * np.tanh(0.5 * logits) + (0.5 - x)) * row_weights[:, None]
        hidden_error = (error @ weights["V"]) * (1 - h * h)
        np.matmul(error.T, h, out=gradients["V"])
        np.matmul(hidden_error.T, x, out=gradients["U"])
        gradients["b"][:], gradients["c"][:] = error.sum(axis=0), hidden_error.sum(axis=0)
        out += self.decay * parameters
        return -float(row_weights @ _log_probability(logits, x))

    def validation_loss(self, parameters: Float32) -> float:
        scores = _score(self.layout.views(parameters), self.valid)
        return -float(np.average(scores, weights=self.valid.weights))

    def keep(self, parameters: Float32) -> None:
        self.best[:] = parameters


def _layout(n_columns: int, size: int) -> ParameterLayout:
    n_units = n_columns * int(size)
    return ParameterLayout(
        U=(n_units, n_columns), c=(n_units,), V=(n_columns, n_units), b=(n_columns,)
    )


def _forward(weights: Weights, x: Float32) -> tuple[Float32, Float32]:
    h = np.tanh(x @ weights["U"].T + weights["c"])
    return h, h @ weights["V"].T + weights["b"]


def _log_probability(logits: Float32, x: Float32) -> Float64:
    flipped = logits * (1 - 2 * x)
    losses = np.maximum(flipped, 0) + np.log1p(np.exp(-np.abs(flipped)))
    return np.asarray(-losses.sum(axis=1, dtype=np.float64))


def _score(weights: Weights, rows: Rows) -> Float64:
    width = len(weights["c"])
    return base.map_batches(lambda x: _log_probability(_forward(weights, x)[1], x), rows, width)
