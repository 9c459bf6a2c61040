"""Closeness where `a` or `b` is sparse.

The entries that either side stores are compared as dense vectors. At all the other entries
a sparse side is zero. If the other operands are scalars, one comparison decides them all.
If not, zero is compared with those operands as they lie, and the stored entries discounted.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.byte_passes import are_equal_integers
from mathops._base.memory import allocate_result
from mathops._base.threads import thread_count
from mathops._base.validation import is_sparse
from mathops._close.operands import Misses, Operands, unravel
from mathops._grouping import arrays
from mathops._grouping.choose import take
from mathops._grouping.types import Request
from mathops._sparse_input.read import read_compressed, read_coordinates, read_rows
from mathops._sparse_input.types import Coordinates

from . import dense, merge_entries

INT64 = np.dtype(np.int64)
NANOSECONDS_PER_ENTRY = 2  # to number or merge an entry, a scalar step


class _Side(NamedTuple):
    data: NDArray[Any]
    indices: NDArray[np.int64]  # as in `_Pattern`


class _Pattern(NamedTuple):
    """The entries that either side stores, in C order."""

    indices: NDArray[np.int64]  # flat; or, if those would overflow, a row of coordinates each
    shape: tuple[int, ...]

    def position(self, entry: int) -> tuple[int, ...]:
        if self.indices.ndim == 1:
            return unravel(int(self.indices[entry]), self.shape)
        return tuple(self.indices[entry].tolist())

    def first_absent(self) -> tuple[int, ...]:
        low, high = 0, len(self.indices)
        while low < high:  # up to the first absent entry, the nth stored one is the nth of all
            middle = (low + high) // 2
            if self.position(middle) == unravel(middle, self.shape):
                low = middle + 1
            else:
                high = middle
        return unravel(low, self.shape)

    def pick(self, operand: Any, workers: int | None) -> Any:
        if np.ndim(operand) == 0:
            return operand
        whole = np.broadcast_to(operand, self.shape)
        if whole.flags.c_contiguous:
            return take(whole.ravel(), self.indices, Request(workers=workers))
        return whole[np.unravel_index(self.indices, self.shape)]


def all_close(operands: Operands) -> bool:
    absent = _with_zeros(operands)
    if (stored := _same_pattern(operands)) and not absent.shape:
        is_full = stored.shape[0] == math.prod(operands.shape)
        return not dense.count_misses(stored) and (is_full or not dense.count_misses(absent))
    pattern, stored = _stored_entries(operands)
    if dense.count_misses(stored):
        return False
    if stored.shape[0] == math.prod(operands.shape):
        return True
    covered = _covered_misses(absent, pattern)
    return dense.count_misses(absent, covered) <= covered


def find_misses(operands: Operands) -> Misses:
    pattern, stored = _stored_entries(operands)
    inside = dense.find_misses(stored)
    if inside.worst is not None:
        inside = inside._replace(worst=pattern.position(inside.worst[0]))
    absent, absent_count = _with_zeros(operands), math.prod(operands.shape) - stored.shape[0]
    if absent_count == 0:
        return inside
    if absent.shape:
        outside = dense.find_misses(absent, pattern.indices)
        outside = outside._replace(total=outside.total - _covered_misses(absent, pattern))
    else:
        outside = dense.find_misses(absent)
        outside = outside._replace(total=outside.total * absent_count, worst=pattern.first_absent())
    if not (inside.total and outside.total):
        return outside if outside.total else inside
    in_order = sorted([inside, outside], key=lambda misses: misses.worst or ())
    worst = in_order[np.argmax([misses.excess for misses in in_order])]  # a NaN wins
    return worst._replace(
        total=inside.total + outside.total,
        max_abs=float(np.maximum(inside.max_abs, outside.max_abs)),
        max_rel=float(np.maximum(inside.max_rel, outside.max_rel)),
    )


def _with_zeros(operands: Operands) -> Operands:
    """Put zero for each sparse side. The shape is empty if only scalars are left."""
    values = tuple(np.zeros((), x.dtype) if is_sparse(x) else x for x in operands.values)
    shape = operands.shape if any(np.ndim(x) for x in values) else ()
    return operands._replace(values=values, shape=shape)


def _covered_misses(absent: Operands, pattern: _Pattern) -> int:
    """Count the misses of `absent` that fall on stored entries, where the value is not zero."""
    if not absent.shape:
        return 0
    size = len(pattern.indices)
    values = tuple(pattern.pick(x, absent.workers) for x in absent.values)
    return dense.count_misses(absent._replace(values=values, shape=(size,)), size)


def _same_pattern(operands: Operands) -> Operands | None:
    """Pair up the data of two CSR or two CSC matrices, if they store the same entries."""
    a, b, *tolerances = operands.values
    if not (is_sparse(a) and is_sparse(b) and a.shape == b.shape):
        return None
    if a.format != b.format or a.format not in ("csr", "csc") or len(a.data) != len(b.data):
        return None
    a, b = read_compressed(a, "a", operands.workers), read_compressed(b, "b", operands.workers)
    pairs = (a.indptr, b.indptr), (a.indices, b.indices)
    if all(are_equal_integers(x, y, operands.workers) for x, y in pairs):
        return operands._replace(values=(a.data, b.data, *tolerances), shape=a.data.shape)
    return None


def _stored_entries(operands: Operands) -> tuple[_Pattern, Operands]:
    sides = {
        role: _read(x, "ab"[role], operands)
        for role, x in enumerate(operands.values)
        if is_sparse(x)
    }
    pattern, data = _union(list(sides.values()), operands)
    stored = dict(zip(sides, data, strict=True))
    values = tuple(
        stored[role] if role in stored else pattern.pick(x, operands.workers)
        for role, x in enumerate(operands.values)
    )
    return pattern, operands._replace(values=values, shape=(len(pattern.indices),))


def _read(x: Any, name: str, operands: Operands) -> _Side:
    if math.prod(operands.shape) >= 2**63:
        data, coords, _ = _read_broadcast(x, name, operands)
        return _Side(data, np.stack(coords, axis=1, dtype=INT64))
    # Reading by rows needs no sort, but takes memory for each row, stored or not.
    has_few_rows = (
        x.format in ("csr", "csc", "coo") and x.ndim == 2 and x.shape[0] <= np.size(x.data)
    )
    if x.shape == operands.shape and has_few_rows:
        rows = read_rows(x, name, operands.workers)
        return _Side(
            rows.data, merge_entries.flat_indices(rows, _threads(len(rows.data), operands))
        )
    data, coords, shape = _read_broadcast(x, name, operands)
    flat = coords[0].astype(INT64)
    for positions, length in zip(coords[1:], shape[1:], strict=True):
        flat *= length
        flat += positions
    return _Side(data, flat)


def _read_broadcast(x: Any, name: str, operands: Operands) -> Coordinates:
    """Read the stored entries in C order, repeated along the axes where `x` broadcasts."""
    entries, shape = read_coordinates(x, name, operands.workers), operands.shape
    if entries.shape == shape:
        return entries
    import scipy.sparse

    added = len(shape) - x.ndim
    own_shape, coords = (1,) * added + x.shape, [0] * added + [c[:, None] for c in entries.coords]
    axes = [axis for axis, length in enumerate(shape) if own_shape[axis] != length]
    copies = math.prod(shape[axis] for axis in axes) if len(entries.data) else 0
    advice = f"{name} is sparse and must be repeated to broadcast, so compare it in parts"
    repeated = allocate_result((len(shape), len(entries.data), copies), INT64, advice)
    for axis, positions in enumerate(coords):
        if axis in axes:
            inner = math.prod(shape[other] for other in axes if other > axis)
            positions = np.arange(copies) // inner % shape[axis] if copies else 0
        repeated[axis] = positions
    parts = np.repeat(entries.data, copies), tuple(repeated.reshape(len(shape), -1))
    return read_coordinates(scipy.sparse.coo_array(parts, shape=shape), name, operands.workers)


def _union(sides: list[_Side], operands: Operands) -> tuple[_Pattern, list[NDArray[Any]]]:
    """Return the entries that any side stores, and each side's values at them."""
    left, right = sides[0], sides[-1]
    if left is right or are_equal_integers(left.indices, right.indices, operands.workers):
        return _Pattern(left.indices, operands.shape), [side.data for side in sides]
    if left.indices.ndim == 1:
        threads = _threads(len(left.data) + len(right.data), operands)
        merged, *data = merge_entries.merge_entries(
            left.indices, left.data, right.indices, right.data, threads
        )
        return _Pattern(merged, operands.shape), data
    request = Request(inverse=True, workers=operands.workers)
    groups = arrays.unique(np.concatenate([left.indices, right.indices]), request)
    data = [np.zeros(len(groups.values), side.data.dtype) for side in sides]
    data[0][groups.inverse[: len(left.data)]] = left.data
    data[1][groups.inverse[len(left.data) :]] = right.data
    return _Pattern(groups.values, operands.shape), data


def _threads(entries: int, operands: Operands) -> int:
    return thread_count(operands.workers, entries * NANOSECONDS_PER_ENTRY)
