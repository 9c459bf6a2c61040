"""Turns rows of bits into blocks of lines; ``_simd/bits_api.h`` defines a line."""

from collections import namedtuple

import numpy as np

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from mathops._base.runtime cimport HUGE_PAGE, RangeJob, ceil_div, prefetch, target
from mathops._simd.bits_api cimport bit_loops, kLineRows, kLineWords, kMostPlanes

from mathops._base.memory import aligned_empty

BLOCK_ROWS = kLineRows
MOST_WORDS = (1 << kMostPlanes) // 64 - 1  # so that a sum, and a line's number, fit in 16 bits

cdef enum:
    FETCHED_LINES = 8  # of a row; the hardware follows a longer one by itself


class Slices(namedtuple("Slices", "lines rows counts")):
    """`lines[block, column]`, and the number and bit count of the row at each position.

    Counts ascend. A block has one more line than columns, of zeros, to pad a list of lines with.
    """


cdef class Slicer(RangeJob):
    cdef const uint64_t[:, ::1] words
    cdef const int64_t[::1] rows
    cdef uint64_t[:, :, ::1] lines

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t block, bit, word, width = self.words.shape[1]
        for block in range(start, stop):
            for bit in range(64):
                self.gather(block, bit)
            for word in range(width):
                bit_loops(target()).transpose(&self.lines[block, 64 * word, 0])
            memset(&self.lines[block, 64 * width, 0], 0, kLineWords * sizeof(uint64_t))

    cdef void gather(self, Py_ssize_t block, Py_ssize_t bit) noexcept nogil:
        """Lay out the words of the rows that will have this bit in each word of a line."""
        cdef const uint64_t* sources[kLineWords]
        cdef Py_ssize_t lane, line, position, word, width = self.words.shape[1]
        cdef Py_ssize_t last = self.rows.shape[0] - 1  # it also fills the rest of its block
        for lane in range(kLineWords):
            position = block * kLineRows + 64 * lane + bit
            sources[lane] = &self.words[self.rows[min(position, last)], 0]
            for line in range(min(ceil_div(width, kLineWords), <Py_ssize_t>FETCHED_LINES)):
                prefetch(&self.words[self.rows[min(position + 1, last)], line * kLineWords])
        for word in range(width):
            for lane in range(kLineWords):
                self.lines[block, 64 * word + bit, lane] = sources[lane][word]


def order_by_count(counts):
    return np.argsort(counts.astype(np.uint16), kind="stable").astype(np.int64, copy=False)


def slice_rows(words, counts, int threads):
    """Slice at least one row of 1 to `MOST_WORDS` words, whose bit counts are given."""
    cdef Slicer job = Slicer()
    cdef Py_ssize_t blocks = ceil_div(len(words), kLineRows)
    job.lines = lines = aligned_empty((blocks, 64 * words.shape[1] + 1, kLineWords), np.uint64)
    job.rows = rows = order_by_count(counts)
    job.words = words.view(np.uint64)
    job.cut(blocks, threads, 1, ceil_div(HUGE_PAGE, lines[0].nbytes))
    job.run_all()
    return Slices(lines, rows, counts.astype(np.int32)[rows])
