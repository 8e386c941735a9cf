"""Base classes and helpers of the baselines.

Settings are dataclass fields, so that subclasses inherit them in a keyword-only constructor.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._checks import check_number
from nadekit._estimators.base import DensityModel
from nadekit._rows import Rows
from nadekit._training.loop import Objective, Schedule, train
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float64, Seed

# An epoch counts as an improvement if it lowers the validation loss by this fraction.
TOLERANCE = 1e-4


@dataclass(kw_only=True, eq=False, repr=False)
class Baseline(DensityModel):
    """A model that is trained in epochs and stopped early."""

    max_epochs: int = 500
    patience: int | None = 5
    validation_fraction: float = 0.1
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _check_settings(self) -> None:
        check_number("max_epochs", self.max_epochs, 1, whole=True)
        check_number("patience", self.patience, 1, whole=True, also=(None,))
        check_number("validation_fraction", self.validation_fraction, 0, 0.9)


@dataclass(kw_only=True, eq=False, repr=False)
class GradientModel(Baseline):
    """A baseline that is fitted by the shared training loop."""

    learning_rate: float = 0.01
    batch_size: int = 64

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("batch_size", self.batch_size, 1, whole=True)

    def _train(
        self, objective: Objective, optimizer: Optimizer, n_rounds: int, rng: np.random.Generator
    ) -> None:
        limits = int(self.batch_size), n_rounds, self.patience
        schedule = Schedule(*limits, TOLERANCE, max_lr_reductions=2)
        train(objective, optimizer, schedule, rng, self.history_, verbose=bool(self.verbose))


def smoothed_frequencies(rows: Rows) -> Float64:
    """Each column's frequency of 1, with a pseudo-count of 1/2 for each outcome."""
    ones = sum(rows.weights[part] @ rows.bits(part) for part in rows.slices())
    return np.asarray((ones + 0.5) / (rows.weights.sum() + 1))


def batches(n_rows: int, size: int = 512) -> list[slice]:
    """Consecutive slices of the rows. The default size keeps a batch in the CPU's cache."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_batches(compute: Callable[[Array], Array], rows: Rows, width: int = 0) -> Float64:
    """Apply `compute` to dense batches, sized for it to hold `width` numbers for each row."""
    parts = batches(len(rows), max((1 << 20) // max(width, rows.n_columns), 16))
    return np.concatenate([compute(rows.bits(part)) for part in parts], dtype=np.float64)


def checked_arrays(
    stored: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], dtype: type
) -> dict[str, Array]:
    """Validate arrays from a model file, since kernels index them without bounds checks."""
    for name, shape in shapes.items():
        if np.shape(stored[name]) != shape or not np.isfinite(stored[name]).all():
            raise ValueError(f"{name} must be finite and of shape {shape}")
    return {name: np.ascontiguousarray(stored[name], dtype) for name in shapes}
