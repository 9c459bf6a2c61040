from libc.stdint cimport int32_t, int64_t

from mathops._pairs.screen.screen_visits cimport AMPLE_OFFERS, Band, Offer, Visits
from mathops._simd.screen_api cimport kMostHits


cdef enum:
    MOST_BAND_QUERIES = 256  # each block is read once for a band


cdef struct Scanner:  # a thread's band, and what that points to
    int thread
    Py_ssize_t size, part
    Band band
    int32_t queries[MOST_BAND_QUERIES]
    int32_t homes[MOST_BAND_QUERIES]
    float scales[MOST_BAND_QUERIES]
    float squared_norms[MOST_BAND_QUERIES]
    float errors[MOST_BAND_QUERIES]
    float reaches[MOST_BAND_QUERIES]
    Offer offers[AMPLE_OFFERS + kMostHits]


cdef class Scan(Visits):
    cdef const float[:, ::1] coordinates
    cdef const int64_t[::1] order
    cdef Py_ssize_t band_size, part_count
    cdef int32_t[:, ::1] locks  # by band
    # By thread:
    cdef float[:, :, ::1] gaps  # a lower bound from each query to each cell
    cdef float[:, ::1] nearness
    cdef int64_t[:, ::1] cell_keys
    cdef int32_t[:, :, ::1] words

    cdef int scan(self, queries, order, meter) except -1
    cdef void search(self, Scanner* s) noexcept nogil
    cdef void bound_cells(self, Scanner* s) noexcept nogil
    cdef Py_ssize_t squares_to_gaps(self, Scanner* s, Py_ssize_t at) noexcept nogil
    cdef void visit_cell(
        self, Scanner* s, Py_ssize_t cell, Py_ssize_t first, bint is_home
    ) noexcept nogil
    cdef void follow_limits(self, Scanner* s) noexcept nogil
    cdef void encode(self, Scanner* s, Py_ssize_t at, Py_ssize_t cell) noexcept nogil
