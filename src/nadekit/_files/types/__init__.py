"""Convert text cells to numbers, dates and booleans."""
