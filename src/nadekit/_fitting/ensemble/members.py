"""One member of an ensemble: a network fitted to one config, in one kind of order."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._errors import DivergenceError
from nadekit._fitting.config import TrainingConfig
from nadekit._fitting.orders import choose_orders, links_in_use, period_of, scan
from nadekit._kernels.binary.panels import supports_binary_kernels
from nadekit._kernels.core.layout import NO_INPUT
from nadekit._networks.mixture import Mixture, OrderedNetwork, ordered_networks
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import Rows
from nadekit._schema.schema import Schema
from nadekit._training import loop
from nadekit._training.loop import History
from nadekit._typing import Array, Float64

# An any-order member is validated in the first few of its orders.
_ORDERS_OF_A_MEMBER, _ORDERS_TO_VALIDATE = 8, 2


@dataclass
class Deadline:
    """A `time.time()`. Threads share it, so bringing it forward stops them."""

    moment: float

    @property
    def has_passed(self) -> bool:
        return time.time() > self.moment


@dataclass(frozen=True)
class Data:
    """The rows, and what every member would otherwise have to find out about them."""

    schema: Schema
    train: Rows
    valid: Rows
    has_unobserved: bool
    period: int  # See `period_of`.

    @classmethod
    def of(cls, schema: Schema, train: Rows, valid: Rows) -> "Data":
        has_unobserved = train.has_unobserved() or valid.has_unobserved()
        period = period_of(train) if schema.is_binary else 1
        return cls(schema, train, valid, has_unobserved, period)


@dataclass(frozen=True)
class Plan:
    """`order` is "natural", "random", "any", "labels first", or a `scan`: "along" or "across"."""

    config: TrainingConfig
    order: str
    seed: int
    most_work: float = math.inf

    @property
    def any_order(self) -> bool:
        return self.order in ("any", "labels first")


@dataclass(frozen=True, eq=False)
class Member:
    plan: Plan
    network: ShallowNetwork
    orders: Array
    scores: Float64  # Of the validation rows.
    history: History
    work: float  # See `_work_of_an_epoch`.

    def to_dict(self) -> dict[str, Any]:
        """All but the plan."""
        fields = {name: value for name, value in vars(self).items() if name != "plan"}
        return fields | {"network": self.network.to_dict()}

    @classmethod
    def from_dict(cls, plan: Plan, schema: Schema, tree: dict[str, Any]) -> "Member":
        network = ShallowNetwork.from_dict(schema.variables, tree["network"])
        return cls(plan, network, tree["orders"], tree["scores"], tree["history"], tree["work"])

    @property
    def components(self) -> list[OrderedNetwork]:
        return ordered_networks(self.network, self.orders)

    @property
    def loss(self) -> float:
        return min(epoch["validation_nll"] for epoch in self.history)

    @property
    def n_parameters(self) -> int:
        is_direct, any_order = self.network.architecture.direct, self.plan.any_order
        links = links_in_use(self.orders, any_order) if is_direct else None
        return self.network.count_parameters(links)


def fit_member(
    plan: Plan, data: Data, *, to_beat: History, deadline: Deadline, n_threads: int
) -> Member | None:
    """Fit to the training rows, or return None if that diverges.

    It gives up at the deadline, at its plan's most work, or once it cannot hope to match `to_beat`.
    """
    train, valid, rng = data.train, data.valid, np.random.default_rng(plan.seed)
    config, any_order, columns = plan.config, plan.any_order, data.schema.variables
    if plan.order in ("along", "across"):
        orders = scan(len(columns), data.period, rng, across=plan.order == "across")[None]
    else:
        orders = choose_orders(plan.order, data.schema, _ORDERS_OF_A_MEMBER, rng)
    network, counts = config.untrained(columns, train, any_order or data.has_unobserved, rng)
    objective = Likelihood(
        network, orders[:_ORDERS_TO_VALIDATE], train, valid, rng if any_order else None, n_threads
    )
    objective.emphasis = "stored order" if plan.order == "labels first" else None
    optimizer, history = config.optimizer(network, len(train)), History()
    of_an_epoch = _work_of_an_epoch(network, objective, counts, config.schedule.batch_size)

    def give_up(history: History) -> bool:
        is_spent = len(history) * of_an_epoch >= plan.most_work
        return deadline.has_passed or is_spent or _is_hopeless(history, to_beat)

    try:
        loop.train(objective, optimizer, config.schedule, rng, history, give_up=give_up)
    except DivergenceError:
        return None
    # Through a copy, so that a member which ends up unused holds no tables for scoring.
    scorer = Mixture(ordered_networks(network.with_parameters(network.parameters), orders))
    work = len(history) * of_an_epoch
    return Member(plan, network, orders, scorer.score(valid, n_threads), history, work)


def _work_of_an_epoch(
    network: ShallowNetwork, objective: Likelihood, counts: Float64, batch_size: int
) -> float:
    """Roughly the seconds on one core, but counted and not timed, so that a search repeats.

    The factors are nanoseconds, fitted to timings of the kernels. `counts` are `count_codes`.
    """
    net = network.layout
    n_columns, n_outputs = len(net.columns), len(net.output_row)
    n_numbers = sum(column.is_numeric for column in network.variables)
    n_added = counts[net.input_row != NO_INPUT].sum() / objective.n_rows  # Rows of W.
    of_outputs = 0 if supports_binary_kernels(net) else 0.06 * n_outputs + 0.25 * n_columns
    of_a_unit = 0.3 * n_added + of_outputs
    of_a_row = net.n_hidden * of_a_unit + 0.3 * n_added * n_outputs * network.architecture.direct
    of_a_row += 27 * n_columns + 400 * n_numbers + 2 * len(network.parameters) / batch_size
    of_a_row += 0.035 * net.n_further * n_columns * net.n_hidden**2
    n_rows = objective.n_rows + len(objective.valid) * len(objective.orders) / 4
    return float(n_rows * of_a_row * 1e-9)


def _is_hopeless(history: History, to_beat: History) -> bool:
    """Whether a run, at its recent pace, would still trail after twice the epochs of `to_beat`."""
    if not to_beat or len(history) < max(len(to_beat) / 3, 4):
        return False
    best = np.minimum.accumulate([epoch["validation_nll"] for epoch in history])
    span = max(len(best) // 4, 2)
    pace, left = (best[-1 - span] - best[-1]) / span, max(2 * len(to_beat) - len(best), span)
    goal = min(epoch["validation_nll"] for epoch in to_beat)
    so_far = min(epoch["validation_nll"] for epoch in to_beat[: len(best)])
    return bool(best[-1] > so_far and best[-1] - pace * left > goal)
