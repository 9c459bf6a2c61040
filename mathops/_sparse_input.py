"""The one place that reads a ``scipy.sparse`` input.

SciPy lets bad indices through, keeps flags that go stale, and canonicalises in
place. So nothing here trusts a flag or calls a SciPy method before the structure
is checked, and duplicates are summed on a copy. The arrays returned may be views
of the caller's, and must not be written to.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._cpu import structure
from ._threads import thread_count

NANOSECONDS_PER_INDEX = 0.5


class Compressed(NamedTuple):
    """A valid CSR structure, with each row's indices strictly rising.

    The arrays are contiguous, aligned, native and no longer than they need be.
    `indptr` is int64, and `indices` int32 or int64.
    """

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[np.int64]
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def astype(self, dtype: np.dtype[Any]) -> "Compressed":
        return self._replace(data=self.data.astype(dtype, copy=False))

    def to_scipy(self) -> Any:
        """Return a ``csr_array`` that may share memory with this."""
        import scipy.sparse

        narrow = self.indices.itemsize == 4 and len(self.data) < 2**31
        indptr = self.indptr.astype(np.int32) if narrow else self.indptr
        return scipy.sparse.csr_array((self.data, self.indices, indptr), shape=self.shape)

    def dense_rows(self, start: int, stop: int) -> NDArray[Any]:
        indptr = self.indptr[start : stop + 1]
        stored = slice(indptr[0], indptr[-1])
        rows = np.zeros((len(indptr) - 1, self.shape[1]), self.dtype)
        row_numbers = np.repeat(np.arange(len(rows)), np.diff(indptr))
        rows[row_numbers, self.indices[stored]] = self.data[stored]
        return rows


class Coordinates(NamedTuple):
    """Valid, distinct coordinates, with an int32 or int64 array for each axis."""

    data: NDArray[Any]
    coords: tuple[NDArray[Any], ...]
    shape: tuple[int, ...]


def read_compressed(
    x: Any, name: str, workers: int | None, *, copy_indices: bool = False
) -> Compressed:
    """Read CSR as it is, CSC as its transpose, and 1-D CSR as one row.

    With `copy_indices`, the result's indices share no memory with `x`.
    """
    shape = (1, *x.shape) if x.ndim == 1 else x.shape[::-1] if x.format == "csc" else x.shape
    matrix, is_canonical = _check_compressed(x, shape, (), name, workers, copy_indices)
    if is_canonical:
        return matrix
    summed = matrix.to_scipy().copy()
    summed.sum_duplicates()
    return from_canonical(summed)


def read_rows(x: Any, name: str, workers: int | None) -> Compressed:
    """Read any format as rows. A vector is one row, and leading axes are flattened."""
    import scipy.sparse

    if x.format == "csr":
        return read_compressed(x, name, workers)
    if x.format == "csc":
        return from_canonical(read_compressed(x, name, workers).to_scipy().T.tocsr())
    data, coords, shape = _check_coordinates(x, name, workers)
    rows = np.ravel_multi_index(coords[:-1], shape[:-1]) if x.ndim > 2 else coords[0]
    if x.ndim == 1:
        rows = np.zeros_like(rows)
    flat_shape = math.prod(shape[:-1]), shape[-1]
    return from_canonical(scipy.sparse.coo_array((data, (rows, coords[-1])), flat_shape).tocsr())


def read_coordinates(x: Any, name: str, workers: int | None) -> Coordinates:
    """Read any format as coordinates in row-major order. Memory follows the stored entries."""
    data, coords, shape = _check_coordinates(x, name, workers)
    rises, ties = _compare_neighbours(coords)
    if not (rises | ties).all():
        if math.prod(shape) < 2**63:
            order = np.argsort(np.ravel_multi_index(coords, shape), kind="stable")
        else:
            order = np.lexsort(coords[::-1])
        data, coords = data[order], tuple(axis[order] for axis in coords)
        rises, ties = _compare_neighbours(coords)
    if ties.any():
        starts = np.flatnonzero(np.concatenate([[True], rises]))
        data = np.add.reduceat(data, starts, dtype=data.dtype)
        coords = tuple(axis[starts] for axis in coords)
    return Coordinates(data, coords, shape)


def from_canonical(matrix: Any) -> Compressed:
    """Wrap a CSR matrix that SciPy has just built in canonical form."""
    stored = slice(matrix.indptr[-1])
    indptr = matrix.indptr.astype(np.int64, copy=False)
    return Compressed(matrix.data[stored], matrix.indices[stored], indptr, matrix.shape)


def _compare_neighbours(
    coords: tuple[NDArray[Any], ...],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Find where an entry comes after the one before it, and where it repeats it."""
    rises, ties = coords[0][1:] > coords[0][:-1], coords[0][1:] == coords[0][:-1]
    for axis in coords[1:]:
        rises |= ties & (axis[1:] > axis[:-1])
        ties &= axis[1:] == axis[:-1]
    return rises, ties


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


def _check_compressed(
    x: Any,
    shape: tuple[int, int],
    entry_shape: tuple[int, ...],
    name: str,
    workers: int | None,
    copy_indices: bool = False,
) -> tuple[Compressed, bool]:
    """Return a structure that is safe to walk, and whether it is also canonical."""
    data = _data_array(x, entry_shape, name)
    indices = _index_array(x.indices, "indices", name)
    given = _index_array(x.indptr, "indptr", name)
    if len(given) != shape[0] + 1 or given[0] != 0:
        raise _corrupt(name, f"indptr must start at 0 and have {shape[0] + 1} entries")
    threads = thread_count(workers, (len(indices) + len(given)) * NANOSECONDS_PER_INDEX)
    indptr = np.empty(len(given), np.int64)
    if not structure.copy_indptr(given, indptr, threads):
        raise _corrupt(name, "indptr is not monotone")
    size = int(indptr[-1])
    if size > min(len(indices), len(data)):
        raise _corrupt(name, f"indptr ends at {size}, past the end of indices or data")
    indices = indices[:size]
    copy = np.empty_like(indices) if copy_indices else None
    in_range, is_canonical = structure.check_indices(indptr, indices, shape[1], copy, threads)
    if not in_range:
        raise _corrupt(name, f"an index is out of range for an axis of length {shape[1]}")
    return Compressed(data[:size], indices if copy is None else copy, indptr, shape), is_canonical


def _check_coordinates(x: Any, name: str, workers: int | None) -> Coordinates:
    """Return coordinates that are in range, in any order and perhaps repeated."""
    if x.format in ("csr", "csc"):
        matrix = read_compressed(x, name, workers)
        narrow = matrix.shape[0] < 2**31
        rows = np.arange(matrix.shape[0], dtype=matrix.indices.dtype if narrow else np.int64)
        pair = np.repeat(rows, np.diff(matrix.indptr)), matrix.indices
        return Coordinates(
            matrix.data, pair[::-1] if x.format == "csc" else pair[-x.ndim :], x.shape
        )
    if x.format != "coo":
        _check_convertible(x, name, workers)
        try:
            x = x.tocoo()
        except (ValueError, TypeError, OverflowError) as error:
            raise _corrupt(name, str(error)) from None

    data = _data_array(x, (), name)
    coords = tuple(_index_array(axis, "each array of coordinates", name) for axis in x.coords)
    if len(coords) != x.ndim or any(len(axis) != len(data) for axis in coords):
        raise _corrupt(name, "coords must have one array for each axis, as long as data")
    for axis, length in zip(coords, x.shape, strict=True):
        if axis.size and (axis.min() < 0 or int(axis.max()) >= length):
            raise _corrupt(name, f"an index is out of range for an axis of length {length}")
    return Coordinates(data, coords, x.shape)


def _check_convertible(x: Any, name: str, workers: int | None) -> None:
    """Check what SciPy's conversion to COO relies on."""
    if x.format == "bsr":
        block = np.shape(x.data)[1:]
        if len(block) != 2 or 0 in block or x.shape[0] % block[0] or x.shape[1] % block[1]:
            raise _corrupt(name, f"blocks of shape {block} do not tile shape {x.shape}")
        _check_compressed(x, (x.shape[0] // block[0], x.shape[1] // block[1]), block, name, workers)
    elif x.format == "dia":
        offsets = _index_array(x.offsets, "offsets", name)
        if np.ndim(x.data) != 2 or len(x.data) != len(offsets):
            raise _corrupt(name, "data must have one row for each offset")
        if len(np.unique(offsets)) != len(offsets):
            raise _corrupt(name, "an offset is repeated")
    elif x.format == "lil":
        if len(x.rows) != x.shape[0] or list(map(len, x.rows)) != list(map(len, x.data)):
            raise _corrupt(name, "rows and data must have matching lists, one for each row")
