// What both halves of the tree's loops need beyond vector.hpp.
#pragma once

#include "tree_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

// Bits 0 to count - 1 of a 16-bit mask, for any count >= 0.
MATHOPS_INLINE unsigned first_bits(Size count) { return (1u << minimum<Size>(count, 16)) - 1; }

#if MATHOPS_AVX512
#  define MATHOPS_COMPRESS 1
// Move the lanes whose bits are set to the front, in order. The other lanes are left undefined.
template <class V> MATHOPS_INLINE V compress(unsigned bits, V all) {
    if constexpr (kIsNarrow<V>) return V(_mm512_maskz_compress_epi32(bits, __m512i(all)));
    else return V(_mm512_maskz_compress_epi64(bits, __m512i(all)));
}
#elif MATHOPS_AVX2
#  define MATHOPS_COMPRESS 1
// For each set of lanes, the numbers of their 32-bit words.
template <int Count> struct WordOrders {
    uint8_t of[1 << Count][8] = {};

    constexpr WordOrders() {
        for (int bits = 0; bits < 1 << Count; ++bits) {
            for (int word = 0, size = 0; word < 8; ++word) {
                if (bits >> word * Count / 8 & 1) of[bits][size++] = word;
            }
        }
    }
};

template <class V> MATHOPS_INLINE V compress(unsigned bits, V all) {
    static constexpr WordOrders<kLanes<V>> orders;
    const auto* order = reinterpret_cast<const __m128i*>(orders.of[bits & first_bits(kLanes<V>)]);
    const __m256i words = _mm256_cvtepu8_epi32(_mm_loadl_epi64(order));
    return V(_mm256_permutevar8x32_epi32(__m256i(all), words));
}
#endif

}  // namespace mathops::MATHOPS_TARGET
