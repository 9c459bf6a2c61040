from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint8_t

from mathops._base.runtime cimport Job
from mathops._distance.cpu.scorer cimport Scorer


cdef enum:
    BATCH = 32  # pairs that are handed over at once: two vectors of the scorer's narrow rows
    MIXED = -1  # the label of a node or a cell whose rows have several


cdef struct Allowed:  # a query gets the candidates in the mask whose label is not its own
    bint is_everything
    const int64_t* query_labels  # if NULL, the query's number plus `own_offset`
    const int64_t* labels  # if NULL, the candidate's number
    int64_t own_offset
    const uint8_t* mask  # 1 or 0 for each candidate; if NULL, all are in it


cdef Allowed allowed_of(search, bint is_mirrored) except *


cdef inline Allowed everything() noexcept nogil:
    return Allowed(True, NULL, NULL, INT64_MIN // 2, NULL)  # each query's own row is below row 0


cdef inline int64_t label_of_query(const Allowed* allowed, Py_ssize_t query) noexcept nogil:
    return allowed.query_labels[query] if allowed.query_labels else query + allowed.own_offset


cdef inline bint is_in_mask(const Allowed* allowed, int64_t row) noexcept nogil:
    return allowed.mask[row] != 0 if allowed.mask else True


cdef inline bint is_allowed(const Allowed* allowed, Py_ssize_t query, int64_t row) noexcept nogil:
    cdef int64_t label = allowed.labels[row] if allowed.labels else row
    return (label != label_of_query(allowed, query)) & is_in_mask(allowed, row)


cdef class Consumer(Job):
    cdef readonly object search
    cdef readonly Scorer scorer  # None for long double, whose distances all come exact
    cdef readonly int threads
    cdef readonly bint is_mirrored
    cdef double[::1] limits  # by query: no farther candidate is needed. They only fall.
    cdef Allowed allowed
    cdef bint rounds_to_float  # the scores do

    # What a subclass may promise, to be fed faster.
    cdef bint has_fixed_limits
    cdef bint ignores_rows  # given scores in one array, for which `take` may then get NULL
    cdef double widest_whole  # `take_whole` may accept bounds that are this far apart

    # For a subclass to define.
    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil
    cdef bint take_whole(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, double lower,
        double upper,
    ) noexcept nogil
    cdef bint wants(self, Py_ssize_t query, int64_t row, double lower) noexcept nogil
    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil
    cdef void expect(self, Py_ssize_t query) noexcept nogil
    cdef void hold(self, Py_ssize_t query) noexcept nogil
    cdef void release(self, Py_ssize_t query) noexcept nogil

    # For a producer to call.
    cdef void offer_listed(
        self, Job job, int thread, Py_ssize_t query, int64_t* rows, Py_ssize_t count
    ) noexcept nogil
    cdef void offer_tied(
        self, Job job, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t start,
        Py_ssize_t stop, double lower, double upper,
    ) noexcept nogil

    cdef inline bint offer(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        return is_allowed(&self.allowed, query, row) and self.take(
            job, thread, query, &row, &lower, &upper, 1
        )
