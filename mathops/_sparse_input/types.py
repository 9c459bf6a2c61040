"""The checked sparse structures that the kernels take."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.segments import offsets_of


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

    def take(self, numbers: NDArray[np.intp]) -> "Compressed":
        """Copy some rows. SciPy would refuse float16, and convert all of `indptr` first."""
        starts = self.indptr[numbers]
        lengths = self.indptr[numbers + 1] - starts
        indptr = offsets_of(lengths)
        places = np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(lengths)
        shape = len(numbers), self.shape[1]
        return Compressed(self.data[places], self.indices[places], indptr, shape)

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
