"""The CUDA back end. Numba only compiles; CuPy owns the GPU, and also sorts and scans.

- `compiler` turns a kernel's Python into PTX, and is the only module that imports Numba.
- `binaries` assembles the PTX, and keeps the result on disk.
- `driver` imports CuPy, `kernels` launches through it, and `arrays` moves data.
- `callers` takes the caller's arrays and gives results back in kind; `tensors` does so for torch.
- `collectives` and `sorting` are the parts from which the families build their kernels.

Importing any of them raises an error if the extra is missing. Three rules hold throughout:

- A kernel sees an array as a bare pointer to contiguous memory, indexed by int64.
- Blocks are one-dimensional, with `compiler.THREADS` threads, and kernels stride over
  their work, so that any number of blocks is right.
- CuPy's own kernels flush float32 subnormals to zero. They may move float32 values, but
  arithmetic on the caller's values is done in Numba kernels or in float64.

Under Numba's simulator (``NUMBA_ENABLE_CUDASIM=1``) NumPy stands in for CuPy.
"""
