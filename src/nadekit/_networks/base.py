"""The interface of a network. Every call takes a whole batch, so fused kernels keep their speed."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from nadekit._heads.base import Head
from nadekit._rows import Variable
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float32, Float64


class Network(ABC):
    """Gives each variable's head its outputs, from the variables before it in an order.

    `order` (D,) is the variable at each position; `codes` and `values` are as from `Rows.take`.
    """

    variables: Sequence[Variable]
    heads: Sequence[Head]
    parameters: Float32  # One flat vector, which is all that the optimiser sees.
    cost: int  # The weights that scoring one row applies.
    depends_on_position: bool  # Whether a variable's outputs depend on its place in the order.

    @abstractmethod
    def log_prob(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        *,
        first_position: int = 0,
        itemise: bool = False,
    ) -> Float64:
        """log p of each row (n,) or, with `itemise`, its terms (n, D).

        Cells before `first_position` are only conditioned on. Unobserved cells are skipped.
        A number on a grid gets the probability of its code.
        """

    @abstractmethod
    def complete(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        seeds: Array,
        support: Array | None,
        **options: bool,
    ) -> Float64:
        """Draw each row's unobserved cells in place, from the outcomes in `support`.

        With `observed_first=True`, the observed cells are read before the others. With
        `weigh=True`, return each row's log importance weight. A grid's values stay NaN.
        """

    @abstractmethod
    def sample(self, order: Array, seeds: Array, support: Array) -> tuple[Array, Float64]:
        """The codes and values of a whole row for each seed."""

    def outputs_given_observed(
        self, codes: Array, values: Float64, columns: Sequence[int] | None = None
    ) -> list[Float32]:
        """Each head's outputs (n, n_outputs), if it came straight after the observed cells.

        With `columns`, only those variables' heads. Only a network that reads any order needs it.
        """
        raise NotImplementedError

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Its entry in a model file. Its "type" is a key of `NETWORK_TYPES`."""

    @classmethod
    @abstractmethod
    def from_dict(cls, variables: Sequence[Variable], tree: dict[str, Any]) -> Self:
        """The network that `to_dict` described. Raises ValueError if that is inconsistent."""

    def set_parameters(self, parameters: Float32) -> None:
        self.parameters[:] = parameters

    def with_parameters(self, parameters: Float32) -> Self:
        """The same network with another vector, which is not copied."""
        other = copy.copy(self)
        other.parameters = parameters
        return other


class KernelNetwork(Network):
    """A network on the compiled kernels, which take many training steps in one call."""

    n_features: int

    @abstractmethod
    def features(self, order: Array, codes: Array, values: Float64) -> Array:
        """The hidden features of whole rows, as (n, n_features)."""

    @abstractmethod
    def new_workspace(self, batch_size: int) -> Any:
        """Memory that calls of `train_steps` share."""

    @abstractmethod
    def train_steps(
        self,
        orders: Array,
        first_positions: Array,
        batches: tuple[Array, Float64, Float64],
        batch_size: int,
        optimizer: Optimizer,
        workspace: Any,
        n_threads: int,
    ) -> Float64:
        """Step `optimizer` once for each batch of (codes, values, weights). Return each log p.

        `orders` has one row, or one for each batch. A deep network leaves out the predictions
        before each batch's first position. The network's own parameters do not change.
        """
