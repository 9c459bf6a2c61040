# Declarations of min_plus_api.h, which documents them.
from mathops._simd.targets cimport Target


cdef extern from "_simd/min_plus_api.h" namespace "mathops" nogil:
    struct Matrix:
        double* data
        Py_ssize_t row_step, column_step

    struct MinPlusFunctions:
        void (*along_rows)(Matrix, Matrix, Matrix, Py_ssize_t, Py_ssize_t,
                           Py_ssize_t) noexcept nogil
        void (*along_depth)(Matrix, Matrix, Matrix, Py_ssize_t, Py_ssize_t,
                            Py_ssize_t) noexcept nogil

    const MinPlusFunctions* min_plus_loops(Target)
