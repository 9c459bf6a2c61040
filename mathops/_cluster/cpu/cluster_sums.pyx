"""Each row's mean distance to its own cluster and to the nearest other, from one triangle.

The rows are sorted by cluster. A task takes a band of rows against all later rows, and each pair
counts twice: along its row, where a cluster is a run of columns, and down its column. A band is
either whole clusters, whose sums it finishes, or a piece of one. Pieces are added in order after
each wave of bands, so the sums do not depend on the threads or on the length of a wave.
"""

import numpy as np

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, isfinite

from mathops._base.runtime cimport RangeJob, target
from mathops._cluster.cpu.feed cimport Tally
from mathops._simd.cluster_api cimport cluster_loops, typed

cdef enum:
    SHORTEST_VECTOR_RUN = 16  # shorter ones do not repay a call
    FOLDED_COLUMNS = 4096  # of a task, whose totals stay in cache from band to band


@cython.final
cdef class ClusterSums(Tally):
    """Cluster c is rows starts[c]:starts[c + 1], and band b is rows cuts[b]:cuts[b + 1]."""

    cdef const Py_ssize_t[::1] starts, cuts, cluster_of, band_of
    cdef double[::1] running, own, carried  # along each row, twice, and down each column
    cdef double[:, ::1] totals  # down the columns, for each band of a wave
    cdef double[:, ::1] nearest  # for each thread

    def __init__(self, starts, cuts, Py_ssize_t wave_bands, int threads):
        count = starts[len(starts) - 1]
        self.starts, self.cuts = starts, cuts
        self.cluster_of = np.arange(len(starts) - 1, dtype=np.intp).repeat(np.diff(starts))
        self.band_of = np.arange(len(cuts) - 1, dtype=np.intp).repeat(np.diff(cuts))
        self.running, self.own, self.carried = np.zeros((3, count))
        self.totals = np.zeros((wave_bands, count))
        self.nearest = np.full((threads, count), INFINITY)

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        add_row(self, thread, i, j, distances, count)

    cdef bint take_floats(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const float* distances, Py_ssize_t count
    ) noexcept nogil:
        return isfinite(add_row(self, thread, i, j, distances, count))

    def end_wave(self, Py_ssize_t first_band, Py_ssize_t stop_band, int threads):
        cdef Fold job = Fold()
        job.sums, job.first_band, job.stop_band = self, first_band, stop_band
        job.cut(len(self.own), threads, FOLDED_COLUMNS, FOLDED_COLUMNS)
        job.run_all()

    def results(self):
        """Return each row's sum within its own cluster, and its least mean over another."""
        return np.add(self.own, self.carried), np.min(self.nearest, axis=0)


cdef inline double add_row(
    ClusterSums sums, int thread, Py_ssize_t i, Py_ssize_t j, const floating* distances,
    Py_ssize_t count,
) noexcept nogil:
    """Return the sum of the distances."""
    cdef Py_ssize_t band = sums.band_of[i], own = sums.cluster_of[i], cluster = sums.cluster_of[j]
    cdef Py_ssize_t start, stop = 0, end, k
    cdef double* totals = &sums.totals[band % sums.totals.shape[0], j]
    cdef double running = sums.running[i], nearest = sums.nearest[thread, i], run, whole = 0
    while stop < count:
        end = sums.starts[cluster + 1]
        start, stop = stop, min(end - j, count)
        run = add_run(distances + start, stop - start, totals + start)
        running += run
        whole += run
        if j + stop == end:
            if cluster == own:
                sums.own[i] = running
            else:
                nearest = min(nearest, running / (end - sums.starts[cluster]))
            running = 0
            cluster += 1
    sums.running[i], sums.nearest[thread, i] = running, nearest

    cdef double size = sums.starts[own + 1] - sums.starts[own]
    cdef double* others_nearest = &sums.nearest[thread, j]
    if i + 1 == sums.starts[own + 1] and sums.starts[own] >= sums.cuts[band]:  # a whole cluster
        for k in range(count):
            others_nearest[k] = min(others_nearest[k], totals[k] / size)
            totals[k] = 0
    return whole


cdef inline double add_run(
    const floating* distances, Py_ssize_t count, double* totals
) noexcept nogil:
    cdef double run = 0
    cdef Py_ssize_t k
    if count >= SHORTEST_VECTOR_RUN:
        loops = typed(cluster_loops(target()), sizeof(floating))
        return loops.add_and_sum(distances, count, totals)
    for k in range(count):
        run += distances[k]
        totals[k] += distances[k]
    return run


@cython.final
cdef class Fold(RangeJob):
    """What is carried to a row from its own cluster stays there, as no later band reaches it."""

    cdef ClusterSums sums
    cdef Py_ssize_t first_band, stop_band

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t band, slot, end, cluster, j
        cdef double[::1] carried = self.sums.carried, nearest = self.sums.nearest[0]
        cdef double[:, ::1] totals = self.sums.totals
        for band in range(self.first_band, self.stop_band):
            slot, end = band % totals.shape[0], self.sums.cuts[band + 1]
            for j in range(max(start, self.sums.cuts[band]), stop):
                carried[j] += totals[slot, j]
                totals[slot, j] = 0
            cluster = self.sums.cluster_of[end - 1]
            if self.sums.starts[cluster] < self.sums.cuts[band] and (
                self.sums.starts[cluster + 1] == end
            ):
                for j in range(max(start, end), stop):
                    nearest[j] = min(nearest[j], carried[j] / (end - self.sums.starts[cluster]))
                    carried[j] = 0
