"""The ensemble is one exact distribution, and its search finds what validation rows reward."""

import itertools
from dataclasses import replace

import joblib
import numpy as np
import pytest
from networks import assert_frequencies, every_row, mixed_frame
from scipy.ndimage import gaussian_filter

import nadekit
from nadekit import NADE, NADEEnsemble
from nadekit._data.memory import TableSource
from nadekit._errors import InputError
from nadekit._estimators import ensemble, internal
from nadekit._fitting.config import resolve
from nadekit._fitting.ensemble.members import Data, Deadline, Member, Plan, _is_hopeless, fit_member
from nadekit._fitting.ensemble.search import Search
from nadekit._fitting.ensemble.weights import best_mixture
from nadekit._fitting.orders import period_of, scan
from nadekit._rows import Rows
from nadekit._training.checkpoint import Checkpoint

_rng = np.random.default_rng(0)
X = (_rng.random((900, 1)) < 0.4) ^ (_rng.random((900, 6)) < 0.15)
QUICK = {"effort": 0.002, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return NADEEnsemble(**QUICK).fit(X[:600], X_val=X[600:])


def test_it_is_a_mixture_of_whole_rows(model):
    probabilities = np.exp(model.score_samples(every_row(6)))
    assert len(model.weights_) > 1
    assert model.weights_.sum() == pytest.approx(1)
    assert probabilities.sum() == pytest.approx(1, abs=1e-6)
    drawn = model.sample(50_000, random_state=0) @ (32 >> np.arange(6))
    assert_frequencies(np.bincount(drawn, minlength=64), probabilities)
    np.testing.assert_allclose(model.score_columns(X).sum(axis=1), model.score_samples(X))
    assert -model.score(X[600:]) == pytest.approx(model.history_[-1]["validation_nll"])


def test_it_answers_queries(model):
    probabilities = np.exp(model.score_samples(every_row(6))).reshape((2,) * 6)
    shares = probabilities[:, :, 1, :, :, 0].sum(axis=(1, 2, 3))
    rows = model.sample(20_000, given={2: 1, 5: 0}, random_state=0)
    assert_frequencies(np.bincount(rows[:, 0]), shares / shares.sum())
    pair = probabilities[1, 1, :, 1, 1, 1]
    assert np.exp(model.score_cells([[1] * 6])[0, 2]) == pytest.approx(pair[1] / pair.sum())
    assert model.impute([[1, 1, np.nan, 1, 1, 1]]).tolist() == [[1] * 6]


def test_one_file_holds_it(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = nadekit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    np.testing.assert_array_equal(loaded.weights_, model.weights_)
    assert loaded.transform(X).shape == (900, len(model.get_feature_names_out()))
    assert loaded.transform(X).shape[1] >= 128 * len(model.weights_)


@pytest.mark.parametrize(("backend", "n_jobs"), [("threading", 1), ("loky", 2)])
def test_the_back_end_changes_nothing(model, backend, n_jobs):
    with joblib.parallel_config(backend):
        other = NADEEnsemble(**QUICK, n_jobs=n_jobs).fit(X[:600], X_val=X[600:])
    np.testing.assert_array_equal(other.score_samples(X), model.score_samples(X))


@pytest.mark.parametrize("order", ["auto", "fixed"])
@pytest.mark.filterwarnings("ignore::nadekit._errors.EstimateWarning")
def test_tables(order):
    frame = mixed_frame()
    fitted = NADEEnsemble(effort=1e-4, order=order, missing="unobserved", random_state=0).fit(frame)
    assert fitted.sample(5, given={"label": "a"}).schema == frame.schema
    for filled in (fitted.impute(frame[:30]), *fitted.impute(frame[:30], n_draws=1)):
        assert filled.null_count().sum_horizontal().item() == 0
        assert np.isfinite(fitted.score_samples(filled)).all()


def test_a_time_cap_leaves_a_model():
    fitted = NADEEnsemble(max_time=1e-9).fit(X)
    assert len(fitted.history_) == 1
    assert np.exp(fitted.score_samples(every_row(6))).sum() == pytest.approx(1, abs=1e-6)


def test_ctrl_c_keeps_the_members_so_far(monkeypatch):
    fit_member, calls = ensemble.fit_member, itertools.count()

    def interrupted(*arguments, **options):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return fit_member(*arguments, **options)

    monkeypatch.setattr(ensemble, "fit_member", interrupted)
    fitted = NADEEnsemble(n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(X)
    assert fitted.score(X) > -3.5


@pytest.mark.parametrize(
    "setting", [{"effort": 0}, {"max_time": -1}, {"order": "natural"}], ids=str
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        NADEEnsemble(**setting).fit(X)


def test_a_resumed_fit_ends_as_an_unbroken_one(model, monkeypatch, tmp_path):
    fit_member, fitted = ensemble.fit_member, []

    def fit(stop_at):
        def counted(plan, *arguments, **options):
            if len(fitted) == stop_at:
                raise KeyboardInterrupt
            fitted.append(plan)
            return fit_member(plan, *arguments, **options)

        monkeypatch.setattr(ensemble, "fit_member", counted)
        other = NADEEnsemble(**QUICK, n_jobs=1)
        source = TableSource("NADEEnsemble", X[:600], X_val=X[600:])
        internal.fit_source(other, source, checkpoint=Checkpoint(tmp_path / "checkpoint"))
        return other

    with pytest.raises(KeyboardInterrupt):
        fit(stop_at=2)
    np.testing.assert_array_equal(fit(stop_at=None).score_samples(X), model.score_samples(X))
    assert len(set(fitted)) == len(fitted) > 2


def pretend(plan, scores, work=1.0):
    history = [{"validation_nll": -np.mean(scores)}]
    return Member(plan, None, np.zeros((1, 1)), np.array(scores), history, work)


@pytest.fixture(scope="module")
def start():
    return resolve(NADE(max_epochs=1), NADE(max_epochs=1).fit(X)._schema, len(X))


def searched(start, member_of, *, effort=1.0, n_cells=1):
    """The pool of a search whose fits are made up, on 500 validation rows."""

    def fit(plans, to_beat):
        return [member_of(plan) for plan in plans]

    search = Search(fit, lambda *_: None, effort, n_cells, np.ones(500), np.random.default_rng(0))
    search.run(start, ["natural", "random", "any"])
    return search.pool


def noise(plan):
    """Scores that differ with the order, so that mixing pays."""
    return np.random.default_rng(plan.seed).normal(size=500)


def test_the_search_follows_the_validation_loss(start):
    def member_of(plan):
        loss = abs(np.log(plan.config.hidden.l1 / start.hidden.l1 / 15)) + (plan.order != "random")
        return pretend(plan, noise(plan) - loss)

    last = searched(start, member_of)[-1].plan
    assert last.order == "random"
    assert last.config.hidden.l1 == pytest.approx(start.hidden.l1 * 2.5**3)


def test_of_equal_recipes_the_cheaper_wins(start):
    def member_of(plan):
        return pretend(plan, noise(plan), 1 + plan.config.architecture.direct)

    assert start.architecture.direct
    pool = searched(start, member_of)
    assert sum(member.plan.config.architecture.direct for member in pool) < len(pool) / 2


@pytest.mark.parametrize(
    ("work", "effort", "n_cells", "n_fits"),
    [(20, 1, 1, 6), (20, 0.5, 1, 3), (1000, 1, 1, 4), (1000, 1, 3.4e8, 10)],
)
def test_the_work_is_bounded(start, work, effort, n_cells, n_fits):
    pool = searched(start, lambda it: pretend(it, noise(it), work), effort=effort, n_cells=n_cells)
    assert len(pool) == n_fits


def test_no_further_member_may_take_the_whole_budget(start):
    pool = searched(start, lambda it: pretend(it, noise(it)))
    (plan, *_) = (member.plan for member in pool if member.plan.order == "any")
    assert plan.most_work == pytest.approx(130 / 3)
    model = NADE()
    rows = model._initialise(X, None, np.random.default_rng(0))
    data, options = Data.of(model._schema, rows, rows), {"to_beat": [], "n_threads": 1}
    plan = replace(plan, most_work=1e-9)
    assert len(fit_member(plan, data, deadline=Deadline(np.inf), **options).history) == 1


def test_large_data_is_tuned_too(start):
    pool = searched(start, lambda it: pretend(it, noise(it), 60), n_cells=4e7)
    assert len({member.plan.config for member in pool}) > 2


def test_it_stops_when_members_add_nothing(start):
    alike = searched(start, lambda plan: pretend(plan, np.zeros(500)))
    varied = searched(start, lambda plan: pretend(plan, 3 * noise(plan)))
    assert len(alike) + 10 < len(varied)


@pytest.mark.parametrize("width", [5, 12])
def test_an_image_s_width_is_found(width):
    field = gaussian_filter(np.random.default_rng(0).normal(size=(400, 9, width)), (0, 1, 1))
    assert period_of(Rows.of((field > 0).reshape(400, -1).astype(np.uint8))) == width


@pytest.mark.parametrize("across", [False, True])
def test_scans_are_the_rasters_of_an_image(across):
    image, rng = np.arange(12).reshape(3, 4), np.random.default_rng(0)
    flips = [image[::down, ::right] for down in (1, -1) for right in (1, -1)]
    rasters = [flip.ravel("F" if across else "C") for flip in flips]
    expected = {tuple(np.roll(raster, by)) for raster in rasters for by in range(12)}
    assert {tuple(scan(12, 4, rng, across=across)) for _ in range(600)} == expected
    assert sorted(scan(11, 4, rng, across=across)) == list(range(11))


def test_weights_are_those_of_the_best_mixture():
    # Two members each explain their own rows, 3 to 1, and a third explains none.
    scores = np.where(np.arange(3)[:, None] == np.repeat([0, 1], [3000, 1000]), 0.0, -30.0)
    pool = [pretend(Plan(None, "natural", 0), row) for row in scores]
    members, weights, _ = best_mixture(pool, np.ones(4000))
    assert members == pool[:2]
    np.testing.assert_allclose(weights, [0.75, 0.25], atol=1e-3)


def test_many_weak_fits_do_not_dilute_the_good_ones():
    rows = np.random.default_rng(0).normal(size=(23, 200))
    pool = [pretend(None, 0.1 * row - 0.1 * (index >= 3)) for index, row in enumerate(rows)]
    assert set(best_mixture(pool, np.ones(200)).members) <= set(pool[:3])


def test_only_a_trial_without_hope_is_stopped():
    def curve(floor, pace, length):
        return [{"validation_nll": floor + pace**epoch} for epoch in range(length)]

    to_beat = curve(10, 0.5, 12)
    assert _is_hopeless(curve(11, 0.5, 8), to_beat)
    assert not _is_hopeless(curve(9.5, 0.9, 8), to_beat)
