"""Allocates arrays on the GPU, and moves and converts them."""

import contextlib
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import FLOAT32, FLOAT64

from .collectives import blocks_for, thread_range
from .compiler import SIMULATED
from .driver import xp
from .kernels import kernel


def require_gpu_type(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise TypeError(f"{name} has type {dtype}, which is not supported on a GPU; use the CPU")


def to_gpu(x: Any, name: str = "an input") -> Any:
    """Return a C-contiguous array on the GPU. It may be the caller's own, so must not change."""
    require_gpu_type(x.dtype, name)
    if not x.dtype.isnative:
        x = x.astype(x.dtype.newbyteorder("="))
    if SIMULATED or isinstance(x, xp.ndarray):
        return xp.asarray(x, order="C")
    # asarray would stage it in pinned memory, rounded up to a power of two, and keep that.
    copy = xp.empty(x.shape, x.dtype)
    copy.set(np.asarray(x))
    return copy


def to_host(x: Any) -> NDArray[Any]:
    """Copy an array from the GPU, after waiting for the stream."""
    return np.asarray(x) if SIMULATED else x.get()


def copy_into(out: Any, x: Any) -> None:
    """Fill a contiguous array of the same shape and any type, on the GPU or the host."""
    with np.errstate(over="ignore", under="ignore"):
        x = convert(x, out.dtype)
    if isinstance(out, xp.ndarray):
        out[...] = x
    else:
        x.get(out=out)


def allocate_result(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> Any:
    size = math.prod(shape) * dtype.itemsize
    if size <= sys.maxsize:
        with contextlib.suppress(MemoryError):
            return xp.empty(shape, dtype)
    raise MemoryError(
        f"the result, of shape {shape} and type {dtype}, needs {size / 1e9:,.1f} GB, "
        f"which cannot be allocated on the GPU; {advice}"
    )


def convert(x: Any, dtype: np.dtype[Any]) -> Any:
    """Return a C-contiguous array of `dtype`, copying only if need be."""
    if {x.dtype, dtype} != {FLOAT32, FLOAT64}:
        return x.astype(dtype, order="C", copy=False)
    converted = xp.empty(x.shape, dtype)  # CuPy would lose the subnormals
    _copy()(blocks_for(x.size), to_gpu(x), x.size, converted)
    return converted


@kernel
def _copy() -> Any:
    def run(values, count, out):
        for i in thread_range(count):
            out[i] = values[i]

    return run
