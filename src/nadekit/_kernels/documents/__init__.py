"""DocNADE's kernels, and their float64 reference."""
