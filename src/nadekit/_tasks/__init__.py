"""Estimators built on a fitted density."""
