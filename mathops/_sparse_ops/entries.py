"""Gives a sparse input's values to a kernel, and the results their pattern back.

Each format has a class that holds the checked input, with duplicates summed. A
*lane* is the set of entries that differ only in their place along one axis.
"""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._grouping import arrays, ranks
from mathops._grouping.types import Request
from mathops._sparse_input import read

# With more lanes than this for each entry, their tables would outweigh the entries, so the
# empty ones are dropped by renumbering.
MOST_LANES_PER_ENTRY = 4
FEW_LANES = 1024  # their tables take less time than one call to renumber them


class AdjacentLanes(NamedTuple):
    """Lanes whose entries are adjacent."""

    indptr: NDArray[np.int64]


class ScatteredLanes(NamedTuple):
    """Lanes given by a number for each entry."""

    numbers: NDArray[Any]
    bound: int


Lanes = AdjacentLanes | ScatteredLanes


class Entries(ABC):
    """The stored values of `x`, as `data`, and the pattern that they belong to."""

    data: NDArray[Any]

    def __init__(self, x: Any, workers: int | None) -> None:
        self.x, self.workers = x, workers

    @abstractmethod
    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        """Return the lanes along `axis`, and a mask of the `data` in them, or None for all."""

    @abstractmethod
    def with_data(self, data: NDArray[Any]) -> Any:
        """Return an object like `x` that holds `data`, and shares no memory with `x`."""

    def _scattered(self, numbers: NDArray[Any], bound: int) -> ScatteredLanes:
        if bound > MOST_LANES_PER_ENTRY * len(numbers) + FEW_LANES:
            request = Request(inverse=True, is_sorted=False, workers=self.workers)
            used, _, numbers, _ = arrays.unique(numbers, request)
            bound = len(used)
        return ScatteredLanes(numbers, bound)

    def _copy_with(self, **attributes: Any) -> Any:
        # SciPy's constructors would scan the indices again, change their width and refuse float16.
        result = copy.copy(self.x)
        for name, value in attributes.items():
            setattr(result, name, value)
        return result


class CompressedEntries(Entries):
    def __init__(self, x: Any, workers: int | None) -> None:
        super().__init__(x, workers)
        self.matrix = self._read()
        self.data = self.matrix.data

    def _read(self) -> read.Compressed:
        return read.read_compressed(self.x, "x", self.workers, copy_indices=True)

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        if axis == (0 if self.x.format == "csc" else self.x.ndim - 1):
            return AdjacentLanes(self.matrix.indptr), None
        return self._scattered(self.matrix.indices, self.matrix.shape[1]), None

    def with_data(self, data: NDArray[Any]) -> Any:
        indices, indptr = self.matrix.indices, self.matrix.indptr
        dtype = indices.dtype if max(len(indices), *self.x.shape) < 2**31 else np.int64
        return self._copy_with(
            data=data,
            indices=indices.astype(dtype, copy=False),
            indptr=indptr.astype(dtype, copy=False),
            has_canonical_format=True,
        )


class BlockEntries(CompressedEntries):
    def _read(self) -> read.Compressed:
        return read.read_blocks(self.x, "x", self.workers)

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        present = self.data.ravel() != 0
        numbers = read.block_axis(self.matrix, 1 - axis)
        if present.all():
            return self._scattered(numbers, self.x.shape[1 - axis]), None
        return self._scattered(numbers[present], self.x.shape[1 - axis]), present


class ListEntries(CompressedEntries):
    def _read(self) -> read.Compressed:
        return read.read_rows(self.x, "x", self.workers)

    def with_data(self, data: NDArray[Any]) -> Any:
        return type(self.x)(self.matrix._replace(data=data).to_scipy())


class DiagonalEntries(Entries):
    def __init__(self, x: Any, workers: int | None) -> None:
        super().__init__(x, workers)
        self.data, self.offsets = read.read_diagonals(x, "x")

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        present, coords = read.diagonal_entries(self.data, self.offsets, self.x.shape)
        return self._scattered(coords[1 - axis], self.x.shape[1 - axis]), present.ravel()

    def with_data(self, data: NDArray[Any]) -> Any:
        return self._copy_with(data=data, offsets=self.offsets.copy())


class CoordinateEntries(Entries):
    """COO, and DOK by way of it."""

    def __init__(self, x: Any, workers: int | None) -> None:
        super().__init__(x, workers)
        entries, self.is_sorted = read.read_distinct(x, "x", workers)
        self.data, self.coords, self.shape = entries

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        if len(self.shape) == 1:
            return AdjacentLanes(np.array([0, len(self.data)], np.int64)), None
        keys, bound = ranks.flatten(
            self.coords[:axis] + self.coords[axis + 1 :],
            self.shape[:axis] + self.shape[axis + 1 :],
            self.workers,
        )
        threads = thread_count(self.workers, len(keys) * ranks.NANOSECONDS_PER_KEY)
        indptr = ranks.find_runs(keys, threads)
        return (self._scattered(keys, bound) if indptr is None else AdjacentLanes(indptr)), None

    def with_data(self, data: NDArray[Any]) -> Any:
        import scipy.sparse

        if self.x.format != "coo":
            return type(self.x)(scipy.sparse.coo_array((data, self.coords), self.shape))
        coords = tuple(
            axis.copy() if np.may_share_memory(axis, given) else axis
            for axis, given in zip(self.coords, self.x.coords, strict=True)
        )
        return self._copy_with(data=data, coords=coords, has_canonical_format=self.is_sorted)


_BY_FORMAT: dict[str, type[Entries]] = {
    "csr": CompressedEntries,
    "csc": CompressedEntries,
    "bsr": BlockEntries,
    "lil": ListEntries,
    "dia": DiagonalEntries,
}


def read_entries(x: Any, workers: int | None) -> Entries:
    return _BY_FORMAT.get(x.format, CoordinateEntries)(x, workers)
