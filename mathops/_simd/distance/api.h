// The contract between the distance engine (Cython) and its vector loops.
//
// A distance is computed in three steps. A *core* reduces the columns of a pair
// of rows to one sum or a few. A *form* turns those into the sums that
// define the metric, and says where it has lost too many digits. A *value*
// turns these into the distance, and says where they overflowed or underflowed.
// A doubtful pair is computed again, alone, by `exact`. A *preparation* rewrites
// each row beforehand, or gives a statistic of it. registry.cpp names them all.
//
// Pointers are to the arithmetic type. Strides and sizes count elements. Every
// function gives the same bits for (a, b) and (b, a), wherever in a block the
// pair lies.
#pragma once

#include "../targets.h"

namespace mathops {

constexpr Size kStripRows = 8;       // rows of A that `stage` and `strip` take at once
constexpr Size kSlabDepth = 1024;    // the most columns that they take at once
constexpr Size kStagedStride = 1040; // not a power of two, so rows use different cache sets
// Rows this narrow would leave most lanes of the row loop idle, and give a tile no time to wait.
constexpr Size kNarrowDepth = 8;

struct DistanceParams {
    double p;                   // the power in the p-norm cores
    double root;                // 1 for none
    double inverse_root[2];     // 1 / root, as a sum of two doubles
    double divisor;
    double result_scale;        // undoes a scaling of the rows; not for `exact`
    double total;               // the weight of all columns
    double guard, floor;
    double underflow_margin;    // sums below this many smallest normals are doubtful
    bool checks_range;          // false where a sum can neither overflow nor underflow
    double epsilon;             // added to each a - b; not for `strip`
    double unit_weight;         // 1, the weight where there are none; see Columns::weight
    int formula;                // which boolean metric; see FinishEntry
    const void* matrix;         // M, scaled to a unit diagonal
    const void* matrix_scale;   // the factors that this moves to the columns
    Size matrix_size;
    const void* centre;         // optional: subtracted from each row as it is packed
    const void* column_scale;   // optional: multiplies each row as it is packed
};

// What differs from column to column. Each pointer may be null.
struct ColumnData {
    const void* weights;
    const void* half_box;  // half of each period; the rows lie in [-half_box, half_box]
    const int64_t* index;  // which row and column of `matrix` each column is
    const void* scales = nullptr;  // for the core "gower": 1 / range, or -1 to count a change
};

// `count` rows, or one statistic for each. A stride of 0 repeats the first.
struct Strided {
    const void* data;
    Size stride;
};

// Sum i of pair (r, c) is at data[i * plane + r * stride + c].
struct SumsView {
    void* data;
    Size stride, plane;
};

// Memory that the engine will need soon. Unlike the rest, it is counted in bytes. It is only a
// hint, and need not be valid.
struct Patch {
    uintptr_t address;
    Size rows, row_bytes, stride;
    Size done;  // of the first row
};

// The patches that `strip` asks for while it computes, the most urgent first.
enum Upcoming { UPCOMING_RESULTS, UPCOMING_A, UPCOMING_B, UPCOMING_COUNT };

// What `finish` reports: ascending positions within its row of pairs.
struct Findings {
    int32_t* doubtful;
    Size doubtful_count;
    int32_t* selected;  // if not null, gets every pair that may be within `bound`
    Size selected_count;
    double bound;
    // If not null, a bound for each position, and pairs within it are selected too. Other
    // threads may lower these meanwhile: the old value and the new one are both right.
    const void* column_bounds;
};

struct CoreKernel {
    Size sum_count;
    Size panel_width;  // `pack` and `strip` round the rows of B up to a multiple of this

    // Copy columns [first, first + depth) of up to kStripRows rows of A.
    void (*stage)(const DistanceParams*, Strided rows, Size count, Size first, Size depth,
                  void* staged);
    // Transpose the same columns of B into panels of depth x panel_width.
    void (*pack)(const DistanceParams*, Strided rows, Size count, Size first, Size depth,
                 Size panel_width, void* packed);
    // The sums of all staged rows against all packed rows. Lanes hold different pairs.
    void (*strip)(const DistanceParams*, ColumnData, const void* staged, Size count_a,
                  const void* packed, Size count_b, Size first, Size depth, SumsView,
                  Patch* upcoming);
    // Add one slab's sums to the total of those before. `carry` starts as zeros.
    void (*fold)(void* total, void* carry, const void* sums, Size count);
    // The sums of row i of A against row i of B, with no packing. Rows wider than kNarrowDepth
    // may be `listed`: row i of B is then row listed[i].
    void (*paired)(const DistanceParams*, ColumnData, Strided a, Strided b, const int64_t* listed,
                   Size count, Size depth, SumsView);
};

// Store the distances of one row of pairs. When selecting, all pairs must share one row of A,
// and only the selected are sure to be stored.
using FinishFunction = void (*)(const DistanceParams*, SumsView, Strided stat_a, Strided stat_b,
                                Size count, void* out, Findings*);

// One distance, at any scale. `scratch` has room for a row.
using ExactFunction = void (*)(const DistanceParams*, ColumnData, const void* a, const void* b,
                               const void* stat_a, const void* stat_b, Size depth, void* scratch,
                               void* out);

// Prepare `count` rows. `out` may be the rows themselves.
using PrepareFunction = void (*)(const DistanceParams*, ColumnData, Strided rows, Size count,
                                 Size depth, void* out, Size out_stride, void* stats);

// Facts about the values that are not NaN.
struct Survey {
    double lowest, highest, smallest_nonzero;
    bool has_nan, is_whole;
};

enum Gap { GAP_PLAIN, GAP_PERIODIC, GAP_SHIFTED };

// The entries of the registry. Where a name is unknown, their functions are null.
struct CoreEntry {
    CoreKernel kernel;  // `paired` is null if the core serves only to redo pairs
    ExactFunction exact;  // null if the core is only part of a fast form
    double cost;  // roughly, in nanoseconds per byte of one row; it only sizes tasks
};

struct FinishEntry {
    FinishFunction function;
    int formula;  // for DistanceParams
};

constexpr Size kSameWidth = -1;

struct PrepareEntry {
    PrepareFunction function;
    Size width;  // of a prepared row: kSameWidth, or 0 if there is only a statistic
};

struct DistanceFunctions {
    CoreEntry (*core)(const char* name, Gap, bool weighted);
    FinishEntry (*finish)(const char* form, const char* value);
    PrepareEntry (*prepare)(const char* name);
    void (*survey)(const void* values, Size count, Survey*);  // updates the survey
    // Round to a NumPy float type of `itemsize` bytes. `out` need not be aligned.
    void (*convert)(const void* values, Size count, Size itemsize, void* out, Size out_stride);
};

MATHOPS_LOOPS(DistanceFunctions, float_distance_loops)
MATHOPS_LOOPS(DistanceFunctions, double_distance_loops)
namespace baseline { const DistanceFunctions* long_double_distance_loops(); }

// The core "common_bits": the number of bits set in both rows. Each float64 holds 64 columns.
MATHOPS_LOOPS_UP_TO(avx512_popcnt, CoreEntry, common_bits_core)

}  // namespace mathops
