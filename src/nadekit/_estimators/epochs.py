"""Base classes with the settings of a model that is trained in epochs.

Settings are dataclass fields, so that subclasses inherit them in a keyword-only constructor.
"""

from dataclasses import dataclass

import numpy as np

from nadekit._checks import check_number
from nadekit._estimators.base import DensityModel
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.loop import Objective, Schedule, train
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Seed

# An epoch counts as an improvement if it lowers the validation loss by this fraction.
TOLERANCE = 1e-4


@dataclass(kw_only=True, eq=False, repr=False)
class EpochModel(DensityModel):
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
class GradientModel(EpochModel):
    """A model that is fitted by the shared training loop."""

    learning_rate: float = 0.01
    batch_size: int = 64

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("batch_size", self.batch_size, 1, whole=True)

    def _train(
        self,
        objective: Objective,
        optimizer: Optimizer,
        n_rounds: int,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        limits = int(self.batch_size), n_rounds, self.patience
        schedule = Schedule(*limits, TOLERANCE, max_lr_reductions=2)
        verbose = bool(self.verbose)
        train(
            objective,
            optimizer,
            schedule,
            rng,
            self.history_,
            verbose=verbose,
            checkpoint=checkpoint,
        )
