"""Exact neighbours, without the distance matrix.

`api` and `index` read the arguments, and `run` allocates the result. On the CPU, `kneighbors` and
`radius_neighbors` are two consumers of the engine in ``_pairs``.
"""
