"""Pair counts on the CPU."""
