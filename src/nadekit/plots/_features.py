"""Plots of a hidden layer's filters and activations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from nadekit._checks import check_number
from nadekit._errors import InputError
from nadekit._typing import Float64
from nadekit.plots._axes import axes_or_new, escaped
from nadekit.plots._images import image_grid


def filters(
    model: Any, *, n: int = 64, shape: tuple[int, int] | None = None, ax: Axes | None = None
) -> Axes:
    """Show the input weights of the strongest hidden units as images, each on its own scale.

    Parameters
    ----------
    model : a fitted RBM, or a fixed-order NADE of binary data
    n : int
        How many units to show.
    shape : (height, width), optional
        The default is a square.
    ax : matplotlib.axes.Axes, optional
    """
    check_number("n", n, 1, whole=True)
    if not hasattr(model, "components_"):
        raise InputError("filters need a fitted RBM, or a fitted fixed-order NADE of binary data.")
    weights = np.asarray(model.components_)
    strongest = weights[np.argsort(-np.linalg.norm(weights, axis=1), kind="stable")[:n]]
    peaks = np.abs(strongest).max(axis=1, keepdims=True)
    return image_grid(strongest / np.where(peaks > 0, peaks, 1), shape=shape, ax=ax)


def activation_counts(features: Mapping[str, ArrayLike], *, ax: Axes | None = None) -> Axes:
    """Plot how often each activation occurs, in 100 bins, on a logarithmic scale.

    Parameters
    ----------
    features : mapping from a name to an array of shape (n_rows, n_hidden)
    ax : matplotlib.axes.Axes, optional
    """
    arrays = {name: _checked(values) for name, values in features.items()}
    ends = [0.0, 1.0, *(end for it in arrays.values() for end in (it.min(), it.max()))]
    ax = axes_or_new(ax)
    for name, values in arrays.items():
        ax.stairs(*np.histogram(values, 100, (min(ends), max(ends))), label=escaped(name))
    ax.set(xlabel="activation", ylabel="count", yscale="log")
    ax.legend()
    return ax


def mean_activations(features: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot each hidden unit's mean activation.

    Parameters
    ----------
    features : array of shape (n_rows, n_hidden)
    ax : matplotlib.axes.Axes, optional
    """
    means = _checked(features).mean(axis=0)
    ax = axes_or_new(ax)
    ax.stairs(means, np.arange(len(means) + 1) - 0.5, fill=True)
    ax.set(xlabel="hidden unit", ylabel="mean activation")
    return ax


def _checked(features: ArrayLike) -> Float64:
    values = np.asarray(features, dtype=np.float64)
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        raise InputError(
            f"features of shape {values.shape} cannot be plotted. Give the result of transform."
        )
    return values
