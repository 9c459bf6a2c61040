// Work done once per row or value: the preparations, the survey and rounding to the result type.
#pragma once

#include "cores.hpp"
#include "unit_scale.hpp"
#include "../half.h"

namespace mathops::MATHOPS_TARGET {

template <class T> struct Row {
    const DistanceParams& params;
    Columns<T> columns;
    const T* in;
    T* out;
    Size depth;

    // Replace each x by change(x, cursor). The first call must read `in`; later ones read `out`.
    template <class Change> MATHOPS_INLINE void map(const T* from, Change change) const {
        for_vectors<T>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            cursor.write(out, change(cursor.read(from), cursor));
        });
    }
    template <class Reduction = Sum, class TermOf>
    MATHOPS_INLINE T total(const T* from, TermOf term) const {
        return reduce_terms<T, Reduction>(depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            return term(cursor.read(from), cursor);
        });
    }
};

template <class T> T weighted_sum(const Row<T>& row, const T* from) {
    return row.total(from, [&](auto x, auto cursor) { return row.columns.weight(cursor) * x; });
}

// Copy the row at a scale where sums of squares are safe. The factor is a power of two.
template <class T> void copy_at_safe_scale(const Row<T>& row, const T* from) {
    const T largest = row.template total<Max>(from, [](auto x, auto) { return absolute(x); });
    T first = 1, second = 1;  // one factor could overflow
    if ((largest < T(0x1p-16) || largest > T(0x1p16)) && largest > 0 && largest <= kLargest<T>) {
        const int exponent = -ilogbl(largest);
        first = T(scalbnl(1, exponent / 2));
        second = T(scalbnl(1, exponent - exponent / 2));
    } else if (from == row.out) {
        return;
    }
    row.map(from, [&](auto x, auto) { return x * first * second; });
}

// Scale by the roots of the weights and then to length 1. Return the squared norm.
template <class T> T normalise(const Row<T>& row, const T* from) {
    if (row.columns.weights) {
        copy_at_safe_scale(row, from);
        from = row.out;
        row.map(from,
                [&](auto x, auto cursor) { return x * square_root(row.columns.weight(cursor)); });
    }
    auto squared_norm = [&](const T* values) {
        return row.total(values, [](auto x, auto) { return x * x; });
    };
    const UnitScale<T> unit(from, row.depth, squared_norm(from));
    row.map(from, [&](auto x, auto) { return unit(x); });
    return squared_norm(row.out);
}

// The weighted sum of size(x - centre).
template <class T, class SizeOf> T sum_about_centre(const Row<T>& row, SizeOf size) {
    const T* centre = static_cast<const T*>(row.params.centre);
    return row.total(row.in, [&](auto x, auto cursor) {
        return size(row.columns.weight(cursor), centre ? x - cursor.read(centre) : x);
    });
}

template <class T> T prepare_sum(const Row<T>& row) {
    return sum_about_centre(row, [](auto weight, auto x) { return weight * x; });
}

template <class T> T prepare_absolute_sum(const Row<T>& row) {
    return sum_about_centre(row, [](auto weight, auto x) { return weight * absolute(x); });
}

template <class T> T prepare_squared_norm(const Row<T>& row) {
    return sum_about_centre(row, [](auto weight, auto x) { return weight * x * x; });
}

template <class T> T prepare_unit(const Row<T>& row) { return normalise(row, row.in); }

template <class T> T prepare_centred_unit(const Row<T>& row) {
    copy_at_safe_scale(row, row.in);
    // The second round removes the rounding error of the first mean, which is as large as the
    // spread when the offset is huge.
    const T first = row.depth ? row.out[0] : 0;
    const T spread =
        row.template total<Max>(row.out, [&](auto x, auto) { return absolute(x - first); });
    for (int round = 0; round < 2; ++round) {
        const T mean = spread == 0 ? kNaN<T> : weighted_sum(row, row.out) / T(row.params.total);
        row.map(row.out, [&](auto x, auto) { return x - mean; });
    }
    return normalise(row, row.out);
}

// A row whose sums leave the range comes out as NaN or zeros, and all its pairs are redone.
template <class T> T prepare_standard(const Row<T>& row) {
    using V = Vec<T>;
    const T count = row.total(row.in, [](V x, auto) { return x == x ? splat<V>(1) : V{}; });
    const T mean = row.total(row.in, [](V x, auto) { return x == x ? x : V{}; }) / count;
    const T variance =
        row.total(row.in, [&](V x, auto) { return x == x ? (x - mean) * (x - mean) : V{}; }) / count;
    const T scale = variance > 0 ? 1 / square_root(variance) : 0;
    row.map(row.in, [&](V x, auto) { return (x - mean) * scale; });
    return 0;
}

template <class T> T prepare_simplex(const Row<T>& row) {
    copy_at_safe_scale(row, row.in);
    const T scale =
        T(row.params.total) / row.total(row.out, [](auto x, auto) { return absolute(x); });
    row.map(row.out, [&](auto x, auto) { return x * scale; });
    return row.total(row.out, [](auto x, auto) { return x < 0 ? x + kNaN<T> : x_log2_x(x); });
}

template <class T> T prepare_wrap(const Row<T>& row) {
    for (Size k = 0; k < row.depth; ++k) {
        // Each step is exact, which adding the period to a small negative value would not be.
        const T half = row.columns.half_box[k];
        T x = row.in[k];
        if (absolute(x) > 2 * half) x = T(fmodl(x, 2 * half));
        row.out[k] = x > half ? x - 2 * half : x < -half ? x + 2 * half : x;
    }
    return 0;
}

template <class T> T prepare_sphere(const Row<T>& row) {
    auto sine = [](T x) { return T(sizeof(T) > sizeof(double) ? sinl(x) : sin(double(x))); };
    auto cosine = [](T x) { return T(sizeof(T) > sizeof(double) ? cosl(x) : cos(double(x))); };
    const T latitude = row.in[0], longitude = row.in[1];
    row.out[0] = cosine(latitude) * cosine(longitude);
    row.out[1] = cosine(latitude) * sine(longitude);
    row.out[2] = sine(latitude);
    return 0;
}

template <class T, T (*PrepareRow)(const Row<T>&)>
void prepare(const DistanceParams* params, ColumnData data, Strided rows, Size count, Size depth,
             void* out, Size out_stride, void* stats) {
    for (Size i = 0; i < count; ++i) {
        const T* in = static_cast<const T*>(rows.data) + i * rows.stride;
        T* prepared = static_cast<T*>(out) + i * out_stride;
        static_cast<T*>(stats)[i] = PrepareRow({*params, {*params, data}, in, prepared, depth});
    }
}

template <class T> void survey(const void* values, Size count, Survey* found) {
    using V = Vec<T>;
    const V infinity = splat<V>(kInfinity<T>);
    constexpr T whole_from = 1 / kEpsilon<T>;  // adding this drops a fraction
    V lowest = infinity, highest = -infinity, smallest = infinity, fraction{};
    unsigned nan_lanes = 0;
    for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V x = cursor.read(static_cast<const T*>(values)), size = absolute(x);
        lowest = minimum(cursor.keep(x, infinity), lowest);
        highest = maximum(cursor.keep(x, -infinity), highest);
        smallest = minimum(size > 0 ? size : infinity, smallest);
        fraction = maximum(absolute((size + whole_from) - whole_from - size), fraction);
        nan_lanes |= lane_bits(is_nan(x));
    });
    for (int i = 0; i < kLanes<V>; ++i) {
        found->lowest = minimum(found->lowest, double(lane(lowest, i)));
        found->highest = maximum(found->highest, double(lane(highest, i)));
        found->smallest_nonzero = minimum(found->smallest_nonzero, double(lane(smallest, i)));
        found->is_whole &= lane(fraction, i) == 0;
    }
    found->has_nan |= nan_lanes != 0;
}

template <class T>
void convert(const void* values, Size count, Size itemsize, void* out, Size stride) {
    auto store_each = [&](auto round) {
        for (Size i = 0; i < count; ++i) {
            const auto rounded = round(static_cast<const T*>(values)[i]);
            memcpy(static_cast<char*>(out) + i * stride * sizeof rounded, &rounded, sizeof rounded);
        }
    };
    if (itemsize == 2) store_each([](T x) { return half_bits(double(x)); });
    else if (itemsize == sizeof(float)) store_each([](T x) { return float(x); });
    else if (itemsize == sizeof(double)) store_each([](T x) { return double(x); });
    else store_each([](T x) { return (long double)x; });
}

}  // namespace mathops::MATHOPS_TARGET
