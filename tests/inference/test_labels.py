"""Queries on a small model of labels, against a table of every row's probability."""

import warnings

import numpy as np
import polars as pl
import pytest
from networks import assert_frequencies, every_row

from nadekit import FVSBN, NADE
from nadekit._errors import EstimateWarning

# The tolerances that docs/guide/queries.md states, for probabilities and for log probabilities.
TOLERANCE = {"exact": 1e-5, "importance": 0.03, "observed first": 0.08}
LOG_TOLERANCE = {"exact": 1e-5, "importance": 0.1, "observed first": 0.3}


def matching(truth, row, *, seen_only=False):
    found = truth.filter(
        *[pl.col(name) == it for name, it in row.items() if it is not None] or [True]
    )
    return found.filter(pl.col("b") != "?", pl.col("d") != "?") if seen_only else found


def marginal(found, name):
    shares = found.group_by(name).agg(pl.sum("p") / found["p"].sum()).sort(name)
    return dict(shares.rows())


@pytest.fixture
def holed(labels):
    rng, rows = np.random.default_rng(1), labels.head(60)
    holes = [pl.when(pl.Series(rng.random(60) < 0.6)).then(name) for name in rows.columns]
    return rows.with_columns(holes)


def test_unobserved_cells_are_summed_out(label_model, truth, holed, method):
    with warnings.catch_warnings(record=True, action="always") as said:
        scores = label_model.score_samples(holed)
        terms = label_model.score_columns(holed)
        alone = label_model.score_samples(holed[7:9])
    expected = [np.log(matching(truth, row)["p"].sum()) for row in holed.iter_rows(named=True)]
    np.testing.assert_allclose(scores, expected, atol=LOG_TOLERANCE[method])
    np.testing.assert_allclose(terms.sum(axis=1), scores, atol=1e-9)
    np.testing.assert_allclose(alone, scores[7:9], atol=1e-12)
    assert any(it.category is EstimateWarning for it in said) == (method != "exact")


@pytest.mark.filterwarnings("ignore:the scores of")
def test_score_cells(label_model, truth, holed, method):
    expected = [
        [
            np.log(matching(truth, row)["p"].sum() / matching(truth, row | {name: None})["p"].sum())
            for name in row
        ]
        for row in holed.iter_rows(named=True)
    ]
    np.testing.assert_allclose(label_model.score_cells(holed), expected, atol=LOG_TOLERANCE[method])


@pytest.mark.parametrize(
    "model",
    [
        NADE(n_hidden=70, order="random"),
        NADE(activation="relu", rescale=True, tied=True),
        NADE(order="any", n_orders=3),
        FVSBN(),
    ],
    ids=repr,
)
def test_score_cells_of_bits(model):
    rng = np.random.default_rng(0)
    X = (rng.random((500, 1)) < 0.5) ^ (rng.random((500, 7)) < 0.2)
    scores = model.set_params(random_state=0, max_epochs=10).fit(X).score_samples(every_row(7))
    flipped = scores[np.arange(128)[:, None] ^ (64 >> np.arange(7))]
    expected = scores[:, None] - np.logaddexp(scores[:, None], flipped)
    np.testing.assert_allclose(model.score_cells(every_row(7)), expected, atol=1e-5)


def test_conditional(label_model, truth, holed, method):
    answer = label_model.conditional(holed.drop("b"), "b")
    rows = holed.drop("b").rows(named=True)
    expected = np.array([[*marginal(matching(truth, row), "b").values()][1:] for row in rows])
    assert answer.categories.tolist() == ["x", "y", "z"]
    assert answer.is_exact.all() == (method == "exact")
    shares = expected / expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(answer.probabilities, shares, atol=TOLERANCE[method])
    np.testing.assert_allclose(np.exp(answer.log_prob("y")), expected[:, 1], atol=TOLERANCE[method])
    drawn = answer.sample(2000, random_state=0)
    assert_frequencies(
        (drawn[3][:, None] == answer.categories).sum(axis=0), answer.probabilities[3]
    )


def test_impute_gives_each_blank_its_likeliest_label(label_model, truth, holed, method):
    filled = label_model.impute(holed)
    assert filled.schema == holed.schema
    for row, new in zip(holed.iter_rows(named=True), filled.iter_rows(named=True), strict=True):
        for name in row:
            shares = marginal(matching(truth, row, seen_only=True), name)
            assert shares[new[name]] >= max(shares.values()) - 2 * TOLERANCE[method]


@pytest.mark.parametrize("given", [{"e": 1}, {"a": 0}, {"b": "z", "d": "p"}])
def test_draws_follow_the_conditional(label_model, truth, given, method):
    n, names = 20_000, truth.columns[:-1]
    row = pl.DataFrame([{name: given.get(name) for name in names}], truth.drop("p").schema)
    expected = matching(truth, given, seen_only=True)
    with warnings.catch_warnings(action="error"):
        sampled = label_model.sample(n, given=given, random_state=0)
        filled = pl.concat(label_model.impute(row[[0] * 200], n_draws=n // 200, random_state=0))
    for drawn in (sampled, filled):
        counts = expected.join(drawn.group_by(names).len(), names, "left").fill_null(0)
        assert counts["len"].sum() == n
        shares = counts["p"].to_numpy() / counts["p"].sum()
        if method == "exact":
            assert_frequencies(counts["len"].to_numpy(), shares)
        np.testing.assert_allclose(counts["len"] / n, shares, atol=0.03)


def test_explain_ranks_by_tail_probability(label_model, truth, labels):
    rows = labels.head(40)
    found = label_model.explain(rows, top=5)
    tails = []
    for line in found.iter_rows(named=True):
        row, name = rows.row(line["row"], named=True), line["column"]
        shares = marginal(matching(truth, row | {name: None}), name)
        assert line["value"] == str(row[name])
        assert line["probability"] == pytest.approx(shares[row[name]], abs=1e-5)
        assert line["expected"] == str(max(shares, key=shares.get))
        assert line["expected_probability"] == pytest.approx(max(shares.values()), abs=1e-5)
        tails.append(sum(share for share in shares.values() if share <= shares[row[name]]))
    assert np.diff(tails)[np.diff(found["row"]) == 0].min() > -1e-5
    for number, row in enumerate(rows.iter_rows(named=True)):
        shares = {name: marginal(matching(truth, row | {name: None}), name) for name in row}
        unexpected = {name for name, it in shares.items() if max(it, key=it.get) != row[name]}
        own = found.filter(row=number)
        assert set(own["column"]) == unexpected
        assert own["rank"].to_list() == list(range(1, len(unexpected) + 1))


def test_a_poor_estimate_warns():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 2, (3000, 16))
    model = NADE(n_hidden=64, max_epochs=30, random_state=0).fit(np.hstack([first, first]))
    row = np.append(np.full(16, np.nan), first[0])[None]
    with pytest.warns(EstimateWarning, match="effective sample size.*order='any'"):
        model.impute(row)
