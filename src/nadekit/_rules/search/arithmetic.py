"""Find the columns that are sums or products of others, and those that never exceed others."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np

from nadekit._frames.cells import Name
from nadekit._frames.zones import DAY
from nadekit._rules.rules import Condition
from nadekit._rules.search.table import MAX_RULES, SearchedTable
from nadekit._typing import Array, Float64, Indices

MAX_TERMS, MAX_FACTORS = 30, 100
_SAMPLE, _CELLS_AT_A_TIME = 4000, 1 << 22


class Quantities:
    """The varying columns of numbers, dates and durations, as `x` (n_columns, n_rows).

    Times count days. The rows that hold the columns' extremes come first.
    """

    def __init__(self, table: SearchedTable) -> None:
        every = {at: table.columns[name] for at, name in enumerate(table.names)}
        own = {at: it for at, it in every.items() if it.kind != "text" and table.sizes[at] > 1}
        self.table, self.sizes = table, table.sizes[list(own)]
        self.names, self.sql = [table.names[at] for at in own], [table.sql[at] for at in own]
        self.kinds = np.array([it.kind for it in own.values()], str)
        ends = [find(it.x) for it in own.values() for find in (np.nanargmin, np.nanargmax)]
        order = np.argsort(~np.isin(np.arange(table.n_rows), ends), kind="stable")
        self.x = np.empty((len(own), table.n_rows))
        for x, it in zip(self.x, own.values(), strict=True):
            x[:] = it.x[order] / (DAY if it.kind in ("date", "duration") else 1)
        self.errors = np.array([np.nanmax(it.error) for it in own.values()])

    def surviving(self, candidates: Indices, breaks: Callable[..., Array]) -> Indices:
        """The candidates, each a row of columns, that no row breaks. Most fail within a few rows.

        `breaks` takes some candidates, and then the cells of each of their columns.
        """
        start = 0
        while len(candidates) and start < self.x.shape[1]:
            stop = start + max(min(start, _CELLS_AT_A_TIME // len(candidates)), 2)
            with np.errstate(all="ignore"):
                broken = breaks(candidates, *(self.x[it, start:stop] for it in candidates.T))
            candidates, start = candidates[~broken.any(axis=1)], stop
        return candidates


def find_equations(numbers: Quantities) -> list[Condition]:
    found: dict[frozenset[Name], Condition] = {}
    n_columns = len(numbers.names)
    for text, n_terms in islice([*_sums(numbers), *_products(numbers)], 10 * MAX_RULES):
        rule = numbers.table.confirmed(text, 8.0 * n_columns ** min(n_terms + 1, 3))
        if rule and not any(it <= set(rule.columns) for it in found):
            found[frozenset(rule.columns)] = rule
    return list(found.values())[:MAX_RULES]


def find_inequalities(
    numbers: Quantities, related: Collection[Collection[Name]]
) -> list[Condition]:
    """Without those that follow from two others. Pairs within a `related` set are skipped."""
    x, table, sql, errors = numbers.x, numbers.table, numbers.sql, numbers.errors
    if len(x) < 2:
        return []
    low, high = np.nanmin(x, axis=1), np.nanmax(x, axis=1)
    is_open = (numbers.kinds[:, None] == numbers.kinds) & (low[:, None] < high)
    is_open &= np.outer(numbers.sizes > 2, numbers.sizes > 2) & ~np.eye(len(x), dtype=bool)
    pairs = numbers.surviving(
        np.argwhere(is_open), lambda it, a, b: a + errors[it].sum(axis=1)[:, None] < b
    )
    above = np.zeros(is_open.shape, np.float32)
    above[tuple(pairs.T)] = 1
    above *= 1 - above.T  # Equal columns have an equation.
    is_implied = above * ~np.isnan(x).any(axis=1) @ above > 0
    found, means = list[Condition](), np.nanmean(x, axis=1)
    for larger in np.flatnonzero(above.any(axis=1))[:MAX_RULES].tolist():
        pairs_of = [{numbers.names[larger], name} for name in numbers.names]
        smaller = [it for it in np.argsort(-means).tolist() if above[larger, it]]
        smaller = [it for it in smaller if not any(pairs_of[it] <= set(own) for own in related)]
        used = set[int]()
        for first in [it for it in smaller if not is_implied[larger, it]][:MAX_TERMS]:
            text = f"{sql[larger]} >= {sql[first]}"
            if first in used or not (rule := table.confirmed(text, len(x) ** 2)):
                continue
            # Add the largest further terms that still fit, as a total has its parts.
            rest = x[larger] - x[first] + errors[larger] + errors[first]
            for term in smaller if numbers.kinds[larger] != "date" else ():
                if term == first or low[term] < 0 or (rest + errors[term] < x[term]).any():
                    continue
                if longer := table.confirmed(f"{rule.text} + {sql[term]}", len(x) ** 3):
                    rule, rest, used = longer, rest - x[term] + errors[term], used | {term}
            found.append(rule)
    return found[:MAX_RULES]


def _sums(numbers: Quantities) -> Iterator[tuple[str, int]]:
    """Each column that is a linear function of earlier ones, and how many terms it has."""
    x, columns = numbers.x[:, :_SAMPLE], list(range(len(numbers.x)))
    blank = np.isnan(x)
    # Leave out the columns with most blanks, until enough rows are complete.
    while columns and (~blank[columns].any(axis=0)).sum() < min(
        2 * len(columns) + 10, x.shape[1] / 2
    ):
        columns.remove(max(columns, key=lambda it: blank[it].sum()))
    if len(columns) < 2:
        return
    x = x[columns][:, ~blank[columns].any(axis=0)]
    means, scales = x.mean(axis=1), x.std(axis=1)
    scales[scales == 0] = np.inf
    R = np.linalg.qr(((x - means[:, None]) / scales[:, None]).T, mode="r") / x.shape[1] ** 0.5
    noise, basis, Q = 1e-9 + 10 * numbers.errors[columns] / scales, list[int](), R[:, :0]
    for place in np.flatnonzero(np.isfinite(scales)).tolist():
        rest = R[:, place] - Q @ (Q.T @ R[:, place])
        rest -= Q @ (Q.T @ rest)
        if np.linalg.norm(rest) > noise[[*basis, place]].max():
            basis, Q = [*basis, place], np.column_stack([Q, rest / np.linalg.norm(rest)])
        elif len(basis) + 5 < x.shape[1]:
            weights = np.linalg.solve(Q.T @ R[:, basis], Q.T @ R[:, place])
            factors = {
                it: float(f"{weight * scales[place] / scales[it]:.5g}")
                for it, weight in zip(basis, weights, strict=True)
                if abs(weight) > 10 * noise[[it, place]].max()
            }
            constant = means[place] - sum(means[it] * factor for it, factor in factors.items())
            terms = {numbers.sql[columns[it]]: factor for it, factor in factors.items()}
            if 0 < len(terms) <= MAX_TERMS:
                target = numbers.sql[columns[place]]
                yield _equation(target, terms, round(constant, 4)), len(terms)


def _equation(target: str, terms: dict[str, float], constant: float) -> str:
    """With no negative terms, if it can be. The side that has a column alone comes first."""
    sides = [[target], []]
    for name, factor in terms.items():
        sides[factor > 0].append(name if abs(factor) == 1 else f"{abs(factor):g} * {name}")
    if constant:
        sides[int(constant > 0)].append(f"{abs(constant):.15g}")
    return " = ".join(" + ".join(it) or "0" for it in sorted(sides, key=lambda it: len(it) != 1))


def _products(numbers: Quantities) -> Iterator[tuple[str, int]]:
    """Each column that is a product or a quotient of two others, perhaps rounded."""
    is_usable = (numbers.kinds == "number") & (numbers.sizes > 2)
    columns, sql = np.flatnonzero(is_usable)[:MAX_FACTORS], numbers.sql
    places, slack = np.full(len(sql), np.inf), np.zeros(len(sql))
    for column in columns:
        x, error = numbers.x[column, :_SAMPLE], numbers.errors[column]
        fits = (it for it in range(7) if not (abs(x - x.round(it)) > error).any())
        places[column] = next(fits, np.inf)
        slack[column] = 0.501 * 10 ** -places[column] + 4 * error
    t, a, b = (it.ravel() for it in np.meshgrid(columns, columns, columns, indexing="ij"))
    found: list[Any] = []
    for sign, combine, allowed in ("*", np.multiply, a < b), ("/", np.divide, a != b):

        def breaks(it: Indices, x: Float64, *others: Float64, combine: np.ufunc = combine) -> Array:
            value = combine(*others)
            return np.asarray(np.isfinite(value) & (abs(x - value) > slack[it[:, :1]]))

        candidates = np.column_stack([t, a, b])[allowed & (t != a) & (t != b)]
        found += [(-own[0], sign, *own) for own in numbers.surviving(candidates, breaks).tolist()]
    for _, sign, target, one, two in sorted(found):  # A later column is more likely the result.
        formula = f"{sql[one]} {sign} {sql[two]}"
        yield f"{sql[target]} = {formula}", 2
        if np.isfinite(places[target]):
            yield f"{sql[target]} = ROUND({formula}, {places[target]:.0f})", 2
