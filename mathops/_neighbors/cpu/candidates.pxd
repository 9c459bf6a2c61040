# A candidate for a query's nearest, in 16 bytes: a search of a set against itself keeps every
# query's at once. Its bounds are order keys, and equal once it is scored.
from libc.stdint cimport INT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef enum:
    WIDTH_BITS = 23  # the exponent of a float32, and the first 15 bits of its fraction
    DROPPED_BITS = 8


cdef struct Candidate:
    int64_t lower
    uint64_t row_and_width  # the upper bound is at most that far above the lower


cdef inline Candidate candidate_of(int64_t lower, int64_t upper, int64_t row) noexcept nogil:
    cdef float width = <uint64_t>upper - <uint64_t>lower
    cdef uint32_t bits
    memcpy(&bits, &width, sizeof(float))
    # One step up covers the conversion and the bits that are dropped.
    return Candidate(lower, <uint64_t>row << WIDTH_BITS | (bits >> DROPPED_BITS) + (bits > 0))


cdef inline int64_t row_of(const Candidate& candidate) noexcept nogil:
    return candidate.row_and_width >> WIDTH_BITS


cdef inline uint32_t _width_bits(const Candidate& candidate) noexcept nogil:
    return candidate.row_and_width & ((1 << WIDTH_BITS) - 1)


cdef inline bint is_scored(const Candidate& candidate) noexcept nogil:
    return _width_bits(candidate) == 0


cdef inline int64_t upper_of(const Candidate& candidate) noexcept nogil:
    cdef uint32_t bits = _width_bits(candidate) << DROPPED_BITS
    cdef float width
    memcpy(&width, &bits, sizeof(float))
    if not width < 2.0**63:
        return INT64_MAX
    return candidate.lower + min(<int64_t>width, INT64_MAX - max(candidate.lower, 0))


cdef inline bint comes_before(const Candidate& first, const Candidate& second) noexcept nogil:
    """Compare two that are scored."""
    return (first.lower < second.lower) | (
        (first.lower == second.lower) & (first.row_and_width < second.row_and_width)
    )
