#include "screen_api.h"
#include "reduce.hpp"

#if (MATHOPS_AVX512 && defined(__AVX512VNNI__)) || (MATHOPS_NEON && defined(__ARM_FEATURE_DOTPROD))
#  define MATHOPS_BYTE_PRODUCTS 1
#endif

namespace mathops::MATHOPS_TARGET {
namespace {

using Floats = Vec<float>;
using Words = Vec<int32_t>;

constexpr int kWidth = kLanes<Floats>, kVectors = 3, kPanelWidth = kVectors * kWidth;
constexpr int kTileRows = kRegisters / 4;  // the sums take three quarters of the registers
constexpr float kErrorFloor = 0x1p-55f;    // differences whose squares underflow sum to less

MATHOPS_INLINE float sum_of(Floats x) { return lane(merge_lanes<Sum>(x), 0); }

#if MATHOPS_BYTE_PRODUCTS
constexpr Size kColumnsPerWord = 4;
using Products = Words;
typedef int8_t Bytes __attribute__((vector_size(kWidth)));

#  if MATHOPS_NEON
constexpr int kQueryShift = 0;
MATHOPS_INLINE Words add_products(Words sum, Words query, Words candidates) {
    return Words(vdotq_s32(int32x4_t(sum), int8x16_t(query), int8x16_t(candidates)));
}
#  else
constexpr int kQueryShift = 128;  // the instruction takes one side unsigned
MATHOPS_INLINE Words add_products(Words sum, Words query, Words candidates) {
    // Around the intrinsic, GCC 12 moves each sum through memory.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(query), "v"(candidates));
    return sum;
}
#  endif

MATHOPS_INLINE Floats as_floats(Words sum) { return __builtin_convertvector(sum, Floats); }

Code encode(const float* point, const float* centre, Size depth, int32_t* words) {
    Floats largest{}, lost{};
    for_vectors<float>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        largest = larger_size(largest, cursor.read(point) - cursor.read(centre));
    });
    const float size = maximum(lane(merge_lanes<Max>(largest), 0), kErrorFloor);
    const float scale = size * (1.0f / 127), inverse = 127 / size;
    constexpr float whole_from = 0x1.8p23f;  // adding this rounds to a whole number
    Words squares{};
    for_vectors<float>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Floats x = cursor.read(point) - cursor.read(centre);
        const Floats rounded = (x * inverse + whole_from) - whole_from;
        const Floats rest = multiply_add(rounded, splat<Floats>(-scale), x);
        const Words whole = __builtin_convertvector(rounded, Words);
        const Bytes bytes = __builtin_convertvector(whole + kQueryShift, Bytes);
        memcpy(reinterpret_cast<char*>(words) + cursor.at, &bytes, sizeof bytes);
        lost = multiply_add(rest, rest, lost);
        squares += whole * whole;
    });
    const float squared_norm = float(merge_lanes<Sum>(squares)[0]) * scale * scale;
    const float rounding = 0x1p-10f * square_root(squared_norm);
    return {scale, squared_norm, 1.001f * square_root(sum_of(lost)) + rounding + kErrorFloor};
}

// A candidate's bytes are signed. Its sums start from what undoes the query's shift.
MATHOPS_INLINE int32_t candidate_word(int32_t word, int32_t& offset) {
    word ^= int32_t(kQueryShift * 0x01010101u);
    for (int i = 0; i < 4; ++i) offset -= kQueryShift * int8_t(word >> 8 * i);
    return word;
}
#else
constexpr Size kColumnsPerWord = 1;
using Products = Floats;

MATHOPS_INLINE Floats add_products(Floats sum, Words query, Words candidates) {
    return multiply_add(bit_cast<Floats>(query), bit_cast<Floats>(candidates), sum);
}
MATHOPS_INLINE Floats as_floats(Floats sum) { return sum; }
MATHOPS_INLINE int32_t candidate_word(int32_t word, int32_t&) { return word; }

Code encode(const float* point, const float* centre, Size depth, int32_t* words) {
    Floats squares{};
    for_vectors<float>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Floats x = cursor.read(point) - cursor.read(centre);
        store(words + cursor.at, bit_cast<Words>(x));
        squares = multiply_add(x, x, squares);
    });
    const float squared_norm = sum_of(squares), roundings = (2 * depth + 32) * 0x1p-24f;
    return {1, squared_norm, square_root(roundings * squared_norm) + kErrorFloor};
}
#endif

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
        return load(panel + row * kPanelWidth + v * kWidth);
    };
    const int32_t* const words = queries.words + first * queries.word_stride;
    const Size stride = queries.word_stride, word_count = queries.word_count;
    Products sums[Rows][kVectors];
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        MATHOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = bit_cast<Products>(read(PANEL_OFFSET, v));
    }
    for (Size k = 0; k < word_count; ++k) {
        Words candidates[kVectors];
        MATHOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) candidates[v] = read(PANEL_WORDS + k, v);
        MATHOPS_UNROLL
        for (int r = 0; r < Rows; ++r) {
            const Words query = splat<Words>(words[r * stride + k]);
            MATHOPS_UNROLL
            for (int v = 0; v < kVectors; ++v) {
                sums[r][v] = add_products(sums[r][v], query, candidates[v]);
            }
        }
    }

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
            const Floats product = as_floats(sums[r][v]) * bit_cast<Floats>(read(PANEL_SCALE, v));
            const Floats rest = multiply_add(product, splat<Floats>(-2 * code.scale),
                                             bit_cast<Floats>(read(PANEL_SQUARED_NORM, v)));
            const Floats reach = queries.reaches[first + r] + bit_cast<Floats>(read(PANEL_ERROR, v));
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
    static constexpr ScreenFunctions loops = {kPanelWidth, kColumnsPerWord, encode,
                                              place,       screen,          to_centres};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
