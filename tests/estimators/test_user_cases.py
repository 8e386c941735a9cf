"""Faults that users met in other libraries, which nadekit must not have."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from networks import assert_frequencies, every_row

import nadekit
from nadekit import NADE
from nadekit._errors import DataWarning, InputError


def bits(n, p, seed=0):
    return np.random.default_rng(seed).random((n, len(p))) < p


def test_training_scoring_and_sampling_describe_one_distribution():
    model = NADE(random_state=0).fit(bits(20_000, [0.2, 0.5, 0.9]))
    probabilities = np.exp(model.score_samples(every_row(3)))
    drawn = model.sample(100_000, random_state=0)
    assert probabilities.sum() == pytest.approx(1, abs=1e-6)
    assert_frequencies(np.bincount(drawn @ [4, 2, 1]), probabilities)
    np.testing.assert_allclose(drawn.mean(axis=0), [0.2, 0.5, 0.9], atol=0.015)


def test_scores_are_repeatable_and_in_nats():
    model, fresh = NADE(random_state=0).fit(bits(5000, [0.5] * 10)), bits(1000, [0.5] * 10, 1)
    assert model.score(fresh) == pytest.approx(-6.93, abs=0.03)
    np.testing.assert_array_equal(model.score_samples(fresh), model.score_samples(fresh))


def test_fits_and_samples_have_their_own_seeds():
    X, before = bits(300, [0.3] * 8), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second, other = (NADE(random_state=seed).fit(X) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.score_samples(X), second.score_samples(X))
    assert not np.array_equal(first.score_samples(X), other.score_samples(X))
    one, again, two = (first.sample(50, random_state=seed) for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, two)
    assert not np.array_equal(first.sample(50), NADE().fit(X).sample(50))
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_truncated_damaged_or_newer_file_gets_a_plain_error(tmp_path):
    path = tmp_path / "model.nade"
    NADE(max_epochs=1).fit(bits(50, [0.5] * 3)).save(path)
    whole = path.read_bytes()
    for faulty in (whole[:-9], whole[:20], b"", whole[:-5] + bytes([whole[-5] ^ 1]) + whole[-4:]):
        path.write_bytes(faulty)
        with pytest.raises(InputError, match=r"model\.nade.*truncated or damaged"):
            nadekit.load(path)
    safetensors.numpy.save_file(
        {}, path, {"nadekit": json.dumps({"format": 99, "written_by": "7.1"})}
    )
    with pytest.raises(InputError, match=r"format 99.*Upgrade nadekit to 7\.1"):
        nadekit.load(path)


def test_weights_count():
    X, weights = np.repeat([[0], [1]], 100, axis=0), np.repeat([9, 1], 100)
    model = NADE(random_state=0).fit(X, sample_weight=weights)
    assert np.exp(model.score_samples([[1]])[0]) == pytest.approx(0.1, abs=0.02)
    assert model.score(X, sample_weight=weights) == pytest.approx(-0.325, abs=0.01)
    model.fit(X, X_val=X, sample_weight=weights, sample_weight_val=weights)
    assert model.history_[-1]["validation_nll"] == pytest.approx(0.325, abs=0.01)
    for faulty in (-weights, weights[1:], weights * np.nan, weights * 0):
        with pytest.raises(InputError, match="sample_weight"):
            NADE().fit(X, sample_weight=faulty)


@pytest.mark.filterwarnings("ignore::nadekit._errors.DataWarning")
def test_a_row_of_no_weight_leaves_no_trace():
    X = pd.DataFrame({"label": ["a", "b"] * 30 + ["c"], "x": [*np.linspace(0, 1, 60), 1e9]})
    weighted = NADE(random_state=0).fit(X, sample_weight=[1] * 60 + [0])
    plain = NADE(random_state=0).fit(X[:60])
    np.testing.assert_array_equal(weighted.score_samples(X[:60]), plain.score_samples(X[:60]))


def test_import_is_light():
    code = "import sys, nadekit._cli; sys.exit(bool({'llvmlite', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fit_works_where_no_cache_can_be_written(tmp_path):
    # Permissions do not stop root, so a file stands where the cache folder would go.
    (blocked := tmp_path / "file").touch()
    environment = os.environ | {"NADEKIT_CACHE_DIR": str(blocked)}
    code = "import nadekit; print(nadekit.NADE(max_epochs=1).fit([[0], [1]]).n_features_in_)"
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout == "1\n"
    assert "cannot save" in done.stderr


@pytest.mark.parametrize("kinds", [None, "real"])
def test_awkward_numbers_give_finite_scores(kinds):
    rng = np.random.default_rng(0)
    mostly_zero = rng.exponential(size=200) * (rng.random(200) < 0.05)
    X = np.column_stack([np.full(200, 3.5), 1e9 + rng.normal(size=200), mostly_zero])
    model = NADE(kinds=kinds, random_state=0).fit(X)
    scores, drawn = model.score_samples(X), model.sample(1000, random_state=0)
    assert np.isfinite(scores).all()
    assert np.ptp(scores) > 1
    assert scores.max() < (20 if kinds else np.log(10))  # 3.5 stands for 3.45 to 3.55.
    assert (drawn[:, 0] == 3.5).all()
    assert drawn[:, 1].std() == pytest.approx(1, abs=0.25)
    assert kinds or (drawn[:, 2] == 0).mean() == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_labels_go_in_as_they_are(dtype):
    X = pd.DataFrame([("FR", "Paris"), ("DE", "Berlin")] * 200, dtype=dtype)
    rows = pd.DataFrame([("FR", "Paris"), ("DE", "Berlin"), ("FR", "Berlin")], dtype=dtype)
    *usual, odd = NADE(random_state=0).fit(X).score_samples(rows)
    assert min(usual) > odd + 4


def test_an_id_column_is_named_before_anything_is_allocated():
    X = pd.DataFrame(bits(50_000, [0.3, 0.6]), columns=["a", "b"])
    X["customer"] = [f"c{number}" for number in range(len(X))]
    with pytest.warns(DataWarning, match="'customer' looks like an ID.*'categorical'"):
        model = NADE(max_epochs=1).fit(X)
    assert model.kinds_["customer"] == "ignore"
    assert model.n_parameters_ < 5000
    with pytest.raises(InputError, match=r"'customer' has 50,000 distinct values.*'ignore'"):
        NADE(kinds={"customer": "categorical"}).fit(X)


def test_a_new_category_scores_low_or_may_be_declared():
    X, new = pd.DataFrame({"x": ["a", "b"] * 100}), pd.DataFrame({"x": ["a", "c"]})
    model = NADE(random_state=0).fit(X)
    with pytest.warns(DataWarning, match="'x' has values that were not seen.*'c'"):
        usual, unseen = model.score_samples(new)
    assert -30 < unseen < usual - 3

    model = NADE(kinds={"x": ["a", "b", "c"]}, random_state=0).partial_fit(X)
    assert "c" not in set(model.sample(5000)["x"])
    for _ in range(10):
        model.partial_fit(pd.concat([new] * 100))
    assert (model.sample(1000, random_state=0)["x"] == "c").mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("n_rows", [500, 2000])
def test_a_blank_can_mean_not_applicable(n_rows):
    rng = np.random.default_rng(0)
    employed = rng.random(n_rows) < 0.6
    salary = np.where(employed, rng.normal(5e4, 1e4, n_rows), np.nan)
    X = pd.DataFrame({"age": rng.integers(18, 70, n_rows), "employed": employed, "salary": salary})
    drawn = NADE(random_state=0).fit(X).sample(10_000, random_state=0)
    assert (drawn["salary"].isna() != drawn["employed"]).mean() >= 0.99
    assert NADE(missing="unobserved", max_epochs=2).fit(X).sample(1000)["salary"].notna().all()
