"""What NADE's "auto" settings come to for a given table. All were chosen on validation rows."""

from dataclasses import dataclass
from typing import Any

from nadekit._models.network import Architecture, Network
from nadekit._tables.schema import Schema
from nadekit._training.loop import Schedule
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty
from nadekit._typing import Array

T = dict(fade=3.0, dfade=3.0, c0=0.0, wspeed=1.0, vspeed=1.0, knots=6, w=1.0, v=1.0, dl1=6.0, vl1=1.0, warm=300, cool=1, tol=1e-4, dspeed=0.5, ddecay=1.0, vdecay=1.0)


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    reach: tuple[float, float]  # Of the first weights in W and in V.
    schedule: Schedule
    n_rows: int
    solver: str
    learning_rate: float
    decrease_constant: float
    weight_decay: float
    l1: float
    direct_l1: float

    def segments(self, network: Network, n_rows: int) -> Array:
        d, l1 = self.weight_decay, self.l1 / n_rows
        return network.segments(Penalty(d/T["wspeed"], l1, speed=T["wspeed"], fade=T["fade"]), Penalty(d * T["vdecay"], l1 * T["vl1"], speed=T["vspeed"], fade=T["fade"]), Penalty(d * T["ddecay"], self.direct_l1 / n_rows, speed=T["dspeed"], fade=T["dfade"], at_once=True))

    def optimizer(self, network: Network, links: Array | None) -> Optimizer:
        return Optimizer(
            network.parameters,
            self.segments(network, self.n_rows),
            solver=self.solver,
            learning_rate=self.learning_rate,
            decrease_constant=self.decrease_constant,
            l1_warmup=T["warm"],
            variance_decay=0.99,
            mask=None if links is None else network.direct_mask(links),
        )


def resolve(settings: Any, schema: Schema, n_rows: int) -> Recipe:
    """`settings` is a NADE."""

    def setting(name: str, automatic: Any, for_sgd: Any = None) -> Any:
        value = getattr(settings, name)
        if not isinstance(value, str):
            return value
        return for_sgd if plain and for_sgd is not None else automatic

    plain, n_columns = settings.solver == "sgd", len(schema.modelled)
    n_hidden = int(setting("n_hidden", 256))
    architecture = Architecture(
        n_hidden,
        settings.activation,
        bool(settings.tied),
        bool(settings.rescale),
        bool(setting("direct", n_columns <= 2000, False if settings.prune is None else True)),
        n_components=int(settings.n_components),
        n_knots=T["knots"],
    )
    schedule = Schedule(int(setting("batch_size", 32 if n_rows < 10000 else 64, 1)), settings.max_epochs, setting("patience", 4, 10), 0, 0 if plain else T["cool"], 0 if plain else T["tol"] * n_columns**0.5)
    reach = (1 / n_columns,) * 2 if plain else (T["w"] / n_columns**0.5, T["v"] / max(n_hidden, 1) ** 0.5)
    l1 = setting("l1", 1.0, 0.0)
    return Recipe(architecture, reach, schedule, n_rows, settings.solver, setting("learning_rate", 0.01, 0.005), settings.decrease_constant, setting("weight_decay", 0.02, 0.0), l1, T["dl1"] if l1 else 0.0)
