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

constexpr Size kScreenedQueries = 8;  // that `screen` takes at once
constexpr Size kWidestPanel = 48;
constexpr Size kAmpleHits = 16;  // `screen` returns after the panel that brings it this many
constexpr Size kMostHits = kAmpleHits + kScreenedQueries * kWidestPanel;

struct Code {
    float scale, squared_norm, error;
};

// A panel holds the codes of `panel_width` candidates, one in each lane. It has a row of 32-bit
// words for each of these, and then one for each word of the codes.
enum PanelRow { PANEL_SCALE, PANEL_SQUARED_NORM, PANEL_ERROR, PANEL_OFFSET, PANEL_WORDS };

struct Hit {
    int32_t query;  // of those in the call
    float square;
    int64_t position;  // the panel's number times its width, plus the lane
};

struct ScreenFunctions {
    Size panel_width, columns_per_word, instructions_per_word;

    // Write the words of a query's code. There must be room for twice as many, and 16 more.
    Code (*encode)(const float* point, const float* centre, Size depth, int32_t* words);
    // Put a code in a panel's lane. An unused lane must have a squared norm of NaN.
    void (*place)(Code, const int32_t* words, Size word_count, int32_t* panel, Size lane);
    // List the pairs for which sqrt(square) may be at most the query's reach plus the candidate's
    // error. Go from panel `*next`, and advance it towards `stop`. Return the number of hits.
    Size (*screen)(const Code* codes, const float* reaches, const int32_t* words, Size word_stride,
                   Size query_count, const int32_t* panels, Size word_count, Size* next, Size stop,
                   Hit* hits);
    // The squared distances of `count` points to each of `centre_count` centres, which is a
    // multiple of 16. The centres are the columns of `centres`. Each result has at most
    // depth + 2 roundings.
    void (*to_centres)(const float* const* points, Size count, Size depth, const float* centres,
                       Size centre_count, float* out);
};

MATHOPS_LOOPS_UP_TO(avx512_popcnt, ScreenFunctions, screen_loops)

}  // namespace mathops
