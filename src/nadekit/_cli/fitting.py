"""Fit a model to a file: in memory, or through shards. Import this inside a command."""

import functools
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nadekit._checks import checked_weights, generator
from nadekit._cli.messages import say
from nadekit._cli.notes import Notes, noting
from nadekit._cli.tables import locating
from nadekit._cli.training_data import TrainingData
from nadekit._data.disk import DiskShards
from nadekit._data.shards import ShardPlan, record_type, records_of, rows_of
from nadekit._errors import CellError, InputError
from nadekit._estimators.saving import to_dict
from nadekit._frames.table import Table
from nadekit._rows import Rows
from nadekit._schema.schema import Schema
from nadekit._schema.table_summary import TableSummary
from nadekit._training.checkpoint import Checkpoint
from nadekit._typing import Array

# A fit may be resumed with other values of these. The kinds are checked with the data.
_FREE_SETTINGS = ("n_jobs", "verbose", "kinds", "max_time")


def open_checkpoint(path: Path, estimator: Any, *, resume: bool, on_cluster: bool) -> Checkpoint:
    """The checkpoint, which `estimator` will then carry on from and write to."""
    if not estimator._resumable:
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
    drawn = checkpoint.settle("seed", secrets.randbits(32) if seed is None else seed)
    estimator.set_params(random_state=drawn if seed is None else seed)
    tree = to_dict(estimator, fitted=False)
    settings = {name: it for name, it in tree["settings"].items() if name not in _FREE_SETTINGS}
    checkpoint.expect_settings({"the model": tree["class"], "--scheduler": on_cluster, **settings})
    estimator._checkpoint = checkpoint
    return checkpoint


def fit_model(estimator: Any, data: TrainingData, client: Any) -> None:
    if data.scan.whole is not None and client is None:
        _fit_in_memory(estimator, data)
        return
    with estimator._fitting(), tempfile.TemporaryFile() as file:
        summary = functools.reduce(TableSummary.merged, _summaries(estimator, data))
        if not summary.n_rows:
            raise data.scan.origin.error("every weight is 0. Give some rows a weight above 0.")
        estimator._adopt(schema := Schema.of(summary, estimator._column_rules[1]))
        valid = _validation_rows(estimator, data)
        rng, share = generator(estimator.random_state), estimator._share_to_hold_out
        n_lanes = _count_lanes(estimator, client)
        deal = ShardPlan.plan(schema, summary.n_rows, share * (valid is None), rng, n_lanes)
        if not estimator._streams and data.scan.whole is None:
            size = summary.n_rows * record_type(schema).itemsize / 1e6
            say(f"note: this model holds its rows in memory. Encoded, they take {size:,.0f} MB.")
        shards = DiskShards(file, schema, deal)
        held_out = shards.fill(_records(estimator, data))
        valid = rows_of(held_out) if valid is None else valid
        if client is None:
            estimator._fit_dealt(shards, valid, rng)
        else:
            from nadekit.dask._fitting import fit_dealt

            fit_dealt(estimator, shards, valid, rng, client)


def _fit_in_memory(estimator: Any, data: TrainingData) -> None:
    train, valid = data.train, data.valid
    held_out = {"X_val": valid.values, "sample_weight_val": valid.weights} if valid else {}
    try:
        estimator.fit(train.values, sample_weight=train.weights, **held_out)
    except CellError as error:
        at_fault = valid if valid and error.argument == "X_val" else train
        raise at_fault.table.locate(error) from None


def _summaries(estimator: Any, data: TrainingData) -> Iterator[TableSummary]:
    for rows in data.chunks("Learning the columns"):
        with locating(rows.table):
            yield TableSummary.of(Table(rows.values), estimator._column_rules[0], rows.every_weight)


def _records(estimator: Any, data: TrainingData) -> Iterator[Array]:
    notes = Notes()
    for rows in data.chunks("Shuffling the rows"):
        with locating(rows.table):
            encoded, caught = noting(estimator._encode, rows.values)
        notes.add(caught, len(encoded))
        yield records_of(encoded, rows.every_weight, estimator._schema)
    notes.tell()


def _validation_rows(estimator: Any, data: TrainingData) -> Rows | None:
    if data.valid is None:
        return None
    with locating(data.valid.table):
        rows: Rows = estimator._encode(data.valid.values)
    return rows.weighted(checked_weights(data.valid.weights, len(rows), "the weight in --valid"))


def _count_lanes(estimator: Any, client: Any) -> int:
    """A resumed fit keeps its lanes, so that it may go on with more workers or fewer."""
    if client is None:
        return 1
    from nadekit.dask._fitting import count_lanes

    n_lanes, checkpoint = count_lanes(estimator, client), estimator._checkpoint
    return int(checkpoint.settle("lanes", n_lanes)) if checkpoint else n_lanes
