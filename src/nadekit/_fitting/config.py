"""What NADE's "auto" settings come to for a given table. All were chosen on validation rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._grid import GridVariable, grid_variables
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import Rows, Variable, count_codes
from nadekit._schema.schema import Schema
from nadekit._training.loop import Schedule
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty
from nadekit._typing import Array, Float64

_N_KNOTS = 6
# Each of their units sums many inputs that all move at once, so they take smaller steps.
_SPEED_OF_FURTHER_LAYERS = 0.3
_L1_FADE = 3.0
# A stronger penalty on a grid's linear weights would weaken the numbers' correlations.
_MOST_LINEAR_L1 = 1.0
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
    l1_warmup: int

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
        further = replace(hidden, l1=0.0, speed=_SPEED_OF_FURTHER_LAYERS)
        linear = replace(hidden, l1=min(hidden.l1, _MOST_LINEAR_L1 / n_rows))
        return network.segments(hidden, direct, further=further, linear=linear)

    def optimizer(
        self, network: ShallowNetwork, n_rows: int, links: Array | None = None
    ) -> Optimizer:
        return Optimizer(
            network.parameters,
            self.segments(network, n_rows),
            solver=self.solver,
            learning_rate=self.learning_rate,
            decrease_constant=self.decrease_constant,
            l1_warmup=self.l1_warmup,
            variance_decay=_VARIANCE_DECAY,
            mask=network.mask(links),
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
    n_labels = sum(
        0 if isinstance(it, GridVariable) else it.n_discrete - it.is_bit for it in schema.variables
    )
    n_inputs = n_labels + len(schema.slots) * (1 + _N_KNOTS)
    has_grid = bool(grid_variables(schema.variables))
    # On so few rows a grid needs a strong penalty, and gains nothing from a further layer.
    is_small = has_grid and is_adam and n_rows < 1000
    is_plain = is_adam and not (settings.tied or settings.rescale or settings.n_hidden == 0)
    # A further layer runs once for each column.
    may_be_deep = has_grid and is_plain and not is_small and n_columns <= 200
    # A model that fills cells trains in random orders, which overfit less, and on few positions.
    fills = settings.missing == "unobserved"
    n_layers = int(setting("n_layers", 1 + may_be_deep * (1 + fills)))
    is_deep = n_layers > 1
    if is_binary:
        width, direct = (512 if 32 <= n_inputs <= 20_000 else 128), n_inputs <= 2000
        if n_inputs > 10_000:  # Training takes about 80 bytes for each input of each unit.
            width = min(width, 256)
        if member and n_rows < 10_000:  # Two small members beat one large one.
            width, direct = min(width, 256), n_inputs <= 512
    elif has_grid:
        width, direct = (256 if 400 <= n_inputs <= 20_000 and not is_deep else 128), False
    else:
        width, direct = (256 if 400 <= n_inputs <= 20_000 else 128), n_inputs <= 100
    # The papers' variants are the papers' models, which have no direct weights.
    prunes_only_direct = settings.prune is not None and not settings.prune_hidden
    direct = prunes_only_direct or (direct and is_adam and not settings.tied)
    ties_numbers = settings.tied == "all"
    architecture = Architecture(
        int(setting("n_hidden", width, 500)),
        setting("activation", "sigmoid" if is_binary else "relu"),
        bool(settings.tied),
        bool(settings.rescale),
        bool(setting("direct", direct)),
        n_components=int(settings.n_components),
        n_knots=int(settings.n_components) if ties_numbers else _N_KNOTS,
        n_layers=n_layers,
        ties_numbers=ties_numbers,
    )

    batch_size = int(setting("batch_size", 2 ** int(math.log2(_within(32, n_rows / 100, 256))), 1))
    patience = 30 if is_small else math.ceil(_within(3, 400 * batch_size / n_rows, 15))
    # A few validation rows cannot rank close models, and the later one has the sharper relations.
    slack = is_small * 4 / n_rows**0.5
    schedule = Schedule(
        batch_size, settings.max_epochs, setting("patience", patience, 10), slack=slack
    )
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
    l1 = _within(0.05, n_labels / 100, 0.7 if is_binary else 1.5)
    l1 = setting("l1", 6.0 if is_small else l1, 0.0)
    # A grid can follow any shape, so the fewer the rows, the more its weights must shrink.
    decay = max(22 / n_rows**0.5, 0.1) if has_grid and not (is_small or fills) else 0.02
    hidden = Penalty(setting("weight_decay", decay, 0.0), l1, fade=_L1_FADE)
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
        100 if is_small else 300,
    )


def _within(low: float, value: float, high: float) -> float:
    return min(max(value, low), high)
