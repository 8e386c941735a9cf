"""nadekit drift, on a table whose true distribution is known."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nadekit
from nadekit import NADE, RBM
from nadekit._estimators import internal
from nadekit._estimators.saving import from_dict, to_dict
from nadekit._inference.reference import dependence, exchange_losses
from nadekit._tasks.drift import find_drift


def orders(n, seed):
    """The city settles the currency and roughly the price. The note is independent."""
    rng = np.random.default_rng(seed)
    shop, sent = rng.integers(3, size=n), np.datetime64("2024-01-01") + rng.integers(900, size=n)
    return pl.DataFrame(
        {
            "city": np.array(["Paris", "Bern", "Oslo"])[shop],
            "currency": np.array(["EUR", "CHF", "NOK"])[shop],
            "price": (20 * 2.0**shop * rng.lognormal(0, 0.2, n)).round(2),
            "note": rng.choice(["gift", "none"], n),
            "sent": sent,
            "arrived": sent + rng.integers(1, 9, size=n),
        }
    )


def shuffled(rows, name):
    return rows.with_columns(rows[name].shuffle(0))


@pytest.fixture(scope="module")
def fitted():
    return NADE(n_hidden=32, n_layers=1, random_state=0).fit(orders(4000, 0))


@pytest.fixture(params=["with a summary", "without"])
def model(request, fitted, tmp_path):
    tree = to_dict(fitted)
    assert "reference" in tree["state"]
    if request.param == "without":
        del tree["state"]["reference"]
    from_dict(tree).save(tmp_path / "model.nade")
    return nadekit.load(tmp_path / "model.nade")


def drift(run, rows, status):
    rows.write_csv("new.csv")
    return run("drift", "model.nade", "new.csv", status=status)


def test_ordinary_batches_raise_no_alarm(run, model):
    inner, reference = internal.model_of(model), internal.reference_of(model)
    batches = (internal.encode_rows(model, orders(500, seed)) for seed in range(1, 21))
    assert sum(bool(find_drift(inner, reference, rows, 1)) for rows in batches) <= 1
    # The order of the rows, and that of an independent column, do not matter.
    result = drift(run, shuffled(orders(30_000, 1).sort("city", "price"), "note"), status=0)
    assert result.out.strip() == "column,change,measure,expected,observed,p_value"
    assert "No drift in 30,000 rows." in result.err
    assert ("no summary" in result.err) == (reference is None)


@pytest.mark.parametrize("name", ["city", "currency", "price", "arrived"])
def test_a_shuffled_column_is_named_first(run, model, name):
    found = drift(run, shuffled(orders(500, 1), name), status=1).rows
    assert (found[0]["column"], found[0]["change"]) == (name, "relation")
    assert "note" not in {line["column"] for line in found}


@pytest.mark.parametrize(
    ("change", "measure", "share"),
    [
        (pl.col("note").replace("gift", "present"), "share of rare or new labels", 0.5),
        (pl.when(pl.col("note") == "gift").then("price"), "share of blanks", 0.5),
        (pl.col("price") * 100, "share above", 1.0),
    ],
)
def test_moved_values_are_described(run, model, change, measure, share):
    first = drift(run, orders(500, 1).with_columns(change), status=1).rows[0]
    assert (first["column"], first["change"]) == (change.meta.output_name(), "values")
    assert first["measure"].startswith(measure) or first["measure"] == "share of 'gift'"
    assert abs(float(first["observed"]) - float(first["expected"])) == pytest.approx(share, abs=0.1)


def test_a_rule_that_a_few_rows_break_is_found(fitted):
    rows = orders(500, 1)
    rows = pl.concat([shuffled(rows[:75], "currency"), rows[75:]])
    arguments = (internal.reference_of(fitted), internal.encode_rows(fitted, rows), 1)
    assert "currency" in [it.column for it in find_drift(internal.model_of(fitted), *arguments)]


def test_dependence_is_one_for_a_settled_column_and_zero_for_an_independent_one(fitted):
    rows = internal.encode_rows(fitted, orders(3000, 1))
    n_pairs, means, _ = dependence(exchange_losses(internal.model_of(fitted), rows, 1))
    assert n_pairs[1] == pytest.approx(1500 * 2 / 3, rel=0.1)
    assert means[[1, 3]] == pytest.approx([1, 0], abs=0.02)


def test_one_row_is_too_few_to_alarm(run, model):
    assert "1 row can show only" in drift(run, orders(1, 1), status=0).err


def test_a_file_of_the_first_format_is_tested(run):
    path = Path(__file__).parents[1] / "tasks" / "fixtures" / "format-1-imputer.nade"
    rows = nadekit.load(path).nade_.sample(500, random_state=1)
    rows.write_parquet("new.parquet")
    run("drift", path, "new.parquet", "-o", "found.csv")
    pl.concat([rows[:1]] * 500).write_parquet("new.parquet")
    run("drift", path, "new.parquet", "-o", "found.csv", status=1)
    assert set(pl.read_csv("found.csv")["column"]) <= set(rows.columns)


def test_bad_input_has_its_own_status(run, fitted, bits):
    fitted.save("model.nade")
    assert "price" in drift(run, orders(50, 1).drop("price"), status=2).err
    RBM(n_hidden=2, max_epochs=1).fit(bits).save("rbm.nade")
    assert "cannot test for drift" in run("drift", "rbm.nade", "bits.npy", status=2).err


def test_a_summary_is_dropped_when_it_no_longer_holds(fitted):
    tree = to_dict(fitted)
    assert internal.reference_of(from_dict(tree).partial_fit(orders(50, 1))) is None
    tree["state"]["reference"] = tree["state"]["reference"] | {"dependence": np.zeros(2)}
    with pytest.raises(ValueError, match="summary of held-out rows"):
        from_dict(tree)
