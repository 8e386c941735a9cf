"""Breaches of equations and of the order of dates: which of a rule's cells is the wrong one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nadekit._frames.cells import Name
from nadekit._rules.evaluation import evaluate
from nadekit._rules.rules import Condition
from nadekit._rules.search.approximate import find_near_conditions
from nadekit._rules.values import Columns, Values
from nadekit._tasks.cleaning.columns import CheckedColumn
from nadekit._tasks.cleaning.errors import NumberErrors
from nadekit._tasks.cleaning.inspection import Inspection
from nadekit._tasks.cleaning.suspects import Suspect
from nadekit._typing import Float64, Indices

_BREACH_ODDS = 50.0  # That a row which breaks a rule has a wrong cell.
# The networks learn a rule in part, and then blame any of its cells. So they count for less.
_POWERS = {"=": 0.5, ">=": 0.1}
_RELATIVE_ERROR = 1e-12


@dataclass(frozen=True)
class NearRule:
    """A condition on `names`, and the usual amount by which its left side exceeds its right."""

    text: str
    names: list[Name]
    gap: float

    @cached_property
    def condition(self) -> Condition:
        return Condition.parse(self.text, self.names, "the rule")

    def suspects(self, inspection: Inspection, odds: Float64) -> Iterator[Suspect]:
        """In each row that breaks it, the cells whose change would mend it share the blame."""
        columns = _as_columns(inspection.columns, inspection.x)
        rows = np.flatnonzero(self.condition.broken(columns))
        places = [[it.name for it in inspection.columns].index(name) for name in self.names]
        hidden = inspection.is_suspect[rows] | (odds[rows] > 1)
        hidden[:, places] = False
        mended = np.full((len(rows), len(places)), np.nan)
        weights, power = np.zeros(mended.shape), _POWERS[self.condition.node.op]
        for at, place in enumerate(places):
            for own, errors, lifts, _ in inspection.conditionals(rows, hidden, place):
                x = inspection.x[rows[own], place]
                mended[own, at] = self._solve(inspection, rows[own], place, errors)
                meant = np.where(np.isnan(mended[own, at]), x, mended[own, at])
                lift, meant_lift = (
                    lifts[np.arange(len(own)), errors.variable.codes(it)] for it in (x, meant)
                )
                # P(the mended row) P(the cell as written | it), over P(the row without the rule)
                weight = (meant_lift / lift) ** power * errors.mass(meant)
                weight *= errors.relative_to_swap(x, meant)
                weights[own, at] = weight * (meant != x)
        is_wrong = odds[rows][:, places].max(axis=1, keepdims=True).clip(_BREACH_ODDS, 1e12)
        p = weights / (weights.sum(axis=1, keepdims=True) + 1e-300) / (1 + 1 / is_wrong)
        for at, own in zip(*np.nonzero(p), strict=True):
            others = [it for it in places if it != places[own]]
            parts = p[at, own] / (1 - p[at, own]), mended[at, own], f"breaks {self.text}", others
            yield Suspect(int(rows[at]), places[own], *parts)

    def _solve(
        self, inspection: Inspection, rows: Indices, place: int, errors: NumberErrors
    ) -> Float64:
        """The column's value that makes the rule hold in each row, or NaN if there is none."""

        def with_cells(cells: Float64) -> Columns:
            x = inspection.x[rows]
            x[:, place] = cells
            return _as_columns(inspection.columns, x)

        found, x = np.full(len(rows), np.nan), inspection.x[rows, place]
        start = np.abs(x) + 1
        # The sides' difference is linear in each column or, for a divisor, in its reciprocal.
        for power in -1, 1:
            with np.errstate(all="ignore"):
                a, b = (_difference(self.condition, with_cells(it * start)) for it in (1, 1001))
                u, v = start**power, (1001 * start) ** power
                root = errors.rounded((u + (v - u) * (self.gap - a) / (b - a)) ** power)
            root[~np.isfinite(root)] = np.nan
            found = np.where(self.condition.holds(with_cells(root)), root, found)
        return found


def fit_rules(
    columns: Sequence[CheckedColumn], x: Float64, likely_right: Indices
) -> list[NearRule]:
    table, found = _as_columns(columns, x), []
    names = [it.name for it in columns if it.kind != "label"]
    for rule in find_near_conditions(table, names, likely_right):
        own = NearRule(rule.text, rule.columns, 0.0)
        if rule.node.op != "=":
            own = replace(own, gap=float(np.nanmedian(_difference(rule, table))))
        found.append(own)
    return found


def _difference(rule: Condition, columns: Columns) -> Float64:
    left, right = (evaluate(it, columns).x for it in rule.node.args)
    return left - right


def _as_columns(columns: Sequence[CheckedColumn], x: Float64) -> Columns:
    places = {it.name: at for at, it in enumerate(columns)}

    def values_of(name: Name) -> Values:
        column, own = columns[places[name]], x[:, places[name]]
        if column.kind == "date":
            return Values("date", np.rint(own * column.unit))
        return Values("number", own, _RELATIVE_ERROR * np.abs(own))

    return Columns(len(x), values_of)
