"""nadekit features and nadekit classify."""

import functools
import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.frozen import FrozenEstimator

import nadekit
from nadekit import FVSBN, NADE, RBM, NADEClassifier, ReweightedFeatures


@pytest.fixture(autouse=True)
def narrow_classifier(monkeypatch):
    narrow = {"n_hidden": 32, "n_members": 1, "learning_rate": 0.03, "max_epochs": 15}
    monkeypatch.setattr(nadekit, "NADEClassifier", functools.partial(NADEClassifier, **narrow))


def table_in(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def test_features_are_the_models_own(command, parcels):
    frame = parcels[0][:100]
    frame.write_csv("parcels.csv")
    command("fit parcels.csv -o any.nade --hidden 3 --max-epochs 1")
    assert "--order natural" in command("features any.nade parcels.csv --reweight", 2)[1]

    nade = NADE(n_hidden=3, order="natural", max_epochs=9, learning_rate=0.1, random_state=0)
    reweighted = ReweightedFeatures(FrozenEstimator(nade.fit(frame))).fit(frame)
    nade.save("plain.nade")
    reweighted.save("reweighted.nade")
    assert not np.allclose(nade.transform(frame), reweighted.transform(frame), atol=0.01)
    for line, model in {
        "plain.nade parcels.csv": nade,
        "plain.nade parcels.csv --reweight": reweighted,
        "reweighted.nade parcels.csv": reweighted,
    }.items():
        written = table_in(command(f"features {line}")[0])
        assert written.columns == [*frame.columns, "feature_0", "feature_1", "feature_2"]
        np.testing.assert_allclose(written[:, 5:].cast(float), model.transform(frame), atol=1e-6)
    assert "activation=sigmoid" in command("features plain.nade parcels.csv --reweight")[1]
    assert "'=rail" in written["route"]


def test_features_of_other_models(command, bits):
    np.save("bits.npy", bits[0])
    RBM(n_hidden=2, max_epochs=1).fit(bits[0]).save("rbm.nade")
    FVSBN(max_epochs=1).fit(bits[0]).save("fvsbn.nade")
    assert table_in(command("features rbm.nade bits.npy")[0]).shape == (400, 23)
    assert "applies to a NADE" in command("features rbm.nade bits.npy --reweight", 2)[1]
    assert "cannot give features" in command("features fvsbn.nade bits.npy", 2)[1]


def test_classify_reports_the_error_of_what_it_writes(command, parcels):
    frame = parcels[0].with_columns(Outcome=parcels[1])
    unlabelled = frame[400:500].with_columns(Outcome=pl.lit(None, pl.String))
    pl.concat([unlabelled, frame[:400]]).write_csv("train.csv")
    pl.concat([unlabelled[:7], frame[500:]]).write_csv("test.csv")
    frame[500:].drop("Outcome").write_csv("new.csv")
    out, err = command("classify train.csv --target outcome --test test.csv --seed 0")
    written = table_in(out)[7:]
    n_wrong = (written["predicted"] != written["Outcome"]).sum()
    assert "400 labelled rows, and 100 without a label" in err
    assert f"({n_wrong} of 100 rows)" in err
    assert n_wrong < 15
    assert written["probability"].cast(float).is_between(0.5, 1).all()
    out, err = command("classify train.csv --target outcome --test new.csv --seed 0")
    assert table_in(out)["predicted"].equals(written["predicted"])
    assert "Error rate" not in err


def test_classify_never_predicts_from_the_target(command):
    rows = np.random.default_rng(0).integers(2, size=(400, 3))
    np.save("train.npy", rows[:200])
    np.save("test.npy", rows[200:])
    err = command("classify train.npy --target 1 --test test.npy --seed 0")[1]
    assert 35 < float(re.search(r"Error rate: ([\d.]+)%", err)[1]) < 65


@pytest.mark.parametrize(
    ("labels", "stranger"), [(("007", "7"), "07"), (("Yes", "No"), "No."), (("-1", "3"), "three")]
)
def test_classify_keeps_labels_as_written(command, labels, stranger):
    rows = [f"{colour},{label}" for colour, label in zip(("red", "blue"), labels, strict=True)]
    Path("train.csv").write_text("\n".join(["colour,class", *rows * 30]))
    Path("test.csv").write_text("\n".join(["colour,class", *rows, f"red,{stranger}"]))
    out, err = command("classify train.csv --target class --test test.csv --seed 0")
    assert tuple(table_in(out)["predicted"][:2]) == labels
    assert f"no class '{stranger}'" in err
    assert "(1 of 3 rows)" in err


def test_classify_explains_bad_input(command, parcels):
    frame = parcels[0][:100]
    frame.with_columns(
        half=pl.col("insured") / 2, late=pl.Series([None] * 5 + ["a", "b"] * 47 + ["a"])
    ).write_csv("data.csv")

    def error(flags):
        return command(f"classify data.csv --test data.csv {flags}", 2)[1]

    assert "there is no column 'nothing'" in error("--target nothing")
    assert "recurring classes" in error("--target weight")
    first = 2 + frame["insured"].arg_max()
    assert f"line {first}, column 'half'" in error("--target half")
    first = 7 + (frame["items"][5:] > 1).arg_max()  # Labelled rows are read first.
    assert f"line {first}, column 'items'" in error("--target late --kind items=binary")
    assert "Learning" not in error("--target late --test absent.csv")
    assert "would overwrite" in error("--target late -o data.csv")
