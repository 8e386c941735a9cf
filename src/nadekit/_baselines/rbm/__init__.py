"""Restricted Boltzmann machines: the estimators, their training and their partition function."""
