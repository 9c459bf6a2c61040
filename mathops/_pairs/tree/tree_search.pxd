from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from mathops._base.runtime cimport Job
from mathops._distance.cpu.scorer cimport Scorer
from mathops._pairs.tree.kd_tree cimport Tree
from mathops._pairs.ruler cimport Ruler
from mathops._pairs.tree.walk cimport Walk
from mathops._simd.tree_api cimport PACKET_SIZE, Lanes, Space, Span, WalkFunctions


cdef enum:
    RUN = 256  # rows that are scanned or scored between two looks at the limit, or for Ctrl-C


# The bits of a distance, which order as it does with NaN last, and a row.
ctypedef pair[uint64_t, int32_t] Neighbor


# The columns in which a row is plus and minus infinity, as bits.
ctypedef pair[uint64_t, uint64_t] Infinities


# One task's memory.
cdef struct Searcher:
    Walk walk
    const WalkFunctions* scoring_loops  # the walk's may be for another norm
    Py_ssize_t[PACKET_SIZE] queries  # the row number of each lane
    int thread
    Py_ssize_t position  # of the first lane, among the queries
    int64_t unpolled
    # What positions refer to: the tree, or a copy of the part of it that is near the packet.
    Space space
    const int32_t* row_at
    # The rows listed for one query.
    vector[int32_t] positions, rows
    vector[double] distances
    # For the nearest.
    Py_ssize_t slots, best_count
    vector[Lanes] keys
    vector[Neighbor] best
    Infinities best_infinities  # of the query that `best` is for
    # For a radius.
    vector[Span] spans, own_spans
    vector[uint16_t] span_lanes
    vector[Lanes] near_points
    vector[int32_t] near_rows, ranks
    vector[uint64_t] numbered, spare


cdef class TreeSearch(Job):
    cdef Tree tree
    cdef Ruler ruler
    cdef Scorer scorer
    cdef object make_scorer
    cdef bint lacks_scorer
    cdef bint skips_own
    cdef Py_ssize_t own_offset
    # The queries are the positions of `query_tree`, or else the rows of `loose`.
    cdef Tree query_tree
    cdef const double[:, :] loose
    cdef object loose_array  # which `loose` views
    cdef Py_ssize_t query_count, task_size

    cdef int search(self, queries, int threads, report) except -1
    cdef void serve(self, Searcher* s) noexcept nogil
    cdef void serve_odd(self, Searcher* s, double least_distance) noexcept nogil
    cdef Py_ssize_t load(self, Searcher* s, Py_ssize_t at, Py_ssize_t stop) noexcept nogil
    cdef bint reserve(self, Searcher* s, Py_ssize_t count) noexcept nogil
    cdef Py_ssize_t name_rows(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil
    cdef void score(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil
    cdef void score_rows(
        self, Searcher* s, Py_ssize_t lane, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil
    cdef double query_length(self, Searcher* s, Py_ssize_t lane) noexcept nogil


cdef inline Py_ssize_t own_row(TreeSearch job, Searcher* s, Py_ssize_t lane) noexcept nogil:
    return s.queries[lane] + job.own_offset if job.skips_own else -1


cdef inline bint must_stop(TreeSearch job, Searcher* s, Py_ssize_t scanned) noexcept nogil:
    """Count rows that were looked at, and now and then check whether to go on."""
    s.unpolled += scanned
    if s.unpolled < 16 * RUN:
        return False
    s.unpolled = 0
    return job.should_stop(s.thread)
