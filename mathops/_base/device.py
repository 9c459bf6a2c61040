"""Decides whether a call runs on the CPU or on a GPU, without importing a GPU library."""

from typing import Any

import numpy as np

from .resident import HOST_TYPES, gpu_index, gpu_library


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
            "the arrays must be on one device and of one kind, "
            f"got {' and '.join(dict.fromkeys(places))}"
        )
    if device == "cpu":
        raise ValueError(f"device is 'cpu', but got {places[0]}; copy it to the host first")
    return True


def check_device(device: str | None, *arrays: object) -> None:
    """Refuse the GPU, for a function that runs only on the CPU."""
    if runs_on_gpu(device, *arrays):
        raise ValueError(
            "this function has no GPU path: it needs arrays on the host, and device=None or "
            "'cpu'. For distances on a GPU, use cdist"
        )


def _place(x: Any) -> str | None:
    library = gpu_library(x)
    if library is not None:
        return f"a {library} array on cuda:{gpu_index(x)}"
    is_number = x is None or np.isscalar(x) or getattr(x, "ndim", None) == 0
    return None if is_number else "an array on the host"


def describe_cuda() -> str:
    """Say which GPU a call would use, or why none."""
    try:
        from mathops._cuda.arrays import describe_gpu

        return describe_gpu()
    except (ImportError, RuntimeError) as error:
        return f"not available: {error}"
