"""Passes over all pairs of a set, computed or stored, for jobs that can skip none."""

import numpy as np

cimport cython
from libc.math cimport isfinite
from libc.string cimport memcpy

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, target
from mathops._cluster.cpu.triangle cimport Triangle
from mathops._distance.cpu.engine cimport Block, Source, Workspace
from mathops._distance.cpu.scheduler cimport APART, Sink
from mathops._pairs.brute.widening cimport widen
from mathops._simd.cluster_api cimport cluster_loops

from mathops._cluster.types import NotFinite

cdef enum:
    STORED_RUN = 1024  # stored distances that are widened at a time
    STORED_BAND = 16  # rows of a task


cdef class Tally:
    """Takes the distances of a pass. A subclass defines `take`, which threads call at once."""

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        """Consume the distances from row i to `count` rows from j."""

    cdef bint take_floats(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const float* distances, Py_ssize_t count
    ) noexcept nogil:
        """The same without widening. False declines, or says that some are not finite."""
        return False


cdef bint hand_over(
    Job job, Tally tally, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances,
    Py_ssize_t count,
) noexcept nogil:
    """A NaN or an infinity ends the job with `NotFinite` instead, and gives False."""
    cdef Py_ssize_t k = 0
    if tally.is_known_finite or cluster_loops(target()).are_finite(distances, count):
        tally.take(thread, i, j, distances, count)
        return True
    while k < count - 1 and isfinite(distances[k]):
        k += 1
    job.stop()
    with gil:
        if job.error is None or isinstance(job.error, NotFinite) and (i, j + k) < job.error.args:
            job.error = NotFinite(i, j + k, distances[k])
    return False


@cython.final
cdef class Feed(Sink):
    """Computes the distances."""

    cdef Tally tally
    cdef const Py_ssize_t[::1] cuts
    cdef double[:, ::1] widened

    def __init__(self, Source source, Tally tally, int threads, report):
        self.attach(source, threads, report)
        self.tally, self.cuts = tally, None
        self.widened = np.empty((threads, source.block_columns + CACHE_LINE))

    def run_triangle(self):
        self.cut(APART, True, 1)
        self.execute(self.task_count, self.threads)

    def run_bands(self, cuts):
        """Give each band of rows, cuts[k]:cuts[k + 1], to one task, with all later rows."""
        self.cuts = cuts
        self.execute(len(cuts) - 1, self.threads)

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
        hand_over(self, self.tally, w.thread, i, j, distances, count)


@cython.final
cdef class StoredFeed(Job):
    """Reads the distances."""

    cdef Tally tally
    cdef Triangle stored

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double widened[STORED_RUN]
        cdef const double* distances = widened
        cdef Py_ssize_t i, j, place, count, rows = self.stored.count
        for i in range(task * STORED_BAND, min((task + 1) * STORED_BAND, rows)):
            j = i + 1
            while j < rows:
                place, count = self.stored.place_of(i, j), min(rows - j, STORED_RUN)
                if self.stored.is_wide:
                    distances = &self.stored.wide[place]
                else:
                    cluster_loops(target()).widen(&self.stored.narrow[place], count, widened)
                if not hand_over(self, self.tally, thread, i, j, distances, count):
                    return
                j += count
            self.units_done.fetch_add(rows - 1 - i)


def feed_stored(matrix, Py_ssize_t count, Tally tally, int threads, report):
    cdef StoredFeed job = StoredFeed()
    job.tally, job.stored, job.report = tally, Triangle(matrix, count), report
    job.execute(ceil_div(count, STORED_BAND), threads)


@cython.final
cdef class MatrixTally(Tally):
    """Stores the distances."""

    cdef Triangle stored

    def __init__(self, matrix, Py_ssize_t count):
        self.stored = Triangle(matrix, count)

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t k, place = self.stored.place_of(i, j)
        if self.stored.is_wide:
            memcpy(<double*>&self.stored.wide[place], distances, count * sizeof(double))
        else:
            for k in range(count):
                (<float*>&self.stored.narrow[place])[k] = <float>distances[k]
