"""Split rows in memory into training and validation rows."""

import math

import numpy as np

from nadekit._rows import Rows

_MOST_HELD_OUT = 20_000
_FEWEST_TO_SPLIT = 20


def n_to_hold_out(n_rows: int, fraction: float) -> int:
    return 0 if n_rows < _FEWEST_TO_SPLIT else min(math.ceil(fraction * n_rows), _MOST_HELD_OUT)


def hold_out(rows: Rows, fraction: float, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Training and validation rows. With too few to spare any, each is all of them."""
    if not (n_held := n_to_hold_out(len(rows), fraction)):
        return rows, rows
    # Every so-many-th row by weight, so that both parts get their share of the heavy rows.
    ranked = np.lexsort((rng.random(len(rows)), rows.weights))
    held = np.zeros(len(rows), bool)
    held[ranked[((np.arange(n_held) + 0.5) * len(rows) / n_held).astype(int)]] = True
    train, valid = rows.subset(np.flatnonzero(~held)), rows.subset(np.flatnonzero(held))
    return train.weighted(train.weights), valid.weighted(valid.weights)
