"""Decides whether a call runs on the CPU or on a GPU, without importing a GPU library."""

from typing import Any

import numpy as np

from .imports import loaded

HOST_TYPES = frozenset([np.ndarray, type(None), float, int, bool, list, tuple])


def runs_on_gpu(device: str | None, *arrays: object) -> bool:
    """Tell where a call runs. Numbers and None, among `arrays`, suit either place."""
    if device is None:
        for array in arrays:
            if type(array) not in HOST_TYPES:
                break
        else:
            return False
    elif not (isinstance(device, str) and device in ("cpu", "cuda")):
        raise ValueError(f"device must be None, 'cpu' or 'cuda', got {device!r}")

    if not any(map(gpu_library, arrays)):
        return device == "cuda"
    places = [place for place in map(_place, arrays) if place is not None]
    if len(set(places)) > 1:
        raise ValueError(
            "the arrays must be on one device and from one library, "
            f"got {' and '.join(dict.fromkeys(places))}"
        )
    if device == "cpu":
        raise ValueError(f"device is 'cpu', but got {places[0]}; copy it to the host first")
    return True


def check_device(device: str | None, *arrays: object, what: str = "this function") -> None:
    """Refuse the GPU, for something that runs only on the CPU."""
    if any(map(gpu_library, arrays)) or runs_on_gpu(device):
        raise ValueError(
            f"{what} has no GPU path; pass arrays that are on the host, and leave device unset"
        )


def _place(x: Any) -> str | None:
    library = gpu_library(x)
    if library is not None:
        return f"a {library} array on cuda:{gpu_index(x)}"
    is_number = x is None or np.isscalar(x) or getattr(x, "ndim", None) == 0
    return None if is_number else "an array on the host"


def gpu_library(x: Any) -> str | None:
    """Return "cupy" or "torch" for an array on a GPU, and None for anything on the host."""
    if type(x) in HOST_TYPES:
        return None
    if isinstance(x, loaded("cupy", "ndarray")) or is_cupy_sparse(x):
        return "cupy"
    if isinstance(x, loaded("torch", "Tensor")):
        return "torch" if x.is_cuda else None
    if hasattr(x, "__cuda_array_interface__"):
        raise TypeError(
            f"an array on a GPU must be CuPy's or torch's, got {type(x).__name__}; "
            "wrap it with cupy.asarray"
        )
    return None


def is_cupy_sparse(x: object) -> bool:
    issparse = loaded("cupyx.scipy.sparse", "issparse")
    return bool(issparse) and issparse(x)


def gpu_index(x: Any) -> int:
    """Return the number of the GPU that holds an array."""
    if gpu_library(x) == "torch":
        return x.device.index
    return (x.data if is_cupy_sparse(x) else x).device.id
