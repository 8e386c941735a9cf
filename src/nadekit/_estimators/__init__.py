"""The scikit-learn classes for NADE and its ensemble, and their base classes."""
