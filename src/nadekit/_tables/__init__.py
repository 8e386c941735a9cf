"""Frames and arrays to codes, and back."""
