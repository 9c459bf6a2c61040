"""Exact neighbours, without the distance matrix."""
