# Declarations of postings_api.h, which documents them.
from libc.stdint cimport int16_t, int32_t, uint16_t, uint32_t, uint64_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/postings_api.h" namespace "mathops" nogil:
    struct Posting:
        int16_t value
        uint16_t tail

    enum:
        kMostTested

    struct PostingFunctions:
        void (*start)(const int32_t*, const Posting*, Py_ssize_t, float, uint32_t,
                      uint32_t*) noexcept nogil
        void (*add)(const int32_t*, const Posting*, Py_ssize_t, float, uint32_t, uint32_t,
                    uint32_t*) noexcept nogil
        uint64_t (*test)(const int32_t*, Py_ssize_t, uint32_t, const uint32_t*) noexcept nogil

    const PostingFunctions* posting_loops(Target)
