// The loops over sliced bits.
//
// A *line* holds one bit of each of kLineRows rows: that of row r is bit r % 64 of word r / 64.
// A bitwise operation on lines therefore serves all those rows at once. A number for each row is
// a few lines, its *planes*, the least significant first.
#pragma once

#include "targets.h"

namespace mathops {

constexpr Size kLineWords = 8, kLineRows = 64 * kLineWords;
constexpr Size kAddedAtOnce = 8;  // lines
constexpr Size kMostPlanes = 16;

// What `tally` found in a block of lines.
struct Tally {
    uint64_t reached[kLineWords];  // the rows whose sum is enough
    uint64_t planes[kMostPlanes][kLineWords];
    int plane_count;
};

struct BitFunctions {
    // In each word of 64 lines, exchange bit i of line j with bit j of line i.
    void (*transpose)(uint64_t* lines);
    // Add up the listed lines, and tell whether any row's sum is at least `enough`.
    // 0 <= enough <= count < 2^kMostPlanes, and `count` is a multiple of kAddedAtOnce.
    bool (*tally)(const uint64_t* lines, const uint16_t* listed, Size count, Size enough, Tally*);
};

// The position of the lowest set bit of x, which is not 0.
static inline int first_set_bit(uint64_t x) {
#if defined(__GNUC__)
    return __builtin_ctzll(x);
#else
    return x & 1 ? 0 : 1 + first_set_bit(x >> 1);
#endif
}

MATHOPS_LOOPS(BitFunctions, bit_loops)

}  // namespace mathops
