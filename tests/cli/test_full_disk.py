"""On a full disk, an earlier output stays whole, and the message names the file."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nadekit._files.common import chunks

resource = pytest.importorskip("resource")

FIT = "fit data.csv --hidden 8 --max-epochs 2 -q"
TABLES = ["score model.nade data.csv", "sample model.nade -n 3000"]


@contextmanager
def room_for(n_bytes):
    """Past this size, every write to a file fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(autouse=True)
def _model(run):
    rng = np.random.default_rng(0)
    pl.DataFrame({"x": rng.normal(size=3000), "y": rng.choice(["a", "b"], 3000)}).write_csv(
        "data.csv"
    )
    run(*FIT.split(), "-o", "model.nade")


@pytest.fixture
def in_chunks(monkeypatch):
    sizes = {"BLOCK_BYTES": 4000, "CHUNK_BYTES": 4000, "WHOLE_BYTES": 1, "FEWEST_ROWS": 50}
    for name, size in sizes.items():
        monkeypatch.setattr(chunks, name, size)
    monkeypatch.setattr(import_module("nadekit._cli.commands.sample"), "_CELLS_AT_A_TIME", 400)


@pytest.fixture
def failure(run):
    """Run a command with room to spare and then without, and return the second run's error."""

    def fail(line, room=300, status=2):
        run(*line.split())
        before = {path: path.read_bytes() for path in Path().iterdir()}
        with room_for(room):
            result = run(*line.split(), status=status)
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        (message,) = result.err.splitlines()
        return message

    return fail


@pytest.mark.parametrize("room", [0, 300])
def test_fit(failure, room):
    assert failure(f"{FIT} -o model.nade", room).startswith("error: cannot write model.nade: ")


def test_a_checkpoint(failure):
    message = failure(f"{FIT} -o model.nade --checkpoint state")
    assert message.startswith("error: cannot write state: ")


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
@pytest.mark.parametrize("command", TABLES)
def test_score_and_sample(failure, command, name):
    assert failure(f"{command} -o {name}").startswith(f"error: cannot write {name}: ")


@pytest.mark.usefixtures("in_chunks")
@pytest.mark.parametrize("command", TABLES)
def test_the_temporary_folder_is_named_when_parquet_chunks_fill_it(failure, command):
    message = failure(f"{command} -o out.parquet")
    assert message.startswith("error: cannot write out.parquet: ")
    assert f"in {tempfile.gettempdir()} " in message


@pytest.mark.usefixtures("in_chunks")
def test_the_temporary_folder_is_named_when_a_fit_fills_it(failure):
    assert f"in {tempfile.gettempdir()}: " in failure(f"{FIT} -o model.nade", status=1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [TABLES[0], "sample model.nade -n 1"])
def test_standard_output(run, command):
    run(*command.split())  # So that the kernels are compiled.
    with Path("/dev/full").open("wb") as full:
        line = [sys.executable, "-m", "nadekit", *command.split()]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert message.startswith("error: cannot write standard output: No space left")
