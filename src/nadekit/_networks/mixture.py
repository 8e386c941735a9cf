"""A mixture of networks, each read in one order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._grid import draw_within, grid_variables, log_within
from nadekit._kernels.binary.panels import PANEL
from nadekit._kernels.core.simd import LANES, padded
from nadekit._networks.base import Network
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED, Rows, Variable
from nadekit._threads import for_each_slice
from nadekit._typing import Array, Float64, Indices

# Bounds on a slice of work, in weights applied: worth a thread, yet quick to interrupt.
_LEAST_WORK, _MOST_WORK = 4e6, 1e9
_MOST_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class OrderedNetwork:
    """A network, and the variable at each position of its chain rule."""

    network: Network
    order: Array

    def score(self, codes: Array, values: Float64, **options: Any) -> Float64:
        """`Network.log_prob` in this order."""
        return self.network.log_prob(self.order, codes, values, **options)


def ordered_networks(network: Network, orders: Any) -> list[OrderedNetwork]:
    every = np.arange(len(network.variables))
    # The kernels index by these without checking, and they may come from a file.
    if not all(np.array_equal(np.sort(order), every) for order in orders):
        raise ValueError("an order is not a permutation of the columns")
    return [OrderedNetwork(network, np.array(order, np.int32)) for order in orders]


class Mixture:
    """p(row) = sum over k of weight_k * p_k(row)."""

    def __init__(self, components: list[OrderedNetwork], weights: Float64 | None = None) -> None:
        self.components = components
        self.weights = np.full(len(components), 1 / len(components)) if weights is None else weights
        self.log_weights = np.log(self.weights)
        self.cost = sum(it.network.cost for it in components)  # Of scoring one row.
        self.has_grid = bool(grid_variables(self.variables))

    @property
    def variables(self) -> Sequence[Variable]:
        return self.components[0].network.variables

    @property
    def orders(self) -> Array:
        return np.array([component.order for component in self.components])

    @property
    def networks(self) -> list[Network]:
        return list(dict.fromkeys(component.network for component in self.components))

    def places(self, network: Network) -> list[int]:
        """The indices of a network's components."""
        return [place for place, it in enumerate(self.components) if it.network is network]

    def in_slices(
        self, work: Callable[[slice], object], n_rows: int, n_threads: int, repeats: float = 1
    ) -> None:
        """Run `work` on slices of rows, in threads. A row costs about `repeats` scorings."""
        cost = repeats * self.cost
        most = min(_MOST_WORK / cost, _MOST_CELLS / (repeats * len(self.variables)))
        size = int(min(max(n_rows / (4 * n_threads), _LEAST_WORK / cost), most)) + 1
        if repeats < LANES:
            size = padded(size, PANEL if size > PANEL // 2 else LANES)
        for_each_slice(work, n_rows, size, n_threads)

    def joint(self, codes: Array, values: Float64) -> Float64:
        """log(weight_k * p_k(row)), as (n_components, n_rows), without the part `within`."""
        scores = np.array([component.score(codes, values) for component in self.components])
        scores += self.log_weights[:, None]
        return scores

    def within(self, codes: Array, values: Float64) -> Float64:
        """log p(each row's numbers | their bins), which is the same in every component."""
        if not self.has_grid:
            return np.zeros(len(codes))
        # A running sum adds in the same order for one row as for many.
        return np.asarray(log_within(self.variables, codes, values).cumsum(axis=1)[:, -1])

    def all_within(self, rows: Rows) -> Float64:
        """`within`, a slice at a time."""
        parts = [self.within(*rows.take(part)) for part in rows.slices() if self.has_grid]
        return np.concatenate(parts) if parts else np.zeros(len(rows))

    def complete(
        self,
        codes: Array,
        values: Float64,
        choices: Indices,
        seeds: Array,
        support: Array | None,
        **options: bool,
    ) -> Float64:
        """`Network.complete`, with each row in the component that `choices` gives it."""
        log_weights = np.zeros(len(codes))
        for index in np.unique(choices):
            rows = np.flatnonzero(choices == index)
            cells = (codes[rows], values[rows])
            network, order = self.components[index].network, self.components[index].order
            found = network.complete(order, *cells, seeds[rows], support, **options)
            codes[rows], values[rows] = cells
            log_weights[rows[: len(found)]] = found
        return log_weights

    def score(self, rows: Rows, n_threads: int) -> Float64:
        """log p of each row, skipping unobserved cells as training does."""
        scores = np.empty(len(rows))

        def work(part: slice) -> None:
            cells = rows.take(part)
            scores[part] = log_sum_exp(self.joint(*cells)) + self.within(*cells)

        self.in_slices(work, len(rows), n_threads)
        return scores

    def terms(self, codes: Array, values: Float64) -> Float64:
        """The components' terms under each row's posterior weights, the remainder spread evenly."""
        terms = np.array([it.score(codes, values, itemise=True) for it in self.components])
        if self.has_grid:
            terms += log_within(self.variables, codes, values)
        if len(terms) == 1:
            return terms[0]  # type: ignore[no-any-return]
        joint = terms.sum(axis=2) + self.log_weights[:, None]
        scores = log_sum_exp(joint)
        mean = np.einsum("kn,knd->nd", np.exp(joint - scores), terms)
        return spread_remainder(mean, scores, codes)

    def sample(self, n: int, rng: np.random.Generator, support: Array, n_threads: int) -> Rows:
        """Whole rows: choose a component, then sample from it."""
        is_binary = all(column.is_bit for column in self.variables)
        codes = np.empty((n, len(self.variables)), np.uint8 if is_binary else np.int16)
        values = np.empty((n, sum(column.is_numeric for column in self.variables)))
        seeds = rng.integers(2**64, size=n, dtype=np.uint64)
        choices = rng.choice(len(self.components), n, p=self.weights)

        def work(part: slice) -> None:
            for index, it in enumerate(self.components):
                rows = part.start + np.flatnonzero(choices[part] == index)
                codes[rows], values[rows] = it.network.sample(it.order, seeds[rows], support)

        self.in_slices(work, n, n_threads, 1 / len(self.components))
        draw_within(self.variables, codes, values, rng)
        return Rows.of(codes, values)


def spread_remainder(terms: Float64, scores: Float64, codes: Array) -> Float64:
    """Make each row's terms sum to its score, by equal additions to its observed cells."""
    observed = codes != UNOBSERVED
    each = (scores - terms.sum(axis=1)) / np.maximum(observed.sum(axis=1), 1)
    return terms + observed * each[:, None]  # type: ignore[no-any-return]
