# Declarations of select_api.h, which documents them.
from libc.stdint cimport int64_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/select_api.h" namespace "mathops" nogil:
    struct SelectFunctions:
        Py_ssize_t most_keys, most_counted
        int64_t (*key_at_rank)(const int64_t*, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*count_below)(const int64_t*, Py_ssize_t, int64_t*) noexcept nogil

    const SelectFunctions* select_loops(Target)
