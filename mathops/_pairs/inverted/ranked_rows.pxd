# A sparse row as a unit vector, with its rarest columns first.
from libc.stdint cimport int64_t

from mathops._sparse_input.csr cimport CompressedView


cdef enum:  # what 1 is in a posting
    VALUE_UNIT = 32767  # rounded to the nearest
    TAIL_UNIT = 65535  # rounded up


cdef struct Term:
    int64_t start, stop  # its column's list
    int64_t at  # its place in the matrix
    double value, tail


cdef enum Kind:
    REGULAR
    ALL_NAN  # all its distances are NaN
    EXTREME  # its size is out of range, so all its pairs are scored


cdef class Ranker:
    cdef object matrix
    cdef CompressedView rows
    cdef const double[::1] sizes, weights
    cdef const int64_t[::1] starts, columns
    cdef bint needs_direction
    cdef Py_ssize_t longest

    cdef Kind kind_of(self, Py_ssize_t row) noexcept nogil
    cdef bint is_integral(self, Py_ssize_t row) noexcept nogil
    cdef Py_ssize_t rank(self, Py_ssize_t row, Term* terms) noexcept nogil
