// Splits a node of the k-d tree, a column at a time.
#include "tree_lanes.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

struct Least {
    template <class V> static MATHOPS_INLINE V merge(V a, V b) { return minimum(a, b); }
};
struct Greatest {
    template <class V> static MATHOPS_INLINE V merge(V a, V b) { return maximum(a, b); }
};

template <class T> void extent(const void* values, Size count, double* low_and_high) {
    using V = Vec<T>;
    const T* const x = static_cast<const T*>(values);
    const V first = splat<V>(x[0]);
    V low = first, high = first;
    for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V next = cursor.keep(cursor.read(x), first);
        low = minimum(low, next);
        high = maximum(high, next);
    });
    low_and_high[0] = lane(merge_lanes<Least>(low), 0);
    low_and_high[1] = lane(merge_lanes<Greatest>(high), 0);
}

template <class T> Size mark(const void* values, Size count, double pivot, uint16_t* marks) {
    const Vec<T> pivots = splat<Vec<T>>(T(pivot));
    Size marked = 0;
    for (Size start = 0; start < count; start += kMarkBits) {
        unsigned bits = 0;
        for_vectors<T>(start, minimum(start + kMarkBits, count), [&](auto cursor) {
            bits |= lanes_below(cursor.read(static_cast<const T*>(values)), pivots)
                    << (cursor.at - start);
        });
        bits &= first_bits(count - start);
        marks[start / kMarkBits] = uint16_t(bits);
        marked += count_bits(bits);
    }
    return marked;
}

template <class T> void separate(void* values, Size count, const uint16_t* marks, void* spare) {
    T* const x = static_cast<T*>(values);
    T* const others = static_cast<T*>(spare);
    Size marked = 0, unmarked = 0;
#if MATHOPS_COMPRESS
    using V = Vec<T>;
    for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const size_t at = cursor.at;
        const unsigned bits = marks[at / kMarkBits] >> at % kMarkBits & first_bits(cursor.count);
        const V all = cursor.read(x);
        cursor.at = marked;  // the store ends no later than the values just read
        cursor.write(x, compress(bits, all));
        store(others + unmarked, compress(~bits, all));
        marked += count_bits(bits);
        unmarked += cursor.count - count_bits(bits);
    });
#else
    for (Size start = 0; start < count; start += kMarkBits) {
        unsigned bits = marks[start / kMarkBits];
        for (Size i = start; i < minimum(start + kMarkBits, count); ++i, bits >>= 1) {
            x[marked] = others[unmarked] = x[i];
            marked += bits & 1;
            unmarked += ~bits & 1;
        }
    }
#endif
    memcpy(x + marked, others, unmarked * sizeof(T));
}

template <class T> constexpr BuildFunctions build_functions() {
    return {extent<T>, mark<T>, separate<T>, separate<int32_t>};
}

}  // namespace

const TreeBuildTable* tree_build_loops() {
    static constexpr TreeBuildTable table = {{build_functions<float>(), build_functions<double>()}};
    return &table;
}

}  // namespace mathops::MATHOPS_TARGET
