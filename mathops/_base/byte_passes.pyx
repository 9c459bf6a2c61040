"""Copying, comparing, joining and counting large arrays on several threads.

NumPy does each on one, which would take most of a call whose kernel has many cores.
"""

import numpy as np

from .threads import thread_count

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcmp, memcpy
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport HUGE_PAGE, RangeJob

cnp.import_array()

cdef enum:
    SMALLEST_TASK = 65536  # bytes

cdef double NANOSECONDS_PER_BYTE = 0.1

cdef enum Operation:
    COPY, COMPARE, JOIN


cdef class BytePass(RangeJob):
    cdef Operation operation
    cdef const char* a
    cdef const char* b
    cdef char* out

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const char* a = self.a
        cdef const char* b = self.b
        cdef char* out = self.out
        cdef Py_ssize_t i
        if self.operation == COPY:
            memcpy(out + start, a + start, stop - start)
        elif self.operation == JOIN:
            for i in range(start, stop):
                out[i] = a[i] | b[i]
        elif memcmp(a + start, b + start, stop - start):
            self.stop()


cdef bint run_pass(
    Operation operation, cnp.ndarray a, cnp.ndarray b, cnp.ndarray out, workers
) except -1:
    """Return whether the pass ran to its end."""
    cdef BytePass job = BytePass()
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(a)
    job.operation, job.a, job.b = operation, a.data, b.data
    if out is not None:
        job.out = out.data
    job.cut(size, thread_count(workers, size * NANOSECONDS_PER_BYTE), SMALLEST_TASK, HUGE_PAGE)
    job.run_all()
    return not job.stopped.load()


cdef bint are_long_runs(cnp.ndarray a, cnp.ndarray b) except -1:
    """Tell whether both are one run of memory, laid out alike, and long enough to share out."""
    return cnp.PyArray_NBYTES(a) > SMALLEST_TASK and a.dtype == b.dtype and (
        cnp.PyArray_SAMESHAPE(a, b) and (
            cnp.PyArray_IS_C_CONTIGUOUS(a) and cnp.PyArray_IS_C_CONTIGUOUS(b)
            or cnp.PyArray_IS_F_CONTIGUOUS(a) and cnp.PyArray_IS_F_CONTIGUOUS(b)
        )
    )


def copy_numbers(cnp.ndarray numbers, workers):
    if not are_long_runs(numbers, numbers):
        return numbers.copy()
    out = np.empty_like(numbers)
    run_pass(COPY, numbers, numbers, out, workers)
    return out


def are_equal_integers(cnp.ndarray a, cnp.ndarray b, workers):
    return run_pass(COMPARE, a, b, None, workers) if are_long_runs(a, b) else np.array_equal(a, b)


def join_masks(cnp.ndarray a, cnp.ndarray b, workers):
    """Return ``a | b`` as a new array, for booleans of one shape."""
    out = np.empty_like(a)
    if not are_long_runs(a, b):
        return np.logical_or(a, b, out=out)
    run_pass(JOIN, a, b, out, workers)
    return out


cdef class Counting(RangeJob):
    cdef const char* mask
    cdef atomic[int64_t] total

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const char* mask = self.mask
        cdef uint32_t count = 0
        cdef Py_ssize_t i
        for i in range(start, stop):
            count += mask[i] != 0
        self.total.fetch_add(count)


def count_masked(cnp.ndarray mask, workers):
    if not are_long_runs(mask, mask):
        return int(np.count_nonzero(mask))
    cdef Counting job = Counting()
    cdef Py_ssize_t size = mask.size
    job.mask = mask.data
    job.cut(size, thread_count(workers, size * NANOSECONDS_PER_BYTE), SMALLEST_TASK, HUGE_PAGE)
    job.run_all()
    return job.total.load()
