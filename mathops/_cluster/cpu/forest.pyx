"""Disjoint sets of rows: a spanning tree as it grows, and the numbering of a dendrogram."""

import numpy as np

cimport cython

from mathops._base.runtime cimport Job, ceil_div, prefetch

cdef enum:
    TASK_MERGES = 1 << 16  # a few milliseconds, between checks for Ctrl-C
    AHEAD = 8  # merges between asking for a row's parent and using it


@cython.final
cdef class Forest:
    """Edges of a minimum spanning tree. The root of a component is its first row."""

    def __init__(self, Py_ssize_t count):
        self.count = count
        self.parents = np.arange(count, dtype=np.intp)
        self.first, self.second = np.empty((2, count - 1), np.intp)
        self.lengths = np.empty(count - 1)

    cdef bint join(self, Py_ssize_t i, Py_ssize_t j, double length) noexcept nogil:
        """Add an edge, unless it would close a cycle."""
        cdef Py_ssize_t a = find_root(self.parents, i), b = find_root(self.parents, j)
        if a == b:
            return False
        self.parents[max(a, b)] = min(a, b)
        self.first[self.edge_count], self.second[self.edge_count] = i, j
        self.lengths[self.edge_count] = length
        self.edge_count += 1
        return True

    @property
    def component_count(self):
        return self.count - self.edge_count

    def components(self):
        """Number each row's component, from 0 and in the order of their first rows."""
        cdef Py_ssize_t[::1] numbers = np.empty(self.count, np.intp)
        cdef Py_ssize_t row, found = 0
        for row in range(self.count):
            numbers[row] = found if self.parents[row] == row else numbers[self.parents[row]]
            found += self.parents[row] == row
        return numbers.base

    def edges(self):
        return np.asarray(self.first), np.asarray(self.second), np.asarray(self.lengths)


@cython.final
cdef class Numbering(Job):
    """Names the two clusters of each merge, as SciPy does. Its tasks run in order."""

    cdef const Py_ssize_t[::1] first, second
    cdef const double[::1] heights
    cdef Py_ssize_t[::1] parents
    cdef Py_ssize_t[:, ::1] roots  # the name and the size of each root's cluster
    cdef double[:, ::1] tree

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t count = self.tree.shape[0], index, a, b
        for index in range(task * TASK_MERGES, min((task + 1) * TASK_MERGES, count)):
            if index + AHEAD < count:
                self.expect(self.first[index + AHEAD])
                self.expect(self.second[index + AHEAD])
            a = find_root(self.parents, self.first[index])
            b = find_root(self.parents, self.second[index])
            if self.roots[a, 1] < self.roots[b, 1]:
                a, b = b, a
            self.parents[b] = a
            self.tree[index, 0] = min(self.roots[a, 0], self.roots[b, 0])
            self.tree[index, 1] = max(self.roots[a, 0], self.roots[b, 0])
            self.tree[index, 2] = self.heights[index]
            self.roots[a, 0] = count + 1 + index
            self.roots[a, 1] += self.roots[b, 1]
            self.tree[index, 3] = self.roots[a, 1]

    cdef inline void expect(self, Py_ssize_t row) noexcept nogil:
        prefetch(&self.parents[row])
        prefetch(&self.roots[row, 0])


def number_merges(first, second, heights):
    """Return SciPy's linkage matrix, given a row of either side of each merge, in order."""
    cdef Numbering job = Numbering()
    count = len(heights) + 1
    job.first, job.second, job.heights = first, second, heights
    job.parents = rows = np.arange(count, dtype=np.intp)
    job.roots = roots = np.ones((count, 2), np.intp)
    roots[:, 0] = rows
    job.tree = tree = np.empty((count - 1, 4))
    job.execute(ceil_div(count - 1, TASK_MERGES), 1)
    return tree
