"""Closeness of dense values: runs `compare` in the types that NumPy would use."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.memory import allocate_result
from mathops._base.threads import thread_count
from mathops._close.operands import Misses, Operands, unravel
from mathops._close.step_types import (
    FLOAT32_LARGEST,
    Type,
    exceeds_float32,
    kind_of_numbers,
    step_types,
    types_of,
)

from . import compare
from .compare import all_close_if_plain as all_close_if_plain

NANOSECONDS_PER_ENTRY = 0.5  # two float32 values, at one core's share of memory bandwidth
NO_INDICES = np.empty(0, np.int64)
ZERO = np.zeros((), np.float32)


class _Plan(NamedTuple):
    rule: compare.Rule
    wide_rule: compare.Rule  # for Python numbers that the type of `rule` cannot hold
    is_complex: bool
    tolerance_bits: tuple[tuple[int, int] | None, ...]  # how Python tolerances are rounded


def count_misses(operands: Operands, most: int = 0, mask: NDArray[np.bool_] | None = None) -> int:
    """Count the entries that are not close, but stop once there are more than `most`."""
    threads = _threads(operands)
    return _comparison(operands, mask).count(most, threads) if all(operands.shape) else 0


def is_close(operands: Operands) -> NDArray[np.bool_]:
    shape, threads = operands.shape, _threads(operands)
    arrays = [x for x in operands.values if type(x) is np.ndarray and x.ndim > 1]
    is_fortran = bool(arrays) and all(x.flags.f_contiguous for x in arrays)
    advice = "allclose and mismatch compare without allocating a result"
    result = allocate_result(shape[::-1] if is_fortran else shape, np.dtype(bool), advice)
    if is_fortran:
        result = result.T
    if result.size:
        _comparison(operands).fill(result, threads)
    return result


def find_misses(
    operands: Operands,
    ignored: NDArray[np.int64] = NO_INDICES,
    mask: NDArray[np.bool_] | None = None,
) -> Misses:
    """Summarise the misses. Those at the sorted flat indices `ignored` are only counted."""
    threads = _threads(operands)
    if not all(operands.shape):
        return Misses()
    total, worst_at, *extremes = _comparison(operands, mask).summarise(ignored, threads)
    worst = None if worst_at < 0 else unravel(worst_at, operands.shape)
    return Misses(total, worst, *extremes)


def _threads(operands: Operands) -> int:
    return thread_count(operands.workers, math.prod(operands.shape) * NANOSECONDS_PER_ENTRY)


def _comparison(operands: Operands, mask: NDArray[np.bool_] | None = None) -> compare.Comparison:
    a, b, rtol, atol = operands.values
    if type(b) is not np.ndarray:
        b, rtol, atol = _fold_bound(a, b, rtol, atol)
    plan = _plan(*types_of((a, b, rtol, atol)))
    if rtol_bits := plan.tolerance_bits[0]:
        rtol = _round(rtol, *rtol_bits)
    if atol_bits := plan.tolerance_bits[1]:
        atol = _round(atol, *atol_bits)
    rule = plan.wide_rule if exceeds_float32((a, b, rtol, atol)) else plan.rule
    arrays = [np.asarray(x) for x in (a, b, rtol, atol)]
    if plan.is_complex:
        arrays += [x.imag if x.dtype.kind == "c" else ZERO for x in arrays[:2]]
        arrays[:2] = [x.real for x in arrays[:2]]
    comparison = compare.Comparison(rule, tuple(arrays), operands.shape, operands.equal_nan)
    if mask is not None:
        comparison.leave_out(mask)
    return comparison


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


@functools.lru_cache(maxsize=256, typed=True)
def _plan(*types: Type) -> _Plan:
    kind = kind_of_numbers(*types[:2])
    if kind == "integer":
        fits_double = max(np.dtype(t).itemsize for t in types[:2]) <= 4
        rule = compare.Rule("d" if fits_double else "q", False, ())
        return _Plan(rule, rule, False, (None, None))

    steps, is_complex = step_types(*types), kind == "complex"
    sizes = {step.itemsize for step in steps}
    if max(sizes) > 8 or sizes == {8}:
        rule = wide_rule = compare.Rule("g" if max(sizes) > 8 else "d", is_complex, ())
    else:
        rounded = steps.gap, steps.size, steps.product, steps.bound
        rule = wide_rule = compare.Rule("d", is_complex, [np.finfo(step) for step in rounded])
        if sizes == {4}:
            rule = compare.Rule("f", is_complex, ())
    tolerance_bits = _bits(types[2], steps.rtol), _bits(types[3], steps.atol)
    return _Plan(rule, wide_rule, is_complex, tolerance_bits)


def _bits(given: Type, step: np.dtype[Any]) -> tuple[int, int] | None:
    """Return the digits and lowest exponent that a Python tolerance is rounded to, if any."""
    if isinstance(given, np.dtype) or step.itemsize >= 8:
        return None
    return np.finfo(step).nmant + 1, np.finfo(step).minexp + 1
