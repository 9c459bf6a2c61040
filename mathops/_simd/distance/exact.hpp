// One pair at a time, by the metric's definition and at any scale.
#pragma once

#include "finish.hpp"
#include "tile.hpp"
#include "unit_scale.hpp"

namespace mathops::MATHOPS_TARGET {

// The arguments of an ExactFunction, with their types.
template <class T> struct Pair {
    const DistanceParams& params;
    ColumnData data;
    const T *a, *b, *stat_a, *stat_b;
    Size depth;
    T* scratch;

    Columns<T> columns() const { return {params, data}; }
    template <class C> MATHOPS_INLINE Table<T> sums() const {
        T values[C::kSums];
        sum_pair(C(params), columns(), a, b, depth, values, 1);
        Table<T> table{};
        for (int i = 0; i < C::kSums; ++i) table[i] = splat<Vec<T>>(values[i]);
        return table;
    }
};

template <class T, T (*Distance)(const Pair<T>&)>
void exact(const DistanceParams* params, ColumnData data, const void* a, const void* b,
           const void* stat_a, const void* stat_b, Size depth, void* scratch, void* out) {
    *static_cast<T*>(out) =
        Distance({*params, data, static_cast<const T*>(a), static_cast<const T*>(b),
                  static_cast<const T*>(stat_a), static_cast<const T*>(stat_b), depth,
                  static_cast<T*>(scratch)});
}

// For cores whose sums cannot leave the type's range.
template <class C, class ValueType, class T = typename C::Scalar>
T plain_distance(const Pair<T>& pair) {
    return lane(ValueType(pair.params)(pair.template sums<C>()), 0);
}

// The differences of a pair's rows times `factor`, in some columns.
template <class T> using Gaps = Vec<T> (*)(const Pair<T>&, PartialVector<T>, T factor);

template <class T, Gap Kind> Vec<T> gaps_of(const Pair<T>& pair, PartialVector<T> at, T factor) {
    Column<Vec<T>> column = pair.columns().read(at);
    column.half_box *= factor;
    return Difference<T, Kind>(pair.params)(at.read(pair.a) * factor, at.read(pair.b) * factor,
                                            column);
}

template <class T> Vec<T> present_gaps(const Pair<T>& pair, PartialVector<T> at, T factor) {
    const Vec<T> a = at.read(pair.a), b = at.read(pair.b);
    return NanSquare<T>::is_missing(a, b) ? Vec<T>{} : a * factor - b * factor;
}

template <class T, Gaps<T> GapsOf>
MATHOPS_COMPILED_ONCE T dominant_gap(const Pair<T>& pair, T factor) {
    auto size = [&](auto cursor) {
        return absolute(GapsOf(pair, {cursor.at, cursor.count}, factor));
    };
    return pair.params.p < 0 ? reduce_terms<T, Min>(pair.depth, size)
                             : reduce_terms<T, Max>(pair.depth, size);
}

// Only sums that are out of range come here, so one copy of the loop serves all kinds of gap.
template <class T, class TermType>
MATHOPS_COMPILED_ONCE Vec<T> sum_of_shares(const Pair<T>& pair, Gaps<T> gaps, T factor, T scale) {
    const TermType term(pair.params);
    const Columns<T> columns = pair.columns();
    return reduce<T, Sum, 1>(pair.depth, [&](auto& sum, auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> share = gaps(pair, {cursor.at, cursor.count}, factor) / scale;
        sum[0] = term.add(sum[0], share, columns.weight(cursor));
    })[0];
}

// A norm from differences divided by the one that dominates it. `sums` holds whatever else the
// value needs.
template <class T, class TermType, class ValueType, Gaps<T> GapsOf>
T rescaled_norm(const Pair<T>& pair, Table<T> sums) {
    const DistanceParams& params = pair.params;
    T factor = 1, scale = dominant_gap<T, GapsOf>(pair, factor);
    if (scale > kLargest<T>) {  // perhaps only the subtraction overflowed
        factor = T(0.5);
        scale = dominant_gap<T, GapsOf>(pair, factor);
    }
    if (!(scale > 0 && scale <= kLargest<T>)) return scale;

    sums[0] = sum_of_shares<T, TermType>(pair, GapsOf, factor, scale);
    const T distance = lane(ValueType(params)(sums), 0) * scale / factor;
    return params.root == params.p ? distance : distance * scale / factor;  // else it is squared
}

template <class T, class TermType, Gap Kind> T norm_distance(const Pair<T>& pair) {
    const NormValue<T> value(pair.params);
    const Table<T> sums = pair.template sums<Norm<T, TermType, Kind>>();
    if (!value.doubts(sums)) return lane(value(sums), 0);
    return rescaled_norm<T, TermType, NormValue<T>, gaps_of<T, Kind>>(pair, sums);
}

template <class T> T nan_norm_distance(const Pair<T>& pair) {
    const NanNormValue<T> value(pair.params);
    const Table<T> sums = pair.template sums<NanSquare<T>>();
    if (!value.doubts(sums) || lane(sums[1], 0) == value.total) return lane(value(sums), 0);
    return rescaled_norm<T, UnweightedSquare<T>, NanNormValue<T>, present_gaps<T>>(pair, sums);
}

// Gower's mean from halved values and weights that sum to 1, so that no step overflows before it.
template <class T> MATHOPS_COMPILED_ONCE T halved_gower_distance(const Pair<T>& pair) {
    using V = Vec<T>;
    const T total = lane(pair.template sums<Gower<T>>()[1], 0);
    const Columns<T> columns = pair.columns();
    return 2 * reduce_terms<T>(pair.depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V a = cursor.read(pair.a), b = cursor.read(pair.b);
        const Column<V> column = columns.read(cursor);
        const V gap = column.scale < 0 ? gower_gap(a, b, column) / 2 : absolute(a / 2 - b / 2);
        const V scale = absolute(column.scale), share = column.weight / total;
        const V term = scale < 1 ? (gap * scale) * share : (gap * share) * scale;
        return (a == a) & (b == b) ? term : V{};
    });
}

template <class C, class ValueType, class T = typename C::Scalar>
T gower_distance(const Pair<T>& pair) {
    const ValueType value(pair.params);
    const Table<T> sums = pair.template sums<C>();
    return value.doubts(sums) ? halved_gower_distance(pair) : lane(value(sums), 0);
}

// -sum w ab, from the terms' roots, which stay in range where the terms do not. A form that
// lowers its values is to give bounds, and gets the one that always holds.
template <class T> T product_distance(const Pair<T>& pair) {
    using V = Vec<T>;
    const Columns<T> columns = pair.columns();
    const T not_finite = reduce_terms<T>(pair.depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V a = cursor.read(pair.a), b = cursor.read(pair.b);
        return a * 0 == b * 0 ? V{} : a * b;
    });
    if (not_finite != 0) return -not_finite;
    if (pair.params.guard > 0) return -kInfinity<T>;

    auto root = [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V a = cursor.read(pair.a), b = cursor.read(pair.b);
        const V both = square_root(absolute(a)) * square_root(absolute(b));
        return minimum(splat<V>(kLargest<T>), both * square_root(columns.weight(cursor)));
    };
    const T scale = reduce_terms<T, Max>(pair.depth, root);
    if (scale == 0) return 0;
    const T sum = reduce_terms<T>(pair.depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V share = root(cursor) / scale, size = share * share;
        return (cursor.read(pair.a) < 0) == (cursor.read(pair.b) < 0) ? size : -size;
    });
    return 0 - sum * scale * scale;
}

template <class T> MATHOPS_INLINE bool may_be_small_and_whole(T squared_norm) {
    return squared_norm >= 1 && squared_norm <= 0x1p23 && squared_norm == int(squared_norm);
}

// Tell whether a row's products with others like it are exact, even in float32.
template <class T> bool is_small_and_whole(const T* row, Size depth, T squared_norm) {
    constexpr T whole_from = 1 / kEpsilon<T>;  // adding this drops a fraction
    if (!may_be_small_and_whole(squared_norm)) return false;
    return 0 == reduce_terms<T, Max>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
               const Vec<T> size = absolute(cursor.read(row));
               return absolute((size + whole_from) - whole_from - size);
           });
}

// The form "cosine" is off by at most 0.75 * 2^-53 in float64: within the tolerance from here on.
// Between whole rows with squared norms up to 800, every distance but 0 is that large.
constexpr double kSmallestCosineForm = 7e-7;

// 1 - cos as half the squared distance between unit vectors, which does not cancel.
template <class T, class Scale>
MATHOPS_INLINE T half_squared_chord(const Pair<T>& pair, Scale unit_a, Scale unit_b) {
    auto sums = reduce<T, Sum, 1>(pair.depth, [&](auto& sum, auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap = unit_a(cursor.read(pair.a)) - unit_b(cursor.read(pair.b));
        sum[0] = multiply_add(gap, gap, sum[0]);
    });
    return lane(AngleValue<T>(pair.params)({{sums[0]}}), 0);
}

// Small whole numbers take the form "cosine" where they can, so that equal angles get equal
// distances.
template <class T> MATHOPS_COMPILED_ONCE T any_angle_distance(const Pair<T>& pair) {
    const UnitScale<T> unit_a(pair.a, pair.depth, *pair.stat_a);
    const UnitScale<T> unit_b(pair.b, pair.depth, *pair.stat_b);
    if (!(unit_a.squared_norm > 0 && unit_b.squared_norm > 0)) return kNaN<T>;
    if (is_small_and_whole(pair.a, pair.depth, *pair.stat_a) &&
        is_small_and_whole(pair.b, pair.depth, *pair.stat_b)) {
        using Wide = decltype(T() + 0.0);
        const Wide dot = lane(pair.template sums<Dot<T>>()[0], 0);
        const Wide size = square_root(dot * dot / (Wide(*pair.stat_a) * *pair.stat_b));
        const Wide distance = dot < 0 ? 1 + size : 1 - size;
        if (distance == 0 || distance >= kSmallestCosineForm) return T(distance);
    }
    return half_squared_chord(pair, unit_a, unit_b);
}

// The same bits, with a short way for the near-duplicates of ordinary data.
template <class T> MATHOPS_INLINE T angle_distance(const Pair<T>& pair) {
    const T a = *pair.stat_a, b = *pair.stat_b;
    const bool may_be_whole = may_be_small_and_whole(a) && may_be_small_and_whole(b);
    if (may_be_whole || !is_safe_squared_norm(a) || !is_safe_squared_norm(b)) {
        return any_angle_distance(pair);
    }
    auto times = [](T factor) { return [factor](Vec<T> x) { return x * factor; }; };
    return half_squared_chord(pair, times(1 / square_root(a)), times(1 / square_root(b)));
}

// Reduce terms(a, b, weight), which gives N of them, over the columns where neither row is NaN.
template <class Reduction, int N, class T, class Terms>
MATHOPS_INLINE Sums<Vec<T>, N> reduce_present(const Pair<T>& pair, Terms terms) {
    const Columns<T> columns = pair.columns();
    return reduce<T, Reduction, N>(pair.depth, [&](auto& sums, auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> a = cursor.read(pair.a), b = cursor.read(pair.b);
        const Sums<Vec<T>, N> found = terms(a, b, columns.weight(cursor));
        const auto missing = NanSquare<T>::is_missing(a, b);
        MATHOPS_UNROLL
        for (int i = 0; i < N; ++i) {
            sums[i] = missing ? sums[i] : Reduction::merge(sums[i], found[i]);
        }
    });
}

// A power of two that brings a spread near 1, where its square is safe.
template <class T> T factor_for(T spread) {
    if (spread > T(0x1p-16) && spread < T(0x1p16)) return 1;
    return T(scalbnl(1, -ilogbl(minimum(maximum(spread, kSmallestNormal<T>), kLargest<T> / 4))));
}

// The steps of "centred_unit" and "unit_square", on the columns where neither row is NaN.
template <class T> T nan_angle_distance(const Pair<T>& pair) {
    using V = Vec<T>;
    Size first = 0;
    while (first < pair.depth && NanSquare<T>::is_missing(pair.a[first], pair.b[first])) ++first;
    if (first == pair.depth) return kNaN<T>;
    const auto spreads = reduce_present<Max, 2>(pair, [&](V a, V b, V) MATHOPS_INLINE_LAMBDA {
        return Sums<V, 2>{{absolute(a - pair.a[first]), absolute(b - pair.b[first])}};
    });
    const T spread_a = lane(spreads[0], 0), spread_b = lane(spreads[1], 0);
    if (!(spread_a > 0 && spread_b > 0)) return kNaN<T>;

    struct Centring {
        T factor;
        V means[2];  // the second is the rounding error of the first
        MATHOPS_INLINE V operator()(V x) const { return (x * factor - means[0]) - means[1]; }
    } centre_a{factor_for(spread_a), {}}, centre_b{factor_for(spread_b), {}};
    for (int round = 0; round < 2; ++round) {
        const auto sums = reduce_present<Sum, 3>(pair, [&](V a, V b, V w) MATHOPS_INLINE_LAMBDA {
            return Sums<V, 3>{{w * centre_a(a), w * centre_b(b), w}};
        });
        centre_a.means[round] = sums[0] / sums[2];
        centre_b.means[round] = sums[1] / sums[2];
    }
    const auto squares = reduce_present<Sum, 2>(pair, [&](V a, V b, V w) MATHOPS_INLINE_LAMBDA {
        return Sums<V, 2>{{w * centre_a(a) * centre_a(a), w * centre_b(b) * centre_b(b)}};
    });
    const V unit_a = 1 / square_root(squares[0]), unit_b = 1 / square_root(squares[1]);
    const auto chord = reduce_present<Sum, 1>(pair, [&](V a, V b, V w) MATHOPS_INLINE_LAMBDA {
        const V gap = centre_a(a) * unit_a - centre_b(b) * unit_b;
        return Sums<V, 1>{{w * gap * gap}};
    });
    return lane(AngleValue<T>(pair.params)({{chord[0]}}), 0);
}

// The entries of a vector of matrix_size that belong to some of a pair's columns.
template <class T, class Cursor>
MATHOPS_INLINE Vec<T> read_selected(const Pair<T>& pair, const T* values, Cursor cursor) {
    if (MATHOPS_LIKELY(!pair.data.index)) return cursor.read(values);
    T gathered[kLanes<Vec<T>>] = {};
    for (Size i = 0; i < cursor.count; ++i) gathered[i] = values[pair.data.index[cursor.at + i]];
    return load(gathered);
}

// Some columns of the sum of M's rows [start, stop), each times its gap.
template <class T>
Vec<T> combine_rows(const Pair<T>& pair, const T* gaps, Size start, Size stop,
                    PartialVector<T> columns) {
    using V = Vec<T>;
    constexpr Size run_rows = 32;
    auto add = [&](V sum, Size k) MATHOPS_INLINE_LAMBDA {
        const Size at = (pair.data.index ? pair.data.index[k] : k) * pair.params.matrix_size;
        const V row = read_selected(pair, static_cast<const T*>(pair.params.matrix) + at, columns);
        return multiply_add(splat<V>(gaps[k]), row, sum);
    };
    V total{}, carry{};
    for (Size k = start; k < stop;) {
        V even{}, odd{};
        const Size end = minimum(k + run_rows, stop);
        for (; k + 2 <= end; k += 2) even = add(even, k), odd = add(odd, k + 1);
        if (k < end) even = add(even, k++);
        Sum::fold(total, carry, even + odd);
    }
    return total;
}

// sqrt(g' M g) for g = a - b.
template <class T> T quadratic_distance(const Pair<T>& pair) {
    const Size depth = pair.depth;
    T* const gaps = pair.scratch;
    const T* const factors = static_cast<const T*>(pair.params.matrix_scale);
    const T scale = reduce_terms<T, Max>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap =
            (cursor.read(pair.a) - cursor.read(pair.b)) * read_selected(pair, factors, cursor);
        cursor.write(gaps, gap);
        return absolute(gap);
    });
    if (!(scale > 0 && scale <= kLargest<T>)) return scale;
    const T size = reduce_terms<T>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap = cursor.read(gaps) / scale;
        cursor.write(gaps, gap);
        return absolute(gap);
    });

    // M is symmetric, so what lies below a square on its diagonal counts twice.
    const T total = reduce_terms<T>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const PartialVector<T> columns{cursor.at, cursor.count};
        const Size end = cursor.at + cursor.count;
        return cursor.read(gaps) * (combine_rows(pair, gaps, cursor.at, end, columns) +
                                    2 * combine_rows(pair, gaps, end, depth, columns));
    });
    const bool is_rounding_error = total < 0 && -total <= 16 * kEpsilon<T> * size * size;
    return is_rounding_error ? 0 : scale * square_root(total);
}

}  // namespace mathops::MATHOPS_TARGET
