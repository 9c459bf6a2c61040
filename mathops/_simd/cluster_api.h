// The loops behind linkage and silhouettes.
#pragma once

#include "targets.h"

namespace mathops {

// Brute force holds the vectors in panels. Each line of a panel has one column of all its vectors.
constexpr Size kPanelBytes = 128;
constexpr Size kPanelQueries = 8;

// A query whose product with the vector in a lane of a panel is not positive.
struct PanelHit {
    int32_t query, lane;
    double product;
};

struct PanelHits {
    Size count;
    PanelHit hits[kPanelQueries * kPanelBytes / sizeof(float)];
};

// Pointers are to float in one table, and to double in the other.
struct TypedClusterFunctions {
    double (*smallest)(const void* values, Size count);      // ignores NaN
    double (*largest_size)(const void* values, Size count);  // NaN if any is
    // Add each value to its own total, and return the sum of the values.
    double (*add_and_sum)(const void* values, Size count, double* totals);
    // Find the first of panels [panel, stop) that has hits, or return `stop`. `queries` has
    // depth + 1 lines of kPanelQueries values, and each product starts from the last line.
    Size (*find_hits)(const void* panels, Size depth, Size panel, Size stop, const void* queries,
                      Size query_count, PanelHits*);
};

// For each of some rows, the longest edge that it still wants and the component that it is in.
struct EdgeEnds {
    const double* limits;
    const int64_t* components;
};

struct ClusterFunctions {
    TypedClusterFunctions narrow, wide;
    bool (*are_finite)(const double* values, Size count);
    void (*widen)(const float* values, Size count, double* out);
    // The squared distance of two points. Each is `depth` anchors and then `depth` offsets.
    double (*squared_distance)(const double* a, const double* b, const double* scales, Size depth);
    // List the edges from one row to `count` others that join two components, and that either
    // end wants. Return their number.
    Size (*select_edges)(const double* lengths, Size count, EdgeEnds row, EdgeEnds others,
                         int32_t* selected);
};

MATHOPS_LOOPS(ClusterFunctions, cluster_loops)

}  // namespace mathops
