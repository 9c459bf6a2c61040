"""Disjoint sets of rows: a spanning tree as it grows, and the numbering of a dendrogram."""

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, uint32_t

from mathops._base.runtime cimport Job, RangeJob, ceil_div, prefetch

cdef enum:
    TASK_MERGES = 1 << 16  # a few milliseconds, between checks for Ctrl-C
    AHEAD = 8  # merges between asking for a row's parent and using it
    MOST_ORDERED_TIES = 32  # of the merges that are looked over for the next

cdef struct Member:
    uint32_t parent  # a root is its own
    uint32_t size, name  # of a root's cluster


@cython.final
cdef class Forest:
    """Edges of a minimum spanning tree. The root of a component is its first row."""

    def __init__(self, Py_ssize_t count):
        self.count = count
        self.parents = np.arange(count, dtype=np.intp)
        self.first, self.second = np.empty((2, count - 1), np.intp)
        self.lengths = np.empty(count - 1)

    cdef void join(self, Py_ssize_t i, Py_ssize_t j, double length) noexcept nogil:
        """Add an edge, unless it would close a cycle."""
        cdef Py_ssize_t a = find_root(self.parents, i), b = find_root(self.parents, j)
        if a == b:
            return
        self.parents[max(a, b)] = min(a, b)
        self.first[self.edge_count], self.second[self.edge_count] = i, j
        self.lengths[self.edge_count] = length
        self.edge_count += 1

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

    cdef Py_ssize_t[::1] first, second
    cdef bint orders_ties
    cdef const double[::1] heights
    cdef Member[::1] members
    cdef double[:, ::1] tree

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t count = self.tree.shape[0], index, root
        cdef Member* members = &self.members[0]
        cdef Member a, b
        for index in range(task * TASK_MERGES, min((task + 1) * TASK_MERGES, count)):
            if index + 2 * AHEAD < count:
                self.expect(self.first[index + 2 * AHEAD], self.first[index + AHEAD])
                self.expect(self.second[index + 2 * AHEAD], self.second[index + AHEAD])
            if self.orders_ties:
                self.bring_largest(index)
            a, b = self.root_of(self.first[index]), self.root_of(self.second[index])
            self.tree[index, 0], self.tree[index, 1] = min(a.name, b.name), max(a.name, b.name)
            self.tree[index, 3] = a.size + b.size
            root = a.parent if a.size >= b.size else b.parent
            members[a.parent].parent = members[b.parent].parent = root
            members[root].size, members[root].name = a.size + b.size, count + 1 + index

    cdef inline void bring_largest(self, Py_ssize_t index) noexcept nogil:
        """Of the merges that tie with this one, put that of the largest cluster in its place."""
        cdef Py_ssize_t at, size, largest = 0, best = index, stop = index + 1
        while stop < self.tree.shape[0] and self.heights[stop] == self.heights[index]:
            stop += 1
            if stop - index > MOST_ORDERED_TIES:
                return
        for at in range(index, stop if stop > index + 1 else 0):
            size = max(self.root_of(self.first[at]).size, self.root_of(self.second[at]).size)
            if size > largest:
                largest, best = size, at
        self.first[index], self.first[best] = self.first[best], self.first[index]
        self.second[index], self.second[best] = self.second[best], self.second[index]

    cdef inline Member root_of(self, Py_ssize_t row) noexcept nogil:
        """Return a copy of the root, whose `parent` is its own number.

        Three steps nearly always get there, and to test for fewer would be hard to predict.
        """
        cdef Member* members = &self.members[0]
        cdef uint32_t root = members[members[members[row].parent].parent].parent
        while members[root].parent != root:
            root = members[root].parent
        members[row].parent = root
        return members[root]

    cdef inline void expect(self, Py_ssize_t later, Py_ssize_t sooner) noexcept nogil:
        prefetch(&self.members[later])
        prefetch(&self.members[self.members[sooner].parent])


@cython.final
cdef class FirstTouch(RangeJob):
    """Starts a numbering on all threads, which thus share the cost of its fresh pages."""

    cdef Numbering job

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(start, stop):
            self.job.members[row] = Member(row, 1, row)
        for row in range(start, min(stop, self.job.tree.shape[0])):
            self.job.tree[row, 2] = self.job.heights[row]


def number_merges(first, second, heights, int threads, bint orders_ties):
    """Return SciPy's linkage matrix, given a row of either side of each merge, in order.

    `orders_ties` is for HDBSCAN, where a row merges with all clusters within its core distance at
    that one height. If the largest goes first, the row cannot make a cluster of a few small ones,
    and it does not matter which of the tied edges the spanning tree has. The rows are overwritten.
    """
    cdef Numbering job = Numbering()
    cdef FirstTouch start = FirstTouch()
    count = len(heights) + 1
    if count > INT32_MAX:
        raise ValueError(f"a tree can have at most {INT32_MAX:,} rows, got {count:,}")
    job.first, job.second, job.heights, job.orders_ties = first, second, heights, orders_ties
    job.members = np.empty(count, "u4, u4, u4")
    job.tree = tree = np.empty((count - 1, 4))
    start.job = job
    start.cut(count, threads, TASK_MERGES, TASK_MERGES * 4)
    start.run_all()
    job.execute(ceil_div(count - 1, TASK_MERGES), 1)
    return tree
