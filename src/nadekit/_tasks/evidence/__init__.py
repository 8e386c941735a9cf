"""Measures of how well synthetic rows stand in for real ones, and of what they give away."""
