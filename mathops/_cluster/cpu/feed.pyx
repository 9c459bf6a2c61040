"""Passes over all pairs that hand their distances to a `Tally`."""

import numpy as np

cimport cython
from libc.math cimport isfinite

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, target
from mathops._cluster.cpu.tally cimport Tally
from mathops._cluster.cpu.triangle cimport stored_place
from mathops._distance.cpu.engine cimport Block, Source, Workspace
from mathops._distance.cpu.scheduler cimport APART, Sink
from mathops._pairs.brute.widening cimport widen
from mathops._simd.cluster_api cimport cluster_loops

from mathops._cluster.types import NotFinite

cdef enum:
    STORED_RUN = 1024  # stored distances that are widened at a time
    STORED_BAND = 16  # rows of a task


cdef Py_ssize_t first_not_finite(const double* values, Py_ssize_t count) noexcept nogil:
    """Return -1 for none."""
    cdef Py_ssize_t k
    if not cluster_loops(target()).are_finite(values, count):
        for k in range(count):
            if not isfinite(values[k]):
                return k
    return -1


cdef int raise_first(list faults) except -1:
    if faults:
        raise NotFinite(*min(faults))
    return 0


@cython.final
cdef class Feed(Sink):
    """Computes the distances."""

    cdef Tally tally
    cdef const Py_ssize_t[::1] cuts
    cdef double[:, ::1] widened
    cdef list faults

    def __init__(self, Source source, Tally tally, int threads, report):
        self.attach(source, threads, report)
        self.tally, self.faults = tally, []
        self.widened = np.empty((threads, source.block_columns + CACHE_LINE))

    def run_pairs(self, bint is_triangle):
        self.cut(APART, is_triangle, 1)
        self.cuts = None
        self.execute(self.task_count, self.threads)
        raise_first(self.faults)

    def run_bands(self, cuts):
        """Give each band of rows, cuts[k]:cuts[k + 1], to one task, with all later rows."""
        self.cuts = cuts
        self.execute(len(cuts) - 1, self.threads)
        raise_first(self.faults)

    cdef Block region_of(self, Py_ssize_t task) noexcept nogil:
        if self.cuts is None:
            return Sink.region_of(self, task)
        cdef Py_ssize_t start = self.cuts[task], group = self.source.group_columns
        return Block(start, self.cuts[task + 1], start // group * group, self.source.count_b, True)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count
    ) noexcept nogil:
        self.source.finish(self, w, position, i, 0, j, 1, count, w.values)
        if self.stopped.load():  # perhaps with distances left out
            return
        if self.source.kernel.itemsize == sizeof(float) and self.tally.take_floats(
            w.thread, i, j, <const float*>w.values, count
        ):
            return
        cdef const double* distances = widen(self.source, w, count, &self.widened[w.thread, 0])
        cdef Py_ssize_t k = first_not_finite(distances, count) if self.tally.needs_finite else -1
        if k < 0:
            self.tally.take(w.thread, i, j, distances, count)
        else:
            self.stop()
            with gil:
                self.faults.append((i, j + k, distances[k]))


@cython.final
cdef class StoredFeed(Job):
    """Reads the distances from a condensed vector, or from above a square's diagonal."""

    cdef Tally tally
    cdef const float[::1] narrow
    cdef const double[::1] wide
    cdef bint is_wide, is_condensed
    cdef Py_ssize_t count
    cdef list faults

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double widened[STORED_RUN]
        cdef const double* distances = widened
        cdef Py_ssize_t i, j, k, place, count
        for i in range(task * STORED_BAND, min((task + 1) * STORED_BAND, self.count)):
            j = i + 1
            while j < self.count:
                place = stored_place(self.is_condensed, self.count, i, j)
                count = min(self.count - j, STORED_RUN)
                if self.is_wide:
                    distances = &self.wide[place]
                else:
                    cluster_loops(target()).widen(&self.narrow[place], count, widened)
                k = first_not_finite(distances, count) if self.tally.needs_finite else -1
                if k >= 0:
                    self.stop()
                    with gil:
                        self.faults.append((i, j + k, distances[k]))
                    return
                self.tally.take(thread, i, j, distances, count)
                j += count
            self.units_done.fetch_add(self.count - 1 - i)


def feed_stored(matrix, Py_ssize_t count, Tally tally, int threads, report):
    cdef StoredFeed job = StoredFeed()
    job.tally, job.count, job.report, job.faults = tally, count, report, []
    job.is_wide, job.is_condensed = matrix.itemsize == sizeof(double), matrix.ndim == 1
    if job.is_wide:
        job.wide = matrix.reshape(-1)
    else:
        job.narrow = matrix.reshape(-1)
    job.execute(ceil_div(count, STORED_BAND), threads)
    raise_first(job.faults)
