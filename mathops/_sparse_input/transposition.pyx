"""Transposes compressed rows on several threads."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from mathops._base.runtime cimport Job, ceil_div, clamp, first_row_from
from mathops._sparse_input.csr cimport CompressedView, compressed_view, index_at

from .types import Compressed

cdef enum:
    BATCH = 512  # entries whose cache misses overlap
    COLUMNS_PER_TASK = 65536  # about 0.1 ms


cdef enum Stage:
    COUNT, SUM, OFFSET, SCATTER


cdef struct Entry:
    int64_t at, row, column


@cython.final
cdef class Transposer(Job):
    """Counts each column's entries as it is made. `transpose` may then be called once.

    A task takes a part of the rows, and in it a band of the columns. Each part needs a cursor for
    every column, so a matrix with few entries in a column is cut into bands instead.
    """

    cdef object matrix
    cdef readonly object indptr  # of the transpose
    cdef CompressedView view
    cdef Py_ssize_t row_count, width, parts, bands, work_per_part
    cdef int threads
    cdef Stage stage
    cdef int64_t[:, ::1] cursors  # by part and column
    cdef int64_t[::1] starts, totals
    cdef int32_t[::1] narrow_rows
    cdef int64_t[::1] wide_rows
    cdef uint32_t[::1] narrow_values
    cdef uint64_t[::1] wide_values
    cdef bint has_wide_rows

    def __init__(self, matrix, int threads):
        self.matrix, self.view, self.threads = matrix, compressed_view(matrix), threads
        self.row_count, self.width = matrix.shape
        self.parts = clamp(len(matrix.data) // max(self.width, 1), 1, threads)
        self.bands = threads // self.parts
        self.work_per_part = ceil_div(len(matrix.data) + self.row_count, self.parts)
        self.cursors = np.zeros((self.parts, self.width), np.int64)
        self.run_stage(COUNT, self.parts * self.bands)

        cdef Py_ssize_t task_count = ceil_div(self.width, COLUMNS_PER_TASK)
        self.totals = totals = np.zeros(task_count + 1, np.int64)
        self.run_stage(SUM, task_count)
        np.cumsum(totals, out=totals)
        self.starts = self.indptr = np.empty(self.width + 1, np.int64)
        self.starts[self.width] = len(matrix.data)
        self.run_stage(OFFSET, task_count)

    def transpose(self, values):
        """Return the transpose, with these values of 4 or 8 bytes in place of the matrix's own."""
        self.view = compressed_view(self.matrix._replace(data=values))
        self.has_wide_rows = self.row_count >= 2**31
        data = np.empty_like(values)
        if self.view.has_wide_data:
            self.wide_values = data.view(np.uint64)
        else:
            self.narrow_values = data.view(np.uint32)
        if self.has_wide_rows:
            self.wide_rows = rows = np.empty(len(values), np.int64)
        else:
            self.narrow_rows = rows = np.empty(len(values), np.int32)
        self.run_stage(SCATTER, self.parts * self.bands)
        return Compressed(data, rows, self.indptr, (self.width, self.row_count))

    cdef int run_stage(self, Stage stage, Py_ssize_t task_count) except -1:
        self.stage = stage
        return self.execute(task_count, self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.stage == SUM or self.stage == OFFSET:
            self.add_up(task)
        elif self.stage == COUNT and self.bands == 1:
            self.count(task)
        else:
            self.walk(task // self.bands, task % self.bands, thread)

    cdef void add_up(self, Py_ssize_t task) noexcept nogil:
        """Sum some columns' counts, and in the stage OFFSET turn them into cursors."""
        cdef Py_ssize_t column, part, start = task * COLUMNS_PER_TASK
        cdef bint writes = self.stage == OFFSET
        cdef int64_t count, total = self.totals[task] if writes else 0
        for column in range(start, min(start + COLUMNS_PER_TASK, self.width)):
            if writes:
                self.starts[column] = total
            for part in range(self.parts):
                count = self.cursors[part, column]
                if writes:
                    self.cursors[part, column] = total
                total += count
        if not writes:
            self.totals[task + 1] = total

    cdef void count(self, Py_ssize_t part) noexcept nogil:
        """Do what `walk` would, faster, where no column is to be passed over."""
        cdef CompressedView view = self.view
        cdef int64_t at
        for at in range(view.indptr[self.first_row(part)], view.indptr[self.first_row(part + 1)]):
            self.cursors[part, index_at(&view, at)] += 1

    cdef inline Py_ssize_t first_row(self, Py_ssize_t part) noexcept nogil:
        return first_row_from(self.view.indptr, self.row_count, part * self.work_per_part)

    cdef void walk(self, Py_ssize_t part, Py_ssize_t band, int thread) noexcept nogil:
        cdef CompressedView view = self.view
        cdef Entry[BATCH] batch
        cdef uint64_t band_width = ceil_div(self.width, self.bands), first = band * band_width
        cdef int64_t at, row, column, size = 0
        for row in range(self.first_row(part), self.first_row(part + 1)):
            for at in range(view.indptr[row], view.indptr[row + 1]):
                column = index_at(&view, at)
                batch[size] = Entry(at, row, column)
                size += <uint64_t>column - first < band_width
                if size == BATCH:
                    self.take(part, batch, size)
                    size = 0
                    if self.should_stop(thread):
                        return
        self.take(part, batch, size)

    cdef void take(self, Py_ssize_t part, const Entry* batch, Py_ssize_t size) noexcept nogil:
        """Move the entries' cursors, and in the stage SCATTER write the entries."""
        cdef int64_t[BATCH] places
        cdef Py_ssize_t k
        for k in range(size):
            places[k] = self.cursors[part, batch[k].column]
            self.cursors[part, batch[k].column] = places[k] + 1
        if self.stage != SCATTER:
            return
        for k in range(size):
            if self.has_wide_rows:
                self.wide_rows[places[k]] = batch[k].row
            else:
                self.narrow_rows[places[k]] = <int32_t>batch[k].row
        for k in range(size):
            if self.view.has_wide_data:
                self.wide_values[places[k]] = (<const uint64_t*>self.view.data)[batch[k].at]
            else:
                self.narrow_values[places[k]] = (<const uint32_t*>self.view.data)[batch[k].at]
