// The loops behind histograms, kernel sums and farthest points.
#pragma once

#include "targets.h"

namespace mathops {

// The bucket of a float64 is its bits >> shift, less `first`, and kept between 0 and `last`.
struct Buckets {
    int64_t first, last;
    int shift;
};

// The term of a distance d, with t = d * rate: 2^(shift - t^2), 2^(shift - t), or t itself.
enum TermShape { GAUSSIAN_TERM, EXPONENTIAL_TERM, LINEAR_TERM };

struct Term {
    TermShape shape;
    double rate;
    int shift;  // a term that is below the normal numbers even so may become 0
};

struct StatisticsFunctions {
    void (*find_buckets)(const double* values, Size count, Buckets, int64_t* buckets);
    // A term has the same bits wherever it stands. `terms` may be `distances`.
    void (*find_terms)(const double* distances, Size count, Term, double* terms);
    // These are only as precise as a float32, but have the range of a float64.
    void (*find_narrow_terms)(const float* distances, Size count, Term, double* terms);
    double (*weighted_sum)(const double* terms, const double* weights, Size count);
    void (*add_multiple)(const double* terms, double weight, Size count, double* totals);
    // Find the largest of some distances, which are neither NaN nor negative; of equals, that of
    // the lowest row.
    Size (*find_farthest)(const double* distances, const int32_t* rows, Size count);
};

MATHOPS_LOOPS(StatisticsFunctions, statistics_loops)

}  // namespace mathops
