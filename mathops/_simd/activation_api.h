// The loops of relu and softmax. Every void pointer is to values of one Real type.
//
// Softmax is exp(x - shift) * factor, and its logarithm is (x - shift) - factor.
// The shift is the largest value, but at least the lowest finite number, so that
// a row of -inf has a sum of 0. NaN and +inf make the sum NaN.
#pragma once

#include "targets.h"

namespace mathops {

struct ActivationFunctions {
    // slope * x below zero, and min(x, ceiling) elsewhere. A slope of 0 turns -inf into 0.
    void (*rectify)(const void* x, Size count, double slope, double ceiling, void* out);

    // Softmax of each row of at most `longest` entries. `indptr` indexes `x` and `out`.
    // A row's result does not depend on the rows around it.
    void (*softmax_rows)(const void* x, const int64_t* indptr, Size row_count, Size longest,
                         bool is_log, void* out);

    // The steps of a softmax in parts. First find each part's shift and sum of powers.
    void (*summarise)(const void* x, Size count, void* shift, void* sum);
    // Then merge the parts, which lie `stride` apart, of `count` adjacent softmaxes.
    // The first part's shift and sum are replaced by the overall shift and the factor.
    void (*merge)(void* shifts, void* sums, Size parts, Size stride, Size count, bool is_log);
    // Then apply those.
    void (*normalise)(const void* x, Size count, const void* shift, const void* factor,
                      bool is_log, void* out);

    // Whether every value is -inf or so near 0 that a softmax needs no shift.
    bool (*is_moderate)(const void* x, Size count);
    // `merge` without shifts. The first part's sum is replaced by the divisor.
    void (*add_parts)(void* sums, Size parts, Size stride, Size count);

    // For x that is moderate, negative or NaN. `out` may be `x`.
    void (*exponentiate)(const void* x, Size count, void* out);
};

MATHOPS_LOOPS(ActivationFunctions, activation_loops)  // three tables, by Real

}  // namespace mathops
