# Declarations of bits_api.h, which documents them.
from libc.stdint cimport uint16_t, uint64_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/bits_api.h" namespace "mathops" nogil:
    enum:
        kLineWords, kLineRows, kAddedAtOnce, kMostPlanes

    struct Tally:
        uint64_t reached[kLineWords]
        uint64_t planes[kMostPlanes][kLineWords]
        int plane_count

    struct BitFunctions:
        void (*transpose)(uint64_t*) noexcept nogil
        cpp_bool (*tally)(const uint64_t*, const uint16_t*, Py_ssize_t, Py_ssize_t,
                          Tally*) noexcept nogil

    int first_set_bit(uint64_t)

    const BitFunctions* bit_loops(Target)
