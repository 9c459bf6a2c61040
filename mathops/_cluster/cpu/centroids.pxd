from mathops._cluster.cpu.merging cimport Clusters


cdef class Centroids(Clusters):
    cdef Py_ssize_t depth
    cdef double[:, ::1] points  # each cluster's anchor, and then its centre's offset from that
    cdef const double[::1] scales
    cdef double unit  # of a scaled distance

    cdef double cost_of(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil


# The largest scaled difference in a column is near this power of two. It leaves room for sums of
# squares times sizes, and most of the range for the squares of small differences.
cdef enum:
    SCALED_EXPONENT = 400
