"""An RBM's normalising constant Z, and draws from it: exact where possible, else by annealing."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from nadekit._baselines.base import batches
from nadekit._baselines.rbm.exact import Enumeration
from nadekit._baselines.rbm.machine import Layer, Machine, as_columns, new_stream
from nadekit._kernels import boltzmann
from nadekit._kernels.core.simd import padded
from nadekit._typing import Array, Float32, Float64

# Enumeration takes about a second for 5e9 units of work.
_MAX_WORK = 2**36
_WORK_PER_STATE = 32  # What a state costs apart from its columns.
_WORK_PER_SCORED_UNIT = 16  # What a hidden unit costs when visible rows are scored one by one.
_MAX_TABLE = 2**25  # Entries in one of the enumeration's tables.
_MAX_LISTED_COLUMNS = 20
_RESAMPLES = 1000


class Partition(NamedTuple):
    """log Z in nats, with a 95% interval that has no width if the value is exact."""

    value: float
    low: float
    high: float


class Annealing(NamedTuple):
    """How AIS is run. It starts from independent columns with the logits `start_bias`."""

    start_bias: Float32
    n_chains: int
    n_temperatures: int
    seed: int


def exact_work(hidden: Layer, n_columns: int) -> float:
    """The cost of the cheapest enumeration, or infinity if none is feasible."""
    work = min(_hidden_work(hidden, n_columns), _visible_work(hidden, n_columns))
    return work if work <= _MAX_WORK else math.inf


def _hidden_work(layer: Layer, n_other: int) -> float:
    half = layer.states_per_group ** -(-layer.n_groups // 2)
    if half * (n_other + layer.n_units) > _MAX_TABLE:
        return math.inf
    return layer.n_states * (n_other + _WORK_PER_STATE)


def _visible_work(hidden: Layer, n_columns: int) -> float:
    if hidden.kind == boltzmann.BINARY:
        return _hidden_work(Layer(boltzmann.BINARY, n_columns), hidden.n_units)
    if n_columns > _MAX_LISTED_COLUMNS:
        return math.inf
    return float(2**n_columns * (hidden.n_units + n_columns) * _WORK_PER_SCORED_UNIT)


class Exact:
    """Z and independent draws, from whichever layer has the cheaper enumeration."""

    def __init__(self, machine: Machine, n_threads: int) -> None:
        self._machine, hidden, n_columns = machine, machine.hidden, machine.visible.n_units
        arrays = machine.weights, machine.visible_bias, machine.hidden_bias
        W, b, c = (array.astype(np.float64) for array in arrays)
        self._over_hidden = _hidden_work(hidden, n_columns) <= _visible_work(hidden, n_columns)
        self._states: Enumeration | _VisibleStates
        if self._over_hidden:
            self._states = Enumeration(hidden.patterns(), W, c, b, n_threads)
        elif hidden.kind == boltzmann.BINARY:  # The model is symmetric in its two layers.
            self._states = Enumeration(hidden.patterns(), W.T, b, c, n_threads)
        else:
            self._states = _VisibleStates(machine)
        self.log_partition = self._states.log_partition

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        states = self._states.sample(n, rng)
        if not self._over_hidden:
            return states.astype(np.uint8)
        rows, stream = np.empty((n, self._machine.visible.n_units), np.uint8), new_stream(rng)
        for part in batches(n):
            visible = self._machine.visible_given(as_columns(states[part]), stream)
            rows[part] = visible.T[: part.stop - part.start]
        return rows


class _VisibleStates:
    """Every visible row with its weight, for few columns under a large grouped layer."""

    def __init__(self, machine: Machine) -> None:
        n_columns = machine.visible.n_units
        self._rows = np.indices((2,) * n_columns, np.uint8).reshape(n_columns, -1).T
        self._log_weights = machine.log_weight(self._rows)
        self.log_partition = float(logsumexp(self._log_weights))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self._rows[rng.choice(len(self._rows), n, p=softmax(self._log_weights))]


def anneal(
    machine: Machine, plan: Annealing, n_chains: int, rng: np.random.Generator
) -> tuple[Array, Float64]:
    """Annealed importance sampling: each chain's last row, and the log of its estimate of Z."""
    hidden, visible, stream = machine.hidden, machine.visible, new_stream(rng)
    no_bias = np.zeros_like(machine.hidden_bias)
    shift = machine.visible_bias - plan.start_bias
    zeros = np.zeros((visible.n_units, padded(n_chains)), np.float32)
    chains = visible.activate(zeros, plan.start_bias, stream)
    log_start = math.log(hidden.n_states) + np.logaddexp(0, plan.start_bias.astype(float)).sum()
    log_weights = np.full(chains.shape[1], log_start)
    previous = 0.0
    # Inverse temperatures, closer together near 1, where the model's modes have formed.
    for beta in (1 - np.linspace(1, 0, plan.n_temperatures + 1)[1:] ** 2).tolist():
        inputs = machine.weights @ chains
        inputs += machine.hidden_bias[:, None]
        log_weights += (beta - previous) * (shift @ chains)
        log_weights += hidden.log_normaliser(inputs, no_bias, beta)
        log_weights -= hidden.log_normaliser(inputs, no_bias, previous)
        visible_inputs = machine.weights.T @ hidden.activate(inputs, no_bias, stream, beta)
        chains = visible.activate(visible_inputs, plan.start_bias + beta * shift, stream, beta)
        previous = beta
    return chains.T[:n_chains].astype(np.uint8), log_weights[:n_chains]


def estimate_partition(machine: Machine, plan: Annealing) -> Partition:
    """The log of the mean AIS weight, with a bootstrap interval over the chains."""
    rng, count = np.random.default_rng(plan.seed), plan.n_chains
    _, log_weights = anneal(machine, plan, count, rng)
    resampled = logsumexp(rng.choice(log_weights, (_RESAMPLES, count)), axis=1)
    low, high = np.quantile(resampled, [0.025, 0.975]) - math.log(count)
    return Partition(float(logsumexp(log_weights) - math.log(count)), float(low), float(high))
