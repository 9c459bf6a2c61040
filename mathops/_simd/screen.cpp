#include "screen_api.h"
#include "screen_codes.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

void place(const int32_t* words, Size word_count, int32_t* panel, Size lane) {
    int32_t start = 0;
    for (Size k = 0; k < word_count; ++k) {
        panel[(1 + k) * kPanelWidth + lane] = candidate_word(words[k], start);
    }
    panel[lane] = start;
}

MATHOPS_INLINE const int32_t* panel_at(const Panels& panels, Size number) {
    return panels.words + number * (1 + panels.word_count) * kPanelWidth;
}

// Call `use(r, v, rests)` for each vector of pairs of `Rows` queries, from `first`, and one panel.
template <int Rows, class Use>
MATHOPS_INLINE void for_rests(const Strip& strip, int first, const Panels& panels, Size number,
                              Use use) {
    Products sums[Rows][kVectors];
    multiply({strip.words + first, panels.word_count, panel_at(panels, number)}, sums);
    const float* const scales = panels.scales + number * kPanelWidth;
    const float* const terms = panels.terms + number * kPanelWidth;
    for_tile<Rows>([&](int r, int v) MATHOPS_INLINE_LAMBDA {
        const Floats product = as_floats(sums[r][v]) * load(scales + v * kWidth);
        const Floats factor = splat<Floats>(-2 * strip.scales[first + r]);
        use(r, v, multiply_add(product, factor, load(terms + v * kWidth)));
    });
}

// Call `tile(rows, first)` for the strip's queries, where `rows` is a constant.
template <class Tile> MATHOPS_INLINE void for_rows(const Strip& strip, Tile tile) {
    int first = 0;
    for (; first + kTileRows <= strip.size; first += kTileRows) {
        tile(std::integral_constant<int, kTileRows>(), first);
    }
    for (; first + 3 <= strip.size; first += 3) tile(std::integral_constant<int, 3>(), first);
    for (; first < strip.size; ++first) tile(std::integral_constant<int, 1>(), first);
}

MATHOPS_INLINE uint64_t lanes_of_other_labels(const int32_t* labels, int32_t label) {
    uint64_t lanes = 0;
    for (int v = 0; v < kVectors; ++v) {
        lanes |= uint64_t(lane_bits(load(labels + v * kWidth) != label)) << v * kWidth;
    }
    return lanes;
}

MATHOPS_INLINE int lowest_lane(uint64_t lanes) {
    return unsigned(lanes) ? lowest_bit(lanes) : 32 + lowest_bit(lanes >> 32);
}

// Return where the hits now end.
template <HitRule Rule, int Rows>
Hit* screen_panel(const Strip& strip, int first, const Panels& panels, Size number, Hit* hits) {
    const Size start = number * kPanelWidth;
    // Hits are rare, so they are only marked here, with no branch.
    float rests[Rows][kPanelWidth];
    uint64_t lanes[Rows] = {};
    const float* const errors = panels.errors + start;
    const float* const reaches = Rule == BOTH_WAYS ? panels.reaches + start : nullptr;
    for_rests<Rows>(strip, first, panels, number,
                    [&](int r, int v, Floats rest) MATHOPS_INLINE_LAMBDA {
        Floats reach = splat<Floats>(strip.reaches[first + r]);
        if constexpr (Rule == BOTH_WAYS) reach = maximum(reach, load(reaches + v * kWidth));
        reach = (reach + strip.errors[first + r]) + load(errors + v * kWidth);
        const Floats term = splat<Floats>(strip.terms[first + r]);
        const Floats room = Rule == PRODUCT ? reach + reach : multiply_add(reach, reach, -term);
        store(&rests[r][v * kWidth], rest);
        lanes[r] |= uint64_t(lanes_at_most(rest, room)) << v * kWidth;
    });
    unsigned rows_hit = 0;
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) rows_hit |= unsigned(lanes[r] != 0) << r;
    for (; rows_hit; rows_hit &= rows_hit - 1) {
        const int r = lowest_bit(rows_hit);
        uint64_t left = lanes[r];
        if (panels.labels) {
            left &= lanes_of_other_labels(panels.labels + start, strip.labels[first + r]);
        }
        for (; left; left &= left - 1) {
            const int at = lowest_lane(left);
            *hits++ = {first + r, int32_t(start + at), rests[r][at]};
        }
    }
    return hits;
}

template <HitRule Rule>
Size screen_by(const Strip& strip, const Panels& panels, Size* next, Hit* hits) {
    Hit* end = hits;
    for (; *next < panels.count && end - hits < kAmpleHits; ++*next) {
        for_rows(strip, [&](auto rows, int first) MATHOPS_INLINE_LAMBDA {
            end = screen_panel<Rule, rows>(strip, first, panels, *next, end);
        });
    }
    return end - hits;
}

Size screen(HitRule rule, const Strip* strip, const Panels* panels, Size* next, Hit* hits) {
    if (rule == ONE_WAY) return screen_by<ONE_WAY>(*strip, *panels, next, hits);
    if (rule == BOTH_WAYS) return screen_by<BOTH_WAYS>(*strip, *panels, next, hits);
    return screen_by<PRODUCT>(*strip, *panels, next, hits);
}

void all_rests(const Strip* strip, const Panels* panels, float* rests, Size stride) {
    for (Size number = 0; number < panels->count; ++number) {
        for_rows(*strip, [&](auto rows, int first) MATHOPS_INLINE_LAMBDA {
            for_rests<rows>(*strip, first, *panels, number,
                            [&](int r, int v, Floats rest) MATHOPS_INLINE_LAMBDA {
                const Size at = number * kPanelWidth + v * kWidth;
                if (panels->labels) {
                    const auto is_same = load(panels->labels + at) == strip->labels[first + r];
                    rest = is_same ? splat<Floats>(NAN) : rest;
                }
                store(rests + (first + r) * stride + at, rest);
            });
        });
    }
}

Size list_between(const float* rests, Size count, float low, float high, int32_t* places) {
    Size size = 0;
    for (Size start = 0; start < count; start += 64) {
        uint64_t lanes = 0;
        for (Size at = 0; at < minimum<Size>(count - start, 64); at += kWidth) {
            const Floats rest = load(rests + start + at);
            const unsigned above = lanes_below(splat<Floats>(low), rest);
            lanes |= uint64_t(above & lanes_at_most(rest, splat<Floats>(high))) << at;
        }
        for (; lanes; lanes &= lanes - 1) places[size++] = int32_t(start + lowest_lane(lanes));
    }
    return size;
}

void project(const Panels* panels, const float* direction, float* out) {
    for (Size number = 0; number < panels->count; ++number) {
        const int32_t* const panel = panel_at(*panels, number);
        Floats sums[kVectors][kColumnsPerWord] = {};
        for (Size k = 0; k < panels->word_count; ++k) {
            MATHOPS_UNROLL
            for (int v = 0; v < kVectors; ++v) {
                MATHOPS_UNROLL
                for (int c = 0; c < kColumnsPerWord; ++c) {
                    const Floats factor = splat<Floats>(direction[k * kColumnsPerWord + c]);
                    const Floats column = column_of(read_panel(panel, 1 + k, v), c);
                    sums[v][c] = multiply_add(column, factor, sums[v][c]);
                }
            }
        }
        MATHOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
            const Size at = number * kPanelWidth + v * kWidth;
            for (int c = 1; c < kColumnsPerWord; ++c) sums[v][0] += sums[v][c];
            store(out + at, sums[v][0] * load(panels->scales + at));
        }
    }
}

constexpr int kCentreVectors = kWidth < 16 ? 2 : 1, kCentreRows = 8 / kCentreVectors;

template <int Rows>
void rows_to_centres(const float* const* points, Size depth, const float* centres,
                     Size centre_count, float* out) {
    for (Size at = 0; at < centre_count; at += kCentreVectors * kWidth) {
        Floats sums[Rows][kCentreVectors] = {};
        for (Size k = 0; k < depth; ++k) {
            const float* const columns = centres + k * centre_count + at;
            MATHOPS_UNROLL
            for (int r = 0; r < Rows; ++r) {
                MATHOPS_UNROLL
                for (int v = 0; v < kCentreVectors; ++v) {
                    const Floats difference = load(columns + v * kWidth) - points[r][k];
                    sums[r][v] = multiply_add(difference, difference, sums[r][v]);
                }
            }
        }
        MATHOPS_UNROLL
        for (int r = 0; r < Rows; ++r) {
            MATHOPS_UNROLL
            for (int v = 0; v < kCentreVectors; ++v) {
                store(out + r * centre_count + at + v * kWidth, sums[r][v]);
            }
        }
    }
}

void to_centres(const float* const* points, Size count, Size depth, const float* centres,
                Size centre_count, float* out) {
    Size r = 0;
    for (; r + kCentreRows <= count; r += kCentreRows) {
        rows_to_centres<kCentreRows>(points + r, depth, centres, centre_count,
                                     out + r * centre_count);
    }
    for (; r < count; ++r) {
        rows_to_centres<1>(points + r, depth, centres, centre_count, out + r * centre_count);
    }
}

struct Larger {
    static MATHOPS_INLINE Floats merge(Floats a, Floats b) { return maximum(a, b); }
};

template <int Sign> float largest_times(const float* values, Size count) {
    const Floats none = splat<Floats>(-kInfinity<float>);
    Floats most = none;
    for_vectors<float>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        most = maximum(most, cursor.keep(float(Sign) * cursor.read(values), none));
    });
    return lane(merge_lanes<Larger>(most), 0);
}

Size place_of_least(const float* values, Size count) {
    const Floats least = splat<Floats>(-largest_times<-1>(values, count));
    Size at = 0;
    while (at + kWidth < count && !lanes_at_most(load(values + at), least)) at += kWidth;
    while (values[at] > lane(least, 0)) ++at;
    return at;
}

}  // namespace

const ScreenFunctions* screen_loops() {
    static constexpr ScreenFunctions loops = {
        kPanelWidth, kColumnsPerWord, kInstructionsPerWord, query_words, encode, place, screen,
        all_rests, list_between, project, to_centres, largest_times<1>, place_of_least,
    };
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
