"""Writes whole rows, or the first column, of the result of `kneighbors`, on all threads."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport INT64_MIN, uint32_t
from libc.string cimport memcpy

from mathops._base.runtime cimport RangeJob
from mathops._grouping.keys cimport (
    MOST_CACHED_ITEMS, SMALLEST_TASK, TASK_SIZE, Entry, room_to_sort, sort_items,
)
from mathops._neighbors.cpu.entries cimport Entries, distance_at, entries_of, put
from mathops._pairs.order_keys cimport key_of

LONGEST_SORTED_ROW = MOST_CACHED_ITEMS


@cython.final
cdef class RowSort(RangeJob):
    cdef Entries matrix, result
    cdef Py_ssize_t width, k
    cdef unsigned char[:, ::1] scratch  # by thread

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(task * self.task_size, min((task + 1) * self.task_size, self.size)):
            self.sort_row(row, <Entry*>&self.scratch[thread, 0])

    cdef void sort_row(self, Py_ssize_t row, Entry* items) noexcept nogil:
        cdef Entries matrix = self.matrix, result = self.result  # which no store below can change
        cdef Py_ssize_t at, count = 0, width = self.width
        cdef Py_ssize_t start = row * matrix.row_step, first = row * result.row_step
        cdef double distance
        for at in range(width):
            distance = distance_at(&matrix, start + at)
            items[count].key, items[count].at = key_of(distance) ^ INT64_MIN, at
            count += distance == distance
        sort_items(items, count, items + width, <uint32_t*>(items + 2 * width))
        for at in range(min(count, self.k)):
            put(&result, first + at, distance_at(&matrix, start + items[at].at), items[at].at)
        for at in range(count, self.k):
            put(&result, first + at, NAN, width)


def sort_rows(matrix, distances, indices, int threads):
    """Fill the results from a stable sort of each row of a float32 or float64 matrix.

    A NaN comes last, and gets the length of a row as its index.
    """
    cdef RowSort job = RowSort()
    job.matrix, job.result = entries_of(matrix, indices), entries_of(distances, indices)
    job.width, job.k, threads = matrix.shape[1], indices.shape[1], min(threads, len(matrix))
    job.scratch = np.empty((threads, room_to_sort(job.width)), np.uint8)
    job.cut(len(matrix), threads, 1, SMALLEST_TASK // job.width + 1)
    job.run_all()


@cython.final
cdef class FirstColumn(RangeJob):
    cdef const char* own
    cdef Entries result
    cdef Py_ssize_t first

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Entries result = self.result  # a copy, which the stores below cannot change
        cdef Py_ssize_t row, size = result.distance_size
        for row in range(start, stop):
            memcpy(result.distances + row * result.row_step * size, self.own + row * size, size)
            (<Py_ssize_t*>result.indices)[row * result.row_step] = self.first + row


def write_first_column(cnp.ndarray own, Py_ssize_t first, distances, indices, int threads):
    """Write `own`, a contiguous vector of the distances' type, and the numbers from `first` on."""
    cdef FirstColumn job = FirstColumn()
    job.own, job.first, job.result = own.data, first, entries_of(distances, indices)
    job.cut(len(own), threads, 1, TASK_SIZE)
    job.run_all()
