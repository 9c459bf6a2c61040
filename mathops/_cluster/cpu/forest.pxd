cimport cython


@cython.final
cdef class Forest:
    cdef Py_ssize_t[::1] parents, first, second
    cdef double[::1] lengths
    cdef readonly Py_ssize_t count
    cdef Py_ssize_t edge_count

    cdef void join(self, Py_ssize_t i, Py_ssize_t j, double length) noexcept nogil


cdef inline Py_ssize_t find_root(Py_ssize_t[::1] parents, Py_ssize_t i) noexcept nogil:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i
