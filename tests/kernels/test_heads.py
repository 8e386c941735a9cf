"""Every head is a normalised distribution, matches the twin, and is sampled as it is scored."""

import numpy as np
import pytest
from networks import (
    SOME_OPTIONS,
    assert_frequencies,
    mixed_frame,
    option_id,
    random_chain,
    reference_terms,
)

N_DRAWS = 40_000


@pytest.mark.parametrize("options", SOME_OPTIONS, ids=option_id)
def test_terms_match_the_twin(options):
    chain, rows = random_chain(mixed_frame(), n_hidden=70, size=0.3, **options)
    expected = reference_terms(chain, *rows.take())
    np.testing.assert_allclose(chain.score(*rows.take(), itemise=True), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("far", [1e3, -1e6, 1e9])
def test_far_outliers_match_the_twin(far):
    chain, rows = random_chain(mixed_frame().select("count", "real"), size=0.3)
    codes, values = rows.take(slice(5))
    codes[:], values[:] = [column.n_discrete for column in chain.network.variables], far
    expected = reference_terms(chain, codes, values)
    np.testing.assert_allclose(chain.score(codes, values, itemise=True), expected, rtol=1e-4)


def outcomes(column):
    """Codes, values and widths that cover a column, with numbers in rising order."""
    codes, values = np.arange(column.n_discrete), np.full(column.n_discrete, np.nan)
    if not column.is_numeric:
        return codes, values, np.ones(len(codes))
    values[: column.n_labels] = column.points
    if column.is_integer:
        x = np.setdiff1d(np.arange(-60_000.0, 60_000) + column.low, column.points)
        widths = np.ones(len(x))
    else:
        x = column.normalisation.denormalise(np.linspace(-14, 14, 20_001))
        widths = np.gradient(x)
    plain = np.full(len(x), column.n_discrete)
    return np.append(codes, plain), np.append(values, x), np.append(np.ones(len(codes)), widths)


@pytest.mark.parametrize("name", mixed_frame().columns)
def test_a_head_sums_to_one_and_is_sampled_as_scored(name):
    chain, _ = random_chain(mixed_frame().select(name), size=0.3)
    (column,) = chain.network.variables
    codes, x, widths = outcomes(column)
    values = x[:, None][:, : int(column.is_numeric)].copy()
    masses = np.exp(chain.score(codes[:, None].astype(np.int16), values)) * widths
    assert masses.sum() == pytest.approx(1, abs=1e-5)

    new_codes = np.full((N_DRAWS, 1), -1, np.int16)
    new_values = np.full((N_DRAWS, values.shape[1]), np.nan)
    seeds = np.random.default_rng(0).integers(2**64, size=N_DRAWS, dtype="u8")
    chain.network.complete(chain.order, new_codes, new_values, seeds, None)
    drawn, n_discrete = new_codes[:, 0].astype(int), column.n_discrete
    if column.is_numeric:
        plain, grid = drawn == n_discrete, x[n_discrete:]
        drawn[plain] += np.searchsorted((grid[1:] + grid[:-1]) / 2, new_values[plain, 0])
    # Each discrete outcome apart, and the numbers in twenty runs of equal mass.
    group = np.where(codes < n_discrete, codes, n_discrete + (20 * masses.cumsum()).astype(int))
    counts = np.bincount(group[drawn], minlength=group.max() + 1)
    assert_frequencies(counts, np.bincount(group, masses))


@pytest.mark.parametrize("options", SOME_OPTIONS, ids=option_id)
def test_the_sampler_keeps_and_weighs_observed_cells(options):
    chain, rows = random_chain(mixed_frame(), n_hidden=70, size=0.3, **options)
    codes, values = rows.take()
    hidden = np.random.default_rng(0).random(codes.shape) < 0.4
    codes[hidden] = -1
    values[hidden[:, [column.is_numeric for column in chain.network.variables]]] = np.nan
    weights = chain.network.complete(
        chain.order, codes, values, np.arange(len(codes), dtype="u8"), None, weigh=True
    )
    np.testing.assert_array_equal(codes[~hidden], rows.codes[~hidden])
    assert codes.min() >= 0
    expected = np.where(hidden, 0, reference_terms(chain, codes, values)).sum(axis=1)
    np.testing.assert_allclose(weights, expected, rtol=1e-4, atol=1e-5)
