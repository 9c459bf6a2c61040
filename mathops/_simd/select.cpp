#include "select_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using Keys = Vec<int64_t>;

#if MATHOPS_AVX512
constexpr Size kMostKeys = 64;
#elif MATHOPS_AVX2
constexpr Size kMostKeys = 32;
#else
constexpr Size kMostKeys = 8;  // two lanes at best, and SSE2 cannot compare them
#endif

struct Larger {
    static MATHOPS_INLINE Keys merge(Keys a, Keys b) { return maximum(a, b); }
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
int64_t key_at_rank(const int64_t* keys, Size count, Size rank) {
    const Keys none = splat<Keys>(INT64_MIN);
    Keys found = none;
    for_vectors<int64_t>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Keys own = cursor.keep(cursor.read(keys), none);
        found = maximum(found, keys_below(keys, count, own) <= rank ? own : none);
    });
    return lane(merge_lanes<Larger>(found), 0);
}

}  // namespace

const SelectFunctions* select_loops() {
    static constexpr SelectFunctions loops = {kMostKeys, key_at_rank, count_below};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
