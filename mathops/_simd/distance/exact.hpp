// One pair at a time, by the metric's definition and at any scale.
#pragma once

#include "finish.hpp"
#include "tile.hpp"

namespace mathops::MATHOPS_TARGET {

template <class T, int N> MATHOPS_INLINE Table<T> as_table(const Sums<Vec<T>, N>& sums) {
    Table<T> table{};
    for (int i = 0; i < N; ++i) table[i] = sums[i];
    return table;
}

// The arguments of an ExactFunction, with their types.
template <class T> struct Pair {
    const DistanceParams& params;
    ColumnData data;
    const T *a, *b, *stat_a, *stat_b;
    Size depth;
    T* scratch;

    Columns<T> columns() const { return {params, data}; }
    template <class C> MATHOPS_INLINE Table<T> sums() const {
        return as_table<T>(reduce_pair(C(params), columns(), a, b, depth));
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

// A norm from differences divided by the one that dominates it. `gap(cursor, factor)` is the
// difference of the rows times `factor`; `sums` holds whatever else the value needs.
template <class T, class TermType, class ValueType, class GapOf>
T rescaled_norm(const Pair<T>& pair, Table<T> sums, GapOf gap) {
    const DistanceParams& params = pair.params;
    T factor = 1;
    auto size = [&](auto cursor) MATHOPS_INLINE_LAMBDA { return absolute(gap(cursor, factor)); };
    auto dominant = [&] {
        return params.p < 0 ? reduce_terms<T, Min>(pair.depth, size)
                            : reduce_terms<T, Max>(pair.depth, size);
    };
    T scale = dominant();
    if (scale > kLargest<T>) {  // perhaps only the subtraction overflowed
        factor = T(0.5);
        scale = dominant();
    }
    if (!(scale > 0 && scale <= kLargest<T>)) return scale;

    const TermType term(params);
    const Columns<T> columns = pair.columns();
    sums[0] = reduce<T, Sum, 1>(pair.depth, [&](auto& sum, auto cursor) MATHOPS_INLINE_LAMBDA {
        sum[0] = term.add(sum[0], gap(cursor, factor) / scale, columns.weight(cursor));
    })[0];
    const T distance = lane(ValueType(params)(sums), 0) * scale / factor;
    return params.root == params.p ? distance : distance * scale / factor;  // else it is squared
}

template <class T, class TermType, Gap Kind> T norm_distance(const Pair<T>& pair) {
    const NormValue<T> value(pair.params);
    const Table<T> sums = pair.template sums<Norm<T, TermType, Kind>>();
    if (!value.doubts(sums)) return lane(value(sums), 0);

    const Difference<T, Kind> difference(pair.params);
    const Columns<T> columns = pair.columns();
    auto gap = [&](auto cursor, T factor) MATHOPS_INLINE_LAMBDA {
        Column<Vec<T>> column = columns.read(cursor);
        column.half_box *= factor;
        return difference(cursor.read(pair.a) * factor, cursor.read(pair.b) * factor, column);
    };
    return rescaled_norm<T, TermType, NormValue<T>>(pair, sums, gap);
}

template <class T> T nan_norm_distance(const Pair<T>& pair) {
    const NanNormValue<T> value(pair.params);
    const Table<T> sums = pair.template sums<NanSquare<T>>();
    if (!value.doubts(sums) || lane(sums[1], 0) == value.total) return lane(value(sums), 0);

    auto gap = [&](auto cursor, T factor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> a = cursor.read(pair.a), b = cursor.read(pair.b);
        return NanSquare<T>::is_missing(a, b) ? Vec<T>{} : a * factor - b * factor;
    };
    return rescaled_norm<T, UnweightedSquare<T>, NanNormValue<T>>(pair, sums, gap);
}

// How to bring a row to length 1: ((x * first) * second) * last. The first two are powers of
// two, and are 1 unless the squared norm that is given is extreme or NaN.
template <class T> struct UnitScale {
    T first = 1, second = 1, squared_norm, last;

    UnitScale(const T* row, Size depth, T given) : squared_norm(given) {
        if (!(given > T(0x1p-60) && given < T(0x1p60))) {
            const T largest = reduce_terms<T, Max>(
                depth, [&](auto cursor) { return absolute(cursor.read(row)); });
            if (largest > 0 && largest <= kLargest<T>) {
                const int exponent = -ilogbl(largest);
                first = T(scalbnl(1, exponent / 2));
                second = T(scalbnl(1, exponent - exponent / 2));
                squared_norm = reduce_terms<T>(depth, [&](auto cursor) {
                    const Vec<T> x = cursor.read(row) * first * second;
                    return x * x;
                });
            }
        }
        last = 1 / square_root(squared_norm);
    }
    MATHOPS_INLINE Vec<T> operator()(Vec<T> x) const { return x * first * second * last; }
};

// Tell whether a row's products with others like it are exact, even in float32.
template <class T> bool is_small_and_whole(const T* row, Size depth, T squared_norm) {
    constexpr T whole_from = 1 / kEpsilon<T>;  // adding this drops a fraction
    if (!(squared_norm >= 1 && squared_norm <= 0x1p23) || squared_norm != int(squared_norm)) {
        return false;
    }
    return 0 == reduce_terms<T, Max>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
               const Vec<T> size = absolute(cursor.read(row));
               return absolute((size + whole_from) - whole_from - size);
           });
}

// The form "cosine" is off by at most 0.75 * 2^-53 in float64: within the tolerance from here on.
// Between whole rows with squared norms up to 800, every distance but 0 is that large.
constexpr double kSmallestCosineForm = 7e-7;

// 1 - cos as half the squared distance between unit vectors, which does not cancel. Small whole
// numbers take the form "cosine" where they can, so that equal angles get equal distances.
template <class T> T angle_distance(const Pair<T>& pair) {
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
    auto sums = reduce<T, Sum, 1>(pair.depth, [&](auto& sum, auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap = unit_a(cursor.read(pair.a)) - unit_b(cursor.read(pair.b));
        sum[0] = multiply_add(gap, gap, sum[0]);
    });
    return lane(AngleValue<T>(pair.params)(as_table<T>(sums)), 0);
}

// sqrt(g' M g) for g = a - b.
template <class T> T quadratic_distance(const Pair<T>& pair) {
    const Size depth = pair.depth;
    T* const gaps = pair.scratch;
    // The entries of a vector of matrix_size that belong to this pair's columns.
    auto select = [&](const T* values) -> const T* {
        if (!pair.data.index) return values;
        T* const gathered = pair.scratch + depth;
        for (Size k = 0; k < depth; ++k) gathered[k] = values[pair.data.index[k]];
        return gathered;
    };

    const T* const factors = select(static_cast<const T*>(pair.params.matrix_scale));
    const T scale = reduce_terms<T, Max>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap = (cursor.read(pair.a) - cursor.read(pair.b)) * cursor.read(factors);
        cursor.write(gaps, gap);
        return absolute(gap);
    });
    if (!(scale > 0 && scale <= kLargest<T>)) return scale;
    const T size = reduce_terms<T>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap = cursor.read(gaps) / scale;
        cursor.write(gaps, gap);
        return absolute(gap);
    });

    T total = 0, carry = 0;
    for (Size k = 0; k < depth; ++k) {
        const Size at = (pair.data.index ? pair.data.index[k] : k) * pair.params.matrix_size;
        const T* const row = select(static_cast<const T*>(pair.params.matrix) + at);
        const T product = reduce_terms<T>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            return cursor.read(row) * cursor.read(gaps);
        });
        Sum::fold(total, carry, gaps[k] * product);
    }
    const bool is_rounding_error = total < 0 && -total <= 16 * kEpsilon<T> * size * size;
    return is_rounding_error ? 0 : scale * square_root(total);
}

}  // namespace mathops::MATHOPS_TARGET
