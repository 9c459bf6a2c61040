"""Counts distances between edges, however those are spaced."""

import numpy as np

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, nextafter
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from mathops._base.runtime cimport CACHE_LINE, Job, target
from mathops._pairs.consumer cimport Consumer
from mathops._simd.statistics_api cimport Cells, statistics_loops

cdef enum:
    CELLS_PER_BIN = 256  # few distances then share a cell with an edge
    MOST_CELLS = 1 << 17
    PAIRS_PER_CELL = 32  # that repay the making of a cell
    OCTAVES = 32  # below the last edge, that the cells cover at most
    FRACTION_BITS = 52
    RUN = 256  # distances whose cells are found at a time
    COPIES = 4  # of each counter, so that a run of equal distances does not wait on one


cdef inline int64_t bits_of(double x) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &x, sizeof(bits))
    return bits


@cython.final
cdef class Histogram(Consumer):
    """A distance's slot is the number of edges that it reaches. The outer two are no bins.

    Positive floats are ordered like their bits, so the leading bits number cells that are
    equally fine at every scale. A cell holds its slot, or the complement of its first slot if an
    edge divides it. The first and last cells take everything beyond the others.
    """

    cdef const double[::1] edges
    cdef Cells cells
    cdef const int32_t[::1] slots  # by cell
    cdef int64_t[:, :, ::1] counters  # by thread, slot and copy

    def __init__(self, setup, edges):
        Consumer.__init__(self, setup)
        self.has_fixed_limits = self.ignores_rows = True
        with np.errstate(all="ignore"):
            self.widest_whole = np.fmax.reduce(np.diff(edges), initial=0)
        cdef double last_edge = edges.max(), pair_count = setup.search.pair_count
        # The last bin is closed. Nothing reaches a NaN, and it sorts last.
        end = nextafter(last_edge, INFINITY) if last_edge < INFINITY else NAN
        self.edges = edges = np.append(edges[:len(edges) - 1], end)
        self.counters = np.zeros((self.threads, len(edges) + CACHE_LINE, COPIES), np.int64)

        inner = edges[(edges > 0) & (edges < DBL_MAX / 2)]
        cdef double high = inner.max() if len(inner) else 1
        cdef double low = max(inner.min(initial=high), high / 2.0**OCTAVES)
        wanted = min(CELLS_PER_BIN * len(edges), int(pair_count / PAIRS_PER_CELL) + 1, MOST_CELLS)
        shift = min(((bits_of(high) - bits_of(low)) // wanted).bit_length(), FRACTION_BITS)
        numbers = np.arange(bits_of(low) >> shift, (bits_of(high) >> shift) + 2, dtype=np.int64)
        self.cells = Cells(numbers[0] - 1, len(numbers), shift)
        starts = (numbers << shift).view(float)
        first = np.append(0, edges.searchsorted(starts, "right"))
        last = np.append(edges.searchsorted(starts, "left"), len(edges))
        self.slots = np.where(first == last, first, ~first).astype(np.int32)

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef int64_t cells[RUN]
        cdef Py_ssize_t at, start, stop = 0
        cdef double distance
        while lower == upper and stop < count:
            start, stop = stop, min(stop + RUN, count)
            statistics_loops(target()).find_cells(lower + start, stop - start, self.cells, cells)
            self.count_run(cells, lower + start, stop - start, &self.counters[thread, 0, 0])
        for at in range(stop, count):
            if not self.take_whole(thread, query, NULL, 1, lower[at], upper[at]):
                self.scorer.score(job, thread, query, rows + at, 1, &distance)
                self.take_whole(thread, query, NULL, 1, distance, distance)
        return False

    cdef bint take_whole(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, double lower,
        double upper,
    ) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of(lower)
        if not (lower <= upper and slot == self.slot_of(upper)):
            return False
        self.counters[thread, slot, 0] += count
        return True

    cdef inline Py_ssize_t slot_of(self, double distance) noexcept nogil:
        cdef int64_t cell = (max(bits_of(distance), 0) >> self.cells.shift) - self.cells.first
        cell = min(max(cell, 0), self.cells.last)
        return self.settle(self.slots[cell], &cell, &distance, 0)

    cdef inline void count_run(
        self, const int64_t* cells, const double* distances, Py_ssize_t count, int64_t* counters
    ) noexcept nogil:
        """Look up a few before counting any: a load may wait to know where earlier stores go."""
        cdef const int32_t* slots = &self.slots[0]
        cdef Py_ssize_t k = 0, a, b, c, d
        while k + COPIES <= count:
            a, b = slots[cells[k]], slots[cells[k + 1]]
            c, d = slots[cells[k + 2]], slots[cells[k + 3]]
            if (a | b | c | d) < 0:
                a, b = self.settle(a, cells, distances, k), self.settle(b, cells, distances, k + 1)
                c = self.settle(c, cells, distances, k + 2)
                d = self.settle(d, cells, distances, k + 3)
            counters[a * COPIES] += 1
            counters[b * COPIES + 1] += 1
            counters[c * COPIES + 2] += 1
            counters[d * COPIES + 3] += 1
            k += COPIES
        for k in range(k, count):
            counters[self.settle(slots[cells[k]], cells, distances, k) * COPIES] += 1

    cdef inline Py_ssize_t settle(
        self, Py_ssize_t slot, const int64_t* cells, const double* distances, Py_ssize_t k
    ) noexcept nogil:
        return slot if slot >= 0 else self.search_cell(cells[k], distances[k])

    cdef inline Py_ssize_t first_slot(self, Py_ssize_t cell) noexcept nogil:
        return max(self.slots[cell], ~self.slots[cell])

    cdef Py_ssize_t search_cell(self, Py_ssize_t cell, double distance) noexcept nogil:
        cdef Py_ssize_t low = self.first_slot(cell), high = self.edges.shape[0], middle
        cdef bint is_reached
        if distance != distance:
            return 0
        if cell < self.cells.last:
            high = self.first_slot(cell + 1)
        while low < high:
            middle = (low + high) // 2
            is_reached = distance >= self.edges[middle]
            low, high = middle + 1 if is_reached else low, high if is_reached else middle
        return low

    def counts(self):
        return np.asarray(self.counters)[:, 1:len(self.edges)].sum(axis=(0, 2))
