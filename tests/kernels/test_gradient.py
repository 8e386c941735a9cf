"""The gradient kernel against finite differences of the twin, and the update against formulas."""

import numpy as np
import pytest
from networks import (
    FAST_OPTIONS,
    OPTIONS,
    SOME_OPTIONS,
    mixed_frame,
    option_id,
    pruned_chain,
    random_chain,
    reference_terms,
    timed_frame,
)

from nadekit._networks.objective import Likelihood
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty, segment_table


def assert_gradient(chain, rows, n_threads=1, first=0):
    """Along random directions in each array; one wrong entry would show in every one."""
    rng = np.random.default_rng(0)
    rows = rows.weighted(rng.random(len(rows)))
    found = chain.network.weights(chain.network.gradient(chain.order, rows, n_threads, first))
    weights = {name: array.astype(float) for name, array in chain.network.weights().items()}

    def loss(name, shift):
        terms = reference_terms(chain, *rows.take(), weights | {name: weights[name] + shift})
        return -(terms[:, chain.order[first:]].sum(axis=1) * rows.weights).mean()

    for name, gradient in found.items():
        for direction in rng.normal(size=(2, *gradient.shape)):
            expected = (loss(name, 1e-7 * direction) - loss(name, -1e-7 * direction)) / 2e-7
            tolerance = 2e-4 * float(np.linalg.norm(gradient)) + 1e-6
            assert (gradient * direction).sum() == pytest.approx(expected, abs=tolerance), name


@pytest.mark.parametrize("options", OPTIONS, ids=option_id)
def test_binary_gradient(options):
    X = np.random.default_rng(0).random((21, 9)) < 0.4
    assert_gradient(*random_chain(X, n_hidden=67, **options))


@pytest.mark.parametrize("options", SOME_OPTIONS, ids=option_id)
def test_gradient_of_every_head(options):
    assert_gradient(*random_chain(mixed_frame(), size=0.3, **options))


def test_gradient_of_tied_gaussians():
    assert_gradient(*random_chain(mixed_frame(), size=0.3, tied=True, ties_numbers=True, n_knots=2))


@pytest.mark.parametrize("options", SOME_OPTIONS, ids=option_id)
def test_scores_and_gradient_of_a_pruned_graph(options):
    X = np.random.default_rng(0).random((21, 9)) < 0.4
    chain, rows = pruned_chain(X, n_hidden=67, **options)
    truth = reference_terms(chain, *rows.take())
    np.testing.assert_allclose(chain.score(*rows.take(), itemise=True), truth, rtol=1e-4, atol=1e-5)
    later = chain.score(*rows.take(), first_position=3)
    np.testing.assert_allclose(later, truth[:, chain.order[3:]].sum(axis=1), rtol=1e-4)
    # The optimiser's mask, and not the gradient, keeps pruned direct weights at zero.
    assert_gradient(*pruned_chain(X, n_hidden=67, **options | {"direct": False}), n_threads=2)


@pytest.mark.parametrize("numbers", ["grid", "mixture"])
@pytest.mark.parametrize(("n_layers", "n_hidden"), [(1, 5), (2, 5), (3, 70)])
@pytest.mark.parametrize("options", [SOME_OPTIONS[it] for it in (0, 1, 4, 5)], ids=option_id)
def test_scores_and_gradients_of_grids_and_further_layers(options, n_layers, n_hidden, numbers):
    sizes = {"size": 0.3, "n_layers": n_layers, "n_hidden": n_hidden}
    chain, rows = random_chain(timed_frame(), numbers=numbers, **sizes, **options)
    rows.codes[::7, 1:5] = -1
    rows.values[::7, :3] = np.nan
    truth = reference_terms(chain, *rows.take())
    for count in (1, 6, len(rows)):
        found = chain.score(*rows.take(slice(count)), itemise=True)
        np.testing.assert_allclose(found, truth[:count], rtol=2e-4, atol=2e-5)
    later = chain.score(*rows.take(), first_position=3)
    np.testing.assert_allclose(later, truth[:, chain.order[3:]].sum(axis=1), rtol=1e-4)
    assert_gradient(chain, rows, n_threads=2)
    if n_layers > 1:
        assert_gradient(chain, rows, first=3)
    np.testing.assert_array_equal(*(chain.network.gradient(chain.order, rows, it) for it in (1, 3)))


@pytest.mark.parametrize("n_hidden", [0, 130])
def test_gradient_over_several_passes_tiles_and_threads(n_hidden):
    X = np.random.default_rng(0).random((300, 70)) < 0.2
    chain, rows = random_chain(X, n_hidden=n_hidden, size=0.2, direct=True)
    assert_gradient(chain, rows, n_threads=2)
    np.testing.assert_array_equal(
        chain.network.gradient(chain.order, rows, 1), chain.network.gradient(chain.order, rows, 2)
    )


def test_unobserved_cells_add_neither_input_nor_loss():
    chain, rows = random_chain(mixed_frame(), size=0.3, sees_zeros=True, direct=True)
    hidden = np.random.default_rng(0).random(rows.codes.shape) < 0.3
    rows.codes[hidden] = -1
    rows.values[hidden[:, [column.is_numeric for column in chain.network.variables]]] = np.nan
    assert_gradient(chain, rows)


def test_padding_units_get_no_gradient():
    chain, rows = random_chain(np.eye(5), n_hidden=3)
    gradient, network = chain.network.gradient(chain.order, rows), chain.network
    rebuilt = np.zeros_like(gradient)
    network.set_weights(rebuilt, **network.weights(gradient))
    np.testing.assert_array_equal(rebuilt, gradient)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_update_matches_the_formulas(solver):
    rng = np.random.default_rng(0)
    w, penalty = rng.normal(0, 0.3, 32), Penalty(decay=0.1, l1=0.4, l2=0.2, fade=3)
    optimizer = Optimizer(
        w,
        segment_table([(0, 32, penalty)]),
        solver=solver,
        learning_rate=0.1,
        decrease_constant=0.5,
    )
    m, v, mean = 0.0, 0.0, w
    for t in range(1, 8):
        optimizer.gradient[:] = g = rng.normal(size=32)
        optimizer.step()
        g, rate = g + penalty.l2 * w, 0.1 / (1 + 0.5 * (t - 1))
        stride = rate
        if solver == "adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            g, stride = m / (1 - 0.9**t), rate / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        w = w * (1 - rate * penalty.decay) - stride * g
        w = np.sign(w) * np.maximum(np.abs(w) - stride * penalty.l1 / (1 + 3 * np.abs(w)), 0)
        mean = mean + (w - mean) * 9 / (t + 8) if solver == "adam" else w
    assert (w == 0).any()
    np.testing.assert_allclose(optimizer.parameters, w, atol=1e-5)
    np.testing.assert_allclose(optimizer.result, mean, atol=1e-5)
    assert not optimizer.gradient.any()


@pytest.mark.parametrize("weight", [-35, 35, -150, 150, -400, 400])
def test_gradient_where_a_sum_nears_or_leaves_the_range_of_products(weight):
    X = np.random.default_rng(0).random((600, 9)) < 0.4
    chain, rows = random_chain(X, n_hidden=3, direct=True)
    # Only one row, in the second of three passes, goes out to 3 * weight and back.
    rows.codes[:, chain.order[:3]] = 0
    rows.codes[300, chain.order[:6]] = 1
    rows.codes[np.arange(600) != 300, chain.order[3:6, None]] = 0
    W = chain.network.weights()["W"]
    W[chain.order[:6], 0] = np.repeat([weight, -weight], 3)
    chain.network.set_weights(W=W)
    assert_gradient(chain, rows, n_threads=2)


@pytest.mark.parametrize("options", FAST_OPTIONS, ids=option_id)
@pytest.mark.parametrize("batch_size", [16, 100, 300])
def test_the_binary_kernel_takes_the_general_ones_steps(options, batch_size, monkeypatch):
    X = np.random.default_rng(0).random((650, 70)) < 0.3

    def fitted(n_threads):
        chain, rows = random_chain(X, n_hidden=70, size=0.2, **options)
        network, penalty = chain.network, Penalty()
        segments = network.segments(penalty, penalty)
        optimizer = Optimizer(network.parameters, segments, solver="sgd", learning_rate=0.1)
        objective = Likelihood(network, chain.order[None], rows, rows, None, n_threads)
        loss = objective.train_steps(np.arange(len(X)), batch_size, optimizer)
        return np.append(optimizer.parameters, loss)

    fast = fitted(1)
    np.testing.assert_array_equal(fitted(2), fast)
    monkeypatch.setattr("nadekit._kernels.train.supports_binary_kernels", lambda net: False)
    general = fitted(1)
    assert (fast != general).any()
    np.testing.assert_allclose(fast, general, rtol=1e-5, atol=1e-6)
