import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import nadekit
from nadekit import NADE, RBM, NADEEnsemble, NADEOutlierDetector
from nadekit._errors import InputError
from nadekit._estimators.saving import from_dict, to_dict
from nadekit._tasks.outliers import _held_out

QUICK = NADE(n_hidden=16, n_orders=2, max_epochs=3)


def shops(n, seed):
    """The city settles the land. Most refunds are 0, and sales vary far more than any label."""
    rng = np.random.default_rng(seed)
    city = rng.integers(4, size=n)
    return pl.DataFrame(
        {
            "city": np.array(["Paris", "Lyon", "Bonn", "Kiel"])[city],
            "land": np.where(city < 2, "FR", "DE"),
            "sales": rng.lognormal(city, 1.5),
            "refund": rng.exponential(size=n) * (rng.random(n) < 0.3),
        }
    )


TRAIN, NEW = shops(5000, 0), shops(4000, 1)


@pytest.fixture(scope="module")
def detector():
    return NADEOutlierDetector(random_state=0).fit(TRAIN)


def test_it_flags_a_clashing_label_and_a_far_number(detector):
    rows = [["Lyon", "FR", 3.0, 0.0], ["Lyon", "DE", 3.0, 0.0], ["Lyon", "FR", 3.0, 90.0]]
    assert detector.predict(rows).tolist() == [1, -1, -1]
    np.testing.assert_array_equal(
        detector.decision_function(rows), detector.score_samples(rows) - detector.offset_
    )


def test_swapped_labels_rank_lower_than_by_probability_alone(detector):
    swapped = NEW[:300].with_columns(pl.col("land").replace({"FR": "DE", "DE": "FR"}))
    rows, is_ordinary = pl.concat([swapped, NEW]), np.arange(4300) >= 300
    by_probability = roc_auc_score(is_ordinary, detector.nade_.score_samples(rows))
    assert roc_auc_score(is_ordinary, detector.score_samples(rows)) > max(by_probability, 0.99)


def test_a_rare_label_does_not_outrank_a_wild_number():
    """Both are in the training rows, among a hundred countries that occur once or twice."""
    rng = np.random.default_rng(0)
    country = np.where(rng.random(3000) < 0.05, rng.integers(3, 103, 3000), np.arange(3000) % 3)
    rows = pl.DataFrame({"country": [f"c{it}" for it in country], "rate": rng.gamma(4, 25, 3000)})
    rows[5, "rate"] = 5400.0
    detector = NADEOutlierDetector(NADE(n_hidden=16, validation_fraction=0.2), random_state=0)
    assert detector.fit(rows).score_samples(rows).argmin() == 5
    assert (detector.predict(rows)[country >= 3] == -1).mean() < 0.2


def test_a_far_row_outranks_a_small_break_of_a_rule():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 1)) + rng.normal(0, 0.01, (1000, 2))
    detector = NADEOutlierDetector(QUICK, random_state=0).fit(x)
    usual, near, far, farther = detector.score_samples([[0, 0], [0, 0.3], [20, 20], [40, 40]])
    assert usual > near > far > farther


def test_a_group_of_outliers_in_the_training_rows_stands_out():
    X, is_odd = np.random.default_rng(0).normal(size=(1000, 6)), np.arange(1000) < 50
    X[is_odd] = 4 + 0.2 * X[is_odd]  # Denser than the ordinary rows.
    scores = NADEOutlierDetector(QUICK, random_state=0).fit(X).score_samples(X)
    assert roc_auc_score(is_odd, -scores) > 0.9


def test_a_file_does_not_grow_with_the_training_rows(tmp_path):
    for n_rows in (500, 5000):
        NADEOutlierDetector(QUICK, random_state=0).fit(TRAIN[:n_rows]).save(tmp_path / str(n_rows))
    assert (tmp_path / "5000").stat().st_size < 1.1 * (tmp_path / "500").stat().st_size


@pytest.mark.parametrize("entry", ["usual_terms", "quantiles", "order"])
def test_a_damaged_scale_is_refused(detector, entry):
    tree = to_dict(detector)
    tree["state"]["scales"][0][entry] = np.zeros(3, int)
    with pytest.raises(ValueError, match=r"its scales|permutation"):
        from_dict(tree)


def test_percentiles_of_new_rows_are_even(detector):
    percentiles = detector.tail_percentile(NEW)
    for level, tolerance in ((1, 1), (10, 3), (50, 5)):  # Three standard errors.
        assert 100 * (percentiles <= level).mean() == pytest.approx(level, abs=tolerance)
    np.testing.assert_array_equal(detector.predict(NEW) == -1, percentiles <= 1)
    assert detector.tail_percentile([["Lyon", "DE", 1e30, 1e30]]) == pytest.approx(100 / 1001)


@pytest.mark.parametrize("model", [QUICK, NADEEnsemble(effort=0.1)])
@pytest.mark.parametrize("seed", [None, 0, np.random.RandomState(0)])
def test_the_calibrating_rows_are_the_ones_held_out_of_training(model, seed):
    rows = TRAIN[:60, :2]
    nade = NADEOutlierDetector(model, random_state=seed).fit(rows).nade_
    recorded = [record["validation_nll"] for record in nade.history_]
    assert pytest.approx(-nade.score(rows[_held_out(nade, 60)]), abs=1e-5) in recorded


def test_contamination_is_the_flagged_share_of_the_fitted_rows():
    flags = NADEOutlierDetector(QUICK, contamination=0.05, random_state=0).fit_predict(TRAIN[:400])
    assert (flags == -1).sum() == 20


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_rounding_cannot_flag_a_common_row(contamination):
    rows = [["FR", "Paris"], ["DE", "Berlin"]] * 100
    detector = NADEOutlierDetector(QUICK, contamination=contamination, random_state=0).fit(rows)
    assert detector.decision_function(rows).min() > 1e-4


def test_a_gross_outlier_among_few_held_out_rows_is_still_flagged(detector):
    rows = pl.concat([NEW[:40], NEW[:1].with_columns(refund=1e9)])
    assert NADEOutlierDetector(FrozenEstimator(detector.nade_)).fit_predict(rows)[-1] == -1


def test_scores_do_not_depend_on_units():
    """A refund of 0 has a mass, and any other a density, which would change with its units."""
    scores = [
        NADEOutlierDetector(QUICK, random_state=0).fit(rows).score_samples(rows)
        for rows in (TRAIN[:500].with_columns(pl.col("refund") * unit) for unit in (1, 1024))
    ]
    np.testing.assert_allclose(*scores, atol=0.01)


def test_a_row_is_scored_alone(detector):
    rows = pl.concat([NEW[:3], NEW[:1].with_columns(sales=pl.lit(None, pl.Float64))])
    with pytest.warns(UserWarning, match="summed out"):
        together = detector.score_samples(rows)
    np.testing.assert_allclose(detector.score_samples(NEW[:3]), together[:3], atol=1e-4)


def test_an_unobserved_cell_does_not_hide_an_outlier(detector):
    with warnings.catch_warnings(action="ignore"):
        flags = detector.predict([["Kiel", "DE", None, 0.0], ["Kiel", "FR", None, 0.0]])
    assert flags.tolist() == [1, -1]


def test_an_unseen_label_is_an_outlier(detector):
    with pytest.warns(UserWarning, match="not seen in training"):
        assert detector.predict([["Oslo", "FR", 3.0, 0.0]]).tolist() == [-1]


def test_a_frozen_model_is_only_calibrated(detector, tmp_path):
    frozen = NADEOutlierDetector(FrozenEstimator(detector.nade_)).fit(NEW)
    assert frozen.nade_ is detector.nade_
    assert (frozen.predict(NEW) == -1).sum() == pytest.approx(40, abs=3)
    frozen.save(tmp_path / "frozen.nade")
    loaded = nadekit.load(tmp_path / "frozen.nade")
    np.testing.assert_array_equal(loaded.tail_percentile(NEW), frozen.tail_percentile(NEW))


def test_sparse_bits_score_as_dense_ones():
    X = (np.random.default_rng(0).random((200, 12)) < 0.1).astype(np.uint8)
    dense, other = (
        NADEOutlierDetector(QUICK, random_state=0).fit(rows).score_samples(rows)
        for rows in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(other, dense, atol=1e-4)
    assert dense[X.sum(axis=1) == 0].min() > dense[X.sum(axis=1) >= 4].max()


def test_it_ends_a_pipeline_of_frames():
    rows = pd.DataFrame(TRAIN[:300].to_dict(as_series=False))
    chosen = make_column_transformer(("passthrough", ["city", "sales"]))
    last = NADEOutlierDetector(QUICK, contamination=0.1, random_state=0)
    pipeline = make_pipeline(chosen.set_output(transform="pandas"), last)
    assert (pipeline.fit_predict(rows) == -1).sum() == 30


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"contamination": 0.6}, "contamination must be"),
        ({"nade": RBM()}, "nade must be a NADE"),
        ({"nade": NADE(validation_fraction=0)}, "Raise validation_fraction"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        NADEOutlierDetector(**settings).fit(TRAIN)
