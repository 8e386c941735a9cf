"""Translates kernels from a small subset of Python to LLVM, and runs the machine code."""
