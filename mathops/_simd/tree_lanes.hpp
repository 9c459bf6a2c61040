// What both halves of the tree's loops need beyond vector.hpp.
#pragma once

#include "tree_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

// Bits 0 to count - 1 of a 16-bit mask, for any count >= 0.
MATHOPS_INLINE unsigned first_bits(Size count) { return (1u << minimum<Size>(count, 16)) - 1; }

}  // namespace mathops::MATHOPS_TARGET
