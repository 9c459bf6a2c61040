"""DBSCAN's clusters, as disjoint sets that all threads may join at once, without locks."""

import numpy as np

cimport cython

from mathops._cluster.results import DBSCANResult
from mathops._grouping.ranks import argsort

cdef enum:
    FEWEST_TASK_ROWS = 1 << 12
    MOST_TASK_ROWS = 1 << 17  # a few milliseconds

MOST_ROWS = 2**31 - 4  # so that a claim fits a state


@cython.final
cdef class CoreSets(RangeJob):
    """Member i is the caller's row ``rows[i]``.

    The root of a set is its first row, so neither the order of the joins nor the threads change it.
    """

    def __init__(self, rows, is_core):
        self.rows = rows
        self.states = np.where(is_core, np.int32(ROOT), np.int32(UNCLAIMED))

    def number(self, int threads):
        rows = np.asarray(self.rows)
        firsts = rows[np.asarray(self.states) == ROOT]
        self.labels = labels = np.empty(len(rows), np.int64)
        self.marks = marks = np.empty(len(rows), np.uint8)
        labels[firsts[argsort(firsts, threads)]] = np.arange(len(firsts))
        self.cut(len(rows), threads, FEWEST_TASK_ROWS, MOST_TASK_ROWS)
        self.run_all()
        return DBSCANResult(labels.astype(np.intp, copy=False), marks.view(bool))

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t member, row
        cdef int32_t state
        for member in range(start, stop):
            state, row = self.state_of(member), self.rows[member]
            self.marks[row] = state >= ROOT
            if state > ROOT:
                self.labels[row] = self.labels[self.rows[self.root_of(member)]]
            elif state <= CLAIMED:
                self.labels[row] = self.labels[self.rows[CLAIMED - state]]
            elif state != ROOT:
                self.labels[row] = -1
