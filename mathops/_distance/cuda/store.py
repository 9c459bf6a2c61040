"""The back end's entry for distances: computes a result whole, or in pieces that fit."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.validation import FLOAT64
from mathops._cuda.arrays import convert, copy_into, require_gpu_type, to_gpu, to_host
from mathops._cuda.driver import wait, xp
from mathops._distance.estimate import Moments, exponent_of
from mathops._distance.half import HALF_OVERFLOW, refuse_overflow
from mathops._distance.pairs import Pairs

from .dot_form import try_guarded
from .plan import make_plan, row_products

PIECE_BYTES = 2**28  # of results that must be rounded or copied, and so are not made in place
PIECE_STEPS = 2**38  # pairs times columns in one launch, between chances to interrupt
VALUES_PER_CHUNK = 2**24  # of rows whose moments are taken at once


class Piece(NamedTuple):
    """Some sets of a batch, or some rows of one set. Spans are (offset, size) within a set."""

    sets: slice
    span_a: tuple[int, int]
    span_b: tuple[int, int]
    size: int  # of its result


def apply_parameters(pairs: Pairs) -> Pairs:
    """Put the rows on the GPU in the arithmetic type, and drop the columns of weight 0."""
    dtype, kept = pairs.arithmetic, pairs.metric.kept_columns
    require_gpu_type(dtype, "the result")  # which `out` may have widened
    pairs = pairs.map_rows(lambda rows: convert(to_gpu(rows), dtype))
    if kept is None:
        return pairs
    columns = to_gpu(np.flatnonzero(kept))
    pairs = pairs.map_rows(lambda rows: rows.take(columns, axis=1))
    return pairs._replace(metric=pairs.metric._replace(kept_columns=None))


def scale_columns(rows: Any, exponents: NDArray[Any]) -> Any:
    """Multiply each column of float64 rows by a power of two."""
    return xp.ldexp(rows, to_gpu(exponents.astype(np.int32)))


def partial_moments(matrices: list[Any], is_full: bool, workers: int | None) -> Iterator[Moments]:
    """Yield the moments, on the host, of each chunk of rows."""
    for matrix in matrices:
        step = max(VALUES_PER_CHUNK // max(matrix.shape[1], 1), 1)
        for start in range(0, len(matrix), step):
            rows = matrix[start : start + step]
            with np.errstate(invalid="ignore", over="ignore", under="ignore"):
                columns = convert(rows.T, FLOAT64)
                exponent = exponent_of(to_host(xp.abs(columns).max(axis=1)))
                columns = to_gpu(scale_columns(columns, -exponent[:, np.newaxis]))
                origin = columns[:, 0].copy()
                columns -= origin[:, np.newaxis]
                offset = columns.mean(axis=1)
                columns -= offset[:, np.newaxis]
            scatter = row_products(columns, columns, "matrix" if is_full else "paired")
            yield Moments(len(rows), exponent, to_host(origin), to_host(offset), to_host(scatter))


def store(
    pairs: Pairs, out: Any, workers: int | None, report: Report, *, is_resident: bool
) -> None:
    """Fill `out`, which is contiguous and not empty, and on the GPU if `is_resident`."""
    pairs = apply_parameters(pairs)
    plan = make_plan(pairs.a.data, pairs.b.data, pairs.metric)
    if pairs.layout != "paired":
        try_guarded(plan, pairs.count_a, pairs.count_b)
    starts_a, starts_b = _set_starts(pairs, 1), _set_starts(pairs, 2)
    is_in_place = is_resident and out.dtype == plan.dtype
    limit = PIECE_STEPS // max(plan.a.shape[1], 1)
    if report is not None or not is_in_place:
        limit = min(limit, PIECE_BYTES // plan.dtype.itemsize)

    flat, done = out.reshape(-1), 0
    for piece in _pieces(pairs, max(limit, 1)):
        if done:
            wait()
        part = flat[done : done + piece.size]
        results = part if is_in_place else xp.empty(piece.size, plan.dtype)
        sides = plan.sides((starts_a[piece.sets], starts_b[piece.sets]), piece.span_a, piece.span_b)
        plan.launch(pairs.layout, *sides, results)
        if (
            out.dtype.itemsize == 2
            and (xp.isfinite(results) & (abs(results) >= HALF_OVERFLOW)).any()
        ):
            refuse_overflow()
        if not is_in_place:
            copy_into(part, results)
        done += piece.size
        if report is not None:
            report(piece.size)


def _set_starts(pairs: Pairs, side: int) -> Any:
    """Find the first row of each set of the batch. `side` is where `axes` has its steps."""
    count = pairs.count_a if side == 1 else pairs.count_b
    starts = xp.zeros(1, np.int64)
    for axis in pairs.axes:
        steps = xp.arange(axis[0], dtype=np.int64) * (axis[side] * count)
        starts = (starts[:, np.newaxis] + steps).reshape(-1)
    return starts


def _pieces(pairs: Pairs, limit: int) -> Iterator[Piece]:
    """Cut the result, in order, into pieces of at most `limit` entries or else one row."""
    sets, size = math.prod(axis[0] for axis in pairs.axes), math.prod(pairs.item_shape)
    if size <= limit:
        for first in range(0, sets, limit // size):
            stop = min(first + limit // size, sets)
            spans = (0, pairs.count_a), (0, pairs.count_b)
            yield Piece(slice(first, stop), *spans, (stop - first) * size)
        return
    for number in range(sets):
        for band in _bands(pairs, limit):
            yield Piece(slice(number, number + 1), *band)


def _bands(pairs: Pairs, limit: int) -> Iterator[tuple[tuple[int, int], tuple[int, int], int]]:
    count_a, count_b = pairs.count_a, pairs.count_b
    if pairs.layout == "paired":
        for first in range(0, max(count_a, count_b), limit):
            size = min(limit, max(count_a, count_b) - first)
            span_a, span_b = ((first, size) if n > 1 else (0, 1) for n in (count_a, count_b))
            yield span_a, span_b, size
    elif pairs.layout == "matrix":
        step = max(limit // count_b, 1)
        for first in range(0, count_a, step):
            rows = min(step, count_a - first)
            yield (first, rows), (0, count_b), rows * count_b
    else:  # a band is the start of the condensed distances of the rows from `first` on
        first, last = 0, min(count_a, count_b - 1)
        while first < last:
            later = count_b - first
            rows = min(max(limit // later, 1), last - first)
            yield (first, rows), (first, later), rows * later - rows * (rows + 1) // 2
            first += rows
