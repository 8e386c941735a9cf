"""The training loop of every gradient-trained model."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadekit._errors import DivergenceError
from nadekit._training.optimizer import Optimizer
from nadekit._training.progress import progress_bar
from nadekit._typing import Float32, Indices

History = list[dict[str, float]]

# Rows handed to the objective at a time: few enough for Ctrl-C and the bar to respond.
_ROWS_AT_A_TIME = 4096
# A stalled run has its rate multiplied by this.
_COOLING = 0.3


class Objective(ABC):
    """A model on its training and validation rows. Losses are weighted means, in nats a row."""

    n_rows: int

    @abstractmethod
    def descend(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        """Take one step for each batch of `rows`, and return their loss."""

    @abstractmethod
    def validation_loss(self, parameters: Float32) -> float:
        """The loss on the validation rows."""

    @abstractmethod
    def keep(self, parameters: Float32) -> None:
        """Copy these parameters, the best so far, into the model."""


class BatchObjective(Objective):
    """An objective whose gradient is computed from Python, one batch at a time."""

    @abstractmethod
    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        """Write the gradient of the batch's loss into `out`, which is zero. Return the loss."""

    def descend(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        loss = 0.0
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            loss += len(batch) * self.gradient(batch, optimizer.parameters, optimizer.gradient)
            optimizer.step()
        return loss / len(rows)


@dataclass(frozen=True)
class Schedule:
    """How long to train.

    A run stalls after `patience` epochs that fail to lower the validation loss by the share
    `tolerance`, and by `least_gain` nats, which suits a loss that has units.
    It then stops, or first has its rate cut, up to `n_coolings` times. With `patience=None` it
    runs every epoch and keeps the last parameters, not the best.
    """

    batch_size: int
    max_epochs: int
    patience: int | None = 10
    tolerance: float = 0.0
    n_coolings: int = 0
    least_gain: float = 0.0
    # Beyond `n_coolings`, the rate is cut again for as long as the last cut gained this much.
    gain_to_cool_again: float = math.inf


def train(
    objective: Objective,
    optimizer: Optimizer,
    schedule: Schedule,
    rng: np.random.Generator,
    history: History,
    *,
    verbose: bool = False,
    give_up: Callable[[History], bool] = lambda history: False,
) -> None:
    """Train until the schedule ends, adding a record to `history` for each epoch.

    The objective is handed each improvement as it comes, so after Ctrl-C it has the best so far.
    `give_up` may end the run after any epoch.
    """
    best = mark = before_cooling = math.inf
    stalled = coolings = 0
    started = time.perf_counter()

    def record(epoch: int, train_loss: float) -> float:
        nonlocal best
        _check_finite(float(np.abs(optimizer.result).max(initial=0)), epoch, optimizer)
        loss = objective.validation_loss(optimizer.result)
        _check_finite(loss, epoch, optimizer)
        if loss < best or schedule.patience is None:
            best = loss
            objective.keep(optimizer.result)
        seconds = time.perf_counter() - started
        history.append(
            {"epoch": epoch, "train_nll": train_loss, "validation_nll": loss, "seconds": seconds}
        )
        return loss

    with progress_bar(verbose, objective.n_rows) as show:
        for epoch in range(len(history) + 1, len(history) + schedule.max_epochs + 1):
            shuffled = rng.permutation(objective.n_rows)
            stride = schedule.batch_size * max(_ROWS_AT_A_TIME // schedule.batch_size, 1)
            summed, done = 0.0, 0
            try:
                while len(rows := shuffled[done : done + stride]):
                    loss = objective.descend(rows, schedule.batch_size, optimizer)
                    _check_finite(loss, epoch, optimizer)
                    summed, done = summed + loss * len(rows), done + len(rows)
                    show(epoch, done, best)
            except KeyboardInterrupt:
                if done and not history:  # A long first epoch is worth keeping too.
                    record(epoch, summed / done)
                raise
            loss = record(epoch, summed / done)

            if give_up(history):
                return
            stalled += 1
            if loss + max(schedule.tolerance * abs(loss), schedule.least_gain) < mark:
                mark, stalled = loss, 0
            if schedule.patience is not None and stalled >= schedule.patience:
                has_paid = before_cooling - best > schedule.gain_to_cool_again
                if coolings >= schedule.n_coolings and not has_paid:
                    return
                coolings, stalled, before_cooling = coolings + 1, 0, best
                optimizer.learning_rate *= _COOLING


def _check_finite(value: float, epoch: int, optimizer: Optimizer) -> None:
    # No honest loss or weight is this large, and a little more would overflow float32.
    if not abs(value) < 1e18:
        raise DivergenceError(
            f"training diverged in epoch {epoch}. "
            f"Use a learning_rate below {optimizer.learning_rate:g}."
        )
