"""The pass over each column that estimates of V and VI start from."""

import numpy as np

cimport numpy as cnp
from libc.math cimport isfinite

from mathops._base.runtime cimport Job, ceil_div

cnp.import_array()


cdef extern from "<math.h>" nogil:
    long double frexpl(long double, int*)
    long double ldexpl(long double, int)


ctypedef long double long_double

ctypedef fused real:
    double
    long_double

cdef enum:
    VALUES_PER_TASK = 16384
    PLAIN_SUM_LENGTH = 16


cdef real pairwise_sum(const real* values, Py_ssize_t count, bint of_squares) noexcept nogil:
    """Add in halves, so that the error grows only with the logarithm of `count`."""
    cdef Py_ssize_t i, half = count // 2
    cdef real total = 0
    if count > PLAIN_SUM_LENGTH:
        total = pairwise_sum(values, half, of_squares)
        return total + pairwise_sum(values + half, count - half, of_squares)
    for i in range(count):
        total += values[i] * values[i] if of_squares else values[i]
    return total


cdef class Centring(Job):
    cdef char* columns
    cdef char* summaries
    cdef int* exponents
    cdef Py_ssize_t width, length, columns_per_task
    cdef int exponent_of_zero
    cdef bint is_long

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t k, start = task * self.columns_per_task
        for k in range(start, min(start + self.columns_per_task, self.width)):
            if self.is_long:
                centre(self, <long_double*>self.columns + k * self.length, k)
            else:
                centre(self, <double*>self.columns + k * self.length, k)


cdef void centre(Centring job, real* values, Py_ssize_t column) noexcept nogil:
    cdef real* summary = <real*>job.summaries + column
    cdef Py_ssize_t i, length = job.length
    cdef real largest = 0, first, second, origin, offset
    cdef int exponent = 0
    for i in range(length):
        largest = max(largest, max(values[i], -values[i]))
    if isfinite(largest):
        frexpl(largest, &exponent)
    # One factor could overflow.
    first, second = ldexpl(1, -(exponent // 2)), ldexpl(1, exponent // 2 - exponent)
    origin = values[0] * first * second
    for i in range(length):
        values[i] = values[i] * first * second - origin
    offset = pairwise_sum(values, length, False) / length
    for i in range(length):
        values[i] -= offset
    job.exponents[column] = job.exponent_of_zero if largest == 0 else exponent
    summary[0], summary[job.width] = origin, offset
    summary[2 * job.width] = pairwise_sum(values, length, True)


def centre_columns(cnp.ndarray columns, int exponent_of_zero, int threads):
    """Scale and centre, in place, the contiguous rows of `columns`, which are not empty.

    Return the exponent, origin, offset and scatter of each, as `Moments` defines them.
    """
    cdef Centring job = Centring()
    job.width, job.length = columns.shape[0], columns.shape[1]
    cdef cnp.ndarray exponents = np.empty(job.width, np.intc)
    cdef cnp.ndarray summaries = np.empty((3, job.width), columns.dtype)
    job.columns, job.summaries, job.exponents = columns.data, summaries.data, <int*>exponents.data
    job.is_long = columns.descr.type_num == cnp.NPY_LONGDOUBLE
    job.exponent_of_zero = exponent_of_zero
    job.columns_per_task = ceil_div(VALUES_PER_TASK, job.length)
    job.execute(ceil_div(job.width, job.columns_per_task), threads)
    return exponents, summaries[0], summaries[1], summaries[2]
