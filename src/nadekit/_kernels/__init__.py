"""Stateless compiled functions over plain arrays. docs/develop/kernels.md explains them."""
