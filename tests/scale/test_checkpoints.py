"""A stopped fit carries on to the very model that it would have been."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nadekit
from nadekit._estimators import nade
from nadekit._training.checkpoint import Checkpoint

FIT = "fit people.csv --hidden 16 -q"
RESUME = "--checkpoint state --resume -o resumed"


def assert_same_models(one, other):
    one, other = nadekit.load(one), nadekit.load(other)
    for ours, theirs in zip(
        one._model.mixture.networks, other._model.mixture.networks, strict=True
    ):
        np.testing.assert_array_equal(ours.parameters, theirs.parameters)
    np.testing.assert_array_equal(one._model.mixture.weights, other._model.mixture.weights)
    untimed = [[it | {"seconds": 0} for it in model.history_] for model in (one, other)]
    assert untimed[0] == untimed[1]


@pytest.fixture
def stopping(monkeypatch):
    """Have every check write a checkpoint, and stop the fit after so many."""

    def stopping(n_writes):
        left, save = iter(range(n_writes - 1, -1, -1)), Checkpoint.save

        def save_and_stop(self, entries):
            save(self, entries)
            if next(left, None) == 0:
                raise KeyboardInterrupt

        monkeypatch.setattr(Checkpoint, "is_due", True)
        monkeypatch.setattr(Checkpoint, "save", save_and_stop)

    return stopping


def test_a_killed_process_resumes_to_the_same_parameters(command, people):
    people(3000).write_csv("people.csv")
    line = f"{FIT} --seed 3 --max-epochs 40 --set patience=40"
    command(f"{line} -o unbroken")
    with subprocess.Popen(
        [sys.executable, "-m", "nadekit", *f"{line} {RESUME}".split()]
    ) as process:
        while process.poll() is None and not Path("state").exists():
            time.sleep(0.002)
        process.kill()
    assert not Path("resumed").exists()
    assert "Resuming from state" in command(f"{line} {RESUME}").err
    assert_same_models("unbroken", "resumed")
    assert not [path for path in Path().iterdir() if "state" in path.name]


@pytest.mark.parametrize("model", ["iterative", "conv --set image_shape=2,3 --order any"])
def test_a_network_in_pytorch_resumes(command, stopping, model):
    pytest.importorskip("torch")
    np.save("bits.npy", np.random.default_rng(0).integers(2, size=(60, 6)))
    line = f"fit bits.npy --model {model} --set n_layers=1 --hidden 8 --seed 0 --max-epochs 4 -q"
    command(f"{line} --jobs 2 -o unbroken")
    stopping(2)
    command(f"{line} --jobs 1 {RESUME}", status=130)
    assert "Resuming from state" in command(f"{line} --jobs 1 {RESUME}").err
    assert_same_models("unbroken", "resumed")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_fit_resumes_from_within_an_epoch(
    command, people, stopping, shrink, monkeypatch, is_streamed
):
    people(9500).drop("pay", "hours").write_csv("people.csv")
    monkeypatch.setattr(nade, "_ROWS_BETWEEN_CHECKS", 4096)
    if is_streamed:
        shrink(30_000)
    for n_writes in (1, 2, 2):  # With no seed: the checkpoint keeps the one that was drawn.
        stopping(n_writes)
        command(f"{FIT} {RESUME}", status=130)
    command(f"{FIT} {RESUME}")
    command(f"{FIT} -o unbroken --seed {nadekit.load('resumed').random_state}")
    assert_same_models("unbroken", "resumed")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} {RESUME} --hidden 8", "other settings: n_hidden was 16, and is now 8"),
        (f"{FIT} {RESUME} --seed 1", "random_state was 0, and is now 1"),
        (f"{FIT} {RESUME} --ignore town", "other rows, weights or columns"),
        (f"{FIT} {RESUME}".replace("people", "edited"), "other rows, weights or columns"),
        (f"{FIT} --checkpoint state -o m", "is there already. Give --resume"),
        (f"{FIT} --resume -o m", "Give --checkpoint FILE too"),
        (f"{FIT} --checkpoint people.csv --resume -o m", "would overwrite the input"),
        (f"{FIT} --checkpoint edited.csv --resume -o m", "edited.csv is not a checkpoint"),
        (f"{FIT} --checkpoint m -o m", "both name m"),
        ("fit people.csv --model rbm --checkpoint new -o m", "keeps no checkpoint"),
        ("info state", "is a checkpoint, not a model"),
    ],
)
def test_a_checkpoint_is_for_one_fit(command, people, stopping, line, message):
    frame = people(200)
    frame.write_csv("people.csv")
    frame[150, "union"] = not frame[150, "union"]
    frame.write_csv("edited.csv")
    stopping(1)
    command(f"{FIT} {RESUME} --seed 0", status=130)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(line, status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
