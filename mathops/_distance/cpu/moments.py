"""The moments of rows on the host, for estimates of V and VI."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.estimate import EXPONENT_OF_ZERO, Moments, exponent_of
from mathops._sparse_input.types import Compressed

from .column_moments import centre_columns
from .products import row_products

VALUES_PER_CHUNK = 2**18  # a transposed copy of 2 MB, which its five passes find in cache
NANOSECONDS_PER_VALUE = 2  # for those passes


def partial_moments(
    matrices: Iterable[Any], is_full: bool, workers: int | None
) -> Iterator[Moments]:
    """Summarise dense or `Compressed` matrices, a chunk of rows at a time."""
    for matrix in matrices:
        count, width = matrix.shape
        is_compressed = isinstance(matrix, Compressed)
        if is_compressed and count and not is_full:
            yield _sparse_moments(matrix)
            continue
        step = max(VALUES_PER_CHUNK // max(width, 1), width if is_full else 1)
        for start in range(0, count, step):
            stop = start + step
            rows = matrix.dense_rows(start, stop) if is_compressed else matrix[start:stop]
            yield _dense_moments(rows, is_full, workers)


def _dense_moments(rows: NDArray[Any], is_full: bool, workers: int | None) -> Moments:
    columns = np.array(rows.T, np.promote_types(rows.dtype, np.float64), order="C")
    threads = thread_count(workers, columns.size * NANOSECONDS_PER_VALUE)
    exponent, origin, offset, scatter = centre_columns(columns, EXPONENT_OF_ZERO, threads)
    if is_full:
        scatter = row_products(columns, columns, workers)
    return Moments(len(rows), exponent, origin, offset, scatter)


def _sparse_moments(matrix: Compressed) -> Moments:
    count, width = matrix.shape
    by_column = matrix.astype(np.dtype(np.float64)).to_scipy().tocsc()
    stored = np.diff(by_column.indptr)
    starts = by_column.indptr[:-1][stored > 0]

    def reduce_columns(operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        result = np.zeros(width)
        result[stored > 0] = operation.reduceat(values, starts)
        return result

    with np.errstate(invalid="ignore", over="ignore", under="ignore"):
        exponent = exponent_of(reduce_columns(np.maximum, np.abs(by_column.data)))
        values = np.ldexp(by_column.data, -exponent.repeat(stored))
        origin = np.where(stored == count, reduce_columns(np.maximum, values), 0)
        values -= origin.repeat(stored)
        offset = reduce_columns(np.add, values) / count
        scatter = reduce_columns(np.add, np.square(values - offset.repeat(stored)))
        scatter += (count - stored) * offset**2
    return Moments(count, exponent, origin, offset, scatter)
