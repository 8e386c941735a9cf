"""The one training loop, its optimiser and its progress bar."""
