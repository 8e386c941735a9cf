"""The benchmark data sets of the NADE literature, by name and with their published splits."""

from nadekit.datasets._loading import load, names

__all__ = ["load", "names"]
