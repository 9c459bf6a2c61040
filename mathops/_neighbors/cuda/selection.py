"""Keeps the `k` nearest of some queries, by distance and then index, with NaN last.

A consumer is offered blocks of distances, from the lowest candidates to the highest. Query i does
not get candidate ``own_row + i``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mathops._cuda import compiler, sorting
from mathops._cuda.collectives import block_range
from mathops._cuda.compiler import cuda, device_function
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel

NO_OWN_ROW = -(2**62)
NO_ROW = 2**63 - 1  # at a distance of NaN, it comes after every real row

# A buffer holds at least twice `k`. This many entries of 16 bytes take 32 kB of shared memory.
MOST_ENTRIES_PER_THREAD = 8
LOADS = 2 if compiler.SIMULATED else 8  # that a thread has in flight, to keep the memory busy
FEWEST_LISTS = 4 if compiler.SIMULATED else 1024  # to fill a GPU, with a block of threads to each


class Neighbors(NamedTuple):
    distances: Any
    rows: Any


class ByThreshold:
    """Reads each distance once, and drops it unless it comes before the k-th so far.

    When there are few queries, each has several lists, which share its candidates.
    """

    SCRATCH_PER_PAIR = 0

    def __init__(self, queries: int, width: int, k: int, dtype: Any, own_row: int) -> None:
        # Beyond the root, the one block that merges a query's lists would take the longest.
        most = min(FEWEST_LISTS // queries, width // (LOADS * compiler.THREADS))
        lists = max(min(most, math.isqrt(width // k)), 1)
        self.kept, self.own_row = _empty_lists((queries, lists, k), dtype), own_row

    def offer(self, block: Any, first_row: int, first_query: int = 0) -> None:
        kept = Neighbors(*(x[first_query : first_query + len(block)] for x in self.kept))
        self._keep(Neighbors(block, kept.rows), False, first_row, kept, first_query)

    def offer_listed(self, offers: Neighbors) -> None:
        """Take some candidates for each query, in any order."""
        self._keep(offers, True, 0, self.kept)

    def finish(self) -> Neighbors:
        found = self.kept
        queries, lists, k = found.rows.shape
        if lists > 1:
            found = _empty_lists((queries, 1, k), found.distances.dtype)
            self._keep(self.kept, True, 0, found)
        return Neighbors(found.distances[:, 0], found.rows[:, 0])

    def _keep(
        self,
        offers: Neighbors,
        has_rows: bool,
        first_row: int,
        kept: Neighbors,
        first_query: int = 0,
    ) -> None:
        queries, lists, k = kept.rows.shape
        entries_per_thread = 2 << ((k - 1) // compiler.THREADS).bit_length()
        launch = _keep_nearest(kept.distances.dtype.type, entries_per_thread)
        sizes = queries, offers.distances.size // queries, lists, k
        launch(
            queries * lists, offers, has_rows, first_row, self.own_row + first_query, *sizes, kept
        )


class BySorting:
    """Sorts each block behind the nearest so far, for a `k` that shared memory cannot hold."""

    SCRATCH_PER_PAIR = 96  # bytes: copies with indices and keys, and the sort's own two of each

    def __init__(self, queries: int, width: int, k: int, dtype: Any, own_row: int) -> None:
        self.kept, self.k = _empty_lists((queries, 0), dtype), k
        self.own_rows = xp.arange(queries, dtype=np.int64)[:, np.newaxis] + own_row

    def offer(self, block: Any, first_row: int) -> None:
        numbers = xp.arange(first_row, first_row + block.shape[1], dtype=np.int64)
        distances = xp.concatenate([self.kept.distances, block], axis=1)
        rows = xp.concatenate([self.kept.rows, xp.broadcast_to(numbers, block.shape)], axis=1)
        keys = sorting.keys_of(distances)
        keys = xp.where(rows == self.own_rows, sorting.nan_key(block.dtype) + 1, keys)
        order = xp.argsort(keys, axis=1, kind="stable")[:, : self.k]
        self.kept = Neighbors(*(xp.take_along_axis(x, order, axis=1) for x in (distances, rows)))

    def finish(self) -> Neighbors:
        return self.kept


def consumer_for(k: int) -> type[ByThreshold | BySorting]:
    return ByThreshold if 2 * k <= MOST_ENTRIES_PER_THREAD * compiler.THREADS else BySorting


def _empty_lists(shape: tuple[int, ...], dtype: Any) -> Neighbors:
    return Neighbors(xp.full(shape, np.nan, dtype), xp.full(shape, NO_ROW, np.int64))


@device_function
def _precedes(x, row_x, y, row_y):
    is_tie = (x == y) | ((x != x) & (y != y))
    return row_x < row_y if is_tie else (x < y) | (y != y)


@device_function
def _sort(distances, rows, count, threads):
    """Sort in shared memory, by a bitonic network. Every thread of the block must call it.

    All comparisons put the smaller first, so those that reach past `count` can be left out.
    """
    half = 1
    while half < count:  # merge sorted runs of this length in twos
        reach = half
        while reach:
            for pair in range(np.int64(cuda.threadIdx.x), (count + reach) >> 1, threads):
                low = 2 * pair - (pair & (reach - 1))
                high = low ^ (2 * half - 1 if reach == half else reach)
                if high < count:
                    x, row_x, y, row_y = distances[low], rows[low], distances[high], rows[high]
                    if _precedes(y, row_y, x, row_x):
                        distances[low], rows[low], distances[high], rows[high] = y, row_y, x, row_x
            cuda.syncthreads()
            reach >>= 1
        half *= 2


@kernel
def _keep_nearest(real: Any, entries_per_thread: int) -> Any:
    """Merge `width` offers for each query into its `lists` of `k`, with a block to a list.

    Offers that come before a list's last entry gather behind it in a buffer. When that is full it
    is sorted and cut to `k`, which lowers the threshold, and those that found no room try again.
    Offers are numbered from `first_row`, unless `has_rows`.
    """
    threads, loads = compiler.THREADS, LOADS
    capacity, turn = entries_per_thread * threads, loads * threads

    def run(offers, has_rows, first_row, own_row, queries, width, lists, k, kept):
        distances = cuda.shared.array(capacity, real)
        rows = cuda.shared.array(capacity, np.int64)
        filled = cuda.shared.array(1, np.int32)
        thread = np.int64(cuda.threadIdx.x)

        for number in block_range(queries * lists, 1):
            query, share = divmod(number, lists)
            start, own = query * width, own_row + query
            for at in range(thread, k, threads):
                distances[at] = kept.distances[number * k + at]
                rows[at] = kept.rows[number * k + at]
            if thread == 0:
                filled[0] = k
            cuda.syncthreads()
            worst, worst_row = distances[k - 1], rows[k - 1]

            for first in range(share * turn, width, lists * turn):
                pending = 0  # a bit for each load
                for load in range(loads):  # with no branch, the loads overlap
                    column = first + load * threads + thread
                    is_far = offers.distances[start + min(column, width - 1)] > worst
                    pending |= np.int64((not is_far) & (column < width)) << load
                while True:
                    load = 0
                    while pending >> load:
                        if (pending >> load) & 1:
                            column = first + load * threads + thread
                            distance = offers.distances[start + column]
                            row = offers.rows[start + column] if has_rows else first_row + column
                            slot = np.int32(0)
                            if row != own and _precedes(distance, row, worst, worst_row):
                                slot = cuda.atomic.add(filled, 0, np.int32(1))
                                if slot < capacity:
                                    distances[slot], rows[slot] = distance, row
                            if slot < capacity:
                                pending ^= 1 << load
                        load += 1
                    if not cuda.syncthreads_or(np.int32(pending != 0)):
                        break
                    if thread == 0:
                        filled[0] = k
                    _sort(distances, rows, capacity, threads)
                    worst, worst_row = distances[k - 1], rows[k - 1]

            if filled[0] > k:
                _sort(distances, rows, np.int64(filled[0]), threads)
            for at in range(thread, k, threads):
                kept.distances[number * k + at] = distances[at]
                kept.rows[number * k + at] = rows[at]
            cuda.syncthreads()

    return run
