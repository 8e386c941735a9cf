"""The commands on files that come in chunks."""

import os
import sys
import tempfile
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nadekit
from nadekit._cli import training_data
from nadekit._data.disk import DiskShards
from nadekit._data.shards import EpochOrder, ShardPlan, record_type
from nadekit._estimators import nade
from nadekit._frames.table import Table
from nadekit._schema.schema import ColumnRules, Schema

QUICK = "--hidden 16 --max-epochs 3 --seed 0"


@pytest.fixture
def table(command, people):
    """people.csv, with blanks, and a model of it."""
    frame = people(400).with_columns(pl.when(pl.int_range(400) % 9 > 0).then("pay").alias("pay"))
    frame.write_csv("people.csv", separator=";", decimal_comma=True)
    command(f"fit people.csv -o m {QUICK} --order natural --missing unobserved")
    return frame


@pytest.mark.parametrize(
    ("n_rows", "fraction", "n_replicas"), [(7, 0.1, 1), (3301, 0.1, 2), (999, 0, 1)]
)
def test_an_epoch_has_every_training_row_once(shrink, n_rows, fraction, n_replicas):
    shrink(500)
    schema = Schema.fit(Table([[0.5], [1.5]]), ColumnRules("real", "value"), np.ones(2))
    records = np.ones(n_rows, record_type(schema))
    records["codes"], records["values"][:, 0] = 0, np.arange(n_rows)
    plan = ShardPlan.of(schema, n_rows, fraction, np.random.default_rng(0), n_replicas)
    with tempfile.TemporaryFile() as file:
        shards, epoch = DiskShards(file, schema, plan), EpochOrder(plan, 1)
        valid = shards.fill(np.array_split(records, 5))["values"][:, 0]
        epoch = [
            shards.read([shard])["values"][epoch.order(shard)[places], 0]
            for replica in range(n_replicas)
            for start in range(0, n_rows, 100)
            for shard, places in epoch.spans(replica, start, start + 100)
        ]
    is_split = fraction and n_rows >= 20
    assert len(valid) == (np.ceil(n_rows * fraction) if is_split else n_rows)
    assert sorted(np.concatenate([*epoch, valid] if is_split else epoch)) == list(range(n_rows))


def test_a_sorted_file_trains_as_well_as_a_table_in_memory(command, people, shrink):
    train, test = people(6000), people(3000, seed=1)
    settings = {"n_hidden": 32, "max_epochs": 6, "random_state": 0}
    in_memory = nadekit.NADE(**settings).fit(train)
    train.sort("job", "pay").write_csv("sorted.csv")
    shrink(8000)
    assert (
        "Fitted to 6,000 rows"
        in command("fit sorted.csv -o m --hidden 32 --max-epochs 6 --seed 0").err
    )
    streamed = nadekit.load("m")
    assert streamed.kinds_ == in_memory.kinds_
    assert streamed.score(test) == pytest.approx(in_memory.score(test), rel=0.005)


def test_weights_ids_and_validation_files_carry_over(command, shrink, monkeypatch):
    rows = pl.DataFrame({"id": range(600), "bit": [0] * 300 + [1] * 300, "code": "a"})
    rows = rows.with_columns(w=pl.Series([9] * 300 + [1] * 299 + [0]))
    rows[599, "code"], rows[598, "code"] = "unweighted", "late"
    rows.write_csv("a.csv")
    shrink()
    monkeypatch.setattr(training_data, "_VALIDATION_ROWS", 400)
    notes = command("fit a.csv --valid a.csv --weight w -o m --hidden 8 --seed 0").err
    assert "'id': left out, as it looks like a row ID" in notes
    assert "a sample of 400 of its 600 rows" in notes
    drawn = nadekit.load("m").sample(20_000, random_state=0)
    assert drawn["bit"].mean() == pytest.approx(0.1, abs=0.025)
    assert set(drawn["code"]) == {"a", "late"}


def test_a_model_that_cannot_stream_says_so(command, shrink):
    bits = np.random.default_rng(0).random((600, 3)) < [0.1, 0.5, 0.9]
    pl.DataFrame(bits, list("abc")).with_row_index("id").write_csv("bits.csv")
    shrink()
    assert "holds its rows in memory" in command("fit bits.csv -o m --model fvsbn --seed 0").err
    means = nadekit.load("m").sample(5000, random_state=0).mean().row(0)
    assert means == pytest.approx(bits.mean(axis=0), abs=0.04)


def test_a_long_epoch_is_checked_on_the_way_and_may_end_early(monkeypatch):
    monkeypatch.setattr(nade, "_ROWS_BETWEEN_CHECKS", 4096)
    bits = np.random.default_rng(0).random((100_000, 3)) < 0.5
    model = nadekit.NADE(n_hidden=8, random_state=0).fit(bits)
    epochs = [record["epoch"] for record in model.history_]
    assert epochs == pytest.approx(np.arange(1, len(epochs) + 1) * 4096 / 90_000)
    assert epochs[-1] < 1
    assert model.partial_fit(bits[:100]).history_[-1]["epoch"] == 2


@pytest.mark.parametrize(
    "line",
    [
        "score m people.csv -o out.csv --explain 1",
        "score m people.csv -o out.parquet",
        "score m people.csv -o out.csv --explain 1 --top 7",
        "impute m people.csv -o out.csv",
        "features m people.csv -o out.parquet --reweight",
    ],
)
def test_answers_in_pieces_are_the_whole_file_s(command, table, shrink, line):
    output = next(word for word in line.split() if word.startswith("out."))
    read = pl.read_parquet if "parquet" in output else nadekit.read_table
    messages, whole = command(line).err, read(output)
    shrink(4000)
    assert command(line).err == messages
    assert_frame_equal(read(output), whole)


def test_notes_count_the_rows_of_every_chunk(command, table, shrink):
    table.with_columns(pl.col("town").replace("Oslo", "Paris")).write_csv("new.csv")
    shrink()
    notes = [line for line in command("score m new.csv").err.splitlines() if "not seen" in line]
    assert len(notes) == 1
    assert f"in {(table['town'] == 'Oslo').sum()} of 400 rows: 'Paris'" in notes[0]


def test_draws_and_samples_in_chunks(command, table, shrink, monkeypatch):
    shrink(4000)
    assert "Filled 45 blanks" in command("impute m people.csv --draws 2 --seed 1 -o a.parquet").err
    drawn = pl.read_parquet("a.parquet")
    assert drawn["draw"].to_list() == [1] * 400 + [2] * 400
    assert (drawn["pay"][:400] != drawn["pay"][400:]).equals(table["pay"].is_null())
    monkeypatch.setattr(sys.modules["nadekit._cli.commands.sample"], "_CELLS_AT_A_TIME", 500)
    first, again = (command("sample m -n 250 --seed 1").out for _ in range(2))
    assert first == again
    assert len(set(first.splitlines())) == 251


@pytest.mark.parametrize("line", ["score m late.csv -o out.csv", "score m late.csv -o out.parquet"])
def test_a_late_bad_cell_leaves_nothing_behind(command, table, shrink, line, monkeypatch):
    # The reader has no quarrel with this cell, so earlier chunks have been written by then.
    Path("late.csv").write_text(Path("people.csv").read_text() + "cook;Oslo;1,5;2;true\n")
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    before = sorted(os.walk("."))
    shrink()
    assert "late.csv, line 402, column 'hours': 1.5 is not a whole" in command(line, status=2).err
    assert sorted(os.walk(".")) == before


def test_an_output_may_not_join_its_input_folder(command, table):
    assert "would join the input" in command("score m . -o out.csv", status=2).err


def test_a_note_says_when_its_examples_are_not_all(command, table, shrink):
    table.with_columns(town=pl.Series(["Paris"] * 200 + ["Rome"] * 200)).write_csv("new.csv")
    shrink()
    assert "400 of 400 rows (the examples are from the first" in command("score m new.csv").err


def test_a_fit_s_notes_count_every_chunk(command, people, shrink):
    is_odd = pl.int_range(400) % 40 == 0
    town = pl.when(is_odd).then(pl.lit("Paris")).otherwise("town")
    people(400).with_columns(town=town, w=(~is_odd).cast(int)).write_csv("a.csv")
    shrink()
    assert "in 10 of 400 rows" in command(f"fit a.csv -o m --weight w {QUICK}").err


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_an_index_that_dask_wrote_is_left_out(command, people, write):
    frame = people(100).to_pandas()
    parts = dd.concat([dd.from_pandas(frame, 1), dd.from_pandas(frame[frame.hours > 30], 1)])
    with dask.config.set(scheduler="sync"):
        getattr(parts, write)("parts/")
    assert "looks like a row ID" in command(f"fit parts -o m {QUICK}").err
    modelled = [name for name, kind in nadekit.load("m").kinds_.items() if kind != "ignore"]
    assert modelled == list(frame.columns)
