"""The shallow network in PyTorch, for GPUs. Only `devices` imports without PyTorch."""
