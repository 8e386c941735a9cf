"""Plots of models and results. Each draws on `ax`, or on new axes, and returns the axes."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from nadekit._checks import check_number
from nadekit._errors import InputError
from nadekit._intervals import mean_and_margin
from nadekit._typing import Float64

__all__ = ["activation_counts", "comparison", "filters", "image_grid", "mean_activations"]


def comparison(
    scores: Mapping[str, ArrayLike],
    *,
    published: Mapping[str, float] | None = None,
    estimated: Collection[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Plot each model's mean negative log-likelihood, in nats, with its 95% interval.

    Parameters
    ----------
    scores : mapping from a model's name to its `score_samples` on held-out rows
    published : mapping from a model's name to a negative log-likelihood, optional
        Figures to mark beside ours.
    estimated : collection of names, default=()
        Models whose scores are estimates. Their labels say so.
    """
    ax = _axes_or_new(ax)
    means, margins = np.transpose([mean_and_margin(values) for values in scores.values()])
    ax.errorbar(-means, range(len(scores)), xerr=margins, fmt="o", capsize=3, label="measured")
    known = published or {}
    if marks := [(known[name], line) for line, name in enumerate(scores) if name in known]:
        ax.plot(*np.transpose(marks), "x", color="C3", label="published")
        ax.legend()
    labels = [_escaped(name) + (" (estimate)" if name in estimated else "") for name in scores]
    ax.set_yticks(range(len(scores)), labels)
    ax.set_ylim(len(scores) - 0.5, -0.5)
    ax.set_xlabel("NLL in nats (lower is better)")
    ax.grid(axis="x", alpha=0.3)
    return ax


def image_grid(
    rows: ArrayLike,
    *,
    shape: tuple[int, int] | None = None,
    n_across: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Tile rows, such as samples or filters, as grey images on one scale.

    Parameters
    ----------
    rows : array of shape (n_images, height * width)
    shape : (height, width), optional
        The default is a square.
    n_across : int, optional
        Images in each line of the grid. The default makes the grid square.
    """
    images = np.asarray(rows, dtype=np.float64)
    if images.ndim != 2 or not images.size:
        raise InputError(f"rows has shape {images.shape}. Give one flattened image in each row.")
    count, size = images.shape
    height, width = shape or (math.isqrt(size),) * 2
    if height * width != size:
        raise InputError(f"rows of {size} values are not {height} x {width} images. Set shape=.")
    across = n_across or math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    tiles = np.full((down * across, height + 1, width + 1), np.nan)
    tiles[:count, :height, :width] = images.reshape(count, height, width)
    sheet = tiles.reshape(down, across, height + 1, width + 1).swapaxes(1, 2)
    ax = _axes_or_new(ax)
    ax.imshow(sheet.reshape(down * (height + 1), -1)[:-1, :-1], "gray", interpolation="nearest")
    ax.set_axis_off()
    return ax


def filters(
    model: Any, *, n: int = 64, shape: tuple[int, int] | None = None, ax: Axes | None = None
) -> Axes:
    """Show the input weights of the strongest hidden units as images, each on its own scale.

    Parameters
    ----------
    model : a fitted RBM, or a fixed-order NADE of binary data
    n : int
        How many units to show.
    shape : as for `image_grid`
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

    `features` maps each name to an array of shape (n_rows, n_hidden).
    """
    arrays = {name: _checked(values) for name, values in features.items()}
    ends = [0.0, 1.0, *(end for it in arrays.values() for end in (it.min(), it.max()))]
    ax = _axes_or_new(ax)
    for name, values in arrays.items():
        ax.stairs(*np.histogram(values, 100, (min(ends), max(ends))), label=_escaped(name))
    ax.set(xlabel="activation", ylabel="count", yscale="log")
    ax.legend()
    return ax


def mean_activations(features: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot each hidden unit's mean activation, from an array of shape (n_rows, n_hidden)."""
    means = _checked(features).mean(axis=0)
    ax = _axes_or_new(ax)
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


def _axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot picks a backend, which callers who pass their own axes do not need.
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _escaped(text: object) -> str:
    """Escape dollar signs, which Matplotlib would read as mathematics."""
    return str(text).replace("$", r"\$")
