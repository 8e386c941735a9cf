"""Helpers for all plots."""

from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot picks a backend, which callers who pass their own axes do not need.
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def escaped(text: object) -> str:
    """Escape dollar signs, which Matplotlib would read as mathematics."""
    return str(text).replace("$", r"\$")
