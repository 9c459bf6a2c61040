"""The CUDA back end: Numba-CUDA kernels, with CuPy for memory, sorting and scanning.

`compiler` is the only module that imports Numba, and `arrays` the only one that knows
CuPy from torch. Each operator has a module that plans its launches. Importing any of
them raises an error if the extra is missing.

Three rules hold throughout:

- A kernel sees an array as a bare pointer to contiguous memory, indexed by int64.
- Blocks are one-dimensional, with `compiler.THREADS` threads, and kernels stride over
  their work, so that any number of blocks is right.
- CuPy's own kernels flush float32 subnormals to zero. They may move float32 values, but
  arithmetic on the caller's values is done in Numba kernels or in float64.

Under Numba's simulator (``NUMBA_ENABLE_CUDASIM=1``) NumPy stands in for CuPy.
"""
