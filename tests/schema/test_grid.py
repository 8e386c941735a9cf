"""A number on a grid has a proper distribution, which its samples follow."""

import numpy as np
import polars as pl
import pytest
from networks import assert_frequencies

from nadekit import NADE
from nadekit._estimators.internal import schema_of

RNG = np.random.default_rng(0)
N = 2000
WHOLE = {
    "counts": RNG.poisson(3, N),
    "wide": RNG.integers(-500, 500, N),
    "heaped": np.where(
        RNG.random(N) < 0.6, 40, RNG.poisson(60, N) // 5 * 5 + (RNG.random(N) < 0.2)
    ),
    "hundreds": RNG.poisson(30, N) * 100,
    "clusters": np.where(
        RNG.random(N) < 0.5, RNG.integers(300, size=N), RNG.integers(5000, 5300, N)
    ),
    "constant": np.full(N, 7),
    "few rows": np.array([3, 9, 40]),
}
REAL = {
    "cents": RNG.lognormal(1, 0.5, N).round(2),
    "unrounded": RNG.normal(size=N),
    "zeros and unrounded": RNG.exponential(size=N) * (RNG.random(N) < 0.5),
    "float32": RNG.normal(size=N).round(1).astype("f4"),
}


def fitted(x, **settings):
    return NADE(n_hidden=4, max_epochs=2, random_state=0, **settings).fit(np.reshape(x, (-1, 1)))


@pytest.mark.parametrize("name", WHOLE)
def test_whole_numbers_sum_to_1_and_samples_match(name):
    x = WHOLE[name]
    model, every = fitted(x), np.arange(-300_000, 300_000)
    p = np.exp(model.score_samples(every[:, None]))
    assert p.min() > 0
    assert p.sum() == pytest.approx(1, abs=2e-4)
    drawn = model.sample(40_000, random_state=0).ravel()
    step = 100 if name == "hundreds" else 1
    inside = (x.min() <= every) & (every <= x.max()) & (every % step == 0)
    assert inside[drawn - every[0]].all()
    counts = np.bincount(drawn - every[0], minlength=len(every))[inside]
    assert_frequencies(counts, p[inside] / p[inside].sum())


@pytest.mark.parametrize("name", REAL)
def test_real_numbers_integrate_to_1_and_samples_match(name):
    x = REAL[name]
    model, edges = fitted(x), np.linspace(-40.005, 59.995, 1_000_001)
    middles = (edges[1:] + edges[:-1]) / 2
    mass = np.exp(model.score_samples(middles[:, None])) * 1e-4
    if name == "zeros and unrounded":
        mass[np.searchsorted(edges, 0.0) - 1] += np.exp(model.score_samples([[0.0]])[0])
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    cuts = np.r_[
        -np.inf, np.unique(np.quantile(x, np.linspace(0.1, 0.9, 15)).round(1)) + 0.05, np.inf
    ]
    cuts += 0.005 * (name == "cents")
    expected = np.histogram(middles, cuts, weights=mass)[0]
    drawn = model.sample(40_000, random_state=0)
    assert x.min() <= drawn.min() < drawn.max() <= x.max()
    assert_frequencies(np.histogram(drawn, cuts)[0], expected / expected.sum())


def test_scores_keep_falling_beyond_the_training_range():
    scores = fitted(REAL["cents"]).score_samples(np.array([[3.0], [50], [1e3], [1e9], [1e100]]))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < -3).all()


@pytest.mark.parametrize(
    ("x", "step"),
    [
        (np.r_[RNG.integers(-10, 40, 997), 14.66667, 9.333333, 0.42], 1),
        (RNG.integers(100, 2000, 1000) / 100 * RNG.integers(1, 9, 1000), 0.01),
        (np.r_[np.zeros(990), RNG.integers(100, 2000, 10) / 100], 0.01),
        (RNG.integers(20, 400, 1000) * 0.25, 0.25),
        (np.r_[RNG.integers(1, 6, 980), [4.5] * 20], 0.1),
    ],
)
def test_samples_have_the_columns_real_precision(x, step):
    model = fitted(x)
    assert schema_of(model).modelled[0].grid.step == step
    drawn = model.sample(2000, random_state=0)
    np.testing.assert_array_equal(drawn, (drawn / step).round().astype(int) / round(1 / step))


def test_heaps_keep_their_frequencies_and_rare_values_are_not_copied():
    x = np.r_[RNG.normal(100, 20, 4000).round(4), [100.0] * 12, [150.0] * 400]
    drawn = NADE(random_state=0).fit(x[:, None]).sample(40_000, random_state=0).ravel()
    assert (drawn == 150).mean() == pytest.approx(400 / len(x), rel=0.1)
    assert (drawn == 100).mean() == pytest.approx(12 / len(x), rel=0.4)
    assert np.isin(drawn, x[:4000]).mean() < 0.01  # As often as chance would have it.


@pytest.mark.parametrize("n_layers", [1, 2])
def test_queries_agree_with_enumeration(n_layers):
    a = RNG.integers(40, size=400)
    X = pl.DataFrame({"a": a, "b": a // 4 + RNG.integers(3, size=400), "c": a % 2 == 0})
    model = NADE(n_hidden=8, n_layers=n_layers, max_epochs=20, random_state=0).fit(X)
    every = pl.DataFrame({"a": range(-5000, 5000), "b": 5, "c": True})
    joint = np.exp(model.score_samples(every))
    found, row = model.conditional({"b": 5, "c": True}, "a"), every[5020]
    assert found.log_prob(20)[0] == pytest.approx(np.log(joint[5020] / joint.sum()), abs=1e-4)
    assert model.score_cells(row)[0, 0] == pytest.approx(found.log_prob(20)[0], abs=1e-4)
    assert model.score_columns(row).sum() == pytest.approx(np.log(joint[5020]), abs=1e-4)
    holed = row.with_columns(a=pl.lit(None, pl.Int64))
    with pytest.warns(UserWarning, match="summed out"):
        assert model.score_samples(holed)[0] == pytest.approx(np.log(joint.sum()), abs=1e-4)
    p = joint[5000:5040] / joint[5000:5040].sum()
    assert found.mean()[0] == pytest.approx(p @ np.arange(40), abs=1e-3)
    assert (
        found.quantile([0.1, 0.5])[0].tolist() == np.searchsorted(p.cumsum(), [0.1, 0.5]).tolist()
    )
    assert model.impute(holed)["a"][0] == found.quantile(0.5)[0]
    given = model.sample(20_000, given={"b": 5, "c": True}, random_state=0)["a"].to_numpy()
    for drawn in given, found.sample(20_000, random_state=0).ravel():
        assert_frequencies(np.bincount(drawn, minlength=40), p)
