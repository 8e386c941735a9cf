"""ReweightedFeatures as an estimator, and the plots of features."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nadekit
from nadekit import NADE, RBM, ReweightedFeatures, plots
from nadekit._errors import InputError


def small_nade(**options):
    return NADE(**{"n_hidden": 8, "direct": False, "max_epochs": 8, "random_state": 0} | options)


@parametrize_with_checks([ReweightedFeatures(small_nade(max_epochs=1))])
@pytest.mark.filterwarnings("ignore::nadekit._errors.DataWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options", [{"eps_upper": [0.3, 0.6]}, {"scheme": "exact", "tau": [0.5, 1]}]
)
def test_one_nade_serves_a_grid_that_includes_no_reweighting(bits, options, monkeypatch):
    fits, fit = [], NADE.fit
    monkeypatch.setattr(NADE, "fit", lambda *args, **more: fits.append(1) or fit(*args, **more))
    model = ReweightedFeatures(small_nade(), **options).fit(*bits)
    assert len(fits) == 1
    assert [bool(it["settings"]) for it in model.selection_] == [False, True, True]
    errors = [it["validation_error"] for it in model.selection_]
    assert model.settings_ == model.selection_[np.argmin(errors)]["settings"]


def test_no_reweighting_wins_a_tie_on_the_validation_rows(bits):
    (X, y), nade = bits, FrozenEstimator(small_nade().fit(bits[0]))
    equal = {"eps_upper": [2], "eps_lower": 2, "tau_upper": 0.5, "tau_lower": 0.5}
    model = ReweightedFeatures(nade, **equal).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    assert model.settings_ == {}
    np.testing.assert_allclose(model.transform(X), nade.transform(X), atol=1e-5)
    # The errors are those of the validation labels.
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=(y[300:] + 1) % 3)
    assert model.selection_[0]["validation_error"] > 0.5


def test_it_is_a_pipeline_step_for_mixed_tables(parcels):
    frame = parcels[0]
    step = ReweightedFeatures(small_nade(n_hidden=32)).set_output(transform="polars")
    pipeline = make_pipeline(step, LogisticRegression()).fit(frame, frame["route"] == "sea")
    assert pipeline.score(frame, frame["route"] == "sea") > 0.9
    assert step.transform(frame).to_numpy().min() > 0  # Sigmoids, not a table's usual ReLU.
    assert step.transform(frame[:3]).columns == list(step.get_feature_names_out())


@pytest.mark.parametrize("frozen", [False, True])
def test_saving(bits, frozen, tmp_path):
    nade = FrozenEstimator(small_nade().fit(bits[0])) if frozen else small_nade()
    model = ReweightedFeatures(nade, scheme="input", tau=0.7).fit(bits[0])
    model.save(tmp_path / "model")
    copy = nadekit.load(tmp_path / "model")
    np.testing.assert_array_equal(copy.transform(bits[0]), model.transform(bits[0]))
    np.testing.assert_array_equal(copy.fit_transform(bits[0]), model.transform(bits[0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nade": RBM()}, "must be a NADE"),
        ({"nade": small_nade(order="any")}, "order='natural'"),
        ({"nade": small_nade(n_hidden=0)}, "no hidden units"),
        ({"scheme": "rows"}, "scheme must be"),
        ({"tau_upper": 0.2}, "Swap them"),
        ({"eps_lower": 0}, "eps_lower must be"),
        ({"eps_lower": []}, "empty list"),
        ({"scheme": "input", "tau": 2}, "tau must be"),
        ({"eps_upper": [0.5, 0.6]}, "y is None"),
    ],
)
def test_bad_settings_are_explained(bits, options, message):
    with pytest.raises(InputError, match=message):
        ReweightedFeatures(**{"nade": small_nade()} | options).fit(bits[0])


@pytest.mark.filterwarnings("ignore::nadekit._errors.DataWarning")
@pytest.mark.parametrize("scheme", ["input", "exact"])
def test_the_per_input_schemes_need_complete_bits(bits, parcels, scheme):
    model = ReweightedFeatures(small_nade(max_epochs=1), scheme=scheme)
    with pytest.raises(InputError, match="complete binary data"):
        model.fit(parcels[0])
    with pytest.raises(InputError, match="no blanks"):
        model.fit(bits[0]).transform(np.where(np.eye(21), np.nan, 0))


def test_plots_show_the_numbers_they_are_given(bits):
    first, second, third = Figure().subplots(3)
    features = np.array([[0.0, 0.5], [0.0, 1.0]])
    assert plots.mean_activations(features, ax=first) is first
    assert list(first.patches[0].get_data().values) == [0, 0.75]
    counts = plots.activation_counts({"a": features}, ax=second).patches[0].get_data().values
    assert list(counts[[0, 50, 99]]) == [2, 1, 1]
    nade = small_nade().fit(bits[0])
    strongest = max(nade.components_, key=np.linalg.norm)
    shown = plots.filters(nade, n=1, shape=(3, 7), ax=third).images[0].get_array()
    np.testing.assert_allclose(shown.ravel(), strongest / abs(strongest).max())
    with pytest.raises(InputError, match="fitted"):
        plots.filters(NADE())
    with pytest.raises(InputError, match="transform"):
        plots.mean_activations([1, 2])
