"""What the comparison models share. All of them take complete binary data.

Their settings are dataclass fields, which gives each the keyword-only constructor that
scikit-learn expects without spelling the shared settings out six times.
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

# An epoch counts as progress if it lowers the validation loss by this share.
TOLERANCE = 1e-4


@dataclass(kw_only=True, eq=False, repr=False)
class ComparisonModel(DensityModel):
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
class GradientModel(ComparisonModel):
    """A comparison model that the shared training loop fits."""

    learning_rate: float = 0.01
    batch_size: int = 64

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("batch_size", self.batch_size, 1, whole=True)

    def _train(
        self, objective: Objective, optimizer: Optimizer, n_rounds: int, rng: np.random.Generator
    ) -> None:
        schedule = Schedule(
            int(self.batch_size), n_rounds, self.patience, TOLERANCE, max_lr_reductions=2
        )
        train(objective, optimizer, schedule, rng, self.history_, verbose=bool(self.verbose))


def smoothed_frequencies(rows: Rows) -> Float64:
    """How often each column is 1, with half a row added to either side."""
    ones = sum(rows.weights[part] @ rows.bits(part) for part in rows.slices())
    return np.asarray((ones + 0.5) / (rows.weights.sum() + 1))


def by_slices(compute: Callable[[Array], Array], rows: Rows, widest: int = 0) -> Float64:
    """`compute` on dense runs of rows, short enough for `widest` numbers a row to stay small."""
    size = max((1 << 20) // max(widest, rows.n_columns), 16)
    parts = [compute(rows.bits(slice(start, start + size))) for start in range(0, len(rows), size)]
    return np.concatenate(parts, dtype=np.float64)


def checked_arrays(
    stored: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], dtype: type
) -> dict[str, Array]:
    """Arrays from a model file, which kernels may then index without checks."""
    for name, shape in shapes.items():
        if np.shape(stored[name]) != shape or not np.isfinite(stored[name]).all():
            raise ValueError(f"{name} must be finite and of shape {shape}")
    return {name: np.ascontiguousarray(stored[name], dtype) for name in shapes}
