// Reductions along one row whose error does not grow with the row's length.
#pragma once

#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

// A reduction has an identity, a merge, and a fold: the merge for long chains.
struct Sum {
    template <class V> static MATHOPS_INLINE V identity() { return V{}; }
    template <class V> static MATHOPS_INLINE V merge(V a, V b) { return a + b; }

    // Kahan's summation. The carry is dropped at infinity, where it would be NaN.
    template <class V> static MATHOPS_INLINE void fold(V& total, V& carry, V x) {
        V corrected = x - carry;
        V next = total + corrected;
        carry = absolute(next) <= kLargest<Element<V>> ? (next - total) - corrected : V{};
        total = next;
    }
};

// The maximum of values whose sign bit is clear. A NaN wins.
struct Max {
    template <class V> static MATHOPS_INLINE V identity() { return V{}; }
    template <class V> static MATHOPS_INLINE V merge(V a, V b) {
#if MATHOPS_SSE2
        constexpr bool compares_as_integers = kIsVector<V> && kIsNarrow<V>;
#else
        constexpr bool compares_as_integers = kIsVector<V>;
#endif
        // Such floats are ordered like their bits, with NaN above infinity.
        if constexpr (compares_as_integers) return V(maximum(Signed<V>(a), Signed<V>(b)));
        else return is_nan(b) ? b : maximum(b, a);
    }
    template <class V> static MATHOPS_INLINE void fold(V& total, V&, V x) {
        total = merge(total, x);
    }
};

// The minimum. A NaN wins.
struct Min {
    template <class V> static MATHOPS_INLINE V identity() {
        return splat<V>(kInfinity<Element<V>>);
    }
    template <class V> static MATHOPS_INLINE V merge(V a, V b) {
        return is_nan(b) ? b : minimum(b, a);
    }
    template <class V> static MATHOPS_INLINE void fold(V& total, V&, V x) {
        total = merge(total, x);
    }
};

template <class V, int N> struct Sums {
    V part[N];
    MATHOPS_INLINE V& operator[](int i) { return part[i]; }
    MATHOPS_INLINE const V& operator[](int i) const { return part[i]; }
};

template <class Reduction, class V, int N> MATHOPS_INLINE Sums<V, N> empty_sums() {
    Sums<V, N> sums;
    MATHOPS_UNROLL
    for (int i = 0; i < N; ++i) sums[i] = Reduction::template identity<V>();
    return sums;
}

struct AsItIs {
    template <class V> static MATHOPS_INLINE V close(V sum) { return sum; }
};

// Run step(sums, cursor) over `length` columns. Each lane of the result sums its own columns.
// Format::close converts from the format in which `step` accumulates.
template <class T, class Reduction, int N, class Format = AsItIs, class Step>
MATHOPS_INLINE Sums<Vec<T>, N> reduce_by_lane(Size length, Step step) {
    using V = Vec<T>;
    constexpr Size run_length = 16 * kLanes<V>;
    Sums<V, N> total, carry;
    Size start = 0;
    do {
        auto run = empty_sums<Reduction, V, N>();
        for_vectors<T>(start, minimum(start + run_length, length),
                       [&](auto cursor) MATHOPS_INLINE_LAMBDA {
                           auto next = run;
                           step(next, cursor);
                           MATHOPS_UNROLL
                           for (int i = 0; i < N; ++i) run[i] = cursor.keep(next[i], run[i]);
                       });
        MATHOPS_UNROLL
        for (int i = 0; i < N; ++i) run[i] = Format::close(run[i]);
        if (length <= run_length) return run;
        MATHOPS_UNROLL
        for (int i = 0; i < N; ++i) {
            if (start == 0) total[i] = run[i], carry[i] = V{};
            else Reduction::fold(total[i], carry[i], run[i]);
        }
        start += run_length;
    } while (start < length);
    return total;
}

// The same, but every lane of the result holds the answer.
template <class T, class Reduction, int N, class Format = AsItIs, class Step>
MATHOPS_INLINE Sums<Vec<T>, N> reduce(Size length, Step step) {
    auto total = reduce_by_lane<T, Reduction, N, Format>(length, step);
    MATHOPS_UNROLL
    for (int i = 0; i < N; ++i) total[i] = merge_lanes<Reduction>(total[i]);
    return total;
}

// Merge the lanes of four vectors, in the order of `merge_lanes` but with half the shuffles.
template <class Reduction, class V>
MATHOPS_INLINE void merge_four(const Sums<V, 4>& x, Element<V>* out) {
    constexpr int quarter = kLanes<V> / 4;
    if constexpr (quarter == 0) {
        MATHOPS_UNROLL
        for (int i = 0; i < 4; ++i) out[i] = lane(merge_lanes<Reduction>(x[i]), 0);
    } else {
        const V even = merge_two<Reduction, 2 * quarter>(x[0], x[2]);
        const V odd = merge_two<Reduction, 2 * quarter>(x[1], x[3]);
        const V quarters = merge_two<Reduction, quarter>(even, odd);
        const V all = merge_lanes<Reduction, V, quarter / 2>(quarters);
        MATHOPS_UNROLL
        for (int i = 0; i < 4; ++i) out[i] = all[i * quarter];
    }
}

// Reduce term(cursor) over `length` columns.
template <class T, class Reduction = Sum, class Term>
MATHOPS_INLINE T reduce_terms(Size length, Term term) {
    auto step = [&](auto& sums, auto cursor) MATHOPS_INLINE_LAMBDA {
        sums[0] = Reduction::merge(sums[0], term(cursor));
    };
    return lane(reduce<T, Reduction, 1>(length, step)[0], 0);
}

}  // namespace mathops::MATHOPS_TARGET
