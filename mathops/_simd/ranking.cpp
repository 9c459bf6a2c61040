// Implements ranking_api.h.
#include "ranking_api.h"
#include "prefetch.h"
#include "reduce.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using Keys = Vec<int64_t>;
using Weights = Vec<double>;
constexpr Size kKeyLanes = kLanes<Keys>;
static_assert(kKeyLanes <= kKeyPadding);

// About the break-even with sorting. SSE2 cannot compare vectors of 64-bit integers.
#if MATHOPS_SSE2 || !MATHOPS_VECTORS
constexpr Size kLargestSmallQuery = 16;
#else
constexpr Size kLargestSmallQuery = 40 * kKeyLanes;
#endif

// Lanes past `stop` get a label that is above no other.
MATHOPS_INLINE Keys load_labels(const int64_t* labels, Size start, Size stop) {
    constexpr int64_t lowest_key = std::numeric_limits<int64_t>::min();
    const auto inside = first_lanes<Keys>(minimum(stop - start, kKeyLanes));
    return inside ? load(labels + start) : splat<Keys>(lowest_key);
}

template <class V> MATHOPS_INLINE Element<V> add_lanes(V x) { return lane(merge_lanes<Sum>(x), 0); }

// The three counts share one integer, so that a pair costs one addition.
constexpr int64_t kField = 1 << 20, kHigher = 1, kLower = kField, kTied = kField * kField;
static_assert(kLargestSmallQuery * kLargestSmallQuery < kField);

MATHOPS_INLINE PairTotals count_query(const int64_t* scores, const int64_t* labels, Size start,
                                      Size stop) {
    Keys above{}, below{};  // by whether the lane has the higher label or the lower
    for (Size i = start; i < stop; i += kKeyLanes) {
        const Size count = minimum(stop - i, kKeyLanes);
        const Keys label = load_labels(labels, i, stop), score = load(scores + i);
        auto compare_scores = [&](Size j) MATHOPS_INLINE_LAMBDA {
            const Keys unless_higher = score < scores[j] ? splat<Keys>(kLower) : splat<Keys>(kTied);
            return score > scores[j] ? splat<Keys>(kHigher) : unless_higher;
        };
        Keys next_below = below;
        for (Size j = start; j < i; ++j) {
            const Keys outcome = compare_scores(j);
            above = label > labels[j] ? above + outcome : above;
            next_below = label < labels[j] ? next_below + outcome : next_below;
        }
        below = first_lanes<Keys>(count) ? next_below : below;
        for (Size j = i; j < i + count; ++j) {  // these pairs come up from both ends
            above = label > labels[j] ? above + compare_scores(j) : above;
        }
    }
    const uint64_t up = add_lanes(above), down = add_lanes(below);
    auto field = [](uint64_t counts, int64_t unit) { return int32_t(counts / unit % kField); };
    return {double(field(up, kHigher) + field(down, kLower)),
            double(field(up, kLower) + field(down, kHigher)), double(field(up + down, kTied))};
}

// Lanes hold the row with the higher label, so each pair is weighed once.
MATHOPS_INLINE PairTotals weigh_query(const int64_t* scores, const int64_t* labels,
                                      const double* half_weights, bool is_censored, Size start,
                                      Size stop) {
    constexpr int64_t highest_key = std::numeric_limits<int64_t>::max();
    Weights positive{}, negative{}, neutral{};
    for (Size i = start; i < stop; i += kKeyLanes) {
        const Keys label = load_labels(labels, i, stop), score = load(scores + i);
        const Weights half_weight = load(half_weights + i);
        Weights higher{}, lower{}, tied{};  // short sums keep the rounding error small
        for (Size j = start; j < stop; ++j) {
            const int64_t below = labels[j] & int64_t(is_censored) ? highest_key : labels[j];
            const Weights amount = label > below ? half_weight + half_weights[j] : Weights{};
            higher = score > scores[j] ? higher + amount : higher;
            lower = score < scores[j] ? lower + amount : lower;
            tied = score == scores[j] ? tied + amount : tied;
        }
        positive += higher;
        negative += lower;
        neutral += tied;
    }
    return {add_lanes(positive), add_lanes(negative), add_lanes(neutral)};
}

void compare_all(const int64_t* scores, const int64_t* labels, const double* half_weights,
                 bool is_censored, const int64_t* offsets, Size query_count, PairTotals* totals) {
    for (Size query = 0; query < query_count; ++query) {
        const Size start = offsets[query] - offsets[0], stop = offsets[query + 1] - offsets[0];
        totals[query] = half_weights
                            ? weigh_query(scores, labels, half_weights, is_censored, start, stop)
                            : count_query(scores, labels, start, stop);
    }
}

MATHOPS_INLINE int count_bits(uint64_t word) {
#if defined(__GNUC__)
    return __builtin_popcountll(word);
#else
    int count = 0;
    for (; word; word &= word - 1) ++count;
    return count;
#endif
}

// A tree over the words of a RankSet. Each node counts the members under its earlier siblings.
// Unlike in a Fenwick tree, every operation visits each level once, so no branch is mispredicted.
class CountTree {
    static constexpr int kFanBits = 3, kFan = 1 << kFanBits, kMostLevels = 64 / kFanBits;
    uint64_t* words;
    Size word_count;
    int64_t* levels[kMostLevels + 1];
    int depth = 0;

public:
    explicit CountTree(RankSet set) : words(set.words), word_count(set.word_count) {
        // Siblings fill one cache line.
        levels[0] = set.counters + -uintptr_t(set.counters) % kCacheLine / sizeof(int64_t);
        for (Size nodes = word_count; nodes > 1; ++depth) {
            nodes = (nodes + kFan - 1) / kFan;
            levels[depth + 1] = levels[depth] + nodes * kFan;
        }
    }

    void index() {
        memset(levels[0], 0, (levels[depth] + 1 - levels[0]) * sizeof(int64_t));
        for (Size word = 0; word < word_count; ++word) levels[0][word] = count_bits(words[word]);
        for (int level = 0; level < depth; ++level) {
            int64_t* parent = levels[level + 1];
            for (int64_t* node = levels[level]; node < levels[level + 1]; node += kFan, ++parent) {
                for (int i = 0; i < kFan; ++i) {
                    const int64_t members = node[i];
                    node[i] = *parent;
                    *parent += members;
                }
            }
        }
    }

    // The upper levels are small enough to stay in cache.
    MATHOPS_INLINE void expect(uint64_t rank) const {
        const uint64_t node = rank / 64;
        prefetch(words + node);
        prefetch(levels[0] + node);
        if (depth > 1) prefetch(levels[1] + node / kFan);
    }

    MATHOPS_INLINE int64_t count_below(uint64_t rank) const {
        uint64_t node = rank / 64;
        int64_t count = count_bits(words[node] & ((uint64_t(1) << rank % 64) - 1));
        for (int level = 0; level < depth; ++level, node /= kFan) count += levels[level][node];
        return count;
    }

    MATHOPS_INLINE void insert(uint64_t rank) {
        static constexpr int64_t step[2 * kFan] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
        uint64_t node = rank / 64;
        words[node] |= uint64_t(1) << rank % 64;
        for (int level = 0; level < depth; ++level, node /= kFan) {
            int64_t* siblings = levels[level] + node / kFan * kFan;
            const int64_t* is_later = step + (kFan - 1 - node % kFan);
            MATHOPS_UNROLL
            for (int i = 0; i < kFan; i += kKeyLanes) {
                store(siblings + i, load(siblings + i) + load(is_later + i));
            }
        }
    }
};

constexpr Size kLookahead = 12;  // rows: about as many cache misses as a core keeps in flight

void index_ranks(RankSet set) { CountTree(set).index(); }

// Tied scores come in rising order of label, so a tie is neither of the two kinds counted here.
void count_negatives(RankSet set, Size seen, const int64_t* ranks, const Ranks* spans, Size count,
                     int64_t* negatives) {
    CountTree tree(set);
    for (Size i = 0; i < count; ++i) {
        if (i + kLookahead < count) tree.expect(ranks[i + kLookahead]);
        const int64_t earlier_and_higher = seen + i - tree.count_below(spans[i].stop);
        const int64_t later_and_lower = spans[i].start - tree.count_below(spans[i].start);
        negatives[i] = earlier_and_higher + later_and_lower;
        tree.insert(ranks[i]);
    }
}

void count_censored_negatives(RankSet set, RankSet event_set, Size seen, const int64_t* ranks,
                              const Ranks* spans, const Ranks* event_spans, Size count,
                              int64_t* negatives) {
    CountTree tree(set), events(event_set);
    for (Size i = 0; i < count; ++i) {
        if (i + kLookahead < count) {
            tree.expect(ranks[i + kLookahead]);
            events.expect(ranks[i + kLookahead]);
        }
        negatives[i] = event_spans[i].start - events.count_below(spans[i].start);
        if (event_spans[i].stop > event_spans[i].start) {
            negatives[i] += seen + i - tree.count_below(spans[i].stop);
            events.insert(ranks[i]);
        }
        tree.insert(ranks[i]);
    }
}

}  // namespace

const RankingFunctions* ranking_loops() {
    static constexpr RankingFunctions loops = {kLargestSmallQuery, compare_all, index_ranks,
                                               count_negatives, count_censored_negatives};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
