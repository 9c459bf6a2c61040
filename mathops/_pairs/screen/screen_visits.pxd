from libc.stdint cimport int32_t, int64_t

from mathops._base.runtime cimport Job
from mathops._pairs.consumer cimport Consumer
from mathops._pairs.meter cimport Meter
from mathops._pairs.ruler cimport Ruler
from mathops._pairs.screen.screen_cells cimport Block, Cells
from mathops._simd.screen_api cimport Hit, HitRule, Panels, Strip, kMostHits


cdef enum:
    AMPLE_OFFERS = 48  # they wait until there are so many, while the consumer fetches its state


cdef struct Bounds:
    double lower, upper


cdef struct Offer:
    int32_t place, row  # of the query in its band, and the candidate
    double lower, upper  # the length between their points


cdef struct Band:  # some queries, by their place
    const int32_t* queries
    const int32_t* words
    const float* scales
    const float* squared_norms
    const float* terms
    const float* errors
    float* reaches  # no candidate whose point is farther can matter
    int32_t* is_held  # by the thread that offers to them
    Py_ssize_t offer_count
    Offer* offers  # room for AMPLE_OFFERS + kMostHits


cdef struct Visit:  # of a band to a block
    int thread
    HitRule rule
    Band* band
    Band* hosts  # the block's rows as queries, for BOTH_WAYS
    bint is_triangle  # the band is the block, and each pair falls to its earlier row
    Block* block
    int64_t label  # of all its rows, or MIXED
    Panels panels
    const int32_t* places  # in the block, of the panels' lanes
    const int32_t* stairs  # by a query's place, how many of the panels it needs; NULL for all
    # The two centres' squared distance; and a square is too low by at most `slack` times the sum
    # of twice that and the squared norms.
    float shift, slack


cdef class Visits(Job):
    cdef Cells cells
    cdef Consumer consumer
    cdef Meter meter
    cdef Ruler ruler
    cdef double unit, lowest_score
    cdef const double[::1] lengths  # by query
    cdef const int32_t[::1] odd_rows
    cdef int32_t[::1] odd_queries
    cdef const float[::1] query_errors, query_norms
    cdef Py_ssize_t neighbors, candidate_count
    cdef bint serves_odd
    cdef bint skips_earlier  # a query gets only the candidates after itself
    cdef int32_t[::1] labels  # by position, if the candidates have any
    cdef int64_t[::1] block_labels
    # By thread:
    cdef float[:, :, ::1] rests
    cdef int32_t[:, ::1] places
    cdef int64_t[:, ::1] counts  # of its calls of the vector loop, and of the panels that they meet

    cdef int prepare(self, Cells cells, queries, Consumer consumer, Py_ssize_t neighbors) except -1
    cdef int label_blocks(self) except -1
    cdef int finish(self) except -1
    cdef void visit_all(self, Py_ssize_t task, int thread) noexcept nogil

    cdef float reach_of(self, Py_ssize_t query) noexcept nogil
    cdef Bounds bound_score(self, Py_ssize_t query, double lower, double upper) noexcept nogil
    cdef bint needs_odd_rows(self, Py_ssize_t query) noexcept nogil

    cdef Visit start_visit(self, int thread, Band* band, Py_ssize_t number) noexcept nogil
    cdef void screen(
        self, Visit* visit, int32_t* places, Py_ssize_t count, bint is_first
    ) noexcept nogil
    cdef bint hide_masked(self, Visit* visit) noexcept nogil
    cdef bint is_served(self, Visit* visit, Py_ssize_t place) noexcept nogil
    cdef void screen_strip(self, Visit* visit, Strip* strip, const int32_t* places) noexcept nogil
    cdef void offer_best_first(
        self, Visit* visit, Strip* strip, const int32_t* places
    ) noexcept nogil
    cdef float rest_at_rank(self, const float* rests, Py_ssize_t count) noexcept nogil
    cdef void collect_between(
        self, Visit* visit, const int32_t* place, const float* rests, float low, float high
    ) noexcept nogil
    cdef void collect(
        self, Visit* visit, const int32_t* places, const Hit* hits, Py_ssize_t count
    ) noexcept nogil
    cdef void announce(self, int thread, Band* band, Py_ssize_t start) noexcept nogil
    cdef void deliver(self, int thread, Band* band, Py_ssize_t refreshed=*) noexcept nogil
    cdef bint is_interrupted(self, int thread) noexcept nogil
    cdef void serve_odd(self, int thread, Py_ssize_t query) noexcept nogil
