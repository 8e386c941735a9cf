"""Rows shown as pictures."""

import math

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from nadekit._errors import InputError
from nadekit.plots._axes import axes_or_new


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
    ax : matplotlib.axes.Axes, optional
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
    ax = axes_or_new(ax)
    ax.imshow(sheet.reshape(down * (height + 1), -1)[:-1, :-1], "gray", interpolation="nearest")
    ax.set_axis_off()
    return ax
