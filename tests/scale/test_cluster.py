"""nadekit.dask and --scheduler, on two worker processes that these tests start."""

import datetime
import os
import signal
import socket
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster

import nadekit
import nadekit.dask
from nadekit import NADE, InputError, NADEEnsemble
from nadekit.dask import _cluster, _rounds

SETTINGS = {"n_hidden": 32, "random_state": 0}


@pytest.fixture(scope="module")
def client(people):
    NADE(n_hidden=8, max_epochs=1).fit(people(50))  # So that the workers find compiled kernels.
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame(people):
    return people(12_000).sort("job").to_pandas()


@pytest.fixture(scope="module")
def model(client, frame):
    return nadekit.dask.fit(NADE(**SETTINGS), dd.from_pandas(frame, 5), client)


def assert_same_parameters(one, other):
    np.testing.assert_array_equal(one._network.parameters, other._network.parameters)


def kill_a_worker_in_round(number, client, monkeypatch):
    """With SIGKILL, once that round's tasks are out. Returns the list of those killed."""
    rounds, start_round, killed = iter(range(10**6)), _rounds._Rounds._round, []

    def deadly(self, *arguments):
        future = start_round(self, *arguments)
        if next(rounds) == number:
            killed.append(min(client.run(os.getpid).values()))
            os.kill(killed[0], signal.SIGKILL)
        return future

    monkeypatch.setattr(_rounds._Rounds, "_round", deadly)
    return killed


def test_sorted_partitions_train_as_well_as_one_process(model, frame, people):
    alone, test = NADE(**SETTINGS).fit(frame), people(5000, seed=1)
    np.testing.assert_equal(*(it._schema.to_dict()["columns"][2:4] for it in (model, alone)))
    assert model.kinds_ == alone.kinds_
    assert model.score(test) == pytest.approx(alone.score(test), rel=0.005)


def test_answers_are_the_model_s_own(client, model, frame):
    rows = frame[::40].copy()
    parts = dd.from_pandas(rows, 3)
    scores = client.compute(nadekit.dask.score_samples(model, parts, client)).result()
    np.testing.assert_array_equal(scores, model.score_samples(rows))
    assert scores.index.equals(rows.index)
    rows.loc[rows.index[::7], ["town", "pay"]] = None
    parts = dd.from_pandas(rows, 3)
    filled = client.compute(nadekit.dask.impute(model, parts[parts.job != "baker"])).result()
    expected = model.impute(rows[rows.job != "baker"])
    pd.testing.assert_frame_equal(filled, expected, check_dtype=False)


def test_a_fill_may_be_a_category_that_its_partition_lacks(model, frame):
    rows = frame.iloc[[0, 1, -2, -1]].assign(town=[None, None, "Oslo", "Bergen"])
    parts = dd.from_pandas(rows, 2).astype({"town": "category"})
    filled = nadekit.dask.impute(model, parts).compute(scheduler="sync")
    assert filled["town"].tolist() == model.impute(rows)["town"].tolist()


def test_samples_keep_their_dtypes_with_or_without_blanks():
    rows = pl.DataFrame({"n": [None, *range(2, 100)], "day": datetime.date(2024, 1, 31)})
    lazy = nadekit.dask.sample(NADE(max_epochs=1).fit(rows), 2000, random_state=0)
    drawn = lazy.compute(scheduler="sync")
    assert drawn["n"].isna().any()
    assert drawn.dtypes.equals(lazy.dtypes)


def test_sampled_objects_are_not_turned_into_text():
    rows = pd.DataFrame({"flag": [True, False, None] * 30, "day": datetime.date(2024, 1, 2)})
    lazy = nadekit.dask.sample(NADE(max_epochs=1).fit(rows), 50, random_state=0)
    drawn = lazy.compute(scheduler="sync")
    assert set(drawn["flag"].dropna()) == {True, False}
    assert set(drawn["day"]) == {datetime.date(2024, 1, 2)}


def test_a_column_of_nan_is_declared_as_its_fills_will_be(model, frame):
    lazy = nadekit.dask.impute(model, dd.from_pandas(frame[:20].assign(job=np.nan), 2))
    filled = lazy.compute(scheduler="sync")
    assert filled["job"].notna().all()
    assert filled.dtypes.equals(lazy.dtypes)


def test_labels_that_dask_read_as_numbers_are_reported_at_once():
    model = NADE(max_epochs=1).fit(pd.DataFrame({"month": ["01", "11"] * 20}))
    for dtype in (int, "category"):
        months = dd.from_pandas(pd.DataFrame({"month": [1, 11]}).astype(dtype), 1)
        with pytest.warns(nadekit.DataWarning, match="cannot match the model's labels '01'\\."):
            nadekit.dask.score_samples(model, months)


def test_samples_are_seeded_and_differ_by_partition(client, model, frame, monkeypatch):
    monkeypatch.setattr(nadekit.dask._partitions, "_MOST_SAMPLED_ROWS", 400)
    lazy = nadekit.dask.sample(model, 1000, client, random_state=1)
    drawn = client.compute(lazy).result()
    assert (lazy.npartitions, list(drawn.index)) == (3, list(range(1000)))
    assert drawn.duplicated().sum() < 20
    assert drawn["union"].mean() == pytest.approx(frame["union"].mean(), abs=0.06)
    assert drawn.equals(nadekit.dask.sample(model, 1000, random_state=1).compute(scheduler="sync"))


def test_arrays_with_the_current_client(client):
    rng = np.random.default_rng(0)
    bits = (rng.random((3000, 1)) < 0.5) ^ (rng.random((3000, 6)) < 0.1)
    X = da.from_array(bits, ((1000, 0, 1999, 1), 4))
    with client.as_current():
        model = nadekit.dask.fit(NADE(n_hidden=16, max_epochs=10, random_state=0), X)
    scores = client.compute(nadekit.dask.score_samples(model, X)).result()
    np.testing.assert_array_equal(scores, model.score_samples(bits))
    assert scores.mean() > -2.8  # Independent bits would score -4.16.
    drawn = client.compute(nadekit.dask.sample(model, 10)).result()
    assert (drawn.shape, drawn.dtype) == ((10, 6), bool)


def test_an_ensemble_s_members_are_fitted_on_the_workers(client, frame):
    rows = dd.from_pandas(frame[["job", "town"]][::20], 2)
    with distributed.get_task_stream(client) as stream:
        ensemble = nadekit.dask.fit(NADEEnsemble(effort=0.001, random_state=0), rows, client)
    assert any("member" in str(task["key"]) for task in stream.data)
    assert ensemble.score(frame) > -3  # Independent columns would score -3.1.


def test_bad_input_is_named(client, frame, monkeypatch):
    bad = frame[:100].assign(pay=[1.0] * 99 + [np.inf])
    with pytest.raises(InputError, match="partition 1, row 49, column 'pay': inf is infinite"):
        nadekit.dask.fit(NADE(), dd.from_pandas(bad, 2), client)
    with pytest.raises(InputError, match="must be a Dask data frame"):
        nadekit.dask.fit(NADE(), frame, client)
    with pytest.raises(InputError, match="but not FVSBN"):
        nadekit.dask.fit(nadekit.FVSBN(), da.ones((5, 2)), client)
    with pytest.raises(InputError, match="there is no Dask client"):
        nadekit.dask.fit(NADE(), da.ones((5, 2)))


def test_a_scheduler_that_does_not_answer(command, monkeypatch):
    monkeypatch.setattr(_cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        line = f"fit a.csv -o m --scheduler tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in command(line, status=2).err


def test_the_commands_use_a_scheduler(client, command, people, shrink, monkeypatch):
    people(3000).write_csv("people.csv")
    on_cluster = f"--scheduler {client.scheduler.address}"
    fit = f"fit people.csv --hidden 16 --max-epochs 4 --seed 0 {on_cluster}"
    shrink(20_000)
    command(f"{fit} -o m")
    Path("new.csv").write_text(Path("people.csv").read_text() + "pilot,Oslo,,2.5,true\n")
    for line in ("score m new.csv", "impute m new.csv --draws 1 --seed 1"):
        assert command(f"{line} {on_cluster}") == command(line)
    # These shards came from the command, so Dask cannot compute them again.
    killed = kill_a_worker_in_round(1, client, monkeypatch)
    command(f"{fit} -o again")
    assert killed
    assert_same_parameters(nadekit.load("again"), nadekit.load("m"))


def test_a_killed_worker_loses_nothing(client, model, frame, monkeypatch):
    # Dask does not always replace a killed worker, so add one, and train as two did.
    client.cluster.scale(3)
    client.wait_for_workers(2, timeout=120)
    monkeypatch.setattr(nadekit.dask._fitting, "count_replicas", lambda *arguments: 2)
    killed = kill_a_worker_in_round(3, client, monkeypatch)
    again = nadekit.dask.fit(NADE(**SETTINGS), dd.from_pandas(frame, 5), client)
    assert killed
    assert_same_parameters(again, model)
