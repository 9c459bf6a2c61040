"""Clusters whose distances are all stored, and follow the formulas of Lance and Williams.

The square and the condensed matrix round alike and in the same order, so they give one tree.
"""

import numpy as np

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, frexp, ldexp, sqrt

from mathops._base.runtime cimport prefetch
from mathops._cluster.cpu.merging cimport (
    AVERAGE, COMPLETE, WARD, WEIGHTED, Clusters, Merge, Method, Nearest, may_choose, no_neighbor,
    offer,
)
from mathops._cluster.cpu.triangle cimport condensed_place
from mathops._simd.cluster_api cimport TypedClusterFunctions, typed

cdef enum:
    SCAN_RUN = 256  # values whose minimum is taken before any is looked at alone
    ENTRIES_PER_MISS = 128  # read in order in the time that a merge waits for its two from memory
    AHEAD = 16  # rows between asking for an entry of a column and using it

# Per entry, only to decide when threads pay.
cdef double ROW_NANOSECONDS = 0.7
cdef double COLUMN_NANOSECONDS = 3


cdef inline double merged(
    Method method, const Merge* merge, double to_kept, double to_dropped, double size,
    double scale,
) noexcept nogil:
    """Return the distance from a merged cluster to another of this size.

    `scale` is a power of two that keeps squares in range.
    """
    if method == COMPLETE:
        return max(to_kept, to_dropped)
    if method == AVERAGE or method == WEIGHTED:
        return merge.kept_share * to_kept + merge.dropped_share * to_dropped
    cdef double x = to_kept * scale, y = to_dropped * scale, z = merge.cost * scale, square
    if method == WARD:
        square = (merge.kept_size + size) * x * x + (merge.dropped_size + size) * y * y
        square = (square - size * z * z) / (merge.kept_size + merge.dropped_size + size)
    else:
        square = merge.kept_share * x * x + merge.dropped_share * y * y
        square -= merge.kept_share * merge.dropped_share * z * z
    return sqrt(square) / scale


cdef class StoredClusters(Clusters):
    cdef float[:, ::1] narrow  # a condensed vector is one row
    cdef double[:, ::1] wide
    cdef bint is_wide
    cdef double scale

    def __init__(self, str method, matrix, Py_ssize_t count, double largest, int threads):
        cdef int exponent
        self.set_up(method, np.ones(count), threads)
        self.is_wide = matrix.itemsize == sizeof(double)
        if self.is_wide:
            self.wide = np.atleast_2d(matrix)
        else:
            self.narrow = np.atleast_2d(matrix)
        frexp(largest, &exponent)
        # Far above 1, which leaves most of the range to the squares of small distances.
        self.scale = ldexp(1, min(400 - exponent, 1000))

    cdef inline double size_at(self, Py_ssize_t cluster, Py_ssize_t index) noexcept nogil:
        """Return a cluster's size just before one of the new merges."""
        if self.changed_at[cluster] <= index:
            return self.sizes[cluster]
        cdef const Merge* later = &self.merges[self.changed_at[cluster] - 1]
        return later.kept_size if cluster == later.kept else later.dropped_size


@cython.final
cdef class SquareClusters(StoredClusters):
    """Works in a square matrix, and never touches a column.

    A row replays the merges that it has missed when it is next needed. Its own entry and those
    of dropped clusters are infinite.
    """

    cdef Py_ssize_t[::1] replayed  # merges that each row has seen
    cdef Py_ssize_t[::1] scanned_at

    def __init__(self, str method, matrix, Py_ssize_t count, double largest, int threads):
        StoredClusters.__init__(self, method, matrix, count, largest, threads)
        self.replayed = np.zeros(self.count, np.intp)
        self.scanned_at = np.full(self.count, -1, np.intp)
        self.search_nanoseconds = ROW_NANOSECONDS * self.count
        self.apply_nanoseconds = 3 * self.search_nanoseconds

    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil:
        cdef Py_ssize_t cluster = self.queries[item]
        if self.scanned_at[cluster] == self.merge_count:
            return
        if self.is_wide:
            scan_row(self, self.wide, cluster)
        else:
            scan_row(self, self.narrow, cluster)

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        if self.is_wide:
            merge_rows(self, self.wide, index)
        else:
            merge_rows(self, self.narrow, index)


cdef void replay(
    SquareClusters self, floating[:, ::1] matrix, Py_ssize_t row, double size, Py_ssize_t stop
) noexcept nogil:
    cdef Method method = self.method
    cdef double scale = self.scale
    cdef const Merge* merge
    cdef Py_ssize_t index
    if (stop - self.replayed[row]) * ENTRIES_PER_MISS > self.count:
        typed(self.loops, sizeof(floating)).smallest(&matrix[row, 0], self.count)  # fetches it
    for index in range(self.replayed[row], stop):
        merge = &self.merges[index]
        matrix[row, merge.kept] = <floating>merged(
            method, merge, matrix[row, merge.kept], matrix[row, merge.dropped], size, scale
        )
        matrix[row, merge.dropped] = INFINITY
    self.replayed[row] = stop


cdef void scan_row(SquareClusters self, floating[:, ::1] matrix, Py_ssize_t row) noexcept nogil:
    cdef const TypedClusterFunctions* loops = typed(self.loops, sizeof(floating))
    cdef Nearest best = no_neighbor()
    cdef Py_ssize_t start, stop = 0, column
    cdef double least
    replay(self, matrix, row, self.sizes[row], self.merge_count)
    while stop < self.count:
        start, stop = stop, min(stop + SCAN_RUN, self.count)
        least = loops.smallest(&matrix[row, start], stop - start)
        if least <= best.cost and least < INFINITY:
            for column in range(start, stop):
                if matrix[row, column] <= best.cost and may_choose(self, row, column):
                    offer(&best, row, column, matrix[row, column])
    self.nearest[row] = best
    self.scanned_at[row] = self.merge_count


cdef void merge_rows(
    SquareClusters self, floating[:, ::1] matrix, Py_ssize_t index
) noexcept nogil:
    cdef Merge merge = self.merges[index]
    cdef Py_ssize_t a = merge.kept, b = merge.dropped, k, count = self.count
    replay(self, matrix, a, merge.kept_size, index)
    replay(self, matrix, b, merge.dropped_size, index)
    # With a constant method the compiler turns a loop into vectors.
    if self.method == COMPLETE:
        for k in range(count):
            matrix[a, k] = max(matrix[a, k], matrix[b, k])
    elif self.method == AVERAGE or self.method == WEIGHTED:
        for k in range(count):
            matrix[a, k] = <floating>merged(AVERAGE, &merge, matrix[a, k], matrix[b, k], 0, 1)
    else:
        for k in range(count):
            if matrix[a, k] != INFINITY:
                matrix[a, k] = <floating>merged(
                    self.method, &merge, matrix[a, k], matrix[b, k], self.size_at(k, index),
                    self.scale,
                )
    matrix[a, a] = matrix[a, b] = INFINITY
    self.replayed[a] = index + 1
    scan_row(self, matrix, a)  # it will be wanted, and is in cache now


@cython.final
cdef class CondensedClusters(StoredClusters):
    """Works in a condensed vector, where half of a cluster's distances are a column."""

    cdef Py_ssize_t[::1] alive
    cdef Py_ssize_t alive_count

    def __init__(self, str method, matrix, Py_ssize_t count, double largest, int threads):
        StoredClusters.__init__(self, method, matrix, count, largest, threads)
        self.alive = np.arange(count, dtype=np.intp)
        self.drop_merged()

    cdef void drop_merged(self) noexcept nogil:
        cdef Py_ssize_t k, kept = 0
        for k in range(self.count - self.first_new):
            self.alive[kept] = self.alive[k]
            kept += self.sizes[self.alive[k]] > 0
        self.alive_count = kept
        self.search_nanoseconds = COLUMN_NANOSECONDS * kept
        self.apply_nanoseconds = 2 * self.search_nanoseconds

    cdef int apply_all(self) except -1 nogil:
        self.drop_merged()
        return Clusters.apply_all(self)

    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil:
        if self.is_wide:
            scan_entries(self, self.wide[0], self.queries[item])
        else:
            scan_entries(self, self.narrow[0], self.queries[item])

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        if self.is_wide:
            merge_entries(self, self.wide[0], index)
        else:
            merge_entries(self, self.narrow[0], index)

    cdef inline void expect(
        self, const char* vector, Py_ssize_t itemsize, Py_ssize_t cluster, Py_ssize_t k
    ) noexcept nogil:
        if k + AHEAD < self.alive_count and self.alive[k + AHEAD] < cluster:
            k = condensed_place(self.count, self.alive[k + AHEAD], cluster)
            prefetch(vector + k * itemsize)


cdef void scan_entries(
    CondensedClusters self, floating[::1] vector, Py_ssize_t cluster
) noexcept nogil:
    cdef Nearest best = no_neighbor()
    cdef Py_ssize_t k, other
    for k in range(self.alive_count):
        self.expect(<const char*>&vector[0], sizeof(floating), cluster, k)
        other = self.alive[k]
        if may_choose(self, cluster, other):
            offer(&best, cluster, other, vector[condensed_place(self.count, cluster, other)])
    self.nearest[cluster] = best


cdef void merge_entries(
    CondensedClusters self, floating[::1] vector, Py_ssize_t index
) noexcept nogil:
    """Update the entries between a merge and every cluster but those of later new merges."""
    cdef const Merge* merge = &self.merges[index]
    cdef const Merge* earlier
    cdef Py_ssize_t k, other, n = self.count
    for k in range(self.alive_count):
        self.expect(<const char*>&vector[0], sizeof(floating), merge.kept, k)
        self.expect(<const char*>&vector[0], sizeof(floating), merge.dropped, k)
        other = self.alive[k]
        if self.changed_at[other] > index:
            continue
        if self.changed_at[other] > self.first_new:
            earlier = &self.merges[self.changed_at[other] - 1]
            merge_entry(self, vector, n, earlier, merge.kept, merge.kept_size)
            merge_entry(self, vector, n, earlier, merge.dropped, merge.dropped_size)
        merge_entry(self, vector, n, merge, other, self.sizes[other])


cdef inline void merge_entry(
    CondensedClusters self, floating[::1] vector, Py_ssize_t n, const Merge* merge,
    Py_ssize_t other, double size,
) noexcept nogil:
    cdef Py_ssize_t place = condensed_place(n, merge.kept, other)
    cdef double to_dropped = vector[condensed_place(n, merge.dropped, other)]
    vector[place] = <floating>merged(
        self.method, merge, vector[place], to_dropped, size, self.scale
    )
