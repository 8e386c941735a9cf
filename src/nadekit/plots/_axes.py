"""What every plot shares."""

from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot picks a backend, which callers who bring their own axes do not need.
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def literal(text: object) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
