# Declarations of dots_api.h, which documents them.
from libc.stdint cimport int64_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/dots_api.h" namespace "mathops" nogil:
    struct ChosenRows:
        const char* data
        Py_ssize_t stride
        const int64_t* numbers

    struct DotFunctions:
        void (*dot_rows)(ChosenRows, ChosenRows, Py_ssize_t, Py_ssize_t, void*) noexcept nogil

    const DotFunctions* dot_loops(Target)
