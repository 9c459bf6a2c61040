cimport cython


cdef inline Py_ssize_t condensed_place(Py_ssize_t n, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Find the pair of two different rows in a condensed vector."""
    cdef Py_ssize_t i = min(a, b)
    return i * (2 * n - i - 3) // 2 + max(a, b) - 1


@cython.final
cdef class Triangle:
    cdef const float[::1] narrow
    cdef const double[::1] wide
    cdef bint is_wide, is_condensed
    cdef Py_ssize_t count

    cdef inline Py_ssize_t place_of(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Find the pair of rows i < j."""
        return condensed_place(self.count, i, j) if self.is_condensed else i * self.count + j
