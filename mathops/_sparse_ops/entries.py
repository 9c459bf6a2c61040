"""Gives a sparse input's values to a kernel, and the results their pattern back.

Each format has a class that holds the checked input, with duplicates summed. A
*lane* is the set of entries that differ only in their place along one axis.
"""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.byte_passes import copy_numbers
from mathops._base.threads import thread_count
from mathops._grouping import arrays, ranks
from mathops._grouping.choose import find_runs, take
from mathops._grouping.types import Request
from mathops._sparse_input import read
from mathops._sparse_input.types import Compressed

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
Places = AdjacentLanes | NDArray[Any]  # each entry's index on one axis, listed or compressed


class Entries(ABC):
    """The stored values of `x`, as `data`, and the pattern that they belong to."""

    data: NDArray[Any]

    def __init__(self, x: Any, name: str, workers: int | None) -> None:
        self.x, self.name, self.workers = x, name, workers

    @abstractmethod
    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        """Return the lanes along `axis`, and a mask of the `data` in them, or None for all."""

    @abstractmethod
    def places(self) -> tuple[tuple[Places, ...], NDArray[np.bool_] | None]:
        """Return the entries' rows and columns, and a mask of the `data` that are entries."""

    @abstractmethod
    def with_subset(self, kept: NDArray[np.int64], lanes: AdjacentLanes | None = None) -> Any:
        """Return an object like `x` with only the `kept` places of the flat `data`, which rise.

        The caller may know the `lanes` that are left on a compressed axis.
        """

    @abstractmethod
    def with_data(self, data: NDArray[Any]) -> Any:
        """Return an object like `x` that holds `data`, and shares no memory with `x`."""

    def _scattered(self, numbers: NDArray[Any], bound: int) -> ScatteredLanes:
        if bound > MOST_LANES_PER_ENTRY * len(numbers) + FEW_LANES:
            request = Request(inverse=True, is_sorted=False, workers=self.workers)
            used, _, numbers, _ = arrays.unique(numbers, request)
            bound = len(used)
        return ScatteredLanes(numbers, bound)

    def _zero_all_but(self, kept: NDArray[np.int64]) -> NDArray[Any]:
        data = np.zeros(self.data.shape, self.data.dtype)
        data.reshape(-1)[kept] = self.data.reshape(-1)[kept]
        return data

    def _take(self, array: NDArray[Any], kept: NDArray[np.int64]) -> NDArray[Any]:
        return take(array, kept, Request(workers=self.workers))

    def _copy_with(self, **attributes: Any) -> Any:
        # SciPy's constructors would scan the indices again, change their width and refuse float16.
        result = copy.copy(self.x)
        for name, value in attributes.items():
            setattr(result, name, value)
        return result


class CompressedEntries(Entries):
    def __init__(self, x: Any, name: str, workers: int | None) -> None:
        super().__init__(x, name, workers)
        self.matrix = self._read()
        self.data = self.matrix.data

    def _read(self) -> Compressed:
        return read.read_compressed(self.x, self.name, self.workers, copy_indices=True)

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        if axis == (0 if self.x.format == "csc" else self.x.ndim - 1):
            return AdjacentLanes(self.matrix.indptr), None
        return self._scattered(self.matrix.indices, self.matrix.shape[1]), None

    def places(self) -> tuple[tuple[Places, ...], NDArray[np.bool_] | None]:
        pair = AdjacentLanes(self.matrix.indptr), self.matrix.indices
        return pair[::-1] if self.x.format == "csc" else pair, None

    def with_subset(self, kept: NDArray[np.int64], lanes: AdjacentLanes | None = None) -> Any:
        indptr = np.searchsorted(kept, self.matrix.indptr) if lanes is None else lanes.indptr
        data, indices = self._take(self.data, kept), self._take(self.matrix.indices, kept)
        return self._build(data, indices, indptr)

    def with_data(self, data: NDArray[Any]) -> Any:
        return self._build(data, self.matrix.indices, self.matrix.indptr)

    def _build(self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]) -> Any:
        dtype = indices.dtype if max(len(indices), *self.x.shape) < 2**31 else np.int64
        return self._copy_with(
            data=data,
            indices=indices.astype(dtype, copy=False),
            indptr=indptr.astype(dtype, copy=False),
            has_canonical_format=True,
        )


class BlockEntries(CompressedEntries):
    def _read(self) -> Compressed:
        return read.read_blocks(self.x, self.name, self.workers)

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        present = self.data.ravel() != 0
        numbers = read.block_axis(self.matrix, 1 - axis)
        if present.all():
            return self._scattered(numbers, self.x.shape[1 - axis]), None
        return self._scattered(numbers[present], self.x.shape[1 - axis]), present

    def places(self) -> tuple[tuple[Places, ...], NDArray[np.bool_] | None]:
        present = self.data.ravel() != 0
        return tuple(read.block_axis(self.matrix, axis)[present] for axis in (0, 1)), present

    def with_subset(self, kept: NDArray[np.int64], lanes: AdjacentLanes | None = None) -> Any:
        data = self._zero_all_but(kept)
        blocks = np.flatnonzero(data.any(axis=(1, 2)))
        indptr = np.searchsorted(blocks, self.matrix.indptr)
        return self._build(data[blocks], self.matrix.indices[blocks], indptr)


class ListEntries(CompressedEntries):
    def _read(self) -> Compressed:
        return read.read_rows(self.x, self.name, self.workers)

    def _build(self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]) -> Any:
        return type(self.x)(Compressed(data, indices, indptr, self.matrix.shape).to_scipy())


class DiagonalEntries(Entries):
    def __init__(self, x: Any, name: str, workers: int | None) -> None:
        super().__init__(x, name, workers)
        self.data, self.offsets = read.read_diagonals(x, name)

    def lanes(self, axis: int) -> tuple[Lanes, NDArray[np.bool_] | None]:
        present, coords = read.diagonal_entries(self.data, self.offsets, self.x.shape)
        return self._scattered(coords[1 - axis], self.x.shape[1 - axis]), present.ravel()

    def places(self) -> tuple[tuple[Places, ...], NDArray[np.bool_] | None]:
        present, coords = read.diagonal_entries(self.data, self.offsets, self.x.shape)
        return coords, present.ravel()

    def with_subset(self, kept: NDArray[np.int64], lanes: AdjacentLanes | None = None) -> Any:
        return self.with_data(self._zero_all_but(kept))

    def with_data(self, data: NDArray[Any]) -> Any:
        return self._copy_with(data=data, offsets=self.offsets.copy())


class CoordinateEntries(Entries):
    """COO, and DOK by way of it."""

    def __init__(self, x: Any, name: str, workers: int | None) -> None:
        super().__init__(x, name, workers)
        entries, self.is_sorted = read.read_distinct(x, name, workers)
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
        indptr = find_runs(keys, threads)
        return (self._scattered(keys, bound) if indptr is None else AdjacentLanes(indptr)), None

    def places(self) -> tuple[tuple[Places, ...], NDArray[np.bool_] | None]:
        return self.coords, None

    def with_subset(self, kept: NDArray[np.int64], lanes: AdjacentLanes | None = None) -> Any:
        coords = tuple(self._take(axis, kept) for axis in self.coords)
        return self._build(self._take(self.data, kept), coords)

    def with_data(self, data: NDArray[Any]) -> Any:
        return self._build(data, self.coords)

    def _build(self, data: NDArray[Any], coords: tuple[NDArray[Any], ...]) -> Any:
        import scipy.sparse

        if self.x.format != "coo":
            return type(self.x)(scipy.sparse.coo_array((data, coords), self.shape))
        coords = tuple(
            copy_numbers(axis, self.workers) if np.may_share_memory(axis, given) else axis
            for axis, given in zip(coords, self.x.coords, strict=True)
        )
        return self._copy_with(data=data, coords=coords, has_canonical_format=self.is_sorted)


_BY_FORMAT: dict[str, type[Entries]] = {
    "csr": CompressedEntries,
    "csc": CompressedEntries,
    "bsr": BlockEntries,
    "lil": ListEntries,
    "dia": DiagonalEntries,
}


def read_entries(x: Any, name: str, workers: int | None) -> Entries:
    return _BY_FORMAT.get(x.format, CoordinateEntries)(x, name, workers)
