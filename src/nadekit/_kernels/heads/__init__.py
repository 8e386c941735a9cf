"""Kernels for the output distributions."""
