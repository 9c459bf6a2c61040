"""Checks and conversions that several families of functions share."""

import functools
import math
import operator
import os
import sys
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)


class SparseLike(Protocol):
    """Any ``scipy.sparse`` array or matrix."""

    def tocsr(self) -> Any: ...


MatrixLike: TypeAlias = ArrayLike | SparseLike


def is_sparse(x: object) -> bool:
    """Tell a ``scipy.sparse`` object without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and type(x) is not np.ndarray and sparse.issparse(x)


def as_array(x: Any, name: str) -> NDArray[Any]:
    """Convert as ``np.asarray`` does, but refuse masked entries and sparse input."""
    if type(x) is np.ndarray:
        return x
    if is_sparse(x):
        raise TypeError(f"{name} must be dense, got a sparse {type(x).__name__}; use toarray()")
    masked = sys.modules.get("numpy.ma")
    if masked is not None and masked.is_masked(x):
        raise ValueError(f"{name} has masked entries; fill or drop them first")
    try:
        return np.asarray(x)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None


def as_real_array(x: Any, name: str) -> NDArray[Any]:
    """Return an array of booleans, integers or floats."""
    array = as_array(x, name)
    if array.dtype.kind == "O":
        if any(isinstance(value, str | bytes | None) for value in array.flat):
            raise TypeError(f"{name} must hold real numbers, got text or None")
        try:
            is_long = any(isinstance(value, np.longdouble) for value in array.flat)
            return array.astype(np.longdouble if is_long else np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from None
    require_real(array.dtype, name)
    return array


def require_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biuf":
        kinds = {"c": "complex values", "U": "text", "S": "text", "T": "text"}
        raise TypeError(
            f"{name} must hold real numbers (bool, integer or float), "
            f"got {kinds.get(dtype.kind, 'values')} of type {dtype}"
        )


def as_integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def as_real_number(value: Any, name: str) -> float:
    """Return a float that is not NaN."""
    if not isinstance(value, float | int):
        array = np.asarray(value)
        is_fraction = array.dtype.kind == "O" and hasattr(value, "__float__")
        if array.ndim or not (array.dtype.kind in "biuf" or is_fraction):
            raise TypeError(f"{name} must be a real number, got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float; use inf") from None
    if math.isnan(number):
        raise ValueError(f"{name} must be a real number, got NaN")
    return number


@functools.lru_cache(maxsize=256)
def float_result_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Promote as NumPy does, and take float64 for integers and booleans."""
    promoted = np.result_type(*dtypes)
    return promoted.newbyteorder("=") if promoted.kind == "f" else FLOAT64


def arithmetic_type(result_type: np.dtype[Any]) -> np.dtype[Any]:
    return FLOAT32 if result_type.itemsize == 2 else result_type


def allocate_result(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> NDArray[Any]:
    """Return an empty array, or raise a MemoryError that gives its size and the `advice`.

    The system may grant more than it has, and then kill the process as the pages are
    touched. So a result larger than all memory is refused here.
    """
    size = math.prod(shape) * dtype.itemsize
    try:
        if size < 2**30 or size <= total_memory():
            return np.empty(shape, dtype)
    except MemoryError:
        pass
    raise MemoryError(
        f"the result, of shape {shape} and type {dtype}, needs {size / 1e9:,.1f} GB, "
        f"which cannot be allocated; {advice}"
    )


def total_memory() -> int:
    """Count the bytes of memory and swap."""
    try:
        with open("/proc/meminfo") as lines:
            kilobytes = [
                line.split()[1] for line in lines if line.startswith(("MemTotal", "SwapTotal"))
            ]
        return 1024 * sum(map(int, kilobytes))
    except OSError:
        if hasattr(os, "sysconf"):
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return sys.maxsize
