// Rounding to IEEE half precision, which C++17 has no type for.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

namespace mathops {

// The nearest float16, ties to even.
static inline double nearest_half(double x) {
    const double size = fabs(x);
    if (!(size < 65520)) return x * HUGE_VAL;
    // Adding 2^42 times the power of two below `size` leaves float16's 11 bits.
    double rounder = size > 0x1p-14 ? size : 0x1p-14;
    uint64_t bits;
    memcpy(&bits, &rounder, sizeof bits);
    bits = ((bits >> 52) + 42) << 52;
    memcpy(&rounder, &bits, sizeof bits);
    return copysign((size + rounder) - rounder, x);
}

static inline uint16_t half_bits(double x) {
    const double size = fabs(nearest_half(x));
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const uint16_t sign = uint16_t(bits >> 48) & 0x8000;
    if (!(size < HUGE_VAL)) return sign | (size == size ? 0x7c00 : 0x7e00);
    if (size < 0x1p-14) return sign | uint16_t(size * 0x1p24);
    memcpy(&bits, &size, sizeof bits);
    return sign | uint16_t((bits >> 42) - ((1023 - 15) << 10));
}

}  // namespace mathops
