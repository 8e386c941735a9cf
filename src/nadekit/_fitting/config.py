"""What NADE's "auto" settings come to for a given table. All were chosen on validation rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import Rows, Variable, count_codes
from nadekit._schema.schema import Schema
from nadekit._training.loop import Schedule
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty
from nadekit._typing import Array, Float64

_N_KNOTS = 6
_L1_FADE, _L1_WARMUP = 3.0, 300
# Shorter than Adam's usual memory, so that the logit of a rule without exceptions keeps growing.
_VARIANCE_DECAY = 0.99


@dataclass(frozen=True)
class TrainingConfig:
    """Penalties are in nats against the sum over all rows."""

    architecture: Architecture
    schedule: Schedule
    solver: str
    learning_rate: float
    decrease_constant: float
    hidden: Penalty
    direct: Penalty

    def untrained(
        self, variables: list[Variable], rows: Rows, sees_zeros: bool, rng: np.random.Generator
    ) -> tuple[ShallowNetwork, Float64]:
        """A network at its first weights, and the rows' `count_codes`."""
        network = ShallowNetwork(variables, replace(self.architecture, sees_zeros=sees_zeros))
        counts = count_codes(variables, rows)
        reach = (len(variables) ** -0.5, max(self.architecture.n_hidden, 1) ** -0.5)
        small = (1 / len(variables),) * 2
        network.initialise(counts, rng, reach if self.solver == "adam" else small)
        return network, counts

    def segments(self, network: ShallowNetwork, n_rows: int) -> Array:
        hidden, direct = (replace(it, l1=it.l1 / n_rows) for it in (self.hidden, self.direct))
        return network.segments(hidden, hidden, direct)

    def optimizer(
        self, network: ShallowNetwork, n_rows: int, links: Array | None = None
    ) -> Optimizer:
        return Optimizer(
            network.parameters,
            self.segments(network, n_rows),
            solver=self.solver,
            learning_rate=self.learning_rate,
            decrease_constant=self.decrease_constant,
            l1_warmup=_L1_WARMUP,
            variance_decay=_VARIANCE_DECAY,
            mask=network.direct_mask(links),
        )


def resolve(settings: Any, schema: Schema, n_rows: int, *, member: bool = False) -> TrainingConfig:
    """`settings` is a NADE. docs/guide/fitting.md lists these rules.

    An ensemble's `member` is leaner on few rows, and does not stop short on many.
    """

    def setting(name: str, for_adam: Any, for_sgd: Any = None) -> Any:
        value = getattr(settings, name)
        if not (isinstance(value, str) and value == "auto"):
            return value
        return for_adam if is_adam or for_sgd is None else for_sgd

    is_adam, is_binary = settings.solver == "adam", schema.is_binary
    n_columns = len(schema.modelled)
    n_labels = sum(column.n_discrete - column.is_bit for column in schema.variables)
    n_inputs = n_labels + len(schema.slots) * (1 + _N_KNOTS)
    if is_binary:
        width, direct = (512 if 32 <= n_inputs <= 20_000 else 128), n_inputs <= 2000
        if member and n_rows < 10_000:  # Two small members beat one large one.
            width, direct = min(width, 256), n_inputs <= 512
    else:
        width, direct = (256 if 400 <= n_inputs <= 20_000 else 128), n_inputs <= 100
    # The papers' variants are the papers' models, which have no direct weights.
    direct = settings.prune is not None or (direct and is_adam and not settings.tied)
    architecture = Architecture(
        int(setting("n_hidden", width, 500)),
        setting("activation", "sigmoid" if is_binary else "relu"),
        bool(settings.tied),
        bool(settings.rescale),
        bool(setting("direct", direct)),
        n_components=int(settings.n_components),
        n_knots=_N_KNOTS,
    )

    batch_size = int(setting("batch_size", 2 ** int(math.log2(_within(32, n_rows / 100, 256))), 1))
    patience = setting("patience", math.ceil(_within(3, 400 * batch_size / n_rows, 15)), 10)
    schedule = Schedule(batch_size, settings.max_epochs, patience)
    if is_adam:
        # With many rows of numbers, the last hundredths of a nat would take as long as the rest.
        factor = _within(5e-4, n_rows / 5e6 * (bool(schema.slots) and not member), 6e-3)
        least_gain = n_columns**0.5 * (2e-4 if is_binary else factor)
        # A number that the other columns nearly determine needs ever smaller steps.
        again = 0.03 * len(schema.slots) or math.inf
        schedule = replace(
            schedule, max_lr_reductions=1, least_gain=least_gain, min_gain_per_reduction=again
        )

    # More labels offer more chance links, so they get a stronger penalty and slower direct weights.
    l1 = setting("l1", _within(0.05, n_labels / 100, 0.7 if is_binary else 1.5), 0.0)
    hidden = Penalty(setting("weight_decay", 0.02, 0.0), l1, fade=_L1_FADE)
    speed = max(min(200 / n_inputs, 12) if is_binary else min((80 / n_inputs) ** 2, 25), 0.5)
    direct_l1 = l1 * _within(1, n_inputs / 15, 10)
    return TrainingConfig(
        architecture,
        schedule,
        settings.solver,
        setting("learning_rate", 0.01, 0.005),
        settings.decrease_constant,
        hidden,
        replace(hidden, l1=direct_l1, speed=speed if is_adam else 1.0, at_once=True),
    )


def _within(low: float, value: float, high: float) -> float:
    return min(max(value, low), high)
