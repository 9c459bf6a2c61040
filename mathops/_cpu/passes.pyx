"""Passes over dense rows that come before the pairs: preparing, surveying and bit-packing."""

from collections import namedtuple

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from mathops._cpu.api cimport DistanceFunctions, PrepareFunction, Strided, Survey
from mathops._cpu.engine cimport Kernel, functions_for, rows_from, strided_rows
from mathops._cpu.runtime cimport Job, ceil_div

cnp.import_array()

cdef enum:
    VALUES_PER_TASK = 32768

cdef uint64_t EACH_BYTE = 0x0101010101010101ULL


cdef class RowPass(Job):
    """One pass over a matrix, a run of rows to a task."""

    cdef Strided rows
    cdef Py_ssize_t count, depth, itemsize, rows_per_task

    cdef int run_over(self, cnp.ndarray rows, cnp.dtype dtype, int threads) except -1:
        self.rows = strided_rows(rows, dtype)
        self.count, self.depth = rows.shape[0], rows.shape[1]
        self.itemsize = dtype.itemsize
        self.rows_per_task = ceil_div(VALUES_PER_TASK, max(self.depth, 1))
        return self.execute(ceil_div(self.count, self.rows_per_task), threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.rows_per_task
        self.visit(
            rows_from(self.rows, start, 1, self.itemsize), start,
            min(self.rows_per_task, self.count - start), thread,
        )

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        pass


cdef class Preparer(RowPass):
    cdef Kernel kernel
    cdef PrepareFunction function
    cdef char* out
    cdef char* stats
    cdef Py_ssize_t width

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        self.function(
            &self.kernel.params, self.kernel.columns, rows, count, self.depth,
            self.out + start * self.width * self.itemsize, self.width,
            self.stats + start * self.itemsize,
        )


def prepare(Kernel kernel, str preparation, cnp.ndarray rows, int threads):
    """Return the prepared rows and a statistic for each."""
    cdef Preparer job = Preparer()
    cdef bint keeps_rows = preparation in ("sum", "absolute_sum", "squared_norm")
    job.width = 0 if keeps_rows else 3 if preparation == "sphere" else rows.shape[1]
    cdef cnp.ndarray out = np.empty((rows.shape[0], job.width), kernel.dtype)
    cdef cnp.ndarray stats = np.empty(rows.shape[0], kernel.dtype)
    job.kernel, job.out, job.stats = kernel, out.data, stats.data
    job.function = kernel.preparation(preparation)
    job.run_over(rows, kernel.dtype, threads)
    return rows if keeps_rows else out, stats


cdef class Surveyor(RowPass):
    cdef const DistanceFunctions* functions
    cdef Survey* found  # one for each thread

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef Survey found = self.found[thread]
        if rows.stride == self.depth:
            self.functions.survey(rows.data, count * self.depth, &found)
        else:
            for i in range(count):
                self.functions.survey(
                    rows_from(rows, i, 0, self.itemsize).data, self.depth, &found
                )
        self.found[thread] = found


Values = namedtuple("Values", "lowest highest smallest_nonzero has_nan is_whole")


def survey(matrices, int threads):
    """Describe the values of matrices of one type. The extremes leave out NaN."""
    cdef Surveyor job = Surveyor()
    cdef unsigned char[::1] memory = bytearray(threads * sizeof(Survey))
    cdef Survey found = Survey(INFINITY, -INFINITY, INFINITY, False, True)
    cdef Survey part
    job.found = <Survey*>&memory[0]
    for thread in range(threads):
        job.found[thread] = found
    for rows in matrices:
        job.functions = functions_for(rows.dtype)
        job.run_over(rows, rows.dtype, threads)
    for thread in range(threads):
        part = job.found[thread]
        found.lowest = min(found.lowest, part.lowest)
        found.highest = max(found.highest, part.highest)
        found.smallest_nonzero = min(found.smallest_nonzero, part.smallest_nonzero)
        found.has_nan = found.has_nan or part.has_nan
        found.is_whole = found.is_whole and part.is_whole
    return Values(
        found.lowest, found.highest, found.smallest_nonzero, found.has_nan, found.is_whole
    )


cdef inline uint64_t nonzero_bytes(const uint8_t* values, Py_ssize_t count) noexcept nogil:
    """Read up to 8 bytes as a word with 1 in each byte that is not 0."""
    cdef uint64_t word = 0, low_bits = 0x7F * EACH_BYTE
    cdef Py_ssize_t k
    if count >= 8:
        memcpy(&word, values, 8)
    else:
        for k in range(count):
            word |= <uint64_t>values[k] << (8 * k)
    return ((((word & low_bits) + low_bits) | word) >> 7) & EACH_BYTE


cdef class BitPacker(RowPass):
    cdef uint64_t[:, ::1] words
    cdef double[::1] counts

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        """The order of the bits is arbitrary, as long as it is the same for all rows."""
        cdef Py_ssize_t depth = self.depth, i, w, k, column
        cdef uint64_t word, truths, byte_counts, total
        cdef const uint8_t* row
        for i in range(count):
            row = <const uint8_t*>rows.data + i * rows.stride
            total = 0
            for w in range(self.words.shape[1]):
                word = byte_counts = 0
                for k in range(min(8, ceil_div(depth - 64 * w, 8))):
                    column = 64 * w + 8 * k
                    truths = nonzero_bytes(row + column, depth - column)
                    word |= truths << k
                    byte_counts += truths
                self.words[start + i, w] = word
                total += (byte_counts * EACH_BYTE) >> 56  # the sum of the bytes
            self.counts[start + i] = total


def pack_bits(cnp.ndarray rows, int threads):
    """Return boolean rows with 64 columns in the bits of each float64, and their counts."""
    cdef BitPacker job = BitPacker()
    words = np.empty((rows.shape[0], ceil_div(rows.shape[1], 64)))
    counts = np.empty(rows.shape[0])
    job.words, job.counts = words.view(np.uint64), counts
    job.run_over(rows, np.dtype(bool), threads)
    return words, counts
