"""The sums of `cluster_sums`, from the upper triangle of a condensed or a square matrix.

The matrix is read where it lies. A task takes a band of rows against all others in their order,
so the sums depend on neither the threads nor the matrix's form.
"""

import numpy as np

cimport cython
from cython cimport floating
from libc.math cimport INFINITY

from mathops._base.runtime cimport Job, ceil_div
from mathops._cluster.cpu.triangle cimport Triangle
from mathops._pairs.prefetching cimport prefetch_range

cdef enum:
    BAND_ROWS = 16  # few enough for the processor to follow each along its row
    AHEAD = 16  # rows between asking for a band's columns and using them


@cython.final
cdef class StoredSums(Job):
    cdef Triangle stored
    cdef const Py_ssize_t[::1] cluster_of, sizes
    cdef double[:, :, ::1] sums  # by thread, cluster and row of the band
    cdef double[::1] own, nearest

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * BAND_ROWS, stop = min(start + BAND_ROWS, self.stored.count)
        cdef Py_ssize_t cluster, i
        cdef double total
        if self.stored.is_wide:
            add_band(self, self.stored.wide, self.sums[thread], start, stop)
        else:
            add_band(self, self.stored.narrow, self.sums[thread], start, stop)
        for cluster in range(self.sizes.shape[0]):
            for i in range(start, stop):
                total = self.sums[thread, cluster, i - start]
                self.sums[thread, cluster, i - start] = 0
                if cluster == self.cluster_of[i]:
                    self.own[i] = total
                else:
                    self.nearest[i] = min(self.nearest[i], total / self.sizes[cluster])
        for i in range(start, stop):
            self.units_done.fetch_add(i)


cdef void add_band(
    StoredSums job, const floating[::1] values, double[:, ::1] sums, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """A negative distance is rounding, and counts as 0."""
    cdef Py_ssize_t origins[BAND_ROWS]  # where each row would have its entry 0
    cdef Py_ssize_t rows = stop - start, j, k, place
    cdef double* totals
    for j in range(start):
        place = job.stored.place_of(min(j + AHEAD, start - 1), start)
        prefetch_range(&values[place], BAND_ROWS * sizeof(floating))
        totals, place = &sums[job.cluster_of[j], 0], job.stored.place_of(j, start)
        for k in range(rows):
            totals[k] += max(<double>values[place + k], 0.0)
    for j in range(start, stop):
        for k in range(rows):
            if start + k != j:
                place = job.stored.place_of(min(j, start + k), max(j, start + k))
                sums[job.cluster_of[j], k] += max(<double>values[place], 0.0)
    for k in range(rows):
        origins[k] = job.stored.place_of(start + k, stop) - stop
    for j in range(stop, job.stored.count):
        totals = &sums[job.cluster_of[j], 0]
        for k in range(BAND_ROWS):  # only the last band is lower, and no row follows it
            totals[k] += max(<double>values[origins[k] + j], 0.0)


def sum_stored(matrix, cluster_of, sizes, int threads, report):
    """Return each row's sum within its own cluster, and its least mean over another."""
    cdef StoredSums job = StoredSums()
    count = len(cluster_of)
    job.stored, job.report = Triangle(matrix, count), report
    job.cluster_of, job.sizes = cluster_of, sizes
    job.sums = np.zeros((threads, len(sizes), BAND_ROWS))
    job.own = own = np.empty(count)
    job.nearest = nearest = np.full(count, INFINITY)
    job.execute(ceil_div(count, BAND_ROWS), threads)
    return own, nearest
