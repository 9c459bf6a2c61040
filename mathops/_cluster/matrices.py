"""Linkage in a matrix of all distances: square if that fits with ease, and else condensed."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64, allocate_result, total_memory
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs

from .cpu.cluster_matrix import CondensedClusters, SquareClusters
from .cpu.feed import Feed
from .cpu.merging import agglomerate
from .cpu.tally import MatrixTally
from .cpu.triangle import read_triangle
from .types import Merges, NotFinite, pair_count, share_of

NANOSECONDS_PER_PAIR = 5
# A square is the faster, but the system grants memory that it does not have. This share of it
# leaves room for the caller's condensed vector and for other programs.
SQUARE_SHARE = 0.5
ALWAYS_FITS = 2**26  # bytes, for which the system is not asked


def stored_type(arithmetic: np.dtype[Any]) -> np.dtype[Any]:
    return FLOAT32 if arithmetic == FLOAT32 else FLOAT64


def is_ready(vector: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    return vector.dtype == dtype and vector.flags.c_contiguous and vector.flags.aligned


def merge_rows_by_matrix(pairs: Pairs, method: str, workers: int | None, report: Report) -> Merges:
    count = pairs.count_a
    matrix = _allocate(count, stored_type(pairs.arithmetic), method)
    source = make_source(pairs, workers)
    threads = threads_for(source, pair_count(count), workers)
    Feed(source, MatrixTally(matrix, count), threads, share_of(report, 0.5)).run_pairs(True)
    return _merge(matrix, matrix, count, method, workers, share_of(report, 0.5))


def merge_condensed(
    vector: NDArray[Any],
    count: int,
    method: str,
    dtype: np.dtype[Any],
    may_overwrite: bool,
    workers: int | None,
    report: Report,
) -> Merges:
    if may_overwrite and is_ready(vector, dtype) and vector.flags.writeable:
        return _merge(vector, vector, count, method, workers, report)
    matrix = _allocate(count, dtype, method)
    if matrix.ndim == 2 and is_ready(vector, dtype):
        return _merge(vector, matrix, count, method, workers, report)
    with np.errstate(over="ignore", under="ignore"):
        for row in range(count):
            stored = _later_entries(matrix, count, row)
            stored[:] = _later_entries(vector, count, row)
    return _merge(matrix, matrix, count, method, workers, report)


def _later_entries(matrix: NDArray[Any], count: int, row: int) -> NDArray[Any]:
    """View a row's distances to later rows."""
    if matrix.ndim == 2:
        return matrix[row, row + 1 :]
    start = pair_count(count) - pair_count(count - row)
    return matrix[start : start + count - row - 1]


def _allocate(count: int, dtype: np.dtype[Any], method: str) -> NDArray[Any]:
    size = count * count * dtype.itemsize
    if size <= ALWAYS_FITS or size <= SQUARE_SHARE * total_memory():
        with contextlib.suppress(MemoryError):
            return np.empty((count, count), dtype)
    try:
        return allocate_result((pair_count(count),), dtype, "")
    except MemoryError:
        raise MemoryError(
            f"{method} linkage of {count:,} rows needs a matrix of {size / 2e9:,.1f} GB, which "
            "cannot be allocated. From rows, the methods single, ward, centroid and median need "
            "none; a condensed vector can serve as the matrix with overwrite_y=True"
        ) from None


def _merge(
    triangle: NDArray[Any],
    matrix: NDArray[Any],
    count: int,
    method: str,
    workers: int | None,
    report: Report,
) -> Merges:
    """`triangle` has the distances, and is `matrix` itself unless that is an empty square."""
    threads = thread_count(workers, pair_count(count) * NANOSECONDS_PER_PAIR)
    largest = read_triangle(triangle, count, matrix if matrix.ndim == 2 else None, threads)
    for row in np.flatnonzero(~np.isfinite(largest))[:1]:
        entries = _later_entries(triangle, count, row)
        at = np.isfinite(entries).argmin()
        raise NotFinite(row, row + 1 + at, entries[at])
    if matrix.ndim == 2:
        return Merges(*agglomerate(SquareClusters(method, matrix, largest.max(), threads), report))
    clusters = CondensedClusters(method, matrix, count, largest.max(), threads)
    return Merges(*agglomerate(clusters, report))
