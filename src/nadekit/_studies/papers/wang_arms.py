"""The arms of the reweighting studies: their errors, paired differences and verdicts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nadekit._intervals import mean_and_margin
from nadekit._typing import Array

# A change to a hidden layer: nothing, a `gain` on all of it, or a reweighting.
Variant = Mapping[str, Any]

FOUND, EXCLUDED, INCONCLUSIVE = "gain found", "the paper's gain excluded", "inconclusive"


class Difference(NamedTuple):
    """A difference of test errors in points, and the half-width of its 95% interval."""

    mean: float
    margin: float

    def __str__(self) -> str:
        return f"{self.mean:+z.2f} ± {self.margin:.2f}"


class Arm(NamedTuple):
    """A variant at one value of its classifier's setting. `mistakes` is (n_seeds, n_test_rows)."""

    variant: Variant
    value: Any
    valid_error: float  # This and the loss are means over the seeds.
    valid_loss: float
    mistakes: Array

    @property
    def percent(self) -> float:
        return 100 * float(self.mistakes.mean())

    def minus(self, other: "Arm") -> Difference:
        """The paired difference, with a margin over both seeds and test rows."""
        gaps = 100 * (self.mistakes.astype(float) - other.mistakes)
        margin = math.hypot(*(mean_and_margin(gaps.mean(axis=axis))[1] for axis in (0, 1)))
        # The rule of three: if none of n rows changes, up to 3 / n of all rows still might.
        return Difference(float(gaps.mean()), max(margin, 300 / gaps.shape[1]))


def best_on_validation(arms: Sequence[Arm]) -> Arm:
    """The arm with the least validation error. The loss breaks a tie."""
    return min(arms, key=lambda arm: (round(arm.valid_error, 12), arm.valid_loss))


def best_on_test(arms: Sequence[Arm], plain: Arm) -> float:
    """The least test error of any arm minus the plain one's, averaged over the arms' seeds.

    It is biased low, since the same rows choose and measure.
    """
    least = np.min([arm.mistakes.mean(axis=1) for arm in arms], axis=0)
    return 100 * float(least.mean() - plain.mistakes[: len(least)].mean())


def verdict(reweighted: Arm, plain: Arm, published: float) -> str:
    """What the interval says of the paper's difference, which is in points and below zero."""
    mean, margin = reweighted.minus(plain)
    if mean + margin < 0:
        return FOUND
    # A classifier with less error than the paper's gain cannot test it.
    can_gain = plain.percent > -published
    return EXCLUDED if can_gain and mean - margin > published else INCONCLUSIVE
