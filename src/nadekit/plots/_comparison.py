"""Several models on one pair of axes."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from nadekit._intervals import mean_and_margin
from nadekit.plots._axes import axes_or_new, escaped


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
    labels = [escaped(name) + (" (estimate)" if name in estimated else "") for name in scores]
    ax.set_yticks(range(len(scores)), labels)
    ax.set_ylim(len(scores) - 0.5, -0.5)
    ax.set_xlabel("NLL in nats (lower is better)")
    ax.grid(axis="x", alpha=0.3)
    return ax
