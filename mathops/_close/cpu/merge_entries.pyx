"""Lines up the stored entries of two sparse arrays, given as rising flat indices."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy

from mathops._sparse_input.csr cimport CompressedView, compressed_view, index_at
from mathops._base.runtime cimport Job, ceil_div, first_row_from

cnp.import_array()

cdef enum:
    ENTRIES_PER_TASK = 1 << 17


cdef class Flattening(Job):
    cdef CompressedView rows
    cdef Py_ssize_t row_count
    cdef int64_t width
    cdef int64_t* flat

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef CompressedView rows = self.rows
        cdef Py_ssize_t first = first_row_from(rows.indptr, self.row_count, task * ENTRIES_PER_TASK)
        cdef Py_ssize_t last = first_row_from(
            rows.indptr, self.row_count, (task + 1) * ENTRIES_PER_TASK
        )
        cdef Py_ssize_t row, at
        for row in range(first, last):
            for at in range(rows.indptr[row], rows.indptr[row + 1]):
                self.flat[at] = row * self.width + index_at(&rows, at)


def flat_indices(matrix, int threads):
    """Return the flat index of each entry of a `Compressed` whose size fits an int64."""
    cdef Flattening job = Flattening()
    cdef cnp.ndarray flat = np.empty(len(matrix.indices), np.int64)
    job.rows, job.flat = compressed_view(matrix), <int64_t*>flat.data
    job.row_count, job.width = matrix.shape
    job.execute(ceil_div(len(flat) + job.row_count, ENTRIES_PER_TASK), threads)
    return flat


cdef struct Side:
    const int64_t* indices
    const char* data
    Py_ssize_t itemsize
    const int64_t* starts  # of each task's entries
    char* spread  # the data, with zeros where only the other side has an entry


cdef inline void copy_entry(const Side* side, Py_ssize_t source, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t size = side.itemsize
    if size == 8:  # a constant saves the call
        memcpy(side.spread + place * 8, side.data + source * 8, 8)
    elif size == 4:
        memcpy(side.spread + place * 4, side.data + source * 4, 4)
    else:
        memcpy(side.spread + place * size, side.data + source * size, size)


cdef class Union(Job):
    """A task merges one range of indices: first to count the entries, then to write them."""

    cdef Side left, right
    cdef int64_t[::1] starts  # of each task's merged entries
    cdef int64_t* merged

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Side left = self.left, right = self.right
        cdef Py_ssize_t i = left.starts[task], left_stop = left.starts[task + 1]
        cdef Py_ssize_t j = right.starts[task], right_stop = right.starts[task + 1]
        cdef int64_t* merged = self.merged
        cdef Py_ssize_t place = 0 if merged == NULL else self.starts[task]
        cdef int64_t x, y
        while i < left_stop or j < right_stop:
            x = left.indices[i] if i < left_stop else INT64_MAX
            y = right.indices[j] if j < right_stop else INT64_MAX
            if merged != NULL:
                merged[place] = min(x, y)
                if x <= y:
                    copy_entry(&left, i, place)
                if y <= x:
                    copy_entry(&right, j, place)
            i += x <= y
            j += y <= x
            place += 1
        if merged == NULL:
            self.starts[task + 1] = place


cdef Side side_of(cnp.ndarray indices, cnp.ndarray data, cnp.ndarray starts) noexcept:
    return Side(
        <int64_t*>indices.data, data.data, data.descr.itemsize, <int64_t*>starts.data, NULL
    )


def merge_entries(left_indices, left_data, right_indices, right_data, int threads):
    """Return the union of the indices, and each side's data at those. All are contiguous."""
    cdef Union job = Union()
    # Cutting at every so many entries of each side keeps all tasks short.
    step = ENTRIES_PER_TASK
    cuts = np.sort(np.concatenate([[0, INT64_MAX], left_indices[::step], right_indices[::step]]))
    left_starts = np.searchsorted(left_indices, cuts).astype(np.int64)
    right_starts = np.searchsorted(right_indices, cuts).astype(np.int64)
    job.left = side_of(left_indices, left_data, left_starts)
    job.right = side_of(right_indices, right_data, right_starts)
    job.starts = starts = np.zeros(len(cuts), np.int64)
    job.execute(len(cuts) - 1, threads)

    size = np.cumsum(starts, out=starts)[len(cuts) - 1]
    cdef cnp.ndarray merged = np.empty(size, np.int64)
    cdef cnp.ndarray left = np.zeros(size, left_data.dtype)
    cdef cnp.ndarray right = np.zeros(size, right_data.dtype)
    job.merged, job.left.spread, job.right.spread = <int64_t*>merged.data, left.data, right.data
    job.execute(len(cuts) - 1, threads)
    return merged, left, right
