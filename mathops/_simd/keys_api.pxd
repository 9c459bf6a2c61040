# Declarations of keys_api.h, which documents them.
from libc.stdint cimport int64_t, uint64_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/keys_api.h" namespace "mathops" nogil:
    struct Column:
        const char* data
        Py_ssize_t stride
        char kind
        int itemsize

    struct KeySurvey:
        uint64_t lowest, highest, bits_in_any, bits_in_all

    struct KeyRange:
        uint64_t lowest, last_slot
        int shift

    struct KeyFunctions:
        void (*encode)(const Column*, Py_ssize_t, Py_ssize_t, uint64_t*) noexcept nogil
        void (*encode_rows)(const Column*, const int64_t*, Py_ssize_t, Py_ssize_t,
                            uint64_t*) noexcept nogil
        void (*decode)(const Column*, const uint64_t*, Py_ssize_t, void*) noexcept nogil
        void (*survey)(const uint64_t*, Py_ssize_t, KeySurvey*) noexcept nogil
        void (*hash)(const uint64_t*, Py_ssize_t, uint64_t, uint64_t*) noexcept nogil
        cpp_bool (*to_slots)(uint64_t*, Py_ssize_t, KeyRange) noexcept nogil

    uint64_t mix_bits(uint64_t)
    int bit_length(uint64_t)

    const KeyFunctions* key_loops(Target)
