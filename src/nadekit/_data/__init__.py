"""Sources of training rows, and their split into training and validation rows."""
