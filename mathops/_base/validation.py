"""Checks of single arguments and result types, which several families share."""

import functools
import math
import operator
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .imports import loaded

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

LARGEST_EXACT_FLOAT = 2**53  # from here on, different integers may round to one float64


class SparseLike(Protocol):
    """Any ``scipy.sparse`` array or matrix."""

    def tocsr(self) -> Any: ...


MatrixLike: TypeAlias = ArrayLike | SparseLike


def is_sparse(x: object) -> bool:
    """Tell a ``scipy.sparse`` object without importing SciPy."""
    if type(x) is np.ndarray:
        return False
    issparse = loaded("scipy.sparse", "issparse")
    return bool(issparse) and issparse(x)


def require_real(dtype: np.dtype[Any], name: str) -> None:
    require_kind(dtype, name, "biuf")


def require_kind(dtype: np.dtype[Any], name: str, kinds: str) -> None:
    """Refuse all but real numbers, and the complex ones or timedeltas that `kinds` may add."""
    if dtype.kind not in kinds:
        wanted = "numbers" if "c" in kinds else "real numbers"
        others = "or timedeltas" if "m" in kinds else "(bool, integer or float)"
        found = {"c": "complex values", "U": "text", "S": "text", "T": "text", "M": "times"}
        raise TypeError(
            f"{name} must hold {wanted} {others}, "
            f"got {found.get(dtype.kind, 'values')} of type {dtype}"
        )


def has_large_values(array: NDArray[Any], limit: int = LARGEST_EXACT_FLOAT) -> bool:
    """Tell whether a finite value is so large that float64 may not tell it from the next one."""
    if 256**array.dtype.itemsize <= limit or not array.size:
        return False
    if array.dtype.kind in "iu":
        return max(-int(array.min()), int(array.max())) >= limit
    sizes = np.abs(array)
    return bool(((sizes >= limit) & (sizes < np.inf)).any())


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
