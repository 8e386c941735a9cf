"""Shards in one temporary file, and training from them."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import IO

import numpy as np

from nadekit._data.shards import (
    ShardedObjective,
    ShardedTrainingSet,
    ShardPlan,
    TrainingStats,
    record_type,
    rows_of,
)
from nadekit._networks.objective import Likelihood
from nadekit._schema.schema import Schema
from nadekit._training.loop import Objective
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array


class DiskShards(ShardedTrainingSet):
    """`file` is empty, and as a `TemporaryFile` it vanishes even if the process is killed."""

    def __init__(self, file: IO[bytes], schema: Schema, plan: ShardPlan) -> None:
        super().__init__(plan, TrainingStats())
        self.file, self.schema, self.record = file, schema, record_type(schema)

    def fill(self, chunks: Iterable[Array]) -> Array:
        """Write the training records to the shards, and return the validation records."""
        plan, validating, start = self.plan, [], 0
        for records in chunks:
            train, valid = plan.split(records, start)
            self._write(train, plan.trained_before(start))
            self.stats += TrainingStats.of(train, self.schema)
            validating.append(valid)
            start += len(records)
        return np.concatenate(validating)

    def read(self, shards: Sequence[int]) -> Array:
        sizes = [self.plan.shard_size(shard) for shard in shards]
        records, start = np.empty(sum(sizes), self.record), 0
        for shard, size in zip(shards, sizes, strict=True):
            self._seek(shard, 0)
            content = self.file.read(size * self.record.itemsize)
            records[start : (start := start + size)] = np.frombuffer(content, self.record)
        return records

    def objective(self, local: Likelihood) -> Objective:
        return _FromDisk(self, local)

    def _write(self, records: Array, n_written: int) -> None:
        n_shards = self.plan.n_shards
        try:
            for first in range(min(n_shards, len(records))):
                shard = (n_written + first) % n_shards
                self._seek(shard, self.plan.shard_size(shard, n_written))
                self.file.write(records[first::n_shards].tobytes())
            self.file.flush()
        except OSError as error:
            size = self.plan.n_train * self.record.itemsize / 1e9
            raise OSError(
                f"cannot keep {size:.1f} GB of encoded rows in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with more room."
            ) from error

    def _seek(self, shard: int, row: int) -> None:
        self.file.seek((shard * self.plan.shard_size(0) + row) * self.record.itemsize)


class _FromDisk(ShardedObjective):
    def __init__(self, shards: DiskShards, local: Likelihood) -> None:
        super().__init__(shards, local)
        self.shards = shards
        self.held: dict[tuple[int, int], Array] = {}

    def stride(self, batch_size: int) -> int:
        return self.local.stride(batch_size)

    def advance(self, span: slice, batch_size: int, optimizer: Optimizer) -> float:
        spans = self.epoch.spans(0, span.start, span.stop)
        records = np.concatenate([self._shuffled(shard)[places] for shard, places in spans])
        self.local.train = rows_of(records, self.mean_weight)
        return self.local.train_steps(np.arange(len(records)), batch_size, optimizer)

    def _shuffled(self, shard: int) -> Array:
        if (key := (self.epoch.seed, shard)) not in self.held:
            self.held.clear()
            self.held[key] = self.shards.read([shard]).take(self.epoch.order(shard))
        return self.held[key]
