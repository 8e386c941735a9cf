"""Plots of models and their results. Each function takes `ax=` and returns the axes."""

from nadekit.plots._comparison import comparison
from nadekit.plots._features import activation_counts, filters, mean_activations
from nadekit.plots._images import image_grid

__all__ = [
    "activation_counts",
    "comparison",
    "filters",
    "image_grid",
    "mean_activations",
]
