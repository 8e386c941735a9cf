"""The distribution that a fitted model is: a mixture of networks, each read in one order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._kernels.binary.panels import PANEL, supports_binary_kernels
from nadekit._kernels.binary.sample import draw_bits
from nadekit._kernels.core.layout import Layout
from nadekit._kernels.core.simd import LANES, padded
from nadekit._kernels.sample import complete_rows
from nadekit._kernels.score import score_rows
from nadekit._networks.shallow.network import Network
from nadekit._rows import UNOBSERVED, Rows
from nadekit._schema.columns import Column
from nadekit._threads import for_each_slice
from nadekit._typing import Array, Float32, Float64, Indices

# Bounds on a slice of work, in weights applied: worth a thread, yet quick to interrupt.
_LEAST_WORK, _MOST_WORK = 4e6, 1e9
_MOST_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class OrderedNetwork:
    """One chain rule: a network and the column at each position."""

    network: Network
    order: Array

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Under joblib it would come back read-only, for which the kernels compile again.
        vars(self).update(state, order=np.array(state["order"]))

    def score(self, codes: Array, values: Float64, **options: Any) -> Float64:
        """See `score_rows`. An unobserved cell is skipped, which is not summing it out."""
        return score_rows(*self._arguments, codes, values, **options)

    def complete(
        self, codes: Array, values: Float64, seeds: Array, support: Array | None, **options: Any
    ) -> Float64:
        """See `complete_rows`."""
        net, parameters = self.network.layout, self.network.parameters
        draws = (seeds, None if support is None else np.require(support, requirements="W"))
        return complete_rows(net, parameters, self.order, codes, values, *draws, **options)

    def draw(self, seeds: Array, support: Array) -> tuple[Array, Float64]:
        """The codes and values of a whole row for each seed."""
        heads = self.network.layout.columns["head"]
        values = np.full(
            (len(seeds), np.count_nonzero(self.network.layout.columns["is_numeric"])), np.nan
        )
        if supports_binary_kernels(self.network.layout):
            return draw_bits(*self._arguments, seeds), values
        codes = np.full((len(seeds), len(heads)), UNOBSERVED, np.int16)
        self.complete(codes, values, seeds, support)
        return codes, values

    @property
    def _arguments(self) -> tuple[Layout, Float32, Float32, Array]:
        network = self.network
        return network.layout, network.parameters, network.factors(self.order), self.order


def ordered_networks(network: Network, orders: Any) -> list[OrderedNetwork]:
    every = np.arange(len(network.columns))
    # The kernels index by these without checking, and they may come from a file.
    if not all(np.array_equal(np.sort(order), every) for order in orders):
        raise ValueError("an order is not a permutation of the columns")
    return [OrderedNetwork(network, np.array(order, np.int32)) for order in orders]


class Mixture:
    """p(row) = sum over k of weight_k * p_k(row)."""

    def __init__(self, chains: list[OrderedNetwork], weights: Float64 | None = None) -> None:
        self.chains = chains
        self.weights = np.full(len(chains), 1 / len(chains)) if weights is None else weights
        self.log_weights = np.log(self.weights)

    @property
    def columns(self) -> list[Column]:
        return self.chains[0].network.columns

    @property
    def networks(self) -> list[Network]:
        return list({id(chain.network): chain.network for chain in self.chains}.values())

    def places(self, network: Network) -> list[int]:
        """Where a network's chains are."""
        return [place for place, chain in enumerate(self.chains) if chain.network is network]

    def in_slices(
        self, work: Callable[[slice], object], n_rows: int, n_threads: int, repeats: float = 1
    ) -> None:
        """Share out rows that each cost about `repeats` scorings."""
        cost = repeats * sum(len(chain.network.parameters) for chain in self.chains)
        most = min(_MOST_WORK / cost, _MOST_CELLS / (repeats * len(self.columns)))
        size = int(min(max(n_rows / (4 * n_threads), _LEAST_WORK / cost), most)) + 1
        if repeats < LANES:
            size = padded(size, PANEL if size > PANEL // 2 else LANES)
        for_each_slice(work, n_rows, size, n_threads)

    def joint(self, codes: Array, values: Float64) -> Float64:
        """log(weight_k * p_k(row)), as (n_chains, n_rows)."""
        scores = np.array([chain.score(codes, values) for chain in self.chains])
        scores += self.log_weights[:, None]
        return scores

    def complete(
        self,
        codes: Array,
        values: Float64,
        choices: Indices,
        seeds: Array,
        support: Array | None,
        **options: bool,
    ) -> Float64:
        """`OrderedNetwork.complete`, with each row along the chain of its choice."""
        log_weights = np.zeros(len(codes))
        for index in np.unique(choices):
            rows = np.flatnonzero(choices == index)
            cells = (codes[rows], values[rows])
            found = self.chains[index].complete(*cells, seeds[rows], support, **options)
            codes[rows], values[rows] = cells
            log_weights[rows[: len(found)]] = found
        return log_weights

    def score(self, rows: Rows, n_threads: int) -> Float64:
        """log p of each row, skipping unobserved cells as training does."""
        scores = np.empty(len(rows))

        def work(part: slice) -> None:
            scores[part] = log_sum_exp(self.joint(*rows.take(part)))

        self.in_slices(work, len(rows), n_threads)
        return scores

    def terms(self, codes: Array, values: Float64) -> Float64:
        """The chains' terms under each row's posterior weights, the remainder spread evenly."""
        terms = np.array([chain.score(codes, values, itemise=True) for chain in self.chains])
        if len(terms) == 1:
            return terms[0]  # type: ignore[no-any-return]
        joint = terms.sum(axis=2) + self.log_weights[:, None]
        scores = log_sum_exp(joint)
        mean = np.einsum("kn,knd->nd", np.exp(joint - scores), terms)
        return spread_remainder(mean, scores, codes)

    def sample(self, n: int, rng: np.random.Generator, support: Array, n_threads: int) -> Rows:
        """Whole rows: choose a chain, then draw along it."""
        is_binary = all(column.is_bit for column in self.columns)
        codes = np.empty((n, len(self.columns)), np.uint8 if is_binary else np.int16)
        values = np.empty((n, sum(column.is_numeric for column in self.columns)))
        seeds = rng.integers(2**64, size=n, dtype=np.uint64)
        choices = rng.choice(len(self.chains), n, p=self.weights)

        def work(part: slice) -> None:
            for index, chain in enumerate(self.chains):
                rows = part.start + np.flatnonzero(choices[part] == index)
                codes[rows], values[rows] = chain.draw(seeds[rows], support)

        self.in_slices(work, n, n_threads, 1 / len(self.chains))
        return Rows.of(codes, values)


def log_sum_exp(terms: Float64, axis: int = 0) -> Float64:
    """SciPy's function spends 100 microseconds on checks, which one row cannot afford."""
    if terms.shape[axis] == 1:
        return terms.squeeze(axis)
    peak = terms.max(axis, keepdims=True)
    return np.log(np.exp(terms - peak).sum(axis)) + peak.squeeze(axis)  # type: ignore[no-any-return]


def spread_remainder(terms: Float64, scores: Float64, codes: Array) -> Float64:
    """Make each row's terms sum to its score, by equal additions to its observed cells."""
    observed = codes != UNOBSERVED
    each = (scores - terms.sum(axis=1)) / np.maximum(observed.sum(axis=1), 1)
    return terms + observed * each[:, None]  # type: ignore[no-any-return]
