#include "elementary.hpp"
#include "reduce.hpp"
#include "statistics_api.h"
#include "widen.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using V = Vec<double>;

void find_buckets(const double* values, Size count, Buckets range, int64_t* buckets) {
    using Bits = Vec<int64_t>;
    const Bits last = splat<Bits>(range.last);
    for_vectors<int64_t>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Bits bits = bit_cast<Bits>(load_first(values + cursor.at, cursor.count));
        // The first maximum keeps the subtraction from overflowing.
        const Bits bucket = (maximum(bits, Bits{}) >> range.shift) - range.first;
        cursor.write(buckets, minimum(maximum(bucket, Bits{}), last));
    });
}

// 2^(shift + y). The shift joins only the exponent's field, so that it costs y no digits.
template <class T> MATHOPS_INLINE V shifted_power(V y, int shift) {
    const double bias = kExponentBias<double> + shift, rounder = kRounder<double> + bias;
    // At these ends the power is 0 and infinity. A NaN stays in y.
    y = minimum(splat<V>(2 * kExponentBias<double> + 1 - bias), maximum(splat<V>(-bias), y));
    const V field = y + rounder;
    const V power = bit_cast<V>(bit_cast<Unsigned<V>>(field) << kFractionBits<double>);
    return exp2_near_zero<V, T>(y - (field - rounder)) * power;
}

template <class T> void find_terms(const T* distances, Size count, Term term, double* terms) {
    auto apply = [&](auto formula) MATHOPS_INLINE_LAMBDA {
        Size at = 0;
        for (; at + kLanes<V> <= count; at += kLanes<V>) {
            store(terms + at, formula(load_as_double(distances + at) * term.rate));
        }
        if (at == count) return;
        T last[kLanes<Vec<T>>];
        store(last, load_first(distances + at, count - at));
        store_first(terms + at, formula(load_as_double(last) * term.rate), count - at);
    };
    switch (term.shape) {
    case GAUSSIAN_TERM: return apply([=](V t) { return shifted_power<T>(-t * t, term.shift); });
    case EXPONENTIAL_TERM: return apply([=](V t) { return shifted_power<T>(-t, term.shift); });
    case LINEAR_TERM: return apply([](V t) { return t; });
    }
}

double weighted_sum(const double* terms, const double* weights, Size count) {
    constexpr int chains = 4;  // hides the latency of a sum
    V sums[chains] = {};
    Size at = 0;
    for (; at + chains * kLanes<V> <= count; at += chains * kLanes<V>) {
        MATHOPS_UNROLL
        for (int i = 0; i < chains; ++i) {
            const Size start = at + i * kLanes<V>;
            sums[i] = multiply_add(load(terms + start), load(weights + start), sums[i]);
        }
    }
    for_vectors<double>(at, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        sums[0] = multiply_add(cursor.read(terms), cursor.read(weights), sums[0]);
    });
    return lane(merge_lanes<Sum>((sums[0] + sums[1]) + (sums[2] + sums[3])), 0);
}

void add_multiple(const double* terms, double weight, Size count, double* totals) {
    for_vectors<double>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V sum = multiply_add(cursor.read(terms), splat<V>(weight), cursor.read(totals));
        cursor.write(totals, sum);
    });
}

Size find_farthest(const double* distances, const int32_t* rows, Size count) {
    V largest{};
    for_vectors<double>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        largest = maximum(cursor.read(distances), largest);
    });
    largest = merge_lanes<Max>(largest);
    Size best = -1;
    for_vectors<double>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        unsigned ties = lanes_at_most(largest, cursor.read(distances)) & ((1u << cursor.count) - 1);
        for (; ties; ties &= ties - 1) {
            const Size at = cursor.at + lowest_bit(ties);
            if (best < 0 || rows[at] < rows[best]) best = at;
        }
    });
    return best;
}

}  // namespace

const StatisticsFunctions* statistics_loops() {
    static constexpr StatisticsFunctions loops = {
        find_buckets, find_terms<double>, find_terms<float>,
        weighted_sum, add_multiple,       find_farthest,
    };
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
