"""Closeness on a GPU."""
