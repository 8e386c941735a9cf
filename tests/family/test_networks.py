"""The networks in PyTorch against plain float64 loops, finite differences and enumeration."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, log_expit

from nadekit._networks.autograd.conv import OrderlessConvNetwork, RasterNetwork
from nadekit._networks.autograd.iterative import IterativeNetwork
from nadekit._networks.autograd.objective import AutogradLikelihood
from nadekit._rows import UNOBSERVED, Rows, Variable

pytest.importorskip("torch")

KINDS = ("iterative", "raster", "orderless")


def network_of(kind, height, width):
    """With large random weights, so that every one of them matters."""
    variables = [Variable(2)] * (height * width)
    if kind == "iterative":
        network = IterativeNetwork(variables, n_steps=3, n_hidden=5, n_layers=2, n_inputs=2)
    else:
        sizes = {"height": height, "width": width, "n_channels": 3, "n_layers": 4, "n_hidden": 2}
        network = (RasterNetwork if kind == "raster" else OrderlessConvNetwork)(variables, **sizes)
    rng = np.random.default_rng(0)
    for view in network.layout.views(network.parameters).values():
        view[:] = rng.normal(0, 0.5 if kind == "iterative" else 0.25, view.shape)
    network.layout.views(network.parameters)["c"][:] += 0.5  # Keeps the hidden units on.
    return network


def order_of(network):
    count = len(network.variables)
    return np.random.default_rng(1).permutation(count) if network.any_order else np.arange(count)


def iterative_logits(network, w, bits, known):
    v = np.where(known, bits, w["mean"])
    for _ in range(network.sizes["n_steps"]):
        h = np.maximum(w["c"] + (v - w["mean"]) @ w["W"] + (known - 0.5) @ w["R"], 0)
        for M, m in zip(w["M"], w["m"], strict=True):
            h = np.maximum(m + h @ M, 0)
        z = w["b"] + w["V"] @ h
        v = np.where(known, bits, expit(z))
    return z


def convolved(image, taps, reach, dilation):
    offsets = itertools.product(range(-reach, reach + 1), repeat=2)
    (height, width, _), margin = image.shape, reach * dilation
    padded = np.pad(image, [(margin, margin), (margin, margin), (0, 0)])
    return sum(
        padded[margin + dy * dilation :, margin + dx * dilation :][:height, :width] @ tap.T
        for tap, (dy, dx) in zip(taps.swapaxes(0, 1), offsets, strict=False)
    )


def conv_logits(network, w, bits, known):
    inputs = np.array([known * bits, known * (1 - bits)])[: len(w["W"])]
    whole = np.maximum(w["c"] + np.einsum("id,idh->h", inputs, w["W"]), 0) @ w["U"]
    shape = (*network.image_shape, -1)
    h = w["p"].reshape(shape) + whole + convolved(inputs.T.reshape(shape), w["A"], 3, 1)
    for K, k, dilation in zip(w["K"], w["k"], itertools.cycle([1, 2, 4])):
        value, gate = np.split(k + convolved(h, K, 1, dilation), 2, axis=2)
        h = h + value * expit(gate)
    return w["b"] + (np.maximum(h, 0) @ w["V"]).ravel()


def raster_logit(network, w, bits, index):
    """Each pixel's state has the hidden layer of the pixels before it."""
    shape = (*network.image_shape, -1)
    sums = np.array([bits[:at] @ w["W"][0, :at] for at in range(len(bits))])
    earlier = bits * (np.arange(len(bits)) < index)
    h = (w["p"] + np.maximum(w["c"] + sums, 0) @ w["U"]).reshape(shape)
    h = h + convolved(earlier.reshape(shape), w["A"], 3, 1)
    for K, k, dilation in zip(w["K"], w["k"], itertools.cycle([1, 2, 4])):
        value, gate = np.split(k + convolved(h, K, 1, dilation), 2, axis=2)
        h = h + value * expit(gate)
    return w["b"][index] + (np.maximum(h, 0) @ w["V"]).ravel()[index]


def reference_terms(network, order, row, parameters=None):
    flat = network.parameters if parameters is None else parameters
    w, known = network.layout.views(flat.astype(float)), np.zeros(len(row), bool)
    terms, bits = np.zeros(len(row)), (row == 1).astype(float)
    for index in order[row[order] != UNOBSERVED]:
        if isinstance(network, RasterNetwork):
            z = raster_logit(network, w, bits, index)
        else:
            logits = iterative_logits if isinstance(network, IterativeNetwork) else conv_logits
            z = logits(network, w, bits, known)[index]
        terms[index], known[index] = log_expit(z if row[index] else -z), True
    return terms


def random_codes(n_rows, n_columns, choices=(0, 1)):
    return np.random.default_rng(2).choice(choices, (n_rows, n_columns)).astype(np.int16)


def no_values(codes):
    return np.empty((len(codes), 0))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("choices", [(0, 1), (0, 0, 1, 1, UNOBSERVED)], ids=["whole", "partial"])
def test_terms_match_the_reference(kind, choices):
    network = network_of(kind, 6, 9)
    order, codes = order_of(network), random_codes(3, 54, choices)
    expected = np.array([reference_terms(network, order, row) for row in codes])
    terms = network.log_prob(order, codes, no_values(codes), itemise=True)
    np.testing.assert_allclose(terms, expected, rtol=1e-4, atol=1e-4)
    later = network.log_prob(order, codes, no_values(codes), first_position=20)
    np.testing.assert_allclose(later, expected[:, order[20:]].sum(axis=1), rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_drawing_uses_the_conditionals_that_scoring_does(kind):
    """An importance weight is the product of the observed cells' conditionals."""
    network = network_of(kind, 6, 9)
    order, given = order_of(network), random_codes(5, 54, (0, 1, UNOBSERVED))
    codes, seeds = given.copy(), np.arange(5, dtype=np.uint64)
    log_weights = network.complete(order, codes, no_values(codes), seeds, None, weigh=True)
    observed = given != UNOBSERVED
    np.testing.assert_array_equal(codes[observed], given[observed])
    assert set(codes[~observed]) == {0, 1}
    terms = network.log_prob(order, codes, no_values(codes), itemise=True)
    np.testing.assert_allclose(log_weights, (terms * observed).sum(axis=1), rtol=1e-4)

    alone = given[3:4].copy()
    network.complete(order, alone, no_values(alone), seeds[3:4], None)
    np.testing.assert_array_equal(alone[0], codes[3])


@pytest.mark.parametrize("kind", ["iterative", "orderless"])
def test_observed_first_draws_follow_the_reordered_chain(kind):
    network, n = network_of(kind, 2, 2), 20_000
    order, row = np.array([0, 2, 1, 3]), np.array([UNOBSERVED, 1, UNOBSERVED, 0], np.int16)
    codes, seeds = np.tile(row, (n, 1)), np.arange(n, dtype=np.uint64)
    network.complete(order, codes, no_values(codes), seeds, None, observed_first=True)
    for first, second in itertools.product((0, 1), repeat=2):
        whole = np.array([first, 1, second, 0])
        expected = np.exp(reference_terms(network, np.array([1, 3, 0, 2]), whole)[[0, 2]].sum())
        assert (codes == whole).all(axis=1).mean() == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("kind", KINDS)
def test_the_objective_and_its_gradient_are_those_of_the_mean_over_orders(kind):
    network, codes = network_of(kind, 2, 2), random_codes(2, 4)
    rows = Rows.of(codes).weighted(np.array([1.0, 3.0]))
    orders = list(itertools.permutations(range(4)))[: 24 if network.any_order else 1]

    def exact(parameters):
        terms = [
            [reference_terms(network, np.array(it), row, parameters) for row in codes]
            for it in orders
        ]
        return -np.average(np.sum(terms, axis=2).mean(axis=0), weights=rows.weights)

    objective = AutogradLikelihood(network, rows, rows, np.random.default_rng(0), 2)
    gradient, tolerance = np.zeros_like(network.parameters), 0.04 if network.any_order else 1e-4
    loss = objective.gradient(np.arange(8000) % 2, network.parameters, gradient)
    assert loss == pytest.approx(exact(network.parameters), rel=tolerance)
    assert objective.validation_loss(network.parameters) == pytest.approx(loss, rel=2 * tolerance)
    for name, view in network.layout.views(gradient).items():
        if name == "mean":
            assert not view.any()
            continue
        step = np.zeros(len(gradient))
        network.layout.views(step)[name][:] = 1e-6 * view / np.linalg.norm(view)
        slope = (exact(network.parameters + step) - exact(network.parameters - step)) / 2e-6
        assert slope == pytest.approx(np.linalg.norm(view), rel=3 * tolerance), name
