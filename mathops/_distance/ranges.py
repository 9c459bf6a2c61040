"""Estimates each column's range from the rows' finite values, for a metric of tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .estimate import LARGEST_FOLDED_EXPONENT
from .parameters import BoundMetric


def extremes_of(matrices: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Return each column's lowest and highest finite value, or NaN, as two rows.

    They have the extremes of the rows that they come from, so this also merges its own results.
    """
    ends = []
    for rows in matrices:
        rows = rows if rows.dtype.kind == "f" else rows.astype(np.float64)
        found = _extremes(rows)
        if np.isinf(found).any():
            found = _extremes(np.where(np.isfinite(rows), rows, np.nan))
        ends.append(found)
    return _extremes(np.concatenate(ends))


def _extremes(rows: NDArray[Any]) -> NDArray[Any]:
    return np.array([end.reduce(rows, axis=0, initial=np.nan) for end in (np.fmin, np.fmax)])


def apply_ranges(
    metric: BoundMetric, extremes: NDArray[Any]
) -> tuple[BoundMetric, NDArray[Any] | None]:
    """Complete the metric. Also return powers of two to scale the columns by, if needed."""
    extremes = np.nan_to_num(extremes).astype(np.longdouble)
    exponent = np.frexp(np.abs(extremes).max(axis=0))[1]
    is_extreme = np.abs(exponent) > LARGEST_FOLDED_EXPONENT
    rescale = np.where(is_extreme, -exponent, 0)
    with np.errstate(under="ignore"):
        lowest, highest = np.ldexp(extremes, rescale)
    return metric._replace(ranges=highest - lowest), rescale if is_extreme.any() else None
