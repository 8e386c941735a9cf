"""A fitted autoregressive model: what every query and task takes."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nadekit._format.names import UnknownNameError
from nadekit._networks.autograd.conv import OrderlessConvNetwork, RasterNetwork
from nadekit._networks.autograd.iterative import IterativeNetwork
from nadekit._networks.base import Network
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import by_variable, code_offsets
from nadekit._schema.schema import Schema
from nadekit._typing import Array

# By the "type" in a network's entry in a model file. A `ShallowNetwork` stores none.
NETWORK_TYPES: dict[str | None, type[Network]] = {
    None: ShallowNetwork,
    **{it.type: it for it in (IterativeNetwork, OrderlessConvNetwork, RasterNetwork)},
}


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Only the fit that made it changes its networks' parameters."""

    schema: Schema
    mixture: Mixture
    support: Array  # Which outcomes may be sampled, indexed as `code_offsets` says.
    any_order: bool  # Whether its networks were trained to read the columns in any order.

    @classmethod
    def of(cls, schema: Schema, mixture: Mixture, counts: Array, any_order: bool) -> "FittedModel":
        """A model that samples only the outcomes which `count_codes` found."""
        support = counts > 0
        own = by_variable(schema.variables, support)
        for head, seen in zip(mixture.networks[0].heads, own, strict=True):
            seen[:] = head.support(seen)
        return cls(schema, mixture, support, any_order)

    def allowing(self, counts: Array) -> "FittedModel":
        """This model, but it may also sample the outcomes which `count_codes` found."""
        return self.of(self.schema, self.mixture, self.support + counts, self.any_order)

    @cached_property
    def seed(self) -> int:
        """Seeds importance sampling. A saved model's estimates depend on it, so a test pins it."""
        return zlib.crc32(self.mixture.networks[0].parameters[-1024:].tobytes())

    def to_dict(self) -> dict[str, Any]:
        """Its entries in a model file, without the schema."""
        mixture = self.mixture
        return {
            "networks": [
                network.to_dict() | {"orders": mixture.orders[mixture.places(network)]}
                for network in mixture.networks
            ],
            "mixture_weights": mixture.weights,
            "drawable": self.support,
            "any_order": self.any_order,
        }

    @classmethod
    def from_dict(cls, schema: Schema, tree: dict[str, Any]) -> "FittedModel":
        components = []
        for each in tree["networks"]:
            if each.get("type") not in NETWORK_TYPES:
                raise UnknownNameError(f"the network {each['type']!r}")
            network = NETWORK_TYPES[each.get("type")].from_dict(schema.variables, each)
            components += ordered_networks(network, each["orders"])
        if np.shape(tree["drawable"]) != (code_offsets(schema.variables)[1],):
            raise ValueError("its outcomes do not match its columns")
        weights = tree["mixture_weights"]
        if (
            weights.shape != (len(components),)
            or weights.min() < 0
            or not abs(weights.sum() - 1) < 1e-4
        ):
            raise ValueError("its mixture's weights are not one probability for each order")
        mixture = Mixture(components, weights)
        return cls.of(schema, mixture, tree["drawable"], tree["any_order"])
