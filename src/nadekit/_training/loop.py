"""The training loop of every gradient-trained model."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from nadekit._errors import DivergenceError
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.optimizer import Optimizer
from nadekit._training.progress import Show, progress_bar
from nadekit._typing import Float32, Indices

History = list[dict[str, float]]

# The learning rate is multiplied by this when the validation loss stops improving.
_LR_FACTOR = 0.3


class Objective(ABC):
    """A model on its training and validation rows. Losses are weighted means, in nats per row."""

    n_rows: int
    # A run whose best loss is above this has diverged, though its weights are finite.
    divergence_threshold = math.inf

    def stride(self, batch_size: int) -> int:
        """Rows per call of `advance`: few enough for Ctrl-C and the progress bar to respond."""
        return batch_size * max(4096 // batch_size, 1)

    @abstractmethod
    def shuffle(self, rng: np.random.Generator) -> None:
        """Choose the order of the rows for an epoch. It may depend on nothing but `rng`."""

    @abstractmethod
    def advance(self, span: slice, batch_size: int, optimizer: Optimizer) -> float:
        """Train on the rows at these positions in the epoch's order, and return their loss."""

    @abstractmethod
    def validation_loss(self, parameters: Float32) -> float:
        """The loss on the validation rows."""

    @abstractmethod
    def keep(self, parameters: Float32) -> None:
        """Copy these parameters, the best so far, into the model."""


class HeldObjective(Objective):
    """An objective whose rows are in memory, and can be selected by index."""

    @abstractmethod
    def train_steps(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        """Take one step for each batch of `rows`, and return their loss."""

    def shuffle(self, rng: np.random.Generator) -> None:
        self._shuffled = rng.permutation(self.n_rows)

    def advance(self, span: slice, batch_size: int, optimizer: Optimizer) -> float:
        return self.train_steps(self._shuffled[span], batch_size, optimizer)


class BatchObjective(HeldObjective):
    """An objective whose gradient is computed from Python, one batch at a time."""

    @abstractmethod
    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        """Write the gradient of the batch's loss into `out`, which is zero. Return the loss."""

    def train_steps(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        loss = 0.0
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            loss += len(batch) * self.gradient(batch, optimizer.parameters, optimizer.gradient)
            optimizer.step()
        return loss / len(rows)


@dataclass(frozen=True)
class Schedule:
    """How long to train.

    The validation loss is checked after each epoch or, with `rows_between_checks`, after each of
    its equal parts. A check counts as an improvement if it lowers the loss by both the fraction
    `tolerance` and `least_gain` nats. After `patience` checks without one, the learning rate is
    reduced, up to `max_lr_reductions` times, and then training stops. With `patience=None` every
    epoch is run, and the last parameters are kept instead of the best.
    """

    batch_size: int
    max_epochs: int
    patience: int | None = 10
    tolerance: float = 0.0
    max_lr_reductions: int = 0
    least_gain: float = 0.0
    # Beyond `max_lr_reductions`, reductions go on while the last one gained more than this.
    min_gain_per_reduction: float = math.inf
    rows_between_checks: int | None = None
    slack: float = 0.0  # Later parameters replace the best ones unless they are this much worse.


@dataclass
class _EarlyStoppingState:
    """A run's position, and the progress of its validation loss."""

    epoch: int
    done: int = 0  # Rows of that epoch.
    best: float = math.inf
    to_beat: float = math.inf  # The loss at the last check that counted as an improvement.
    best_before_reduction: float = math.inf
    n_bad_checks: int = 0
    n_reductions: int = 0

    def should_continue(self, loss: float, schedule: Schedule, optimizer: Optimizer) -> bool:
        """Record a validation loss, and reduce the learning rate if that is due."""
        self.n_bad_checks += 1
        if loss + max(schedule.tolerance * abs(loss), schedule.least_gain) < self.to_beat:
            self.to_beat, self.n_bad_checks = loss, 0
        if schedule.patience is None or self.n_bad_checks < schedule.patience:
            return True
        has_helped = self.best_before_reduction - self.best > schedule.min_gain_per_reduction
        if self.n_reductions >= schedule.max_lr_reductions and not has_helped:
            return False
        self.n_reductions += 1
        self.n_bad_checks, self.best_before_reduction = 0, self.best
        optimizer.learning_rate *= _LR_FACTOR
        return True


def train(
    objective: Objective,
    optimizer: Optimizer,
    schedule: Schedule,
    rng: np.random.Generator,
    history: History,
    *,
    verbose: bool = False,
    give_up: Callable[[History], bool] = lambda history: False,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Train until the schedule ends, adding a record to `history` for each check.

    `objective.keep` is called at each improvement, so after Ctrl-C the model has the best so far.
    `give_up` may end the run after any check. A run resumed from its `checkpoint` has the same
    result as an uninterrupted one, provided that the objective's only randomness is `rng`.
    """
    first_rate = optimizer.learning_rate
    run = _Run(objective, optimizer, schedule, rng, history, keeps_best=checkpoint is not None)
    if checkpoint and (saved := checkpoint.get("run")):
        run.restore(saved)
    with progress_bar(verbose, objective.n_rows) as show:
        while run.state.epoch <= run.last_epoch:
            loss = run.train_to_check(show)
            if give_up(history) or not run.state.should_continue(loss, schedule, optimizer):
                break
            if checkpoint and checkpoint.is_due:
                checkpoint.save({"run": run.to_dict()})
    if run.state.best > objective.divergence_threshold:
        raise DivergenceError(
            f"training diverged, to an NLL of {run.state.best:.3g}. "
            f"Use a learning_rate below {first_rate:g}."
        )


@dataclass
class _Run:
    """The steps between checks, and the state that a checkpoint holds."""

    objective: Objective
    optimizer: Optimizer
    schedule: Schedule
    rng: np.random.Generator
    history: History
    keeps_best: bool

    def __post_init__(self) -> None:
        objective, schedule = self.objective, self.schedule
        n_before = math.ceil(self.history[-1]["epoch"]) if self.history else 0
        self.state = _EarlyStoppingState(n_before + 1)
        self.last_epoch = n_before + schedule.max_epochs
        self.stride = objective.stride(schedule.batch_size)
        n_checks = math.ceil(objective.n_rows / (schedule.rows_between_checks or objective.n_rows))
        self.rows_per_check = self.stride * math.ceil(objective.n_rows / n_checks / self.stride)
        self.rng_at_shuffle = self.rng.bit_generator.state
        self.best_parameters: Float32 | None = None
        self.started = time.perf_counter()

    def train_to_check(self, show: Show) -> float:
        """Train up to the next check, and return its validation loss."""
        objective, state, start = self.objective, self.state, self.state.done
        if start == 0:
            self.rng_at_shuffle = self.rng.bit_generator.state
            objective.shuffle(self.rng)
        stop, summed = min(start + self.rows_per_check, objective.n_rows), 0.0
        try:
            while state.done < stop:
                span = slice(state.done, min(state.done + self.stride, stop))
                loss = objective.advance(span, self.schedule.batch_size, self.optimizer)
                self._check_finite(loss)
                summed, state.done = summed + loss * (span.stop - span.start), span.stop
                show(state.epoch, state.done, state.best)
        except KeyboardInterrupt:
            if state.done and not self.history:  # A long first epoch is worth keeping too.
                self._record(summed / state.done)
            raise
        loss = self._record(summed / (stop - start))
        if stop == objective.n_rows:
            state.epoch, state.done = state.epoch + 1, 0
        return loss

    def to_dict(self) -> dict[str, Any]:
        return {
            # As an array, since JSON has no infinity.
            "standing": np.array(astuple(self.state), float),
            "optimizer": self.optimizer.to_dict(),
            "best_parameters": self.best_parameters,
            "history": self.history,
            "rng": self.rng.bit_generator.state,
            "rng_at_shuffle": self.rng_at_shuffle,
        }

    def restore(self, tree: dict[str, Any]) -> None:
        saved = zip(astuple(self.state), tree["standing"], strict=True)
        self.state = _EarlyStoppingState(*(type(fresh)(value) for fresh, value in saved))
        self.optimizer.restore(tree["optimizer"])
        self.best_parameters = tree["best_parameters"]
        self.objective.keep(tree["best_parameters"])
        self.history[:] = tree["history"]
        self.started -= self.history[-1]["seconds"]
        self.rng.bit_generator.state = self.rng_at_shuffle = tree["rng_at_shuffle"]
        self.objective.shuffle(self.rng)
        self.rng.bit_generator.state = tree["rng"]

    def _record(self, train_loss: float) -> float:
        state, result = self.state, self.optimizer.result
        self._check_finite(float(np.abs(result).max(initial=0)))
        loss = self.objective.validation_loss(result)
        self._check_finite(loss)
        if loss < state.best + self.schedule.slack or self.schedule.patience is None:
            state.best = loss if self.schedule.patience is None else min(loss, state.best)
            self.objective.keep(result)
            self.best_parameters = result.copy() if self.keeps_best else None
        share = state.done / self.objective.n_rows
        epoch = state.epoch if share == 1 else state.epoch - 1 + share
        losses = {"train_nll": train_loss, "validation_nll": loss}
        seconds = time.perf_counter() - self.started
        self.history.append({"epoch": epoch, **losses, "seconds": seconds})
        return loss

    def _check_finite(self, value: float) -> None:
        # No valid loss or weight is this large, and a little more would overflow float32.
        if not abs(value) < 1e18:
            raise DivergenceError(
                f"training diverged in epoch {self.state.epoch}. "
                f"Use a learning_rate below {self.optimizer.learning_rate:g}."
            )
