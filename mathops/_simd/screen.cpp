#include "screen_api.h"
#include "screen_codes.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

void place(Code code, const int32_t* words, Size word_count, int32_t* panel, Size lane) {
    int32_t offset = 0;
    for (Size k = 0; k < word_count; ++k) {
        panel[(PANEL_WORDS + k) * kPanelWidth + lane] = candidate_word(words[k], offset);
    }
    panel[PANEL_SCALE * kPanelWidth + lane] = bit_cast<int32_t>(code.scale);
    panel[PANEL_SQUARED_NORM * kPanelWidth + lane] = bit_cast<int32_t>(code.squared_norm);
    panel[PANEL_ERROR * kPanelWidth + lane] = bit_cast<int32_t>(code.error);
    panel[PANEL_OFFSET * kPanelWidth + lane] = offset;
}

struct Queries {
    const Code* codes;
    const float* reaches;
    const int32_t* words;
    Size word_stride, word_count;
};

// `Rows` queries, from `first`, against one panel. Return where the hits now end.
template <int Rows>
Hit* screen_panel(const Queries& queries, int first, const int32_t* panel, int64_t position,
                  Hit* hits) {
    auto read = [&](Size row, int v) MATHOPS_INLINE_LAMBDA {
        return bit_cast<Floats>(read_panel(panel, row, v));
    };
    const int32_t* const words = queries.words + first * queries.word_stride;
    Products sums[Rows][kVectors];
    multiply({words, queries.word_stride, queries.word_count, panel}, sums);

    // Hits are rare, so they are only marked here, with no branch.
    float partial[Rows][kPanelWidth];  // each square, less the query's squared norm
    uint64_t lanes[Rows];
    unsigned rows_hit = 0;
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        const Code& code = queries.codes[first + r];
        lanes[r] = 0;
        MATHOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
            const Floats product = as_floats(sums[r][v]) * read(PANEL_SCALE, v);
            const Floats rest =
                multiply_add(product, splat<Floats>(-2 * code.scale), read(PANEL_SQUARED_NORM, v));
            const Floats reach = queries.reaches[first + r] + read(PANEL_ERROR, v);
            const Floats room = multiply_add(reach, reach, splat<Floats>(-code.squared_norm));
            store(&partial[r][v * kWidth], rest);
            lanes[r] |= uint64_t(lanes_at_most(rest, room)) << v * kWidth;
        }
        rows_hit |= unsigned(lanes[r] != 0) << r;
    }
    for (; rows_hit; rows_hit &= rows_hit - 1) {
        const int r = lowest_bit(rows_hit);
        for (uint64_t left = lanes[r]; left; left &= left - 1) {
            const int at = unsigned(left) ? lowest_bit(left) : 32 + lowest_bit(left >> 32);
            const float square = partial[r][at] + queries.codes[first + r].squared_norm;
            *hits++ = {first + r, square, position + at};
        }
    }
    return hits;
}

Size screen(const Code* codes, const float* reaches, const int32_t* words, Size word_stride,
            Size query_count, const int32_t* panels, Size word_count, Size* next, Size stop,
            Hit* hits) {
    const Queries queries = {codes, reaches, words, word_stride, word_count};
    Hit* end = hits;
    for (; *next < stop && end - hits < kAmpleHits; ++*next) {
        const int32_t* panel = panels + *next * (PANEL_WORDS + word_count) * kPanelWidth;
        const int64_t position = *next * kPanelWidth;
        int first = 0;
        for (; first + kTileRows <= query_count; first += kTileRows) {
            end = screen_panel<kTileRows>(queries, first, panel, position, end);
        }
        for (; first + 3 <= query_count; first += 3) {
            end = screen_panel<3>(queries, first, panel, position, end);
        }
        for (; first < query_count; ++first) {
            end = screen_panel<1>(queries, first, panel, position, end);
        }
    }
    return end - hits;
}

template <int Rows>
void rows_to_centres(const float* const* points, Size depth, const float* centres,
                     Size centre_count, float* out) {
    for (Size at = 0; at < centre_count; at += kWidth) {
        Floats sums[Rows] = {};
        for (Size k = 0; k < depth; ++k) {
            const Floats column = load(centres + k * centre_count + at);
            MATHOPS_UNROLL
            for (int r = 0; r < Rows; ++r) {
                const Floats gap = column - points[r][k];
                sums[r] = multiply_add(gap, gap, sums[r]);
            }
        }
        MATHOPS_UNROLL
        for (int r = 0; r < Rows; ++r) store(out + r * centre_count + at, sums[r]);
    }
}

void to_centres(const float* const* points, Size count, Size depth, const float* centres,
                Size centre_count, float* out) {
    Size r = 0;
    for (; r + 8 <= count; r += 8) {
        rows_to_centres<8>(points + r, depth, centres, centre_count, out + r * centre_count);
    }
    for (; r < count; ++r) {
        rows_to_centres<1>(points + r, depth, centres, centre_count, out + r * centre_count);
    }
}

}  // namespace

const ScreenFunctions* screen_loops() {
    static constexpr ScreenFunctions loops = {
        kPanelWidth, kColumnsPerWord, kInstructionsPerWord, encode, place, screen, to_centres,
    };
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
