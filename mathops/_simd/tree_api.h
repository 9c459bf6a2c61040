// The loops behind the k-d tree of mathops/_pairs/tree.
//
// The tree's points are finite floats or doubles, stored by column. A *rough sum* measures the
// gap from a query to a point or a box: a sum of squares, a sum of sizes, or the largest size.
// It is computed in double, and starts from kRoughFloor.
#pragma once

#include "targets.h"

namespace mathops {

constexpr Size kPacketSize = 16;      // queries that share a walk
constexpr Size kMostTreeColumns = 64;
constexpr Size kTreePadding = 16;     // items past a column or a list that a loop may touch
constexpr Size kEachLane = -1;        // in place of a lane: pair lane i with the i-th position
constexpr Size kMarkBits = 16;
constexpr Size kSlotGroup = 4;        // the slots of a shortlist come in multiples of this
constexpr double kRoughFloor = 0x1p-1000;  // keeps sums normal, and so fast

enum RoughNorm { SUM_OF_SQUARES, SUM_OF_SIZES, LARGEST_SIZE };
enum RoughGap { PLAIN_GAP, SCALED_GAP, PERIODIC_GAP };  // a periodic gap is scaled too

struct Space {
    const void* points;  // column c of position i is at c * stride + i
    Size stride, width;
    const double* scale;     // multiplies each column's gap
    const double* half_box;  // half of each period, or infinity; coordinates lie within it
};

// One number for each query of a packet.
struct alignas(64) Lanes { double of[kPacketSize]; };

// A lane may have the rows that are in the mask and whose label is not its own.
struct Filter {
    const int32_t* rows;    // by position
    const uint8_t* mask;    // by row; if null, all are in it
    const int64_t* labels;  // by row; may be null
    int64_t lane_labels[kPacketSize];
};

// A lane is *open* for a box or point whose rough sum is at most its limit. Lanes from `count`
// on have a negative limit.
struct Packet {
    Lanes limits;
    Size count;
    const Filter* filter;  // of what `offer` enters; may be null
    Lanes coordinates[kMostTreeColumns];
};

// Two sibling nodes. Bit i of a mask says that lane i is open.
struct Fork {
    uint16_t near_lanes, far_lanes;
    int near;  // 0 or 1: the one that is nearer for most lanes
};

struct Span { int32_t start, stop; };

// The smallest rough sums that each lane has met, ascending. A key is a sum whose lowest bits
// are replaced by the point's position, so that sorting moves both. An empty slot is infinite.
struct Shortlist {
    Lanes* keys;
    Size slots, wanted;
    uint64_t position_mask;
    // A lane's limit falls to its wanted-th sum, taken as a length, times `ratio` plus `pad`,
    // but not below `lowest_limit`.
    double ratio, pad, lowest_limit;
};

// A p-norm with p = 1, 2 or infinity, for `score`. The pointers are to the points' type.
struct NormFormula {
    const void* weights;
    const void* half_box;
    bool takes_root;
    double lowest_sum;  // smaller ones may have lost digits to underflow
};

struct WalkFunctions {
    // `boxes` holds the low and the high end of each column, for one sibling and then the other.
    // `bounds` gets the rough sums to both.
    Fork (*fork)(const Space*, const Packet*, const double* boxes, Lanes* bounds);
    unsigned (*open_lanes)(const Packet*, const Lanes* bounds);
    // Enter points in the shortlists of at least the given lanes, and lower their limits.
    void (*offer)(const Space*, Packet*, unsigned lanes, Span, const Shortlist*);
    // List the positions for which one lane is open, and return their number. `is_sure` is
    // true only if all their rough sums are at most `sure`.
    Size (*scan)(const Space*, const Packet*, Size lane, const Span*, Size span_count, double sure,
                 int32_t* positions, bool* is_sure);
    // The same for the points within `limit` of a box.
    Size (*scan_box)(const Space*, const double* box, double limit, const Span*, Size span_count,
                     int32_t* positions);
    // Copy the points at some positions into columns that are `stride` apart.
    void (*copy_points)(const Space*, const int32_t* positions, Size count, void* to, Size stride);
    // The distances from one lane or kEachLane, with the bits that distance/tile.hpp gives them.
    // Where a sum is out of the safe range the distance is NaN, and the result is false.
    bool (*score)(const Space*, const NormFormula*, const Packet*, Size lane,
                  const int32_t* positions, Size count, double* distances);
    // Those of the distances to whole spans that are at most `reach`, and perhaps a few more.
    // Return their number, or -1 if a sum is out of the safe range.
    Size (*score_spans)(const Space*, const NormFormula*, const Packet*, Size lane, const Span*,
                        Size span_count, double reach, double* distances);
    // As `score`, for the angles between unit vectors of three doubles, which are never in doubt.
    void (*score_arcs)(const Space*, const Packet*, Size lane, const int32_t* positions,
                       Size count, double* distances);
    // For each of `count` distinct numbers, how many are smaller. It takes count^2 steps.
    void (*rank)(const int32_t* numbers, Size count, int32_t* ranks);
};

struct BuildFunctions {
    void (*extent)(const void* values, Size count, double* low_and_high);
    // Set a bit for each value below the pivot, kMarkBits in a word, and return their number.
    Size (*mark)(const void* values, Size count, double pivot, uint16_t* marks);
    // Move the marked values to the front, keeping the order within both parts. `spare` has room
    // for the others and the padding.
    void (*separate)(void* values, Size count, const uint16_t* marks, void* spare);
    void (*separate_rows)(void* rows, Size count, const uint16_t* marks, void* spare);  // int32
};

// Count the bits set in a 16-bit mask.
static inline int count_bits(unsigned bits) {
#if defined(__POPCNT__) || (defined(__GNUC__) && defined(__aarch64__))
    return __builtin_popcount(bits);
#else
    bits -= bits >> 1 & 0x5555;
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
    bits = (bits + (bits >> 4)) & 0x0f0f;
    return (bits + (bits >> 8)) & 0x1f;
#endif
}

// The first index is FLOAT32 or FLOAT64.
struct TreeWalkTable { WalkFunctions by[2][3][3]; };  // then the RoughNorm and the RoughGap
struct TreeBuildTable { BuildFunctions by[2]; };

MATHOPS_LOOPS(TreeWalkTable, tree_walk_loops)
MATHOPS_LOOPS(TreeBuildTable, tree_build_loops)

}  // namespace mathops
