"""The one place that reads a ``scipy.sparse`` input.

`read` checks any format and gives the plain `Compressed` or `Coordinates` of `types`, which is
all that the kernels see. ``csr.pxd`` views those from Cython.
"""
