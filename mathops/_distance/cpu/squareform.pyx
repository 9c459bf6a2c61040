"""The condensed form: its indices, and copies to and from it that are blind to their values."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from mathops._base.runtime cimport HUGE_PAGE, Job, RangeJob, ceil_div

cnp.import_array()

ctypedef fused word:
    uint8_t
    uint32_t
    uint64_t

cdef enum:
    BAND_ROWS = 64
    STREAMS = 64  # columns of the lower triangle that are read side by side
    VALUES_PER_TASK = 65536


cdef class SquareCopy(Job):
    """A task is some bands of rows, counted through the whole batch."""

    cdef char* condensed
    cdef char* square
    cdef Py_ssize_t n, itemsize, band_count, bands_per_task
    cdef bint expands

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t n = self.n, size = self.itemsize
        cdef Py_ssize_t bands_per_item = ceil_div(n, BAND_ROWS)
        cdef Py_ssize_t last = min((task + 1) * self.bands_per_task, self.band_count)
        cdef Py_ssize_t band, item, start, stop, i
        cdef char* condensed
        cdef char* square
        cdef char* stored
        cdef char* diagonal
        for band in range(task * self.bands_per_task, last):
            item = band // bands_per_item
            start = band % bands_per_item * BAND_ROWS
            stop = min(start + BAND_ROWS, n)
            condensed = self.condensed + item * (n * (n - 1) // 2) * size
            square = self.square + item * n * n * size
            for i in range(start, stop):
                stored = condensed + condensed_index(n, i, i + 1) * size
                diagonal = square + (i * n + i) * size
                if self.expands:
                    memset(diagonal, 0, size)
                    memcpy(diagonal + size, stored, (n - i - 1) * size)
                else:
                    memcpy(stored, diagonal + size, (n - i - 1) * size)
            if not self.expands:
                continue
            if size == 8:  # a constant lets the compiler drop the innermost loop
                fill_lower(<uint64_t*>condensed, square, n, 1, start, stop)
            elif size == 4:
                fill_lower(<uint32_t*>condensed, square, n, 1, start, stop)
            elif size % 8 == 0:
                fill_lower(<uint64_t*>condensed, square, n, size // 8, start, stop)
            else:
                fill_lower(<uint8_t*>condensed, square, n, size, start, stop)


cdef inline Py_ssize_t condensed_index(
    Py_ssize_t n, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    return i * n + j - (i + 1) * (i + 2) // 2


cdef inline void fill_lower(
    word* condensed, char* square, Py_ssize_t n, Py_ssize_t words, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Fill rows [start, stop) left of the diagonal. A value is `words` words."""
    cdef Py_ssize_t columns[STREAMS]  # where each would have its row 0 in the vector
    cdef Py_ssize_t block, first, i, j, k
    cdef word* row
    for block in range(ceil_div(stop - 1, STREAMS)):
        first = block * STREAMS
        for j in range(STREAMS):
            columns[j] = condensed_index(n, first + j, 0)
        for i in range(max(start, first + 1), stop):
            row = <word*>square + (i * n + first) * words
            for j in range(min(i - first, <Py_ssize_t>STREAMS)):
                for k in range(words):
                    memcpy(
                        row + j * words + k, condensed + (columns[j] + i) * words + k, sizeof(word)
                    )


cdef class SymmetryCheck(Job):
    """Stops where a band of rows differs from the same columns."""

    cdef const char* square
    cdef Py_ssize_t n, itemsize, band_count, bands_per_task

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t n = self.n, size = self.itemsize, bands_per_item = ceil_div(n, BAND_ROWS)
        cdef Py_ssize_t last = min((task + 1) * self.bands_per_task, self.band_count), band, start
        cdef const char* square
        cdef bint differs
        for band in range(task * self.bands_per_task, last):
            square = self.square + band // bands_per_item * n * n * size
            start = band % bands_per_item * BAND_ROWS
            if size == 8:  # a constant size turns memcmp into one comparison
                differs = band_differs(square, n, 8, start)
            elif size == 4:
                differs = band_differs(square, n, 4, start)
            else:
                differs = band_differs(square, n, size, start)
            if differs:
                self.stop()


cdef inline bint band_differs(
    const char* square, Py_ssize_t n, Py_ssize_t size, Py_ssize_t start
) noexcept nogil:
    cdef Py_ssize_t stop = min(start + BAND_ROWS, n), i, j
    cdef bint differs = False
    for j in range(start, n):
        for i in range(start, stop):
            differs |= memcmp(square + (i * n + j) * size, square + (j * n + i) * size, size) != 0
    return differs


def has_symmetric_bytes(cnp.ndarray square, int threads):
    """Tell whether contiguous square matrices equal their transposes to the bit."""
    cdef SymmetryCheck job = SymmetryCheck.__new__(SymmetryCheck)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(square)
    if not size:
        return True
    job.square, job.n = square.data, square.shape[square.ndim - 1]
    job.itemsize = square.descr.itemsize
    job.band_count = size // (job.n * job.n) * ceil_div(job.n, BAND_ROWS)
    job.bands_per_task = ceil_div(VALUES_PER_TASK, job.n * min(job.n, BAND_ROWS))
    job.execute(ceil_div(job.band_count, job.bands_per_task), threads)
    return not job.stopped.load()


def copy_triangle(cnp.ndarray condensed, cnp.ndarray square, bint expands, int threads):
    """Fill `square` from `condensed` if `expands`, or the reverse. Both are contiguous."""
    cdef SquareCopy job = SquareCopy.__new__(SquareCopy)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(square)
    if not size:
        return
    job.condensed, job.square, job.expands = condensed.data, square.data, expands
    job.n, job.itemsize = square.shape[square.ndim - 1], square.descr.itemsize
    job.band_count = size // (job.n * job.n) * ceil_div(job.n, BAND_ROWS)
    job.bands_per_task = ceil_div(VALUES_PER_TASK, job.n * min(job.n, BAND_ROWS))
    job.execute(ceil_div(job.band_count, job.bands_per_task), threads)


cdef inline int64_t row_start(int64_t n, int64_t i) noexcept nogil:
    """For up to 2**32 rows, the product is under 2**64."""
    return <uint64_t>i * <uint64_t>(2 * n - 1 - i) // 2


cdef class PairsToPositions(RangeJob):
    cdef int64_t n
    cdef const int64_t[:] first, second
    cdef int64_t[::1] positions

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t low, high
        cdef Py_ssize_t at
        for at in range(start, stop):
            low, high = min(self.first[at], self.second[at]), max(self.first[at], self.second[at])
            if not 0 <= low < high < self.n:
                self.stop()
                return
            self.positions[at] = row_start(self.n, low) + (high - low - 1)


def positions_of_pairs(int64_t n, first, second, int threads):
    """Return None unless each pair is of two different rows."""
    cdef PairsToPositions job = PairsToPositions()
    job.n, job.first, job.second = n, first, second
    job.positions = positions = np.empty(len(first), np.int64)
    job.cut(len(first), threads, 1, HUGE_PAGE // sizeof(int64_t))
    job.run_all()
    return None if job.stopped.load() else positions


cdef class PositionsToPairs(RangeJob):
    cdef int64_t n
    cdef const int64_t[:] positions
    cdef int64_t[::1] first, second

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t n = self.n, length = row_start(n, n - 1) if n else 0, position, i
        cdef Py_ssize_t at
        for at in range(start, stop):
            position = self.positions[at]
            if not 0 <= position < length:
                self.stop()
                return
            # Counted from the end the rows have 1, 2, 3, ... entries, so the root does not cancel.
            # It is then off by one row at most.
            i = max(n - 2 - <int64_t>((sqrt(8.0 * (length - 1 - position) + 1) - 1) / 2), 0)
            i -= row_start(n, i) > position
            i += row_start(n, i + 1) <= position
            self.first[at], self.second[at] = i, position - row_start(n, i) + i + 1


def pairs_at_positions(int64_t n, positions, int threads):
    """Return None unless each position is in the vector."""
    cdef PositionsToPairs job = PositionsToPairs()
    job.n, job.positions = n, positions
    job.first = first = np.empty(len(positions), np.int64)
    job.second = second = np.empty(len(positions), np.int64)
    job.cut(len(positions), threads, 1, HUGE_PAGE // sizeof(int64_t))
    job.run_all()
    return None if job.stopped.load() else (first, second)
