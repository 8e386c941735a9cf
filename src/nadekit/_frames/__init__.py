"""NumPy arrays and pandas, Polars and Arrow frames, in and out."""
