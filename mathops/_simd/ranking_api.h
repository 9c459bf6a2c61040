// The loops that count ordered pairs. Scores and labels come as keys that compare as they do.
#pragma once

#include "targets.h"

namespace mathops {

constexpr Size kKeyPadding = 8;  // the keys in the widest vector

struct PairTotals {
    double positive, negative, neutral;
};

// A set of ranks that can count its members below a rank. Rank r is bit r % 64 of word r / 64.
struct RankSet {
    uint64_t* words;
    int64_t* counters;  // room for 2 * word_count + kSpareCounters
    Size word_count;
};
constexpr Size kSpareCounters = 64;

// The ranks, in order of label, of the rows that share a label.
struct Ranks {
    int64_t start, stop;
};

struct RankingFunctions {
    // Up to this many rows, comparing all pairs is faster than sorting.
    Size largest_small_query;

    // Compare all pairs in each query. A pair weighs the sum of its `half_weights`, or 1 if that
    // is null. The arrays start at offsets[0], and have kKeyPadding more values at the end.
    // If `is_censored`, which needs weights, a pair counts only if its lower label is even.
    void (*compare_all)(const int64_t* scores, const int64_t* labels, const double* half_weights,
                        bool is_censored, const int64_t* offsets, Size query_count,
                        PairTotals* totals);

    // Make the counters agree with the words.
    void (*index_ranks)(RankSet);

    // Take the next rows in order of score, then label. The set holds the ranks of the `seen` rows
    // before them, and gains theirs. Find how many negative pairs each row is in.
    void (*count_negatives)(RankSet, Size seen, const int64_t* ranks, const Ranks* spans,
                            Size count, int64_t* negatives);

    // The same where the lower row of a pair must be an event. A second set holds only those.
    // `event_spans` are the spans as they would be if only events had ranks.
    void (*count_censored_negatives)(RankSet, RankSet events, Size seen, const int64_t* ranks,
                                     const Ranks* spans, const Ranks* event_spans, Size count,
                                     int64_t* negatives);
};

MATHOPS_LOOPS(RankingFunctions, ranking_loops)

}  // namespace mathops
