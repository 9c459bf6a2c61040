# Declarations of convert_api.h, which documents them.
cimport numpy as cnp
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/convert_api.h" namespace "mathops" nogil:
    enum Lane:
        LANE_FLOAT, LANE_DOUBLE, LANE_LONG_DOUBLE, LANE_INTEGER

    struct Tile:
        const char* data
        Py_ssize_t rows, columns, row_stride, column_stride
        char kind
        int itemsize
        cpp_bool is_swapped

    struct ConvertFunctions:
        void (*convert)(const Tile*, Lane, void*) noexcept nogil

    const ConvertFunctions* convert_loops(Target)


cdef inline Tile tile_of(cnp.ndarray matrix) noexcept:
    """View a whole matrix. The caller keeps it alive."""
    return Tile(
        matrix.data, matrix.shape[0], matrix.shape[1], matrix.strides[0], matrix.strides[1],
        matrix.descr.kind, matrix.descr.itemsize, cnp.PyArray_ISBYTESWAPPED(matrix),
    )


cdef inline Lane lane_of(cnp.dtype dtype) noexcept:
    """Name the lane for float32, float64 or longdouble."""
    if dtype.type_num == cnp.NPY_FLOAT:
        return LANE_FLOAT
    return LANE_DOUBLE if dtype.type_num == cnp.NPY_DOUBLE else LANE_LONG_DOUBLE
