"""What takes all distances as rows of float64, computed or stored, where no pair can be skipped."""

cimport cython
from libc.string cimport memcpy

from mathops._cluster.cpu.triangle cimport stored_place


cdef class Tally:
    """A subclass defines `take`, which several threads call at once.

    With `needs_finite`, a NaN or an infinity ends the pass instead.
    """

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        """Consume the distances from row i to `count` rows from j."""

    cdef bint take_floats(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const float* distances, Py_ssize_t count
    ) noexcept nogil:
        """The same without widening. False declines, or says that some are not finite."""
        return False


@cython.final
cdef class MatrixTally(Tally):
    """Stores the pairs of a triangle, in a condensed vector or above a square's diagonal."""

    cdef float[::1] narrow
    cdef double[::1] wide
    cdef bint is_wide, is_condensed
    cdef Py_ssize_t count

    def __init__(self, matrix, Py_ssize_t count):
        self.needs_finite = True
        self.count, self.is_condensed = count, matrix.ndim == 1
        self.is_wide = matrix.itemsize == sizeof(double)
        if self.is_wide:
            self.wide = matrix.reshape(-1)
        else:
            self.narrow = matrix.reshape(-1)

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t k, place = stored_place(self.is_condensed, self.count, i, j)
        if self.is_wide:
            memcpy(&self.wide[place], distances, count * sizeof(double))
        else:
            for k in range(count):
                self.narrow[place + k] = <float>distances[k]
