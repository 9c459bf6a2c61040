# Declarations of close_api.h, which documents them.
from libc.stdint cimport uint8_t
from libcpp cimport bool as cpp_bool

from mathops._simd.convert_api cimport Lane
from mathops._simd.targets cimport Target


cdef extern from "_simd/close_api.h" namespace "mathops" nogil:
    const Py_ssize_t kConstantLength

    enum Role:
        ROLE_A, ROLE_B, ROLE_RTOL, ROLE_ATOL, ROLE_A_IMAG, ROLE_B_IMAG, ROLE_COUNT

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
        Py_ssize_t (*compare)(
            const CloseRule*, const Operand*, Py_ssize_t, uint8_t*, Miss*
        ) noexcept nogil

    const CloseFunctions* close_loops(Target)
