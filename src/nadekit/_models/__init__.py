"""The density estimators."""
