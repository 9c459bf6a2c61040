"""Exact neighbours, without the distance matrix.

`api` and `index` read the arguments, and `run` allocates the result. On the CPU, the k nearest and
the rows within a radius are two consumers of the engine in ``_pairs``.
"""
