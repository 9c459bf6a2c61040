"""Passes over integers that `checks` makes on every call: on threads, and with little overhead.

They join bits where they can, since the baseline has no vector comparison of 64-bit integers.
"""

import numpy as np

from mathops._base.threads import thread_count
from mathops._base.validation import LARGEST_EXACT_FLOAT

cimport numpy as cnp
from libc.stdint cimport UINT8_MAX, uint8_t, uint16_t, uint32_t, uint64_t

from mathops._base.runtime cimport HUGE_PAGE, RangeJob

cnp.import_array()

cdef enum:
    SMALLEST_TASK = 32768  # values

cdef double NANOSECONDS_PER_BYTE = 0.1
cdef uint64_t EXACT_LIMIT = LARGEST_EXACT_FLOAT

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef uint64_t join(const word* values, Py_ssize_t count, word offset) noexcept nogil:
    cdef word joined = 0
    cdef Py_ssize_t i
    for i in range(count):
        joined |= values[i] + offset
    return joined


cdef uint64_t smallest_true(const uint8_t* values, Py_ssize_t count) noexcept nogil:
    cdef uint8_t smallest = UINT8_MAX
    cdef Py_ssize_t i
    for i in range(count):
        smallest = min(smallest, <uint8_t>(values[i] - 1))  # so that 0 becomes the largest
    return smallest + 1


cdef class Scan(RangeJob):
    cdef const char* values  # whose type is known at run time alone
    cdef int itemsize
    cdef bint finds_smallest
    cdef uint64_t offset
    cdef uint64_t[::1] found  # by task

    cdef uint64_t part(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const char* first = self.values + start * self.itemsize
        if self.finds_smallest:
            return smallest_true(<const uint8_t*>first, stop - start)
        if self.itemsize == 1:
            return join(<const uint8_t*>first, stop - start, <uint8_t>0)
        if self.itemsize == 2:
            return join(<const uint16_t*>first, stop - start, <uint16_t>0)
        if self.itemsize == 4:
            return join(<const uint32_t*>first, stop - start, <uint32_t>0)
        return join(<const uint64_t*>first, stop - start, self.offset)

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.found[task] = self.part(start, stop)


cdef bint is_one_run(cnp.ndarray values) noexcept:
    return cnp.PyArray_ISONESEGMENT(values) and cnp.PyArray_ISBEHAVED_RO(values)


cdef uint64_t scan(cnp.ndarray values, bint finds_smallest, uint64_t offset, workers) except? 0:
    cdef Scan job = Scan.__new__(Scan)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(values)
    job.values, job.itemsize = values.data, values.descr.itemsize
    job.finds_smallest, job.offset = finds_smallest, offset
    if size <= SMALLEST_TASK:
        return job.part(0, size)
    threads = thread_count(workers, size * job.itemsize * NANOSECONDS_PER_BYTE)
    job.cut(size, threads, SMALLEST_TASK, HUGE_PAGE)
    job.found = found = np.empty(job.task_count, np.uint64)
    job.run_all()
    return int(found.min() if finds_smallest else np.bitwise_or.reduce(found))


def are_small(cnp.ndarray values, workers):
    """Tell whether some integers all lie in [-2**53, 2**53), where float64 holds each."""
    if values.descr.itemsize < 8:
        return True
    if not is_one_run(values):
        return -LARGEST_EXACT_FLOAT <= int(values.min()) <= int(values.max()) < LARGEST_EXACT_FLOAT
    cdef uint64_t offset = EXACT_LIMIT if cnp.PyArray_ISSIGNED(values) else 0
    return scan(values, False, offset, workers) < EXACT_LIMIT + offset


def joined_bits(cnp.ndarray values, workers):
    """Return the bitwise or of some integers, taken as unsigned."""
    if is_one_run(values):
        return scan(values, False, 0, workers)
    return int(np.bitwise_or.reduce(values, axis=None)) & int(np.iinfo(f"u{values.itemsize}").max)


def smallest_true_byte(cnp.ndarray values, workers):
    """Return the smallest of some uint8 that is not 0, or 256."""
    return scan(values, True, 0, workers) if is_one_run(values) else 1 + int((values - 1).min())
