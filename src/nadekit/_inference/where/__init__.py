"""Rows that meet a condition, and the probability that a row does."""
