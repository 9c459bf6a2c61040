"""Kernels on the stored values of a sparse array, for the CPU."""
