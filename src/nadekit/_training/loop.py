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

# A stalled run has its rate multiplied by this.
_COOLING = 0.3


class Objective(ABC):
    """A model on its training and validation rows. Losses are weighted means, in nats a row."""

    n_rows: int
    # A run whose best loss is above this has diverged, though its weights are finite.
    divergence_threshold = math.inf

    def stride(self, batch_size: int) -> int:
        """The rows of one call to `advance`: few enough for Ctrl-C and the bar to respond."""
        return batch_size * max(4096 // batch_size, 1)

    @abstractmethod
    def shuffle(self, rng: np.random.Generator) -> None:
        """Settle the order of the rows for an epoch. It may depend on nothing but `rng`."""

    @abstractmethod
    def advance(self, span: slice, batch_size: int, optimizer: Optimizer) -> float:
        """Train on the rows at these places in the epoch's order, and return their loss."""

    @abstractmethod
    def validation_loss(self, parameters: Float32) -> float:
        """The loss on the validation rows."""

    @abstractmethod
    def keep(self, parameters: Float32) -> None:
        """Copy these parameters, the best so far, into the model."""


class HeldObjective(Objective):
    """An objective whose rows are in memory, and can be picked by number."""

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

    The validation rows are checked after each epoch or, with `rows_between_checks`, after each
    of its equal parts. A run stalls after `patience` checks that fail to lower the loss by the
    share `tolerance`, and by `least_gain` nats, which suits a loss that has units.
    It then stops, or first has its rate cut, up to `max_lr_reductions` times. With `patience=None`
    it runs every epoch and keeps the last parameters, not the best.
    """

    batch_size: int
    max_epochs: int
    patience: int | None = 10
    tolerance: float = 0.0
    max_lr_reductions: int = 0
    least_gain: float = 0.0
    # Beyond `max_lr_reductions`, the rate is cut again while the last cut gained this much.
    gain_to_cool_again: float = math.inf
    rows_between_checks: int | None = None


@dataclass
class _EarlyStoppingState:
    """Where a run is, and how its validation loss has fared."""

    epoch: int
    done: int = 0  # Rows of that epoch.
    best: float = math.inf
    mark: float = math.inf
    before_cooling: float = math.inf
    stalled: int = 0
    coolings: int = 0

    def goes_on(self, loss: float, schedule: Schedule, optimizer: Optimizer) -> bool:
        """Take in the loss at a check, and cut the rate if that is due."""
        self.stalled += 1
        if loss + max(schedule.tolerance * abs(loss), schedule.least_gain) < self.mark:
            self.mark, self.stalled = loss, 0
        if schedule.patience is None or self.stalled < schedule.patience:
            return True
        has_paid = self.before_cooling - self.best > schedule.gain_to_cool_again
        if self.coolings >= schedule.max_lr_reductions and not has_paid:
            return False
        self.coolings, self.stalled, self.before_cooling = self.coolings + 1, 0, self.best
        optimizer.learning_rate *= _COOLING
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

    The objective is handed each improvement as it comes, so after Ctrl-C it has the best so far.
    `give_up` may end the run after any check. A run carries on from its `checkpoint` just as if
    it had not stopped, provided that the objective draws on `rng` alone.
    """
    first_rate = optimizer.learning_rate
    run = _Run(objective, optimizer, schedule, rng, history, keeps_best=checkpoint is not None)
    if checkpoint and (saved := checkpoint.get("run")):
        run.restore(saved)
    with progress_bar(verbose, objective.n_rows) as show:
        while run.standing.epoch <= run.last_epoch:
            loss = run.train_to_check(show)
            if give_up(history) or not run.standing.goes_on(loss, schedule, optimizer):
                break
            if checkpoint and checkpoint.is_due:
                checkpoint.save({"run": run.to_dict()})
    if run.standing.best > objective.divergence_threshold:
        raise DivergenceError(
            f"training diverged, to an NLL of {run.standing.best:.3g}. "
            f"Use a learning_rate below {first_rate:g}."
        )


class _Run:
    """The steps between checks, and the state that a checkpoint holds."""

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        schedule: Schedule,
        rng: np.random.Generator,
        history: History,
        *,
        keeps_best: bool,
    ) -> None:
        self.objective, self.optimizer, self.schedule = objective, optimizer, schedule
        self.rng, self.history, self.keeps_best = rng, history, keeps_best
        n_before = math.ceil(history[-1]["epoch"]) if history else 0
        self.standing, self.last_epoch = (
            _EarlyStoppingState(n_before + 1),
            n_before + schedule.max_epochs,
        )
        self.stride = objective.stride(schedule.batch_size)
        n_checks = math.ceil(objective.n_rows / (schedule.rows_between_checks or objective.n_rows))
        self.rows_to_a_check = self.stride * math.ceil(objective.n_rows / n_checks / self.stride)
        self.rng_at_shuffle = rng.bit_generator.state
        self.best_parameters: Float32 | None = None
        self.started = time.perf_counter()

    def train_to_check(self, show: Show) -> float:
        """Train up to the next check, and return its validation loss."""
        objective, standing, start = self.objective, self.standing, self.standing.done
        if start == 0:
            self.rng_at_shuffle = self.rng.bit_generator.state
            objective.shuffle(self.rng)
        stop, summed = min(start + self.rows_to_a_check, objective.n_rows), 0.0
        try:
            while standing.done < stop:
                span = slice(standing.done, min(standing.done + self.stride, stop))
                loss = objective.advance(span, self.schedule.batch_size, self.optimizer)
                self._check_finite(loss)
                summed, standing.done = summed + loss * (span.stop - span.start), span.stop
                show(standing.epoch, standing.done, standing.best)
        except KeyboardInterrupt:
            if standing.done and not self.history:  # A long first epoch is worth keeping too.
                self._record(summed / standing.done)
            raise
        loss = self._record(summed / (stop - start))
        if stop == objective.n_rows:
            standing.epoch, standing.done = standing.epoch + 1, 0
        return loss

    def to_dict(self) -> dict[str, Any]:
        return {
            # As an array, since JSON has no infinity.
            "standing": np.array(astuple(self.standing), float),
            "optimizer": self.optimizer.to_dict(),
            "best_parameters": self.best_parameters,
            "history": self.history,
            "rng": self.rng.bit_generator.state,
            "rng_at_shuffle": self.rng_at_shuffle,
        }

    def restore(self, tree: dict[str, Any]) -> None:
        saved = zip(astuple(self.standing), tree["standing"], strict=True)
        self.standing = _EarlyStoppingState(*(type(fresh)(value) for fresh, value in saved))
        self.optimizer.restore(tree["optimizer"])
        self.best_parameters = tree["best_parameters"]
        self.objective.keep(tree["best_parameters"])
        self.history[:] = tree["history"]
        self.started -= self.history[-1]["seconds"]
        self.rng.bit_generator.state = self.rng_at_shuffle = tree["rng_at_shuffle"]
        self.objective.shuffle(self.rng)
        self.rng.bit_generator.state = tree["rng"]

    def _record(self, train_loss: float) -> float:
        standing, result = self.standing, self.optimizer.result
        self._check_finite(float(np.abs(result).max(initial=0)))
        loss = self.objective.validation_loss(result)
        self._check_finite(loss)
        if loss < standing.best or self.schedule.patience is None:
            standing.best = loss
            self.objective.keep(result)
            self.best_parameters = result.copy() if self.keeps_best else None
        share = standing.done / self.objective.n_rows
        self.history.append(
            {
                "epoch": standing.epoch if share == 1 else standing.epoch - 1 + share,
                "train_nll": train_loss,
                "validation_nll": loss,
                "seconds": time.perf_counter() - self.started,
            }
        )
        return loss

    def _check_finite(self, value: float) -> None:
        # No honest loss or weight is this large, and a little more would overflow float32.
        if not abs(value) < 1e18:
            raise DivergenceError(
                f"training diverged in epoch {self.standing.epoch}. "
                f"Use a learning_rate below {self.optimizer.learning_rate:g}."
            )
