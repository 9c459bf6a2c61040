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

// 1 - cos as half the squared distance between unit vectors, which does not cancel.
template <class T> T angle_distance(const Pair<T>& pair) {
    if (!(*pair.stat_a > 0 && *pair.stat_b > 0)) return kNaN<T>;
    const T scale_a = 1 / square_root(*pair.stat_a), scale_b = 1 / square_root(*pair.stat_b);
    auto sums = reduce<T, Sum, 1>(pair.depth, [&](auto& sum, auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> gap = cursor.read(pair.a) * scale_a - cursor.read(pair.b) * scale_b;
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
