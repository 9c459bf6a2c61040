"""The extremes of integers in one pass, on several threads and with little overhead."""

import numpy as np

from mathops._base.threads import thread_count

cimport numpy as cnp
from libc.stdint cimport (
    INT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from mathops._base.runtime cimport HUGE_PAGE, RangeJob

cnp.import_array()

cdef enum:
    SMALLEST_TASK = 32768  # values

cdef double NANOSECONDS_PER_BYTE = 0.1

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef struct Range:
    int64_t lowest, highest


cdef Range range_of(const integer* values, Py_ssize_t count, integer shift) noexcept nogil:
    cdef integer value, lowest = values[0] - shift, highest = lowest
    cdef Py_ssize_t i
    for i in range(count):
        value = values[i] - shift
        lowest = min(lowest, value)
        highest = max(highest, value)
    if integer is uint64_t:
        return Range(min(lowest, <uint64_t>INT64_MAX), min(highest, <uint64_t>INT64_MAX))
    else:
        return Range(lowest, highest)


cdef class Ranging(RangeJob):
    cdef const char* values  # whose type is known at run time alone
    cdef int itemsize
    cdef bint is_signed
    cdef uint8_t shift  # subtracted from each uint8, which wraps around
    cdef int64_t[:, ::1] found

    cdef Range part(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const char* first = self.values + start * self.itemsize
        cdef Py_ssize_t count = stop - start
        if self.itemsize == 1 and self.is_signed:
            return range_of(<const int8_t*>first, count, <int8_t>0)
        if self.itemsize == 1:
            return range_of(<const uint8_t*>first, count, self.shift)
        if self.itemsize == 2 and self.is_signed:
            return range_of(<const int16_t*>first, count, <int16_t>0)
        if self.itemsize == 2:
            return range_of(<const uint16_t*>first, count, <uint16_t>0)
        if self.itemsize == 4 and self.is_signed:
            return range_of(<const int32_t*>first, count, <int32_t>0)
        if self.itemsize == 4:
            return range_of(<const uint32_t*>first, count, <uint32_t>0)
        if self.is_signed:
            return range_of(<const int64_t*>first, count, <int64_t>0)
        return range_of(<const uint64_t*>first, count, <uint64_t>0)

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Range found = self.part(start, stop)
        self.found[task, 0], self.found[task, 1] = found.lowest, found.highest


cdef bint is_one_run(cnp.ndarray values) noexcept:
    return cnp.PyArray_ISONESEGMENT(values) and cnp.PyArray_ISBEHAVED_RO(values)


cdef tuple scan(cnp.ndarray values, uint8_t shift, workers):
    cdef Ranging job = Ranging.__new__(Ranging)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(values)
    cdef Range whole
    job.values, job.itemsize, job.shift = values.data, values.descr.itemsize, shift
    job.is_signed = cnp.PyArray_ISSIGNED(values)
    if size <= SMALLEST_TASK:
        whole = job.part(0, size)
        return whole.lowest, whole.highest
    threads = thread_count(workers, size * job.itemsize * NANOSECONDS_PER_BYTE)
    job.cut(size, threads, SMALLEST_TASK, HUGE_PAGE)
    job.found = found = np.empty((job.task_count, 2), np.int64)
    job.run_all()
    return int(found.min()), int(found.max())


def integer_range(cnp.ndarray values, workers):
    """Return the lowest and highest of some integers, which may be clipped to int64."""
    if is_one_run(values):
        return scan(values, 0, workers)
    return int(values.min()), int(values.max())


def smallest_true_byte(cnp.ndarray values, workers):
    """Return the smallest of some uint8 that is not 0, or 256."""
    return 1 + (scan(values, 1, workers)[0] if is_one_run(values) else int((values - 1).min()))
