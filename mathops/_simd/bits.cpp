// Slices bits, and adds the slices up with carry-save adders.
#include "bits_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using Words = Vec<uint64_t>;
constexpr Size kStep = kLanes<Words>;

MATHOPS_INLINE Words majority(Words a, Words b, Words c) {
#if MATHOPS_AVX512
    return Words(_mm512_ternarylogic_epi64(__m512i(a), __m512i(b), __m512i(c), 0xe8));
#else
    return (a & b) | ((a ^ b) & c);
#endif
}

// Add two bits to `plane`, and return the carry.
MATHOPS_INLINE Words add_two(Words& plane, Words a, Words b) {
    const Words carry = majority(a, b, plane);
    plane = (a ^ b) ^ plane;
    return carry;
}

void transpose_lines(uint64_t* lines) {
    // Exchange the two off-diagonal quarters of the square, then those of each quarter, and so on.
    uint64_t low_halves = 0xffffffff;
    for (int half = 32; half > 0; half /= 2, low_halves ^= low_halves << half) {
        for (int line = 0; line < 64; line = (line + half + 1) & ~half) {
            uint64_t* const upper = lines + line * kLineWords;
            uint64_t* const lower = upper + half * kLineWords;
            for (Size at = 0; at < kLineWords; at += kStep) {
                const Words a = load(upper + at), b = load(lower + at);
                const Words differences = ((a >> half) ^ b) & low_halves;
                store(upper + at, a ^ (differences << half));
                store(lower + at, b ^ differences);
            }
        }
    }
}

template <int Planes>
bool tally_in(const uint64_t* lines, const uint16_t* listed, Size count, Size enough, Tally* out) {
    unsigned found = 0;
    for (Size at = 0; at < kLineWords; at += kStep) {
        Words planes[Planes] = {};
        for (const uint16_t* next = listed; next < listed + count; next += kAddedAtOnce) {
            auto add_four = [&](const uint16_t* four) MATHOPS_INLINE_LAMBDA {
                auto line = [&](int i) { return load(lines + four[i] * kLineWords + at); };
                const Words first = add_two(planes[0], line(0), line(1));
                return add_two(planes[1], first, add_two(planes[0], line(2), line(3)));
            };
            const Words first = add_four(next);
            Words carry = add_two(planes[2], first, add_four(next + 4));
            MATHOPS_UNROLL
            for (int i = 3; i < Planes; ++i) carry = add_two(planes[i], carry, Words{});
        }
        Words reached = ~Words{};  // the carry of sum + ~enough + 1
        MATHOPS_UNROLL
        for (int i = 0; i < Planes; ++i) {
            reached = majority(planes[i], splat<Words>(uint64_t(enough >> i & 1) - 1), reached);
            store(out->planes[i] + at, planes[i]);
        }
        store(out->reached + at, reached);
        found |= lane_bits(reached != 0);
    }
    out->plane_count = Planes;
    return found != 0;
}

bool tally(const uint64_t* lines, const uint16_t* listed, Size count, Size enough, Tally* out) {
    if (count < 1 << 7) return tally_in<7>(lines, listed, count, enough, out);
    if (count < 1 << 11) return tally_in<11>(lines, listed, count, enough, out);
    return tally_in<kMostPlanes>(lines, listed, count, enough, out);
}

}  // namespace

const BitFunctions* bit_loops() {
    static constexpr BitFunctions loops = {transpose_lines, tally};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
