"""Estimates V and VI from the rows, at any offset and scale."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._sparse_input.types import Compressed

from .parameters import BoundMetric, with_inverse_covariance

# Columns beyond 2^±400 have variances near the limits of float64, so their data are rescaled.
LARGEST_FOLDED_EXPONENT = 400
EXPONENT_OF_ZERO = -20_000  # below that of any number
# Rounding in the moments leaves a null eigenvalue at some tens of eps, times the largest one.
NULL_ROUNDINGS = 256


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
        """Change to larger units."""
        scale = np.ldexp(self.scatter.dtype.type(1), self.exponent - exponent)
        scatter = self.scatter * scale * (scale if self.scatter.ndim == 1 else scale[:, np.newaxis])
        return Moments(self.row_count, exponent, self.origin * scale, self.offset * scale, scatter)


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Combine two sets of rows, by the update of Chan, Golub and LeVeque."""
    exponent = np.maximum(first.exponent, second.exponent)
    count = first.row_count + second.row_count
    share = second.row_count / count
    with np.errstate(invalid="ignore", under="ignore"):
        first, second = first.in_units(exponent), second.in_units(exponent)
        shift = (second.origin - first.origin) + (second.offset - first.offset)
        between = shift * shift if first.scatter.ndim == 1 else np.outer(shift, shift)
        scatter = first.scatter + second.scatter + between * (first.row_count * share)
        return Moments(count, exponent, first.origin, first.offset + shift * share, scatter)


def apply_estimate(
    metric: BoundMetric, parts: Iterable[Moments]
) -> tuple[BoundMetric, NDArray[Any] | None]:
    """Complete the metric. Also return powers of two to scale the columns by, if needed."""
    moments = functools.reduce(merge_moments, parts)
    is_full = moments.scatter.ndim == 2
    column_count = len(moments.exponent)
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
        return metric._replace(weights=weights), rescale
    root = np.sqrt(spread)
    inverse = _invert_correlation((moments.scatter / root / root[:, np.newaxis]).astype(float))
    root = np.sqrt(weights)
    return with_inverse_covariance(metric, inverse * root * root[:, np.newaxis]), rescale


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
    is_null = values <= values.max(initial=0) * (len(values) + NULL_ROUNDINGS) * np.finfo(float).eps
    if is_null.any():
        column = int(np.flatnonzero(np.abs(vectors[:, 0]) > 1e-6)[-1])
        raise ValueError(
            f"the covariance is singular, with rank {(~is_null).sum()} of {len(values)}: "
            f"column {column} is a linear combination of others; drop it, or pass VI"
        )
    return vectors / values @ vectors.T


def exponent_of(largest: NDArray[Any]) -> NDArray[Any]:
    return np.where(largest == 0, EXPONENT_OF_ZERO, np.frexp(largest)[1])


def refuse_too_little_data(matrices: list[Any], metric: BoundMetric) -> None:
    """Fail on too few rows or stored entries, before making moments that may not fit in memory."""
    count, width = sum(matrix.shape[0] for matrix in matrices), matrices[0].shape[1]
    if metric.definition.needs_matrix and count <= width:
        raise ValueError(
            f"the covariance of {count} observations is singular: "
            f"{width} columns need at least {width + 1} rows; add rows, or pass VI"
        )
    if not all(isinstance(matrix, Compressed) for matrix in matrices):
        return
    if sum(len(matrix.data) for matrix in matrices) < width:
        used = np.unique(np.concatenate([[width], *(matrix.indices for matrix in matrices)]))
        column = int((used != np.arange(len(used))).argmax())
        raise _constant_column(column, is_full=metric.definition.needs_matrix)


def is_finite_estimate(metric: BoundMetric) -> bool:
    estimate = metric.matrix if metric.definition.needs_matrix else metric.weights
    return estimate is not None and bool(np.isfinite(estimate).all())


def check_observations(
    rows: Any, metric: BoundMetric, first_row: int = 0, of_set: str = ""
) -> None:
    """Refuse a NaN or an infinity in the rows from which V or VI is estimated.

    It would make every distance NaN. `pdist` and `cdist` return those, as SciPy does, but a search
    or a sum would hide them.
    """
    values = rows.data if isinstance(rows, Compressed) else rows
    if values.dtype.kind != "f" or (is_finite := np.isfinite(values)).all():
        return
    place = int(is_finite.argmin())
    if isinstance(rows, Compressed):
        row, column = rows.indptr.searchsorted(place, "right") - 1, rows.indices[place]
        value = values[place]
    else:
        row, column = divmod(place, rows.shape[1])
        value = values[row, column]
    name = "VI" if metric.definition.needs_matrix else "V"
    what = "a missing value (NaN)" if value != value else "an infinite value"
    raise ValueError(
        f"the rows from which {name} is estimated must be finite, but row {first_row + row}"
        f"{of_set} has {what} in column {column}; drop such rows, fill in the value, or pass a "
        f"{name} that was computed from the finite rows"
    )
