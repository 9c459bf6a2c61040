"""The checked arguments of `allclose`, `isclose` and `mismatch`, and what a back end finds."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.byte_passes import join_masks
from mathops._base.device import HOST_TYPES, gpu_library
from mathops._base.imports import loaded
from mathops._base.names import UNLABELLED_TYPES, match_names
from mathops._base.reader import as_numbers
from mathops._base.validation import is_sparse

NAMES = "a", "b", "rtol", "atol"

# An integer may be rounded to a float only if the tolerance is this many times the rounding error.
# The rounding can then change only an entry that is within 0.1% of the tolerance.
BOUND_PER_ROUNDING = 1000


class Operands(NamedTuple):
    """Checked arguments. Each value is a Python number or an array that broadcasts."""

    values: tuple[Any, ...]  # a, b, rtol, atol
    shape: tuple[int, ...]
    equal_nan: bool
    workers: int | None


class Misses(NamedTuple):
    """The entries that are not close. `worst` is the index of the largest `excess`."""

    total: int = 0
    worst: tuple[int, ...] | None = None
    excess: float = -math.inf
    max_abs: float = 0.0
    max_rel: float = 0.0


def unravel(flat_index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Do as ``np.unravel_index``, in Python integers and so for any size."""
    index = []
    for length in reversed(shape):
        flat_index, position = divmod(flat_index, length)
        index.append(position)
    return tuple(reversed(index))


def defers_to_numpy(*given: Any) -> bool:
    """Tell whether an operand has arithmetic of its own, as a quantity with units does."""
    return any(type(x) not in HOST_TYPES and _has_own_arithmetic(x) for x in given)


def _has_own_arithmetic(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return type(x).__array_ufunc__ is not np.ndarray.__array_ufunc__
    is_plain = gpu_library(x) or type(x).__module__.startswith("dask.")
    return hasattr(type(x), "__array_function__") and not is_plain


def read_operands(
    given: tuple[Any, ...], equal_nan: bool, workers: int | None
) -> tuple[Operands, NDArray[np.bool_] | None]:
    """Check a, b, rtol and atol. Also return their joint mask, if any is a masked array."""
    if not UNLABELLED_TYPES.issuperset(map(type, given)):
        given = tuple(match_names(dict(zip(NAMES, given, strict=True))).values())
    values = [x if type(x) is float else read_values(x, NAMES[i]) for i, x in enumerate(given)]
    masked_array = loaded("numpy.ma", "MaskedArray")
    masked = [x for x in values if isinstance(x, masked_array)]
    if masked:
        values = [np.asarray(x) if np.ma.isMaskedArray(x) else x for x in values]
    kinds = [x.dtype.kind if hasattr(x, "dtype") else "" for x in values]
    if "m" in kinds:
        values = _count_ticks(values)
    shape = _broadcast_shape(values)
    _check_tolerances(*values[2:])
    if "O" in kinds or int in map(type, values):
        values[:2] = [_round_integers(x, NAMES[i], *values[2:]) for i, x in enumerate(values[:2])]
    if masked and any(map(is_sparse, values)):
        raise TypeError("a masked array cannot be compared with a sparse one; fill it first")
    mask = _joint_mask(masked, shape, workers) if masked else None
    return Operands(tuple(values), shape, bool(equal_nan), workers), mask


def _joint_mask(
    masked: list[Any], shape: tuple[int, ...], workers: int | None
) -> NDArray[np.bool_]:
    masks = [np.broadcast_to(x.mask, shape) for x in masked if x.mask is not np.ma.nomask]
    if not masks:
        return np.zeros(shape, bool)
    joint = join_masks(masks[0], masks[-1], workers)
    for mask in masks[1:-1]:
        joint |= mask
    return joint


def drop_masked(operands: Operands, mask: NDArray[np.bool_]) -> Operands:
    """Return the entries that are not masked, as vectors."""
    kept = ~mask
    values = tuple(
        np.broadcast_to(x, mask.shape)[kept] if np.ndim(x) else x for x in operands.values
    )
    return operands._replace(values=values, shape=(int(np.count_nonzero(kept)),))


def read_values(x: Any, name: str) -> Any:
    """Return a Python number, an array of numbers or timedeltas, or a sparse `a` or `b`."""
    is_tolerance = name in NAMES[2:]
    if type(x) in (int, bool):
        if abs(x) > sys.float_info.max:
            raise ValueError(f"{name} is an integer too large for float64")
        return float(x) if is_tolerance else x
    if is_tolerance:
        return as_numbers(x, name, "biufm", keep_mask=True)
    if type(x) is complex or is_sparse(x):
        return x
    return as_numbers(x, name, "biufmc", exact=True, keep_mask=True)


def _round_integers(x: Any, name: str, rtol: Any, atol: Any) -> Any:
    """Make floats of integers that no integer type holds, or refuse if that could matter."""
    if type(x) is int and not -(2**63) <= x < 2**64:
        floats: Any = float(x)
        if floats == x:
            return floats
    elif type(x) is np.ndarray and x.dtype.kind == "O":
        floats = x.astype(np.longdouble)
    else:
        return x
    _refuse_rounding(floats, name, rtol, atol)
    return floats


def _refuse_rounding(floats: Any, name: str, rtol: Any, atol: Any) -> None:
    """Raise if `floats` may hold rounded integers, and the tolerance is about as fine."""
    limits = np.finfo(np.result_type(floats))
    largest = np.max(np.abs(floats), where=np.isfinite(floats), initial=0)
    bound = np.min(atol) + np.min(rtol) * largest if np.size(atol) and np.size(rtol) else np.inf
    if largest >= 2 / limits.eps and bound < BOUND_PER_ROUNDING * limits.eps * largest:
        raise ValueError(
            f"{name} has integers near {largest:.3g} that no NumPy type can hold together with "
            "its other values, so a comparison with this tolerance would not be exact; compare "
            "them with ==, or use a larger tolerance"
        )


def _count_ticks(values: list[Any]) -> list[Any]:
    """Turn timedeltas into counts of their common unit. NaT becomes NaN."""
    is_time = [type(x) is np.ndarray and x.dtype.kind == "m" for x in values]
    if is_time[2]:
        raise TypeError("rtol must hold real numbers, got timedeltas")
    for x, name, timed in zip(values[:2], NAMES, is_time, strict=False):
        if not timed and np.asarray(x).dtype.kind not in "biu":
            raise TypeError(f"{name} cannot be compared with timedeltas; convert it to timedelta64")
    unit = np.result_type(*[x for x, timed in zip(values, is_time, strict=True) if timed])

    def ticks(x: NDArray[Any]) -> NDArray[Any]:
        counts, missing = x.astype(unit, copy=False).view(np.int64), np.isnat(x)
        return np.where(missing, np.longdouble("nan"), counts) if missing.any() else counts

    counted = [ticks(x) if timed else x for x, timed in zip(values, is_time, strict=True)]
    for x, name in zip(counted[:2], NAMES, strict=False):
        if np.asarray(x).dtype.kind == "f":  # on Windows and macOS, longdouble is only float64
            _refuse_rounding(x, name, *counted[2:])
    return counted


def _broadcast_shape(values: list[Any]) -> tuple[int, ...]:
    """Broadcast without NumPy, which refuses the sizes that a sparse array may have."""
    shapes = [getattr(x, "shape", ()) for x in values]
    shape: tuple[int, ...] = ()
    for other in shapes:
        if not shape:
            shape = other
        elif other and other != shape:
            ndim = max(len(shape), len(other))
            pairs = list(zip(*[((1,) * ndim + s)[-ndim:] for s in (shape, other)], strict=True))
            if any(m != n and 1 not in (m, n) for m, n in pairs):
                named = [f"{name} {s}" for name, s in zip(NAMES, shapes, strict=True) if s]
                raise ValueError(
                    f"operands could not be broadcast together with shapes {', '.join(named)}"
                )
            shape = tuple(n if m == 1 else m for m, n in pairs)
    if math.prod(shape) >= 2**63 and any(type(x) is np.ndarray and x.ndim for x in values):
        raise ValueError(
            f"the broadcast shape {shape} is too large for a dense operand; pass a scalar"
        )
    return shape


def _check_tolerances(rtol: Any, atol: Any) -> None:
    rtol, atol = _extreme(rtol), _extreme(atol)
    if not (math.isfinite(rtol) and math.isfinite(atol)):
        np.isclose(1.0, 1.0, rtol, atol)  # warns or raises, as np.errstate asks


def _extreme(tolerance: Any) -> float:
    """Return an entry that is not finite if there is one, without a temporary array."""
    if type(tolerance) is float or tolerance.ndim == 0:
        return float(tolerance)
    if tolerance.size and not any(tolerance.strides):  # one value, broadcast
        return float(tolerance.flat[0])
    lowest = float(tolerance.min(initial=0))
    return float(tolerance.max(initial=0)) if math.isfinite(lowest) else lowest
