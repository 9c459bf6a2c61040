// The core for packed bits. It is a file of its own because some AVX-512 CPUs
// count bits in one instruction, and nothing else need be compiled again for them.
#include "tile.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using Words = Vec<uint64_t>;

MATHOPS_INLINE Words count_bits(Words x) {
#if MATHOPS_AVX512 && defined(__AVX512VPOPCNTDQ__)
    return Words(_mm512_popcnt_epi64(__m512i(x)));
#elif MATHOPS_NEON
    return Words(vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vcntq_u8(uint8x16_t(x))))));
#else
    constexpr uint64_t nibbles = 0x0f0f0f0f0f0f0f0f;
#  if MATHOPS_AVX512 || MATHOPS_AVX2
    const __m128i counts = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
    const Words low = x & nibbles, high = (x >> 4) & nibbles;
#    if MATHOPS_AVX512
    const __m512i table = _mm512_broadcast_i32x4(counts);
    const __m512i bytes =
        _mm512_shuffle_epi8(table, __m512i(low)) + _mm512_shuffle_epi8(table, __m512i(high));
    return Words(_mm512_sad_epu8(bytes, __m512i{}));
#    else
    const __m256i table = _mm256_broadcastsi128_si256(counts);
    const __m256i bytes =
        _mm256_shuffle_epi8(table, __m256i(low)) + _mm256_shuffle_epi8(table, __m256i(high));
    return Words(_mm256_sad_epu8(bytes, __m256i{}));
#    endif
#  else
    x -= (x >> 1) & 0x5555555555555555;
    x = (x & 0x3333333333333333) + ((x >> 2) & 0x3333333333333333);
    x = (x + (x >> 4)) & nibbles;
    x += x >> 8;
    x += x >> 16;
    return (x + (x >> 32)) & 0x7f;
#  endif
#endif
}

// The words travel as float64, which packing only moves. The accumulator holds an integer.
struct CommonBits : CoreBase<double, 1, kHeavy> {
    using CoreBase::CoreBase;
    static constexpr int kTileRows = kRegisters / 4, kTileVectors = kRegisters / 16;

    MATHOPS_INLINE void step(Totals& sums, V a, V b, const Column<V>&) const {
        const Words common = bit_cast<Words>(a) & bit_cast<Words>(b);
        sums[0] = bit_cast<V>(bit_cast<Words>(sums[0]) + count_bits(common));
    }
    static MATHOPS_INLINE V close(V count) {
        const V offset = splat<V>(0x1p52);
        return bit_cast<V>(bit_cast<Words>(count) | bit_cast<Words>(offset)) - offset;
    }
};

}  // namespace

const CoreEntry* common_bits_core() {
    static constexpr CoreEntry entry = {core_kernel<CommonBits>(), nullptr, 0.01};
    return &entry;
}

}  // namespace mathops::MATHOPS_TARGET
