"""The classifier's networks: which rows each sees, and the choices that the first one makes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from nadekit._tasks.classifier.labels import held_out
from nadekit._tasks.classifier.perceptron import Examples, Layer, Perceptron, Trainer
from nadekit._tasks.reweighting import NO_REWEIGHTING, Reweighting
from nadekit._typing import Float64, Indices


class Member(NamedTuple):
    """`error` and `loss` are on the rows that stopped it."""

    network: Perceptron
    error: float
    loss: float
    n_epochs: int


class Committee(NamedTuple):
    """`errors` has the first member's validation error under each reweighting that was tried."""

    members: list[Member]
    input_dropout: float
    reweighting: Reweighting
    errors: dict[Reweighting, float]


@dataclass(frozen=True)
class LabelledData:
    """The labelled rows. Without `given` validation rows, each member holds out its own."""

    examples: Examples
    given: Examples | None
    n_classes: int
    fraction: float
    seed: int

    def split(self, member: int) -> tuple[Indices, Indices]:
        """The rows that train and those that validate, which are the same if none can be spared."""
        held = held_out(self.examples.classes, self.fraction, member, self.seed)
        return np.flatnonzero(~held), np.flatnonzero(held if held.any() else ~held)

    def train_member(self, member: int, trainer: Trainer, start: Layer | int) -> Member:
        """`start` is a hidden layer, or the width of a random one."""
        train, valid = self.examples, self.given
        if valid is None:
            train, valid = map(self.examples.subset, self.split(member))
        rng = np.random.default_rng([self.seed, member + 1])
        if not isinstance(start, Layer):
            start = Layer.random(train.inputs.shape[1], start, rng)
        network, history = trainer.train(start, self.n_classes, train, valid, rng)
        return Member(network, *network.assess(valid), len(history))


def train_committee(
    lessons: LabelledData,
    trainer: Trainer,
    n_members: int,
    input_dropouts: Sequence[float],
    starts: Mapping[Reweighting, Layer | int],
) -> Committee:
    """The first member chooses the input dropout and then the start. The others follow it."""
    by_rate = {
        rate: lessons.train_member(0, replace(trainer, input_dropout=rate), starts[NO_REWEIGHTING])
        for rate in input_dropouts
    }
    rate = min(by_rate, key=lambda it: by_rate[it].loss)
    trainer = replace(trainer, input_dropout=rate)
    by_start = {
        settings: by_rate[rate]
        if settings == NO_REWEIGHTING
        else lessons.train_member(0, trainer, start)
        for settings, start in starts.items()
    }
    errors = {settings: member.error for settings, member in by_start.items()}
    best = min(errors, key=errors.__getitem__)
    others = [lessons.train_member(member, trainer, starts[best]) for member in range(1, n_members)]
    return Committee([by_start[best], *others], rate, best, errors)


def mean_vote(networks: list[Perceptron], inputs: Any) -> Float64:
    """The log of the networks' mean probabilities."""
    each = [network.log_probabilities(inputs) for network in networks]
    return np.asarray(logsumexp(each, axis=0) - math.log(len(each)))
