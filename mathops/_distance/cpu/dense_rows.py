"""What can be made from one side's dense rows. Each step is remembered by those rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.rows import Rows

from . import prepare, tuning
from .engine import Kernel
from .prepare import LazyRows, Values
from .spec import KernelSpec


def is_ready(rows: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    is_contiguous = rows.strides[1] == dtype.itemsize or rows.shape[1] == 1
    return rows.dtype == dtype and is_contiguous and rows.flags.aligned


def is_compact(rows: Any) -> bool:
    """Tell dense rows of which a converted copy, at 2 to 8 times their size, is never kept."""
    return (
        isinstance(rows, np.ndarray)
        and rows.itemsize <= 2
        and rows.shape[1] >= tuning.FEWEST_COMPACT_COLUMNS
    )


def as_rows(
    rows: NDArray[Any] | LazyRows, dtype: np.dtype[Any], workers: int | None
) -> NDArray[Any]:
    """Return a matrix of `dtype` with each row contiguous, copying only if need be."""
    if isinstance(rows, LazyRows):
        rows = rows.whole(thread_count(workers, rows.size * tuning.CONVERSION_NANOSECONDS))
    if is_ready(rows, dtype):
        return rows
    if dtype.kind == "b":
        return np.array(rows, order="C")
    threads = thread_count(workers, rows.size * tuning.CONVERSION_NANOSECONDS)
    return prepare.convert(rows, dtype, threads)


def nonzero(rows: NDArray[Any], workers: int | None) -> NDArray[np.bool_]:
    threads = thread_count(workers, rows.size * tuning.CONVERSION_NANOSECONDS)
    is_convertible = rows.dtype.kind in "biuf" and rows.itemsize <= 8  # float64 then loses no truth
    return prepare.find_nonzero(rows, threads) if threads > 1 and is_convertible else rows != 0


def converted(
    rows: Rows, dtype: np.dtype[Any], workers: int | None, is_read_once: bool = False
) -> Rows:
    """The result is lazy if the rows are compact or `is_read_once`."""
    data = rows.data
    if isinstance(data, LazyRows):
        if data.dtype == dtype:
            return rows
        data = as_rows(data, data.dtype, workers) if data.steps else data.stored
    elif is_ready(data, dtype):
        return rows
    if is_read_once or is_compact(data):
        return rows.cached(("lazy", dtype), lambda: Rows(LazyRows(data, dtype)))
    return rows.cached(("converted", dtype), lambda: Rows(as_rows(data, dtype, workers)))


def scaled(rows: Rows, factor: float, workers: int | None) -> Rows:
    with np.errstate(under="ignore"):
        return Rows(as_rows(rows.data, rows.dtype, workers) * factor)


def truths(rows: Rows, workers: int | None) -> Rows:
    return rows.cached("truth", lambda: Rows(nonzero(rows.data, workers)))


def surveyed(rows: Rows, workers: int | None) -> Values:
    return rows.cached("survey", lambda: prepare.survey([rows.data], _threads(rows, 1, workers)))


def prepared(rows: Rows, spec: KernelSpec, preparation: str, workers: int | None) -> Rows:
    """Apply a preparation of the registry to converted rows, and attach its statistics."""

    def make() -> Rows:
        passes = 30 if preparation in ("sphere", "wrap") else 3  # those two are scalar loops
        threads = _threads(rows, passes, workers)
        return Rows(*prepare.prepare(Kernel(spec), preparation, rows.data, threads))

    # A centre is chosen with the other side in view.
    return rows.cached(preparation, make) if spec.form.centre is None else make()


def packed_bits(rows: Rows, workers: int | None) -> Rows:
    """Pack whether each value is non-zero, with each row's count as its statistic."""

    def make() -> Rows:
        flags = rows.data.stored if isinstance(rows.data, LazyRows) else rows.data
        flags = flags if flags.dtype == bool else nonzero(flags, workers)
        flags = as_rows(flags, np.dtype(bool), 1)
        return Rows(*prepare.pack_bits(flags, _threads(rows, 3, workers)))

    return rows.cached("bits", make)


def as_words(rows: Rows, workers: int | None) -> Rows:
    """The same for rows that are packed in bytes already. They are copied only if need be."""

    def make() -> Rows:
        data = rows.data
        if rows.width % 8 or not data.flags.c_contiguous or data.ctypes.data % 8:
            data = np.zeros((len(rows), -(-rows.width // 8) * 8), np.uint8)
            data[:, : rows.width] = rows.data
        words = data.view(np.float64)
        return Rows(words, prepare.count_bits(words, _threads(rows, 1, workers)))

    return rows.cached("bits", make)


def _threads(rows: Rows, passes: float, workers: int | None) -> int:
    size = rows.data.size * rows.dtype.itemsize
    return thread_count(workers, size * passes * tuning.PASS_NANOSECONDS_PER_BYTE)
