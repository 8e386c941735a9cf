"""One result, and the tests that decide its verdict.

A measure fails only if it is worse than its reference both by more than a tolerance and by more
than chance explains. So neither a small table's noise nor a large table's precision fails it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from scipy.stats import hypergeom

from nadekit._typing import Array

PASS, FAIL, TOO_FEW_ROWS, NO_HELD_OUT_ROWS = "pass", "fail", "too few rows", "no held-out rows"
# The significance level of one measure. Its parts, such as its columns, share it.
LEVEL = 1e-3
TOLERANCE, FEWEST_ROWS = 0.05, 20
_STANDARD_ERRORS = 3.5


@dataclass(frozen=True)
class Measure:
    """`reference` is what real rows get. `parts` are named for columns, pairs or rules."""

    name: str
    value: float = math.nan
    reference: float = math.nan
    verdict: str = TOO_FEW_ROWS
    parts: Sequence["Measure"] = ()

    @classmethod
    def judged(cls, name: str, value: float, reference: float, fails: object) -> Self:
        return cls(name, float(value), float(reference), FAIL if fails else PASS)

    @classmethod
    def of_parts(cls, name: str, value: float, reference: float, parts: Sequence[Self]) -> Self:
        """It fails if any part does."""
        verdict = FAIL if any(it.fails for it in parts) else PASS
        return cls(name, float(value), float(reference), verdict, parts)

    @property
    def fails(self) -> bool:
        return self.verdict == FAIL


def is_large(excess: float, standard_error: float, tolerance: float = TOLERANCE) -> bool:
    return bool(excess > max(tolerance, _STANDARD_ERRORS * standard_error))


def is_more_frequent(own: Array, reference: Array, level: float = LEVEL) -> bool:
    """Fisher's exact test that more of the first booleans are true than of the second."""
    count, total = own.sum(), len(own) + len(reference)
    return bool(hypergeom.sf(count - 1, total, count + reference.sum(), len(own)) < level)


def auc_error(n_first: int, n_second: int) -> float:
    """The standard error of an AUC, when the two groups do not differ."""
    return math.sqrt((n_first + n_second + 1) / (12 * n_first * n_second))
