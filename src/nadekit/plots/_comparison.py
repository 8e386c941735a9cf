"""Several models on one pair of axes."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from nadekit._models.intervals import mean_and_margin
from nadekit.plots._axes import axes_or_new, literal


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
    ax : matplotlib.axes.Axes, optional
    """
    ax = axes_or_new(ax)
    means, margins = np.transpose([mean_and_margin(values) for values in scores.values()])
    ax.errorbar(-means, range(len(scores)), xerr=margins, fmt="o", capsize=3, label="measured")
    known = published or {}
    if marks := [(known[name], line) for line, name in enumerate(scores) if name in known]:
        ax.plot(*np.transpose(marks), "x", color="C3", label="published")
        ax.legend()
    labels = [literal(name) + (" (estimate)" if name in estimated else "") for name in scores]
    ax.set_yticks(range(len(scores)), labels)
    ax.set_ylim(len(scores) - 0.5, -0.5)
    ax.set_xlabel("NLL in nats (lower is better)")
    ax.grid(axis="x", alpha=0.3)
    return ax


def along_order(
    curves: Mapping[str, ArrayLike], *, label: str = "", ax: Axes | None = None
) -> Axes:
    """Plot a quantity that has one value for each position in a model's order.

    Parameters
    ----------
    curves : mapping from a name to an array of shape (n_columns,)
    label : str, optional
        What the values are.
    ax : matplotlib.axes.Axes, optional
    """
    ax = axes_or_new(ax)
    for rank, (name, curve) in enumerate(curves.items()):
        values = np.asarray(curve)
        ax.plot(
            np.arange(1, len(values) + 1),
            values,
            label=literal(name),
            zorder=3 - rank / len(curves),
        )
    ax.set_xlabel("position in the order")
    ax.set_ylabel(literal(label))
    ax.legend()
    return ax
