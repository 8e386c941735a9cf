"""Fit one model to a Dask collection: summarise, deal into shards, then train."""

import functools
import operator
from typing import Any, TypeVar

import dask
import dask.array as da
import joblib
import numpy as np

from nadekit._checks import generator
from nadekit._data.shards import (
    ShardedTrainingSet,
    ShardPlan,
    TrainingStats,
    record_type,
    records_of,
    rows_of,
)
from nadekit._errors import InputError
from nadekit._estimators.ensemble import NADEEnsemble
from nadekit._estimators.nade import NADE
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import Schema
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
    parts, client = by_rows(X).to_delayed(), ready(client)
    parts = list(parts[:, 0] if isinstance(X, da.Array) else parts)
    n_lanes = count_lanes(estimator, client)  # Before any work, and any loss of a worker.
    with estimator._fitting():
        kinds, missing = estimator._column_rules
        summary, sizes = _summarised(client, parts, kinds)
        estimator._adopt(schema := Schema.of(summary, missing))
        rng, share = generator(estimator.random_state), estimator._share_to_hold_out
        deal = ShardPlan.plan(schema, summary.n_rows, share, rng, n_lanes)
        shards, valid = _dealt(client, parts, sizes, schema, deal)
        fit_dealt(estimator, shards, valid, rng, client)
    return estimator


def check_estimator(estimator: Any) -> None:
    if not isinstance(estimator, NADE | NADEEnsemble):
        raise InputError(
            f"a cluster can fit a NADE or a NADEEnsemble, but not a {type(estimator).__name__}. "
            "Fit it on one machine."
        )
    if isinstance(estimator, NADE) and (estimator.device != "cpu" or not estimator._streams):
        raise InputError("a cluster trains on CPUs, and cannot prune. Unset device and prune.")
    estimator._check_all_settings()


def count_lanes(estimator: Any, client: Any) -> int:
    return max(len(threads(client)), 1) if estimator._streams else 1


def fit_dealt(
    estimator: Any, shards: ShardedTrainingSet, valid: Rows, rng: np.random.Generator, client: Any
) -> None:
    """Train on the cluster, from shards that are there or here."""
    if not estimator._streams:
        with client.as_current(), joblib.parallel_config(backend="dask", client=client):
            estimator._fit_dealt(shards, valid, rng)
        return
    if not isinstance(shards, ClusterShards):
        shards = ClusterShards.sent(client, shards)
    estimator._fit_dealt(shards, valid, rng)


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


def _dealt(
    client: Any, parts: list[Any], sizes: list[int], schema: Schema, deal: ShardPlan
) -> tuple[ClusterShards, Rows]:
    """Dealing is a transposition, from (partition, shard) to (shard, partition): a rechunk."""
    width, known = record_type(schema).itemsize, dask.delayed(schema, traverse=False)
    deal_out = dask.delayed(functools.partial(_deal_partition, deal=deal), nout=3)
    hands, validating, censuses, start = [], [], [], 0
    for number, (part, size) in enumerate(zip(parts, sizes, strict=True)):
        if size:
            hand, valid, census = deal_out(part, number, known, start, size)
            if depth := _depth(deal, start, size):
                hands.append(da.from_delayed(hand, (depth, deal.n_shards, width), np.uint8))
            validating.append(valid)
            censuses.append(census)
            start += size
    # Plain tasks, so that a lost worker costs its own shards and not the whole exchange.
    dealt = da.concatenate(hands).rechunk((-1, 1, -1), method="tasks")
    by_shard = dealt.to_delayed(optimize_graph=False)
    sums = merged(validating, dask.delayed(_joined)), merged(censuses, dask.delayed(_total))
    valid, census, *blocks = client.compute([*sums, *by_shard.ravel()], optimize_graph=False)
    workers, record = threads(client), record_type(schema)
    futures = [
        submit(client, _unpadded, block, record, **near(shard % deal.n_lanes, workers))
        for shard, block in enumerate(blocks)
    ]
    return ClusterShards(client, deal, census.result(), futures, None), rows_of(valid.result())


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


def _depth(deal: ShardPlan, start: int, size: int) -> int:
    """The most rows that a partition deals to one shard."""
    return -((deal.trained_before(start) - deal.trained_before(start + size)) // deal.n_shards)


def _deal_partition(
    part: Any, number: int, schema: Schema, start: int, size: int, deal: ShardPlan
) -> tuple[Array, Array, TrainingStats]:
    """Its training rows as (depth, shard, byte), padded with rows of weight 0, and the rest."""
    if part.shape[0] != size:
        raise InputError(f"partition {number} changed when it was computed again. Persist X.")
    with in_partition(number):
        records = records_of(schema.encode(Table(part)), np.ones(size), schema)
    train, valid = deal.split(records, start)
    hands = np.zeros((_depth(deal, start, size), deal.n_shards), records.dtype)
    hands.ravel()[: len(train)] = train
    hands = np.roll(hands, deal.trained_before(start) % deal.n_shards, axis=1)
    as_bytes = hands.view(np.uint8).reshape(*hands.shape, records.itemsize)
    return as_bytes, valid, TrainingStats.of(train, schema)


def _unpadded(block: Array, record: np.dtype[Any]) -> Array:
    records = np.ascontiguousarray(block).view(record).ravel()
    return records[records["weight"] > 0]


def _joined(*records: Array) -> Array:
    return np.concatenate(records)


def _total(*censuses: TrainingStats) -> TrainingStats:
    return functools.reduce(operator.add, censuses)
