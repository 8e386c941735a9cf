"""The arithmetic that the RBM, the multinomial RBM and the forest share.

All three have the energy -b.x - c.h - h.Wx, and differ only in the hidden vectors they allow.
Batches of examples are (units, n) float32 arrays, one example a column; see `as_columns`.
"""

from dataclasses import dataclass

import numpy as np

from nadekit._baselines.base import batches
from nadekit._kernels import boltzmann
from nadekit._kernels.core.simd import padded
from nadekit._typing import Array, Float32, Float64

_MEANS = np.zeros(0, np.uint64)  # In place of a random stream, asks for means.


@dataclass(frozen=True)
class Layer:
    """`n_groups` independent groups of `size` units, of one of the kernel's three kinds."""

    kind: int
    n_groups: int
    size: int = 1

    def __post_init__(self) -> None:
        # The kernels do not check these, and they may come from a file.
        is_valid = {
            boltzmann.BINARY: self.size == 1,
            boltzmann.SOFTMAX: True,
            boltzmann.TREE: self.size & (self.size + 1) == 0,
        }
        if not is_valid.get(self.kind) or min(self.size, self.n_groups) < 1:
            raise ValueError(f"{self} is not a possible layer")

    @property
    def n_units(self) -> int:
        return self.n_groups * self.size

    @property
    def states_per_group(self) -> int:
        return self.size if self.kind == boltzmann.SOFTMAX else self.size + 1

    @property
    def n_states(self) -> int:
        return int(self.states_per_group**self.n_groups)

    def patterns(self) -> Array:
        """The states of one group, as rows of units."""
        if self.kind == boltzmann.SOFTMAX:
            return np.eye(self.size)
        paths = np.zeros((self.size + 1, self.size))
        for state, path in enumerate(paths):
            node = self.size + 1 + state  # Counted from 1, so a left child is even.
            while node > 1:
                path[node // 2 - 1] = node % 2 == 0
                node //= 2
        return paths

    def activate(
        self, inputs: Float32, bias: Float32, stream: Array = _MEANS, scale: float = 1.0
    ) -> Float32:
        """The units' means, or a draw of them if a `new_stream` is given."""
        out = np.empty_like(inputs)
        boltzmann.activate(self.kind, self.size, inputs, bias, scale, stream, out)
        return out

    def log_normaliser(self, inputs: Float32, bias: Float32, scale: float = 1.0) -> Float32:
        out = np.empty(inputs.shape[1], np.float32)
        boltzmann.log_normaliser(self.kind, self.size, inputs, bias, scale, out)
        return out


@dataclass
class Machine:
    """An RBM's parameters: W of shape (H, D), b and c."""

    hidden: Layer
    weights: Float32
    visible_bias: Float32
    hidden_bias: Float32

    def __post_init__(self) -> None:
        self.visible = Layer(boltzmann.BINARY, len(self.visible_bias))

    def hidden_given(self, visible: Float32, stream: Array = _MEANS) -> Float32:
        return self.hidden.activate(self.weights @ visible, self.hidden_bias, stream)

    def hidden_means(self, rows: Array) -> Float32:
        return self.hidden_given(as_columns(rows)).T[: len(rows)]

    def visible_given(self, hidden: Float32, stream: Array = _MEANS) -> Float32:
        return self.visible.activate(self.weights.T @ hidden, self.visible_bias, stream)

    def gibbs(self, visible: Float32, n_steps: int, stream: Array) -> Float32:
        for _ in range(n_steps):
            visible = self.visible_given(self.hidden_given(visible, stream), stream)
        return visible

    def log_weight(self, rows: Array) -> Float64:
        """log p(row) + log Z, which is minus the free energy."""
        result = np.empty(len(rows))
        for part in batches(len(rows)):
            inputs = self.weights @ as_columns(rows[part])
            result[part] = rows[part] @ self.visible_bias.astype(np.float64)
            of_hidden = self.hidden.log_normaliser(inputs, self.hidden_bias)
            result[part] += of_hidden[: len(rows[part])]
        return result

    def mean_field(self, rows: Float32, n_iterations: int) -> Float32:
        """Approximate p(x_i = 1 | x_<i) by equation 5 of Wang and Wu (2018), from mu = 0."""
        W, b, c = self.weights, self.visible_bias, self.hidden_bias
        x = as_columns(rows)
        prefix, conditionals = np.zeros((len(c), x.shape[1]), np.float32), np.empty_like(x)
        for i in range(len(b)):
            rest, inputs = Layer(self.visible.kind, len(b) - i), prefix
            for _ in range(n_iterations):
                tau = self.hidden.activate(inputs, c)
                mu = rest.activate(W[:, i:].T @ tau, b[i:])
                inputs = prefix + W[:, i:] @ mu
            conditionals[i] = mu[0]
            prefix += np.outer(W[:, i], x[i])
        return conditionals.T[: len(rows)]


def new_stream(rng: np.random.Generator) -> Array:
    """The state of the kernel's random numbers."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


def as_columns(rows: Array) -> Float32:
    """Rows as the columns of a batch, with zero columns added to fill the last SIMD vector."""
    columns = np.zeros((rows.shape[1], padded(len(rows))), np.float32)
    columns[:, : len(rows)] = rows.T
    return columns
