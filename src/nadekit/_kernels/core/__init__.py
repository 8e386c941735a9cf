"""SIMD types, compilation, the parameter layout and the optimiser's update."""
