"""`NADE(device="cuda")` is the same model as on the CPU, up to rounding."""

import pickle

import numpy as np
import polars as pl
import pytest
import torch
from networks import mixed_frame, timed_frame
from scipy import sparse

import nadekit
from nadekit import NADE
from nadekit._errors import InputError
from nadekit._format.container import read_model
from nadekit._networks.shallow_torch import rows as device_rows
from nadekit._networks.shallow_torch.optimizer import DeviceOptimizer
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty, segment_table

_rng = np.random.default_rng(0)
BITS = (_rng.random((90, 1)) < 0.5) ^ (_rng.random((90, 5)) < 0.1)
SHORT = {"n_hidden": 6, "max_epochs": 2, "batch_size": 32, "random_state": 0}


def losses(model):
    return [[epoch["train_nll"], epoch["validation_nll"]] for epoch in model.history_]


def assert_same_fit(X, settings, **arguments):
    cpu, gpu = (
        NADE(**SHORT | settings, device=name).fit(X, **arguments) for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(losses(gpu), losses(cpu), rtol=1e-4)
    np.testing.assert_allclose(gpu.score_samples(X), cpu.score_samples(X), rtol=1e-3)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_the_update_is_the_kernels(solver, device, path):
    rng = np.random.default_rng(0)
    penalties = [Penalty(0.1, 0.4, 0.2, fade=3), Penalty(), Penalty(l1=0.3, speed=2, at_once=True)]
    segments = segment_table([(32 * i, 32 * i + 32, it) for i, it in enumerate(penalties)])
    initial, mask = rng.normal(0, 0.3, 96), (rng.random(96) < 0.8).astype(np.float32)
    cpu, other = (
        Optimizer(initial, segments, solver=solver, learning_rate=0.1, l1_warmup=3, mask=mask)
        for _ in range(2)
    )
    held = DeviceOptimizer(other, device)
    update = held.updater()
    for _ in range(5):
        held.gradient[:] = cpu.gradient[:] = rng.normal(size=96)  # Fetched, changed and sent back.
        cpu.step()
        held.device_state()
        update(held.device_plan(1)[0])
        np.testing.assert_allclose(held.result, cpu.result, atol=1e-5)
    np.testing.assert_allclose(held.state, cpu.state, atol=1e-5)
    np.testing.assert_array_equal(held.parameters == 0, cpu.parameters == 0)


@pytest.mark.parametrize(
    "settings", [{"prune": 0.01}, {"order": "any", "n_orders": 2, "tied": True}], ids=str
)
def test_a_binary_fit(settings, device, path):
    assert_same_fit(BITS, settings, sample_weight=1 + np.arange(len(BITS)) % 3)


@pytest.mark.filterwarnings("ignore::nadekit._errors.EstimateWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"numbers": "mixture"},
        {"missing": "unobserved", "order": "random", "rescale": True, "solver": "sgd"},
    ],
    ids=str,
)
def test_a_fit_of_every_kind_of_column(settings, device):
    assert_same_fit(mixed_frame(), settings | {"activation": "sigmoid"})


@pytest.mark.filterwarnings("ignore::nadekit._errors.EstimateWarning")
@pytest.mark.parametrize("missing", ["value", "unobserved"])
def test_a_deep_fit_of_times(missing, device):
    assert_same_fit(timed_frame(), {"n_layers": 3, "missing": missing})


def test_rows_that_are_sparse_or_too_many_to_keep_there(device, monkeypatch):
    monkeypatch.setattr(device_rows, "_SHARE_OF_MEMORY", 0)
    assert_same_fit(sparse.csr_array(BITS), {"batch_size": 1000})


def test_scores_do_not_depend_on_the_slices(device, monkeypatch):
    model = NADE(**SHORT).fit(frame := mixed_frame(40))
    expected = model.score_samples(frame)
    monkeypatch.setattr("nadekit._networks.shallow_torch.trainer._FLOATS_OF_A_SLICE", 1)
    np.testing.assert_allclose(model.set_params(device="cuda").score_samples(frame), expected, 1e-5)


def test_partial_fit_moves_between_devices_with_its_momentum(device):
    steady, moved = NADE(**SHORT), NADE(**SHORT)
    for name in ("cuda", "cuda", "cpu", "cuda"):
        steady.partial_fit(BITS)
        moved.set_params(device=name).partial_fit(BITS)
    pickled = pickle.dumps(moved.set_params(device="cpu"))
    assert b"torch" not in pickled
    assert b"shallow_torch" not in pickled
    moved = pickle.loads(pickled).partial_fit(BITS)
    np.testing.assert_allclose(losses(moved), losses(steady.partial_fit(BITS)), rtol=1e-4)


def test_the_file_is_the_same_on_every_device(device, tmp_path):
    with torch.inference_mode():  # The caller's mode is not the fit's.
        model = NADE(**SHORT, device="cuda").fit(BITS)
    expected = model.score_samples(BITS)
    model.save(tmp_path / "gpu")
    model.set_params(device="cpu").save(tmp_path / "cpu")
    np.testing.assert_equal(read_model(tmp_path / "gpu"), read_model(tmp_path / "cpu"))
    loaded = nadekit.load(tmp_path / "gpu")
    assert loaded.device == "cpu"
    np.testing.assert_allclose(loaded.score_samples(BITS), expected, rtol=1e-5)


@pytest.mark.parametrize("X", [BITS, mixed_frame(100)], ids=["bits", "table"])
def test_a_seeded_fit_repeats_exactly(X, device):
    first, second = (NADE(**SHORT, device="cuda").fit(X)._network.parameters for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_divergence_is_reported(device):
    with pytest.raises(InputError, match="diverged"):
        NADE(**SHORT, solver="sgd", activation="relu", learning_rate=1e9, device="cuda").fit(BITS)


@pytest.mark.parametrize(
    ("built", "count", "remedy"),
    [(False, 0, "Install a CUDA build"), (True, 0, "NVIDIA's driver"), (True, 2, "'cuda:1'")],
)
def test_a_missing_gpu_is_explained(built, count, remedy, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    with pytest.raises(InputError, match=remedy):
        NADE(device="cuda:2").fit(BITS)


def test_the_commands_take_a_device(device, command):
    mixed_frame().write_csv("rows.csv")
    scores = []
    for name in ("cpu", "cuda"):
        settings = "--set max_epochs=2 --set activation=sigmoid"
        command(f"fit rows.csv -o {name}.nade --seed 0 {settings} --device {name}")
        scored = command(f"score {name}.nade rows.csv --device {name}").out
        scores.append(pl.read_csv(scored.encode())["log_prob"])
    np.testing.assert_allclose(*scores, rtol=1e-3)
