"""Lines up the stored entries of two sparse arrays, given as rising flat indices."""

import numpy as np

from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memcpy

from mathops._sparse_input.csr cimport CompressedView, compressed_view, index_at
from mathops._base.runtime cimport Job, ceil_div, first_row_from

cdef enum:
    ENTRIES_PER_TASK = 1 << 17  # under a millisecond, so Ctrl-C need only be heard between tasks


cdef class Flattening(Job):
    cdef CompressedView rows
    cdef Py_ssize_t row_count
    cdef int64_t width
    cdef int64_t[::1] flat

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
    job.rows = compressed_view(matrix)
    job.flat = flat = np.empty(len(matrix.indices), np.int64)
    job.row_count, job.width = matrix.shape
    job.execute(ceil_div(len(flat) + job.row_count, ENTRIES_PER_TASK), threads)
    return flat


cdef class Side:
    """The entries of one array. A value is a row of bytes, so that one loop serves all types."""

    cdef const int64_t[::1] indices
    cdef const int64_t[::1] starts  # of each task's entries
    cdef const uint8_t[:, ::1] data
    cdef uint8_t[:, ::1] spread  # the data, with zeros where only the other side has an entry

    def __init__(self, indices, data, cuts):
        self.indices, self.data = indices, data[:, np.newaxis].view(np.uint8)
        self.starts = np.searchsorted(indices, cuts).astype(np.int64)

    cdef allocate(self, Py_ssize_t size, dtype):
        result = np.zeros(size, dtype)
        self.spread = result[:, np.newaxis].view(np.uint8)
        return result


cdef inline void copy_entry(Side side, Py_ssize_t source, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t size = side.data.shape[1]
    if size == 8:  # a constant saves the call
        memcpy(&side.spread[place, 0], &side.data[source, 0], 8)
    elif size == 4:
        memcpy(&side.spread[place, 0], &side.data[source, 0], 4)
    else:
        memcpy(&side.spread[place, 0], &side.data[source, 0], size)


cdef class Union(Job):
    """A task merges one range of indices: first to count the entries, then to write them."""

    cdef Side left, right
    cdef int64_t[::1] starts  # of each task's merged entries
    cdef int64_t[::1] merged
    cdef bint writes

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i = self.left.starts[task], left_stop = self.left.starts[task + 1]
        cdef Py_ssize_t j = self.right.starts[task], right_stop = self.right.starts[task + 1]
        cdef bint writes = self.writes
        cdef Py_ssize_t place = self.starts[task] if writes else 0
        cdef int64_t x, y
        while i < left_stop or j < right_stop:
            x = self.left.indices[i] if i < left_stop else INT64_MAX
            y = self.right.indices[j] if j < right_stop else INT64_MAX
            if writes:
                self.merged[place] = min(x, y)
                if x <= y:
                    copy_entry(self.left, i, place)
                if y <= x:
                    copy_entry(self.right, j, place)
            i += x <= y
            j += y <= x
            place += 1
        if not writes:
            self.starts[task + 1] = place


def merge_entries(left_indices, left_data, right_indices, right_data, int threads):
    """Return the union of the indices, and each side's data at those. All are contiguous."""
    cdef Union job = Union()
    # Cutting at every so many entries of each side keeps all tasks short.
    step = ENTRIES_PER_TASK
    cuts = np.sort(np.concatenate([[0, INT64_MAX], left_indices[::step], right_indices[::step]]))
    job.left, job.right = Side(left_indices, left_data, cuts), Side(right_indices, right_data, cuts)
    job.starts = starts = np.zeros(len(cuts), np.int64)
    job.execute(len(cuts) - 1, threads)

    size = np.cumsum(starts, out=starts)[len(cuts) - 1]
    job.merged = merged = np.empty(size, np.int64)
    left = job.left.allocate(size, left_data.dtype)
    right = job.right.allocate(size, right_data.dtype)
    job.writes = True
    job.execute(len(cuts) - 1, threads)
    return merged, left, right
