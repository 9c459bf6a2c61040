from libc.stdint cimport int64_t


cdef enum:
    MISSING = -1  # the length of a missing string
    READABLE_PAST_END = 8  # bytes after each string that is to be sorted, for whole-word loads


cdef struct View:
    const char* data
    int64_t length


cdef struct Candidate:  # a row of an (n, 3) array of int64
    View view
    int64_t row


cdef class Chunk:
    cdef readonly Py_ssize_t size

    cdef void read(self, Py_ssize_t start, Py_ssize_t count, View* views) noexcept nogil
