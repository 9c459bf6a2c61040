"""Clusters in few columns, whose centres are found through a k-d tree."""

import numpy as np

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from mathops._cluster.cpu.centroids cimport Centroids
from mathops._cluster.cpu.merging cimport (
    REBUILD, Clusters, Nearest, divisor, may_choose, no_neighbor, offer,
)
from mathops._pairs.tree.kd_tree cimport Node
from mathops._simd.tree_api cimport MOST_TREE_COLUMNS

from mathops._grouping.choose import take
from mathops._grouping.types import Request
from mathops._pairs.tree.tree_build import build_tree

# Leaves empty as clusters merge. The tree is built again with this share of its clusters left.
cdef double REBUILT_AT = 0.6
# With fewer leaves than this for each new merge, fitting all on threads beats following each up.
cdef double LEAVES_PER_MERGE = 2
cdef double ROUNDING = 4 * DBL_EPSILON  # of a centre, and of a difference between two
cdef double SUM_ROUNDING = 2.0**-44
# Nanoseconds to bound a box or to score a cluster, as a constant and per column.
cdef double STEP_COST = 3, STEP_COLUMN_COST = 1
cdef double SEARCH_NANOSECONDS = 500, LEAF_NANOSECONDS = 200


cdef struct Query:
    Py_ssize_t cluster, steps
    double divisor
    int32_t made_at
    double box[MOST_TREE_COLUMNS][2]
    Nearest best


@cython.final
cdef class TreeCentroids(Centroids):
    """A node's box holds its clusters' centres, rounding included, and it knows their greatest
    divisor. Together those bound the cost of merging with any of them. It also knows the earliest
    of their `made_at`, so that a search passes by a node with none that it may choose.

    The clusters must be numbered in the order of `tree`, which keeps neighbours close in memory.
    """

    cdef const Node[::1] nodes
    cdef double[:, :, ::1] boxes
    cdef double[::1] max_divisor, divisors  # by node, and by cluster
    cdef int32_t[::1] earliest, parents, leaves, leaf_of
    cdef readonly int64_t step_count  # of the searches that are made one at a time
    cdef Py_ssize_t[::1] members  # the cluster at each position
    cdef object tree_scales

    def __init__(self, str method, points, sizes, scales, int exponent, int threads, tree):
        cdef Py_ssize_t cluster
        Centroids.__init__(self, method, points, sizes, scales, exponent, threads)
        self.tree_scales, self.search_nanoseconds = tree.scale, SEARCH_NANOSECONDS
        self.leaf_of, self.divisors = np.empty(self.count, np.int32), np.empty(self.count)
        for cluster in range(self.count):
            self.divisors[cluster] = divisor(self.method, self.sizes[cluster])
        self.adopt(tree, np.arange(self.count, dtype=np.intp))

    def probe(self, const Py_ssize_t[::1] clusters):
        """Estimate the nanoseconds of a search, from these clusters."""
        cdef Py_ssize_t k, steps = 0
        for k in range(len(clusters)):
            steps += self.find_nearest(clusters[k])
        self.search_nanoseconds = (STEP_COST + STEP_COLUMN_COST * self.depth) * steps
        self.search_nanoseconds /= len(clusters)
        return self.search_nanoseconds

    cdef int adopt(self, tree, members) except -1:
        cdef Py_ssize_t node, first
        nodes = tree.parts()[1]
        self.nodes, self.members = nodes, members
        self.leaves = np.flatnonzero(nodes["children"] <= 0).astype(np.int32)
        self.boxes, self.max_divisor = np.empty((len(nodes), self.depth, 2)), np.zeros(len(nodes))
        self.earliest, self.parents = np.zeros((2, len(nodes)), np.int32)
        for node in range(self.nodes.shape[0]):
            first = self.nodes[node].children
            if first > 0:
                self.parents[first] = self.parents[first + 1] = node
        return self.fit_all()

    cdef int fit_all(self) except -1 nogil:
        """Fit every node to the clusters that are left in it."""
        cdef Py_ssize_t node, first
        self.spread(REBUILD, self.leaves.shape[0], LEAF_NANOSECONDS)
        for node in range(self.nodes.shape[0] - 1, -1, -1):
            first = self.nodes[node].children
            if first > 0:
                self.empty(node)
                self.widen(node, &self.boxes[first, 0, 0])
                self.widen(node, &self.boxes[first + 1, 0, 0])
                self.sum_up(node)
        return 0

    cdef void rebuild(self, Py_ssize_t item, int thread) noexcept nogil:
        cdef Py_ssize_t leaf = self.leaves[item], position, cluster
        cdef Query query
        self.empty(leaf)
        for position in range(self.nodes[leaf].start, self.nodes[leaf].stop):
            cluster = self.members[position]
            if self.divisors[cluster]:
                self.leaf_of[cluster] = leaf
                self.locate(&query, cluster)
                self.widen(leaf, query.box[0])
        self.sum_up(leaf)

    cdef inline int32_t made_at(self, Py_ssize_t cluster) noexcept nogil:
        """A cluster `may_choose` another only if that has no later value of this."""
        if not self.divisors[cluster]:  # it has been dropped
            return INT32_MAX
        return <int32_t>self.changed_at[cluster] if self.has_inversions else 0

    cdef bint sum_up(self, Py_ssize_t node) noexcept nogil:
        """Set a node's `max_divisor` and `earliest` from below, and tell whether they changed."""
        cdef Py_ssize_t first = self.nodes[node].children, position
        cdef double max_divisor = 0
        cdef int32_t earliest = INT32_MAX
        if first > 0:
            max_divisor = max(self.max_divisor[first], self.max_divisor[first + 1])
            earliest = min(self.earliest[first], self.earliest[first + 1])
        else:
            for position in range(self.nodes[node].start, self.nodes[node].stop):
                max_divisor = max(max_divisor, self.divisors[self.members[position]])
                earliest = min(earliest, self.made_at(self.members[position]))
        if max_divisor == self.max_divisor[node] and earliest == self.earliest[node]:
            return False
        self.max_divisor[node], self.earliest[node] = max_divisor, earliest
        return True

    cdef inline void sum_up_from(self, Py_ssize_t node) noexcept nogil:
        while self.sum_up(node):
            node = self.parents[node]

    cdef inline void empty(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.depth):
            self.boxes[node, c, 0], self.boxes[node, c, 1] = INFINITY, -INFINITY

    cdef inline bint widen(self, Py_ssize_t node, const double* box) noexcept nogil:
        """Take in another box, and tell whether that changed anything."""
        cdef Py_ssize_t c
        cdef bint has_grown = False
        for c in range(self.depth):
            has_grown |= box[2 * c] < self.boxes[node, c, 0]
            has_grown |= box[2 * c + 1] > self.boxes[node, c, 1]
            self.boxes[node, c, 0] = min(self.boxes[node, c, 0], box[2 * c])
            self.boxes[node, c, 1] = max(self.boxes[node, c, 1], box[2 * c + 1])
        return has_grown

    cdef inline void locate(self, Query* query, Py_ssize_t cluster) noexcept nogil:
        cdef double anchor, offset, pad
        cdef Py_ssize_t c
        query.cluster, query.divisor = cluster, self.divisors[cluster]
        query.made_at = self.made_at(cluster)
        for c in range(self.depth):
            anchor, offset = self.points[cluster, c], self.points[cluster, self.depth + c]
            pad = ROUNDING * fabs(anchor) + ROUNDING * fabs(offset) if offset else 0
            query.box[c][0], query.box[c][1] = anchor + offset - pad, anchor + offset + pad

    cdef int apply_all(self) except -1 nogil:
        cdef Py_ssize_t index, node, left = self.count - self.merge_count
        cdef Query query
        Clusters.apply_all(self)
        if 1 < left < REBUILT_AT * self.members.shape[0]:
            with gil:
                return self.build_again()
        if (self.merge_count - self.first_new) * LEAVES_PER_MERGE > self.leaves.shape[0]:
            return self.fit_all()
        for index in range(self.first_new, self.merge_count):
            self.locate(&query, self.merges[index].kept)
            node = self.leaf_of[query.cluster]
            while self.widen(node, query.box[0]):  # the root is its own parent
                node = self.parents[node]
            self.sum_up_from(self.leaf_of[query.cluster])
            self.sum_up_from(self.leaf_of[self.merges[index].dropped])
        return 0

    cdef int build_again(self) except -1:
        cdef Py_ssize_t position, left = 0
        for position in range(self.members.shape[0]):
            self.members[left] = self.members[position]
            left += self.divisors[self.members[left]] > 0
        members = np.asarray(self.members[:left])
        points = take(np.asarray(self.points), members, Request(workers=self.threads))
        centres = points[:, :self.depth] + points[:, self.depth:]
        tree = build_tree(centres, scale=self.tree_scales, workers=self.threads)
        return self.adopt(tree, members.take(tree.parts()[0]))

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t kept = self.merges[index].kept
        Centroids.apply(self, index, thread)
        self.divisors[kept] = divisor(self.method, self.sizes[kept])
        self.divisors[self.merges[index].dropped] = 0

    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil:
        cdef Py_ssize_t steps = self.find_nearest(self.queries[item])
        if self.item_count == 1:
            self.step_count += steps

    cdef Py_ssize_t find_nearest(self, Py_ssize_t cluster) noexcept nogil:
        """Start in the cluster's own leaf, and climb. Return the steps taken."""
        cdef Py_ssize_t node = self.leaf_of[cluster], sibling
        cdef Query query
        self.locate(&query, cluster)
        query.best, query.steps = no_neighbor(), 0
        self.scan(&query, node)
        while node:
            sibling = 2 * self.nodes[self.parents[node]].children + 1 - node
            self.visit(&query, sibling, self.bound_to(&query, sibling))
            node = self.parents[node]
        self.nearest[cluster] = query.best
        return query.steps

    cdef inline double bound_to(self, Query* query, Py_ssize_t node) noexcept nogil:
        """Bound the squared distance to any centre in a node from below."""
        cdef double diff, square = 0
        cdef Py_ssize_t c
        query.steps += 1
        for c in range(self.depth):
            diff = max(
                self.boxes[node, c, 0] - query.box[c][1], query.box[c][0] - self.boxes[node, c, 1]
            )
            diff = (diff + fabs(diff)) * self.scales[c]  # twice its positive part, with no branch
            square += diff * diff
        return square / 4

    cdef inline bint may_win(self, const Query* query, double square, double other) noexcept nogil:
        return square * (1 - SUM_ROUNDING) <= query.best.cost * (query.divisor + other)

    cdef void visit(self, Query* query, Py_ssize_t node, double square) noexcept nogil:
        cdef Py_ssize_t first
        cdef double squares[2]
        cdef bint near
        while self.earliest[node] <= query.made_at and (
            self.may_win(query, square, self.max_divisor[node])
        ):
            first = self.nodes[node].children
            if first <= 0:
                self.scan(query, node)
                return
            squares[0], squares[1] = self.bound_to(query, first), self.bound_to(query, first + 1)
            near = squares[1] < squares[0]
            self.visit(query, first + near, squares[near])
            node, square = first + 1 - near, squares[1 - near]

    cdef void scan(self, Query* query, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t position, other, c, own = query.cluster, depth = self.depth
        cdef double diff, square
        query.steps += self.nodes[leaf].stop - self.nodes[leaf].start
        for position in range(self.nodes[leaf].start, self.nodes[leaf].stop):
            other, square = self.members[position], 0
            for c in range(depth):
                diff = self.scales[c] * (
                    (self.points[own, c] - self.points[other, c])
                    + (self.points[own, depth + c] - self.points[other, depth + c])
                )
                square += diff * diff
            if (
                self.may_win(query, square, self.divisors[other]) & (self.divisors[other] > 0)
                and may_choose(self, own, other)
            ):
                offer(&query.best, own, other, square / (query.divisor + self.divisors[other]))
