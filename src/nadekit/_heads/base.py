"""The base class of the heads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from nadekit._heads.states import States
from nadekit._rows import Variable
from nadekit._typing import Array, Float64


@dataclass(frozen=True, eq=False)
class Head(ABC):
    """The distribution of one variable, as a function of a network's outputs for it.

    `counts` and `seen` have an entry for each discrete code, and a last one for other numbers.
    """

    variable: Variable
    n_components: int  # Only a head for numbers uses it.

    @classmethod
    @abstractmethod
    def supports(cls, variable: Variable) -> bool: ...

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    def n_logits(self) -> int:
        """How many of the first outputs are logits. Direct weights lead only to those."""
        return self.n_outputs

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Its fields of the kernels' `COLUMN` record. The kernels branch on the field "head"."""

    @abstractmethod
    def initial_bias(self, counts: Float64) -> Float64:
        """Outputs that give roughly the distribution of the training rows."""

    def support(self, seen: Array) -> Array:
        """Which outcomes may be sampled, given which ones training saw."""
        return seen

    @abstractmethod
    def states(self, seen: Array, sharpness: float) -> dict[str, Array]:
        """The fields code, value, half_width, low, high and in_support of its `States`.

        `sharpness` is how fast other columns' log probabilities change with the normalised number.
        """

    @abstractmethod
    def probabilities(self, outputs: Float64, states: States) -> Float64:
        """The probability of each state (n, n_states), from outputs (n, n_outputs)."""
