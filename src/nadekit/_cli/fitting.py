"""Fit a model to a file: in memory, or through shards. Import this inside a command."""

import functools
import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from nadekit._atomic import temporary_file
from nadekit._checks import checked_weights
from nadekit._cli.answers import Notes, noting
from nadekit._cli.messages import say
from nadekit._cli.tables import locating
from nadekit._cli.training_data import TrainingData
from nadekit._data.base import DataSource, Split
from nadekit._data.disk import DiskShards
from nadekit._data.memory import TableSource
from nadekit._data.shards import ShardPlan, record_type, records_of, rows_of
from nadekit._errors import CellError, InputError
from nadekit._estimators import internal
from nadekit._estimators.saving import to_dict
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._schema.table_summary import TableSummary
from nadekit._training.checkpoint import Checkpoint
from nadekit._typing import Array

# A fit may be resumed with other values of these. The kinds are checked with the data.
_FREE_SETTINGS = ("n_jobs", "verbose", "kinds", "max_time")


def open_checkpoint(path: Path, estimator: Any, *, resume: bool, on_cluster: bool) -> Checkpoint:
    """The checkpoint at `path`, checked against the estimator's settings. It sets the seed."""
    if not internal.is_resumable(estimator):
        raise InputError(
            f"a {type(estimator).__name__} keeps no checkpoint. Leave out --checkpoint, or use "
            "--model nade."
        )
    if path.is_file() and not resume:
        raise InputError(
            f"the checkpoint {path} is there already. Give --resume to carry on from it, or delete "
            "it to start afresh."
        )
    checkpoint = Checkpoint(path)
    if resume:
        say(f"Resuming from {path}." if checkpoint.is_resumed else f"No {path} yet, so starting.")
    seed = estimator.random_state
    drawn = checkpoint.setdefault("seed", secrets.randbits(32) if seed is None else seed)
    estimator.set_params(random_state=drawn if seed is None else seed)
    tree = to_dict(estimator, fitted=False)
    settings = {name: it for name, it in tree["settings"].items() if name not in _FREE_SETTINGS}
    checkpoint.expect_settings({"the model": tree["class"], "--scheduler": on_cluster, **settings})
    return checkpoint


def fit_model(estimator: Any, data: TrainingData, client: Any, saved: Checkpoint | None) -> None:
    if (data.scan.whole or data.scan.sparse) and client is None:
        _fit_in_memory(estimator, data, saved)
        return
    with temporary_file() as file, ExitStack() as stack:
        source = _ChunkSource(type(estimator).__name__, data, file, internal.streams(estimator))
        if client is not None:
            from nadekit.dask._fitting import count_replicas, using_cluster

            # A resumed fit keeps its replicas, so that it may go on with more workers or fewer.
            count = count_replicas(estimator, client)
            source.n_replicas = saved.setdefault("replicas", count) if saved else count
            source.client = client
            stack.enter_context(using_cluster(estimator, client))
        internal.fit_source(estimator, source, checkpoint=saved)


def _fit_in_memory(estimator: Any, data: TrainingData, saved: Checkpoint | None) -> None:
    train, valid = data.train, data.valid
    held_out = (valid.values, valid.weights) if valid else ()
    source = TableSource(type(estimator).__name__, train.values, train.weights, *held_out)
    try:
        internal.fit_source(estimator, source, checkpoint=saved)
    except CellError as error:
        at_fault = valid if valid and error.argument == "X_val" else train
        raise at_fault.table.locate(error) from None


@dataclass
class _ChunkSource(DataSource):
    """A file that is read in chunks, into shards in `file` and perhaps from there to a cluster."""

    owner: str
    data: TrainingData
    file: IO[bytes]
    streams: bool  # If not, the estimator gathers all the shards in memory.
    client: Any = None
    n_replicas: int = 1

    def fit_schema(self, rules: ColumnRules) -> Schema:
        summary = functools.reduce(TableSummary.merged, self._summaries(rules.kinds))
        if not summary.n_rows:
            raise self.data.scan.origin.error("every weight is 0. Give some rows a weight above 0.")
        self.n_rows = summary.n_rows
        return Schema.from_summary(summary, rules)

    def split(self, schema: Schema, fraction: float, rng: np.random.Generator) -> Split:
        valid = self._validation_rows(schema)
        plan = ShardPlan.of(schema, self.n_rows, fraction * (valid is None), rng, self.n_replicas)
        if not self.streams and self.data.scan.whole is None:
            size = self.n_rows * record_type(schema).itemsize / 1e6
            say(f"note: this model holds its rows in memory. Encoded, they take {size:,.0f} MB.")
        shards = DiskShards(self.file, schema, plan)
        held_out = shards.fill(self._records(schema))
        valid = rows_of(held_out) if valid is None else valid
        if self.client is None or not self.streams:
            return shards, valid
        from nadekit.dask._rounds import ClusterShards

        return ClusterShards.sent(self.client, shards), valid

    def _summaries(self, kinds: Kinds) -> Iterator[TableSummary]:
        for rows in self.data.chunks("Learning the columns"):
            with locating(rows.table):
                yield TableSummary.of(Table(rows.values), kinds, rows.every_weight)

    def _records(self, schema: Schema) -> Iterator[Array]:
        notes = Notes()
        for rows in self.data.chunks("Shuffling the rows"):
            with locating(rows.table):
                encoded, caught = noting(schema.encode, Table(rows.values), self.owner)
            notes.add(caught, len(encoded))
            yield records_of(encoded, rows.every_weight, schema)
        notes.tell()

    def _validation_rows(self, schema: Schema) -> Rows | None:
        if (valid := self.data.valid) is None:
            return None
        with locating(valid.table):
            rows = schema.encode(Table(valid.values), self.owner)
        return rows.weighted(checked_weights(valid.weights, len(rows), "the weight in --valid"))
