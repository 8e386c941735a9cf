"""nadekit classify and nadekit predict."""

import functools
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix

import nadekit
from nadekit import NADE, NADEClassifier
from nadekit._files.common import chunks


@pytest.fixture(autouse=True)
def narrow_classifier(monkeypatch):
    narrow = {"n_hidden": 32, "n_members": 1, "learning_rate": 0.03, "max_epochs": 15}
    monkeypatch.setattr(nadekit, "NADEClassifier", functools.partial(NADEClassifier, **narrow))


def table_in(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def lines_after(heading, err):
    """The words on each line of the table that has this heading."""
    body = err.split(heading)[1].splitlines()[2:]
    ends = [at for at, line in enumerate(body) if line.endswith((".", ":"))]
    return [line.split() for line in body[: min(ends, default=None)]]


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
    assert "would overwrite" in error("--target late --save data.csv")
    assert "no name for a model file" in error("--target late --save new.csv")
    assert "Learning" not in error("--target late --save absent/model.nade")
    for flag in ("-o out.csv", "--per-class"):
        assert "--test DATA" in command(f"classify data.csv --target late {flag}", 2)[1]
    NADE(n_hidden=2, max_epochs=1).fit(frame).save("density.nade")
    assert "--target COL --save MODEL" in command("predict density.nade data.csv", 2)[1]


def test_a_saved_classifier_predicts_in_a_fresh_process(command, parcels):
    frame = parcels[0].with_columns(outcome=parcels[1])
    frame[:500].write_csv("train.csv")
    odd = frame[:2].with_columns(route=pl.lit("drone"), weight=pl.Series([1e30, None]))
    pl.concat([frame[500:], odd]).drop("outcome")[:, ::-1].write_csv("new.csv")
    line = "classify train.csv --target outcome --test new.csv --save m.nade --per-class --seed 0"
    expected = command(line)[0]
    predict = [sys.executable, "-m", "nadekit", "predict", "m.nade", "new.csv", "--per-class"]
    done = subprocess.run(predict, capture_output=True, text=True, check=True)
    assert done.stdout == expected
    assert "'drone'" in done.stderr
    written = pl.read_csv(io.StringIO(done.stdout))
    each = written["probability_late", "probability_on time"].to_numpy()
    np.testing.assert_allclose(each.sum(axis=1), 1)
    np.testing.assert_array_equal(written["probability"], each.max(axis=1))
    assert written["predicted"].to_list() == [["late", "on time"][it] for it in each.argmax(axis=1)]
    assert (written["predicted"][:100] == frame["outcome"][500:]).mean() > 0.85


@pytest.mark.parametrize("unlabelled", [[], ["2,5;25/01/2024;"]])
def test_predict_reads_in_the_spelling_of_the_training_file(command, unlabelled):
    rng = np.random.default_rng(0)
    cells = zip(*rng.integers([1, 1, 1], [4000, 29, 13], (300, 3)).T, strict=True)
    rows = [
        f"{size:_.1f};{day:02}/{month:02}/2024;{'ab'[int(size > 2000)]}".translate({46: 44, 95: 46})
        for size, day, month in cells
    ]
    Path("train.csv").write_text("\n".join(["size;day;class", *rows, *unlabelled]))
    command("classify train.csv --target class --save m.nade --blank withheld --seed 0")
    Path("new.csv").write_text("size;day\n3.500;02/03/2024\nwithheld;04/05/2024\n")
    Path("plain.csv").write_text("size,day\n3500,2024-03-02\n,2024-05-04\n")
    new, plain = (table_in(command(f"predict m.nade {it}.csv")[0]) for it in ("new", "plain"))
    assert new["predicted"][0] == "b"
    assert new["probability"].equals(plain["probability"])


@pytest.mark.parametrize("suffix", ["npy", "csv"])
def test_predict_takes_unnamed_columns_with_or_without_the_target(command, bits, suffix):
    def write(name, rows):
        np.save(f"{name}.npy", rows)
        np.savetxt(f"{name}.csv", rows, "%d", ",")

    rows = np.insert(bits[0], 4, bits[1], axis=1)
    write("train", rows[:300])
    write("with", rows[300:])
    write("without", bits[0][300:])
    command(f"classify train.{suffix} --target 4 --save m.nade --seed 0")
    (full, err), (bare, silent) = (
        command(f"predict m.nade {it}.{suffix}") for it in ("with", "without")
    )
    assert table_in(full)[:, -2:].equals(table_in(bare)[:, -2:])
    n_wrong = (table_in(full)["predicted"].cast(int).to_numpy() != bits[1][300:]).sum()
    assert n_wrong < 10
    assert f"({n_wrong} of 100 rows)" in err
    assert "Error rate" not in silent


@pytest.mark.parametrize("labels", [["a", "b", "c"], [-1.0, 0.0, 7.0], [False, True, True]])
def test_the_errors_of_a_model_from_python_add_up_over_chunks(command, bits, labels, monkeypatch):
    frame, y = pl.DataFrame(bits[0][:, :3]), pl.Series("Kind", labels).gather(bits[1])
    model = nadekit.NADEClassifier(random_state=0).fit(frame, y)
    model.save("m.nade")
    frame.with_columns(kind=y).write_csv("data.csv")
    limits = {"BLOCK_BYTES": 1000, "CHUNK_BYTES": 1000, "WHOLE_BYTES": 1, "FEWEST_ROWS": 50}
    for name, size in limits.items():
        monkeypatch.setattr(chunks, name, size)
    err = command("predict m.nade data.csv -o out.parquet")[1]
    assert pl.read_parquet("out.parquet")["predicted"].to_list() == model.predict(frame).tolist()
    sizes = y.value_counts(sort=True)
    expected = confusion_matrix(y, model.predict(frame), labels=sizes["Kind"])
    assert f"({400 - expected.trace()} of 400 rows)" in err
    assert f"Majority baseline: {1 - sizes['count'][0] / 400:.2%}" in err
    assert [list(map(int, it[1:])) for it in lines_after("predicted", err)] == expected.tolist()


def test_a_confusion_table_of_many_classes_keeps_every_row(command):
    classes = np.arange(20).repeat(np.arange(20) + 5)
    pl.DataFrame({"x": classes // 2, "y": classes}).write_csv("data.csv")
    err = command("classify data.csv --target y --test data.csv --seed 0")[1]
    lines = lines_after("predicted", err)
    assert lines[-1][:2] == ["(8", "more)"]
    assert [sum(map(int, it[-13:])) for it in lines] == [*range(24, 12, -1), sum(range(5, 13))]


def test_classify_alone_finds_the_columns_that_decide(command, parcels):
    parcels[0].with_columns(outcome=parcels[1]).write_csv("train.csv")
    out, err = command("classify train.csv --target outcome --seed 0")
    assert not out
    assert int(re.search(r"Validation error: \S+ \((\d+) of 90 rows", err)[1]) < 14
    assert {name for name, _ in lines_after("  points", err)} == {"weight", "route"}
    assert "away" not in err


def test_the_validation_error_is_not_the_training_error(command):
    rng = np.random.default_rng(0)
    np.save("noise.npy", rng.integers(2, size=(600, 200)))
    err = command("classify noise.npy --target 0 --seed 0")[1]
    assert float(re.search(r"Validation error: ([\d.]+)%", err)[1]) > 35


@pytest.mark.parametrize("n_others", [2, 70])
def test_classify_names_each_column_that_gives_the_target_away(command, n_others):
    rng = np.random.default_rng(0)
    status, amount = rng.choice(["left", "cancelled", "absent"], 600), rng.random(600)
    is_lost = status != "left"
    frame = pl.DataFrame(rng.integers(2, size=(600, n_others))).with_columns(
        status=status,
        refund=np.where(is_lost, amount + 1, amount),
        paid=np.where(is_lost, np.nan, amount),
        hint=is_lost ^ (rng.random(600) < 0.05),
        lost=is_lost,
    )
    frame.write_parquet("data.parquet")
    line = "classify data.parquet --target lost --seed 0"
    flags = re.findall(r"gives 'lost' away.* (--ignore \w+)", command(line)[1])
    assert sorted(flags) == ["--ignore paid", "--ignore refund", "--ignore status"]
    err = command(" ".join([line, *flags]))[1]
    assert "away" not in err
    assert lines_after("  points", err)[0][0] == "hint"
