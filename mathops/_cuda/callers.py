"""Works where the caller's arrays are: takes them as CuPy's, and gives results back in kind."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mathops._base.device import gpu_index, gpu_library, is_cupy_sparse

from .arrays import to_host
from .compiler import SIMULATED
from .driver import require_gpu, xp


@contextlib.contextmanager
def working_for(*given: Any) -> Iterator[Callable[[Any], Any]]:
    """Use the GPU and the current stream of the caller's arrays, which `runs_on_gpu` has checked.

    Yields a function that turns a result, allocated meanwhile, into the caller's kind of array.
    """
    first: Any = next((x for x in given if gpu_library(x)), None)
    library = gpu_library(first)
    give_back = _unchanged if library else to_host
    if SIMULATED:
        yield give_back
        return
    require_gpu()
    with xp.cuda.Device(None if first is None else gpu_index(first)):
        if library == "torch":
            from . import tensors

            with tensors.as_torch_would(first.device):
                yield tensors.to_tensor
        else:
            yield give_back


def _unchanged(array: Any) -> Any:
    return array


def borrow(x: Any, name: str) -> Any:
    """View a dense array on a GPU as CuPy's. Leave anything on the host as it is."""
    if is_cupy_sparse(x):
        raise TypeError(f"{name} must be dense on a GPU, got a sparse {type(x).__name__}")
    if gpu_library(x) != "torch":
        return x
    from . import tensors

    return tensors.from_tensor(x, name)


def outline(x: Any) -> Any:
    """Stand in for a borrowed array, with no data, in checks of its shape and type."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if gpu_library(x) else x
