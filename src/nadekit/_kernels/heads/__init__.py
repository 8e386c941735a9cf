"""Kernels for the output distributions. No other compiled code branches on a head's number."""
