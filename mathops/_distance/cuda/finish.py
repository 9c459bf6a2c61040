"""From a core's sums to a distance, and the slow way for pairs whose sums are in doubt.

- `value(sums, at, parameters)` is the distance.
- `doubts(sums, at, lowest, norms, parameters)` says that the sums left the type's range,
  or cancelled. `lowest` is that of the parameters, or 0 if nothing can have underflowed.
- `redo(a, start_a, b, start_b, parameters)` computes one pair in one thread, at any scale.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mathops._cuda.collectives import compensated_add, larger
from mathops._cuda.compiler import atan2, cuda, device_function, power, sqrt

from .cores import Variant, make_core, raise_to


class Finish(NamedTuple):
    value: Callable[..., Any]
    doubts: Callable[..., Any]
    redo: Callable[..., Any]


@functools.cache
def make_finish(variant: Variant) -> Finish:
    value = device_function(_values(variant)[variant.value])
    doubts, redo = _REDOS[variant.redo](variant, value)
    return Finish(value, device_function(doubts), device_function(redo))


def _values(variant: Variant) -> dict[str, Callable[..., Any]]:
    zero, half, one, two = map(variant.real, (0, 0.5, 1, 2))
    largest_correction = variant.real(1024) * np.finfo(variant.real).eps
    is_whole = variant.core != "real_power"

    def total(sums, at, parameters):
        return sums[at]

    def signed(sums, at, parameters):
        return zero - sums[at]

    def mean(sums, at, parameters):
        return sums[at] / parameters.divisor

    def square_root(sums, at, parameters):
        return sqrt(sums[at])

    def root_mean(sums, at, parameters):
        return sqrt(sums[at] / parameters.divisor)

    def root(sums, at, parameters):
        # One step of Newton's method undoes the rounding of 1 / p, so the root of 27 is 3.
        guess = power(sums[at], one / parameters.p)
        back = raise_to(guess, parameters.whole_p) if is_whole else power(guess, parameters.p)
        correction = (sums[at] - back) / sums[at] / parameters.p
        return cuda.fma(guess, correction, guess) if abs(correction) < largest_correction else guess

    def nan_norm(sums, at, parameters):
        return sqrt(sums[at] * parameters.divisor / (parameters.divisor - sums[at + 1]))

    def quotient(sums, at, parameters):
        return sums[at] / sums[at + 1]

    def angle(sums, at, parameters):
        return two if sums[at] > two + two else half * sums[at]

    def arc(sums, at, parameters):
        return two * atan2(sqrt(sums[at]), sqrt(sums[at + 1]))

    # The contingency table is: both true, two ways to differ, both false.
    def dice(sums, at, parameters):
        differ = sums[at + 1] + sums[at + 2]
        return differ / cuda.fma(two, sums[at], differ)

    def jaccard(sums, at, parameters):
        differ = sums[at + 1] + sums[at + 2]
        return zero if differ == zero else differ / (sums[at] + differ)

    def rogerstanimoto(sums, at, parameters):
        twice = two * (sums[at + 1] + sums[at + 2])
        return twice / (sums[at] + sums[at + 3] + twice)

    def russellrao(sums, at, parameters):
        not_both = sums[at + 1] + sums[at + 2] + sums[at + 3]
        return not_both / (sums[at] + not_both)

    def sokalsneath(sums, at, parameters):
        twice = two * (sums[at + 1] + sums[at + 2])
        return twice / (sums[at] + twice)

    def yule(sums, at, parameters):
        crossed = sums[at + 1] * sums[at + 2]
        return (
            zero if crossed == zero else two * crossed / cuda.fma(sums[at], sums[at + 3], crossed)
        )

    values = [total, signed, mean, square_root, root_mean, root, nan_norm, quotient, angle, arc]
    values += [dice, jaccard, rogerstanimoto, russellrao, sokalsneath, yule]
    return {value.__name__: value for value in values}


def _never(variant: Variant, value: Any) -> tuple[Any, Any]:
    """For sums that cannot leave the type's range."""
    zero = variant.real(0)

    def doubts(sums, at, lowest, norms, parameters):
        return False

    def redo(a, start_a, b, start_b, parameters):
        return zero

    return doubts, redo


def _column_reader(variant: Variant) -> Any:
    """Return a function for a column's two values and their gap, all times `factor`."""
    difference = make_core(variant.real, variant.core, variant.gap).difference
    is_periodic = variant.gap == "periodic"

    @device_function
    def read(a, start_a, b, start_b, column, factor, parameters):
        x, y = a[start_a + column] * factor, b[start_b + column] * factor
        half_box = parameters.half_box[column] * factor if is_periodic else factor
        return x, y, difference(x, y, half_box, parameters.epsilon * factor)

    return read


def _scaled_value(variant: Variant, value: Any) -> Any:
    """Return a function for the value of rows times `factor`, with gaps over `scale`."""
    real, is_weighted = variant.real, variant.is_weighted
    step, sum_count, _, identity, _, fold, _ = make_core(real, variant.core, variant.gap)
    read, one = _column_reader(variant), real(1)

    @device_function
    def scaled_value(a, start_a, b, start_b, factor, scale, parameters):
        totals = cuda.local.array(sum_count, real)
        parts = cuda.local.array(sum_count, real)
        for i in range(sum_count):
            totals[i] = parts[i] = identity
        for column in range(parameters.width):
            x, y, gap = read(a, start_a, b, start_b, column, factor, parameters)
            weight = parameters.weights[column] if is_weighted else one
            step(parts, 0, x, y, gap / scale, weight, parameters)
            for i in range(sum_count):
                totals[i], parts[i] = fold(totals[i], parts[i])
        return value(totals, 0, parameters)

    return scaled_value


def _rescaled(variant: Variant, value: Any) -> tuple[Any, Any]:
    """For p-norms: divide the gaps by the one that dominates the sum."""
    zero, half, one, infinity = map(variant.real, (0, 0.5, 1, np.inf))
    read, scaled_value = _column_reader(variant), _scaled_value(variant, value)
    is_squared = variant.core == "square" and variant.value == "total"
    last = int(variant.core == "nan_square")  # where it counts the missing columns

    def doubts(sums, at, lowest, norms, parameters):
        is_empty = last > 0 and sums[at + last] == parameters.divisor
        return (sums[at] < lowest or sums[at] > parameters.highest) and not is_empty

    def redo(a, start_a, b, start_b, parameters):
        seeks_least = parameters.p < zero
        factor = scale = one
        for attempt in range(2):  # perhaps only the subtraction overflows
            factor = half if attempt else one
            scale = infinity if seeks_least else zero
            for column in range(parameters.width):
                size = abs(read(a, start_a, b, start_b, column, factor, parameters)[2])
                if (size < scale) if seeks_least else (size > scale):
                    scale = size
            if scale < infinity:
                break
        distance = scale
        if zero < scale < infinity:
            distance = scaled_value(a, start_a, b, start_b, factor, scale, parameters)
            distance = distance * scale / factor
            if is_squared:
                distance = distance * scale / factor
        return distance

    return doubts, redo


def _shrunk(variant: Variant, value: Any) -> tuple[Any, Any]:
    """For a quotient of two sums, which does not change when the rows are scaled."""
    one, infinity = variant.real(1), variant.real(np.inf)
    factor = variant.real(2.0**-48)  # no row in memory has enough columns to overflow after this
    scaled_value = _scaled_value(variant, value)

    def doubts(sums, at, lowest, norms, parameters):
        return sums[at] == infinity or sums[at + 1] == infinity

    def redo(a, start_a, b, start_b, parameters):
        return scaled_value(a, start_a, b, start_b, factor, one, parameters)

    return doubts, redo


def _by_roots(variant: Variant, value: Any) -> tuple[Any, Any]:
    """For an inner product: the terms' roots stay in range where the terms do not."""
    zero, one, infinity = map(variant.real, (0, 1, np.inf))
    largest, is_weighted = np.finfo(variant.real).max, variant.is_weighted
    fold = compensated_add(variant.real)

    @device_function
    def root_of(x, y, column, parameters):
        weight = parameters.weights[column] if is_weighted else one
        return min(largest, sqrt(abs(x)) * sqrt(abs(y)) * sqrt(weight))

    def doubts(sums, at, lowest, norms, parameters):
        size = abs(sums[at])
        return not size < infinity or parameters.guard < size < parameters.lowest

    def redo(a, start_a, b, start_b, parameters):
        scale = total = rest = zero
        for column in range(parameters.width):
            x, y = a[start_a + column], b[start_b + column]
            if abs(x) < infinity and abs(y) < infinity:
                scale = larger(scale, root_of(x, y, column, parameters))
            else:
                total += x * y
        if total == zero and scale > zero:
            for column in range(parameters.width):
                x, y = a[start_a + column], b[start_b + column]
                share = root_of(x, y, column, parameters) / scale
                signed = share if (x < zero) == (y < zero) else -share
                total, rest = fold(total, cuda.fma(signed, share, rest))
            total = total * scale * scale
        return zero - total

    return doubts, redo


def _whitened(variant: Variant, value: Any) -> tuple[Any, Any]:
    """For Mahalanobis: whitening loses digits where a distance is small beside the norms."""
    zero, infinity = variant.real(0), variant.real(np.inf)
    rounding = variant.real(16) * np.finfo(variant.real).eps
    fold = compensated_add(variant.real)

    @device_function
    def gap(a, start_a, b, start_b, column, parameters):
        return (a[start_a + column] - b[start_b + column]) * parameters.matrix_scale[column]

    def doubts(sums, at, lowest, norms, parameters):
        return not larger(parameters.lowest, parameters.guard * norms) <= sums[at] < infinity

    def redo(a, start_a, b, start_b, parameters):
        width, scale = parameters.width, zero
        for i in range(width):
            scale = larger(scale, abs(gap(a, start_a, b, start_b, i, parameters)))
        distance = scale
        if zero < scale < infinity:
            total = rest = size = zero
            for i in range(width):
                product = product_rest = zero
                for j in range(width):
                    share = gap(a, start_a, b, start_b, j, parameters) / scale
                    term = cuda.fma(parameters.matrix[i * width + j], share, product_rest)
                    product, product_rest = fold(product, term)
                share = gap(a, start_a, b, start_b, i, parameters) / scale
                total, rest = fold(total, cuda.fma(share, product, rest))
                size += abs(share)
            is_rounding_error = zero < -total <= rounding * size * size
            distance = zero if is_rounding_error else scale * sqrt(total)
        return distance

    return doubts, redo


_REDOS = {
    None: _never,
    "rescaled": _rescaled,
    "shrunk": _shrunk,
    "by roots": _by_roots,
    "whitened": _whitened,
}
