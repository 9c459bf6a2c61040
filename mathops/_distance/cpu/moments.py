"""The moments and extremes of rows on the host, for estimates of V, VI and ranges."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64
from mathops._distance.estimate import EXPONENT_OF_ZERO, Moments
from mathops._sparse_input.transposition import Transposer
from mathops._sparse_input.types import Compressed

from . import tuning
from .column_moments import centre_runs, centre_sparse_columns, extremes_of_runs
from .dense_rows import as_rows
from .products import products_within

# Threads summarise runs of rows apart. With runs this large, merging those takes a few percent.
RUN_ROWS, RUN_VALUES = 1024, 2**14
RUN_ROWS_PER_COLUMN = 32  # where a run's summary is a matrix
VALUES_PER_CHUNK = 2**22  # of the centred copy for such matrices: 32 MB, with work for many threads
NANOSECONDS_PER_VALUE = 2


def partial_extremes(matrices: Iterable[Any], workers: int | None) -> Iterator[NDArray[Any]]:
    """Thin each dense matrix out to far fewer rows with the same finite extremes."""
    for rows in matrices:
        length = _run_length(rows.shape[1], is_full=False)
        is_long = len(rows) > length and rows.dtype.kind in "biuf"
        yield extremes_of_runs(rows, length, _threads(rows, workers)) if is_long else rows


def partial_moments(
    matrices: Iterable[Any], is_full: bool, workers: int | None
) -> Iterator[Moments]:
    """Summarise dense or `Compressed` matrices, in parts that are still to be merged."""
    for matrix in matrices:
        count, width = matrix.shape
        is_compressed = isinstance(matrix, Compressed)
        if is_compressed and count and not is_full:
            yield _sparse_moments(matrix, workers)
            continue
        step = max(VALUES_PER_CHUNK // max(width, 1), width) if is_full else max(count, 1)
        for start in range(0, count, step):
            stop = start + step
            rows = matrix.dense_rows(start, stop) if is_compressed else matrix[start:stop]
            yield _dense_moments(rows, is_full, workers)


def _run_length(width: int, is_full: bool) -> int:
    return max(RUN_ROWS, RUN_VALUES // max(width, 1), RUN_ROWS_PER_COLUMN * width * is_full)


def _threads(values: NDArray[Any], workers: int | None) -> int:
    return thread_count(workers, values.size * NANOSECONDS_PER_VALUE)


def _dense_moments(rows: NDArray[Any], is_full: bool, workers: int | None) -> Moments:
    count, width = rows.shape
    run_count = math.ceil(count / _run_length(width, is_full))
    length, centred = math.ceil(count / run_count), None  # so that the last is hardly shorter
    if is_full:
        centred = np.empty((run_count, width, length), np.promote_types(rows.dtype, FLOAT64))
    summaries = centre_runs(rows, length, centred, EXPONENT_OF_ZERO, _threads(rows, workers))
    exponent, origin, offset, scatter = summaries
    if centred is not None:
        scatter = np.moveaxis(products_within(centred, workers), 0, -1)
    if run_count == 1:
        return Moments(count, exponent[:, 0], origin[:, 0], offset[:, 0], scatter[..., 0])
    counts = np.minimum(length, count - length * np.arange(run_count))
    return _merge_runs(counts, exponent, origin, offset, scatter)


def _merge_runs(
    counts: NDArray[Any],
    exponent: NDArray[Any],
    origin: NDArray[Any],
    offset: NDArray[Any],
    scatter: NDArray[Any],
) -> Moments:
    """Do as `merge_moments`, for all at once. Each last axis is that of the runs."""
    count, highest = int(counts.sum()), exponent.max(axis=1)
    with np.errstate(invalid="ignore", under="ignore"):
        scale = np.ldexp(origin.dtype.type(1), exponent - highest[:, np.newaxis])
        origin = origin * scale
        means = (origin - origin[:, :1]) + offset * scale
        mean = (means * counts).sum(axis=1) / count
        shifts = (means - mean[:, np.newaxis]) * np.sqrt(counts.astype(mean.dtype))
        if scatter.ndim == 2:
            scatter = (scatter * scale * scale + shifts * shifts).sum(axis=1)
        else:
            within = np.einsum("ijr,ir,jr->ij", scatter, scale, scale)
            scatter = within + np.einsum("ir,jr->ij", shifts, shifts)
    return Moments(count, highest, origin[:, 0], mean, scatter)


def _sparse_moments(matrix: Compressed, workers: int | None) -> Moments:
    values = matrix.data
    if values.dtype != FLOAT32:
        values = as_rows(values[:, np.newaxis], FLOAT64, workers)[:, 0]
    threads = thread_count(workers, len(values) * tuning.SPARSE_PASS_NANOSECONDS)
    columns = Transposer(matrix, threads).transpose(values)
    values, count = as_rows(columns.data[:, np.newaxis], FLOAT64, workers), matrix.shape[0]
    summaries = centre_sparse_columns(values, columns.indptr, count, EXPONENT_OF_ZERO, threads)
    return Moments(count, *summaries)
