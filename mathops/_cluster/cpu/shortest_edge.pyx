"""The consumer that finds each query's shortest edge, by length and then by row."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from mathops._base.runtime cimport Job
from mathops._cluster.cpu.locks cimport Locks, lock, unlock
from mathops._pairs.consumer cimport Consumer


@cython.final
cdef class ShortestEdge(Consumer):
    """An edge is at least as long as its candidate's core distance. The shortest is the limit."""

    cdef const double[::1] cores
    cdef int64_t[::1] targets  # the number of candidates, for none within the radius
    cdef Locks locks

    def __init__(self, setup, cores):
        Consumer.__init__(self, setup)
        self.cores, self.targets = cores, np.full(self.limits.shape[0], len(cores), np.int64)

    def edges(self):
        """Return the lengths and the targets. A query without one has its radius as its length."""
        return np.asarray(self.limits), np.asarray(self.targets)

    cdef bint wants(self, Py_ssize_t query, int64_t row, double lower) noexcept nogil:
        cdef bint is_wanted = lower <= self.limits[query]
        if is_wanted:
            lock(&self.locks, query)
            is_wanted = self.is_shorter(query, row, lower)
            unlock(&self.locks, query)
        return is_wanted

    cdef inline bint is_shorter(self, Py_ssize_t query, int64_t row, double length) noexcept nogil:
        cdef double limit = self.limits[query]
        return length < limit or (length == limit and row < self.targets[query])

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef double length, core, limit = self.limits[query]
        cdef Py_ssize_t at
        for at in range(count):
            length, core = upper[at], self.cores[rows[at]]
            if not (lower[at] <= self.limits[query] and core <= self.limits[query]):
                continue
            if lower[at] != length and not length <= core:
                self.scorer.score(job, thread, query, &rows[at], 1, &length)
            length = core if length < core else length
            if length <= self.limits[query]:
                lock(&self.locks, query)
                if self.is_shorter(query, rows[at], length):
                    self.limits[query], self.targets[query] = length, rows[at]
                unlock(&self.locks, query)
        return self.limits[query] < limit
