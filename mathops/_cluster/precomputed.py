"""Reads distances that the caller has already, and tells them from rows.

Only the upper triangle is used. A negative entry is either rounding error or a mistake, and the
first pass over the triangle calls `check_signs` to tell which. Rounding error is then read as 0.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mathops._base.reader import as_real_array
from mathops._base.threads import thread_count
from mathops._base.validation import (
    FLOAT32,
    FLOAT64,
    arithmetic_type,
    float_result_type,
    is_sparse,
)
from mathops._distance.condensed import condensed_index
from mathops._distance.pairs import Pairs
from mathops._distance.reading import read_dtype
from mathops._sparse_input.types import Compressed

from .cpu.triangle import asymmetries, read_triangle
from .types import NotFinite, pair_count

ROUNDING, FLOAT32_ROUNDING = 1e-12, 1e-5  # as shares of the largest entry
NANOSECONDS_PER_ENTRY = 1


class Precomputed(NamedTuple):
    name: str
    values: NDArray[Any]  # condensed or square
    row_count: int
    result_type: np.dtype[Any]
    rounding: float
    is_copy: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return stored_type(arithmetic_type(self.result_type))

    def ready(self) -> "Precomputed":
        """Give the values the type and layout that the kernels read."""
        if is_ready(self.values, self.dtype):
            return self
        return self._replace(values=_converted(self.values, self.dtype), is_copy=True)


def stored_type(arithmetic: np.dtype[Any]) -> np.dtype[Any]:
    return FLOAT32 if arithmetic == FLOAT32 else FLOAT64


def is_ready(values: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    return values.dtype == dtype and values.flags.c_contiguous and values.flags.aligned


def _converted(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore", under="ignore"):
        return np.require(values, dtype, ["C", "A"])


def later_entries(matrix: NDArray[Any], count: int, row: int) -> NDArray[Any]:
    """View a row's distances to later rows."""
    if matrix.ndim == 2:
        return matrix[row, row + 1 :]
    start = pair_count(count) - pair_count(count - row)
    return matrix[start : start + count - row - 1]


def is_precomputed(metric: object) -> bool:
    return isinstance(metric, str) and metric.lower() == "precomputed"


def read_precomputed(
    x: Any, name: str, params: dict[str, Any], dtype: DTypeLike | None, workers: int | None
) -> Precomputed:
    """Check a square matrix in full. A condensed one is checked by the pass that reads it."""
    if params:
        raise TypeError(f"{name} holds distances already, so {next(iter(params))!r} does not apply")
    if is_sparse(x):
        raise TypeError(
            f"a precomputed {name} must be dense, since every distance is needed. Pass the rows "
            f"and their metric, or {name}.toarray() if its implicit zeros are distances of 0"
        )
    values = as_real_array(x, name)
    own_type = float_result_type(values.dtype)
    given = Precomputed(
        name,
        values,
        _count_rows(values, name),
        own_type if dtype is None else read_dtype(dtype),
        FLOAT32_ROUNDING if own_type.itemsize <= 4 else ROUNDING,
    )
    return given if values.ndim == 1 or not values.size else _checked_square(given, workers)


def read_allowing_non_finite(
    x: Any, name: str, params: dict[str, Any], dtype: DTypeLike | None, workers: int | None
) -> Precomputed:
    """Check all entries, but let NaN and infinity pass."""
    values = checked = x if is_sparse(x) else as_real_array(x, name)
    if not is_sparse(x) and not values.max(initial=0) < np.inf:
        is_finite = values < np.inf
        is_square = values.shape == values.T.shape
        checked = np.where(is_finite & is_finite.T if is_square else is_finite, values, 0)
    given = read_precomputed(checked, name, params, dtype, workers).ready()
    if given.row_count > 1:
        with naming_faults(given):
            check_entries(given, workers)
    return given if checked is values else given._replace(values=values).ready()


def _count_rows(values: NDArray[Any], name: str) -> int:
    if values.ndim == 2 and values.shape[0] == values.shape[1]:
        return len(values)
    if values.ndim != 1:
        raise ValueError(
            f"a precomputed {name} must be a square matrix or a condensed vector, got shape "
            f"{values.shape}. If it holds observations, pass their metric instead"
        )
    count = (math.isqrt(8 * len(values) + 1) + 1) // 2
    if pair_count(count) != len(values):
        raise ValueError(
            f"the length of the condensed distance matrix {name} must be a binomial coefficient, "
            f"n (n - 1) / 2; got {len(values)}. If these are points on a line, pass "
            f"{name}.reshape(-1, 1)"
        )
    return count


def _threads(count: int, workers: int | None) -> int:
    return thread_count(workers, pair_count(count) * NANOSECONDS_PER_ENTRY)


def _checked_square(given: Precomputed, workers: int | None) -> Precomputed:
    """Check the matrix in its own precision, as float32 could round two close entries apart."""
    name, values, threads = given.name, given.values, _threads(given.row_count, workers)
    own_type = stored_type(arithmetic_type(float_result_type(values.dtype)))
    asymmetry = None
    if is_ready(values.T, own_type):  # the values of a data frame are in Fortran order
        asymmetry = asymmetries(values.T, threads)
    if asymmetry is not None and not asymmetry.any():
        square = values.T
    else:
        square = _converted(values, own_type)
        asymmetry = asymmetries(square, threads)
        given = given._replace(is_copy=not is_ready(values, own_type))
    given = given._replace(values=square)

    with naming_faults(given):
        smallest, largest = read_finite(square, given.row_count, None, threads)
    limit = given.rounding * largest.max()
    for i in np.flatnonzero(~(abs(square.diagonal()) <= limit))[:1]:
        raise ValueError(
            f"the diagonal of a precomputed {name} must be 0, but {name}[{i}, {i}] is "
            f"{square[i, i]}. Turn similarities into distances first, such as 1 - {name}. If these "
            f"are distances, use np.fill_diagonal({name}, 0)"
        )
    if asymmetry.max() > limit:
        j = asymmetry.argmax()
        with np.errstate(over="ignore"):
            i = abs(square[j, :j] - square[:j, j]).argmax()
        raise ValueError(
            f"a precomputed {name} must be symmetric, but {name}[{i}, {j}] is {square[i, j]} and "
            f"{name}[{j}, {i}] is {square[j, i]}. Pass ({name} + {name}.T) / 2 to average "
            f"them, or squareform({name}, checks=False) to use only the upper triangle"
        )
    check_signs(square, smallest, largest, given.rounding)
    return given


def check_entries(given: Precomputed, workers: int | None) -> None:
    """Make a pass for what `read_precomputed` has left unchecked. The values must be ready."""
    if given.values.ndim == 1:
        threads = _threads(given.row_count, workers)
        smallest, largest = read_finite(given.values, given.row_count, None, threads)
        check_signs(given.values, smallest, largest, given.rounding)


def read_finite(
    triangle: NDArray[Any], count: int, square: NDArray[Any] | None, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Do as `read_triangle`, but raise `NotFinite`."""
    smallest, largest = read_triangle(triangle, count, square, threads)
    for row in np.flatnonzero(~np.isfinite(largest))[:1]:
        entries = later_entries(triangle, count, row)
        at = np.isfinite(entries).argmin()
        raise NotFinite(row, row + 1 + at, entries[at])
    return smallest, largest


@contextlib.contextmanager
def naming_faults(given: Precomputed) -> Iterator[None]:
    """Of two rows whose distance is not finite, blame the one that has more such."""
    try:
        yield
    except NotFinite as error:
        counts = {row: np.sum(~np.isfinite(_whole_row(given, row))) for row in error.args[:2]}
        row = max(counts, key=counts.__getitem__)
        if not counts[row]:
            advice = f"It overflows {given.dtype}, so scale {given.name} down"
        elif counts[row] == 1:
            advice = "Replace it with a finite distance, or drop one of the two rows"
        else:
            advice = (
                f"Of the {given.row_count - 1} distances from row {row}, {counts[row]} are not "
                "finite. Drop that row, or replace them"
            )
        raise ValueError(f"{error}. {advice}") from None


def _whole_row(given: Precomputed, row: int) -> NDArray[Any]:
    others = np.delete(np.arange(given.row_count), row)
    if given.values.ndim == 1:
        return given.values[condensed_index(given.row_count, row, others)]
    return given.values[np.minimum(row, others), np.maximum(row, others)]


def check_signs(
    triangle: NDArray[Any],
    smallest: NDArray[np.float64],
    largest: NDArray[np.float64],
    rounding: float,
) -> None:
    """Refuse a negative distance that is more than rounding."""
    row = int(smallest.argmin())
    if smallest[row] < -rounding * largest.max():
        other = row + 1 + later_entries(triangle, len(smallest), row).argmin()
        raise ValueError(
            f"distances must not be negative, but the distance between rows {row} and {other} is "
            f"{smallest[row]:.6g}. Turn similarities s into distances first, such as s.max() - s. "
            "If this is only rounding error, use clip(0)"
        )


def may_be_distances(
    pairs: Pairs, metric: object, params: dict[str, Any], workers: int | None
) -> bool:
    """Tell whether the input is ambiguous. Passing a metric, or `p`, says that it holds rows."""
    return metric is None and "p" not in params and looks_like_distances(pairs.a.data, workers)


def ambiguous(name: str) -> ValueError:
    return ValueError(
        f"{name} is symmetric and non-negative, with a zero diagonal, so it may be a distance "
        'matrix. Pass metric="precomputed" if it is, and metric="euclidean" if it holds rows'
    )


def looks_like_distances(rows: Any, workers: int | None) -> bool:
    """Tell whether a matrix is symmetric, non-negative and 0 on the diagonal.

    It allows for the rounding error of float32, in which the matrix may have been computed.
    """
    count = rows.shape[0]
    if count != rows.shape[1] or count < 2 or rows.dtype.kind not in "biuf":
        return False
    if isinstance(rows, Compressed):
        with np.errstate(over="ignore"):
            square = rows.astype(FLOAT64).to_scipy()
        smallest, largest = square.min(), square.max()
    else:
        square = rows.T if rows.flags.f_contiguous else rows
        square = _converted(square, stored_type(square.dtype))
        by_row = read_triangle(square, count, None, _threads(count, workers))
        smallest, largest = by_row[0].min(), by_row[1].max()
    limit = FLOAT32_ROUNDING * largest
    if not (np.isfinite(limit) and max(-smallest, abs(square.diagonal()).max()) <= limit):
        return False
    if isinstance(rows, Compressed):
        return bool(abs(square - square.T).max() <= limit)
    return bool(asymmetries(square, _threads(count, workers)).max() <= limit)
