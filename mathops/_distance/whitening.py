"""Mahalanobis distances as Euclidean ones between whitened rows, for both back ends."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Whitened rows are off by a few roundings of their own length. So a squared distance is trusted
# down to this share of the two squared norms, by the type's size.
WHITENED_GUARDS = {4: 2.0**-6, 8: 2.0**-10}


def square_root_factor(matrix: NDArray[Any]) -> NDArray[Any] | None:
    """Return F with F' F = matrix, or None if the matrix is not positive semidefinite."""
    if not matrix.size or not np.isfinite(matrix).all():
        return None
    matrix = matrix.astype(np.float64)
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrix).T  # unlike eigh, it wakes no threads for a small matrix
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -values[-1] * len(values) * np.finfo(np.float64).eps:
        return None
    return (vectors * np.sqrt(np.maximum(values, 0))).T
