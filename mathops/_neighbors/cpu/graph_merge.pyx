"""Joins two graphs that have no entry in common."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from mathops._base.runtime cimport RangeJob
from mathops._neighbors.cpu.entries cimport Entries, distance_at, entries_of, index_at, put

from mathops._base.threads import thread_count

from .graph_size import index_type, needing_graph

NANOSECONDS_PER_ENTRY = 3
ENTRIES_PER_TASK = 2**16


@cython.final
cdef class Merge(RangeJob):
    cdef Entries first, second, result
    cdef const int64_t[::1] first_indptr, second_indptr

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Entries first = self.first, second = self.second, result = self.result
        cdef Py_ssize_t row, i, j, first_stop, second_stop
        for row in range(start, stop):
            i, first_stop = self.first_indptr[row], self.first_indptr[row + 1]
            j, second_stop = self.second_indptr[row], self.second_indptr[row + 1]
            while i < first_stop or j < second_stop:
                if j == second_stop or (
                    i < first_stop and index_at(&first, i) < index_at(&second, j)
                ):
                    put(&result, i + j, distance_at(&first, i), index_at(&first, i))
                    i += 1
                else:
                    put(&result, i + j, distance_at(&second, j), index_at(&second, j))
                    j += 1


def merge_graphs(first, second, workers):
    """Both are `Compressed`, of one shape and type, with sorted indices. So is the result."""
    cdef Merge job = Merge()
    rows, size = first.shape[0], len(first.data) + len(second.data)
    if first.dtype.itemsize > sizeof(double):  # the places of the values stand in for them
        early, late = np.split(np.arange(size, dtype=np.float64), [len(first.data)])
        graph = merge_graphs(first._replace(data=early), second._replace(data=late), workers)
        return graph._replace(data=np.append(first.data, second.data)[graph.data.astype(np.intp)])
    with needing_graph(size, first.dtype):
        data = np.empty(size, first.dtype)
        indices = np.empty(size, index_type(size, first.shape[1]))
    job.first, job.first_indptr = entries_of(first.data, first.indices), first.indptr
    job.second, job.second_indptr = entries_of(second.data, second.indices), second.indptr
    job.result = entries_of(data, indices)
    threads = thread_count(workers, size * NANOSECONDS_PER_ENTRY)
    job.cut(rows, threads, 1, max(ENTRIES_PER_TASK * rows // max(size, rows), 1))
    job.run_all()
    return first._replace(data=data, indices=indices, indptr=first.indptr + second.indptr)
