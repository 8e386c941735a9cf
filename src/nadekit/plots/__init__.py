"""Plots of models and their results. Each function takes `ax=` and returns the axes."""

from nadekit.plots._comparison import along_order, comparison
from nadekit.plots._images import image_grid

__all__ = ["along_order", "comparison", "image_grid"]
