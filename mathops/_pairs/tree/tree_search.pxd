from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from mathops._base.runtime cimport Job
from mathops._distance.cpu.scorer cimport Scorer
from mathops._pairs.consumer cimport MIXED, Allowed, label_of_query
from mathops._pairs.tree.kd_tree cimport Tree
from mathops._pairs.ruler cimport Ruler
from mathops._pairs.tree.walk cimport Walk, descend, is_at_leaf, next_leaf, resume
from mathops._simd.tree_api cimport PACKET_SIZE, Lanes, Space, Span, WalkFunctions


cdef enum:
    RUN = 256  # rows that are scanned or scored between two checks of the limit and of Ctrl-C
    UNMASKED = MIXED - 1  # the label of a node that has no row in the mask


# A distance, as a key of order_keys.pxd, and a row.
ctypedef pair[int64_t, int32_t] Neighbor


# The columns in which a row is plus and minus infinity, as bits.
ctypedef pair[uint64_t, uint64_t] Infinities


# What the filter leaves of a node.
cdef struct Summary:
    int64_t label  # that all its rows in the mask have
    int64_t start  # the position of the first of those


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
    vector[Lanes] keys, scores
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
    cdef Allowed allowed_of_all, allowed  # among all candidates, and among the tree's rows
    cdef vector[Summary] summaries  # by node, or empty
    cdef object asked  # the `Search` behind `allowed`
    # The queries are the positions of `query_tree`, or else the rows of one of the arrays.
    cdef Tree query_tree
    cdef const float[:, :] narrow_queries
    cdef const double[:, :] wide_queries
    cdef object query_array  # which that one views
    cdef bint has_narrow_queries
    cdef Py_ssize_t query_count, task_size, packet_size

    cdef int take_filter(self, search, bint is_mirrored) except -1
    cdef bint summarise_nodes(self) noexcept
    cdef int search(self, queries, int threads, report) except -1
    cdef void serve(self, Searcher* s) noexcept nogil
    cdef void serve_non_finite(self, Searcher* s, double least_distance) noexcept nogil
    cdef Py_ssize_t load(self, Searcher* s, Py_ssize_t at, Py_ssize_t stop) noexcept nogil
    cdef bint reserve(self, Searcher* s, Py_ssize_t count) noexcept nogil
    cdef Py_ssize_t name_rows(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil
    cdef void score(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil
    cdef void score_rows(
        self, Searcher* s, Py_ssize_t lane, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil

    cdef inline double query_length(self, Searcher* s, Py_ssize_t lane) noexcept nogil:
        """Bound the length of a query's coordinates, if the ruler depends on it."""
        cdef double length = 0
        cdef Py_ssize_t c
        for c in range(self.tree.space.width if self.ruler.pad_per_length else 0):
            length += fabs(s.walk.packet.coordinates[c].of[lane])
        return length


cdef inline unsigned allowed_lanes(TreeSearch job, Searcher* s, unsigned lanes) noexcept nogil:
    """Drop the lanes whose filter leaves them no row of the walk's node."""
    cdef int64_t label = MIXED if job.summaries.empty() else job.summaries[s.walk.node].label
    cdef Py_ssize_t lane
    if label == UNMASKED:
        return 0
    for lane in range(0 if label == MIXED else s.walk.packet.count):
        lanes &= ~(<unsigned>(label == label_of_query(&job.allowed, s.queries[lane])) << lane)
    return lanes


cdef inline bint next_allowed_leaf(TreeSearch job, Searcher* s) noexcept nogil:
    """Do as `next_leaf`, but pass over the nodes that the filter leaves nothing of."""
    if job.summaries.empty():
        return next_leaf(&s.walk, job.tree)
    while resume(&s.walk):
        while True:
            s.walk.lanes = allowed_lanes(job, s, s.walk.lanes)
            if s.walk.lanes and is_at_leaf(&s.walk, job.tree):
                return True
            if not (s.walk.lanes and descend(&s.walk, job.tree)):
                break
    return False


cdef inline Py_ssize_t first_in_mask(TreeSearch job, Py_ssize_t node) noexcept nogil:
    """Return a position of a node before which it has no row in the mask."""
    return job.tree.nodes[node].start if job.summaries.empty() else job.summaries[node].start


cdef inline Py_ssize_t keep_within(
    Searcher* s, Py_ssize_t start, Py_ssize_t stop, double radius
) noexcept nogil:
    """Drop the rows from `start` on that are beyond the radius, and return the new stop."""
    cdef Py_ssize_t i, kept = start
    for i in range(start, stop):
        s.rows[kept], s.distances[kept] = s.rows[i], s.distances[i]
        kept += s.distances[i] <= radius
    return kept


cdef inline bint must_stop(TreeSearch job, Searcher* s, Py_ssize_t scanned) noexcept nogil:
    """Count rows that were looked at, and now and then check whether to go on."""
    s.unpolled += scanned
    if s.unpolled < 16 * RUN:
        return False
    s.unpolled = 0
    return job.should_stop(s.thread)
