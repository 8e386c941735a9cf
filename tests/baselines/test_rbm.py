"""The RBMs against float64 sums over every hidden state."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.datasets import load_digits

import nadekit
from nadekit import RBM, MultinomialRBM, RBForest
from nadekit._baselines.rbm.exact import Enumeration
from nadekit._baselines.rbm.machine import Layer, Machine, as_columns, new_stream
from nadekit._baselines.rbm.partition import Annealing, anneal, estimate_partition
from nadekit._errors import EstimateWarning, InputError
from nadekit._format.container import read_model, write_model
from nadekit._kernels.boltzmann import BINARY, SOFTMAX, TREE

LAYERS = [Layer(BINARY, 5), Layer(SOFTMAX, 3, 3), Layer(SOFTMAX, 1, 5), Layer(TREE, 2, 7)]
DIGITS = (load_digits().data > 7).astype(np.uint8)


def every_vector(size):
    return np.array(list(itertools.product((0, 1), repeat=size)), float)


def obeys_tree_rule(units):
    """A unit that is on forces its right subtree off, and one that is off its left subtree."""

    def subtree(node):
        return [node, *subtree(2 * node), *subtree(2 * node + 1)] if node <= len(units) else []

    return not any(
        units[other - 1]
        for node, on in enumerate(units, 1)
        for other in subtree(2 * node + int(on))
    )


def allowed_states(layer):
    rule = {BINARY: lambda _: True, SOFTMAX: lambda units: units.sum() == 1, TREE: obeys_tree_rule}
    group = list(filter(rule[layer.kind], every_vector(layer.size)))
    return np.array([np.concatenate(it) for it in itertools.product(group, repeat=layer.n_groups)])


def random_machine(layer, n_columns, spread=1.0):
    rng = np.random.default_rng(0)
    shapes = [(layer.n_units, n_columns), n_columns, layer.n_units]
    return Machine(layer, *(rng.normal(0, spread, shape).astype(np.float32) for shape in shapes))


def hidden_log_weights(machine, states):
    drive = states @ machine.weights + machine.visible_bias
    return states @ machine.hidden_bias + np.logaddexp(0, drive).sum(axis=1)


def assert_drawn_from(draws, states, probabilities):
    keys = 2.0 ** np.arange(states.shape[1])
    counts = ((draws @ keys)[:, None] == states @ keys).sum(axis=0)
    assert counts.sum() == len(draws)
    tails = stats.binom(len(draws), probabilities)
    assert np.minimum(tails.cdf(counts), tails.sf(counts - 1)).min() > 1e-3 / len(states)


@pytest.mark.parametrize("spread", [1.0, 30.0])
@pytest.mark.parametrize("layer", LAYERS)
def test_inference_matches_the_sum_over_states(layer, spread):
    machine, states, rows = random_machine(layer, 5, spread), allowed_states(layer), every_vector(5)
    assert len(states) == layer.n_states
    logits = (rows @ machine.weights.T + machine.hidden_bias) @ states.T
    means = machine.hidden_given(as_columns(rows)).T
    np.testing.assert_allclose(means, softmax(logits, axis=1) @ states, atol=1e-4)
    expected = rows @ machine.visible_bias + logsumexp(logits, axis=1)
    np.testing.assert_allclose(machine.log_weight(rows), expected, atol=2e-5 * spread)


@pytest.mark.parametrize("layer", LAYERS)
def test_hidden_draws_follow_the_posterior(layer):
    machine, states = random_machine(layer, 3, 0.6), allowed_states(layer)
    draws = machine.hidden_given(
        np.ones((3, 32_000), np.float32), new_stream(np.random.default_rng(0))
    )
    posterior = softmax(states @ (machine.weights.sum(axis=1) + machine.hidden_bias))
    assert_drawn_from(draws.T, states, posterior)


@pytest.mark.parametrize("layer", LAYERS)
def test_gibbs_chains_reach_the_distribution(layer):
    machine, rows = random_machine(layer, 4, 0.6), every_vector(4)
    start, stream = np.zeros((4, 16_000), np.float32), new_stream(np.random.default_rng(0))
    assert_drawn_from(machine.gibbs(start, 20, stream).T, rows, softmax(machine.log_weight(rows)))


# At 40 a full pass of columns would overflow float64, and at 400 a single column would.
@pytest.mark.parametrize("spread", [1.0, 40.0, 400.0])
@pytest.mark.parametrize("layer", [*LAYERS, Layer(BINARY, 1), Layer(SOFTMAX, 3, 17)])
def test_enumeration_is_exact_for_weights_of_any_size(layer, spread):
    machine = random_machine(layer, 21, spread)
    states = np.array(
        [np.concatenate(it) for it in itertools.product(layer.patterns(), repeat=layer.n_groups)]
    )
    arrays = (machine.weights, machine.hidden_bias, machine.visible_bias)
    found = Enumeration(layer.patterns(), *(it.astype(float) for it in arrays), n_threads=2)
    expected = logsumexp(hidden_log_weights(machine, states))
    assert found.log_partition == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("layer", LAYERS)
def test_annealing_agrees_with_the_sum_over_states(layer):
    machine = random_machine(layer, 12)
    annealing = Annealing(np.full(12, -1, np.float32), 100, 300, seed=0)
    estimate = estimate_partition(machine, annealing)
    expected = logsumexp(hidden_log_weights(machine, allowed_states(layer)))
    assert estimate.value == pytest.approx(expected, abs=0.1)
    assert estimate.low < estimate.value < estimate.high < estimate.low + 0.3


def test_ais_is_within_a_tenth_of_a_nat_on_a_trained_rbm_of_20_units():
    model = RBM(n_hidden=20, max_epochs=15, learning_rate=0.02, n_temperatures=3000, random_state=0)
    assert model.fit(DIGITS).score(DIGITS) > -21  # Independent pixels score -25.1.
    exact, estimate = model.log_partition(), model.log_partition(ais=True)
    assert exact.low == exact.high
    assert estimate.low < estimate.high
    assert estimate.value == pytest.approx(exact.value, abs=0.1)


def test_an_estimate_is_always_labelled(tmp_path):
    model = RBM(n_hidden=40, max_epochs=2, n_temperatures=30, random_state=0).fit(DIGITS[:200])
    model.save(tmp_path / "before.nade")
    with pytest.warns(EstimateWarning, match="95% interval"):
        scores = model.score_samples(DIGITS[:5])
    model.save(tmp_path / "after.nade")
    for each in (model, *(nadekit.load(tmp_path / f"{it}.nade") for it in ("before", "after"))):
        assert not each.score_is_exact_
        assert set(each.history_[0]) == {"epoch", "seconds", "validation_pseudo_nll"}
        with pytest.warns(EstimateWarning):
            np.testing.assert_array_equal(each.score_samples(DIGITS[:5]), scores)
        with pytest.warns(EstimateWarning, match="approximate"):
            assert each.sample(3).shape == (3, 64)


def test_annealed_samples_approach_the_distribution():
    machine, rows = random_machine(LAYERS[0], 4, 0.6), every_vector(4)
    plan = Annealing(np.zeros(4, np.float32), 2, 100, seed=0)
    draws, _ = anneal(machine, plan, 8000, np.random.default_rng(0))
    assert_drawn_from(draws, rows, softmax(machine.log_weight(rows)))


def test_a_forest_of_one_level_is_an_rbm():
    settings = {"max_epochs": 1, "random_state": 0}
    forest = RBForest(n_trees=6, n_levels=1, **settings).fit(DIGITS[:100])
    plain = RBM(n_hidden=6, **settings).fit(DIGITS[:100])
    np.testing.assert_allclose(forest.score_samples(DIGITS), plain.score_samples(DIGITS), atol=1e-3)


def test_features_and_gibbs_steps():
    model = RBM(n_hidden=7, max_epochs=3, random_state=0).fit(DIGITS[:300])
    expected = expit(DIGITS @ model.components_.T + model.intercept_hidden_)
    np.testing.assert_allclose(model.transform(DIGITS), expected, atol=1e-5)
    assert list(model.get_feature_names_out()[:2]) == ["rbm0", "rbm1"]
    np.testing.assert_array_equal(model.gibbs(DIGITS[:5], 0), DIGITS[:5])
    moved = model.gibbs(DIGITS[:300], 5, random_state=0)
    assert (moved != DIGITS[:300]).any()
    np.testing.assert_allclose(moved.mean(axis=0), DIGITS[:300].mean(axis=0), atol=0.15)


def test_mean_field_follows_equation_5_and_its_first_step_is_nade(tmp_path):
    rows = DIGITS[:200, 26:34]
    model = RBM(n_hidden=5, learning_rate=0.1, max_epochs=10, random_state=0).fit(rows)
    W, b, c = model.components_, model.intercept_visible_, model.intercept_hidden_
    expected = np.empty((3, 8))
    for row, i in np.ndindex(expected.shape):
        mu = np.zeros(8 - i)
        for _ in range(4):
            tau = expit(c + W[:, i:] @ mu + W[:, :i] @ rows[row, :i])
            mu = expit(b[i:] + W[:, i:].T @ tau)
        expected[row, i] = mu[0]
    np.testing.assert_allclose(model.mean_field(rows[:3], 4), expected, atol=1e-5)

    model.to_nade().save(tmp_path / "tied.nade")
    nade = nadekit.load(tmp_path / "tied.nade")
    first_step = stats.bernoulli(model.mean_field(rows, 1)).logpmf(rows)
    np.testing.assert_allclose(nade.score_columns(rows), first_step, atol=1e-4)
    assert nade.n_parameters_ == model.n_parameters_
    assert nade.partial_fit(rows).score(rows) > first_step.sum(axis=1).mean()


@pytest.mark.parametrize(
    "damage", [{"layer": [TREE, 1, 6]}, {"layer": [SOFTMAX, 9, 3]}, {"c": np.ones(2)}]
)
def test_a_file_with_the_wrong_shapes_is_refused(tmp_path, damage):
    path = tmp_path / "model.nade"
    MultinomialRBM(n_groups=2, group_size=3, max_epochs=1).fit(DIGITS[:30]).save(path)
    tree = read_model(path)
    write_model(path, tree | {"state": tree["state"] | damage})
    with pytest.raises(InputError, match="damaged"):
        nadekit.load(path)
