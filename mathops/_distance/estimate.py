"""Estimates V and VI from the rows, at any offset and scale."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.cpu.column_moments import centre_columns
from mathops._distance.cpu.products import row_products
from mathops._sparse_input.types import Compressed

from .parameters import Measure, with_inverse_covariance

VALUES_PER_CHUNK = 2**18
NANOSECONDS_PER_VALUE = 2

# Columns beyond 2^±400 have variances near the limits of float64, so their data are rescaled.
LARGEST_FOLDED_EXPONENT = 400
EXPONENT_OF_ZERO = -20_000  # below that of any number


class Moments(NamedTuple):
    """The moments of some rows, with each column in units of ``2**exponent``.

    The mean is ``origin + offset``, where the origin is one of the rows. That keeps the
    digits of a small spread around a large value, and a constant column's spread at 0.
    """

    row_count: int
    exponent: NDArray[Any]
    origin: NDArray[Any]
    offset: NDArray[Any]
    scatter: NDArray[Any]  # sums of squared deviations, or the matrix of their products

    def in_units(self, exponent: NDArray[Any]) -> "Moments":
        shift = self.exponent - exponent
        other_shift = shift if self.scatter.ndim == 1 else shift[:, np.newaxis]
        origin, offset = np.ldexp(self.origin, shift), np.ldexp(self.offset, shift)
        scatter = np.ldexp(self.scatter, shift + other_shift)
        return Moments(self.row_count, exponent, origin, offset, scatter)


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Combine two sets of rows, by the update of Chan, Golub and LeVeque."""
    exponent = np.maximum(first.exponent, second.exponent)
    count = first.row_count + second.row_count
    share = second.row_count / count
    with np.errstate(invalid="ignore", under="ignore"):
        first, second = first.in_units(exponent), second.in_units(exponent)
        gap = (second.origin - first.origin) + (second.offset - first.offset)
        between = gap * gap if first.scatter.ndim == 1 else np.outer(gap, gap)
        scatter = first.scatter + second.scatter + between * (first.row_count * share)
        return Moments(count, exponent, first.origin, first.offset + gap * share, scatter)


def moments_of(matrices: Iterable[Any], measure: Measure, workers: int | None) -> Moments:
    """Summarise all rows of some dense or `Compressed` matrices, not all empty."""
    return functools.reduce(merge_moments, _partial_moments(matrices, measure, workers))


def apply_estimate(measure: Measure, moments: Moments) -> tuple[Measure, NDArray[Any] | None]:
    """Complete the measure. Also return powers of two to scale the columns by, if needed."""
    is_full = moments.scatter.ndim == 2
    column_count = len(moments.exponent)
    if is_full and moments.row_count <= column_count:
        raise ValueError(
            f"the covariance of {moments.row_count} observations is singular: "
            f"{column_count} columns need at least {column_count + 1} rows; or pass VI"
        )
    spread = np.diagonal(moments.scatter) if is_full else moments.scatter
    if np.count_nonzero(spread) < column_count:
        raise _constant_column(int((spread == 0).argmax()), is_full)

    is_extreme = np.abs(moments.exponent) > LARGEST_FOLDED_EXPONENT
    folded, rescale = moments.exponent, None
    if np.count_nonzero(is_extreme):
        folded = np.where(is_extreme, 0, moments.exponent)
        rescale = folded - moments.exponent
    weights = np.ldexp((moments.row_count - 1) / spread, -2 * folded)
    if not is_full:
        return measure._replace(weights=weights), rescale
    root = np.sqrt(spread)
    inverse = _invert_correlation((moments.scatter / root / root[:, np.newaxis]).astype(float))
    root = np.sqrt(weights)
    return with_inverse_covariance(measure, inverse * root * root[:, np.newaxis]), rescale


def _constant_column(column: int, is_full: bool) -> ValueError:
    consequence = "the covariance is singular" if is_full else "it cannot be standardised"
    return ValueError(
        f"column {column} has a variance of 0, so {consequence}; "
        f"drop it, or pass {'VI' if is_full else 'V'}"
    )


def _invert_correlation(correlation: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(correlation).all():
        return np.full_like(correlation, np.nan)
    with contextlib.suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(correlation)  # unlike eigh, it wakes no threads for a small matrix
        # The eigenvalues are at most d, and at least 1 / (d * this).
        if np.abs(inverse).max(initial=0) * len(inverse) ** 3 * np.finfo(float).eps < 1e-3:
            return inverse
    values, vectors = np.linalg.eigh(correlation)
    is_null = values <= values.max(initial=0) * len(values) * np.finfo(float).eps
    if is_null.any():
        column = int(np.flatnonzero(np.abs(vectors[:, 0]) > 1e-6)[-1])
        raise ValueError(
            f"the covariance is singular, with rank {(~is_null).sum()} of {len(values)}: "
            f"column {column} is a combination of others; drop it, or pass VI"
        )
    return row_products(vectors / values, vectors, workers=1)


def _partial_moments(
    matrices: Iterable[Any], measure: Measure, workers: int | None
) -> Iterator[Moments]:
    is_full = measure.metric.name == "mahalanobis"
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


def exponent_of(largest: NDArray[Any]) -> NDArray[Any]:
    return np.where(largest == 0, EXPONENT_OF_ZERO, np.frexp(largest)[1])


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


def refuse_empty_column(matrices: list[Any], measure: Measure) -> None:
    """Fail early on sparse input with fewer entries than columns, whose moments may not fit."""
    width = matrices[0].shape[1]
    if not all(isinstance(matrix, Compressed) for matrix in matrices):
        return
    if sum(len(matrix.data) for matrix in matrices) < width:
        used = np.unique(np.concatenate([[width], *(matrix.indices for matrix in matrices)]))
        column = int((used != np.arange(len(used))).argmax())
        raise _constant_column(column, is_full=measure.metric.name == "mahalanobis")
