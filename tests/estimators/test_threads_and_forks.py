"""Calls from a late thread or a forked process give the usual answers, or a quick error."""

import datetime as dt
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nadekit import NADE, NADEImputer, _forks, _threads, read_table
from nadekit._threads import for_each_slice, raise_if_abandoned

QUICK = {"n_hidden": 4, "max_epochs": 1, "random_state": 0}

LATE_THREAD = """
import threading
import numpy as np
from nadekit import NADE, _threads

_threads._core_count = lambda: 4
X = np.random.default_rng(0).random((20_000, 5)) < 0.3
fit = lambda: NADE(n_hidden=130, max_epochs=1, random_state=0, n_jobs=4).fit(X[:500])
model = fit()
expected = model.score_samples(X)

def late():
    threading.main_thread().join()
    print([np.array_equal(it.score_samples(X), expected) for it in (model, fit())])

threading.Thread(target=late).start()
"""


def test_a_thread_that_outlives_the_main_one():
    done = subprocess.run([sys.executable, "-c", LATE_THREAD], capture_output=True, text=True)
    assert done.stdout == "[True, True]\n", done.stderr


def test_work_is_whole_though_the_pool_runs_what_it_refused(monkeypatch):
    """A pool that cannot start a thread raises, but keeps the task for the threads that it has."""
    caller, started, finished = threading.current_thread(), threading.Event(), []

    class Refusing(ThreadPoolExecutor):
        def submit(self, *arguments):
            super().submit(*arguments)
            started.wait()
            raise RuntimeError("can't start new thread")

    def work(part):
        started.set()
        time.sleep(0 if threading.current_thread() is caller else 0.1)
        finished.append(part.start)

    with Refusing(1) as pool:
        monkeypatch.setattr(_threads, "_pool", lambda: pool)
        _threads.for_each_slice(work, 4, 1, n_threads=3)
        assert sorted(finished) == [0, 1, 2, 3]


@pytest.fixture
def forked(monkeypatch):
    """Call a function in a child of this process, which has used Polars' threads."""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    monkeypatch.setattr(_forks, "_IDLE_SECONDS", 0.3)
    pl.read_csv(b"a\n1\n")
    context = multiprocessing.get_context("fork")

    def call(work):
        def answer():
            try:
                sender.send(plain(work()))
            except Exception as error:
                sender.send(error)

        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=answer)
        child.start()
        try:
            assert receiver.poll(60), "the child is blocked"
            return receiver.recv()
        finally:
            child.kill()
            child.join()

    return call


def plain(result):
    """Plain values, since pickling a Polars frame needs its threads."""
    if isinstance(result, pl.DataFrame):
        return result.rows()
    return result.to_pylist() if isinstance(result, pa.Table) else np.asarray(result).tolist()


def assert_answer_or_advice(forked, work):
    expected, found = plain(work()), forked(work)
    if isinstance(found, RuntimeError):
        assert '"spawn"' in str(found)
    else:
        assert found == expected


DAYS = [dt.datetime(2024, 1, day) for day in range(1, 21)]
FRAMES = {
    "blank integers": pl.DataFrame({"n": [1, 2, None, 4] * 10}),
    "labels": pl.DataFrame({"s": ["a", "b", None] * 100}),
    "dates": pl.DataFrame({"d": [*DAYS, None] * 2}),
    "arrow": pa.table({"n": [1, 2, None, 4] * 10}),
    "zoned pandas": pd.DataFrame({"d": pd.DatetimeIndex([*DAYS, None] * 2, tz="Asia/Tokyo")}),
}


@pytest.mark.filterwarnings("ignore:.*fork")
class TestForks:
    @pytest.mark.parametrize("name", FRAMES)
    def test_no_call_blocks_inside_polars(self, forked, name):
        X = FRAMES[name]
        model, imputer = NADE(**QUICK).fit(X), NADEImputer(NADE(**QUICK), random_state=0).fit(X)
        assert_answer_or_advice(forked, lambda: model.score_samples(X))
        assert_answer_or_advice(forked, lambda: model.score_samples(X[:1]))
        assert_answer_or_advice(forked, lambda: NADE(**QUICK).fit(X).score_samples(X))
        assert_answer_or_advice(forked, lambda: len(model.sample(300)))
        assert_answer_or_advice(forked, lambda: len(model.explain(X)))
        assert_answer_or_advice(forked, lambda: len(imputer.transform(X)))

    def test_reading_a_file_advises_spawn(self, forked, tmp_path):
        (tmp_path / "a.csv").write_text("a,b\n1,x\n2,y\n")
        assert '"spawn"' in str(forked(lambda: read_table(tmp_path / "a.csv")))

    @pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
    def test_frames_that_need_no_threads_are_scored(self, forked, frame):
        X = frame({"x": np.linspace(0, 1, 40)})
        model = NADE(**QUICK).fit(X)
        assert forked(lambda: model.score_samples(X)) == model.score_samples(X).tolist()


def test_a_long_slice_ends_when_another_is_interrupted():
    started, ended = threading.Event(), threading.Event()

    def work(part):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        for _ in range(3000):
            raise_if_abandoned()
            ended.wait(0.01)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        for_each_slice(work, 2, 1, 2)
    assert started.is_set()
    assert not ended.is_set()
    raise_if_abandoned()  # Later work on this thread is not affected.
