"""Named arrays laid out in one flat vector, which is all that the optimiser sees."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from nadekit._errors import InputError
from nadekit._kernels.core.simd import padded
from nadekit._kernels.core.update import SEGMENT
from nadekit._typing import Array, Float32

# Training keeps six float32 copies, so this many take 6 GB.
MAX_PARAMETERS = 250_000_000


@dataclass(frozen=True)
class Penalty:
    """How the optimiser treats a range of parameters.

    `l1` and `l2` add l1 |w| + l2 w**2 / 2 to the mean loss of a row. `decay` shrinks weights
    outside Adam's scaling, as AdamW does. `speed` multiplies the learning rate.

    With `fade`, L1's strength is l1 / (1 + fade |w|), so it acts mainly on small weights.
    With `at_once`, L1 skips the optimiser's warm-up.
    """

    decay: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    speed: float = 1.0
    fade: float = 0.0
    at_once: bool = False


def segment_table(runs: list[tuple[int, int, Penalty]]) -> Array:
    """The update kernel's table, from (start, stop, penalty) of each range."""
    rows = [(start, stop, *astuple(it)) for start, stop, it in runs]
    return np.array(rows, SEGMENT)


def check_size(n_parameters: int, remedy: str) -> None:
    """Refuse a model that is too large, before anything is allocated for it."""
    if n_parameters > MAX_PARAMETERS:
        raise InputError(
            f"this model would have {n_parameters:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}. {remedy}"
        )


class ParameterLayout:
    """Where each named array lies in the flat vector."""

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        self.shapes, self.size = shapes, 0
        self._spans: dict[str, tuple[int, int]] = {}  # Each start and stop, with its padding.
        for name, shape in shapes.items():
            start, self.size = self.size, self.size + padded(math.prod(shape))
            self._spans[name] = start, self.size
        check_size(self.size, "Use fewer columns or hidden units.")

    def views(self, flat: Float32) -> dict[str, Float32]:
        """The named arrays, sharing memory with `flat`."""
        return {
            name: flat[start : start + math.prod(self.shapes[name])].reshape(self.shapes[name])
            for name, (start, _) in self._spans.items()
        }

    def segments(self, penalties: Mapping[str, Penalty]) -> Array:
        """The optimiser's table. An array that is not named has no penalty."""
        spans = self._spans.items()
        return segment_table([(*span, penalties.get(name, Penalty())) for name, span in spans])
