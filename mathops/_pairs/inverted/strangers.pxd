from libc.stdint cimport int64_t, uint32_t

from mathops._base.runtime cimport Job
from mathops._pairs.consumer cimport Consumer
from mathops._pairs.inverted.geometry cimport Geometry


# The query that a thread is serving.
cdef struct Visit:
    int thread
    int64_t query
    int64_t first  # candidate that it is to meet
    double size
    uint32_t* sums  # by candidate
    uint32_t base  # a sum below this is left from an earlier query


cdef class StrangerJob(Job):
    cdef Consumer consumer
    cdef Geometry geometry
    cdef const double[::1] keys
    cdef const int64_t[::1] order

    cdef void offer_strangers(self, const Visit* visit) noexcept nogil
    cdef double distance_at(self, const Visit* visit, Py_ssize_t position) noexcept nogil
    cdef Py_ssize_t end_of_tie(
        self, const Visit* visit, Py_ssize_t start, double distance
    ) noexcept nogil
    cdef void offer_tie(
        self, const Visit* visit, Py_ssize_t start, Py_ssize_t stop, double distance
    ) noexcept nogil
    cdef bint offer_stranger(self, const Visit* visit, int64_t row, double distance) noexcept nogil
