"""Refuses rows whose values a metric would misread: degrees, packed bytes, huge integers.

One fast pass accepts nearly all inputs. Only the others are examined value by value, ignoring the
columns of weight 0. Rows are dense, on any device, or `Compressed`.
"""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64, LARGEST_EXACT_FLOAT
from mathops._sparse_input.types import Compressed

from .cpu import tuning
from .cpu.dense_rows import is_ready
from .cpu.prepare import survey
from .integer_scans import are_small, joined_bits, smallest_true_byte
from .metrics import Metric
from .parameters import BoundMetric, CallableMetric
from .rows import keep_columns

# A pole may have been rounded up, to float16 or to three decimals.
LARGEST_LATITUDE = math.pi / 2 * (1 + 2**-12)
LARGEST_LONGITUDE = 4 * LARGEST_LATITUDE

FEWEST_SURVEYED = 2048  # for fewer floats, NumPy is faster than starting the compiled pass

_AS_BITS = (
    "If the rows hold bits packed into bytes, pass the number of bits as packed_bits=, and view "
    "wider integers as np.uint8. To count every non-zero value as true, convert the rows to bool"
)


def refuse_signed(metric: BoundMetric | CallableMetric, function: str) -> None:
    """Refuse a metric that can be negative, for a function that needs true distances."""
    if isinstance(metric, BoundMetric) and metric.is_signed:
        raise ValueError(
            f"{function} cannot take the metric {metric.definition.name!r}, because it can be "
            "negative and is not 0 between equal rows; use 'cosine' to compare directions, or "
            "'euclidean'"
        )


def needs_check(metric: Metric, dtype: np.dtype[Any]) -> bool:
    """Tell whether `check_values` could refuse any rows of this type."""
    if metric.is_boolean:
        return dtype.kind != "b"
    return metric.has_latitude or (metric.subtracts and dtype.kind in "iuO" and dtype.itemsize > 4)


def check_values(
    rows: Any,
    name: str,
    metric: BoundMetric,
    arithmetic: np.dtype[Any],
    workers: int | None,
    *,
    true_byte: int = 0,
    first_row: int = 0,
) -> int:
    """Raise a ValueError, or return the value that stands for true in uint8 rows.

    That is 0 until one is seen. Pass it on as `true_byte` to the check of the other set.
    """
    definition = metric.definition
    if not needs_check(definition, rows.dtype) or metric.packed_bits is not None:
        return true_byte
    if definition.has_latitude:
        dense = rows.dense_rows(0, rows.shape[0]) if isinstance(rows, Compressed) else rows
        check_latitudes(dense, name, first_row)
        return true_byte
    stored = _StoredValues(rows, name, metric.kept_columns, first_row)
    if not stored.values.size:
        return true_byte
    if not definition.is_boolean:
        _check_integers(stored, arithmetic, workers)
    elif rows.dtype == np.uint8 and definition.takes != "bits":
        true_byte = _check_bytes(stored, true_byte, workers)
    if definition.is_boolean and (rows.dtype.kind == "f" or definition.takes != "any"):
        _check_truths(stored, definition, workers)
    return true_byte


def check_integers(
    rows: NDArray[Any], name: str, arithmetic: np.dtype[Any], workers: int | None
) -> None:
    """Make only the check of a metric that subtracts."""
    if rows.size and rows.dtype.kind in "iuO":
        _check_integers(_StoredValues(rows, name, None, 0), arithmetic, workers)


class _StoredValues:
    """The stored values of some rows, and the means to name one."""

    def __init__(self, rows: Any, name: str, kept: Any, first_row: int) -> None:
        if isinstance(rows, np.ndarray) and 0 in rows.strides:  # a view that repeats its values
            columns = slice(None if rows.strides[1] or kept is not None else 1)
            rows = rows[: None if rows.strides[0] else 1, columns]
        self.rows, self.name, self.kept, self.first_row = rows, name, kept, first_row

    @property
    def values(self) -> Any:
        return self.rows.data if isinstance(self.rows, Compressed) else self.rows

    def counted(self) -> Any:
        """Drop the columns of weight 0, and return the values that are left."""
        if self.kept is not None:
            self.rows, self.kept = keep_columns(self.rows, self.kept), None
        return self.values

    def refuse(self, is_bad: Any, reason: str) -> None:
        if not is_bad.any():
            return
        place = int(is_bad.argmax())
        if isinstance(self.rows, Compressed):
            row = int(np.searchsorted(self.rows.indptr, place, "right")) - 1
            value = self.rows.data[place]
        else:
            row, column = divmod(place, self.rows.shape[1])
            value = self.rows[row, column]
        _refuse(self.name, self.first_row + row, value, reason)


def _refuse(name: str, row: int, value: Any, reason: str) -> NoReturn:
    shown = "NaN or a null" if value != value else value
    raise ValueError(f"row {row} of {name} has {shown}, {reason}")


def _are_host_integers(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "iu"


def _check_integers(stored: _StoredValues, arithmetic: np.dtype[Any], workers: int | None) -> None:
    if _are_host_integers(stored.values) and are_small(stored.values, workers):
        return
    values = stored.counted()
    with np.errstate(over="ignore", invalid="ignore"):
        if values.dtype.kind == "O":  # Python compares its integers and floats exactly
            arithmetic = FLOAT32 if arithmetic == FLOAT32 else FLOAT64
            floats = values.astype(arithmetic)
            is_rounded = floats.astype(object) != values
        else:
            floats = values.astype(arithmetic)
            is_rounded = floats.astype(values.dtype) != values
            is_rounded |= floats == float(np.iinfo(values.dtype).max)  # a cast back may saturate
    stored.refuse(
        is_rounded & (abs(floats) >= LARGEST_EXACT_FLOAT),
        f"an integer beyond 2**53 that is not exact in {arithmetic}, so that differences would be "
        "wrong; subtract one offset from all rows, such as the column's minimum, or convert to "
        "float to accept the rounding",
    )


def _check_bytes(stored: _StoredValues, true_byte: int, workers: int | None) -> int:
    """A mask uses one value for true. Bytes with several values are probably packed bits."""
    if isinstance(stored.values, np.ndarray):
        if not (joined := joined_bits(stored.values, workers)):
            return true_byte
        is_uniform = joined == 1 or smallest_true_byte(stored.values, workers) == joined
        if is_uniform and true_byte in (0, joined) and stored.kept is None:
            return joined
    values = stored.counted()
    true_byte = true_byte or (int(values.max()) if values.size else 0)
    stored.refuse(
        (values != 0) & (values != true_byte),
        f"and {true_byte} appears elsewhere, but a boolean metric reads each uint8 as a single "
        f"true or false value. {_AS_BITS}",
    )
    return true_byte


def _check_truths(stored: _StoredValues, metric: Metric, workers: int | None) -> None:
    if _are_host_integers(stored.values) and joined_bits(stored.values, workers) <= 1:
        return
    if _are_valid_floats(stored.values, metric, workers):
        return
    values = stored.counted()
    stored.refuse(
        values != values,
        "which is neither true nor false; fill it, drop the row, give its column a weight of 0, "
        "or use 'gower', which leaves out missing values",
    )
    if metric.takes == "bits":
        stored.refuse((values != 0) & (values != 1), f"but tanimoto takes only 0 and 1. {_AS_BITS}")
    elif metric.takes == "shares":
        reason = f"but outside [0, 1] {metric.name} is not a distance, and may be negative"
        stored.refuse((values < 0) | (values > 1), f"{reason}. {_AS_BITS}")


def _are_valid_floats(values: Any, metric: Metric, workers: int | None) -> bool:
    """Return True if one compiled pass shows that the floats are valid for the metric."""
    if not (isinstance(values, np.ndarray) and values.dtype in (FLOAT32, FLOAT64)):
        return False
    if values.size < FEWEST_SURVEYED:
        return False
    matrix = np.atleast_2d(values.T if values.flags.f_contiguous else values)
    if not is_ready(matrix, matrix.dtype):
        return False
    threads = thread_count(workers, matrix.nbytes * tuning.PASS_NANOSECONDS_PER_BYTE)
    found = survey([matrix], threads)
    if metric.takes == "bits":
        return found.are_binary
    are_shares = found.lowest >= 0 and found.highest <= 1
    return not found.has_nan and (are_shares or metric.takes == "any")


def check_latitudes(rows: Any, name: str, first_row: int = 0) -> None:
    """Refuse degrees, and longitude before latitude. An infinity only gives distances of NaN."""
    sizes = abs(rows)
    if not ((sizes[:, 0] > LARGEST_LATITUDE) | (sizes[:, 1] > LARGEST_LONGITUDE)).any():
        return
    for column, limit, what in [
        (0, LARGEST_LATITUDE, "a latitude beyond pi/2"),
        (1, LARGEST_LONGITUDE, "a longitude beyond 2 pi"),
    ]:
        is_beyond = (sizes[:, column] > limit) & (sizes[:, column] < math.inf)
        if is_beyond.any():
            row = int(is_beyond.argmax())
            reason = (
                f"{what}: haversine takes the columns latitude and longitude, in that order and "
                "in radians; convert degrees with np.radians"
            )
            _refuse(name, first_row + row, rows[row, column], reason)
