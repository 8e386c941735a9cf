"""One member of an ensemble: a network fitted to one recipe, in one kind of order."""

import time
from dataclasses import dataclass

import numpy as np

from nadekit._errors import DivergenceError
from nadekit._models.chains import Chain, ChainMixture, chains_of
from nadekit._models.likelihood import Likelihood
from nadekit._models.network import Network
from nadekit._models.orders import choose_orders, links_in_use
from nadekit._models.recipe import Recipe
from nadekit._tables.rows import Rows
from nadekit._tables.schema import Schema
from nadekit._training import loop
from nadekit._training.loop import History
from nadekit._typing import Array, Float64

# An any-order member is validated in the first few of its orders.
_ORDERS_OF_A_MEMBER, _ORDERS_TO_VALIDATE = 8, 2
# The weights that the kernels could apply in the time that a row's cell, or a step, costs besides.
_WORK_OF_A_CELL, _WORK_OF_A_NUMBER, _ROWS_OF_A_STEP = 100, 4000, 8


@dataclass
class Deadline:
    """A `time.time()`. Threads share it, so bringing it forward stops them."""

    moment: float

    @property
    def has_passed(self) -> bool:
        return time.time() > self.moment


@dataclass(frozen=True)
class Plan:
    """`order` is "natural", "turned" (natural, from any column, either way), "random" or "any"."""

    recipe: Recipe
    order: str


@dataclass(frozen=True, eq=False)
class Member:
    plan: Plan
    network: Network
    orders: Array
    scores: Float64  # Of the validation rows, in each order: (n_orders, n_rows).
    history: History
    work: float  # About the weights applied in fitting it, which stands in for time.

    @property
    def chains(self) -> list[Chain]:
        return chains_of(self.network, self.orders)

    @property
    def loss(self) -> float:
        return min(epoch["validation_nll"] for epoch in self.history)

    @property
    def n_parameters(self) -> int:
        is_direct, any_order = self.network.architecture.direct, self.plan.order == "any"
        return self.network.count_parameters(
            links_in_use(self.orders, any_order) if is_direct else None
        )


def fit_member(
    plan: Plan,
    data: tuple[Schema, Rows, Rows],
    seed: int,
    *,
    rival: History,
    deadline: Deadline,
    n_threads: int,
) -> Member | None:
    """Fit to the training rows, or return None if that diverges.

    It gives up at the deadline, or once it has no hope of matching `rival`.
    """
    (schema, train, valid), rng = data, np.random.default_rng(seed)
    orders = choose_orders(
        "natural" if plan.order == "turned" else plan.order, schema, _ORDERS_OF_A_MEMBER, rng
    )
    if plan.order == "turned":
        orders = np.roll(orders, rng.integers(orders.size))[:, :: rng.choice([1, -1])].copy()
    recipe, any_order = plan.recipe, plan.order == "any"
    sees_zeros = any_order or train.has_unobserved() or valid.has_unobserved()
    network = recipe.untrained(schema.modelled, train, sees_zeros, rng)[0]
    objective = Likelihood(
        network, orders[:_ORDERS_TO_VALIDATE], train, valid, rng if any_order else None, n_threads
    )
    optimizer, history = recipe.optimizer(network, len(train)), History()

    def give_up(history: History) -> bool:
        return deadline.has_passed or _is_hopeless(history, rival)

    try:
        loop.train(objective, optimizer, recipe.schedule, rng, history, give_up=give_up)
    except DivergenceError:
        return None
    scores = [ChainMixture([it]).score(valid, n_threads) for it in chains_of(network, orders)]
    of_a_row = len(network.parameters) * (1 + _ROWS_OF_A_STEP / recipe.schedule.batch_size)
    of_a_row += _WORK_OF_A_CELL * len(schema.modelled) + _WORK_OF_A_NUMBER * len(schema.slots)
    work = len(history) * (len(train) + len(valid) * len(objective.orders) / 4) * of_a_row
    return Member(plan, network, orders, np.array(scores), history, work)


def _is_hopeless(history: History, rival: History) -> bool:
    """Whether a run, at its recent pace, would still trail after twice the rival's epochs."""
    if not rival or len(history) < max(len(rival) / 3, 4):
        return False
    best = np.minimum.accumulate([epoch["validation_nll"] for epoch in history])
    span = max(len(best) // 4, 2)
    pace, left = (best[-1 - span] - best[-1]) / span, max(2 * len(rival) - len(best), span)
    goal = min(epoch["validation_nll"] for epoch in rival)
    so_far = min(epoch["validation_nll"] for epoch in rival[: len(best)])
    return bool(best[-1] > so_far and best[-1] - pace * left > goal)
