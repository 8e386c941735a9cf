"""The network and its training step in PyTorch, for GPUs. Only `devices` imports without it."""
