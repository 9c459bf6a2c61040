"""To scikit-learn a row of zeros is at a cosine distance of 1 from every other, not at NaN."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ._estimator import are_zero

DENSE_GROWTH = 4  # times the columns, that dense rows may gain before they are made sparse


def with_zero_rows_apart(X: Any) -> Any:
    """Give each row of zeros a column of its own, and so a right angle to every other row."""
    if not len(zero_rows := np.flatnonzero(are_zero(X))):
        return X
    count = len(zero_rows)
    entries = np.ones(count, X.dtype if X.dtype != np.float16 else np.float32)
    padding = scipy.sparse.csr_array((entries, (zero_rows, np.arange(count))), (X.shape[0], count))
    if scipy.sparse.issparse(X) or count > DENSE_GROWTH * X.shape[1]:
        return scipy.sparse.hstack([scipy.sparse.csr_array(X, dtype=entries.dtype), padding], "csr")
    return np.hstack([X, padding.toarray()])


def with_zero_rows_last(
    tree: NDArray[np.float64], is_zero: NDArray[np.bool_], min_samples: int
) -> NDArray[np.float64] | None:
    """Turn HDBSCAN's tree of the other rows into that of all, which needs no more columns.

    If no core distance is above 1, any two rows meet at 1 by way of a row of zeros, and nothing
    changes below. Return None unless that is sure.
    """
    count, zero_rows = len(tree) + 1, np.flatnonzero(is_zero)
    if len(zero_rows) < min_samples - 1 and (tree[tree[:, 2] > 1, :2] < count).any():
        return None
    steps, merges = np.arange(len(zero_rows)), len(is_zero) + np.arange(count - 1)
    numbers = np.append(np.flatnonzero(~is_zero), merges)
    below = np.c_[numbers[tree[:, :2].astype(np.intp)], np.minimum(tree[:, 2], 1), tree[:, 3]]
    above = np.c_[zero_rows, merges[-1] + steps, np.ones(len(steps)), count + 1 + steps]
    return np.vstack([below, above])
