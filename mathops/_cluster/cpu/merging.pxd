from libc.math cimport INFINITY

from mathops._base.runtime cimport Job
from mathops._simd.cluster_api cimport ClusterFunctions


cdef enum Method:
    COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN


# A cluster has the number of its first row, so `kept` is below `dropped`.
cdef struct Merge:
    Py_ssize_t kept, dropped
    double cost, kept_size, dropped_size
    double kept_share, dropped_share  # of the new cluster's distances or centre


cdef struct Nearest:
    double cost
    Py_ssize_t cluster  # -1 for none


cdef enum Step:
    SEARCH, APPLY, REBUILD


cdef class Clusters(Job):
    cdef Method method
    cdef bint has_inversions
    cdef const ClusterFunctions* loops
    cdef Py_ssize_t count, merge_count
    cdef Py_ssize_t first_new  # the merges from here on are being applied
    cdef double[::1] sizes  # 0 once dropped
    cdef Merge[::1] merges
    cdef Nearest[::1] nearest
    cdef Py_ssize_t[::1] changed_at, searched_at  # the value of merge_count then
    cdef Py_ssize_t[::1] queries
    cdef int threads
    cdef double search_nanoseconds, apply_nanoseconds, parallel_nanoseconds
    cdef Step step
    cdef Py_ssize_t item_count, task_items
    cdef readonly Py_ssize_t search_count

    cdef int set_up(self, str method, sizes, int threads) except -1
    cdef void record(self, Py_ssize_t a, Py_ssize_t b, double cost) noexcept nogil
    cdef int spread(self, Step step, Py_ssize_t items, double nanoseconds) except -1 nogil
    cdef int threads_for(self, double nanoseconds) noexcept nogil
    cdef int search_all(self, Py_ssize_t query_count) except -1 nogil
    cdef int apply_all(self) except -1 nogil
    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil
    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil
    cdef void rebuild(self, Py_ssize_t item, int thread) noexcept nogil
    cdef double height_of(self, double cost) noexcept nogil


cdef inline Nearest no_neighbor() noexcept nogil:
    return Nearest(INFINITY, -1)


cdef inline void offer(
    Nearest* best, Py_ssize_t own, Py_ssize_t other, double cost
) noexcept nogil:
    """Keep the nearer cluster. A tie goes to the lowest XOR of the two clusters' numbers.

    That is the same from both ends. If the lowest number won, equal rows would all choose the same
    cluster, and merge one at a time.
    """
    if cost < best.cost or (cost == best.cost and own ^ other < own ^ best.cluster):
        best.cost, best.cluster = cost, other


cdef inline bint may_choose(Clusters clusters, Py_ssize_t own, Py_ssize_t other) noexcept nogil:
    """With inversions, only the newer cluster of a pair considers it; see `merge_closest_first`."""
    return other != own and not (
        clusters.has_inversions and clusters.changed_at[other] > clusters.changed_at[own]
    )


cdef inline double divisor(Method method, double size) noexcept nogil:
    """The cost of a merge is the centres' squared distance over the sum of their divisors."""
    return 0.5 / size if method == WARD else 0.5
