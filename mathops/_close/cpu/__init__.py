"""Closeness on the CPU. Sparse operands are reduced to dense vectors of their entries."""
