"""Checks the arguments of `allclose`, `isclose` and `mismatch`."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import as_array, is_sparse
from mathops._close.cpu.dense import Problem

NAMES = "a", "b", "rtol", "atol"


def defers_to_numpy(a: Any, b: Any) -> bool:
    """Tell whether a subclass, such as an array with units, has arithmetic of its own."""
    return any(
        isinstance(x, np.ndarray) and type(x).__array_ufunc__ is not np.ndarray.__array_ufunc__
        for x in (a, b)
    )


def read_problem(
    given: tuple[Any, ...], equal_nan: bool, workers: int | None
) -> tuple[Problem, NDArray[np.bool_] | None]:
    """Check a, b, rtol and atol. Also return their joint mask, if any is a masked array."""
    ma = sys.modules.get("numpy.ma")
    masked = [x for x in given if isinstance(x, ma.MaskedArray)] if ma else []
    if masked:
        given = tuple(x.data if np.ma.isMaskedArray(x) else x for x in given)
    operands = [x if type(x) is float else _read(x, NAMES[i]) for i, x in enumerate(given)]
    kinds = [x.dtype.kind if hasattr(x, "dtype") else "" for x in operands]
    if "m" in kinds:
        operands = _count_ticks(operands)
    shape = _broadcast_shape(operands)
    _check_tolerances(*operands[2:])
    mask = np.zeros(shape, bool) if masked else None
    for x in masked:
        mask |= x.mask
    return Problem(tuple(operands), shape, bool(equal_nan), workers), mask


def drop_masked(problem: Problem, mask: NDArray[np.bool_]) -> Problem:
    """Return the entries that are not masked, as vectors."""
    if any(map(is_sparse, problem.operands)):
        raise TypeError("a masked array cannot be compared with a sparse one; fill it first")
    kept = ~mask
    operands = tuple(
        np.broadcast_to(x, mask.shape)[kept] if np.ndim(x) else x for x in problem.operands
    )
    return problem._replace(operands=operands, shape=(int(np.count_nonzero(kept)),))


def _read(x: Any, name: str) -> Any:
    """Return a Python number, an array of numbers or timedeltas, or a sparse `a` or `b`."""
    is_tolerance = name in NAMES[2:]
    if type(x) in (int, bool):
        if -(2**63) <= x < 2**64 and not is_tolerance:
            return x
        try:
            return float(x)
        except OverflowError:
            raise ValueError(f"{name} is an integer too large for float64") from None
    if not is_tolerance and (type(x) is complex or is_sparse(x)):
        return x
    array = as_array(x, name)
    if array.dtype.kind == "O":
        array = _read_objects(array, name)
    if array.dtype.kind not in ("biufm" if is_tolerance else "biufmc"):
        wanted = "real numbers" if is_tolerance else "numbers"
        raise TypeError(f"{name} must hold {wanted} or timedeltas, got type {array.dtype}")
    return array


def _read_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Convert Python numbers, such as a mixed DataFrame gives. Integers stay exact."""
    for value in array.flat:
        if isinstance(value, str | bytes) or not hasattr(value, "__abs__"):
            raise TypeError(f"{name} must hold numbers, got {value!r}")
    try:
        numbers = np.array(array.tolist()).reshape(array.shape)
        return numbers.astype(np.float64) if numbers.dtype.kind == "O" else numbers
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def _count_ticks(operands: list[Any]) -> list[Any]:
    """Turn timedeltas into counts of their common unit. NaT becomes NaN."""
    is_time = [type(x) is np.ndarray and x.dtype.kind == "m" for x in operands]
    if is_time[2]:
        raise TypeError("rtol must hold real numbers, got timedeltas")
    for x, name, timed in zip(operands[:2], NAMES, is_time, strict=False):
        if not timed and np.asarray(x).dtype.kind not in "biu":
            raise TypeError(f"{name} cannot be compared with timedeltas; give it their type")
    unit = np.result_type(*[x for x, timed in zip(operands, is_time, strict=True) if timed])

    def ticks(x: NDArray[Any]) -> NDArray[Any]:
        counts, missing = x.astype(unit, copy=False).view(np.int64), np.isnat(x)
        return np.where(missing, np.longdouble("nan"), counts) if missing.any() else counts

    return [ticks(x) if timed else x for x, timed in zip(operands, is_time, strict=True)]


def _broadcast_shape(operands: list[Any]) -> tuple[int, ...]:
    """Broadcast without NumPy, which refuses the sizes that a sparse array may have."""
    shapes = [getattr(x, "shape", ()) for x in operands]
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
    if math.prod(shape) >= 2**63 and any(type(x) is np.ndarray and x.ndim for x in operands):
        raise ValueError(f"the broadcast shape {shape} is too large for a dense operand")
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
