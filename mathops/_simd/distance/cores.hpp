// The cores: what one column adds to the sums of one pair of rows.
//
// A core is used both by the register tile, where lanes hold different pairs,
// and by the row loop, where they hold different columns.
#pragma once

#include "../elementary.hpp"
#include "../reduce.hpp"
#include "../roots.hpp"
#include "api.h"

namespace mathops::MATHOPS_TARGET {

template <class V> struct Column { V weight, half_box, scale; };

template <class T> struct Columns {
    using V = Vec<T>;
    const T* weights;
    const T* half_box;
    const T* scales;
    // The compiler must not see that this is 1. On CPUs with separate add and multiply
    // units, sum + 1 * x then runs on the one that would be idle.
    T unit_weight;

    Columns(const DistanceParams& params, ColumnData data)
        : weights(static_cast<const T*>(data.weights)),
          half_box(static_cast<const T*>(data.half_box)),
          scales(static_cast<const T*>(data.scales)),
          unit_weight(T(params.unit_weight)) {}

    template <class Cursor> MATHOPS_INLINE V weight(Cursor cursor) const {
        return weights ? cursor.read(weights) : splat<V>(unit_weight);
    }
    template <class Cursor> MATHOPS_INLINE Column<V> read(Cursor cursor) const {
        return {weight(cursor), half_box ? cursor.read(half_box) : V{},
                scales ? cursor.read(scales) : V{}};
    }
};

// A cursor that puts one column in every lane.
template <class T> struct OneColumn {
    Size at;
    MATHOPS_INLINE Vec<T> read(const T* x) const { return splat<Vec<T>>(x[at]); }
};

template <class T, Gap Kind> struct Difference {
    using V = Vec<T>;
    T epsilon;
    explicit Difference(const DistanceParams& params) : epsilon(T(params.epsilon)) {}

    MATHOPS_INLINE V operator()(V a, V b, const Column<V>& column) const {
        if constexpr (Kind == GAP_PERIODIC) {
            // The way round, from two exact distances to the wall. box - |a - b| would cancel.
            V around = (column.half_box - absolute(a)) + (column.half_box - absolute(b));
            return minimum(around, absolute(a - b));
        } else if constexpr (Kind == GAP_SHIFTED) {
            return (a - b) + epsilon;
        } else {
            return a - b;
        }
    }
};

// Terms: how a p-norm adds one difference.
enum Effort { kLight, kHeavy };  // a heavy step needs many registers of its own

template <class T, class R = Sum, Effort E = kLight> struct Term {
    using V = Vec<T>;
    using Reduction = R;
    static constexpr Effort kEffort = E;
    explicit Term(const DistanceParams&) {}
};

template <class T> struct UnweightedSquare : Term<T> {
    using Term<T>::Term;
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V) const {
        return multiply_add(gap, gap, sum);
    }
};

template <class T> struct Square : Term<T> {
    using Term<T>::Term;
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V weight) const {
        return multiply_add(weight * gap, gap, sum);
    }
};

template <class T> struct Absolute : Term<T> {
    using Term<T>::Term;
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V weight) const {
        return multiply_add(weight, absolute(gap), sum);
    }
};

template <class T> struct Cube : Term<T> {
    using Term<T>::Term;
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V weight) const {
        return multiply_add(weight * absolute(gap), gap * gap, sum);
    }
};

template <class T> struct WholePower : Term<T, Sum, kHeavy> {
    unsigned p;
    explicit WholePower(const DistanceParams& params)
        : Term<T, Sum, kHeavy>(params), p(unsigned(params.p)) {}
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V weight) const {
        return multiply_add(weight, whole_power(absolute(gap), p), sum);
    }
};

template <class T> struct RealPower : Term<T, Sum, kHeavy> {
    Raiser<T> raise;
    explicit RealPower(const DistanceParams& params)
        : Term<T, Sum, kHeavy>(params), raise(params.p, 0) {}
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V weight) const {
        return multiply_add(weight, raise(absolute(gap)), sum);
    }
};

template <class T, class Reduction> struct Extreme : Term<T, Reduction> {
    using Term<T, Reduction>::Term;
    template <class V> MATHOPS_INLINE V add(V extreme, V gap, V) const {
        return Reduction::merge(extreme, absolute(gap));
    }
};

template <class T> struct Nonzero : Term<T> {
    using Term<T>::Term;
    template <class V> MATHOPS_INLINE V add(V sum, V gap, V weight) const {
        return sum + (absolute(gap) > 0 ? weight : gap);  // the other gaps are 0 and NaN
    }
};

// Cores.
template <class T, int SumCount = 1, Effort E = kLight, class R = Sum> struct CoreBase {
    using Scalar = T;
    using V = Vec<T>;
    using Reduction = R;
    using Totals = Sums<V, SumCount>;
    static constexpr int kSums = SumCount;
    static constexpr bool kHasTile = true;
    // Columns that a tile sums in its registers before adding to memory. With the 16 runs of a
    // slab, this bounds the relative error of a sum by 80 roundings in float32, at any width.
    static constexpr Size kRunLength = sizeof(T) == 4 ? 64 : 128;

    // The register tile: rows of A by vectors of B.
    static constexpr bool kIsLarge = E == kLight && SumCount == 1;
    static constexpr int kTileRows = (kIsLarge ? 4 : 2) * kRegisters / 16;
    static constexpr int kTileVectors =
        E == kHeavy || SumCount > 2 ? 1 : kIsLarge && kRegisters > 16 ? 3 : 2;

    explicit CoreBase(const DistanceParams&) {}
    static MATHOPS_INLINE V close(V sum) { return sum; }  // from the accumulator's format
};

template <class T, class TermType, Gap Kind>
struct Norm : CoreBase<T, 1, Kind == GAP_PLAIN ? TermType::kEffort : kHeavy,
                       typename TermType::Reduction> {
    using V = Vec<T>;
    static constexpr bool kHasTile = Kind != GAP_SHIFTED;
    TermType term;
    Difference<T, Kind> difference;

    explicit Norm(const DistanceParams& params)
        : Norm::CoreBase(params), term(params), difference(params) {}
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = term.add(sums[0], difference(a, b, column), column.weight);
    }
};

template <class T> struct Dot : CoreBase<T> {
    using CoreBase<T>::CoreBase;
    static constexpr int kTileVectors = 3;  // it needs no temporary
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>&) const {
        sums[0] = multiply_add(a, b, sums[0]);
    }
};

// The weight comes last, so that swapping the rows changes no rounding.
template <class T> struct Product : CoreBase<T> {
    using CoreBase<T>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = multiply_add(column.weight, a * b, sums[0]);
    }
};

// In these two the weight is always 1. It moves one of the two operations to the multiplier.
template <class T> struct Minimum : CoreBase<T> {
    using CoreBase<T>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = multiply_add(column.weight, minimum(a, b), sums[0]);
    }
};

template <class T> struct FiniteLargest : CoreBase<T, 1, kLight, Max> {
    using CoreBase<T, 1, kLight, Max>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = larger_size(sums[0], multiply_add(-column.weight, b, a));
    }
};

template <class T> struct Unequal : CoreBase<T> {
    using CoreBase<T>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = a != b ? sums[0] + column.weight : sums[0];
    }
};

template <class T> struct Canberra : CoreBase<T, 1, kHeavy> {
    using CoreBase<T, 1, kHeavy>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        const V share = share_of(absolute(a - b), absolute(a) + absolute(b));
        sums[0] = multiply_add(column.weight, share, sums[0]);
    }
};

template <class T> struct BrayCurtis : CoreBase<T, 2> {
    using CoreBase<T, 2>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 2>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = multiply_add(column.weight, absolute(a - b), sums[0]);
        sums[1] = multiply_add(column.weight, absolute(a + b), sums[1]);
    }
};

template <class T> struct NanSquare : CoreBase<T, 2> {
    using CoreBase<T, 2>::CoreBase;
    template <class V> static MATHOPS_INLINE auto is_missing(V a, V b) {
        return is_nan(a) | is_nan(b);
    }
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 2>& sums, V a, V b, const Column<V>&) const {
        auto missing = is_missing(a, b);
        sums[0] = missing ? sums[0] : multiply_add(a - b, a - b, sums[0]);
        sums[1] = missing ? sums[1] + 1 : sums[1];
    }
};

// For rows with no infinity, whose gap is NaN only where a value is missing.
template <class T> struct NanMoments : CoreBase<T, 6> {
    using CoreBase<T, 6>::CoreBase;
    static constexpr Size kRunLength = 64;  // NanAngleValue needs the smaller error
    static constexpr int kTileRows = kRegisters > 16 ? 4 : 1;  // with more, a sum would spill
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 6>& sums, V a, V b, const Column<V>&) const {
        const auto missing = is_nan(a - b);
        sums[1] += missing ? V{} : splat<V>(1);
        const V x = missing ? V{} : a, y = missing ? V{} : b;
        sums[0] = multiply_add(x - y, x - y, sums[0]);
        sums[2] += x;
        sums[3] += y;
        sums[4] = multiply_add(x, x, sums[4]);
        sums[5] = multiply_add(y, y, sums[5]);
    }
};

// In a column with a negative scale, any two different values are 1 apart.
template <class V> MATHOPS_INLINE V gower_gap(V a, V b, const Column<V>& column) {
    return column.scale < 0 ? (a == b ? V{} : splat<V>(1)) : absolute(a - b);
}

template <class T> struct Gower : CoreBase<T, 2> {
    using CoreBase<T, 2>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 2>& sums, V a, V b, const Column<V>& column) const {
        const auto present = (a == a) & (b == b);
        const V factor = column.weight * absolute(column.scale);
        sums[0] = present ? multiply_add(factor, gower_gap(a, b, column), sums[0]) : sums[0];
        sums[1] = present ? sums[1] + column.weight : sums[1];
    }
};

// The same terms in fewer operations, for finite rows with no subnormal difference. In a column
// with a negative scale, a difference is cut down to the smallest normal and then scaled up to 1.
template <class T> struct FiniteGower : CoreBase<T> {
    using CoreBase<T>::CoreBase;
    // min(size, |x|), for size >= 0 and no NaN.
    template <class V> static MATHOPS_INLINE V smaller_size(V size, V x) {
#if MATHOPS_AVX512
        constexpr int smaller_absolute_value = 0b1010;
        if constexpr (kIsNarrow<V>) return _mm512_range_ps(size, x, smaller_absolute_value);
        else return _mm512_range_pd(size, x, smaller_absolute_value);
#else
        return minimum(absolute(x), size);
#endif
    }
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>& column) const {
        const auto is_category = column.scale < 0;
        const V widest = is_category ? splat<V>(kSmallestNormal<T>) : splat<V>(kInfinity<T>);
        const V scale = is_category ? splat<V>(1 / kSmallestNormal<T>) : column.scale;
        sums[0] = multiply_add(column.weight * scale, smaller_size(widest, a - b), sums[0]);
    }
};

template <class T> struct Chords : CoreBase<T, 2> {
    using CoreBase<T, 2>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 2>& sums, V a, V b, const Column<V>&) const {
        sums[0] = multiply_add(a - b, a - b, sums[0]);
        sums[1] = multiply_add(a + b, a + b, sums[1]);
    }
};

template <class T> struct Contingency : CoreBase<T, 4> {
    using CoreBase<T, 4>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 4>& sums, V a, V b, const Column<V>& column) const {
        sums[0] = multiply_add(column.weight, a * b, sums[0]);
        sums[1] = multiply_add(column.weight, a * (1 - b), sums[1]);
        sums[2] = multiply_add(column.weight, (1 - a) * b, sums[2]);
        sums[3] = multiply_add(column.weight, (1 - a) * (1 - b), sums[3]);
    }
};

template <class T> struct Divergence : CoreBase<T, 1, kHeavy> {
    using CoreBase<T, 1, kHeavy>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>&) const {
        // The two ratios to the mean add up to exactly 2, so their first-order errors cancel.
        V mean = (a + b) * T(0.5);
        V larger = minimum(splat<V>(2), maximum(a, b) / mean);
        V term = mean * maximum(V{}, x_log2_x(larger) + x_log2_x(2 - larger));
        term = mean == 0 ? V{} : term;
        // A negative entry makes the divergence infinite, as in SciPy.
        term = ((a < 0) | (b < 0)) ? absolute(mean) + kInfinity<T> : term;
        sums[0] += term;
    }
};

template <class T> struct Entropy : CoreBase<T, 1, kHeavy> {
    using CoreBase<T, 1, kHeavy>::CoreBase;
    template <class V>
    MATHOPS_INLINE void step(Sums<V, 1>& sums, V a, V b, const Column<V>&) const {
        sums[0] += x_log2_x((a + b) * T(0.5));
    }
};

}  // namespace mathops::MATHOPS_TARGET
