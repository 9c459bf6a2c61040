"""Fills in the lower triangle of a symmetric graph, in place.

Each task takes a range of rows, and has a cursor of its own in every row that it writes to. So no
step is atomic, and each row's entries arrive in order.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t

from mathops._base.runtime cimport Job
from mathops._sparse_input.csr cimport index_t

cdef enum:
    ENTRIES_PER_CURSOR = 4  # at least, so that the cursors add little to the graph's memory


def part_count(entries, row_count, threads):
    """Count the tasks for a triangle with so many entries."""
    return max(min(entries // (ENTRIES_PER_CURSOR * row_count), threads), 1)


@cython.final
cdef class Mirror(Job):
    cdef const int64_t[::1] indptr, starts, first_rows
    cdef int64_t[:, ::1] cursors
    cdef int32_t[::1] narrow_indices
    cdef int64_t[::1] wide_indices
    cdef float[::1] narrow_distances
    cdef double[::1] wide_distances
    cdef bint has_wide_indices, has_wide_distances, writes

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef int64_t row
        for row in range(self.first_rows[task], self.first_rows[task + 1]):
            if self.starts[row] == self.indptr[row + 1]:
                continue
            if self.has_wide_indices:
                mirror_row(self, row, &self.wide_indices[0], &self.cursors[task, 0])
            else:
                mirror_row(self, row, &self.narrow_indices[0], &self.cursors[task, 0])
            if self.should_stop(thread):
                return


cdef inline void mirror_row(
    Mirror job, int64_t row, index_t* indices, int64_t* cursors
) noexcept nogil:
    cdef int64_t at, place
    for at in range(job.starts[row], job.indptr[row + 1]):
        place = cursors[indices[at]]
        cursors[indices[at]] = place + 1
        if not job.writes:
            continue
        indices[place] = <index_t>row
        if job.has_wide_distances:
            job.wide_distances[place] = job.wide_distances[at]
        else:
            job.narrow_distances[place] = job.narrow_distances[at]


def mirror(graph, starts, int threads):
    """Each row has its entries above the diagonal from its start on, and room for the rest."""
    cdef Mirror job = Mirror()
    job.indptr, job.starts = graph.indptr, starts
    job.has_wide_indices = graph.indices.itemsize == sizeof(int64_t)
    if job.has_wide_indices:
        job.wide_indices = graph.indices
    else:
        job.narrow_indices = graph.indices
    job.has_wide_distances = graph.data.itemsize == sizeof(double)
    if job.has_wide_distances:
        job.wide_distances = graph.data
    else:
        job.narrow_distances = graph.data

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
