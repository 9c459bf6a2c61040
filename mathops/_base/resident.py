"""Recognises arrays that are on a GPU, without importing their libraries."""

import sys
from typing import Any

import numpy as np

HOST_TYPES = frozenset([np.ndarray, type(None), float, int, bool, list, tuple])


def gpu_library(x: Any) -> str | None:
    """Return "cupy" or "torch" for an array on a GPU, and None for anything on the host."""
    if type(x) in HOST_TYPES:
        return None
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if (cupy is not None and isinstance(x, cupy.ndarray)) or is_cupy_sparse(x):
        return "cupy"
    if torch is not None and isinstance(x, torch.Tensor):
        return "torch" if x.is_cuda else None
    if hasattr(x, "__cuda_array_interface__"):
        raise TypeError(
            f"an array on a GPU must be CuPy's or torch's, got {type(x).__name__}; "
            "wrap it with cupy.asarray"
        )
    return None


def is_cupy_sparse(x: object) -> bool:
    sparse = sys.modules.get("cupyx.scipy.sparse")
    return sparse is not None and sparse.issparse(x)


def gpu_index(x: Any) -> int:
    """Return the number of the GPU that holds an array."""
    if gpu_library(x) == "torch":
        return x.device.index
    return (x.data if is_cupy_sparse(x) else x).device.id
