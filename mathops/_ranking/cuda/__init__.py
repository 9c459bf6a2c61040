"""Pair counts on a GPU."""
