"""How a classifier does on its held-out rows, and which columns it depends on."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import mutual_info_score

from nadekit._frames.cells import Name
from nadekit._rows import Rows
from nadekit._schema.schema import Schema
from nadekit._tasks.classifier.inputs import Inputs
from nadekit._tasks.classifier.perceptron import Perceptron
from nadekit._typing import Array, Float64, Indices

# Each column costs a pass over the rows, so a wide table's are first ranked one by one.
_MOST_COLUMNS = 50
_MOST_ROWS, _MOST_CELLS = 20_000, 1 << 23
_SHUFFLED_ROWS, _MOST_SHUFFLES = 1500, 10  # For each network. Fewer rows are shuffled repeatedly.
# A column gives the target away if alone it leaves at most this share of the majority's errors,
# of which there must be enough to rule out chance.
_LEAKED_SHARE, _FEWEST_ERRORS = 0.02, 10


@dataclass(frozen=True)
class Assessment:
    """Classes are counted from 0."""

    confusion: Counter[tuple[int, int]]  # The held-out rows of each true and predicted class.
    importances: dict[Name, float]  # The rise in error when a column is shuffled, largest first.
    leaks: dict[Name, float]  # The error of each column that alone predicts the class.


def assess(
    inputs: Inputs, held_out: list[tuple[Perceptron, Indices]], rows: Rows, classes: Indices
) -> Assessment:
    """`held_out` pairs each network with the places in `rows` that it did not train on."""
    schema, rng = inputs.schema, np.random.default_rng(0)
    sample = rng.permutation(len(rows))[: min(_MOST_ROWS, _MOST_CELLS // len(schema.modelled))]
    columns = _candidates(schema, *rows.take(sample), classes[sample])
    names = {index: schema.modelled[index].name for index in columns}
    leaks = {names[index]: _leaked_error(x, classes[sample]) for index, x in columns.items()}

    confusion: Counter[tuple[int, int]] = Counter()
    changes: dict[int, list[float]] = {index: [] for index in columns}
    unused = np.ones(len(rows), bool)
    for network, places in held_out:
        own = rng.permutation(places[unused[places]])
        unused[own] = False
        if not len(own):
            continue
        predicted = _predicted(network, inputs, rows.subset(own))
        confusion.update(zip(classes[own].tolist(), predicted.tolist(), strict=True))
        own, was_right = own[:_SHUFFLED_ROWS], (predicted == classes[own])[:_SHUFFLED_ROWS]
        copies = np.tile(own, (min(_SHUFFLED_ROWS // len(own), _MOST_SHUFFLES), 1))
        for index, found in changes.items():
            shuffled = _shuffled(schema, rows.take(copies.ravel()), index, rng)
            is_right = _predicted(network, inputs, shuffled).reshape(copies.shape) == classes[own]
            found += (was_right - is_right.mean(axis=0)).tolist()
    # A rise counts if it is two standard errors above zero.
    rises = {
        names[index]: float(np.mean(found))
        for index, found in changes.items()
        if sum(found) > 2 * np.linalg.norm(found)
    }
    return Assessment(
        confusion,
        dict(sorted(rises.items(), key=lambda it: -it[1])),
        {name: error for name, error in leaks.items() if error is not None},
    )


def _predicted(network: Perceptron, inputs: Inputs, rows: Rows) -> Indices:
    return np.asarray(network.log_probabilities(inputs.matrix(rows)).argmax(axis=1))


def _shuffled(
    schema: Schema, cells: tuple[Array, Float64], index: int, rng: np.random.Generator
) -> Rows:
    (codes, values), order = cells, rng.permutation(len(cells[0]))
    codes[:, index] = codes[order, index]
    if (slot := schema.slots.get(index)) is not None:
        values[:, slot] = values[order, slot]
    return Rows.of(codes, values)


def _candidates(schema: Schema, codes: Array, values: Float64, classes: Indices) -> dict[int, Any]:
    """The codes or ranks of the columns that share the most information with the class."""
    columns = dict(enumerate(codes.T))
    for index, slot in schema.slots.items():
        columns[index] = np.unique(values[:, slot], return_inverse=True)[1]
    if len(columns) <= _MOST_COLUMNS:
        return columns

    def information(index: int) -> float:
        x = columns[index]
        groups = 10 * x // (x.max() + 1) if index in schema.slots else x
        return float(mutual_info_score(classes, groups))

    return {it: columns[it] for it in sorted(columns, key=information)[-_MOST_COLUMNS:]}


def _leaked_error(x: Array, classes: Indices) -> float | None:
    """The error of looking up the class by `x` alone, if that is nearly always right.

    Each half of the rows gets the commonest class of the nearest value in the other half.
    """
    halves, n_wrong = (slice(0, None, 2), slice(1, None, 2)), 0
    n_minority = len(classes) - np.bincount(classes).max()
    if n_minority < _FEWEST_ERRORS:
        return None
    for known, asked in (halves, halves[::-1]):
        pairs, counts = np.unique(np.c_[x[known], classes[known]], axis=0, return_counts=True)
        pairs = pairs[np.argsort(-counts, kind="stable")]
        distinct, commonest = np.unique(pairs[:, 0], return_index=True)
        nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, x[asked])
        n_wrong += int((pairs[commonest, 1][nearest] != classes[asked]).sum())
    return n_wrong / len(classes) if n_wrong <= _LEAKED_SHARE * n_minority else None
