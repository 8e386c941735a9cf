"""Synthetic tables: rules that every row obeys, and new keys and personal fields."""
