"""HDBSCAN's flat clusters, from its tree and in linear time, by scikit-learn's rules.

The *density* of a merge is one over its height. Going down from the root, a *cluster* lasts while
it only sheds branches of fewer than `min_cluster_size` rows. It ends where it splits into two
clusters, or has none left. See Campello, Moulavi and Sander (2013).
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from mathops._base.runtime cimport RangeJob, prefetch

cdef enum:
    ROOT = 0
    NOISE = -1
    UNSEEN = -2  # in place of a cluster's label
    AHEAD = 16  # merges between asking for a branch's size and using it
    FEWEST_TASK_MERGES = 1 << 12
    MOST_TASK_MERGES = 1 << 17  # a few milliseconds


cdef struct Cluster:
    Py_ssize_t parent, size
    double birth, death  # densities
    double stability  # the sum over its rows of the density at which they leave, less its birth


CLUSTER = np.dtype(
    [("parent", np.intp), ("size", np.intp), ("birth", float), ("death", float),
     ("stability", float)],
    align=True,
)


@cython.final
cdef class CondensedTree(RangeJob):
    """The clusters are numbered from the root, each after its parent."""

    cdef const double[:, ::1] tree
    # By merge, from 1: its cluster, or the complement of the merge at which its branch is shed.
    # What is written for a row goes to entry 0, which saves a test that is hard to predict.
    cdef Py_ssize_t[::1] fates
    cdef Cluster[::1] clusters
    cdef Py_ssize_t row_count, count
    cdef Py_ssize_t[::1] owners  # the chosen cluster around each
    cdef double root_density  # a row that leaves the root below this is noise
    cdef Py_ssize_t[::1] labels
    cdef double[::1] probabilities

    def __init__(self, const double[:, ::1] tree, Py_ssize_t min_cluster_size):
        self.tree, self.row_count = tree, tree.shape[0] + 1
        self.fates = np.empty(self.row_count, np.intp)
        self.clusters = np.empty(2 * (self.row_count // min_cluster_size) + 1, CLUSTER)
        self.fates[self.row_count - 1] = ROOT
        self.clusters[ROOT], self.count = Cluster(ROOT, 0, 0, 0, 0), 1
        cdef Py_ssize_t merge
        with nogil:
            for merge in reversed(range(tree.shape[0])):
                prefetch(&tree[max(self.branch_of(max(merge - AHEAD, 0), 0) - 1, 0), 3])
                self.split(merge, min_cluster_size)

    cdef inline Py_ssize_t branch_of(self, Py_ssize_t merge, Py_ssize_t side) noexcept nogil:
        """Find one side of a merge in `fates`."""
        return max(<Py_ssize_t>self.tree[merge, side] - self.row_count + 1, 0)

    cdef inline double density_of(self, Py_ssize_t merge) noexcept nogil:
        return 1 / self.tree[merge, 2] if self.tree[merge, 2] > 0 else INFINITY

    cdef inline void split(self, Py_ssize_t merge, Py_ssize_t min_cluster_size) noexcept nogil:
        cdef Py_ssize_t[2] parts = [self.branch_of(merge, 0), self.branch_of(merge, 1)], sizes
        cdef Py_ssize_t side, _, fate = self.fates[merge + 1]
        self.fates[parts[0]] = self.fates[parts[1]] = fate
        if fate < 0:
            return
        cdef Cluster* cluster = &self.clusters[fate]
        cdef double density = self.density_of(merge)
        sizes[0] = <Py_ssize_t>self.tree[parts[0] - 1, 3] if parts[0] else 1
        sizes[1] = <Py_ssize_t>self.tree[merge, 3] - sizes[0]
        cluster.death = density
        for side in range(2):
            if min(sizes[0], sizes[1]) >= min_cluster_size:
                cluster.stability += (density - cluster.birth) * sizes[side]
                self.clusters[ROOT].size += sizes[side] if fate == ROOT else 0
                self.clusters[self.count] = Cluster(fate, sizes[side], density, 0, 0)
                self.fates[parts[side]] = self.count
                self.count += 1
            elif sizes[side] < min_cluster_size:
                self.fates[parts[side]] = ~merge
                for _ in range(sizes[side]):  # one by one, so that ties round as in scikit-learn
                    cluster.stability += density - cluster.birth

    def leaves(self):
        """Mark the clusters that do not split. The root is never one."""
        is_leaf = np.ones(self.count, bool)
        is_leaf[np.asarray(self.clusters)["parent"][: self.count]] = False
        return is_leaf

    def most_stable(self, bint allows_root, Py_ssize_t max_cluster_size):
        """Mark the clusters with the greatest sum of stabilities, of which none holds another."""
        cdef double[::1] below = np.zeros(self.count)  # the best sum within each
        cdef uint8_t[::1] chosen = np.empty(self.count, np.uint8)
        cdef uint8_t[::1] is_inside = np.zeros(self.count, np.uint8)  # of a chosen one
        cdef Py_ssize_t at
        cdef Cluster cluster
        for at in reversed(range(self.count)):
            cluster = self.clusters[at]
            chosen[at] = not (below[at] > cluster.stability or cluster.size > max_cluster_size)
            below[cluster.parent] += cluster.stability if chosen[at] else below[at]
        chosen[ROOT] &= allows_root
        for at in range(1, self.count):
            is_inside[at] = is_inside[self.clusters[at].parent] | chosen[self.clusters[at].parent]
        return np.greater(chosen, is_inside)

    def coarsened(self, const uint8_t[::1] chosen, double epsilon, bint allows_root):
        """Replace each cluster that splits off below `epsilon` by the first that does above it."""
        cdef Py_ssize_t[::1] above = np.zeros(self.count, np.intp)
        cdef uint8_t[::1] marks = np.zeros(self.count, np.uint8)
        cdef Py_ssize_t at, parent
        marks[ROOT] = chosen[ROOT]
        for at in range(1, self.count):
            parent = self.clusters[at].parent
            if parent == ROOT:
                above[at] = ROOT if allows_root else at
            else:
                above[at] = parent if 1 / self.clusters[parent].birth > epsilon else above[parent]
            marks[above[at] if 1 / self.clusters[at].birth < epsilon else at] |= chosen[at]
        return marks.base.view(bool)

    def label(self, const uint8_t[::1] chosen, double epsilon, int threads):
        """Return the labels, numbered by their first rows, and the probabilities."""
        cdef Py_ssize_t[::1] numbers = np.full(self.count + 1, UNSEEN, np.intp)  # by owner, from 1
        cdef Py_ssize_t at, owner, found = 0
        # The root has all rows, so it keeps only those that stay to its end, or to `epsilon`.
        self.root_density = 1 / epsilon if epsilon else self.clusters[ROOT].death
        self.owners = np.empty(self.count, np.intp)
        self.owners[ROOT] = ROOT if chosen[ROOT] and np.count_nonzero(chosen) == 1 else NOISE
        for at in range(1, self.count):
            self.owners[at] = at if chosen[at] else self.owners[self.clusters[at].parent]
        self.labels = np.empty(self.row_count, np.intp)
        self.probabilities = np.empty(self.row_count)
        self.cut(self.row_count - 1, threads, FEWEST_TASK_MERGES, MOST_TASK_MERGES)
        self.run_all()
        numbers[NOISE + 1] = NOISE
        for at in range(self.row_count):
            owner = self.labels[at] + 1
            if numbers[owner] == UNSEEN:
                numbers[owner] = found
                found += 1
            self.labels[at] = numbers[owner]
        return self.labels.base, self.probabilities.base

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Label each row with its chosen cluster, from the merge at which it joins the tree."""
        cdef Py_ssize_t merge, side, row, shed_at, owner
        cdef double density, death
        for merge in range(start, stop):
            for side in range(2):
                row = <Py_ssize_t>self.tree[merge, side]
                if row >= self.row_count:
                    continue
                shed_at = ~self.fates[merge + 1] if self.fates[merge + 1] < 0 else merge
                owner, density = self.owners[self.fates[shed_at + 1]], self.density_of(shed_at)
                if owner == NOISE or (owner == ROOT and density < self.root_density):
                    self.labels[row], self.probabilities[row] = NOISE, 0
                else:
                    self.labels[row], death = owner, self.clusters[owner].death
                    self.probabilities[row] = 1 if density >= death else density / death
