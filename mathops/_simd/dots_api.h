// Dot products of chosen rows, for a product at the entries of a mask.
#pragma once

#include "targets.h"

namespace mathops {

// Some rows of a matrix whose rows are contiguous. The stride is in bytes.
struct ChosenRows {
    const char* data;
    Size stride;
    const int64_t* numbers;
};

struct DotFunctions {
    // out[i] is the product of the i-th row of each. It has the same bits if they are swapped.
    void (*dot_rows)(ChosenRows, ChosenRows, Size width, Size count, void* out);
};

MATHOPS_LOOPS(DotFunctions, dot_loops)  // three tables, by Real

}  // namespace mathops
