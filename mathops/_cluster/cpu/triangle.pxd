cdef inline Py_ssize_t condensed_place(Py_ssize_t n, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Find the pair of two different rows in a condensed vector."""
    cdef Py_ssize_t i = min(a, b)
    return i * (2 * n - i - 3) // 2 + max(a, b) - 1


cdef inline Py_ssize_t stored_place(
    bint is_condensed, Py_ssize_t n, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """The same for i < j, in a condensed vector or in a flattened square."""
    return condensed_place(n, i, j) if is_condensed else i * n + j
