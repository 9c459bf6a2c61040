# Declarations of min_plus_api.h, which documents them.
from mathops._simd.targets cimport Target


cdef extern from "_simd/min_plus_api.h" namespace "mathops" nogil:
    struct Strided:
        double* data
        Py_ssize_t row_step, column_step

    struct MinPlusFunctions:
        void (*along_rows)(Strided, Strided, Strided, Py_ssize_t, Py_ssize_t,
                           Py_ssize_t) noexcept nogil
        void (*along_depth)(Strided, Strided, Strided, Py_ssize_t, Py_ssize_t,
                            Py_ssize_t) noexcept nogil

    const MinPlusFunctions* min_plus_loops(Target)
