"""Checks any ``scipy.sparse`` format, and reads it into plain arrays.

SciPy lets bad indices through, keeps flags that go stale, and canonicalises in
place. So nothing here trusts a flag or calls a SciPy method before the structure
is checked, and duplicates are summed on a copy. The arrays returned may be views
of the caller's, and must not be written to.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._grouping import radix, ranks
from mathops._grouping.permute import take_rows

from . import check_indices
from .transposition import Transposer
from .types import Compressed, Coordinates

# About what one core takes, to decide on threads.
NANOSECONDS_PER_INDEX = 0.5
NANOSECONDS_PER_SORTED_ENTRY = 20
FEWEST_BISECTED_ENTRIES = 16  # in a row, for finding its start to beat counting them
SAMPLE_SIZE = 16  # so many shuffled indices almost never rise by chance


def read_compressed(
    x: Any, name: str, workers: int | None, *, copy_indices: bool = False
) -> Compressed:
    """Read CSR as it is, CSC as its transpose, and 1-D CSR as one row.

    With `copy_indices`, the result's indices share no memory with `x`.
    """
    shape: Any = (1, *x.shape) if x.ndim == 1 else x.shape[::-1] if x.format == "csc" else x.shape
    return _read_compressed(x, shape, (), name, workers, copy_indices)


def read_blocks(x: Any, name: str, workers: int | None) -> Compressed:
    """Read BSR as a matrix whose entries are blocks. Its indices share no memory with `x`."""
    block = np.shape(x.data)[1:]
    if len(block) != 2 or 0 in block or x.shape[0] % block[0] or x.shape[1] % block[1]:
        raise _corrupt(name, f"blocks of shape {block} do not tile shape {x.shape}")
    shape = x.shape[0] // block[0], x.shape[1] // block[1]
    return _read_compressed(x, shape, block, name, workers, copy_indices=True)


def block_axis(blocks: Compressed, axis: int) -> NDArray[Any]:
    """Return the row, or the column, of each value in the blocks, as a flat array."""
    height, width = blocks.data.shape[1:]
    side = (height, width)[axis]
    dtype = _index_type(blocks.shape[axis] * side)
    corners = blocks.indices if axis else _row_numbers(blocks)
    corners = np.multiply(corners, side, dtype=dtype)
    within = np.indices((height, width), dtype)[axis].ravel()
    return np.add.outer(corners, within).ravel()


def read_diagonals(x: Any, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the data and the offsets of DIA."""
    offsets = _index_array(x.offsets, "offsets", name)
    if np.ndim(x.data) != 2 or len(x.data) != len(offsets):
        raise _corrupt(name, "data must have one row for each offset")
    if len(np.unique(offsets)) != len(offsets):
        raise _corrupt(name, "an offset is repeated")
    return _data_array(x, np.shape(x.data)[1:], name), offsets


def diagonal_entries(
    data: NDArray[Any], offsets: NDArray[Any], shape: tuple[int, int]
) -> tuple[NDArray[np.bool_], tuple[NDArray[Any], NDArray[Any]]]:
    """Return a mask of the non-zero values inside the matrix, and their coordinates."""
    width = min(data.shape[1], shape[1])
    dtype = _index_type(shape[0] + data.shape[1])
    columns = np.arange(data.shape[1], dtype=dtype)
    # Clipping prevents overflow, and a diagonal outside the matrix stays outside.
    rows = columns - offsets.astype(np.int64).clip(-shape[0], width).astype(dtype)[:, None]
    present = (data != 0) & (rows >= 0) & (rows < shape[0])
    present[:, width:] = False
    return present, (rows[present], np.broadcast_to(columns, data.shape)[present])


def read_rows(x: Any, name: str, workers: int | None) -> Compressed:
    """Read any format as rows. A vector is one row, and leading axes are flattened."""
    if x.format == "lil":
        _check_lists(x, name)
        x = _convert(x, "csr", name)
    if x.format == "csr":
        return read_compressed(x, name, workers)
    if x.format == "csc":
        return _transposed(read_compressed(x, name, workers), workers)
    data, coords, shape = read_coordinates(x, name, workers)
    if x.ndim == 1:
        indptr = _one_row(len(data))
    else:
        rows, _ = ranks.flatten(coords[:-1], shape[:-1], workers)
        indptr = _offsets_of(rows, math.prod(shape[:-1]))
    return Compressed(data, coords[-1], indptr, (len(indptr) - 1, shape[-1]))


def _offsets_of(rows: NDArray[Any], row_count: int) -> NDArray[np.int64]:
    """Return where each row starts, and the last one ends, given the entries' rising rows."""
    if row_count * FEWEST_BISECTED_ENTRIES < len(rows) < 2**31:
        return rows.searchsorted(np.arange(row_count + 1, dtype=rows.dtype)).astype(np.int64)
    indptr = np.zeros(row_count + 1, np.int64)
    np.cumsum(np.bincount(rows, minlength=row_count), out=indptr[1:])
    return indptr


def _transposed(matrix: Compressed, workers: int | None) -> Compressed:
    threads = thread_count(workers, len(matrix.data) * NANOSECONDS_PER_SORTED_ENTRY)
    transposer = Transposer(matrix, threads)
    if matrix.dtype.itemsize in (4, 8):
        return transposer.transpose(matrix.data)
    size = len(matrix.data)
    places = transposer.transpose(np.arange(size, dtype=_index_type(size)))
    return places._replace(data=take_rows(matrix.data, places.data, threads))


def read_coordinates(x: Any, name: str, workers: int | None) -> Coordinates:
    """Read any format as coordinates in row-major order. Memory follows the stored entries."""
    entries = _check_coordinates(x, name, workers)
    keys, _ = ranks.flatten(entries.coords, entries.shape, workers)
    if _rises(keys, workers):
        return entries
    return _gather_coordinates(entries, _sort(keys, _one_row(len(keys)), workers), workers)


def read_distinct(x: Any, name: str, workers: int | None) -> tuple[Coordinates, bool]:
    """Read as `read_coordinates` does, but keep the order unless there are duplicates.

    Also return whether the order is row-major.
    """
    entries = _check_coordinates(x, name, workers)
    data, coords, shape = entries
    keys, _ = ranks.flatten(coords, shape, workers)
    if _rises(keys, workers):
        return entries, True
    may_be_column_major = (np.diff(coords[-1][:: len(data) // SAMPLE_SIZE + 1]) >= 0).all()
    if may_be_column_major and _rises(
        ranks.flatten(coords[::-1], shape[::-1], workers)[0], workers
    ):
        return entries, False
    ordering = _sort(keys, _one_row(len(keys)), workers)
    if ordering.starts is None:
        return entries, False
    return _gather_coordinates(entries, ordering, workers), True


def from_canonical(matrix: Any) -> Compressed:
    """Wrap a CSR matrix that SciPy has just built in canonical form."""
    stored = slice(matrix.indptr[-1])
    indptr = matrix.indptr.astype(np.int64, copy=False)
    return Compressed(matrix.data[stored], matrix.indices[stored], indptr, matrix.shape)


class _Ordering(NamedTuple):
    """Entries in sorted order, and where each run of duplicates starts if there are any."""

    order: NDArray[np.int64]
    starts: NDArray[np.intp] | None


def _sort(keys: NDArray[Any], indptr: NDArray[np.int64], workers: int | None) -> _Ordering:
    """Sort each row by key."""
    threads = thread_count(workers, len(keys) * NANOSECONDS_PER_SORTED_ENTRY)
    order = radix.order_of(keys, indptr, threads)
    is_first = np.empty(len(keys) + 1, bool)
    np.not_equal(order[1:, 0], order[:-1, 0], out=is_first[1:-1])
    is_first[indptr] = True
    return _Ordering(order, None if is_first.all() else np.flatnonzero(is_first[:-1]))


def _gather(
    data: NDArray[Any], coords: tuple[NDArray[Any], ...], ordering: _Ordering, workers: int | None
) -> tuple[NDArray[Any], tuple[NDArray[Any], ...]]:
    """Put entries in order and sum the duplicates, into new arrays."""
    threads = thread_count(workers, len(data) * NANOSECONDS_PER_SORTED_ENTRY)
    order, starts = ordering.order[:, 1], ordering.starts
    entry_shape = data.shape[1:]
    entries = data.reshape(len(data), math.prod(entry_shape))
    data = take_rows(entries, order, threads).reshape(len(order), *entry_shape)
    if starts is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            data = np.add.reduceat(data, starts, dtype=data.dtype)
        order = order[starts]
    return data, tuple(take_rows(axis, order, threads) for axis in coords)


def _gather_coordinates(
    entries: Coordinates, ordering: _Ordering, workers: int | None
) -> Coordinates:
    return Coordinates(*_gather(entries.data, entries.coords, ordering, workers), entries.shape)


def _one_row(size: int) -> NDArray[np.int64]:
    return np.array([0, size], np.int64)


def _survey(indices: NDArray[Any], bound: int, workers: int | None) -> tuple[bool, bool]:
    """Return whether the indices are in range, and whether they rise strictly."""
    threads = thread_count(workers, len(indices) * NANOSECONDS_PER_INDEX)
    return check_indices.check_indices(_one_row(len(indices)), indices, bound, None, threads)


def _rises(keys: NDArray[Any], workers: int | None) -> bool:
    return _survey(keys, 2**63, workers)[1]


def _index_type(bound: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if bound < 2**31 else np.int64)


def _row_numbers(matrix: Compressed) -> NDArray[Any]:
    dtype = matrix.indices.dtype if matrix.shape[0] < 2**31 else np.int64
    return np.repeat(np.arange(matrix.shape[0], dtype=dtype), np.diff(matrix.indptr))


def _corrupt(name: str, fault: str) -> ValueError:
    return ValueError(f"{name} is a corrupt sparse matrix: {fault}")


def _native(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.ascontiguousarray(array, dtype.newbyteorder("="))
    return array if array.flags.aligned else array.copy()


def _index_array(values: Any, what: str, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
        raise _corrupt(name, f"{what} must be a vector of integers")
    return _native(array, np.dtype(np.int32 if np.can_cast(array.dtype, np.int32) else np.int64))


def _data_array(x: Any, entry_shape: tuple[int, ...], name: str) -> NDArray[Any]:
    data = np.asarray(x.data)
    if data.ndim == 0 or data.shape[1:] != entry_shape:
        raise _corrupt(name, f"data has the wrong shape, {data.shape}")
    if data.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, got values of type {data.dtype}")
    return _native(data, data.dtype)


def _read_compressed(
    x: Any,
    shape: tuple[int, int],
    entry_shape: tuple[int, ...],
    name: str,
    workers: int | None,
    copy_indices: bool,
) -> Compressed:
    data = _data_array(x, entry_shape, name)
    indices = _index_array(x.indices, "indices", name)
    given = _index_array(x.indptr, "indptr", name)
    if len(given) != shape[0] + 1 or given[0] != 0:
        raise _corrupt(name, f"indptr must start at 0 and have {shape[0] + 1} entries")
    threads = thread_count(workers, (len(indices) + len(given)) * NANOSECONDS_PER_INDEX)
    indptr = np.empty(len(given), np.int64)
    if not check_indices.copy_indptr(given, indptr, threads):
        raise _corrupt(name, "indptr is not monotone")
    size = int(indptr[-1])
    if size > min(len(indices), len(data)):
        raise _corrupt(name, f"indptr ends at {size}, past the end of indices or data")
    indices = indices[:size]
    copy = np.empty_like(indices) if copy_indices else None
    in_range, is_canonical = check_indices.check_indices(indptr, indices, shape[1], copy, threads)
    if not in_range:
        raise _corrupt(name, f"an index is out of range for an axis of length {shape[1]}")
    data = data[:size]
    if not is_canonical:
        ordering = _sort(indices, indptr, workers)
        data, (indices,) = _gather(data, (indices,), ordering, workers)
        if ordering.starts is not None:
            indptr = np.searchsorted(ordering.starts, indptr)
    elif copy is not None:
        indices = copy
    return Compressed(data, indices, indptr, shape)


def _check_coordinates(x: Any, name: str, workers: int | None) -> Coordinates:
    """Return coordinates that are in range, in any order and perhaps repeated."""
    if x.format in ("csr", "csc"):
        matrix = read_compressed(x, name, workers)
        pair = _row_numbers(matrix), matrix.indices
        coords = pair[::-1] if x.format == "csc" else pair[-x.ndim :]
        return Coordinates(matrix.data, coords, x.shape)
    if x.format == "bsr":
        blocks = read_blocks(x, name, workers)
        pair = block_axis(blocks, 0), block_axis(blocks, 1)
        return Coordinates(blocks.data.ravel(), pair, x.shape)
    if x.format == "dia":
        data, offsets = read_diagonals(x, name)
        present, pair = diagonal_entries(data, offsets, x.shape)
        return Coordinates(data[present], pair, x.shape)
    if x.format == "lil":
        _check_lists(x, name)
    x = _convert(x, "coo", name)

    data = _data_array(x, (), name)
    coords = tuple(_index_array(axis, "each array of coordinates", name) for axis in x.coords)
    if len(coords) != x.ndim or any(len(axis) != len(data) for axis in coords):
        raise _corrupt(name, "coords must have one array for each axis, as long as data")
    for axis, length in zip(coords, x.shape, strict=True):
        if not _survey(axis, length, workers)[0]:
            raise _corrupt(name, f"an index is out of range for an axis of length {length}")
    return Coordinates(data, coords, x.shape)


def _convert(x: Any, form: str, name: str) -> Any:
    try:
        return x.asformat(form)
    except (ValueError, TypeError, OverflowError, IndexError) as error:
        raise _corrupt(name, str(error)) from None


def _check_lists(x: Any, name: str) -> None:
    """Check what SciPy's conversion of LIL relies on."""
    if not (
        len(x.rows) == len(x.data) == x.shape[0]
        and set(map(type, x.rows)) | set(map(type, x.data)) <= {list}
        and list(map(len, x.rows)) == list(map(len, x.data))
    ):
        raise _corrupt(name, "rows and data must have matching lists, one for each row")
