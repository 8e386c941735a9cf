"""Stateless compiled functions over plain arrays, and their float64 twin."""
