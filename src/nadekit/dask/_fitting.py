"""Fit one model to a Dask collection: summarise, split into shards, then train."""

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import dask
import dask.array as da
import joblib
import numpy as np

from nadekit._data.base import DataSource, Split
from nadekit._data.shards import ShardPlan, TrainingStats, record_type, records_of, rows_of
from nadekit._errors import InputError
from nadekit._estimators import internal
from nadekit._estimators.ensemble import NADEEnsemble
from nadekit._estimators.nade import NADE
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._schema.table_summary import TableSummary
from nadekit._typing import Array
from nadekit.dask._cluster import merged, near, ready, submit, threads
from nadekit.dask._partitions import by_rows, in_partition
from nadekit.dask._rounds import ClusterShards

Model = TypeVar("Model", NADE, NADEEnsemble)


def fit(estimator: Model, X: Any, client: Any = None) -> Model:
    """Fit `estimator` to a Dask data frame or array, and return it.

    A `NADE` trains on every thread of the cluster at once, and only its validation rows and one
    shard of the others come to this process. A seed fixes the model for given partitions and a
    given number of threads, even if workers die on the way.

    A `NADEEnsemble` fits whole members side by side, through joblib. Its encoded rows must fit
    in the memory of this process and of each worker.

    Parameters
    ----------
    estimator : NADE or NADEEnsemble
    X : dask.dataframe.DataFrame or dask.array.Array
        It is computed twice, unless it is persisted.
    client : distributed.Client, optional
        By default, the current one.

    Returns
    -------
    The estimator, fitted: an ordinary model, which needs no cluster.
    """
    check_estimator(estimator)
    X, client = by_rows(X), ready(client)
    # The replicas are counted before any work, and so before any loss of a worker.
    source = _PartitionSource(client, X, count_replicas(estimator, client))
    with using_cluster(estimator, client):
        internal.fit_source(estimator, source)
    return estimator


def check_estimator(estimator: Any) -> None:
    if not isinstance(estimator, NADE | NADEEnsemble):
        raise InputError(
            f"a cluster can fit a NADE or a NADEEnsemble, but not {type(estimator).__name__}. "
            "Fit it on one machine."
        )
    if isinstance(estimator, NADE) and (estimator.device != "cpu" or estimator.prune is not None):
        raise InputError("a cluster trains on CPUs, and cannot prune. Unset device and prune.")
    internal.check_settings(estimator)


def count_replicas(estimator: Any, client: Any) -> int:
    return max(len(threads(client)), 1) if internal.streams(estimator) else 1


@contextmanager
def using_cluster(estimator: Any, client: Any) -> Iterator[None]:
    """Within it, an estimator that fits its members through joblib does so on the cluster."""
    if internal.streams(estimator):
        yield
        return
    with client.as_current(), joblib.parallel_config(backend="dask", client=client):
        yield


class _PartitionSource(DataSource):
    def __init__(self, client: Any, X: Any, n_replicas: int) -> None:
        parts = X.to_delayed()
        self.parts = list(parts[:, 0] if isinstance(X, da.Array) else parts)
        self.client, self.n_replicas = client, n_replicas

    def fit_schema(self, rules: ColumnRules) -> Schema:
        summary, self.sizes = _summarised(self.client, self.parts, rules.kinds)
        return Schema.from_summary(summary, rules)

    def split(self, schema: Schema, fraction: float, rng: np.random.Generator) -> Split:
        plan = ShardPlan.of(schema, sum(self.sizes), fraction, rng, self.n_replicas)
        return _sharded(self.client, self.parts, self.sizes, schema, plan)


def _summarised(client: Any, parts: list[Any], kinds: Kinds) -> tuple[TableSummary, list[int]]:
    """The summary of all the partitions, and each one's rows."""
    summarise = dask.delayed(functools.partial(_summary, kinds=kinds))
    summaries = [summarise(part, number) for number, part in enumerate(parts)]
    sizes = [dask.delayed(_n_rows)(summary) for summary in summaries]
    whole = merged(summaries, dask.delayed(_merged_summaries))
    summary, *sizes = client.compute([whole, *sizes], sync=True)
    if summary is None:
        raise InputError("X has no rows.")
    return summary, sizes


def _sharded(
    client: Any, parts: list[Any], sizes: list[int], schema: Schema, plan: ShardPlan
) -> tuple[ClusterShards, Rows]:
    """Sharding is a transposition, from (partition, shard) to (shard, partition): a rechunk."""
    width, known = record_type(schema).itemsize, dask.delayed(schema, traverse=False)
    split = dask.delayed(functools.partial(_split_partition, plan=plan), nout=3)
    grids, validating, all_stats, start = [], [], [], 0
    for number, (part, size) in enumerate(zip(parts, sizes, strict=True)):
        if size:
            grid, valid, stats = split(part, number, known, start, size)
            if depth := _depth(plan, start, size):
                grids.append(da.from_delayed(grid, (depth, plan.n_shards, width), np.uint8))
            validating.append(valid)
            all_stats.append(stats)
            start += size
    # Plain tasks, so that a lost worker costs its own shards and not the whole exchange.
    joined = da.concatenate(grids).rechunk((-1, 1, -1), method="tasks")
    by_shard = joined.to_delayed(optimize_graph=False)
    sums = merged(validating, dask.delayed(_joined)), merged(all_stats, dask.delayed(_total))
    valid, stats, *blocks = client.compute([*sums, *by_shard.ravel()], optimize_graph=False)
    workers, record = threads(client), record_type(schema)
    futures = [
        submit(client, _unpadded, block, record, **near(shard % plan.n_replicas, workers))
        for shard, block in enumerate(blocks)
    ]
    return ClusterShards(plan, stats.result(), client, futures, None), rows_of(valid.result())


def _summary(part: Any, number: int, kinds: Kinds) -> TableSummary | None:
    if not part.shape[0]:
        return None
    with in_partition(number):
        return TableSummary.of(Table(part), kinds, np.ones(part.shape[0])).bounded()


def _n_rows(summary: TableSummary | None) -> int:
    return 0 if summary is None else summary.n_rows


def _merged_summaries(*summaries: TableSummary | None) -> TableSummary | None:
    filled = [summary for summary in summaries if summary is not None]
    return functools.reduce(TableSummary.merged, filled) if filled else None


def _depth(plan: ShardPlan, start: int, size: int) -> int:
    """The most rows that a partition gives to one shard."""
    return -((plan.trained_before(start) - plan.trained_before(start + size)) // plan.n_shards)


def _split_partition(
    part: Any, number: int, schema: Schema, start: int, size: int, plan: ShardPlan
) -> tuple[Array, Array, TrainingStats]:
    """Its training rows as (depth, shard, byte), padded with rows of weight 0, and the rest."""
    if part.shape[0] != size:
        raise InputError(f"partition {number} changed when it was computed again. Persist X.")
    with in_partition(number):
        records = records_of(schema.encode(Table(part)), np.ones(size), schema)
    train, valid = plan.split(records, start)
    grids = np.zeros((_depth(plan, start, size), plan.n_shards), records.dtype)
    grids.ravel()[: len(train)] = train
    grids = np.roll(grids, plan.trained_before(start) % plan.n_shards, axis=1)
    as_bytes = grids.view(np.uint8).reshape(*grids.shape, records.itemsize)
    return as_bytes, valid, TrainingStats.of(train, schema)


def _unpadded(block: Array, record: np.dtype[Any]) -> Array:
    records = np.ascontiguousarray(block).view(record).ravel()
    return records[records["weight"] > 0]


def _joined(*records: Array) -> Array:
    return np.concatenate(records)


def _total(*all_stats: TrainingStats) -> TrainingStats:
    return functools.reduce(operator.add, all_stats)
