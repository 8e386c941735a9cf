"""Ways to sum out unobserved cells."""
