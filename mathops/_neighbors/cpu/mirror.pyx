"""Fills in the lower triangle of a symmetric graph, in place.

Each task takes a range of rows, and has a cursor of its own in every row that it writes to. So no
step is atomic, and each row's entries arrive in order.
"""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from mathops._base.runtime cimport Job
from mathops._neighbors.cpu.entries cimport Entries, distance_at, entries_of, index_at, put

cdef enum:
    ENTRIES_PER_CURSOR = 4  # at least, so that the cursors add little to the graph's memory


def part_count(entries, row_count, threads):
    """Count the tasks for a triangle with so many entries."""
    return max(min(entries // (ENTRIES_PER_CURSOR * row_count), threads), 1)


@cython.final
cdef class Mirror(Job):
    cdef const int64_t[::1] indptr, starts, first_rows
    cdef int64_t[:, ::1] cursors
    cdef Entries graph
    cdef bint writes

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Entries graph = self.graph  # a copy, which the stores below cannot change
        cdef int64_t* cursors = &self.cursors[task, 0]
        cdef int64_t row, at, other
        for row in range(self.first_rows[task], self.first_rows[task + 1]):
            for at in range(self.starts[row], self.indptr[row + 1]):
                other = index_at(&graph, at)
                if self.writes:
                    put(&graph, cursors[other], distance_at(&graph, at), row)
                cursors[other] += 1
            if self.starts[row] < self.indptr[row + 1] and self.should_stop(thread):
                return


def mirror(graph, starts, int threads):
    """Each row has its entries above the diagonal from its start on, and room for the rest."""
    cdef Mirror job = Mirror()
    job.indptr, job.starts, job.graph = graph.indptr, starts, entries_of(graph.data, graph.indices)

    entries, count = len(graph.data) // 2, len(starts)
    parts = part_count(entries, count, threads)
    ends = np.cumsum(graph.indptr[1:] - starts)
    cuts = ends.searchsorted(np.arange(parts) * entries // parts)
    job.first_rows = np.append(cuts, count).astype(np.int64)
    cursors = np.zeros((parts + 1, count), np.int64)
    job.cursors = cursors[1:]
    job.execute(parts - 1, threads)  # no cursor depends on the last part's counts
    cursors[0] = graph.indptr[:count]
    job.cursors, job.writes = np.cumsum(cursors, axis=0, out=cursors), True
    job.execute(parts, threads)
