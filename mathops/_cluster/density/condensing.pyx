"""HDBSCAN's flat clusters, from its tree and in linear time, by scikit-learn's rules.

The *density* of a merge is one over its height. Going down from the root, a *cluster* lasts while
it only sheds branches of fewer than `min_cluster_size` rows. It ends where it splits into two
clusters, or has none left. See Campello, Moulavi and Sander (2013).
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

cdef enum:
    ROOT = 0
    NOISE = -1

cdef double STAYS = -1  # the density at which a branch is shed, if it is not


cdef struct Branch:
    Py_ssize_t cluster
    double shed_at


cdef struct Cluster:
    Py_ssize_t parent, size
    double birth, death  # densities
    double stability  # the sum over its rows of the density at which they leave, less its birth


BRANCH = np.dtype([("cluster", np.intp), ("shed_at", float)], align=True)
CLUSTER = np.dtype(
    [("parent", np.intp), ("size", np.intp), ("birth", float), ("death", float),
     ("stability", float)],
    align=True,
)


@cython.final
cdef class CondensedTree:
    """The clusters are numbered from the root, each after its parent."""

    cdef Branch[::1] branches  # by SciPy's numbers: the rows, and then the merges
    cdef Cluster[::1] clusters
    cdef Py_ssize_t row_count, count

    def __init__(self, const double[:, ::1] tree, Py_ssize_t min_cluster_size):
        self.row_count = tree.shape[0] + 1
        self.branches = np.empty(2 * self.row_count - 1, BRANCH)
        self.clusters = np.empty(2 * (self.row_count // min_cluster_size) + 1, CLUSTER)
        self.branches[2 * self.row_count - 2] = Branch(ROOT, STAYS)
        self.clusters[ROOT], self.count = Cluster(ROOT, 0, 0, 0, 0), 1
        cdef Py_ssize_t merge
        with nogil:
            for merge in reversed(range(tree.shape[0])):
                self.split(tree, merge, min_cluster_size)

    cdef inline void split(
        self, const double[:, ::1] tree, Py_ssize_t merge, Py_ssize_t min_cluster_size
    ) noexcept nogil:
        cdef Branch whole = self.branches[self.row_count + merge]
        cdef Py_ssize_t[2] parts = [<Py_ssize_t>tree[merge, 0], <Py_ssize_t>tree[merge, 1]], sizes
        cdef Py_ssize_t side, _
        self.branches[parts[0]] = self.branches[parts[1]] = whole
        if whole.shed_at != STAYS:
            return
        cdef Cluster* cluster = &self.clusters[whole.cluster]
        cdef double density = 1 / tree[merge, 2] if tree[merge, 2] > 0 else INFINITY
        cdef Py_ssize_t earlier = parts[0] - self.row_count  # the merge that made it, if any did
        sizes[0] = 1 if earlier < 0 else <Py_ssize_t>tree[earlier, 3]
        sizes[1] = <Py_ssize_t>tree[merge, 3] - sizes[0]
        cluster.death = density
        for side in range(2):
            if min(sizes[0], sizes[1]) >= min_cluster_size:
                cluster.stability += (density - cluster.birth) * sizes[side]
                self.clusters[ROOT].size += sizes[side] if whole.cluster == ROOT else 0
                self.clusters[self.count] = Cluster(whole.cluster, sizes[side], density, 0, 0)
                self.branches[parts[side]].cluster = self.count
                self.count += 1
            elif sizes[side] < min_cluster_size:
                self.branches[parts[side]].shed_at = density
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

    def label(self, const uint8_t[::1] chosen, double epsilon):
        """Return the labels, numbered by their first rows, and the probabilities."""
        cdef Py_ssize_t[::1] owners = np.empty(self.count, np.intp)  # the chosen one around each
        cdef Py_ssize_t[::1] numbers = np.full(self.count, NOISE, np.intp)
        cdef Py_ssize_t[::1] labels = np.full(self.row_count, NOISE, np.intp)
        cdef double[::1] probabilities = np.zeros(self.row_count)
        cdef Py_ssize_t at, owner, found = 0
        cdef double density, death
        # The root has all rows, so it keeps only those that stay to its end, or to `epsilon`.
        cdef double least = 1 / epsilon if epsilon else self.clusters[ROOT].death
        owners[ROOT] = ROOT if chosen[ROOT] and np.count_nonzero(chosen) == 1 else NOISE
        for at in range(1, self.count):
            owners[at] = at if chosen[at] else owners[self.clusters[at].parent]
        for at in range(self.row_count):
            owner, density = owners[self.branches[at].cluster], self.branches[at].shed_at
            if owner == NOISE or (owner == ROOT and density < least):
                continue
            if numbers[owner] == NOISE:
                numbers[owner] = found
                found += 1
            labels[at], death = numbers[owner], self.clusters[owner].death
            probabilities[at] = 1 if density >= death else density / death
        return labels.base, probabilities.base
