// What both halves of the tree's loops need beyond vector.hpp.
#pragma once

#include "tree_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

// Bits 0 to count - 1 of a 16-bit mask, for any count >= 0.
MATHOPS_INLINE unsigned first_bits(Size count) { return (1u << minimum<Size>(count, 16)) - 1; }

// Of a 16-bit mask.
MATHOPS_INLINE int count_bits(unsigned bits) {
#if defined(__POPCNT__) || MATHOPS_NEON
    return __builtin_popcount(bits);
#else
    bits -= bits >> 1 & 0x5555;
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
    bits = (bits + (bits >> 4)) & 0x0f0f;
    return (bits + (bits >> 8)) & 0x1f;
#endif
}

}  // namespace mathops::MATHOPS_TARGET
