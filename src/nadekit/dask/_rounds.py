"""Data-parallel training, by local steps and averaging.

In a round, every replica starts from the same optimiser state and takes some steps on its own
shards. The mean of their states starts the next round. Tasks keep nothing between rounds and
depend only on their arguments, so Dask may rerun any of them, and the model comes out the same.
"""

import copy
import functools
import operator
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._data.shards import EpochOrder, ShardedObjective, ShardedTrainingSet, rows_of
from nadekit._kernels.core.simd import aligned_zeros
from nadekit._networks.base import KernelNetwork
from nadekit._networks.objective import Emphasis, Likelihood
from nadekit._training.loop import Objective
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float32
from nadekit.dask._cluster import merged, near, shared, submit, threads

STEPS_PER_ROUND = 128


@dataclass(eq=False)
class ClusterShards(ShardedTrainingSet):
    """Each shard is a future. If `source` has the shards too, they are sent from there."""

    client: Any
    futures: list[Any]
    source: ShardedTrainingSet | None

    @classmethod
    def sent(cls, client: Any, source: ShardedTrainingSet) -> "ClusterShards":
        shards = cls(source.plan, source.stats, client, [None] * source.plan.n_shards, source)
        shards.send_missing()
        return shards

    def send_missing(self) -> bool:
        """Send the shards that the cluster lacks, which Dask cannot compute. Say if any were."""
        if self.source is None:
            return False
        # The scheduler knows of a loss before the futures do.
        held = {key for keys in self.client.has_what().values() for key in keys}
        lost = [at for at, it in enumerate(self.futures) if it is None or it.key not in held]
        for shard in lost:
            self.client.wait_for_workers(1)
            worker = near(shard % self.plan.n_replicas, threads(self.client)).get("workers")
            self.futures[shard] = self.client.scatter(self.source.read([shard]), worker, hash=False)
        return bool(lost)

    def read(self, shards: Sequence[int]) -> Array:
        if self.source is not None:
            return self.source.read(shards)
        return np.concatenate(self.client.gather([self.futures[shard] for shard in shards]))

    def objective(self, local: Likelihood) -> Objective:
        return _Rounds(self, local)


@dataclass(frozen=True)
class _Trainer:
    """What stays the same from round to round."""

    network: KernelNetwork
    orders: Array
    any_order: bool
    emphasis: Emphasis
    optimizer: Optimizer
    mean_weight: float


@dataclass(frozen=True)
class _Task:
    """One replica's part in a round."""

    epoch: EpochOrder
    replica: int
    start: int
    spans: list[tuple[int, slice]]
    batch_size: int


@dataclass(frozen=True)
class _Outcome:
    """The state and the loss are sums over replicas, each times its rows."""

    state: Float32
    loss: float
    n_rows: int
    n_steps: int

    def __add__(self, other: "_Outcome") -> "_Outcome":
        sums = (self.state + other.state, self.loss + other.loss, self.n_rows + other.n_rows)
        return _Outcome(*sums, max(self.n_steps, other.n_steps))


class _Rounds(ShardedObjective):
    def __init__(self, shards: ClusterShards, local: Likelihood) -> None:
        super().__init__(shards, local)
        self.shards, self.client = shards, shards.client
        self.trainer: Any = None

    def stride(self, batch_size: int) -> int:
        return self.plan.n_replicas * STEPS_PER_ROUND * batch_size

    def advance(self, span: slice, batch_size: int, optimizer: Optimizer) -> float:
        if self.trainer is None:
            local, any_order = self.local, self.local.shuffler is not None
            trainer = _Trainer(
                local.network,
                local.orders,
                any_order,
                local.emphasis,
                optimizer,
                self.mean_weight,
            )
            self.trainer = shared(self.client, trainer)
        state = optimizer.to_dict()
        while True:
            try:
                outcome = self._round(span, batch_size, state).result()
                break
            except CancelledError:
                if not self.shards.send_missing():
                    raise
        mean = outcome.state / np.float32(outcome.n_rows)
        optimizer.restore(state | {"state": mean, "n_steps": outcome.n_steps})
        return float(outcome.loss / outcome.n_rows)

    def _round(self, span: slice, batch_size: int, state: dict[str, Any]) -> Any:
        # From here, and not from the last round's future, so that a loss replays one round at most.
        first, n_replicas = shared(self.client, state), self.plan.n_replicas
        # Replicas differ a little in length, and each runs to its own end.
        start = span.start // n_replicas
        stop = self.n_rows if span.stop == self.n_rows else span.stop // n_replicas
        workers, outcomes = threads(self.client), []
        for replica in range(n_replicas):
            if spans := list(self.epoch.spans(replica, start, stop)):
                task = _Task(self.epoch, replica, start, spans, batch_size)
                shards = [self.shards.futures[shard] for shard, _ in spans]
                given = (self.trainer, first, task, *shards)
                place = near(replica, workers)
                outcomes.append(submit(self.client, _train_replica, *given, **place))
        return merged(outcomes, functools.partial(submit, self.client, _total))


def _train_replica(
    trainer: _Trainer, state: dict[str, Any], task: _Task, *shards: Array
) -> _Outcome:
    picked = [
        records.take(task.epoch.order(shard)[places])
        for records, (shard, places) in zip(shards, task.spans, strict=True)
    ]
    rows = rows_of(np.concatenate(picked), trainer.mean_weight)
    # Deserialised arrays are read-only and unaligned, and other threads share them.
    optimizer = copy.copy(trainer.optimizer)
    optimizer.state = aligned_zeros(*optimizer.state.shape)
    optimizer.segments, optimizer.mask = optimizer.segments.copy(), optimizer.mask.copy()
    optimizer.restore(state)
    rng = np.random.default_rng([task.epoch.seed, 2, task.replica, task.start])
    shuffler = rng if trainer.any_order else None
    likelihood = Likelihood(trainer.network, trainer.orders.copy(), rows, rows, shuffler, 1)
    likelihood.emphasis = trainer.emphasis
    loss = likelihood.train_steps(np.arange(len(rows)), task.batch_size, optimizer)
    summed = optimizer.to_dict()["state"] * np.float32(len(rows))
    return _Outcome(summed, loss * len(rows), len(rows), optimizer.n_steps)


def _total(*outcomes: _Outcome) -> _Outcome:
    return functools.reduce(operator.add, outcomes)
