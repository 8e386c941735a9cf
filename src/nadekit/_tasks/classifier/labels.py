"""Class labels: their checks, their codes, and a held-out share of each class."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nadekit._errors import CellError, DataWarning, InputError, listing
from nadekit._frames.cells import cells_from_array
from nadekit._typing import Array, Indices

_MOST_HELD_OUT = 10_000


def checked_labels(y: Any, n_rows: int, name: str = "y") -> Array:
    """One label for each row, with no blanks and no fractions."""
    if y is None:
        raise InputError(f"fit requires {name} to be passed, but the target {name} is None.")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        given = np.array(y, object)  # NumPy has turned any NaN or number into text.
        labels = labels if all(isinstance(label, str) for label in given.flat) else given
    if labels.shape == (n_rows, 1):
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        labels = labels.ravel()
    if labels.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {labels.shape}. Give one label for each of the {n_rows:,} rows."
        )
    if labels.dtype.kind in "fO" and (blank := cells_from_array(name, labels).blank).any():
        problem = "the label is blank (NaN). Remove the row, or pass it as unlabelled."
        raise CellError(int(blank.argmax()), name, problem)
    if labels.dtype == object:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise InputError(f"{name} mixes text with other values. Make every label text.")
        labels = labels if isinstance(labels[0], str) else np.array(labels.tolist())
    kind = labels.dtype.kind
    if kind not in "biufUO" or (kind == "O" and not isinstance(labels[0], str)):
        raise InputError(f"Unknown label type {labels.dtype} in {name}. Use text or whole numbers.")
    if kind == "f" and (invalid := ~np.isfinite(labels) | (labels != labels.round())).any():
        row = int(invalid.argmax())
        problem = f"Unknown label type: {labels[row]} is continuous, and not a class."
        raise CellError(row, name, problem, ["Group the values into classes."], name)
    return labels


def class_codes(labels: Array, classes: Array) -> Indices:
    """Each validation label's place among the classes, or -1 if it is not one of them."""
    distinct, index = np.unique(labels, return_inverse=True)
    places = {label: place for place, label in enumerate(classes.tolist())}
    codes = np.array([places.get(label, -1) for label in distinct.tolist()], np.int64)
    if (codes < 0).all():
        raise InputError(
            f"y_val holds {listing(distinct.tolist())}, but the classes of y are "
            f"{listing(places)}. Label both in the same way."
        )
    if (codes < 0).any():
        unknown = listing(distinct[codes < 0].tolist())
        message = f"y_val has classes that y lacks, whose rows are left out: {unknown}."
        warnings.warn(message, DataWarning, stacklevel=4)
    return codes[index]


def held_out(classes: Indices, fraction: float, fold: int, seed: int) -> Array:
    """Which rows validate: about `fraction` of each class, and never a class's last row.

    Successive folds of one seed hold out different rows.
    """
    ranked = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    share = min(fraction, _MOST_HELD_OUT / len(classes))
    held = np.zeros(len(classes), bool)
    held[ranked] = np.diff(np.floor((np.arange(len(classes) + 1) + fold) * share)) > 0
    left = np.bincount(classes, ~held)
    return held & (left[classes] > 0)
