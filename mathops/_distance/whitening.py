"""Mahalanobis distances as Euclidean ones between whitened rows, for both back ends."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Whitened rows are off by a few roundings of their own length. So a squared distance is trusted
# down to this share of the two squared norms, by the type's size.
WHITENED_GUARDS = {4: 2.0**-6, 8: 2.0**-10}
# A singular matrix that was rounded, as to float32, has negative eigenvalues far below this share
# of the largest. Its condition number then covers what cancels between terms of the two signs.
LARGEST_NEGATIVE_SHARE = 2.0**-10
NULL_ROUNDINGS = 4  # no more than a quadratic form in that type is off by in any case


def square_root_factor(matrix: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """Return F with F' F = matrix, or None if the matrix is not positive semidefinite."""
    factor, signs = signed_factor(matrix, dtype)
    return factor if signs is None else None


def signed_factor(
    matrix: NDArray[Any], dtype: np.dtype[Any]
) -> tuple[NDArray[Any] | None, NDArray[Any] | None]:
    """Return F and signs with F' diag(signs) F = matrix. The signs are None if all are 1.

    F is None unless the matrix is nearly positive semidefinite. A negative eigenvalue that rounding
    the matrix to `dtype` could make counts as 0.
    """
    if not matrix.size or not np.isfinite(matrix).all():
        return None, None
    matrix = matrix.astype(np.float64)
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrix).T, None  # unlike eigh, it wakes no threads if small
    values, vectors = np.linalg.eigh(matrix)
    rounding = max(len(values) * np.finfo(np.float64).eps, NULL_ROUNDINGS * np.finfo(dtype).eps)
    if values[0] >= -values[-1] * rounding:
        return (vectors * np.sqrt(np.maximum(values, 0))).T, None
    if values[0] >= -values[-1] * LARGEST_NEGATIVE_SHARE:
        return (vectors * np.sqrt(np.abs(values))).T, np.sign(values)
    return None, None
