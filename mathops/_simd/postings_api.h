// The loops along a posting list: `count` distinct rows, each with a sum in `sums`.
#pragma once

#include "targets.h"

namespace mathops {

// One entry of a sparse row of length 1, in fixed point.
struct Posting {
    int16_t value;
    uint16_t tail;
};

constexpr Size kMostTested = 64;

struct PostingFunctions {
    // Set each row's sum to `zero` plus its value times `factor`, within 1.5.
    void (*start)(const int32_t* rows, const Posting*, Size count, float factor, uint32_t zero,
                  uint32_t* sums);
    // The same, but a sum of at least `base` takes the place of `zero`.
    void (*add)(const int32_t* rows, const Posting*, Size count, float factor, uint32_t zero,
                uint32_t base, uint32_t* sums);
    // A bit for each of up to kMostTested rows, set if its sum is at least `enough`.
    uint64_t (*test)(const int32_t* rows, Size count, uint32_t enough, const uint32_t* sums);
};

MATHOPS_LOOPS(PostingFunctions, posting_loops)

}  // namespace mathops
