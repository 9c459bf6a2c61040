#include "keys_api.h"
#include "select_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using Keys = Vec<int64_t>;
using Halves = Vec<int32_t>;

// SSE2 cannot compare whole keys in vectors.
#if MATHOPS_AVX512
constexpr Size kMostKeys = 64, kMostCounted = 256;
#elif MATHOPS_AVX2
constexpr Size kMostKeys = 64, kMostCounted = 128;
#else
constexpr Size kMostKeys = kIsVector<Halves> ? 32 : 8, kMostCounted = 32;
#endif
constexpr int kVectors = kLanes<Halves> == 16 ? 1 : 2, kGroup = kVectors * kLanes<Halves>;

struct Larger {
    template <class V> static MATHOPS_INLINE V merge(V a, V b) { return maximum(a, b); }
};

MATHOPS_INLINE Keys keys_below(const int64_t* keys, Size count, Keys own) {
    Keys below{};
    for (Size i = 0; i < count; ++i) below = keys[i] < own ? below + 1 : below;
    return below;
}

void count_below(const int64_t* keys, Size count, int64_t* counts) {
    for_vectors<int64_t>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        cursor.write(counts, keys_below(keys, count, cursor.read(keys)));
    });
}

// It is the largest of the keys that at most `rank` others are below.
int64_t whole_key_at_rank(const int64_t* keys, Size count, Size rank) {
    const Keys none = splat<Keys>(INT64_MIN);
    Keys found = none;
    for_vectors<int64_t>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Keys own = cursor.keep(cursor.read(keys), none);
        found = maximum(found, keys_below(keys, count, own) <= rank ? own : none);
    });
    return lane(merge_lanes<Larger>(found), 0);
}

// The same for halves, which are padded to whole groups with the least that there is.
int32_t half_at_rank(const int32_t* halves, Size count, int32_t rank) {
    const Halves none = splat<Halves>(INT32_MIN);
    Halves found = none;
    for (Size start = 0; start < count; start += kGroup) {
        Halves own[kVectors], below[kVectors] = {};
        for (int v = 0; v < kVectors; ++v) own[v] = load(halves + start + v * kLanes<Halves>);
        for (Size i = 0; i < count; ++i) {
            MATHOPS_UNROLL
            for (int v = 0; v < kVectors; ++v) {
                below[v] = halves[i] < own[v] ? below[v] + 1 : below[v];
            }
        }
        for (int v = 0; v < kVectors; ++v) found = maximum(found, below[v] <= rank ? own[v] : none);
    }
    return lane(merge_lanes<Larger>(found), 0);
}

// 32 bits of each key, from the last that they all share, take half the lanes and usually decide.
int64_t key_at_rank(const int64_t* keys, Size count, Size rank) {
    int32_t halves[kMostKeys + kGroup];
    uint64_t differing = 0;
    for (Size i = 0; i < count; ++i) differing |= keys[i] ^ keys[0];
    const int shift = minimum(maximum(int(bit_length(differing)) - 31, 0), 32);
    for (Size i = 0; i < count; ++i) halves[i] = int32_t(keys[i] >> shift);
    for (Size i = 0; i < kGroup; ++i) halves[count + i] = INT32_MIN;
    const int32_t found = half_at_rank(halves, count, int32_t(rank));
    int32_t tied_count = 0, place = 0;
    for (int32_t i = 0; i < int32_t(count); ++i) {
        tied_count += halves[i] == found;
        place += halves[i] == found ? i : 0;
    }
    return tied_count == 1 ? keys[place] : whole_key_at_rank(keys, count, rank);
}

}  // namespace

const SelectFunctions* select_loops() {
    static constexpr SelectFunctions loops = {kMostKeys, kMostCounted, key_at_rank, count_below};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
