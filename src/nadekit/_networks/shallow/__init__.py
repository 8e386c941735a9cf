"""NADE's network with one hidden layer, on the CPU kernels."""
