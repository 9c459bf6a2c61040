"""Grows a minimum spanning tree by Boruvka's rule, from passes over all pairs.

The shortest edge out of a component belongs to the tree. A pass that keeps a few edges for each
row settles many such steps, and leaves so few components that the next can keep the shortest edge
between every two. Equal edges are ranked by their rows, so threads change nothing.

An edge is as long as its distance, or as the larger of its ends' `cores` if that is more.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t
from libcpp.atomic cimport memory_order

from mathops._base.runtime cimport Job, ceil_div, target
from mathops._cluster.cpu.feed cimport Tally
from mathops._cluster.cpu.forest cimport Forest, find_root
from mathops._cluster.cpu.locks cimport Locks, lock, unlock
from mathops._distance.cpu.scorer cimport Scorer
from mathops._simd.cluster_api cimport EdgeEnds, cluster_loops

from mathops._cluster.types import NotFinite


cdef extern from "<atomic>" namespace "std" nogil:
    void atomic_thread_fence(memory_order)


cdef enum:
    KEPT_EDGES = 8  # for each row; a pass then leaves no component smaller than this
    SELECTED_RUN = 256  # pairs that are selected by the same limit

LISTED_EDGES = KEPT_EDGES


cdef inline bint is_shorter(
    double length, int64_t rank, const double* known, const int64_t* known_rank
) noexcept nogil:
    """Compare with an edge that another thread may be shortening. Only True can be outdated."""
    cdef double seen = known[0]
    if length != seen:
        return length < seen
    atomic_thread_fence(memory_order.memory_order_acquire)
    return rank < known_rank[0]


cdef inline void shorten(
    double length, int64_t rank, double* known, int64_t* known_rank
) noexcept nogil:
    known_rank[0] = rank
    atomic_thread_fence(memory_order.memory_order_release)
    known[0] = length


cdef class EdgeTally(Tally):
    """Keeps some of the edges between a forest's components, and then adds what it can."""

    cdef Forest forest
    cdef const int64_t[::1] components
    cdef const double[::1] cores
    cdef Locks locks

    def __init__(self, Forest forest, cores):
        self.forest, self.components = forest, forest.components().astype(np.int64, copy=False)
        self.cores, self.is_known_finite = cores, forest.edge_count > 0


@cython.final
cdef class RowEdges(EdgeTally):
    """Each row's shortest edges to other components, ascending."""

    cdef double[:, ::1] lengths
    cdef int64_t[:, ::1] targets  # -1 for none
    cdef double[::1] limits  # a copy of the last lengths, for the vector loop
    cdef Py_ssize_t last

    def __init__(self, Forest forest, cores, Py_ssize_t width=KEPT_EDGES):
        EdgeTally.__init__(self, forest, cores)
        self.lengths, self.last = np.full((forest.count, width), INFINITY), width - 1
        self.targets = np.full((forest.count, width), -1, np.int64)
        self.limits = np.full(forest.count, INFINITY)

    cdef inline EdgeEnds ends_from(self, Py_ssize_t row) noexcept nogil:
        return EdgeEnds(&self.limits[row], &self.components[row])

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        cdef int32_t selected[SELECTED_RUN]
        cdef Py_ssize_t run, start, k, at
        cdef double length
        for run in range(ceil_div(count, SELECTED_RUN)):
            start = run * SELECTED_RUN
            for k in range(cluster_loops(target()).select_edges(
                distances + start, min(count - start, SELECTED_RUN), self.ends_from(i),
                self.ends_from(j + start), selected,
            )):
                at = start + selected[k]
                length = max(distances[at], self.cores[i], self.cores[j + at])
                if self.wants(i, j + at, length):
                    self.insert(i, j + at, length)
                if self.wants(j + at, i, length):
                    self.insert(j + at, i, length)

    cdef inline bint wants(self, Py_ssize_t row, Py_ssize_t other, double length) noexcept nogil:
        return is_shorter(length, other, &self.limits[row], &self.targets[row, self.last])

    cdef void insert(self, Py_ssize_t row, Py_ssize_t other, double length) noexcept nogil:
        cdef Py_ssize_t k = self.last
        lock(&self.locks, row)
        if self.wants(row, other, length):
            while k and is_shorter(
                length, other, &self.lengths[row, k - 1], &self.targets[row, k - 1]
            ):
                self.lengths[row, k] = self.lengths[row, k - 1]
                self.targets[row, k] = self.targets[row, k - 1]
                k -= 1
            self.lengths[row, k], self.targets[row, k] = length, other
            shorten(
                self.lengths[row, self.last], self.targets[row, self.last],
                &self.limits[row], &self.targets[row, self.last],
            )
        unlock(&self.locks, row)

    def lists(self):
        return np.asarray(self.lengths), np.asarray(self.targets)

    def grow_forest(self):
        join_listed(self.forest, self.lengths, self.targets, self.limits)


def join_listed(
    Forest forest, const double[:, ::1] lengths, const int64_t[:, ::1] targets,
    const double[::1] floors,
):
    """Join each component by its shortest listed edge, while no other edge can be shorter.

    A row's edges that lead out of its component ascend, and its unlisted ones are not below its
    floor. Return the length of each row's first that still leads out, or infinity.
    """
    cdef Py_ssize_t[::1] parents = forest.parents
    cdef Py_ssize_t[::1] used = np.zeros(forest.count, np.intp)  # edges that now lie within
    cdef Py_ssize_t[::1] chosen = np.empty(forest.count, np.intp)
    cdef double[::1] shortest = np.empty(forest.count), outward = np.empty(forest.count)
    cdef Py_ssize_t row, root, before = -1, width = targets.shape[1]
    with nogil:
        while forest.edge_count > before:
            before = forest.edge_count
            chosen[:], shortest[:], outward[:] = -1, INFINITY, INFINITY
            for row in range(forest.count):
                root = find_root(parents, row)
                while used[row] < width and (
                    not 0 <= targets[row, used[row]] < forest.count
                    or find_root(parents, targets[row, used[row]]) == root
                ):
                    used[row] += 1
                if used[row] < width:
                    outward[row] = lengths[row, used[row]]
                if used[row] < width and not floors[row] < outward[row]:
                    if outward[row] <= shortest[root]:
                        chosen[root], shortest[root] = row, outward[row]
                elif floors[row] < shortest[root]:
                    chosen[root], shortest[root] = -1, floors[row]
            for root in range(forest.count):
                row = chosen[root]
                if row >= 0:
                    forest.join(row, targets[row, used[row]], shortest[root])
    return outward.base


@cython.final
cdef class ComponentEdges(EdgeTally):
    """The shortest edge from each component to each other, among those that lead to a later row."""

    cdef double[:, ::1] lengths
    cdef int64_t[:, ::1] pairs  # i * count + j

    def __init__(self, Forest forest, cores):
        EdgeTally.__init__(self, forest, cores)
        self.lengths = lengths = np.full((forest.component_count,) * 2, INFINITY)
        self.pairs = np.zeros(lengths.shape, np.int64)
        np.fill_diagonal(lengths, -INFINITY)

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t own = self.components[i], k
        cdef const double* lengths = &self.lengths[own, 0]
        cdef const int64_t* others = &self.components[j]
        cdef double length
        for k in range(count):
            if distances[k] <= lengths[others[k]]:
                length = max(distances[k], self.cores[i], self.cores[j + k])
                self.offer(own, others[k], length, <int64_t>i * self.forest.count + j + k)

    cdef void offer(self, Py_ssize_t a, Py_ssize_t b, double length, int64_t pair) noexcept nogil:
        if is_shorter(length, pair, &self.lengths[a, b], &self.pairs[a, b]):
            lock(&self.locks, a * self.lengths.shape[0] + b)
            if is_shorter(length, pair, &self.lengths[a, b], &self.pairs[a, b]):
                shorten(length, pair, &self.lengths[a, b], &self.pairs[a, b])
            unlock(&self.locks, a * self.lengths.shape[0] + b)

    def grow_forest(self):
        """Join all components, by Prim's rule."""
        cdef Py_ssize_t count = self.lengths.shape[0], rows = self.forest.count
        cdef double[::1] shortest = np.full(count, INFINITY)
        cdef int64_t[::1] pairs = np.zeros(count, np.int64)
        cdef Py_ssize_t[::1] outside = np.arange(count, dtype=np.intp)
        cdef Py_ssize_t a = count - 1, b, left, k, nearest
        with nogil:
            for left in range(count - 1, 0, -1):
                nearest = 0
                for k in range(left):
                    b = outside[k]
                    if self.lengths[a, b] < shortest[b]:
                        shortest[b], pairs[b] = self.lengths[a, b], self.pairs[a, b]
                    if self.lengths[b, a] < shortest[b]:
                        shortest[b], pairs[b] = self.lengths[b, a], self.pairs[b, a]
                    if shortest[b] < shortest[outside[nearest]]:
                        nearest = k
                a, outside[nearest] = outside[nearest], outside[left - 1]
                self.forest.join(pairs[a] // rows, pairs[a] % rows, shortest[a])


@cython.final
cdef class Prim(Job):
    """Takes each distance exactly once. The tasks run in order, and each adds the nearest row."""

    cdef Forest forest
    cdef Scorer scorer
    cdef const double[::1] cores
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
            length = max(length, self.cores[row], self.cores[self.newest])
            if length < self.shortest[row]:
                self.shortest[row], self.anchors[row] = length, self.newest
            if self.shortest[row] < self.shortest[self.outside[nearest]]:
                nearest = k
        self.newest, self.outside[nearest] = self.outside[nearest], self.outside[left - 1]
        self.forest.join(self.anchors[self.newest], self.newest, self.shortest[self.newest])
        self.units_done.fetch_add(left)


def grow_from_one_row(Forest forest, cores, Scorer scorer, report):
    cdef Prim job = Prim()
    job.forest, job.cores, job.scorer, job.report = forest, cores, scorer, report
    job.outside = np.arange(1, forest.count, dtype=np.int64)
    job.anchors = np.zeros(forest.count, np.int64)
    job.shortest = np.full(forest.count, INFINITY)
    job.execute(forest.count - 1, 1)
