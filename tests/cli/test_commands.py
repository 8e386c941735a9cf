"""The commands give what the Python interface gives."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nadekit
from nadekit._estimators.queries import RowQueries


def test_fit_then_score_matches_python(run, fit, bits):
    fit("bits.npy")
    expected = nadekit.NADE(n_hidden=8, max_epochs=2, random_state=0).fit(bits).score_samples(bits)
    for data in ("bits.npy", "bits.csv"):
        assert run("score", "model.nade", data).scores == expected.tolist()


def test_fit_shows_kinds_and_leaves_ids_out(run, fit, shops):
    result = fit("shops.csv")
    assert not result.out
    assert "--kind ShopId=whole" in result.err
    assert "--kind owner=categorical" in result.err
    assert "kinds=" not in result.err
    kinds = ["ignore", "ignore", "categorical", "real", "whole", "binary"]
    assert nadekit.load("model.nade").kinds_ == dict(zip(shops.columns, kinds, strict=True))
    for text in (result.err, run("info", "model.nade").out):
        assert re.search(r"\[bold\]size +real", text)


def test_flags_reach_the_model(fit, shops):
    flags = ["--kind", "ShopId=whole", "--kind", "staff=categorical", "--ignore", "owner"]
    flags += ["--kind", "code=categorical"]
    result = fit("shops.csv", *flags, "--missing", "unobserved", "--set", "activation=relu", "-q")
    model = nadekit.load("model.nade")
    assert (model.kinds_["ShopId"], model.kinds_["staff"]) == ("whole", "categorical")
    assert (model.missing, model.activation, model.n_hidden) == ("unobserved", "relu", 8)
    assert not result.err


def test_score_passes_cells_through(run, fit, shops):
    fit("shops.csv")
    scored = run("score", "model.nade", "shops.csv", "--no-formula-guard")
    assert [tuple(row.values())[:-1] for row in scored.rows] == shops.cast(pl.String).rows()
    guarded = run("score", "model.nade", "shops.csv")
    assert {row["code"] for row in guarded.rows} == {"007", "1", "'=A1"}


def test_scoring_a_scored_file_keeps_the_old_scores(run, fit, shops):
    fit("shops.csv")
    run("score", "model.nade", "shops.csv", "-o", "scored.csv")
    again = run("score", "model.nade", "scored.csv")
    assert all(row["log_prob"] == row["log_prob_2"] for row in again.rows)
    assert "'log_prob_2'" in again.err


def test_one_row_in_another_layout_gets_the_same_score(run, fit, shops, monkeypatch):
    fit("shops.csv")
    row = shops["code"].to_list().index("1")
    expected = run("score", "model.nade", "shops.csv").scores[row]
    text = shops[row, ::-1].drop("owner").write_csv(separator=";").replace(".", ",")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    assert run("score", "model.nade", "-").scores == [expected]


def test_unseen_labels_get_a_one_line_note(run, fit, shops):
    fit("shops.csv")
    shops.with_columns(code=pl.lit("007.")).write_csv("new.csv")
    notes = run("score", "model.nade", "new.csv").err.splitlines()
    assert notes[0].startswith("note: column 'code'")
    assert "'007.'" in notes[0]
    assert len(notes) == 2


@pytest.mark.parametrize("output", ["new.csv", "new.parquet"])
def test_samples_are_repeatable_and_can_be_scored(run, fit, shops, output):
    fit("shops.csv")
    run("sample", "model.nade", "-n", 50, "--seed", 1, "-o", output)
    model = nadekit.load("model.nade")
    expected = model.sample(50, random_state=1)
    assert nadekit.read_table(output).equals(expected)
    assert run("score", "model.nade", output).scores == model.score_samples(expected).tolist()


def test_a_model_fitted_on_pandas(run):
    frame = pd.DataFrame({"land": ["NA", " FR"] * 20, "n": pd.array([1, None] * 20, "Int64")})
    model = nadekit.NADE(n_hidden=8, max_epochs=2, random_state=0).fit(frame)
    model.save("model.nade")
    frame.to_csv("data.csv")
    assert run("score", "model.nade", "data.csv").scores == model.score_samples(frame).tolist()
    drawn = run("sample", "model.nade", "-n", 50, "--seed", 0).rows
    assert {row["land"] for row in drawn} == {"NA", " FR"}


def test_valid_and_score_pick_their_arrays(run, fit, bits):
    np.savez("splits.npz", train=bits[:40], valid=bits[40:53], test=bits[53:])
    fit("splits.npz", "--valid", "splits.npz")
    model = nadekit.load("model.nade")
    best = min(epoch["validation_nll"] for epoch in model.history_)
    assert best == pytest.approx(-model.score(bits[40:53]), rel=1e-4)
    assert len(run("score", "model.nade", "splits.npz").rows) == 7
    assert len(run("score", "model.nade", "splits.npz:train").rows) == 40


def test_an_ignored_column_of_an_array(run, fit, bits):
    fit("bits.npy", "--ignore", 1, "--valid", "bits.csv")
    run("sample", "model.nade", "-n", 5, "-o", "new.csv")
    scored = run("score", "model.nade", "new.csv")
    assert list(scored.rows[0]) == ["column_0", "column_2", "column_3", "log_prob"]
    assert scored.rows[0]["column_0"] in ("0", "1")


def test_weights(run):
    Path("data.csv").write_text("x,w\n" + "0,9\n1,1\n" * 100)
    run("fit", "data.csv", "--weight", "w", "--valid", "data.csv", "-o", "m.nade", "--seed", 0)
    Path("one.csv").write_text("x\n1\n")
    assert np.exp(run("score", "m.nade", "one.csv").scores[0]) == pytest.approx(0.1, abs=0.02)


def test_a_libsvm_label_is_left_out_and_passed_on(run, fit):
    Path("train").write_text("-1 1:1 3:1\n+1 2:1\n" * 15)
    Path("test").write_text("+1 1:1\n")
    assert "--kind label=categorical" in fit("train", "--valid", "test").err
    assert run("score", "model.nade", "test").out.splitlines()[1].startswith("1,1,0,0,-")


def test_an_estimate_is_labelled(run, fit, bits, monkeypatch):
    fit("bits.npy")
    monkeypatch.setattr(RowQueries, "_score_is_exact", lambda self: False)
    result = run("score", "model.nade", "bits.npy")
    assert "log_prob_estimate" in result.rows[0]
    assert "estimates" in result.err


def test_demo(run):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        out = run("demo").out
    independent, nade = map(float, re.findall(r" (\d+\.\d\d)\n", out))
    assert nade < independent - 3
    assert Path("nadekit-demo.png").read_bytes().startswith(b"\x89PNG")
