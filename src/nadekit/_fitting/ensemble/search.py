"""Which members an ensemble fits next, judged on the validation rows."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nadekit._fitting.config import TrainingConfig
from nadekit._fitting.ensemble.members import Member, Plan
from nadekit._fitting.ensemble.moves import Move, moves_for
from nadekit._fitting.ensemble.weights import WeightedMembers, best_mixture
from nadekit._training.loop import History
from nadekit._typing import Float64

# Fits some plans side by side, giving up on those that cannot match the best history so far.
Fit = Callable[[list[Plan], History], list[Member]]

# At an effort of 1: the work (see `Member.work`), the fits however large the data, and the most
# fits after tuning.
_WORK, _FEWEST_FITS, _MOST_FITS = 130.0, 4, 32
_WORK_OF_A_CELL = 3e-5  # Large data gets this much instead, or it could afford no tuning.
_SHARE_FOR_TUNING, _SHARE_OF_A_FIT = 0.45, 1 / 3
# The mixture must gain its config's `least_gain` over this many fits, at an effort of 1.
_PATIENCE = 12
_FITS_OF_A_ROUND = 4
# The kinds of order for further members, if the natural order did best at first.
_KINDS_AFTER_NATURAL = ["along", "across", "random", "natural"]
_COST_OF_ANY_ORDER = 12  # In fits to one order: it takes more epochs, and slower ones.


@dataclass
class _Family:
    """A source of further members. `work` is what the next is likely to take."""

    config: TrainingConfig
    order: str
    work: float
    is_tried: bool = False

    def has(self, plan: Plan) -> bool:
        return (plan.config, plan.order) == (self.config, self.order)


class Search:
    """Tries kinds of order, then settings, then adds members. Every fit joins `pool`."""

    def __init__(
        self,
        fit: Fit,
        report: Callable[[Member, WeightedMembers], None],
        effort: float,
        n_cells: int,
        weights: Float64,
        rng: np.random.Generator,
    ) -> None:
        self.fit, self.report, self.effort = fit, report, effort
        self.weights, self.rng = weights, rng
        self.budget = effort * max(_WORK, n_cells * _WORK_OF_A_CELL)
        self.pool: list[Member] = []
        self.mixtures: dict[int, WeightedMembers] = {}  # By the size of the pool at the time.

    def run(self, config: TrainingConfig, orders: list[str]) -> None:
        """Settings are tuned in the better of the first two `orders`."""
        if not self._add([self._plan(config, order) for order in orders[:2]]):
            return
        best = self._tune(min(self.pool, key=lambda member: member.loss))
        self._add_members(self._families(best, config, orders), config.schedule.least_gain)

    @property
    def percent_done(self) -> int:
        """A guess, for the progress bar."""
        by_work = self._work / self.budget
        by_count = len(self.pool) / (20 + self.effort * _MOST_FITS)
        of_the_fewest = len(self.pool) / (self.effort * _FEWEST_FITS)
        return int(100 * min(max(by_work, by_count), of_the_fewest, 1))

    @property
    def _mixture(self) -> WeightedMembers:
        return self.mixtures[len(self.pool)]

    @property
    def _work(self) -> float:
        return sum(member.work for member in self.pool)

    def _plan(self, config: TrainingConfig, order: str, most_work: float = math.inf) -> Plan:
        return Plan(config, order, int(self.rng.integers(2**63)), most_work)

    def _add(self, plans: list[Plan], to_beat: History | None = None) -> list[Member]:
        if members := self.fit(plans, to_beat or []):
            self.pool += members
            self.mixtures[len(self.pool)] = best_mixture(self.pool, self.weights)
            self.report(members[-1], self._mixture)
        return members

    def _tune(self, best: Member) -> Member:
        """Trials share a seed, and so an order, lest a lucky order pass for a good setting."""
        # A cheaper config leaves room for more members, which are worth more the more they differ.
        price = max(best.loss - self._mixture.loss, 0) / 4

        def cost(member: Member) -> float:
            return float(member.loss + price * np.log2(member.work))

        pending = deque(moves_for(best.plan.order))
        while pending and self._work + 2 * best.work <= _SHARE_FOR_TUNING * self.budget:
            moves: dict[Plan, Move] = {}
            while pending and len(moves) < 2:
                move = pending.popleft()
                plan = replace(best.plan, config=move(best.plan.config))
                if all(plan != member.plan for member in self.pool):
                    moves[plan] = move
            goal = cost(best) - best.plan.config.schedule.least_gain
            for trial in sorted(self._add(list(moves), best.history), key=cost, reverse=True):
                if cost(trial) < goal:
                    best = trial
                    pending.insert(min(2, len(pending)), moves[trial.plan])  # It may pay again.
        return best

    def _families(self, best: Member, first: TrainingConfig, orders: list[str]) -> list[_Family]:
        """The best config in each kind of order, and the best with the other activation."""
        config, activation = best.plan.config, best.plan.config.architecture.activation
        kinds = _KINDS_AFTER_NATURAL if best.plan.order == "natural" else [best.plan.order]
        families = [_Family(config, kind, best.work) for kind in kinds]
        rest = [it for it in self.pool if it.plan.config.architecture.activation != activation]
        if rest:
            other = min(rest, key=lambda member: member.loss)
            families.append(_Family(other.plan.config, kinds[0], other.work))
        work = _COST_OF_ANY_ORDER * best.work
        if "any" in orders[2:] and work < _SHARE_OF_A_FIT * self.effort * _WORK:
            # It overfits less, which pays on small data alone, and means that
            # penalties tuned in one order are too strong for it.
            shape = replace(first.architecture, activation=activation)
            families.append(_Family(replace(first, architecture=shape), "any", work))
        return families

    def _add_members(self, families: list[_Family], least_gain: float) -> None:
        n_before = len(self.pool)
        while plans := self._next_round(families, n_before + self.effort * _MOST_FITS):
            if not (members := self._add(plans)):
                return
            for family in families:
                if works := [member.work for member in members if family.has(member.plan)]:
                    family.work = float(np.mean(works))
            if len(self.pool) >= n_before + _PATIENCE:
                earlier = max(size for size in self.mixtures if size <= len(self.pool) - _PATIENCE)
                if self.mixtures[earlier].loss - self._mixture.loss < least_gain / self.effort:
                    return

    def _next_round(self, families: list[_Family], most: float) -> list[Plan]:
        """Try each family, then share out the fits by weight in the mixture over root cost.

        That is how a stratified sample is allotted, for the least variance at a given cost.
        """
        weights = dict(zip(self._mixture.members, self._mixture.weights, strict=True))
        shares = [(member.plan, weights.get(member, 0.0)) for member in self.pool]

        def claim(family: _Family) -> float:
            own = [share for plan, share in shares if family.has(plan)]
            if not own:
                return 0.0 if family.is_tried else np.inf  # If tried, it diverged.
            return float(sum(own) / (len(own) * family.work**0.5))

        plans: list[Plan] = []
        left, has_new = self.budget - self._work, False
        while len(plans) < _FITS_OF_A_ROUND and (count := len(self.pool) + len(plans)) < most:
            is_owed = count < self.effort * _FEWEST_FITS
            open_ = [it for it in families if is_owed or it.work <= left]
            if not open_:
                break
            family = max(open_, key=claim)
            is_new = claim(family) == np.inf
            if has_new and not is_new:
                break  # The weights are about to change.
            has_new, family.is_tried = is_new, True
            left -= family.work
            # Any order can take ten times the guess, on sparse data.
            most_work = max(_SHARE_OF_A_FIT * self.budget, 2 * family.work)
            plans.append(self._plan(family.config, family.order, most_work))
            shares.append((plans[-1], 0.0))
        return plans
