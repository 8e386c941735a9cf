"""The rows that are searched, and the test against chance that every rule must pass."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nadekit._errors import InputError
from nadekit._frames.cells import Name
from nadekit._rules.groups import codes_of, first_of_group
from nadekit._rules.parsing import name_in_sql
from nadekit._rules.rules import Condition
from nadekit._rules.values import Columns
from nadekit._typing import Indices

MAX_RULES = 100  # Of each kind.
# The probability that a search for one kind of rule finds any among independent columns.
_FALSE_ALARM = 1e-3


def least_evidence(n_candidates: float) -> float:
    """The rows that must break a rule once a column is shuffled, if this many rules are tried.

    Among independent columns, k breaches would all fall in the shuffled table with a probability
    of about 2**-k.
    """
    return math.log2(max(n_candidates, 1) / _FALSE_ALARM)


class SearchedTable:
    """A table's rows in a random order. Columns are known by their place in `names`.

    `codes` (n_columns, n_rows) is as from `codes_of`, and `sizes` counts each column's values.
    """

    def __init__(self, columns: Columns, names: Sequence[Name]) -> None:
        self.names, self.rng = names, np.random.default_rng(0)
        codes = np.array([codes_of(columns[name]) for name in names])
        distinct = np.unique(first_of_group(codes))
        # A copied row is no further evidence. But rows must repeat if they have few outcomes, or
        # if one column of labels decides all the others.
        n_labels = [
            own.max() for own, it in zip(codes, names, strict=True) if columns[it].kind == "text"
        ]
        must_repeat = len(distinct) < 100 or max(n_labels, default=0) > 0.9 * len(distinct)
        rows = (
            np.arange(columns.n_rows)
            if must_repeat and 2 * len(distinct) < columns.n_rows
            else distinct
        )
        self.rows = self.rng.permutation(rows)
        self.n_rows, self.columns = len(rows), columns.take(self.rows)
        self.codes, self.sizes = codes.take(self.rows, axis=1), codes.max(axis=1)
        self.has_blank = codes.min(axis=1) == 0

    @cached_property
    def sql(self) -> list[str]:
        return list(map(name_in_sql, self.names))

    def holding(self, text: str) -> Condition | None:
        """The condition, if it is valid and no row breaks it."""
        try:
            rule = Condition.parse(text, self.names, "the rule")
            return None if rule.broken(self.columns).any() else rule
        except InputError:
            return None

    def confirmed(self, text: str, n_candidates: float) -> Condition | None:
        """The condition, if it holds, and shuffling any one of its columns breaks it often."""
        if (rule := self.holding(text)) is None:
            return None
        for name in rule.columns:
            shuffled = self.columns.replacing(name, self.columns[name].take(self._shuffle))
            if rule.broken(shuffled).sum() < least_evidence(n_candidates):
                return None
        return rule

    @cached_property
    def _shuffle(self) -> Indices:
        return self.rng.permutation(self.n_rows)
