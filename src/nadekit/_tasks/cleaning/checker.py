"""Learn from a table that has wrong cells, and name the suspects in any rows."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np

from nadekit._estimators.nade import NADE
from nadekit._tasks.cleaning.breaches import NearRule, fit_rules
from nadekit._tasks.cleaning.columns import CellMatrix, CheckedColumn
from nadekit._tasks.cleaning.conditionals import Conditionals
from nadekit._tasks.cleaning.inspection import ColumnChecks, Inspection
from nadekit._tasks.cleaning.posterior import cell_odds, first_rates, fit_rates
from nadekit._tasks.cleaning.suspects import Suspect, describe, describe_unreadable
from nadekit._tasks.cleaning.votes import Vote, fit_votes, outvoted
from nadekit._threads import thread_count
from nadekit._typing import Array, Float64

# The rows that each network trains on, in each round.
_ROWS_TO_SEE = (100_000, 200_000)
_FEW_ROWS = 10_000  # Below this, there are three folds and not two.


@dataclass(frozen=True)
class Checker:
    """`hashes` are those of the training rows, and `rates` is (D, N_KINDS)."""

    checks: ColumnChecks
    networks: list[Conditionals]
    rates: Float64
    votes: list[Vote]
    rules: list[NearRule]
    hashes: Array

    @classmethod
    def fit(
        cls,
        columns: list[CheckedColumn],
        cells: CellMatrix,
        nade: NADE,
        rng: np.random.Generator,
        threshold: float,
        report: Callable[[str, int, int], None],
    ) -> tuple["Checker", list[Suspect]]:
        """Also returns the training rows' suspects. `report` gets each step as it starts.

        Each round fits a network for each fold, without the cells that the last round suspected.
        """
        n_folds = 2 + (len(cells.x) < _FEW_ROWS)
        n_steps = len(_ROWS_TO_SEE) * (n_folds + 1) + 2
        steps = iter(range(1, n_steps + 1))
        report("Checking each column", next(steps), n_steps)
        checks = ColumnChecks.fit(columns, cells.x)
        inspection = Inspection(checks, cells, [], thread_count(nade.n_jobs))
        hashes, firsts = np.unique(inspection.hashes, return_index=True)
        hidden, rates = inspection.is_suspect, first_rates(len(columns))
        for rows_to_see in _ROWS_TO_SEE:
            inputs, inspection.networks = np.where(hidden, np.nan, inspection.inputs), []
            for fold in range(n_folds):
                report("Fitting a network", next(steps), n_steps)
                # A row's further copies are other rows, and do vouch for it.
                held, seed = firsts[hashes % np.uint64(n_folds) == fold], int(rng.integers(2**32))
                own = np.delete(inputs, held, axis=0)
                network = Conditionals.fit(nade, own, inspection.n_codes, rows_to_see, seed)
                inspection.networks.append(network.calibrated(inputs[held]))
            del inputs, own  # Each is as large as the table.
            report("Judging the cells", next(steps), n_steps)
            if rows_to_see == _ROWS_TO_SEE[-1]:
                rates = fit_rates(inspection)
            odds, kinds = cell_odds(inspection, rates)
            hidden = inspection.is_suspect | (odds > 1)

        report("Looking for rules", next(steps), n_steps)
        is_label = np.array([it.kind == "label" for it in columns])
        votes = fit_votes(np.where(inspection.is_suspect, np.nan, cells.x), is_label)
        rules = fit_rules(columns, cells.x, np.flatnonzero(~hidden[:, ~is_label].any(axis=1)))
        checker = cls(checks, inspection.networks, rates, votes, rules, hashes)
        return checker, checker._suspects(inspection, cells, kinds, odds, threshold)

    def suspects(self, cells: CellMatrix, threshold: float, n_threads: int) -> list[Suspect]:
        """The cells whose probability of being wrong is above the threshold, likeliest first."""
        inspection = Inspection(self.checks, cells, self.networks, n_threads)
        odds, kinds = cell_odds(inspection, self.rates)
        return self._suspects(inspection, cells, kinds, odds, threshold)

    def _suspects(
        self,
        inspection: Inspection,
        cells: CellMatrix,
        kinds: Array,
        odds: Float64,
        threshold: float,
    ) -> list[Suspect]:
        def is_above(odds: Any) -> Any:
            return odds * (1 - threshold) > threshold

        breaches = [it for rule in self.rules for it in rule.suspects(inspection, odds)]
        odds, breaches = odds.copy(), list(_likeliest(breaches).values())
        for it in breaches:  # A rule knows better than the networks which of its cells is wrong.
            odds[it.row, it.column] = it.odds
        found = _likeliest(
            chain(
                outvoted(self.votes, cells.x, odds, np.isin(inspection.hashes, self.hashes)),
                describe_unreadable(inspection, odds, cells.is_unreadable),
            )
        )
        for it in describe(inspection, kinds, odds, is_above(odds)):
            vote = found.get((it.row, it.column))
            if vote and vote.odds > 1 and vote.suggestion != it.suggestion:
                it = vote._replace(odds=it.odds)
            found[it.row, it.column] = it._replace(odds=max(it.odds, vote.odds if vote else 0))
        for it in [it for it in breaches if is_above(it.odds)]:
            found[it.row, it.column] = it
        kept = (it for it in found.values() if is_above(it.odds))
        return sorted(kept, key=lambda it: (-it.odds, it.row, it.column))

    def to_dict(self) -> dict[str, Any]:
        return {
            "checks": self.checks.to_dict(),
            "networks": [it.to_dict() for it in self.networks],
            "rates": self.rates,
            "votes": list(map(asdict, self.votes)),
            "rules": list(map(asdict, self.rules)),
            "hashes": self.hashes,
        }

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> "Checker":
        checks = ColumnChecks.from_dict(tree["checks"])
        networks = list(map(Conditionals.from_dict, tree["networks"]))
        votes, rules = (
            [Vote(**it) for it in tree["votes"]],
            [NearRule(**it) for it in tree["rules"]],
        )
        return cls(checks, networks, tree["rates"], votes, rules, tree["hashes"])


def _likeliest(suspects: Iterable[Suspect]) -> dict[tuple[int, int], Suspect]:
    return {(it.row, it.column): it for it in sorted(suspects, key=lambda it: it.odds)}
