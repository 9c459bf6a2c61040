"""Reads the weights of rows, and the rows from which picking starts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.reader import as_real_array
from mathops._base.validation import as_integer
from mathops._distance.pairs import Pairs


def read_weights(
    weights: Any, name: str, row_count: int, rows: str, *, takes_columns: bool = False
) -> NDArray[np.float64]:
    """Return a finite number, or with `takes_columns` several, for each row. None stands for 1."""
    if weights is None:
        return np.ones(row_count)
    given = as_real_array(weights, name)
    if given.shape[:1] != (row_count,) or given.ndim > 1 + takes_columns:
        wanted = f"({row_count},)" + (f" or ({row_count}, c)" if takes_columns else "")
        raise ValueError(
            f"{name} must have shape {wanted}, for the rows of {rows}; got {given.shape}. To "
            "weight the columns, pass w"
        )
    with np.errstate(over="ignore", under="ignore"):
        values = given.astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        at = tuple(np.argwhere(~np.isfinite(values))[0])
        raise ValueError(
            f"{name} must be finite, but the weight of row {at[0]} is {values[at]}. To leave a "
            "row out, give it the weight 0"
        )
    return values


def read_pair_weights(weights: Any, pairs: Pairs) -> list[NDArray[np.float64]]:
    """Return the weights of each set, or no list if there are none."""
    if weights is None:
        return []
    if pairs.layout == "condensed":
        return [read_weights(weights, "weights", pairs.count_a, "XA")]
    is_pair = isinstance(weights, tuple | list | np.ndarray) and np.iterable(weights)
    if not is_pair or len(weights) != 2 or any(map(np.isscalar, weights)):
        raise ValueError(
            "when XB is given, weights must be a pair: (the weights of XA, the weights of XB). "
            "Either may be None"
        )
    return [
        read_weights(weights[0], "weights[0]", pairs.count_a, "XA"),
        read_weights(weights[1], "weights[1]", pairs.count_b, "XB"),
    ]


def read_count(count: Any, row_count: int) -> int:
    count = as_integer(count, "count")
    if not 0 <= count <= row_count:
        raise ValueError(f"count must be from 0 to the number of rows, {row_count}; got {count}")
    return count


def read_starts(start: Any, count: int, row_count: int) -> NDArray[np.intp]:
    """Return non-negative indices. With a `count` of 0, a single start is ignored."""
    given = as_real_array(start, "start")
    if given.ndim > 1 or not given.size:
        cure = ". To start from other points, add them to X and pass their indices"
        raise ValueError(
            f"start must be a row index or a non-empty list of them, got shape {given.shape}"
            + (cure if given.size else "")
        )
    if given.dtype.kind not in "iu":
        cure = ". For a mask, pass np.flatnonzero(start)" if given.dtype.kind == "b" else ""
        raise TypeError(f"start must hold integer row indices, got {given.dtype}{cure}")
    if given.size > max(count, 1):
        raise ValueError(
            f"start has {given.size} rows, but count is only {count}. These rows are among the "
            "picks, so raise count"
        )
    if not count:
        return np.empty(0, np.intp)
    for row in int(given.min()), int(given.max()):
        if not -row_count <= row < row_count:
            raise ValueError(f"start has row {row}, but there are only {row_count} rows")
    starts = given.astype(np.intp).ravel() % row_count
    ordered = np.sort(starts)
    for row in ordered[1:][ordered[1:] == ordered[:-1]][:1]:
        raise ValueError(f"start has row {row} more than once; remove the repeats")
    return starts
