"""Linkage in a matrix of all distances: square if that fits with ease, and else condensed."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.memory import needing_memory, total_memory
from mathops._base.progress import Report, share_of
from mathops._base.threads import thread_count
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs

from .cpu.cluster_matrix import CondensedClusters, SquareClusters
from .cpu.feed import Feed, MatrixTally
from .cpu.merging import agglomerate
from .precomputed import Precomputed, check_signs, is_ready, later_entries, read_finite, stored_type
from .types import Merges, pair_count

NANOSECONDS_PER_PAIR = 5
# A square matrix is faster, but the system may grant memory that it does not have. This share of it
# leaves room for the caller's condensed vector and for other programs.
SQUARE_SHARE = 0.5
ALWAYS_FITS = 2**26  # bytes, for which the system is not asked
NO_MATRIX = (
    "the methods single, ward, centroid and median need no matrix if y holds the observations. If "
    "y holds distances, overwrite_y=True uses them as the matrix"
)


def merge_rows_by_matrix(pairs: Pairs, method: str, workers: int | None, report: Report) -> Merges:
    count = pairs.count_a
    matrix = _allocate(count, stored_type(pairs.arithmetic), method)
    source = make_source(pairs, workers)
    threads = threads_for(source, pair_count(count), workers)
    Feed(source, MatrixTally(matrix, count), threads, share_of(report, 0.5)).run_triangle()
    return _merge(matrix, matrix, count, method, None, workers, share_of(report, 0.5))


def merge_precomputed(
    given: Precomputed, method: str, may_overwrite: bool, workers: int | None, report: Report
) -> Merges:
    values, count, dtype = given.values, given.row_count, given.dtype
    if may_overwrite and is_ready(values, dtype) and values.flags.writeable:
        matrix = values
    else:
        matrix = _allocate(count, dtype, method)
        if matrix.ndim == 1 or not is_ready(values, dtype):
            with np.errstate(over="ignore", under="ignore"):
                for row in range(count):
                    later_entries(matrix, count, row)[:] = later_entries(values, count, row)
            values = matrix
    return _merge(values, matrix, count, method, given.rounding, workers, report)


def _allocate(count: int, dtype: np.dtype[Any], method: str) -> NDArray[Any]:
    size = count * count * dtype.itemsize
    if size <= ALWAYS_FITS or size <= SQUARE_SHARE * total_memory():
        with contextlib.suppress(MemoryError):
            return np.empty((count, count), dtype)
    with needing_memory(size // 2, f"the matrix for {method} linkage of {count:,} rows", NO_MATRIX):
        return np.empty(pair_count(count), dtype)


def _merge(
    triangle: NDArray[Any],
    matrix: NDArray[Any],
    count: int,
    method: str,
    rounding: float | None,
    workers: int | None,
    report: Report,
) -> Merges:
    """`triangle` has the distances, and is `matrix` itself unless that is an empty square.

    `rounding` is that of precomputed distances, and None leaves negative ones as they are.
    """
    threads = thread_count(workers, pair_count(count) * NANOSECONDS_PER_PAIR)
    square = matrix if matrix.ndim == 2 else None
    smallest, largest = read_finite(triangle, count, square, threads)
    if rounding is not None and smallest.min() < 0:
        check_signs(triangle, smallest, largest, rounding)
        for row in np.flatnonzero(smallest < 0).tolist():
            entries = later_entries(matrix, count, row)
            negative = np.flatnonzero(entries < 0)
            entries[negative] = 0
            if square is not None:
                square[row + 1 + negative, row] = 0
    kind = CondensedClusters if square is None else SquareClusters
    return Merges(*agglomerate(kind(method, matrix, count, largest.max(), threads), report))
