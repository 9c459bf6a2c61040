// Reading an array of any real type and layout.
#pragma once

#include "targets.h"

namespace mathops {

// The types that a tile can be read as. LANE_INTEGER holds int64 and uint64 alike.
enum Lane { LANE_FLOAT, LANE_DOUBLE, LANE_LONG_DOUBLE, LANE_INTEGER };

// A rectangle of a NumPy array of real numbers, at any alignment. Strides are in bytes.
struct Tile {
    const char* data;
    Size rows, columns, row_stride, column_stride;
    char kind;  // NumPy's letter: b, i, u or f
    int itemsize;
    bool is_swapped;
};

struct ConvertFunctions {
    // Convert a tile, row after row, into `out`.
    void (*convert)(const Tile*, Lane, void* out);
};

MATHOPS_LOOPS(ConvertFunctions, convert_loops)

}  // namespace mathops
