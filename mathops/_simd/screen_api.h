// The loops of the screen, which compares float32 points in low precision.
//
// A point is *encoded* about its cell's centre c, as a scale s and a vector q of bytes, where the
// CPU's vectors multiply those, and otherwise of float32 with s = 1. For two codes about one
// centre, the root of `square` below is within the sum of their `error`s of the points' distance:
//
//   - Each s q is at most |x - c - s q| from its point, and the triangle inequality adds those.
//   - `square` is |s q|^2 + |s' q'|^2 - 2 s s' q.q', with at most g = 16 roundings of the two
//     squared norms for bytes, whose products are exact, and 2 depth + 16 for float32. An error
//     of g (a^2 + b^2) in a square is at most sqrt(g) (a + b) in its root.
//
// `error` is the sum of those two parts, and of a floor that covers underflow.
#pragma once

#include "targets.h"

namespace mathops {

constexpr Size kStripQueries = 8;
constexpr Size kWidestPanel = 48;
constexpr Size kAmpleHits = 32;  // `screen` returns after the panel that brings it this many
constexpr Size kMostHits = kAmpleHits + kStripQueries * kWidestPanel;

struct Code {
    float scale, squared_norm, error;
};

// The queries that are taken at once. A pair's `square` is its query's term plus its *rest*, which
// is the candidate's term less 2 s s' q.q'. About one centre, the terms are the squared norms.
struct Strip {
    Size size;
    const int32_t* words[kStripQueries];
    float scales[kStripQueries], terms[kStripQueries], errors[kStripQueries];
    float reaches[kStripQueries];
    int32_t labels[kStripQueries];
};

// A run of candidates. A panel holds the codes of `panel_width` of them, one in each lane: a row
// of 32-bit words from which their sums start, and then a row for each word of the codes.
struct Panels {
    const int32_t* words;
    Size count, word_count;
    const float *scales, *terms, *errors;  // by place in the run. A term of NaN hides a candidate.
    const float* reaches;                  // for BOTH_WAYS
    const int32_t* labels;                 // if not null, a query skips those with its own
};

// With e the sum of a pair's two errors, it is a hit if:
enum HitRule {
    ONE_WAY,    // sqrt(square) - e is at most the query's reach
    BOTH_WAYS,  // it is at most that or the candidate's reach
    PRODUCT,    // rest / 2 - e is at most the query's reach
};

struct Hit {
    int32_t query, place;  // in the strip, and in the run
    float rest;
};

struct ScreenFunctions {
    Size panel_width, columns_per_word, instructions_per_word;

    // Count the words that `encode` may write. A query's code needs them all.
    Size (*query_words)(Size depth);
    Code (*encode)(const float* point, const float* centre, Size depth, int32_t* words);
    // Put a code in a panel's lane.
    void (*place)(const int32_t* words, Size word_count, int32_t* panel, Size lane);
    // List the hits from panel `*next` on, and advance it. Return their number.
    Size (*screen)(HitRule, const Strip*, const Panels*, Size* next, Hit* hits);
    // Write every rest, or NaN for a pair that is skipped, in a row of `stride` for each query.
    void (*all_rests)(const Strip*, const Panels*, float* rests, Size stride);
    // List the places whose rest is above `low` and at most `high`, among a multiple of
    // `panel_width`. Return their number.
    Size (*list_between)(const float* rests, Size count, float low, float high, int32_t* places);
    // Write each candidate's s q.direction, with at most depth + 2 roundings. The direction has
    // zeros up to a whole word.
    void (*project)(const Panels*, const float* direction, float* out);
    // The squared distances of `count` points to each of `centre_count` centres, which is a
    // multiple of 16. The centres are the columns of `centres`. Each result has at most
    // depth + 2 roundings.
    void (*to_centres)(const float* const* points, Size count, Size depth, const float* centres,
                       Size centre_count, float* out);
    // Of some values, which are no NaN, find the largest, or the first of the least.
    float (*largest)(const float* values, Size count);
    Size (*place_of_least)(const float* values, Size count);
};

MATHOPS_LOOPS(ScreenFunctions, screen_loops)
namespace dotprod { const ScreenFunctions* screen_loops(); }
namespace avx2_vnni { const ScreenFunctions* screen_loops(); }
namespace avx512_vnni { const ScreenFunctions* screen_loops(); }

// The same, with the target's instruction for dot products of bytes if it has one.
static inline const ScreenFunctions* best_screen_loops(Target target) {
#if MATHOPS_DOTPROD_TARGET
    if (target == DOTPROD) return dotprod::screen_loops();
#endif
#if MATHOPS_AVX2_VNNI_TARGET
    if (target == AVX2_VNNI) return avx2_vnni::screen_loops();
#endif
#if MATHOPS_X86_TARGETS
    if (target >= AVX512_VNNI) return avx512_vnni::screen_loops();
#endif
    return screen_loops(target);
}

}  // namespace mathops
