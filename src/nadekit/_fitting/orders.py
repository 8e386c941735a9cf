"""The orders in which a model reads its columns."""

from collections import Counter
from typing import Any

import numpy as np

from nadekit._errors import InputError, listing
from nadekit._rows import Rows
from nadekit._schema.kinds import position_of
from nadekit._schema.schema import Schema
from nadekit._typing import Array


def choose_orders(order: Any, schema: Schema, n_orders: int, rng: np.random.Generator) -> Array:
    """The `order` setting as (n_orders, D): the modelled column at each position."""
    n_columns, gaps = len(schema.modelled), {link.later for link in schema.gaps.links}
    if not isinstance(order, str):
        orders = [_named_order(order, schema)]
    elif order == "natural":
        orders = [np.arange(n_columns)]
    elif order == "labels first":  # Numbers are easier to predict from labels than the reverse.
        later = [
            it.variable.is_numeric and (it.kind != "date" or index in gaps)
            for index, it in enumerate(schema.modelled)
        ]
        orders = [np.argsort(later, kind="stable")]
    elif order == "random":
        orders = [rng.permutation(n_columns)]
    else:
        # Each order beside its reverse: the two agree least, so their mixture gains most.
        drawn = [rng.permutation(n_columns) for _ in range(0, n_orders, 2)]
        orders = [each[::step] for each in drawn for step in (1, -1)][:n_orders]
    return np.array(orders, np.int32)


def links_in_use(orders: Array, any_order: bool) -> Array:
    """Whether column i can come before column j, as (D, D)."""
    positions = np.argsort(orders[0])
    return np.asarray((np.not_equal if any_order else np.less).outer(positions, positions))


def _named_order(order: Any, schema: Schema) -> Array:
    names = schema.names
    place_of = {name: place for place, name in enumerate(names)}
    places = [place_of[it] if it in place_of else position_of(it, names, "order") for it in order]
    times = Counter(places)
    if faulty := [names[place] for place in schema.places if times[place] != 1]:
        raise InputError(
            f"order must name each column once, but omits or repeats {listing(faulty)}."
        )
    index_of = {place: index for index, place in enumerate(schema.places)}
    return np.array([index_of[place] for place in places if place in index_of])


def period_of(rows: Rows) -> int:
    """The distance at which binary columns go together again, such as an image's width."""
    n_columns, power = rows.n_columns, np.zeros(1)
    sample = rows.subset(slice(None, None, len(rows) // 1000 + 1))
    for part in sample.slices():
        ones = sample.take(part)[0] == 1
        spectra = np.fft.rfft(ones - ones.mean(axis=0), 2 * n_columns)
        power = power + (np.abs(spectra) ** 2).sum(axis=0)
    covariances = np.fft.irfft(power)[1 : n_columns // 2 + 2]
    # Near neighbours go together most, so look for the largest rise after a fall.
    return int((covariances - np.minimum.accumulate(covariances)).argmax()) + 1


def scan(n_columns: int, period: int, rng: np.random.Generator, *, across: bool) -> Array:
    """Fold the columns into lines of `period`, and read along or across those.

    The direction on each axis is random, and so is the place to start.
    """
    line, place = rng.choice([1, -1], (2, 1)) * np.divmod(np.arange(n_columns), period)
    order = np.lexsort((line, place) if across else (place, line))
    return np.roll(order, rng.integers(n_columns)).astype(np.int32)
