"""What the networks in PyTorch share: named weights, their file entry, and scores from logits."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nadekit._checks import checked_arrays
from nadekit._heads.discrete import BernoulliHead
from nadekit._networks.autograd.runtime import Tensor, Weights, import_torch, single_threaded
from nadekit._networks.base import Network
from nadekit._numerics import log_expit, logit
from nadekit._rows import UNOBSERVED, Variable
from nadekit._threads import raise_if_abandoned
from nadekit._training.parameters import ParameterLayout
from nadekit._typing import Array, Float32, Float64


class AutogradNetwork(Network):
    """Gives each binary variable a logit. Training differentiates `logits`.

    `sizes` are the whole numbers that decide the shapes of the weights.
    """

    type: ClassVar[str]
    any_order: ClassVar[bool]
    decayed: ClassVar[tuple[str, ...]]  # The weights that weight decay applies to.
    depends_on_position = False

    def __init__(self, variables: Sequence[Variable], **sizes: int) -> None:
        if not all(variable.is_bit for variable in variables):
            raise ValueError("its columns are not all binary")
        self.variables, self.sizes = variables, {name: int(it) for name, it in sizes.items()}
        self.heads = [BernoulliHead(variable, n_components=0) for variable in variables]
        self.layout = ParameterLayout(**self.shapes())
        self.parameters = np.zeros(self.layout.size, np.float32)
        self.cost = self.weights_applied() * (len(variables) if self.any_order else 1)

    @property
    @abstractmethod
    def rows_at_once(self) -> int:
        """The rows of one pass that keep its arrays in the processor's cache."""

    @abstractmethod
    def weights_applied(self) -> int:
        """The multiplications of one row's pass."""

    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array of weights."""

    @abstractmethod
    def initialise(self, frequencies: Float64, rng: np.random.Generator) -> None:
        """Set the first weights, given each variable's frequency of 1."""

    @abstractmethod
    def logits(self, weights: Weights, bits: Tensor, known: Tensor) -> Tensor:
        """Logits (n, D), from `bits` (n, D), which are 0 wherever the mask `known` is."""

    @abstractmethod
    def conditional_logits(self, order: Array, codes: Array, first_position: int) -> Float32:
        """Each variable's logit (n, D), given the observed ones before it in the order.

        Those before `first_position`, and those of unobserved cells, need not be computed.
        """

    def log_prob(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        *,
        first_position: int = 0,
        itemise: bool = False,
    ) -> Float64:
        terms = log_terms(self.conditional_logits(order, codes, first_position), codes)
        terms[:, order[:first_position]] = 0
        return terms if itemise else terms.sum(axis=1)

    def predict(self, weights: Weights, codes: Array, known: Array) -> Float32:
        """`logits` of arrays, a few rows at a time."""
        logits = np.empty(codes.shape, np.float32)
        with single_threaded() as torch:
            for start in range(0, len(codes), self.rows_at_once):
                raise_if_abandoned()
                part = slice(start, start + self.rows_at_once)
                masks = (known[part] & (codes[part] == 1), known[part])
                logits[part] = self.logits(weights, *(torch.tensor(it).float() for it in masks))
        return logits

    def count_parameters(self) -> int:
        return sum(it.size for it in self.layout.views(self.parameters).values())

    def tensors(self, parameters: Float32 | None = None) -> Weights:
        """Copies of the named arrays of its own vector, or of another."""
        views = self.layout.views(self.parameters if parameters is None else parameters)
        return {name: import_torch().tensor(view) for name, view in views.items()}

    def sample(self, order: Array, seeds: Array, support: Array) -> tuple[Array, Float64]:
        codes = np.full((len(seeds), len(order)), UNOBSERVED, np.int16)
        values = np.empty((len(seeds), 0))
        self.complete(order, codes, values, seeds, support)
        return codes, values

    def to_dict(self) -> dict[str, Any]:
        weights = self.layout.views(self.parameters.copy())
        return {"type": self.type, "sizes": self.sizes, "weights": weights}

    @classmethod
    def from_dict(cls, variables: Sequence[Variable], tree: dict[str, Any]) -> Self:
        if min(tree["sizes"].values()) < 1:
            raise ValueError("a size of its network is not positive")
        network = cls(variables, **tree["sizes"])
        views = network.layout.views(network.parameters)
        for name, array in checked_arrays(tree["weights"], network.shapes(), np.float32).items():
            views[name][:] = array
        return network


def log_terms(logits: Array, codes: Array) -> Float64:
    """log p of each cell, given its logit. An unobserved cell gets 0."""
    signed = np.where(codes == 1, logits, -logits).astype(float)
    return np.where(codes == UNOBSERVED, 0, log_expit(signed))


def thresholds(seeds: Array, n_variables: int) -> Float64:
    """Logistic noise (n, D), from each row's own seed. A bit is 1 if its logit is the larger."""
    uniforms = [np.random.default_rng(seed).random(n_variables) for seed in seeds.tolist()]
    return np.asarray(logit(np.reshape(uniforms, (len(seeds), n_variables))))
