"""Small networks with random weights, for tests against an independent truth."""

import itertools

import numpy as np
import polars as pl

from nadekit._frames.table import Table
from nadekit._kernels import reference
from nadekit._networks.mixture import ordered_networks
from nadekit._networks.shallow.layout import Architecture
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._schema.schema import ColumnRules, Schema

# Every combination of the options that change what the kernels compute.
OPTIONS = [
    dict(zip(("activation", "tied", "rescale", "direct", "sees_zeros"), values, strict=True))
    for values in itertools.product(("sigmoid", "relu"), *[(False, True)] * 4)
]
# Fewer, with each option on in some and off in others.
SOME_OPTIONS = [OPTIONS[index] for index in (0, 7, 11, 21, 26, 28)]
# Those that the binary kernels take.
FAST_OPTIONS = [{}, {"tied": True}, {"direct": True}, {"activation": "relu", "direct": True}]


def option_id(options):
    return "-".join(
        value if isinstance(value, str) else name for name, value in options.items() if value
    )


def every_row(n_columns):
    return np.array(list(itertools.product((0, 1), repeat=n_columns)), np.int16)


def mixed_frame(n_rows=300, seed=0):
    """A column of each kind, with spikes and blanks."""
    rng = np.random.default_rng(seed)

    def with_blanks(values):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(n_rows) < 0.2), None)

    return pl.DataFrame(
        {
            "bit": rng.random(n_rows) < 0.3,
            "real": rng.lognormal(size=n_rows),
            "label": with_blanks(rng.choice(list("abc"), n_rows)),
            "count": with_blanks(rng.poisson(40, n_rows) * (rng.random(n_rows) < 0.6)),
            "spiked": with_blanks(rng.normal(5, 1, n_rows) * (rng.random(n_rows) < 0.5)),
            "maybe": with_blanks(rng.random(n_rows) < 0.5),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 900, n_rows),
        }
    )


def timed_frame(n_rows=300, seed=0):
    """`mixed_frame`, with a time that has both cycles and one that has a daily cycle and blanks."""
    rng, start = np.random.default_rng(seed), np.datetime64("2024-01-01T05:00", "ms")
    minutes = [rng.integers(24 * 60 * days, size=n_rows).astype("m8[m]") for days in (31, 5)]
    times = [pl.Series(name, start + it) for name, it in zip(("at", "soon"), minutes, strict=True)]
    return mixed_frame(n_rows, seed).with_columns(times[0], times[1].scatter([3, 5, 8], None))


def random_chain(X, *, n_hidden=5, size=0.7, seed=0, numbers="mixture", **options):
    """A chain in a random order over the columns of X, and the rows of X encoded."""
    rng, table = np.random.default_rng(seed), Table(X)
    schema = Schema.fit(table, ColumnRules(None, "value", numbers), np.ones(table.n_rows))
    architecture = Architecture(n_hidden, **{"n_components": 2, "n_knots": 3} | options)
    network = ShallowNetwork(schema.variables, architecture)
    randomise(network, rng, size)
    (chain,) = ordered_networks(network, [rng.permutation(len(schema.modelled))])
    return chain, schema.encode(table)


def pruned_chain(X, **options):
    """`random_chain`, in which each column reads about half of those before it."""
    chain, rows = random_chain(X, **options)
    chain.network.keep_parents(np.random.default_rng(1).random((rows.n_columns,) * 2) < 0.5)
    return chain, rows


def randomise(network, rng, size=0.7):
    # Outputs sum over the hidden units, so a wide layer gets smaller weights.
    shrink = min(1, (5 / max(network.layout.n_hidden, 1)) ** 0.5)
    sizes = {"V": size * shrink, "W": size * (shrink if network.architecture.tied else 1)}
    sizes["M"] = size * shrink
    shapes = network.shapes.items()
    network.set_weights(
        **{name: rng.normal(0, sizes.get(name, size), shape) for name, shape in shapes}
    )


def reference_terms(chain, codes, values, weights=None):
    weights = weights or chain.network.weights()
    return reference.log_conditionals(chain.network.layout, weights, chain.order, codes, values)


def assert_frequencies(counts, probabilities):
    """Each count is within five standard deviations, and a little, of its expectation."""
    expected = probabilities * counts.sum()
    np.testing.assert_array_less(np.abs(counts - expected), 5 * np.sqrt(expected) + 2)
