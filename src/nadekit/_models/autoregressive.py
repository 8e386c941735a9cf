"""What every model that runs on the network kernels shares."""

from typing import Any, ClassVar

import numpy as np

from nadekit._kernels.layout import UNOBSERVED
from nadekit._models.base import DensityModel
from nadekit._models.chains import ChainMixture, chains_of, spread_remainder
from nadekit._models.network import Network
from nadekit._tables.rows import Rows
from nadekit._typing import Array, Float64, TableLike


class AutoregressiveModel(DensityModel):
    """A `ChainMixture` behind the public methods. `_fit` must call `_install`."""

    _private: ClassVar[tuple[str, ...]] = ("_schema", "_mixture", "_drawable", "_any_order")

    def score_columns(self, X: TableLike) -> Float64:
        """Each column's share of `score_samples`, in nats.

        With one order, these are the exact chain-rule terms, log p(cell | cells before it). A
        mixture of orders has no chain rule, so there they are an attribution: the orders' terms
        under each row's posterior weights, with the remainder spread evenly. An unobserved or
        ignored cell gets 0.

        Returns
        -------
        array of shape (n_rows, n_columns), in the training columns' order
        """
        rows = self._encode(X)
        terms = np.empty((len(rows), len(self._schema.modelled)))

        def work(part: slice) -> None:
            terms[part] = self._mixture.terms(*rows.take(part))

        self._mixture.in_slices(work, len(rows), self._n_threads)
        return self._schema.widen(terms)

    def _score_rows(self, rows: Rows) -> Float64:
        return self._mixture.score(rows, self._n_threads)

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        return self._mixture.sample(n, rng, self._drawable, self._n_threads)

    def _install(self, mixture: ChainMixture, counts: Float64, *, any_order: bool) -> None:
        """`counts` is from `Network.count_codes`: only outcomes that were seen are drawn."""
        self._mixture, self._drawable, self._any_order = mixture, counts > 0, any_order

    def _export(self) -> dict[str, Any]:
        mixture = self._mixture
        networks = [
            network.to_tree()
            | {"orders": np.array([it.order for it in mixture.chains if it.network is network])}
            for network in mixture.networks
        ]
        return super()._export() | {
            "networks": networks,
            "mixture_weights": mixture.weights,
            "drawable": self._drawable,
            "any_order": self._any_order,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        chains = [
            chain
            for tree in state["networks"]
            for chain in chains_of(Network.from_tree(self._schema.modelled, tree), tree["orders"])
        ]
        if state["drawable"].shape != chains[0].network.layout.input_row.shape:
            raise ValueError("its outcomes do not match its columns")
        mixture = ChainMixture(chains, state["mixture_weights"])
        self._install(mixture, state["drawable"], any_order=state["any_order"])
