# Declarations of simd/close_api.h, which documents them.
from libc.stdint cimport uint8_t
from libcpp cimport bool as cpp_bool


cdef extern from "simd/api.h" namespace "mathops" nogil:
    const Py_ssize_t kConstantLength

    enum Role:
        ROLE_A, ROLE_B, ROLE_RTOL, ROLE_ATOL, ROLE_A_IMAG, ROLE_B_IMAG, ROLE_COUNT

    enum Lane:
        LANE_FLOAT, LANE_DOUBLE, LANE_LONG_DOUBLE, LANE_INTEGER

    struct Tile:
        const char* data
        Py_ssize_t rows, columns, row_stride, column_stride
        char kind
        int itemsize
        cpp_bool is_swapped

    struct Operand:
        const void* values
        cpp_bool is_constant

    struct Precision:
        double smallest_normal, rounder

    struct CloseRule:
        Lane lane
        cpp_bool equal_nan, is_complex, a_is_signed, b_is_signed, rounds
        Precision gap, size, product, bound

    struct Miss:
        Py_ssize_t at
        double absolute, relative, excess

    struct CloseFunctions:
        void (*gather)(const Tile*, Lane, void*) noexcept nogil
        Py_ssize_t (*compare)(
            const CloseRule*, const Operand*, Py_ssize_t, uint8_t*, Miss*
        ) noexcept nogil
