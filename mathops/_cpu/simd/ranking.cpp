// Implements ranking_api.h.
#include "reduce.hpp"
#include "target.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using Keys = Vec<int64_t>;
using Weights = Vec<double>;
constexpr Size kKeyLanes = kLanes<Keys>;
static_assert(kKeyLanes <= kKeyPadding);

// Measured break-even with sorting, for each lane of a vector.
constexpr Size kSmallRowsPerLane = 40;

// Lanes hold the row with the higher label, so each pair is counted once.
template <bool IsWeighted>
MATHOPS_INLINE PairTotals compare_query(const int64_t* scores, const int64_t* labels,
                                        const double* half_weights, Size start, Size stop) {
    using Total = std::conditional_t<IsWeighted, Weights, Keys>;
    constexpr int64_t lowest_key = std::numeric_limits<int64_t>::min();
    Total positive{}, negative{}, neutral{};
    for (Size i = start; i < stop; i += kKeyLanes) {
        const auto inside = first_lanes<Keys>(minimum(stop - i, kKeyLanes));
        const Keys label = inside ? load(labels + i) : splat<Keys>(lowest_key);
        const Keys score = load(scores + i);
        Total higher{}, lower{}, tied{};  // short sums keep the rounding error small
        for (Size j = start; j < stop; ++j) {
            Total amount = splat<Total>(1);
            if constexpr (IsWeighted) amount = load(half_weights + i) + half_weights[j];
            amount = label > labels[j] ? amount : Total{};
            higher = score > scores[j] ? higher + amount : higher;
            lower = score < scores[j] ? lower + amount : lower;
            tied = score == scores[j] ? tied + amount : tied;
        }
        positive += higher;
        negative += lower;
        neutral += tied;
    }
    auto close = [](Total total) MATHOPS_INLINE_LAMBDA {
        return double(lane(merge_lanes<Sum>(total), 0));
    };
    return {close(positive), close(negative), close(neutral)};
}

void compare_all(const int64_t* scores, const int64_t* labels, const double* half_weights,
                 const int64_t* offsets, Size query_count, PairTotals* totals) {
    for (Size query = 0; query < query_count; ++query) {
        const Size start = offsets[query] - offsets[0], stop = offsets[query + 1] - offsets[0];
        totals[query] = half_weights
                            ? compare_query<true>(scores, labels, half_weights, start, stop)
                            : compare_query<false>(scores, labels, nullptr, start, stop);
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

void index_ranks(RankSet set) { CountTree(set).index(); }

// Tied scores come in rising order of label, so a tie is neither of the two kinds counted here.
void count_negatives(RankSet set, Size seen, const int64_t* ranks, const Span* spans, Size count,
                     int64_t* negatives) {
    CountTree tree(set);
    for (Size i = 0; i < count; ++i) {
        const int64_t earlier_and_higher = seen + i - tree.count_below(spans[i].stop);
        const int64_t later_and_lower = spans[i].start - tree.count_below(spans[i].start);
        negatives[i] = earlier_and_higher + later_and_lower;
        tree.insert(ranks[i]);
    }
}

}  // namespace

void fill_ranking(Target& target) {
    target.ranking = {kSmallRowsPerLane * kKeyLanes, compare_all, index_ranks, count_negatives};
}

}  // namespace mathops::MATHOPS_TARGET
