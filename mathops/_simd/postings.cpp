// Adds along posting lists. Only AVX-512 can scatter, so the other targets take a row at a time.
#include "postings_api.h"
#include "prefetch.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

constexpr Size kStep = 16;     // entries in a cache line
constexpr Size kAhead = 1024;  // bytes; the hardware is slow to pick up a list, and stops at pages

#if MATHOPS_AVX512
MATHOPS_INLINE __mmask16 lanes_left(Size count) {
    return count < kStep ? (1u << count) - 1 : 0xffff;
}
#endif

template <bool Continues>
MATHOPS_INLINE void accumulate(const int32_t* rows, const Posting* postings, Size count,
                               float factor, uint32_t zero, uint32_t base, uint32_t* sums) {
    for (Size at = 0; at < count; at += kStep) {
        prefetch(uintptr_t(rows + at) + kAhead);
        prefetch(uintptr_t(postings + at) + kAhead);
#if MATHOPS_AVX512
        const __mmask16 lanes = lanes_left(count - at);
        const __m512i places = _mm512_maskz_loadu_epi32(lanes, rows + at);
        const I32 values = I32(U32(_mm512_maskz_loadu_epi32(lanes, postings + at)) << 16) >> 16;
        const U32 terms = U32(_mm512_cvttps_epi32(_mm512_cvtepi32_ps(__m512i(values)) * factor));
        U32 totals = splat<U32>(zero);
        if constexpr (Continues) {
            const U32 old = U32(_mm512_mask_i32gather_epi32(__m512i{}, lanes, places, sums, 4));
            totals = old < base ? totals : old;
        }
        _mm512_mask_i32scatter_epi32(sums, lanes, places, __m512i(totals + terms), 4);
#else
        const int64_t whole_factor = int64_t(factor * 0x1p16f);  // saves two conversions an entry
        for (Size k = at, stop = minimum(at + kStep, count); k < stop; ++k) {
            const uint32_t old = Continues ? sums[rows[k]] : zero;
            const uint32_t term = uint32_t(postings[k].value * whole_factor >> 16);
            sums[rows[k]] = (old < base ? zero : old) + term;
        }
#endif
    }
}

void start(const int32_t* rows, const Posting* postings, Size count, float factor, uint32_t zero,
           uint32_t* sums) {
    accumulate<false>(rows, postings, count, factor, zero, 0, sums);
}

void add(const int32_t* rows, const Posting* postings, Size count, float factor, uint32_t zero,
         uint32_t base, uint32_t* sums) {
    accumulate<true>(rows, postings, count, factor, zero, base, sums);
}

uint64_t test(const int32_t* rows, Size count, uint32_t enough, const uint32_t* sums) {
    uint64_t passed = 0;
#if MATHOPS_AVX512
    for (Size at = 0; at < count; at += kStep) {
        const __mmask16 lanes = lanes_left(count - at);
        const __m512i places = _mm512_maskz_loadu_epi32(lanes, rows + at);
        const __m512i totals = _mm512_mask_i32gather_epi32(__m512i{}, lanes, places, sums, 4);
        const __m512i least = __m512i(splat<U32>(enough));
        passed |= uint64_t(_mm512_mask_cmpge_epu32_mask(lanes, totals, least)) << at;
    }
#else
    for (Size at = count - 1; at >= 0; --at) passed = 2 * passed + (sums[rows[at]] >= enough);
#endif
    return passed;
}

}  // namespace

const PostingFunctions* posting_loops() {
    static constexpr PostingFunctions loops = {start, add, test};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
