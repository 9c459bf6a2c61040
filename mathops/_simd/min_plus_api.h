// Matrix products with min for the sum and + for the product, for the optimal leaf ordering.
// A minimum rounds nothing, so every target and every cut into blocks gives the same values.
#pragma once

#include "targets.h"

namespace mathops {

// A matrix, with its steps in values. Either may be negative.
struct Matrix {
    double* data;
    Size row_step, column_step;
};

// Each lowers out[i, j] to the least a[i, k] + b[k, j], for i < rows, j < columns and k < depth.
// The rows of `out` are contiguous. The two differ in what else must be.
struct MinPlusFunctions {
    // The rows of b.
    void (*along_rows)(Matrix out, Matrix a, Matrix b, Size rows, Size columns, Size depth);
    // The rows of a, and the columns of b.
    void (*along_depth)(Matrix out, Matrix a, Matrix b, Size rows, Size columns, Size depth);
};

MATHOPS_LOOPS(MinPlusFunctions, min_plus_loops)

}  // namespace mathops
