"""The classifier's networks: the rows that each trains on, and their mean prediction."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from nadekit._tasks.classifier.labels import held_out
from nadekit._tasks.classifier.perceptron import Examples, Layer, Perceptron, Trainer
from nadekit._typing import Array, Float64, Indices


class Member(NamedTuple):
    """A trained network, with its error rate and loss on its validation rows."""

    network: Perceptron
    error: float
    loss: float
    n_epochs: int


@dataclass(frozen=True)
class LabelledData:
    """The labelled rows. Without `given` validation rows, each member holds out its own."""

    examples: Examples
    given: Examples | None
    n_classes: int
    fraction: float
    seed: int

    def held_out(self, member: int) -> Array:
        """A mask of the rows that a member would not train on."""
        return held_out(self.examples.classes, self.fraction, member, self.seed)

    def split(self, member: int) -> tuple[Indices, Indices]:
        """The rows that train and those that validate, which are the same if none can be spared."""
        held = self.held_out(member)
        return np.flatnonzero(~held), np.flatnonzero(held if held.any() else ~held)

    def train_member(self, member: int, trainer: Trainer, start: Layer | int) -> Member:
        """`start` is a hidden layer, or the width of a random one."""
        train, valid = self.examples, self.given
        if valid is None:
            train, valid = map(self.examples.subset, self.split(member))
        rng = np.random.default_rng([self.seed, member + 1])
        width = train.inputs.shape[1]
        start = (
            start.widened(width) if isinstance(start, Layer) else Layer.random(width, start, rng)
        )
        network, history = trainer.train(start, self.n_classes, train, valid, rng)
        return Member(network, *network.assess(valid), len(history))


def mean_vote(networks: list[Perceptron], inputs: Any) -> Float64:
    """The log of the networks' mean probabilities."""
    each = [network.log_probabilities(inputs) for network in networks]
    return np.asarray(logsumexp(each, axis=0) - math.log(len(each)))
