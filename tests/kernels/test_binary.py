"""The kernels on binary data, for every option."""

import numpy as np
import pytest
from networks import (
    FAST_OPTIONS,
    OPTIONS,
    assert_frequencies,
    every_row,
    option_id,
    random_chain,
    reference_terms,
)

from nadekit._kernels import reference
from nadekit._kernels.hidden import hidden_summary
from nadekit._rows import Rows

every_option = pytest.mark.parametrize("options", OPTIONS, ids=option_id)


@every_option
def test_probabilities_sum_to_one(options):
    chain, rows = random_chain(every_row(7), n_hidden=70, **options)
    assert np.exp(chain.score(*rows.take())).sum() == pytest.approx(1, abs=2e-6)


@every_option
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_hidden"), [(1, 1, 1), (23, 9, 17), (37, 70, 131)]
)
def test_terms_match_the_twin_at_awkward_sizes(options, n_rows, n_columns, n_hidden):
    X = np.random.default_rng(0).random((n_rows, n_columns)) < 0.4
    chain, rows = random_chain(X, n_hidden=n_hidden, size=0.3, **options)
    expected = reference_terms(chain, *rows.take())
    np.testing.assert_allclose(
        chain.score(*rows.take(), itemise=True), expected, rtol=2e-5, atol=1e-5
    )
    np.testing.assert_allclose(chain.score(*rows.take()), expected.sum(axis=1), rtol=1e-5)


def test_the_twin_is_the_papers_formula():
    chain, rows = random_chain(every_row(4))
    W, c, V, b = (chain.network.weights()[name].astype(float) for name in "WcVb")
    for x, terms in zip(every_row(4), reference_terms(chain, *rows.take()), strict=True):
        a = c
        for i in chain.order:
            p = 1 / (1 + np.exp(-b[i] - V[i] @ (1 / (1 + np.exp(-a)))))
            assert terms[i] == pytest.approx(np.log(p if x[i] else 1 - p))
            a = a + W[i] * x[i]


@every_option
def test_no_conditional_depends_on_a_later_column(options):
    chain, rows = random_chain(every_row(5), **options)
    codes, values = rows.take()
    terms = chain.score(codes, values, itemise=True)
    for position, column in enumerate(chain.order):
        flipped = codes.copy()
        flipped[:, column] ^= 1
        changed = chain.score(flipped, values, itemise=True)
        earlier = chain.order[:position]
        np.testing.assert_array_equal(changed[:, earlier], terms[:, earlier])
        np.testing.assert_allclose(np.exp(changed[:, column]) + np.exp(terms[:, column]), 1, 1e-6)


@every_option
@pytest.mark.parametrize("n_hidden", [5, 330])
def test_sample_frequencies_match_the_scores(options, n_hidden):
    chain, rows = random_chain(every_row(4), n_hidden=n_hidden, **options)
    n = 20_003
    codes, seeds = (
        np.full((n, 4), -1, np.int16),
        np.random.default_rng(1).integers(2**64, size=n, dtype="u8"),
    )
    chain.network.complete(chain.order, codes, np.empty((n, 0)), seeds, None)
    counts = np.bincount(codes @ [8, 4, 2, 1], minlength=16)
    assert_frequencies(counts, np.exp(reference_terms(chain, *rows.take()).sum(axis=1)))


@every_option
def test_a_suffix_is_scored_as_in_the_whole_row(options):
    chain, rows = random_chain(every_row(5), **options)
    expected = reference_terms(chain, *rows.take())[:, chain.order[2:]].sum(axis=1)
    np.testing.assert_allclose(chain.score(*rows.take(), first_position=2), expected, 1e-5, 1e-6)


@every_option
def test_hidden_summary_matches_the_twin(options):
    chain, rows = random_chain(every_row(5)[:21], n_hidden=67, **options)
    network = chain.network
    steps = list(reference.recurrence(network.layout, network.weights(), chain.order, *rows.take()))
    expected = [steps[-1][2], np.mean([step[1] for step in steps], axis=0)]
    for mean in (False, True):
        found = hidden_summary(
            network.layout, network.parameters, chain.order, *rows.take(), mean=mean
        )
        np.testing.assert_allclose(found[..., :67], expected[: 1 + mean], atol=1e-5)


@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
@pytest.mark.parametrize("size", [30.0, 1e4])
def test_extreme_weights_give_finite_correct_scores(activation, size):
    chain, rows = random_chain(every_row(6), size=size, activation=activation, direct=True)
    expected = reference_terms(chain, *rows.take()).sum(axis=1)
    assert expected.min() < -100
    np.testing.assert_allclose(chain.score(*rows.take()), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("options", FAST_OPTIONS, ids=option_id)
@pytest.mark.parametrize("size", [0.3, 3.0, 30.0])
def test_long_dense_rows_stay_within_1e_5_of_the_twin(options, size):
    X = np.random.default_rng(0).random((70, 601)) < 0.5
    chain, rows = random_chain(X, n_hidden=70, size=size, **options)
    expected = reference_terms(chain, *rows.take()).sum(axis=1)
    np.testing.assert_allclose(chain.score(*rows.take()), expected, rtol=1e-5)


def test_a_near_certain_cell_keeps_its_tiny_loss():
    chain, rows = random_chain(every_row(1), size=0.0)
    chain.network.set_weights(b=np.array([40.0]))
    np.testing.assert_allclose(chain.score(*rows.take()), [-40, -np.exp(-40)], rtol=1e-5)


def test_a_rows_score_does_not_depend_on_its_block():
    X = np.random.default_rng(0).random((50, 30)) < 0.3
    chain, rows = random_chain(X, n_hidden=100, direct=True)
    rows = Rows.of(rows.take()[0])
    rows.codes[[8, 40], 5] = -1
    together = chain.score(*rows.take())
    np.testing.assert_allclose(
        together, reference_terms(chain, *rows.take()).sum(axis=1), rtol=1e-5
    )
    for size in (1, 3, 7, 13):
        parts = [chain.score(*rows.take(slice(at, at + size))) for at in range(0, 50, size)]
        np.testing.assert_array_equal(np.concatenate(parts), together)


@pytest.mark.parametrize("options", FAST_OPTIONS, ids=option_id)
@pytest.mark.parametrize(("n_columns", "n_hidden"), [(5, 3), (150, 130)])
def test_the_fast_sampler_draws_what_the_general_one_does(options, n_columns, n_hidden):
    chain, _ = random_chain(np.eye(n_columns), n_hidden=n_hidden, size=0.4, **options)
    seeds = np.random.default_rng(1).integers(2**64, size=203, dtype="u8")
    general = np.full((len(seeds), n_columns), -1, np.int16)
    chain.network.complete(chain.order, general, np.empty((len(seeds), 0)), seeds, None)
    fast = chain.network.sample(chain.order, seeds, None)[0]
    assert fast.dtype == np.uint8
    np.testing.assert_array_equal(fast, general)


@pytest.mark.parametrize("sees_zeros", [False, True])
@pytest.mark.parametrize("weight", [-35, 35, -150, 150, -400, 400])
def test_a_sum_that_nears_or_leaves_the_range_of_products_and_returns(weight, sees_zeros):
    chain, rows = random_chain(every_row(9), n_hidden=3, sees_zeros=sees_zeros)
    W, ones = chain.network.weights()["W"], (chain.order[:8] + 1) * (1 + sees_zeros) - 1
    W[ones, 0] = np.repeat([weight, -weight], 4)
    chain.network.set_weights(W=W)
    expected = reference_terms(chain, *rows.take())
    np.testing.assert_allclose(chain.score(*rows.take(), itemise=True), expected, 1e-4)
    seeds = np.random.default_rng(1).integers(2**64, size=3000, dtype="u8")
    general = np.full((len(seeds), 9), -1, np.int16)
    chain.network.complete(chain.order, general, np.empty((len(seeds), 0)), seeds, None)
    np.testing.assert_array_equal(chain.network.sample(chain.order, seeds, None)[0], general)
