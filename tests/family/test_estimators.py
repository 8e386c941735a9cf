"""What IterativeNADE and ConvNADE add to the contract of every density model."""

import functools
import itertools
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nadekit
from nadekit import ConvNADE, InputError, IterativeNADE
from nadekit._format.container import ModelFileError, read_model, write_model

torch = pytest.importorskip("torch")

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.nade"))
TRAINING = {"max_epochs": 12, "learning_rate": 0.02, "batch_size": 64, "random_state": 0}
SMALL = {"image_shape": (4, 4), "n_channels": 8, "n_layers": 2, "n_hidden": 4, **TRAINING}
MODELS = {
    "iterative": IterativeNADE(n_hidden=32, n_orders=2, **TRAINING | {"max_epochs": 60}),
    "conv": ConvNADE(**SMALL),
    "conv-any-order": ConvNADE(order="any", **SMALL),
}
# Images of 4 by 4, each of whose columns of pixels is all 0 or all 1.
STRIPES = np.tile(np.random.default_rng(0).integers(2, size=(600, 4)), 4)


@functools.cache
def fitted(name):
    return MODELS[name].fit(STRIPES)


@pytest.mark.parametrize("name", ["iterative", "conv-any-order"])
@pytest.mark.parametrize("hidden", [slice(0, 12), slice(4, 16)], ids=["top", "bottom"])
def test_an_orderless_model_fills_any_region(name, hidden):
    holed = STRIPES[:20].astype(float)
    holed[:, hidden] = np.nan
    np.testing.assert_array_equal(fitted(name).impute(holed), STRIPES[:20])
    (drawn,) = fitted(name).impute(holed, n_draws=1, random_state=0)
    assert (drawn == STRIPES[:20]).mean() > 0.85  # Guesses would get 0.625.


def test_a_raster_model_draws_the_rest_of_an_image():
    holed = STRIPES[:5].astype(float)
    holed[:, 4:] = np.nan
    np.testing.assert_array_equal(fitted("conv").impute(holed), STRIPES[:5])


@pytest.mark.parametrize("name", MODELS)
def test_queries_agree_with_scores(name):
    model, row = fitted(name), STRIPES[:1] ^ (np.arange(16) == 5)
    scores = model.score_samples(np.vstack([row, row ^ np.eye(16, dtype=int)]))
    expected = scores[0] - np.logaddexp(scores[0], scores[1:])
    np.testing.assert_allclose(model.score_cells(row)[0], expected, atol=1e-3)
    assert model.score_columns(row).sum() == pytest.approx(scores[0], abs=1e-4)
    assert model.explain(row, top=1)["column"].to_list() == [5]


@pytest.mark.parametrize("order", ["natural", "any"])
def test_an_image_need_not_be_square_or_larger_than_a_kernel(order):
    for shape in [(1, 4), (4, 1)]:
        model = ConvNADE(**SMALL | {"image_shape": shape, "max_epochs": 1}, order=order)
        every = np.array(list(itertools.product((0, 1), repeat=4)))
        assert np.exp(model.fit(every).score_samples(every)).sum() == pytest.approx(1, abs=1e-5)
        assert model.sample(3).shape == (3, 4)


def test_pytorchs_own_settings_neither_change_nor_matter():
    before = torch.get_num_threads(), torch.get_rng_state()
    with torch.no_grad():
        again = ConvNADE(**SMALL, n_jobs=1).fit(STRIPES)
    assert torch.get_num_threads() == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])
    np.testing.assert_array_equal(
        *(it.score_samples(STRIPES[:9]) for it in (again, fitted("conv")))
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ConvNADE(), "28 by 28, which is 784 pixels, but the data has 16 columns"),
        (ConvNADE(image_shape=16), r"image_shape must be \(height, width\), not 16"),
        (ConvNADE(image_shape=(4, 4.0)), "each side of image_shape must be a whole number"),
        (ConvNADE(order="random"), "order must be one of 'natural', 'any'"),
        (ConvNADE(n_orders=2), "needs order='any'"),
        (IterativeNADE(n_steps=0), "n_steps must be a whole number of at least 1"),
        (IterativeNADE(n_hidden=10**8), "and the limit is"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(STRIPES)


def test_a_stack_of_images_is_told_how_to_become_rows():
    with pytest.raises(InputError, match=r"X.reshape\(len\(X\), -1\)"):
        ConvNADE(**SMALL).fit(STRIPES.reshape(-1, 4, 4))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_an_old_file_gives_its_old_scores(path):
    rows = pl.read_parquet(path.with_suffix(".parquet"))
    expected = rows.drop_in_place("log_prob")
    np.testing.assert_allclose(nadekit.load(path).score_samples(rows), expected, rtol=1e-4)


def test_every_network_has_a_fixture():
    types = {read_model(path)["state"]["networks"][0]["type"] for path in FIXTURES}
    assert types == {"iterative", "raster conv", "orderless conv"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda network: network["sizes"].update(height=3), "damaged"),
        (lambda network: network["sizes"].update(n_layers=10**9), "damaged"),
        (lambda network: network["weights"].update(V=np.full(8, np.nan, "f4")), "damaged"),
        (lambda network: network.update(orders=network["orders"][:, ::-1]), "damaged"),
        (lambda network: network.update(type="recurrent"), "newer release.*'recurrent'"),
    ],
)
def test_an_impossible_file_is_refused(tmp_path, change, message):
    fitted("conv").save(tmp_path / "model")
    tree = read_model(tmp_path / "model")
    change(tree["state"]["networks"][0])
    write_model(tmp_path / "model", tree)
    with pytest.raises(ModelFileError, match=message):
        nadekit.load(tmp_path / "model")
