// The loops behind allclose, isclose and mismatch.
#pragma once

#include "convert_api.h"

namespace mathops {

// What a comparison reads. A complex operand arrives as two real ones.
enum Role { ROLE_A, ROLE_B, ROLE_RTOL, ROLE_ATOL, ROLE_A_IMAG, ROLE_B_IMAG, ROLE_COUNT };

// A constant operand is repeated this often, which fills a vector of any target.
constexpr Size kConstantLength = 16;

struct Operand {
    const void* values;
    bool is_constant;
};

// Rounds a double as a narrower type would, but never overflows.
struct Precision {
    double smallest_normal;
    double rounder;  // 1.5 * 2^(fraction bits to drop), or 0 to drop none
};

struct CloseRule {
    Lane lane;  // of a and b; with LANE_INTEGER the tolerances are doubles
    bool equal_nan, is_complex, a_is_signed, b_is_signed;
    // With mixed types or float16, NumPy gives each step of the rule a type of its own.
    // Then the lane is LANE_DOUBLE, and each step is rounded as stated here.
    bool rounds;
    Precision gap, size, product, bound;  // |a - b|, |b|, rtol |b|, atol + rtol |b|
};

// An entry that is not close.
struct Miss {
    Size at;
    double absolute, relative, excess;  // |a - b|, that over |b|, and that minus the bound
};

struct CloseFunctions {
    // Count the entries that are not close. `operands` is indexed by Role. `close` gets a 0 or 1
    // for each entry and `misses` an item for each one counted; either may be null.
    Size (*compare)(const CloseRule*, const Operand* operands, Size count, uint8_t* close,
                    Miss* misses);
};

MATHOPS_LOOPS(CloseFunctions, close_loops)

}  // namespace mathops
