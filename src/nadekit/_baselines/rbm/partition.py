"""An RBM's normalising constant Z, and draws from it: exact where possible, else by annealing."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from nadekit._baselines.rbm.exact import Enumeration
from nadekit._baselines.rbm.machine import Layer, Machine, as_columns, blocks, new_stream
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


@dataclass
class Normaliser:
    """A trained machine's Z and samples: exact if a layer can be enumerated, else annealed.

    Z is found on first use, since features do not need it and it can take a minute.
    """

    machine: Machine
    annealing: Annealing
    known: Partition | None = None

    @property
    def is_exact(self) -> bool:
        return exact_work(self.machine.hidden, self.machine.visible.n_units) < math.inf

    def partition(self, n_threads: int) -> Partition:
        if self.known is None and self.is_exact:
            self.known = Partition(*[Exact(self.machine, n_threads).log_partition] * 3)
        self.known = self.known or self.estimate()
        return self.known

    def estimate(self) -> Partition:
        rng = np.random.default_rng(self.annealing.seed)
        _, log_weights = anneal(self.machine, self.annealing, self.annealing.n_chains, rng)
        return _summarise(log_weights, rng)

    def sample(self, n: int, rng: np.random.Generator, n_threads: int) -> Array:
        if self.is_exact and n > 0:
            return Exact(self.machine, n_threads).sample(n, rng)
        rows = np.empty((n, self.machine.visible.n_units), np.uint8)
        for block in blocks(n):
            rows[block] = anneal(self.machine, self.annealing, block.stop - block.start, rng)[0]
        return rows


def exact_work(hidden: Layer, n_columns: int) -> float:
    """The cost of the cheapest enumeration, or infinity if all are out of reach."""
    work = min(_hidden_work(hidden, n_columns), _visible_work(hidden, n_columns))
    return work if work <= _MAX_WORK else math.inf


def _hidden_work(layer: Layer, n_facing: int) -> float:
    half = layer.states_per_group ** -(-layer.n_groups // 2)
    if half * (n_facing + layer.n_units) > _MAX_TABLE:
        return math.inf
    return layer.n_states * (n_facing + _WORK_PER_STATE)


def _visible_work(hidden: Layer, n_columns: int) -> float:
    if hidden.kind == boltzmann.BINARY:
        return _hidden_work(Layer(boltzmann.BINARY, n_columns), hidden.n_units)
    if n_columns > _MAX_LISTED_COLUMNS:
        return math.inf
    return float(2**n_columns * (hidden.n_units + n_columns) * _WORK_PER_SCORED_UNIT)


class Exact:
    """Z and independent draws, from whichever layer has the cheaper enumeration."""

    def __init__(self, machine: Machine, n_threads: int) -> None:
        self._machine = machine
        hidden, n_columns = machine.hidden, machine.visible.n_units
        weights, b, c = (
            array.astype(np.float64)
            for array in (machine.weights, machine.visible_bias, machine.hidden_bias)
        )
        self._over_hidden = _hidden_work(hidden, n_columns) <= _visible_work(hidden, n_columns)
        self._states: Enumeration | _ListedRows
        if self._over_hidden:
            self._states = Enumeration(hidden.patterns(), weights, c, b, n_threads)
        elif hidden.kind == boltzmann.BINARY:  # The two layers are alike, so they can swap.
            self._states = Enumeration(hidden.patterns(), weights.T, b, c, n_threads)
        else:
            self._states = _ListedRows(machine)
        self.log_partition = self._states.log_partition

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        states = self._states.sample(n, rng)
        if not self._over_hidden:
            return states.astype(np.uint8)
        rows, stream = np.empty((n, self._machine.visible.n_units), np.uint8), new_stream(rng)
        for block in blocks(n):
            visible = self._machine.visible_given(as_columns(states[block]), stream)
            rows[block] = visible.T[: block.stop - block.start]
        return rows


class _ListedRows:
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
    start_bias = plan.start_bias
    hidden, visible, stream = machine.hidden, machine.visible, new_stream(rng)
    no_bias = np.zeros_like(machine.hidden_bias)
    shift = machine.visible_bias - start_bias
    chains = visible.activate(
        np.zeros((visible.n_units, padded(n_chains)), np.float32), start_bias, stream
    )
    log_start = math.log(hidden.n_states) + np.logaddexp(0, start_bias.astype(np.float64)).sum()
    log_weights = np.full(chains.shape[1], log_start)
    previous = 0.0
    for beta in _temperatures(plan.n_temperatures).tolist():
        inputs = machine.weights @ chains
        inputs += machine.hidden_bias[:, None]
        log_weights += (beta - previous) * (shift @ chains)
        log_weights += hidden.log_normaliser(inputs, no_bias, beta)
        log_weights -= hidden.log_normaliser(inputs, no_bias, previous)
        drive = machine.weights.T @ hidden.activate(inputs, no_bias, stream, beta)
        chains = visible.activate(drive, start_bias + beta * shift, stream, beta)
        previous = beta
    return chains.T[:n_chains].astype(np.uint8), log_weights[:n_chains]


def _temperatures(n_steps: int) -> Float64:
    """Inverse temperatures up to 1, closer together where the model's modes have formed."""
    return 1 - np.linspace(1, 0, n_steps + 1)[1:] ** 2


def _summarise(log_weights: Float64, rng: np.random.Generator) -> Partition:
    """The log of the mean weight, with a bootstrap interval over the chains."""
    count = len(log_weights)
    resampled = logsumexp(rng.choice(log_weights, (_RESAMPLES, count)), axis=1)
    low, high = np.quantile(resampled, [0.025, 0.975]) - math.log(count)
    return Partition(float(logsumexp(log_weights) - math.log(count)), float(low), float(high))
