"""Queries on a fitted model: scores, samples, conditionals, imputation and explanations."""
