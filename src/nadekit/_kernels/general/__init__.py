"""Kernels for any shallow network, with any heads."""
