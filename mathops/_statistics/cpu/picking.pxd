from libc.stdint cimport int64_t

from mathops._base.runtime cimport Job
from mathops._distance.cpu.scorer cimport Scorer


cdef class Picker(Job):
    cdef Scorer scorer
    cdef int threads
    cdef int64_t[::1] picks
    cdef double[::1] distances, least
    cdef readonly Py_ssize_t picked

    cdef void record(self, int64_t row, double distance) noexcept nogil
