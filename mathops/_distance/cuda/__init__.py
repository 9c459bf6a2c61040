"""Distances on a GPU: one tiled kernel, compiled for each metric's core and finish."""
