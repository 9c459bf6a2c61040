"""Closeness of dense operands: works out NumPy's types, and runs `compare` in them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64, allocate_result

from . import compare
from .compare import all_close_if_plain as all_close_if_plain

NANOSECONDS_PER_ENTRY = 0.5
FLOAT32_LARGEST = float(np.finfo(np.float32).max)
NO_INDICES = np.empty(0, np.int64)
ZERO = np.zeros((), np.float32)

# A Python number has no dtype. As in NumPy, it takes the type of the array that it meets.
Type = np.dtype[Any] | type


class Problem(NamedTuple):
    """Checked arguments. Each operand is a Python number or an array that broadcasts."""

    operands: tuple[Any, ...]  # a, b, rtol, atol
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


class _Plan(NamedTuple):
    rule: compare.Rule
    wide_rule: compare.Rule  # for Python numbers that the type of `rule` cannot hold
    is_complex: bool
    tolerance_bits: tuple[tuple[int, int] | None, ...]  # how Python tolerances are rounded


def count_misses(problem: Problem, most: int = 0) -> int:
    """Count the entries that are not close, but stop once there are more than `most`."""
    threads = _threads(problem)
    return _comparison(problem).count(most, threads) if all(problem.shape) else 0


def is_close(problem: Problem) -> NDArray[np.bool_]:
    shape, threads = problem.shape, _threads(problem)
    arrays = [x for x in problem.operands if type(x) is np.ndarray and x.ndim > 1]
    is_fortran = bool(arrays) and all(x.flags.f_contiguous for x in arrays)
    advice = "allclose and mismatch need no such array"
    result = allocate_result(shape[::-1] if is_fortran else shape, np.dtype(bool), advice)
    if is_fortran:
        result = result.T
    if result.size:
        _comparison(problem).fill(result, threads)
    return result


def find_misses(problem: Problem, ignored: NDArray[np.int64] = NO_INDICES) -> Misses:
    """Summarise the misses. Those at the sorted flat indices `ignored` are only counted."""
    threads = _threads(problem)
    if not all(problem.shape):
        return Misses()
    total, worst_at, *extremes = _comparison(problem).summarise(ignored, threads)
    worst = None if worst_at < 0 else unravel(worst_at, problem.shape)
    return Misses(total, worst, *extremes)


def unravel(flat_index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Do as ``np.unravel_index``, in Python integers and so for any size."""
    index = []
    for length in reversed(shape):
        flat_index, position = divmod(flat_index, length)
        index.append(position)
    return tuple(reversed(index))


def _threads(problem: Problem) -> int:
    return thread_count(problem.workers, math.prod(problem.shape) * NANOSECONDS_PER_ENTRY)


def _comparison(problem: Problem) -> compare.Comparison:
    a, b, rtol, atol = problem.operands
    if type(b) is not np.ndarray:
        b, rtol, atol = _fold_bound(a, b, rtol, atol)
    types: list[Any] = [getattr(x, "dtype", type(x)) for x in (a, b, rtol, atol)]
    plan = _plan(*types)
    if rtol_bits := plan.tolerance_bits[0]:
        rtol = _round(rtol, *rtol_bits)
    if atol_bits := plan.tolerance_bits[1]:
        atol = _round(atol, *atol_bits)
    rule, arrays = plan.rule, []
    for x in a, b, rtol, atol:
        if type(x) is not np.ndarray and max(abs(x.real), abs(x.imag)) > FLOAT32_LARGEST:
            rule = plan.wide_rule
        arrays.append(np.asarray(x))
    if plan.is_complex:
        arrays += [x.imag if x.dtype.kind == "c" else ZERO for x in arrays[:2]]
        arrays[:2] = [x.real for x in arrays[:2]]
    return compare.Comparison(rule, tuple(arrays), problem.shape, problem.equal_nan)


def _fold_bound(a: Any, b: Any, rtol: Any, atol: Any) -> tuple[Any, Any, Any]:
    """Work out once the float64 bound of a Python `b`, so that the rest can run in float32."""
    is_single = type(a) is np.ndarray and a.dtype.char in "fF"
    if is_single and type(rtol) is type(atol) is float and type(b) is not complex:
        bound = atol + rtol * abs(float(b))
        if abs(b) + abs(bound) < FLOAT32_LARGEST:
            return np.array(b, np.float32), 0.0, bound
    return b, rtol, atol


def _round(value: float, digits: int, lowest_exponent: int) -> float:
    """Round to `digits` bits, as a cast to a narrow float would but for overflow."""
    if not abs(value) < 2.0**1000:  # infinite, NaN, or liable to round up to infinity
        return value
    exponent = max(math.frexp(value)[1], lowest_exponent) - digits
    return math.ldexp(round(math.ldexp(value, -exponent)), exponent)


def _promote(*types: Type) -> np.dtype[Any] | None:
    """Return the real float type of a step, or None if it meets only Python numbers."""
    dtypes = [t for t in types if isinstance(t, np.dtype)]
    return np.finfo(np.result_type(*dtypes, 1.0)).dtype if dtypes else None


def _kind(x: Type) -> str:
    return np.dtype(x).kind


@functools.lru_cache(maxsize=256)
def _plan(a: Type, b: Type, rtol: Type, atol: Type) -> _Plan:
    """Follow the types through ``abs(a - b) <= atol + rtol * abs(b)``, as `np.isclose` has it."""
    is_complex = "c" in (_kind(a), _kind(b))
    if _kind(a) in "biu" and _kind(b) in "biu":
        fits_double = max(np.dtype(a).itemsize, np.dtype(b).itemsize) <= 4
        rule = compare.Rule("d" if fits_double else "q", False, ())
        return _Plan(rule, rule, False, (None, None))

    size = _promote(b)
    gap = _promote(a, _first(size, float))
    product = _promote(rtol, _first(size, float))
    bound = _promote(atol, _first(product, float))
    # Python numbers meet each other in float64, and are rounded when they first meet an array.
    rounded_to = _first(product, FLOAT64), FLOAT64 if product is None else bound
    steps = (
        _first(gap, FLOAT64),
        _first(size, product, FLOAT64),
        _first(product, bound, FLOAT64),
        _first(bound, gap, FLOAT64),
    )
    limits = [np.finfo(step) for step in steps]
    widest = max(step.itemsize for step in steps)
    if widest > 8 or all(step.itemsize == 8 for step in steps):
        rule = wide_rule = compare.Rule("g" if widest > 8 else "d", is_complex, ())
    else:
        rule = wide_rule = compare.Rule("d", is_complex, limits)
        if all(step == FLOAT32 for step in steps):
            rule = compare.Rule("f", is_complex, ())
    tolerance_bits = tuple(
        None if isinstance(given, np.dtype) else _bits(dtype)
        for given, dtype in zip((rtol, atol), rounded_to, strict=True)
    )
    return _Plan(rule, wide_rule, is_complex, tolerance_bits)


def _first(*choices: Any) -> Any:
    return next(choice for choice in choices if choice is not None)


def _bits(dtype: Any) -> tuple[int, int] | None:
    limits = np.finfo(dtype)
    return (limits.nmant + 1, limits.minexp + 1) if dtype.itemsize < 8 else None
