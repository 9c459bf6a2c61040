// The loops behind histograms.
#pragma once

#include "targets.h"

namespace mathops {

// The cell of a float64 is its bits >> shift, less `first`, and kept between 0 and `last`.
struct Cells {
    int64_t first, last;
    int shift;
};

struct StatisticsFunctions {
    void (*find_cells)(const double* values, Size count, Cells, int64_t* cells);
};

MATHOPS_LOOPS(StatisticsFunctions, statistics_loops)

}  // namespace mathops
