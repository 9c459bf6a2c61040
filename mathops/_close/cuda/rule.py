"""The rule ``|a - b| <= atol + rtol * |b|``, in the types that NumPy gives its steps.

A kernel reads each value as two floats: the parts of a complex number, the upper and lower
halves of an integer, or a real number and 0.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mathops._base.validation import FLOAT32, FLOAT64
from mathops._close.step_types import (
    Steps,
    exceeds_float32,
    kind_of_numbers,
    step_types,
    types_of,
)
from mathops._cuda.compiler import cuda, device_function, frexp, ldexp, sqrt, unfused_multiply


class Rule(NamedTuple):
    real: Any  # np.float32 or np.float64
    numbers: str  # "real", "complex" or "integer"
    # If the steps' types differ or are float16, the arithmetic is float64, rounded to these.
    steps: Steps | None = None


def choose_rule(values: tuple[Any, ...]) -> Rule:
    """Each of a, b, rtol and atol is an array or a Python number."""
    return _rule_for(exceeds_float32(values), *types_of(values))


@functools.lru_cache(maxsize=256, typed=True)
def _rule_for(is_huge: bool, *types: Any) -> Rule:
    numbers = kind_of_numbers(*types[:2])
    if numbers == "integer":
        return Rule(np.float64, numbers)
    steps = step_types(*types)
    if set(steps) == {FLOAT64} or (set(steps) == {FLOAT32} and not is_huge):
        return Rule(steps.gap.type, numbers)
    return Rule(np.float64, numbers, steps)


@functools.cache
def make_splitter(rule: Rule, dtype: np.dtype[Any]) -> Any:
    """Return a function from a value of `a` or `b` to its two floats."""
    real, zero = rule.real, rule.real(0)
    whole = np.uint64 if dtype.kind == "u" else np.int64
    half_bits, lower_half = whole(32), whole(2**32 - 1)

    def halves(x):
        return real(whole(x) >> half_bits) * 2.0**32, real(whole(x) & lower_half)

    def parts(x):
        return real(x.real), real(x.imag)

    def alone(x):
        return real(x), zero

    is_integer = rule.numbers == "integer"
    return device_function(halves if is_integer else parts if dtype.kind == "c" else alone)


@functools.cache
def make_judge(rule: Rule) -> Any:
    """Return a function for whether an entry is close, and its gap, size, bound and unit.

    The unit is what the three measures were divided by to keep them finite. It is infinite
    or NaN if a value is.
    """
    return _judge_integers() if rule.numbers == "integer" else _judge_floats(rule)


def _judge_integers() -> Any:
    multiply = unfused_multiply(np.float64)

    @device_function
    def judge(a_high, a_low, b_high, b_low, rtol, atol, equal_nan):
        high, low = a_high - b_high, a_low - b_low  # both exact
        difference = high + low
        lost = low - (difference - high)  # to the rounding of that sum
        gap, size = abs(difference), abs(b_high + b_low)
        bound = atol + multiply(rtol, size)
        is_close = (gap < bound) | ((gap == bound) & (lost * difference <= 0)) | (gap == 0)
        return is_close, gap, size, bound, 1.0

    return judge


@functools.cache
def _rounder(dtype: np.dtype[Any]) -> Any:
    """Return a function that rounds a float64 as a cast to `dtype` would, but for overflow."""
    smallest = float(np.finfo(dtype).tiny)
    lever = math.ldexp(0.75, np.finfo(np.float64).nmant - np.finfo(dtype).nmant)

    def unchanged(x):
        return x

    def rounded(x):
        # Adding a number whose last bit is the one to keep rounds off the bits below it.
        size = min(abs(x), 2.0**960) if abs(x) > smallest else smallest
        shift = ldexp(lever, frexp(size)[1])
        return (x + shift) - shift

    return device_function(unchanged if dtype == FLOAT64 else rounded)


def _judge_floats(rule: Rule) -> Any:
    zero, one, four, infinity, nan = map(rule.real, (0, 1, 4, np.inf, np.nan))
    is_complex, multiply = rule.numbers == "complex", unfused_multiply(rule.real)
    as_gap, as_size, as_rtol, as_product, as_atol, as_bound = map(
        _rounder, rule.steps or [FLOAT64] * len(Steps._fields)
    )

    @device_function
    def magnitude(x, y):
        """NumPy's formula, whose squares cannot overflow."""
        most, least = (abs(x), abs(y)) if abs(x) > abs(y) else (abs(y), abs(x))
        ratio = least / (one if most == zero else most)
        return multiply(most, sqrt(cuda.fma(ratio, ratio, one)))

    @device_function
    def measure(a, a_imag, b, b_imag, rtol, atol):
        gap, size = abs(as_gap(as_gap(a) - as_gap(b))), abs(as_size(b))
        if is_complex:
            gap = as_gap(magnitude(gap, as_gap(as_gap(a_imag) - as_gap(b_imag))))
            size = as_size(magnitude(size, as_size(b_imag)))
        return gap, size, as_bound(atol + as_product(multiply(rtol, size)))

    @device_function
    def judge(a, a_imag, b, b_imag, rtol, atol, equal_nan):
        relative, absolute, unit = as_rtol(rtol), as_atol(atol), one
        gap, size, bound = measure(a, a_imag, b, b_imag, relative, absolute)
        is_close = gap <= bound
        if not (is_close and bound < infinity):  # a finite bound on the gap settles it
            a_is_nan, b_is_nan = (a != a) | (a_imag != a_imag), (b != b) | (b_imag != b_imag)
            if a_is_nan or b_is_nan:
                is_close, unit = a_is_nan and b_is_nan and equal_nan != 0, nan
            else:
                if max(abs(a), abs(a_imag), abs(b), abs(b_imag)) == infinity:
                    unit = infinity
                elif not (gap < infinity and abs(bound) < infinity):
                    unit = four  # enough for a difference, and for its magnitude
                    gap, size, bound = measure(
                        a / unit, a_imag / unit, b / unit, b_imag / unit, relative, absolute / unit
                    )
                is_equal = as_gap(a) == as_gap(b) and as_gap(a_imag) == as_gap(b_imag)
                is_close = is_equal or (gap <= bound and unit < infinity)
        return is_close, gap, size, bound, unit

    return judge
