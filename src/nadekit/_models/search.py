"""Which members an ensemble fits next, judged on the validation rows."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nadekit._models.chains import log_sum_exp
from nadekit._models.members import Member, Plan
from nadekit._models.recipe import Recipe
from nadekit._training.loop import History
from nadekit._typing import Float64

# Fits some plans side by side, giving up on those that cannot match a rival's history.
Fit = Callable[[list[Plan], History], list[Member]]
Move = Callable[[Recipe], Recipe]

# At an effort of 1: the work (see `Member.work`), and the bounds on the members after the search.
_WORK, _FEWEST_MEMBERS, _MOST_MEMBERS = 4e11, 4, 24
_SHARE_FOR_SEARCH = 0.4
_WIDEST = 2048
_EM_STEPS = 60
_LEAST_SHARE = 0.05  # Of the largest weight.


def _penalty(part: str, name: str, factor: float) -> Move:
    def move(recipe: Recipe) -> Recipe:
        penalty = getattr(recipe, part)
        return replace(
            recipe, **{part: replace(penalty, **{name: getattr(penalty, name) * factor})}
        )

    return move


def _architecture(name: str, change: Callable[..., object]) -> Move:
    def move(recipe: Recipe) -> Recipe:
        value = change(getattr(recipe.architecture, name))
        return replace(recipe, architecture=replace(recipe.architecture, **{name: value}))  # type: ignore[arg-type]

    return move


def _rate(factor: float) -> Move:
    return lambda recipe: replace(recipe, learning_rate=recipe.learning_rate * factor)


# Changes to try, two at a time, with those that most often pay first.
_MOVES: list[Move] = [
    _penalty("hidden", "l1", 2.5),
    _penalty("hidden", "l1", 0.4),
    _penalty("hidden", "decay", 0.2),
    _penalty("hidden", "decay", 4),
    _penalty("direct", "speed", 3),
    _penalty("direct", "l1", 2),
    _rate(2),
    _rate(0.4),
    _penalty("direct", "l1", 0.5),
    _architecture("n_hidden", lambda width: min(2 * width, _WIDEST)),
    _architecture("activation", {"relu": "sigmoid", "sigmoid": "relu"}.get),
]


class Search:
    """Tries kinds of order, then settings, then adds members. Every fit joins `pool`."""

    def __init__(
        self, fit: Fit, report: Callable[[list[Member]], None], effort: float, weights: Float64
    ) -> None:
        self.fit, self.report, self.effort, self.weights = fit, report, effort, weights
        self.pool: list[Member] = []

    def run(self, recipe: Recipe, orders: list[str]) -> None:
        self._add([Plan(recipe, order) for order in orders[:2]])
        if not self.pool:
            return
        best = min(self.pool, key=lambda it: it.loss)
        # Any order takes several times the epochs, so settings are tried in a fixed one.
        if orders[2:] and self._can_afford(4 * len(orders[2:])):
            self._add([Plan(recipe, order) for order in orders[2:]], best.history)
        self._add_members(self._tune(best))

    @property
    def percent_done(self) -> int:
        """A guess, for the progress bar."""
        by_work = sum(member.work for member in self.pool) / (self.effort * _WORK)
        by_count = len(self.pool) / (2 * len(_MOVES) + self.effort * _MOST_MEMBERS)
        return int(
            100 * min(max(by_work, by_count), len(self.pool) / (self.effort * _FEWEST_MEMBERS), 1)
        )

    def _add(self, plans: list[Plan], rival: History | None = None) -> list[Member]:
        members = self.fit(plans, rival or [])
        self.pool += members
        self.report(members)
        return members

    def _can_afford(self, n_fits: int, share: float = 1.0) -> bool:
        works = [member.work for member in self.pool]
        return bool(sum(works) + n_fits * np.mean(works) <= share * self.effort * _WORK)

    def _tune(self, best: Member) -> Plan:
        pending = deque(_MOVES)
        while pending and self._can_afford(2, _SHARE_FOR_SEARCH):
            moves: dict[Plan, Move] = {}
            while pending and len(moves) < 2:
                move = pending.popleft()
                plan = replace(best.plan, recipe=move(best.plan.recipe))
                is_idle = (
                    plan.recipe.direct != best.plan.recipe.direct
                    and not plan.recipe.architecture.direct
                )
                if not is_idle and all(plan != member.plan for member in self.pool):
                    moves[plan] = move
            goal = best.loss - best.plan.recipe.schedule.least_gain
            for trial in sorted(self._add(list(moves), best.history), key=lambda it: -it.loss):
                if trial.loss < goal:
                    best = trial
                    pending.insert(min(2, len(pending)), moves[trial.plan])  # It may pay again.
        return best.plan

    def _add_members(self, plan: Plan) -> None:
        """Each round fits the kinds of order whose last members gained most, until none gains."""
        fitted = {member.plan.order for member in chosen(self.pool, self.weights)[0]}
        gains = dict.fromkeys(
            sorted(fitted | ({"turned"} if "natural" in fitted else set())), np.inf
        )
        fewest, most = self.effort * _FEWEST_MEMBERS, len(self.pool) + self.effort * _MOST_MEMBERS
        while len(self.pool) < fewest or (len(self.pool) < most and self._can_afford(2)):
            first, *others = sorted(gains, key=lambda order: -gains[order])
            second = others[0] if others and gains[others[0]] >= gains[first] / 2 else first
            before = list(self.pool)
            if not (
                members := self._add([replace(plan, order=order) for order in (first, second)])
            ):
                return
            loss = mixture_weights(before, self.weights)[1]
            for member in members:
                gain = loss - mixture_weights([*before, member], self.weights)[1]
                gains[member.plan.order] = max(gain, 0)
            if max(gains.values()) < plan.recipe.schedule.least_gain / (4 * self.effort):
                return


def mixture_weights(members: list[Member], weights: Float64) -> tuple[Float64, float]:
    """Each member's weight, by EM on the validation rows, and the mixture's loss on them."""
    scores = np.array([log_sum_exp(it.scores) - np.log(len(it.scores)) for it in members])
    peaks = scores.max(axis=0)
    likelihoods, shares = np.exp(scores - peaks), np.full(len(members), 1 / len(members))
    for _ in range(_EM_STEPS):
        # With few rows the weights are noisy, so each member starts with one row's worth.
        counts = (
            shares
            * np.einsum("kn,n->k", likelihoods, weights / np.einsum("k,kn->n", shares, likelihoods))
            + 1
        )
        shares = counts / counts.sum()
    return shares, -float(
        ((np.log(np.einsum("k,kn->n", shares, likelihoods)) + peaks) * weights).mean()
    )


def chosen(pool: list[Member], weights: Float64) -> tuple[list[Member], Float64, float]:
    """The members that earn their cost in scoring, their weights, and the mixture's loss."""
    shares = mixture_weights(pool, weights)[0]
    earned = shares - 1 / (len(weights) + len(pool))
    members = [
        it for it, share in zip(pool, earned, strict=True) if share >= _LEAST_SHARE * earned.max()
    ]
    return members, *mixture_weights(members, weights)
