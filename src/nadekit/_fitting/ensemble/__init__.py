"""The search that chooses an ensemble's members and their weights."""
