// The contract between the distance engine (Cython) and its vector loops.
//
// A distance is computed in three steps. A *core* reduces the columns of a pair
// of rows to one, two or four sums. A *form* turns those into the sums that
// define the metric, and says where it has lost too many digits. A *value*
// turns these into the distance, and says where they overflowed or underflowed.
// A doubtful pair is computed again, alone, by `exact`.
//
// Pointers are to the arithmetic type. Strides and sizes count elements. Every
// function gives the same bits for (a, b) and (b, a), wherever in a block the
// pair lies.
#pragma once

namespace mathops {

constexpr Size kStripRows = 8;       // rows of A that `stage` and `strip` take at once
constexpr Size kSlabDepth = 1024;    // the most columns that they take at once
constexpr Size kStagedStride = 1040; // not a power of two, so rows use different cache sets

enum Core {
    CORE_SQUARE,       // sum w (a - b)^2
    CORE_ABSOLUTE,     // sum w |a - b|
    CORE_CUBE,         // sum w |a - b|^3
    CORE_WHOLE_POWER,  // sum w |a - b|^p, by multiplication
    CORE_REAL_POWER,   // sum w |a - b|^p, by exp and log
    CORE_LARGEST,      // max |a - b|
    CORE_FINITE_LARGEST,  // the same, for rows with no NaN or infinity
    CORE_SMALLEST,     // min |a - b|
    CORE_NONZERO,      // sum w [a - b != 0], NaN if an entry is
    CORE_UNEQUAL,      // sum w [a != b]
    CORE_CANBERRA,     // sum w |a - b| / (|a| + |b|)
    CORE_BRAY_CURTIS,  // sum w |a - b|, sum w |a + b|
    CORE_NAN_SQUARE,   // sum (a - b)^2 where neither is NaN, the count of the other columns
    CORE_CHORDS,       // sum (a - b)^2, sum (a + b)^2
    CORE_CONTINGENCY,  // sum w ab, sum w a(1 - b), sum w (1 - a)b, sum w (1 - a)(1 - b)
    CORE_DIVERGENCE,   // sum a log2(a / m) + b log2(b / m), with m = (a + b) / 2
    CORE_ENTROPY,      // sum m log2(m)
    CORE_MINIMUM,      // sum min(a, b)
    CORE_DOT,          // sum ab
    CORE_COMMON_BITS,  // the number of bits set in both; each float64 holds 64 columns
    CORE_UNIT_SQUARE,  // only for `exact`: sum (a / |a| - b / |b|)^2
    CORE_QUADRATIC,    // only for `exact`: (a - b)' M (a - b)
};

// `s` is the core's first sum; `sa` and `sb` are statistics of the two rows.
enum Form {
    FORM_DIRECT,      // the sums as they are
    FORM_GUARDED,     // s, sa + sb; doubtful if s < guard * (sa + sb) + floor
    FORM_OVERLAP,     // the same for sa + sb - 2s
    FORM_COSINE,      // 2 - 2s / sqrt(sa * sb); doubtful if below 2 * guard
    FORM_SCALED_DOT,  // the same for 2 - 2s * sa * sb, which is faster but rounds ties apart
    FORM_ENTROPY,     // sa + sb - 2s; doubtful if the root of that over `total` is below
                      // guard * ((sa + sb) / total + floor)
    FORM_COUNTS,      // the contingency table, from s, sa and sb
};

enum Value {
    VALUE_NORM,      // (s / divisor)^(1 / root)
    VALUE_NAN_NORM,  // the root of s, scaled up for the missing columns
    VALUE_QUOTIENT,  // the first sum over the second
    VALUE_ANGLE,     // s / 2, at most 2
    VALUE_ARC,       // the angle between two unit vectors, from CORE_CHORDS
    VALUE_BOOLEAN,   // `formula` of the contingency table
};

enum Formula {
    FORMULA_DICE,
    FORMULA_HAMMING,
    FORMULA_JACCARD,
    FORMULA_ROGERSTANIMOTO,
    FORMULA_RUSSELLRAO,
    FORMULA_SOKALSNEATH,
    FORMULA_YULE,
};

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
    Formula formula;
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
    // The sums of row i of A against row i of B, with no packing.
    void (*paired)(const DistanceParams*, ColumnData, Strided a, Strided b, Size count,
                   Size depth, SumsView);
};

// Store the distances of one row of pairs. When selecting, all pairs must share one row of A,
// and only the selected are sure to be stored.
using FinishFunction = void (*)(const DistanceParams*, SumsView, Strided stat_a, Strided stat_b,
                                Size count, void* out, Findings*);

// One distance, at any scale. `scratch` has room for two rows.
using ExactFunction = void (*)(const DistanceParams*, ColumnData, const void* a, const void* b,
                               const void* stat_a, const void* stat_b, Size depth, void* scratch,
                               void* out);

enum Preparation {
    PREPARE_NONE,
    PREPARE_SUM,           // statistic only: sum w (x - centre)
    PREPARE_ABSOLUTE_SUM,  // statistic only: sum w |x - centre|
    PREPARE_SQUARED_NORM,  // statistic only: sum w (x - centre)^2
    PREPARE_UNIT,          // sqrt(w) x, scaled to length 1; its squared norm
    PREPARE_CENTRED_UNIT,  // the same, after subtracting the weighted mean
    PREPARE_SIMPLEX,       // x scaled to sum to `total`; sum x log2(x)
    PREPARE_WRAP,          // x moved into [-half_box, half_box]
    PREPARE_SPHERE,        // latitude and longitude as a point in three dimensions
};

// Prepare `count` rows. `out` may be the rows themselves.
using PrepareFunction = void (*)(const DistanceParams*, ColumnData, Strided rows, Size count,
                                 Size depth, void* out, Size out_stride, void* stats);

// Facts about the values that are not NaN.
struct Survey {
    double lowest, highest, smallest_nonzero;
    bool has_nan, is_whole;
};

enum Gap { GAP_PLAIN, GAP_PERIODIC, GAP_SHIFTED };

struct DistanceFunctions {
    CoreKernel (*core)(Core, Gap, bool weighted);
    FinishFunction (*finish)(Form, Value);
    ExactFunction (*exact)(Core, Gap);
    PrepareFunction (*prepare)(Preparation);
    void (*survey)(const void* values, Size count, Survey*);  // updates the survey
    // Round to a NumPy float type of `itemsize` bytes. `out` need not be aligned.
    void (*convert)(const void* values, Size count, Size itemsize, void* out, Size out_stride);
};

}  // namespace mathops
