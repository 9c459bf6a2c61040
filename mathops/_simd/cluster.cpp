#include "cluster_api.h"
#include "reduce.hpp"
#include "widen.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

template <class T> double smallest(const void* data, Size count) {
    using V = Vec<T>;
    constexpr int chains = 4;  // hides the latency of a minimum
    const T* values = static_cast<const T*>(data);
    const V none = splat<V>(kInfinity<T>);
    V least[chains] = {none, none, none, none};
    Size at = 0;
    for (; at + chains * kLanes<V> <= count; at += chains * kLanes<V>) {
        MATHOPS_UNROLL
        for (int i = 0; i < chains; ++i) {
            least[i] = minimum(load(values + at + i * kLanes<V>), least[i]);
        }
    }
    V all = minimum(minimum(least[0], least[1]), minimum(least[2], least[3]));
    for_vectors<T>(at, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        all = minimum(cursor.keep(cursor.read(values), none), all);
    });
    return lane(merge_lanes<Min>(all), 0);
}

template <class T> double largest_size(const void* data, Size count) {
    const T* values = static_cast<const T*>(data);
    return reduce_terms<T, Max>(count, [=](auto cursor) MATHOPS_INLINE_LAMBDA {
        return absolute(cursor.read(values));
    });
}

template <class T> double add_and_sum(const void* data, Size count, double* totals) {
    using V = Vec<double>;
    constexpr int lanes = kLanes<V>;
    const T* values = static_cast<const T*>(data);
    auto add = [=](Size at) MATHOPS_INLINE_LAMBDA {
        const V value = load_as_double(values + at);
        store(totals + at, load(totals + at) + value);
        return value;
    };
    V sums{};
    Size at = 0;
    for (; at + 2 * lanes <= count; at += 2 * lanes) sums += add(at) + add(at + lanes);
    double sum = lane(merge_lanes<Sum>(sums), 0);
    for (; at < count; ++at) {
        totals[at] += values[at];
        sum += values[at];
    }
    return sum;
}

template <class T> constexpr Size kPanelLanes = kPanelBytes / sizeof(T);

// Multiply `Queries` queries from `first_query` by two vectors of lanes from `first_lane`.
template <class T, int Queries>
MATHOPS_INLINE void panel_tile(const T* panel, Size depth, Size first_lane, const T* queries,
                                Size first_query, PanelHits* found) {
    using V = Vec<T>;
    constexpr int lanes = kLanes<V>;
    panel += first_lane;
    queries += first_query;
    V sums[Queries][2];
    MATHOPS_UNROLL
    for (int q = 0; q < Queries; ++q) {
        sums[q][0] = sums[q][1] = splat<V>(queries[depth * kPanelQueries + q]);
    }
    for (Size line = 0; line < depth; ++line, panel += kPanelLanes<T>, queries += kPanelQueries) {
        const V left = load(panel), right = load(panel + lanes);
        MATHOPS_UNROLL
        for (int q = 0; q < Queries; ++q) {
            const V factor = splat<V>(queries[q]);
            sums[q][0] = multiply_add(factor, left, sums[q][0]);
            sums[q][1] = multiply_add(factor, right, sums[q][1]);
        }
    }
    V least = splat<V>(kInfinity<T>);
    MATHOPS_UNROLL
    for (int q = 0; q < Queries; ++q) least = minimum(sums[q][0], minimum(sums[q][1], least));
    if (MATHOPS_LIKELY(!lanes_at_most(least, V{}))) return;

    T products[Queries * 2 * lanes];
    MATHOPS_UNROLL
    for (int i = 0; i < 2 * Queries; ++i) store(products + i * lanes, sums[i / 2][i % 2]);
    for (int i = 0; i < 2 * Queries; ++i) {
        const T* part = products + i * lanes;
        for (unsigned bits = lanes_at_most(load(part), V{}); bits; bits &= bits - 1) {
            const int at = lowest_bit(bits);
            found->hits[found->count++] = {int32_t(first_query + i / 2),
                                           int32_t(first_lane + i % 2 * lanes + at), part[at]};
        }
    }
}

template <class T, int Queries>
Size find_hits_by(const T* panels, Size depth, Size panel, Size stop, const T* queries,
                  Size query_count, PanelHits* found) {
    found->count = 0;
    for (; panel < stop; ++panel) {
        const T* lines = panels + panel * depth * kPanelLanes<T>;
        for (Size query = 0; query < query_count; query += Queries) {
            for (Size at = 0; at < kPanelLanes<T>; at += 2 * kLanes<Vec<T>>) {
                panel_tile<T, Queries>(lines, depth, at, queries, query, found);
            }
        }
        if (found->count) break;
    }
    return panel;
}

template <class T>
Size find_hits(const void* panels, Size depth, Size panel, Size stop, const void* queries,
               Size query_count, PanelHits* found) {
    const auto loop = query_count == 1 ? find_hits_by<T, 1> : find_hits_by<T, kRegisters / 4>;
    return loop(static_cast<const T*>(panels), depth, panel, stop, static_cast<const T*>(queries),
                query_count, found);
}

bool are_finite(const double* values, Size count) {
    using Bits = Signed<Vec<double>>;
    Bits spoiled{};
    for_vectors<double>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const auto value = cursor.read(values);
        spoiled |= bit_cast<Bits>(value - value);  // NaN, or else 0
    });
    return !lane_bits(spoiled != 0);
}

// This is left to the vectoriser.
void widen(const float* values, Size count, double* __restrict out) {
    for (Size i = 0; i < count; ++i) out[i] = values[i];
}

double squared_distance(const double* a, const double* b, const double* scales, Size depth) {
    return reduce_terms<double>(depth, [=](auto cursor) MATHOPS_INLINE_LAMBDA {
        const auto anchors = cursor.read(a) - cursor.read(b);
        const auto offsets = cursor.read(a + depth) - cursor.read(b + depth);
        const auto diff = (anchors + offsets) * cursor.read(scales);
        return diff * diff;
    });
}

Size select_edges(const double* lengths, Size count, EdgeEnds row, EdgeEnds others,
                  int32_t* selected) {
    using V = Vec<double>;
    const V limit = splat<V>(*row.limits);
    const int64_t component = *row.components;
    Size found = 0;
    for_vectors<double>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V length = cursor.keep(cursor.read(lengths), splat<V>(kNaN<double>));
        unsigned bits = lanes_at_most(length, maximum(cursor.read(others.limits), limit));
        if (MATHOPS_LIKELY(!bits)) return;
        bits &= lane_bits(load_first(others.components + cursor.at, cursor.count) != component);
        for (; bits; bits &= bits - 1) selected[found++] = int32_t(cursor.at + lowest_bit(bits));
    });
    return found;
}

template <class T>
constexpr TypedClusterFunctions kTyped = {smallest<T>, largest_size<T>, add_and_sum<T>,
                                          find_hits<T>};

}  // namespace

const ClusterFunctions* cluster_loops() {
    static constexpr ClusterFunctions loops = {
        kTyped<float>, kTyped<double>, are_finite, widen, squared_distance, select_edges,
    };
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
