from libc.stdint cimport int64_t

from mathops._base.runtime cimport Job
from mathops._distance.cpu.scorer cimport Scorer


cdef class Selector(Job):
    cdef Scorer scorer
    cdef readonly int threads
    cdef bint skips_own, is_mirrored
    cdef Py_ssize_t own_offset
    cdef double[::1] limits  # by query: no farther candidate can be selected. They only fall.

    cdef int set_up(self, Scorer scorer, own_offset, int threads) except -1
    cdef void expect(self, Py_ssize_t query) noexcept nogil
    cdef void hold(self, Py_ssize_t query) noexcept nogil
    cdef void release(self, Py_ssize_t query) noexcept nogil
    cdef bint offer(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil
    cdef void nominate(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil
    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil

    cdef inline bint is_own(self, Py_ssize_t query, int64_t row) noexcept nogil:
        return self.skips_own and row == query + self.own_offset
