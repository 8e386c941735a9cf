"""Training rows that are too many for memory: how they are split into shards, and read back.

Each chunk of the data is shuffled and spread round-robin over the shards, so every shard has its
share of every chunk, however the data was sorted. An epoch reads the shards in a random order,
and each shard's rows in a random order.
"""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._data.base import TrainingSet
from nadekit._data.memory import n_to_hold_out
from nadekit._networks.objective import Likelihood
from nadekit._rows import Rows, count_codes
from nadekit._schema.schema import Schema
from nadekit._training.loop import Objective
from nadekit._typing import Array, Float32, Float64

SHARD_BYTES = 1 << 23
# With fewer rows than this in an epoch, a replica's steps are not worth sending anywhere.
_MIN_ROWS_PER_REPLICA = 1000


def record_type(schema: Schema) -> np.dtype[Any]:
    """How a shard stores a row."""
    is_small = all(column.n_discrete < 127 for column in schema.variables)
    codes = ("codes", np.int8 if is_small else np.int16, (len(schema.modelled),))
    return np.dtype([codes, ("values", float, (len(schema.slots),)), ("weight", float)])


def records_of(rows: Rows, weights: Float64, schema: Schema) -> Array:
    """The rows whose weight is above 0."""
    records = np.empty(len(rows), record_type(schema))
    for part in rows.slices():
        records["codes"][part], records["values"][part] = rows.take(part)
    records["weight"] = weights
    return records if weights.all() else records[weights > 0]


def rows_of(records: Array, mean_weight: float | None = None) -> Rows:
    """Rows with weights over `mean_weight`, which by default is their own."""
    weights = records["weight"] / (mean_weight or records["weight"].mean())
    return Rows(records["codes"].copy(), records["values"].copy(), weights)


@dataclass(frozen=True)
class TrainingStats:
    """Sums over training rows. `counts` is as from `count_codes`."""

    counts: Float64 | float = 0.0
    weight: float = 0.0
    has_unobserved: bool = False
    fingerprint: str = ""

    @classmethod
    def of(cls, records: Array, schema: Schema) -> "TrainingStats":
        if not len(records):
            return cls()
        rows = rows_of(records, 1.0)
        counts = count_codes(schema.variables, rows)
        return cls(counts, float(rows.weights.sum()), rows.has_unobserved(), rows.fingerprint())

    def __add__(self, other: "TrainingStats") -> "TrainingStats":
        return TrainingStats(
            self.counts + other.counts,
            self.weight + other.weight,
            self.has_unobserved or other.has_unobserved,
            hashlib.sha256((self.fingerprint + other.fingerprint).encode()).hexdigest(),
        )


@dataclass(frozen=True)
class ShardPlan:
    """Which of `n_rows` validate, and where the others go: the t-th to shard t % n_shards.

    Shard s belongs to replica s % n_replicas. Replicas train in parallel.
    """

    n_rows: int
    n_validating: int
    holds_out: bool  # If not, the rows that validate train too.
    n_shards: int
    n_replicas: int
    seed: int

    @classmethod
    def of(
        cls,
        schema: Schema,
        n_rows: int,
        fraction: float,
        rng: np.random.Generator,
        max_replicas: int = 1,
    ) -> "ShardPlan":
        n_held = n_to_hold_out(n_rows, fraction)
        n_train = n_rows - n_held
        n_replicas = max(min(max_replicas, n_train // _MIN_ROWS_PER_REPLICA), 1)
        per_replica = math.ceil(n_train * record_type(schema).itemsize / SHARD_BYTES / n_replicas)
        n_validating = n_held or n_to_hold_out(n_rows, 1) or n_rows
        seed = int(rng.integers(2**63))
        return cls(n_rows, n_validating, n_held > 0, per_replica * n_replicas, n_replicas, seed)

    @property
    def n_train(self) -> int:
        return self.trained_before(self.n_rows)

    def trained_before(self, row: int) -> int:
        return row - self.holds_out * int(self._validating_before(row))

    def shard_size(self, shard: int, n_written: int | None = None) -> int:
        """The rows in a shard at the end, or once `n_written` have been written."""
        return -((shard - (self.n_train if n_written is None else n_written)) // self.n_shards)

    def split(self, records: Array, start: int) -> tuple[Array, Array]:
        """The training and the validation rows of a chunk that begins at row `start`."""
        rng = np.random.default_rng([self.seed, start])
        # In order of weight, so that every part gets its share of the heavy rows.
        ranked = np.lexsort((rng.random(len(records)), records["weight"]))
        validates = np.diff(self._validating_before(start + np.arange(len(records) + 1))) > 0
        return records[ranked[~(validates & self.holds_out)]], records[ranked[validates]]

    def _validating_before(self, row: Any) -> Any:
        return (2 * row * self.n_validating + self.n_rows) // (2 * self.n_rows)


@dataclass(frozen=True)
class EpochOrder:
    """The order in which one epoch reads the shards and their rows."""

    plan: ShardPlan
    seed: int

    def spans(self, replica: int, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """The shards at these places in a replica's epoch, and the places in each one's `order`."""
        shards = np.arange(replica, self.plan.n_shards, self.plan.n_replicas)
        shards = np.random.default_rng([self.seed, 0, replica]).permutation(shards)
        sizes = -((shards - self.plan.n_train) // self.plan.n_shards)
        firsts = sizes.cumsum() - sizes
        for place in np.flatnonzero((firsts < stop) & (firsts + sizes > start)):
            first = int(firsts[place])
            yield int(shards[place]), slice(max(start - first, 0), stop - first)

    def order(self, shard: int) -> Array:
        rng = np.random.default_rng([self.seed, 1, shard])
        return rng.permutation(self.plan.shard_size(shard))


@dataclass(eq=False)
class ShardedTrainingSet(TrainingSet):
    """Shards of records, on disk or on a cluster."""

    plan: ShardPlan
    stats: TrainingStats

    def __post_init__(self) -> None:
        self.n_rows, self.n_replicas = self.plan.n_train, self.plan.n_replicas

    @abstractmethod
    def read(self, shards: Sequence[int]) -> Array:
        """The records of some shards."""

    def counts(self) -> Float64 | float:
        return self.stats.counts

    def has_unobserved(self) -> bool:
        return self.stats.has_unobserved

    def fingerprint(self) -> str:
        return self.stats.fingerprint

    @property
    def mean_weight(self) -> float:
        return self.stats.weight / self.plan.n_train

    def subsample(self) -> Rows:
        return rows_of(self.read([0]))

    def gathered(self) -> Rows:
        return rows_of(self.read(range(self.plan.n_shards)))


class ShardedObjective(Objective):
    """Validates and keeps as `local` does. A subclass fetches the rows for `advance`."""

    def __init__(self, shards: ShardedTrainingSet, local: Likelihood) -> None:
        self.plan, self.mean_weight, self.local = shards.plan, shards.mean_weight, local
        self.n_rows, self.divergence_threshold = shards.plan.n_train, local.divergence_threshold

    def shuffle(self, rng: np.random.Generator) -> None:
        self.epoch = EpochOrder(self.plan, int(rng.integers(2**63)))

    def validation_loss(self, parameters: Float32) -> float:
        return self.local.validation_loss(parameters)

    def keep(self, parameters: Float32) -> None:
        self.local.keep(parameters)
