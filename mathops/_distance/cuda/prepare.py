"""Work done once for each row, before a core reads it. The names are those of ``metrics.py``.

A row's result depends on its values and its width alone, so equal rows stay equal.
Statistics are float64 for either type of row.
"""

from typing import Any

import numpy as np

from mathops._cuda import compiler
from mathops._cuda.collectives import (
    across_lanes,
    add,
    block_range,
    blocks_for,
    compensated_add,
    lanes_for,
    larger,
    thread_range,
)
from mathops._cuda.compiler import cuda, device_function, fmod, frexp, ldexp, sqrt
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel

_fold, _sum_lanes, _max_lanes = compensated_add(np.float64), across_lanes(add), across_lanes(larger)


def normalise(rows: Any, preparation: str, weights: Any | None) -> Any:
    """Apply "unit", "centred_unit" or "simplex". The float64 `weights` are at most 1."""
    if preparation not in ("unit", "centred_unit", "simplex"):
        raise ValueError(f"the GPU has no preparation {preparation!r}")
    count, width = rows.shape
    lanes, out = lanes_for(width), xp.empty_like(rows)
    launch = _normalise(preparation, weights is not None)
    weights = rows if weights is None else weights  # never read, but an argument needs a type
    launch(blocks_for(count, lanes), rows, count, width, lanes, weights, out)
    return out


def wrap(rows: Any, half_box: Any) -> Any:
    """Move each value into [-half_box, half_box]."""
    out = xp.empty_like(rows)
    _wrap()(blocks_for(rows.size), rows, rows.size, rows.shape[1], half_box, out)
    return out


def truth_values(rows: Any) -> Any:
    """Replace each value but 0 by 1."""
    out = xp.empty_like(rows)
    _truth_values(rows.dtype.type)(blocks_for(rows.size), rows, rows.size, out)
    return out


def sphere(rows: Any) -> Any:
    """Turn float64 latitudes and longitudes into points in three dimensions."""
    latitude, longitude = rows[:, 0], rows[:, 1]
    points = xp.empty((len(rows), 3), rows.dtype)
    with np.errstate(invalid="ignore"):
        points[:, 0] = xp.cos(latitude) * xp.cos(longitude)
        points[:, 1] = xp.cos(latitude) * xp.sin(longitude)
        points[:, 2] = xp.sin(latitude)
    return points


@device_function
def _unit_factor(largest):
    """A power of two that brings `largest` near 1, or as near as a normal factor can."""
    exponent = frexp(largest)[1] if largest < np.inf else np.int32(0)
    return ldexp(1.0, np.int32(min(max(-exponent, -1020), 1020)))


@kernel
def _normalise(preparation: str, is_weighted: bool) -> Any:
    is_centred, is_simplex = preparation == "centred_unit", preparation == "simplex"
    threads = compiler.THREADS

    @device_function
    def deviation(x, weights, column, factor, mean, correction):
        centred = (np.float64(x) * factor - mean) - correction
        return centred * sqrt(weights[column]) if is_weighted else centred

    def run(rows, count, width, lanes, weights, out):
        shared = cuda.shared.array(threads, np.float64)
        team, lane = divmod(np.int64(cuda.threadIdx.x), lanes)
        for first in block_range(count, threads // lanes):
            start = (first + team) * width
            stop = width if first + team < count else 0

            largest = 0.0
            for column in range(lane, stop, lanes):
                largest = larger(largest, abs(np.float64(rows[start + column])))
            factor = _unit_factor(_max_lanes(shared, largest, lanes))

            # Starting from one of its values leaves a constant row exactly 0. The second
            # round removes the first mean's rounding error, which matters at a huge offset.
            mean = np.float64(rows[start]) * factor if is_centred and stop > 0 else 0.0
            correction = 0.0
            for _ in range(2 if is_centred else 0):
                mean += correction
                total = rest = mass = 0.0
                for column in range(lane, stop, lanes):
                    weight = np.float64(weights[column]) if is_weighted else 1.0
                    term = weight * (np.float64(rows[start + column]) * factor - mean)
                    total, rest = _fold(total, rest + term)
                    mass += weight
                correction = _sum_lanes(shared, total, lanes) / _sum_lanes(shared, mass, lanes)

            second_factor = 1.0
            if is_weighted:
                largest = 0.0
                for column in range(lane, stop, lanes):
                    x = deviation(rows[start + column], weights, column, factor, mean, correction)
                    largest = larger(largest, abs(x))
                second_factor = _unit_factor(_max_lanes(shared, largest, lanes))

            total = rest = 0.0
            for column in range(lane, stop, lanes):
                x = deviation(rows[start + column], weights, column, factor, mean, correction)
                x *= second_factor
                total, rest = _fold(total, rest + (abs(x) if is_simplex else x * x))
            total = _sum_lanes(shared, total, lanes)
            scale = second_factor / (total if is_simplex else sqrt(total))

            for column in range(lane, stop, lanes):
                x = deviation(rows[start + column], weights, column, factor, mean, correction)
                out[start + column] = x * scale

    return run


@kernel
def _wrap() -> Any:
    def run(values, count, width, half_box, out):
        for i in thread_range(count):
            # Each step is exact, which adding the period to a small negative value would not be.
            half, x = half_box[i % width], values[i]
            period = half + half
            if abs(x) > period:
                x = fmod(x, period)
            out[i] = x - period if x > half else x + period if x < -half else x

    return run


@kernel
def _truth_values(real: Any) -> Any:
    zero, one = real(0), real(1)

    def run(values, count, out):
        for i in thread_range(count):
            out[i] = one if values[i] != zero else zero

    return run
