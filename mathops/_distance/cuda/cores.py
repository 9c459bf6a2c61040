"""The cores: what one column adds to the sums of one pair of rows.

The names are those of ``metrics.py``. Every product that meets a sum is an explicit
`fma`, so that a pair has the same bits wherever it lies in a tile, and either way round.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mathops._cuda.collectives import add, compensated_add, larger, smaller
from mathops._cuda.compiler import cuda, device_function, log2, power


class Variant(NamedTuple):
    """The choices that are compiled into a distance kernel."""

    real: Any  # np.float32 or np.float64
    core: str
    value: str  # see finish.py
    redo: str | None = None  # how to compute a doubtful pair again; see finish.py
    is_weighted: bool = False
    gap: str = "plain"  # or "periodic", or "shifted" by epsilon


class Parameters(NamedTuple):
    """The rest of a metric, passed at each launch. Floats have the arithmetic type."""

    weights: Any
    half_box: Any  # half of each period; the rows lie in [-half_box, half_box]
    matrix: Any  # VI, scaled to a unit diagonal
    matrix_scale: Any  # the factors that this moves to the columns
    centre: Any  # the dot tile reads (x - centre) * scale; zeros pad both to whole slabs
    scale: Any
    width: int  # the columns of the original rows
    whole_p: int
    p: Any
    epsilon: Any
    divisor: Any
    lowest: Any  # a sum below this may have lost terms to underflow
    highest: Any  # and one above this has overflowed, or will
    smallest_safe: Any  # rows with no smaller non-zero value cannot underflow
    guard: Any  # see `_whitened` and `_by_roots` in finish.py, and dot_tile.py


class Side(NamedTuple):
    """One input of a distance kernel."""

    rows: Any  # as prepared for the core
    originals: Any  # as `redo` needs them
    norms: Any  # squared: of whitened rows, or about the dot tile's centre
    starts: Any  # the first row of each set of the batch
    offset: int  # rows to skip in each set
    size: int  # rows to take from each set


class Core(NamedTuple):
    """`step(sums, at, a, b, gap, weight, parameters)` updates ``sums[at : at + sum_count]``.

    `fold(total, part)` moves a partial sum into its total, and returns both anew.
    """

    step: Callable[..., None]
    sum_count: int
    is_heavy: bool  # a step needs many registers of its own
    identity: Any
    merge: Callable[..., Any]
    fold: Callable[..., Any]
    difference: Callable[..., Any]  # of a, b, half_box and epsilon


@device_function
def raise_to(x, exponent):
    """Raise by repeated squaring, to an exponent of 1 or more."""
    base, remaining = x, exponent - 1
    result = x
    while remaining > 0:
        if remaining & 1:
            result *= base
        base *= base
        remaining >>= 1
    return result


@functools.cache
def make_core(real: Any, name: str, gap: str) -> Core:
    step = device_function(_steps(real)[name])
    sum_count = {"bray_curtis": 2, "nan_square": 2, "chords": 2, "contingency": 4}.get(name, 1)
    is_heavy = name in ("whole_power", "real_power", "canberra", "divergence")
    merge = {"largest": larger, "smallest": smaller}.get(name, add)
    identity = real(np.inf if name == "smallest" else 0)

    @device_function
    def keep_extreme(total, part):
        return merge(total, part), identity

    fold = compensated_add(real) if merge is add else keep_extreme
    return Core(step, sum_count, is_heavy, identity, merge, fold, _DIFFERENCES[gap])


@device_function
def _plain(a, b, half_box, epsilon):
    return a - b


@device_function
def _periodic(a, b, half_box, epsilon):
    # The way round, from two exact distances to the wall. box - |a - b| would cancel.
    around, direct = (half_box - abs(a)) + (half_box - abs(b)), abs(a - b)
    return around if around < direct else direct


@device_function
def _shifted(a, b, half_box, epsilon):
    return (a - b) + epsilon


_DIFFERENCES = {"plain": _plain, "periodic": _periodic, "shifted": _shifted}


def _steps(real: Any) -> dict[str, Callable[..., None]]:
    steps = {}

    def core(step):
        steps[step.__name__] = step

    # A bare literal would make float32 arithmetic float64.
    zero, half, one, two, infinity = map(real, (0, 0.5, 1, 2, np.inf))

    @core
    def square(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight * gap, gap, sums[at])

    @core
    def absolute(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight, abs(gap), sums[at])

    @core
    def cube(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight * abs(gap), gap * gap, sums[at])

    @core
    def whole_power(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight, raise_to(abs(gap), parameters.whole_p), sums[at])

    @core
    def real_power(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight, power(abs(gap), parameters.p), sums[at])

    @core
    def largest(sums, at, a, b, gap, weight, parameters):
        sums[at] = larger(sums[at], abs(gap))

    @core
    def smallest(sums, at, a, b, gap, weight, parameters):
        sums[at] = smaller(sums[at], abs(gap))

    @core
    def nonzero(sums, at, a, b, gap, weight, parameters):
        sums[at] += weight if abs(gap) > zero else gap  # the other gaps are 0 and NaN

    @core
    def unequal(sums, at, a, b, gap, weight, parameters):
        sums[at] += weight if a != b else zero

    @core
    def dot(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(a, b, sums[at])

    @core
    def product(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight, a * b, sums[at])

    @core
    def canberra(sums, at, a, b, gap, weight, parameters):
        top, bottom = abs(gap), abs(a) + abs(b)
        if bottom == infinity:  # perhaps only the addition overflowed
            top, bottom = abs(half * a - half * b), half * abs(a) + half * abs(b)
        if bottom != zero:
            sums[at] = cuda.fma(weight, top / bottom, sums[at])

    @core
    def bray_curtis(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight, abs(gap), sums[at])
        sums[at + 1] = cuda.fma(weight, abs(a + b), sums[at + 1])

    @core
    def nan_square(sums, at, a, b, gap, weight, parameters):
        is_present = (a == a) & (b == b)
        sums[at] = cuda.fma(gap, gap, sums[at]) if is_present else sums[at]
        sums[at + 1] += zero if is_present else one

    @core
    def chords(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(gap, gap, sums[at])
        sums[at + 1] = cuda.fma(a + b, a + b, sums[at + 1])

    @core
    def contingency(sums, at, a, b, gap, weight, parameters):
        sums[at] = cuda.fma(weight, a * b, sums[at])
        sums[at + 1] = cuda.fma(weight, a * (one - b), sums[at + 1])
        sums[at + 2] = cuda.fma(weight, (one - a) * b, sums[at + 2])
        sums[at + 3] = cuda.fma(weight, (one - a) * (one - b), sums[at + 3])

    @core
    def divergence(sums, at, a, b, gap, weight, parameters):
        mean = (a + b) * half
        if (a < zero) | (b < zero):  # infinite, as in SciPy
            sums[at] += abs(mean) + infinity
        elif mean != zero:
            # The two ratios to the mean add up to exactly 2, so their first-order errors cancel.
            above = smaller(two, larger(a, b) / mean)
            below = two - above
            term = cuda.fma(above, log2(above), below * log2(below) if below > zero else zero)
            sums[at] = cuda.fma(mean, larger(zero, term), sums[at])

    return steps
