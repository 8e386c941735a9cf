"""Networks of binary variables that are written in PyTorch, which is imported on first use."""
