// From a core's sums to distances: the forms and the values.
#pragma once

#include "../elementary.hpp"
#include "../reduce.hpp"
#include "../roots.hpp"
#include "api.h"

namespace mathops::MATHOPS_TARGET {

template <class T> using Table = Sums<Vec<T>, 6>;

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
    FORM_NEGATED,     // -s, lowered by guard * sa * sb
};

template <class T, Form Kind> struct FormOf {
    using V = Vec<T>;
    T guard, floor, total;
    explicit FormOf(const DistanceParams& params)
        : guard(T(params.guard)), floor(T(params.floor)), total(T(params.total)) {}

    // Rewrite the sums, and return the lowest first sum to trust.
    MATHOPS_INLINE V operator()(Table<T>& sums, V stat_a, V stat_b) const {
        const V both = stat_a + stat_b;
        if constexpr (Kind == FORM_GUARDED || Kind == FORM_OVERLAP) {
            if constexpr (Kind == FORM_OVERLAP) sums[0] = multiply_add(sums[0], splat<V>(-2), both);
            sums[1] = both;
            return multiply_add(both, splat<V>(guard), splat<V>(floor));
        } else if constexpr (Kind == FORM_COSINE) {
            // One correctly rounded quotient, so that equal ratios of whole numbers stay equal.
            V size = square_root(sums[0] * sums[0] / (stat_a * stat_b));
            sums[0] = 2 * (sums[0] < 0 ? 1 + size : 1 - size);
            return splat<V>(2 * guard);
        } else if constexpr (Kind == FORM_SCALED_DOT) {
            sums[0] = multiply_add(sums[0] * (stat_a * stat_b), splat<V>(-2), splat<V>(2));
            return splat<V>(2 * guard);
        } else if constexpr (Kind == FORM_ENTROPY) {
            V magnitude = guard * (both / total + floor);
            sums[0] = multiply_add(sums[0], splat<V>(-2), both);
            return magnitude * magnitude * total;
        } else if constexpr (Kind == FORM_NEGATED) {
            sums[0] = V{} - multiply_add(guard * stat_a, stat_b, sums[0]);
            return splat<V>(-kLargest<T>);
        } else {
            sums[1] = stat_a - sums[0];
            sums[2] = stat_b - sums[0];
            sums[3] = (total - both) + sums[0];
            return V{};
        }
    }
};

// A screen finds, in a few operations, lanes whose sum in its form is sure to be above a limit.
// A NaN is never far. Other forms have none, and are computed.
template <class T, Form Kind> struct Screen {
    Vec<T> threshold;
    Screen(const DistanceParams&, T) {}
    MATHOPS_INLINE void set_limit(Vec<T> limit) { threshold = limit; }
};

// A sum at the guard is within the tolerance, so even a doubtful one is off by far less than
// kSlack times that.
template <class T> struct Screen<T, FORM_OVERLAP> {
    using V = Vec<T>;
    static constexpr T kSlack = T(0x1p-10), kSafeSize = kLargest<T> / 16;
    T share, base;
    V threshold;

    // Only beside sizes above kSafeSize can a row whose statistic has overflowed be near.
    Screen(const DistanceParams& params, T stat_a)
        : share((1 - kSlack * T(params.guard)) / 2),
          base(stat_a < kSafeSize ? share * stat_a - kSlack * T(params.floor) / 2
                                  : -kInfinity<T>) {}
    MATHOPS_INLINE void set_limit(V limit) {
        const V lowered = multiply_add(limit, splat<V>(-(1 + kSlack) / 2), splat<V>(base));
        threshold = limit < kSafeSize ? lowered : splat<V>(-kInfinity<T>);
    }
    MATHOPS_INLINE unsigned operator()(V sum, V stat_b) const {
        return lanes_below(multiply_add(stat_b, splat<V>(-share), sum), threshold);
    }
};

// Compares signed squares of cosines, with neither a quotient nor a root.
template <class T> struct Screen<T, FORM_COSINE> {
    using V = Vec<T>;
    T stat_a, trusted;
    V threshold;

    Screen(const DistanceParams& params, T stat) : stat_a(stat), trusted(T(2 * params.guard)) {}
    MATHOPS_INLINE void set_limit(V limit) {
        const V cosine = (1 - 16 * kEpsilon<T>) - maximum(splat<V>(trusted), limit) * T(0.5);
        threshold = cosine * absolute(cosine) * stat_a;
    }
    MATHOPS_INLINE unsigned operator()(V sum, V stat_b) const {
        return lanes_below(sum * absolute(sum), threshold * stat_b);
    }
};

// A value has `kSums` inputs. A first sum outside [lowest, highest] may have left the type's
// range. Above `sum_limit`, the distance is sure to exceed a bound.
template <class T, int SumCount> struct ValueBase {
    static constexpr int kSums = SumCount;
    T lowest = -kInfinity<T>, highest = kInfinity<T>;

    explicit ValueBase(const DistanceParams&) {}
    Vec<T> sum_limit(Vec<T>) const { return splat<Vec<T>>(kInfinity<T>); }
    MATHOPS_INLINE unsigned doubts(const Table<T>& sums) const {
        using V = Vec<T>;
        return lanes_below(sums[0], splat<V>(lowest)) | lanes_below(splat<V>(highest), sums[0]);
    }
};

// (s / divisor)^(1 / root)
template <class T> struct NormValue : ValueBase<T, 1> {
    using V = Vec<T>;
    static constexpr double kLargestPolishedRoot = 64;
    T divisor;
    double root;
    const double* inverse_root;
    RootTaker take_root;

    explicit NormValue(const DistanceParams& params)
        : ValueBase<T, 1>(params),
          divisor(T(params.divisor)),
          root(params.root),
          inverse_root(params.inverse_root) {
        if (params.checks_range) {
            this->lowest = T(params.underflow_margin) * kSmallestNormal<T>;
            this->highest = kLargest<T>;
        }
    }

    MATHOPS_INLINE V sum_limit(V bound) const {
        if (root != 1 && root != 2) return splat<V>(kInfinity<T>);
        return (root == 2 ? bound * bound : bound) * (divisor * (1 + 8 * kEpsilon<T>));
    }

    MATHOPS_INLINE V operator()(const Table<T>& sums) const {
        V sum = sums[0];
        if (divisor != 1) sum /= divisor;
        return root == 2   ? take_root(sum)
               : root == 1 ? sum
                           : general_root(sum, root, inverse_root);
    }

    static V general_root(V sum, double root, const double* inverse_root) {
        V y = Raiser<T>(inverse_root[0], inverse_root[1])(sum);
        if (root > 2 && root <= kLargestPolishedRoot && root == unsigned(root)) {
            // One step of Newton's method, which makes the root of 27 exactly 3.
            V step = (whole_power(y, unsigned(root)) - sum) / sum * T(inverse_root[0]);
            y = absolute(step) < 16 * kEpsilon<T> ? y - y * step : y;
        }
        return y;
    }
};

// The root of s, scaled up for the missing columns, which the second sum counts.
template <class T> struct NanNormValue : NormValue<T> {
    static constexpr int kSums = 2;
    T total;

    explicit NanNormValue(const DistanceParams& params)
        : NormValue<T>(params), total(T(params.total)) {
        this->highest = kLargest<T> / (2 * total);
    }
    Vec<T> sum_limit(Vec<T>) const { return splat<Vec<T>>(kInfinity<T>); }
    MATHOPS_INLINE Vec<T> operator()(const Table<T>& sums) const {
        return square_root(sums[0] * total / (total - sums[1]));
    }
};

// s as it is. Terms that underflowed matter only to a sum near 0. Even then a sum of exactly 0
// stands for no normal number, unless the weights are huge.
template <class T> struct SignedValue : ValueBase<T, 1> {
    using V = Vec<T>;
    T smallest, trusted_up_to;

    explicit SignedValue(const DistanceParams& params)
        : ValueBase<T, 1>(params),
          smallest(T(params.underflow_margin) * kSmallestNormal<T>),
          trusted_up_to(params.total * kEpsilon<T> < 1 ? 0 : -1) {}
    MATHOPS_INLINE V sum_limit(V bound) const { return bound; }
    MATHOPS_INLINE unsigned doubts(const Table<T>& sums) const {
        const V size = absolute(sums[0]);
        return lanes_below(splat<V>(kLargest<T>), size) |
               (lanes_below(splat<V>(trusted_up_to), size) & lanes_below(size, splat<V>(smallest)));
    }
    MATHOPS_INLINE V operator()(const Table<T>& sums) const { return sums[0]; }
};

template <class T> struct QuotientValue : ValueBase<T, 2> {
    explicit QuotientValue(const DistanceParams& params) : ValueBase<T, 2>(params) {
        if (params.checks_range) this->highest = kLargest<T>;
    }
    MATHOPS_INLINE Vec<T> operator()(const Table<T>& sums) const { return sums[0] / sums[1]; }
};

template <class T> struct AngleValue : ValueBase<T, 1> {
    using ValueBase<T, 1>::ValueBase;
    MATHOPS_INLINE Vec<T> sum_limit(Vec<T> bound) const {
        return bound < 2 ? 2 * bound : splat<Vec<T>>(kInfinity<T>);
    }
    MATHOPS_INLINE Vec<T> operator()(const Table<T>& sums) const {
        return minimum(splat<Vec<T>>(2), sums[0] * T(0.5));
    }
};

// 1 - r, from the core "nan_moments" of standardised rows. Let A and B be the rows' norms about
// their means on the common columns. Their squared gaps add up to
//     Q = 2 A B (1 - r) + (A - B)^2 + (sum a - sum b)^2 / n,
// in which the last two terms are small, as the rows lack only some columns. So nearly parallel
// rows keep their digits, which they would not in sum ab.
//
// A pair is trusted if centring takes at most 1/5 of each sum of squares, and those two terms at
// most 1/3 of Q. With sums that are off by e of their terms' sizes, A^2 and B^2 are then off by
// 2.4 e, and d = 1 - r by e (3.9 d + 1.6 sqrt(d (d + 4))) <= 9.5 e sqrt(d). At e = 85 roundings,
// that is within the 900 sqrt(d) of float64.
template <class T> struct NanAngleValue : ValueBase<T, 6> {
    using V = Vec<T>;
    using ValueBase<T, 6>::ValueBase;
    static constexpr T kLeastSpread = T(0x1p-100);  // far above any term that underflows
    struct Moments { V spread_a, spread_b, norms, excess; };

    static MATHOPS_INLINE Moments moments(const Table<T>& sums) {
        const V share = 1 / sums[1], shift = sums[2] - sums[3];
        const V spread_a = sums[4] - sums[2] * sums[2] * share;
        const V spread_b = sums[5] - sums[3] * sums[3] * share;
        const V a = square_root(spread_a), b = square_root(spread_b);
        return {spread_a, spread_b, a * b, multiply_add(a - b, a - b, shift * shift * share)};
    }
    MATHOPS_INLINE unsigned doubts(const Table<T>& sums) const {
        const Moments found = moments(sums);
        return ~(lanes_below(sums[4] * T(0.8) + kLeastSpread, found.spread_a) &
                 lanes_below(sums[5] * T(0.8) + kLeastSpread, found.spread_b) &
                 lanes_at_most(3 * found.excess, sums[0]));
    }
    MATHOPS_INLINE V operator()(const Table<T>& sums) const {
        const Moments found = moments(sums);
        return minimum(splat<V>(2), (sums[0] - found.excess) / (2 * found.norms));
    }
};

// The angle between two unit vectors, from the core "chords".
template <class T> struct ArcValue : ValueBase<T, 2> {
    using ValueBase<T, 2>::ValueBase;
    // A chord is shorter than its arc.
    MATHOPS_INLINE Vec<T> sum_limit(Vec<T> bound) const {
        return bound * bound * (1 + 32 * kEpsilon<T>);
    }
    MATHOPS_INLINE Vec<T> operator()(const Table<T>& sums) const {
        return 2 * unit_circle_angle(square_root(sums[0]) * T(0.5), square_root(sums[1]) * T(0.5));
    }
};

enum Formula {
    NO_FORMULA,
    FORMULA_DICE,
    FORMULA_HAMMING,
    FORMULA_JACCARD,
    FORMULA_ROGERSTANIMOTO,
    FORMULA_RUSSELLRAO,
    FORMULA_SOKALSNEATH,
    FORMULA_YULE,
};

// A formula of the contingency table.
template <class T> struct BooleanValue : ValueBase<T, 4> {
    using V = Vec<T>;
    Formula formula;
    explicit BooleanValue(const DistanceParams& params)
        : ValueBase<T, 4>(params), formula(Formula(params.formula)) {}

    MATHOPS_INLINE V operator()(const Table<T>& sums) const {
        const V both = sums[0], one = sums[1] + sums[2], neither = sums[3];
        switch (formula) {
        case FORMULA_DICE: return one / (2 * both + one);
        case FORMULA_HAMMING: return one / (both + neither + one);
        case FORMULA_JACCARD: return one == 0 ? V{} : one / (both + one);
        case FORMULA_ROGERSTANIMOTO: return 2 * one / (both + neither + 2 * one);
        case FORMULA_RUSSELLRAO: return (one + neither) / (both + neither + one);
        case FORMULA_SOKALSNEATH: return 2 * one / (both + 2 * one);
        case FORMULA_YULE: {
            const V crossed = sums[1] * sums[2];
            return crossed == 0 ? V{} : 2 * crossed / (both * neither + crossed);
        }
        case NO_FORMULA: break;
        }
        return splat<V>(kNaN<T>);
    }
};

MATHOPS_INLINE void append_lanes(unsigned lanes, Size start, int32_t* list, Size& count) {
    for (; lanes; lanes &= lanes - 1) list[count++] = int32_t(start + lowest_bit(lanes));
}

// The form "deferred", which reads no sums and leaves every pair to be redone.
inline void defer_all(const DistanceParams*, SumsView, Strided, Strided, Size count, void*,
                      Findings* findings) {
    for (Size k = 0; k < count; ++k) {
        findings->doubtful[k] = int32_t(k);
        if (findings->selected) findings->selected[k] = int32_t(k);
    }
    findings->doubtful_count = count;
    findings->selected_count = findings->selected ? count : 0;
}

template <class T, Form Kind, class ValueType>
void finish(const DistanceParams* params, SumsView view, Strided stats_a, Strided stats_b,
            Size count, void* out, Findings* findings) {
    using V = Vec<T>;
    const FormOf<T, Kind> form(*params);
    const ValueType value(*params);
    const T scale = T(params->result_scale);
    int32_t* const doubtful = findings->doubtful;
    int32_t* const selected = findings->selected;
    Size doubtful_count = 0, selected_count = 0;

    auto reader = [](Strided stats) {
        const T* const data = static_cast<const T*>(stats.data);
        return [data, varies = stats.stride != 0, first = splat<V>(*data)](auto cursor) {
            return varies ? cursor.read(data) : first;
        };
    };
    const auto stat_a = reader(stats_a), stat_b = reader(stats_b);
    // Fill `sums`, and return the lowest first sum to trust.
    auto read_sums = [&](auto cursor, Table<T>& sums) MATHOPS_INLINE_LAMBDA {
        MATHOPS_UNROLL
        for (int i = 0; i < (Kind == FORM_DIRECT ? ValueType::kSums : 1); ++i) {
            sums[i] = cursor.read(static_cast<const T*>(view.data) + i * view.plane);
        }
        if constexpr (Kind == FORM_DIRECT) return V{};
        else return form(sums, stat_a(cursor), stat_b(cursor));
    };
    // A form doubts a NaN, which it may have made itself.
    auto doubts_of = [&](const Table<T>& sums, V trusted) MATHOPS_INLINE_LAMBDA {
        return value.doubts(sums) | (Kind == FORM_DIRECT ? 0 : ~lanes_at_most(trusted, sums[0]));
    };

    if (!selected) {
        for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            Table<T> sums{};
            const V trusted = read_sums(cursor, sums);
            const unsigned doubts = doubts_of(sums, trusted) & ((1u << cursor.count) - 1);
            append_lanes(doubts, cursor.at, doubtful, doubtful_count);
            cursor.write(static_cast<T*>(out), value(sums) * scale);
        });
    } else {
        const T* const column_bounds = static_cast<const T*>(findings->column_bounds);
        const V row_bound = splat<V>(T(findings->bound)), highest = splat<V>(value.highest);
        Screen<T, Kind> screen(*params, *static_cast<const T*>(stats_a.data));
        auto set_bound = [&](V bound) MATHOPS_INLINE_LAMBDA {
            const V limit = value.sum_limit(scale == 1 ? bound : bound / scale);
            screen.set_limit(maximum(splat<V>(value.lowest), limit));
        };
        auto far_lanes = [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            if constexpr (Kind == FORM_OVERLAP || Kind == FORM_COSINE) {
                return screen(cursor.read(static_cast<const T*>(view.data)), stat_b(cursor));
            } else {
                Table<T> sums{};
                const V trusted = read_sums(cursor, sums);
                V least = screen.threshold;
                if constexpr (Kind != FORM_DIRECT) least = maximum(trusted, least);
                const unsigned far = lanes_below(least, sums[0]) & lanes_at_most(sums[0], highest);
                return Kind == FORM_NEGATED ? far & ~value.doubts(sums) : far;
            }
        };
        V bound = row_bound;
        set_bound(bound);
        for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            const unsigned lanes = (1u << cursor.count) - 1;
            if (column_bounds) {
                bound = maximum(cursor.read(column_bounds), row_bound);
                set_bound(bound);
            }
            if (MATHOPS_LIKELY((far_lanes(cursor) & lanes) == lanes)) return;

            Table<T> sums{};
            const V trusted = read_sums(cursor, sums);
            const V distances = value(sums) * scale;
            const unsigned doubts = doubts_of(sums, trusted) & lanes;
            const unsigned within = ~lanes_below(bound, distances) & lanes;
            cursor.write(static_cast<T*>(out), distances);
            append_lanes(doubts, cursor.at, doubtful, doubtful_count);
            append_lanes(doubts | within, cursor.at, selected, selected_count);
        });
    }
    findings->doubtful_count = doubtful_count;
    findings->selected_count = selected_count;
}

}  // namespace mathops::MATHOPS_TARGET
