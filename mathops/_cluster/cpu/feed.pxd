cdef class Tally:
    cdef bint is_known_finite

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil
    cdef bint take_floats(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const float* distances, Py_ssize_t count
    ) noexcept nogil
