"""Grows a minimum spanning tree from one row, which takes each distance exactly once."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t

from mathops._base.runtime cimport Job
from mathops._cluster.cpu.forest cimport Forest
from mathops._distance.cpu.scorer cimport Scorer

from mathops._cluster.types import NotFinite


@cython.final
cdef class Prim(Job):
    """Each task adds the row that is nearest to the tree. They run in order."""

    cdef Forest forest
    cdef Scorer scorer
    cdef int64_t newest
    cdef int64_t[::1] outside, anchors  # the latter is each row's nearest in the tree
    cdef double[::1] shortest

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t left = self.forest.count - 1 - task, k, nearest = 0
        cdef int64_t row, later
        cdef double length = 0
        for k in range(left):
            row = self.outside[k]
            later = max(row, self.newest)  # as pdist would call a function
            self.scorer.score(self, thread, min(row, self.newest), &later, 1, &length)
            if self.should_stop(thread):
                return
            if not isfinite(length):
                self.stop()
                with gil:
                    self.error = NotFinite(self.newest, row, length)
                return
            if length < self.shortest[row]:
                self.shortest[row], self.anchors[row] = length, self.newest
            if self.shortest[row] < self.shortest[self.outside[nearest]]:
                nearest = k
        self.newest, self.outside[nearest] = self.outside[nearest], self.outside[left - 1]
        self.forest.join(self.anchors[self.newest], self.newest, self.shortest[self.newest])
        self.units_done.fetch_add(left)


def grow_from_one_row(Forest forest, Scorer scorer, report):
    cdef Prim job = Prim()
    job.forest, job.scorer, job.report = forest, scorer, report
    job.outside = np.arange(1, forest.count, dtype=np.int64)
    job.anchors = np.zeros(forest.count, np.int64)
    job.shortest = np.full(forest.count, INFINITY)
    job.execute(forest.count - 1, 1)
