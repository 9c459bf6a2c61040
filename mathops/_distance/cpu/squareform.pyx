"""Copies between condensed vectors and square matrices, blind to the values' meaning."""

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from mathops._base.runtime cimport Job, ceil_div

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
