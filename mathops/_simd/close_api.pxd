# Declarations of _simd/close_api.h, which documents them.
from libc.stdint cimport uint8_t
from libcpp cimport bool as cpp_bool

from mathops._simd.convert_api cimport Lane


cdef extern from "_simd/api.h" namespace "mathops" nogil:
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

    ctypedef Py_ssize_t (*CompareFunction)(
        const CloseRule*, const Operand*, Py_ssize_t, uint8_t*, Miss*
    ) noexcept nogil
