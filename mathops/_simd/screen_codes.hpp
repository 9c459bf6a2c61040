// The screen's codes on each CPU target, and their dot products. screen_api.h has their bounds.
#pragma once

#include "prefetch.h"
#include "reduce.hpp"
#include "screen_api.h"

#if (MATHOPS_AVX512 && defined(__AVX512VNNI__)) || (MATHOPS_AVX2 && defined(__AVXVNNI__)) || \
    (MATHOPS_NEON && defined(__ARM_FEATURE_DOTPROD))
#  define MATHOPS_BYTE_DOTS 1  // one instruction adds four products of bytes to a 32-bit sum
#elif MATHOPS_AVX512 || MATHOPS_AVX2
#  define MATHOPS_BYTE_PAIRS 1  // one adds two such products, and another adds that to a 16-bit sum
#endif

namespace mathops::MATHOPS_TARGET {
namespace {

using Floats = Vec<float>;
using Words = Vec<int32_t>;

constexpr int kWidth = kLanes<Floats>;
// A tile's sums take three quarters of the registers, or half if its products need some too.
#if MATHOPS_BYTE_PAIRS && MATHOPS_AVX2
constexpr int kVectors = 2;
#else
constexpr int kVectors = 3;
#endif
constexpr int kTileRows = kRegisters / 4, kPanelWidth = kVectors * kWidth;
// A cell's panels follow each other. For a single query they come from memory, a page ahead.
constexpr Size kBytesAhead = 4096, kRowBytes = kPanelWidth * sizeof(int32_t);
constexpr float kErrorFloor = 0x1p-55f;  // differences whose squares underflow sum to less

MATHOPS_INLINE float sum_of(Floats x) { return lane(merge_lanes<Sum>(x), 0); }

MATHOPS_INLINE Words read_panel(const int32_t* panel, Size row, int vector) {
    return load(panel + row * kPanelWidth + vector * kWidth);
}

// The queries' words, with a panel's.
struct Operands {
    const int32_t* const* words;
    Size word_count;
    const int32_t* panel;
};

// Apply `add(sum, query, candidates)` to each sum of a tile, for the words from `start` to `stop`.
template <int Rows, class Sums, class Add>
MATHOPS_INLINE void add_words(Operands in, Size start, Size stop, Sums (&sums)[Rows][kVectors],
                              Add add) {
    for (Size k = start; k < stop; ++k) {
        Words candidates[kVectors];
        MATHOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) candidates[v] = read_panel(in.panel, 1 + k, v);
        const uintptr_t ahead = uintptr_t(in.panel) + k * kRowBytes + kBytesAhead;
        MATHOPS_UNROLL
        for (Size at = 0; at < kRowBytes; at += kCacheLine) prefetch(ahead + at);
        MATHOPS_UNROLL
        for (int r = 0; r < Rows; ++r) {
            const Words query = splat<Words>(in.words[r][k]);
            MATHOPS_UNROLL
            for (int v = 0; v < kVectors; ++v) sums[r][v] = add(sums[r][v], query, candidates[v]);
        }
    }
}

template <int Rows, class Body> MATHOPS_INLINE void for_tile(Body body) {
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        MATHOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) body(r, v);
    }
}

#if MATHOPS_BYTE_DOTS || MATHOPS_BYTE_PAIRS
constexpr Size kColumnsPerWord = 4;
constexpr Size kSpareWords = kWidth / kColumnsPerWord;  // that a code's last vector may overwrite

MATHOPS_INLINE Size words_of(Size depth) { return (depth + kColumnsPerWord - 1) / kColumnsPerWord; }

MATHOPS_INLINE Floats as_floats(Words sum) { return __builtin_convertvector(sum, Floats); }

MATHOPS_INLINE void store_low_bytes(char* to, Words whole) {
#  if MATHOPS_AVX2  // GCC 12 would convert each lane by itself
    const __m256i lows = _mm256_shuffle_epi8(__m256i(whole), _mm256_set1_epi32(0x0c080400));
    const int32_t bytes[2] = {Words(lows)[0], Words(lows)[4]};
#  else
    typedef int8_t Bytes __attribute__((vector_size(kWidth)));
    const Bytes bytes = __builtin_convertvector(whole, Bytes);
#  endif
    memcpy(to, &bytes, sizeof bytes);
}

// Rounds a point to bytes, of which `largest_byte` stands for the largest lane of `sizes`.
struct Rounder {
    float scale, inverse;
    Floats lost{};
    Words squares{};

    MATHOPS_INLINE Rounder(Floats sizes, float largest_byte) {
        const float size = maximum(lane(merge_lanes<Max>(sizes), 0), kErrorFloor);
        scale = size * (1 / largest_byte);
        inverse = largest_byte / size;
    }

    MATHOPS_INLINE Words round(Floats x) {
        constexpr float whole_from = 0x1.8p23f;  // adding this rounds to a whole number
        const Floats raised = multiply_add(x, splat<Floats>(inverse), splat<Floats>(whole_from));
        const Floats rounded = raised - whole_from;
        const Floats rest = multiply_add(rounded, splat<Floats>(-scale), x);
        const Words whole = bit_cast<Words>(raised) - bit_cast<int32_t>(whole_from);
        lost = multiply_add(rest, rest, lost);
        squares += whole * whole;
        return whole;
    }

    MATHOPS_INLINE Code code() const {
        const float squared_norm = float(merge_lanes<Sum>(squares)[0]) * scale * scale;
        const float rounding = 0x1p-10f * square_root(squared_norm);
        return {scale, squared_norm, 1.001f * square_root(sum_of(lost)) + rounding + kErrorFloor};
    }
};
#endif

#if MATHOPS_BYTE_DOTS
constexpr Size kInstructionsPerWord = 1;
using Products = Words;

#  if MATHOPS_NEON
constexpr int kQueryShift = 0;
MATHOPS_INLINE Words add_products(Words sum, Words query, Words candidates) {
    return Words(vdotq_s32(int32x4_t(sum), int8x16_t(query), int8x16_t(candidates)));
}
#  else
constexpr int kQueryShift = 128;  // the instruction takes one side unsigned
MATHOPS_INLINE Words add_products(Words sum, Words query, Words candidates) {
    // Around the intrinsic, GCC 12 moves each sum through memory.
#    if MATHOPS_AVX512
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(query), "v"(candidates));
#    else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(query), "x"(candidates));
#    endif
    return sum;
}
#  endif

Size query_words(Size depth) { return (depth + kWidth - 1) / kWidth * kSpareWords; }

Code encode(const float* point, const float* centre, Size depth, int32_t* words) {
    Floats largest{};
    for_vectors<float>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        largest = larger_size(largest, cursor.read(point) - cursor.read(centre));
    });
    Rounder rounder(largest, 127);
    for_vectors<float>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Words whole = rounder.round(cursor.read(point) - cursor.read(centre));
        store_low_bytes(reinterpret_cast<char*>(words) + cursor.at, whole + kQueryShift);
    });
    return rounder.code();
}

// A candidate's bytes are signed. Its sums start from what undoes the query's shift.
MATHOPS_INLINE int32_t candidate_word(int32_t word, int32_t& offset) {
    word ^= int32_t(kQueryShift * 0x01010101u);
    for (int i = 0; i < 4; ++i) offset -= kQueryShift * int8_t(word >> 8 * i);
    return word;
}

MATHOPS_INLINE Floats column_of(Words candidates, int column) {
    typedef uint32_t Unsigned __attribute__((vector_size(kVectorBytes)));
    return as_floats(Words(Unsigned(candidates) << (24 - 8 * column)) >> 24);
}

template <int Rows> MATHOPS_INLINE void multiply(Operands in, Words (&sums)[Rows][kVectors]) {
    for_tile<Rows>([&](int r, int v) MATHOPS_INLINE_LAMBDA {
        sums[r][v] = read_panel(in.panel, 0, v);
    });
    add_words(in, 0, in.word_count, sums, [](auto... operands) MATHOPS_INLINE_LAMBDA {
        return add_products(operands...);
    });
}

#elif MATHOPS_BYTE_PAIRS
// Each half of a word has its own 16-bit sum, which is widened after a *run* of words. The sum may
// wrap on the way, and is exact in the end if its true value fits. By Cauchy-Schwarz it does, if
// in each code the 32 bytes of a half of a run have a norm of at most 181.
constexpr Size kInstructionsPerWord = 2;
using Products = Words;
typedef uint16_t Halves __attribute__((vector_size(kVectorBytes)));
typedef long long Register __attribute__((vector_size(kVectorBytes)));

constexpr Size kRunWords = 16, kRunColumns = kRunWords * kColumnsPerWord;
constexpr float kLongestHalf = 178;  // rounding adds at most sqrt(32) / 2
// The instruction takes the candidate unsigned, so this is added to its bytes. It saturates above
// 32767, and two products are then at most 2 * 180 * 90.
constexpr int kLargestByte = 90;

// Sum the lanes that fall in the same half of a word.
template <class V> MATHOPS_INLINE V half_sums(V x) {
    x += shuffle<Exchange<1>>(x, x);
    x += shuffle<Exchange<4>>(x, x);
    if constexpr (kLanes<V> == 16) x += shuffle<Exchange<8>>(x, x);
    return x;
}

// After a query's words comes one for each run. Its sums start from that, which undoes the shift.
Size query_words(Size depth) {
    return words_of(depth) + kSpareWords + (depth + kRunColumns - 1) / kRunColumns;
}

Code encode(const float* point, const float* centre, Size depth, int32_t* words) {
    Floats largest{}, longest{};
    for (Size start = 0; start < depth; start += kRunColumns) {
        const Size stop = minimum(start + kRunColumns, depth);
        Floats squares{};
        for_vectors<float>(start, stop, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            const Floats x = cursor.read(point) - cursor.read(centre);
            largest = larger_size(largest, x);
            squares = multiply_add(x, x, squares);
        });
        longest = maximum(longest, half_sums(squares));
    }
    Rounder rounder(maximum(largest, square_root(longest) * (kLargestByte / kLongestHalf)),
                    kLargestByte);
    int32_t* const run_words = words + words_of(depth) + kSpareWords;
    for (Size start = 0; start < depth; start += kRunColumns) {
        const Size stop = minimum(start + kRunColumns, depth);
        Words total{};
        for_vectors<float>(start, stop, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
            const Words whole = rounder.round(cursor.read(point) - cursor.read(centre));
            store_low_bytes(reinterpret_cast<char*>(words) + cursor.at, whole);
            total += whole;
        });
        const Words offsets = half_sums(total) * -kLargestByte;
        run_words[start / kRunColumns] = uint16_t(offsets[0]) | uint32_t(offsets[2]) << 16;
    }
    return rounder.code();
}

MATHOPS_INLINE int32_t candidate_word(int32_t word, int32_t&) {
    // Each byte plus 128, less the difference. No byte borrows from the next.
    return (word ^ 0x80808080u) - (128 - kLargestByte) * 0x01010101u;
}

MATHOPS_INLINE Floats column_of(Words candidates, int column) {
    return as_floats((candidates >> 8 * column & 255) - kLargestByte);
}

template <int Rows> MATHOPS_INLINE void multiply(Operands in, Words (&sums)[Rows][kVectors]) {
    Size run_word = in.word_count + kSpareWords;
    for_tile<Rows>([&](int r, int v) MATHOPS_INLINE_LAMBDA { sums[r][v] = Words{}; });
    for (Size start = 0; start < in.word_count; start += kRunWords, ++run_word) {
        Halves halves[Rows][kVectors];
        for_tile<Rows>([&](int r, int v) MATHOPS_INLINE_LAMBDA {
            halves[r][v] = Halves(splat<Words>(in.words[r][run_word]));
        });
        add_words(in, start, minimum(start + kRunWords, in.word_count), halves,
                  [](Halves sum, Words query, Words candidates) MATHOPS_INLINE_LAMBDA {
            return sum + Halves(MATHOPS_X86(maddubs_epi16)(Register(candidates), Register(query)));
        });
        for_tile<Rows>([&](int r, int v) MATHOPS_INLINE_LAMBDA {
            const Register ones = MATHOPS_X86(set1_epi16)(1);
            sums[r][v] += Words(MATHOPS_X86(madd_epi16)(Register(halves[r][v]), ones));
        });
    }
}

#else
constexpr Size kColumnsPerWord = 1, kInstructionsPerWord = 1;
using Products = Floats;

MATHOPS_INLINE Floats as_floats(Floats sum) { return sum; }
MATHOPS_INLINE int32_t candidate_word(int32_t word, int32_t&) { return word; }
MATHOPS_INLINE Floats column_of(Words candidates, int) { return bit_cast<Floats>(candidates); }

Size query_words(Size depth) { return (depth + kWidth - 1) / kWidth * kWidth; }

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

template <int Rows> MATHOPS_INLINE void multiply(Operands in, Floats (&sums)[Rows][kVectors]) {
    for_tile<Rows>([&](int r, int v) MATHOPS_INLINE_LAMBDA { sums[r][v] = Floats{}; });
    add_words(in, 0, in.word_count, sums,
              [](Floats sum, Words query, Words candidates) MATHOPS_INLINE_LAMBDA {
        return multiply_add(bit_cast<Floats>(query), bit_cast<Floats>(candidates), sum);
    });
}
#endif

}  // namespace
}  // namespace mathops::MATHOPS_TARGET
