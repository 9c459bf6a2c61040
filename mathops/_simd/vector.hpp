// One vocabulary for vectors and scalars, so that each loop is written once.
//
// Vec<T> is the target's widest vector of T. It is T itself for long double and
// for compilers without vector extensions.
//
// This directory is compiled once per CPU target, each time in its own
// namespace. It calls no inline function of the C++ library: the linker would
// keep one copy for all targets, perhaps one with instructions the CPU lacks.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <limits>
#include <type_traits>
#include <utility>

#include "targets.h"

#if defined(__GNUC__) && !defined(MATHOPS_SCALAR)
#  define MATHOPS_VECTORS 1
#  if defined(__AVX512F__)
#    define MATHOPS_AVX512 1
#    define MATHOPS_X86(name) _mm512_##name
#  elif defined(__AVX2__)
#    define MATHOPS_AVX2 1
#    define MATHOPS_X86(name) _mm256_##name
#  elif defined(__SSE2__)
#    define MATHOPS_SSE2 1
#    define MATHOPS_X86(name) _mm_##name
#  elif defined(__aarch64__)
#    define MATHOPS_NEON 1
#  endif
#endif

#if MATHOPS_AVX512 || MATHOPS_AVX2
#  include <immintrin.h>
#elif MATHOPS_SSE2
#  include <emmintrin.h>
#elif MATHOPS_NEON
#  include <arm_neon.h>
#endif

#if defined(__GNUC__)
#  define MATHOPS_LIKELY(condition) __builtin_expect(condition, 1)
#  define MATHOPS_COMPILED_ONCE __attribute__((noinline))
#else
#  define MATHOPS_LIKELY(condition) (condition)
#  define MATHOPS_COMPILED_ONCE
#endif

// Under AddressSanitizer, forced inlining and unrolling would only slow the build severalfold.
#if defined(__GNUC__) && !defined(__SANITIZE_ADDRESS__)
#  define MATHOPS_INLINE inline __attribute__((always_inline))
#  define MATHOPS_INLINE_LAMBDA __attribute__((always_inline))
#  define MATHOPS_UNROLL _Pragma("GCC unroll 16")
#else
#  define MATHOPS_INLINE inline
#  define MATHOPS_INLINE_LAMBDA
#  define MATHOPS_UNROLL
#endif

namespace mathops::MATHOPS_TARGET {

#if MATHOPS_AVX512
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif MATHOPS_AVX2
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif MATHOPS_NEON
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif
constexpr int kCacheLine = 64;

template <class T> struct VectorOf { using type = T; };
template <class V> struct ElementOf { using type = V; };

#if MATHOPS_VECTORS
#  define MATHOPS_DECLARE_VECTOR(T, Name)                       \
      typedef T Name __attribute__((vector_size(kVectorBytes))); \
      template <> struct VectorOf<T> { using type = Name; };     \
      template <> struct ElementOf<Name> { using type = T; }
MATHOPS_DECLARE_VECTOR(float, F32);
MATHOPS_DECLARE_VECTOR(double, F64);
MATHOPS_DECLARE_VECTOR(int32_t, I32);
MATHOPS_DECLARE_VECTOR(int64_t, I64);
MATHOPS_DECLARE_VECTOR(uint32_t, U32);
MATHOPS_DECLARE_VECTOR(uint64_t, U64);
#endif

template <class T> using Vec = typename VectorOf<T>::type;
template <class V> using Element = typename ElementOf<V>::type;
template <class V> constexpr int kLanes = sizeof(V) / sizeof(Element<V>);
template <class V> constexpr bool kIsVector = kLanes<V> > 1;
template <class V> constexpr bool kIsNarrow = sizeof(Element<V>) == 4;
template <class V> using Signed = Vec<std::conditional_t<kIsNarrow<V>, int32_t, int64_t>>;
template <class V> using Unsigned = Vec<std::conditional_t<kIsNarrow<V>, uint32_t, uint64_t>>;

template <class T> constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T> constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T> constexpr T kLargest = std::numeric_limits<T>::max();
template <class T> constexpr T kSmallestNormal = std::numeric_limits<T>::min();
template <class T> constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
template <class T> constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;

template <class To, class From> MATHOPS_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class V> MATHOPS_INLINE V splat(Element<V> x) { return x - V{}; }

template <class V> MATHOPS_INLINE Element<V> lane(V x, [[maybe_unused]] int i) {
    if constexpr (kIsVector<V>) return x[i];
    else return x;
}

template <class T> MATHOPS_INLINE Vec<T> load(const T* from) {
    Vec<T> x;
    memcpy(&x, from, sizeof x);
    return x;
}

template <class T> MATHOPS_INLINE void store(T* to, Vec<T> x) { memcpy(to, &x, sizeof x); }

// A mask of the first `count` lanes, for 0 <= count <= lanes.
template <class V> MATHOPS_INLINE auto first_lanes(Size count) {
    if constexpr (kIsVector<V>) {
        Signed<V> index;
        MATHOPS_UNROLL
        for (int i = 0; i < kLanes<V>; ++i) index[i] = i;
        return index < Element<Signed<V>>(count);
    } else {
        return count > 0;
    }
}

// Read `count` <= lanes values and nothing past them. The other lanes are zero.
template <class T> MATHOPS_INLINE Vec<T> load_first(const T* from, Size count) {
    using V = Vec<T>;
    if constexpr (!kIsVector<V>) {
        return count > 0 ? *from : T{};
    } else {
#if MATHOPS_AVX512
        if constexpr (kIsNarrow<V>) return V(_mm512_maskz_loadu_epi32((1u << count) - 1, from));
        else return V(_mm512_maskz_loadu_epi64((1u << count) - 1, from));
#elif MATHOPS_AVX2
        return V(_mm256_maskload_epi32((const int*)from, __m256i(first_lanes<V>(count))));
#else
        V x{};
        MATHOPS_UNROLL
        for (int i = 0; i < kLanes<V>; ++i) x[i] = i < count ? from[i] : T{};
        return x;
#endif
    }
}

template <class T> MATHOPS_INLINE void store_first(T* to, Vec<T> x, Size count) {
    using V = Vec<T>;
#if MATHOPS_AVX512
    if constexpr (kIsVector<V>) {
        if constexpr (kIsNarrow<V>) _mm512_mask_storeu_epi32(to, (1u << count) - 1, __m512i(x));
        else _mm512_mask_storeu_epi64(to, (1u << count) - 1, __m512i(x));
        return;
    }
#endif
    MATHOPS_UNROLL
    for (int i = 0; i < kLanes<V>; ++i) {
        if (i < count) to[i] = lane(x, i);
    }
}

// Cursors give a loop body one spelling for a whole vector and for the last, partial one.
template <class T> struct WholeVector {
    Size at;
    static constexpr Size count = kLanes<Vec<T>>;
    MATHOPS_INLINE Vec<T> read(const T* x) const { return load(x + at); }
    MATHOPS_INLINE void write(T* x, Vec<T> value) const { store(x + at, value); }
    MATHOPS_INLINE Vec<T> keep(Vec<T> inside, Vec<T>) const { return inside; }
};

template <class T> struct PartialVector {
    Size at, count;
    MATHOPS_INLINE Vec<T> read(const T* x) const { return load_first(x + at, count); }
    MATHOPS_INLINE void write(T* x, Vec<T> value) const { store_first(x + at, value, count); }
    MATHOPS_INLINE Vec<T> keep(Vec<T> inside, Vec<T> outside) const {
        return first_lanes<Vec<T>>(count) ? inside : outside;
    }
};

template <class T, class Body> MATHOPS_INLINE void for_vectors(Size start, Size stop, Body body) {
    constexpr Size lanes = kLanes<Vec<T>>;
    Size at = start;
    for (; at + lanes <= stop; at += lanes) body(WholeVector<T>{at});
    if (at < stop) body(PartialVector<T>{at, stop - at});
}

// Bit i is set where lane i of a comparison is true.
template <class Mask> MATHOPS_INLINE unsigned lane_bits(Mask mask) {
    if constexpr (std::is_arithmetic_v<Mask>) {
        return mask ? 1 : 0;
    } else {
        [[maybe_unused]] constexpr bool narrow = sizeof(mask[0]) == 4;
#if MATHOPS_AVX512
        return narrow ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif MATHOPS_AVX2
        return narrow ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#elif MATHOPS_SSE2
        return narrow ? _mm_movemask_ps(__m128(mask)) : _mm_movemask_pd(__m128d(mask));
#else
        unsigned bits = 0;
        MATHOPS_UNROLL
        for (unsigned i = 0; i < sizeof(mask) / sizeof(mask[0]); ++i) bits |= mask[i] & (1u << i);
        return bits;
#endif
    }
}

// The same for a < b and for a <= b. GCC would take AVX-512's masks through a vector.
template <class V> MATHOPS_INLINE unsigned lanes_below(V a, V b) { return lane_bits(a < b); }
template <class V> MATHOPS_INLINE unsigned lanes_at_most(V a, V b) { return lane_bits(a <= b); }
#if MATHOPS_AVX512
MATHOPS_INLINE unsigned lanes_below(F32 a, F32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
MATHOPS_INLINE unsigned lanes_below(F64 a, F64 b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
MATHOPS_INLINE unsigned lanes_at_most(F32 a, F32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
MATHOPS_INLINE unsigned lanes_at_most(F64 a, F64 b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
#endif

MATHOPS_INLINE int lowest_bit(unsigned bits) {
#if defined(__GNUC__)
    return __builtin_ctz(bits);
#else
    int i = 0;
    while (!(bits >> i & 1)) ++i;
    return i;
#endif
}

// Both give b if either is NaN, as the x86 instructions do. GCC does not find those by itself.
template <class V> MATHOPS_INLINE V minimum(V a, V b) { return a < b ? a : b; }
template <class V> MATHOPS_INLINE V maximum(V a, V b) { return a > b ? a : b; }
#ifdef MATHOPS_X86
MATHOPS_INLINE F32 minimum(F32 a, F32 b) { return MATHOPS_X86(min_ps)(a, b); }
MATHOPS_INLINE F64 minimum(F64 a, F64 b) { return MATHOPS_X86(min_pd)(a, b); }
MATHOPS_INLINE F32 maximum(F32 a, F32 b) { return MATHOPS_X86(max_ps)(a, b); }
MATHOPS_INLINE F64 maximum(F64 a, F64 b) { return MATHOPS_X86(max_pd)(a, b); }
#endif

template <class V> MATHOPS_INLINE auto is_nan(V x) { return x != x; }

template <class V> MATHOPS_INLINE V absolute(V x) {
    if constexpr (kIsVector<V>) return V(Signed<V>(x) & ~Signed<V>(-V{}));
    else return x < 0 ? -x : x + 0;
}

// max(size, |x|), for size >= 0 and no NaN.
template <class V> MATHOPS_INLINE V larger_size(V size, V x) {
#if MATHOPS_AVX512
    constexpr int larger_absolute_value = 0b1011;
    if constexpr (kIsNarrow<V>) return _mm512_range_ps(size, x, larger_absolute_value);
    else return _mm512_range_pd(size, x, larger_absolute_value);
#else
    return maximum(absolute(x), size);
#endif
}

// a * b + c, fused where the target can. Nothing else is ever fused (-ffp-contract=off),
// so that swapping two rows cannot change which product is rounded.
template <class V> MATHOPS_INLINE V multiply_add(V a, V b, V c) {
    if constexpr (kIsVector<V>) {
#if MATHOPS_AVX512 || MATHOPS_AVX2
        if constexpr (kIsNarrow<V>) return MATHOPS_X86(fmadd_ps)(a, b, c);
        else return MATHOPS_X86(fmadd_pd)(a, b, c);
#elif MATHOPS_NEON
        if constexpr (kIsNarrow<V>) return vfmaq_f32(c, a, b);
        else return vfmaq_f64(c, a, b);
#endif
    }
    return a * b + c;
}

MATHOPS_INLINE float square_root(float x) { return sqrtf(x); }
MATHOPS_INLINE double square_root(double x) { return sqrt(x); }
MATHOPS_INLINE long double square_root(long double x) { return sqrtl(x); }

template <class V> MATHOPS_INLINE V square_root(V x) {
#ifdef MATHOPS_X86
    if constexpr (kIsNarrow<V>) return MATHOPS_X86(sqrt_ps)(x);
    else return MATHOPS_X86(sqrt_pd)(x);
#elif MATHOPS_NEON
    if constexpr (kIsNarrow<V>) return vsqrtq_f32(x);
    else return vsqrtq_f64(x);
#else
    for (int i = 0; i < kLanes<V>; ++i) x[i] = square_root(Element<V>(x[i]));
    return x;
#endif
}

#if MATHOPS_VECTORS
// Lane i of the result is lane Pattern::source(i) of a followed by b.
template <class Pattern, class V, int... I>
MATHOPS_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#  if defined(__clang__)
    return __builtin_shufflevector(a, b, Pattern::source(I)...);
#  else
    return __builtin_shuffle(a, b, Signed<V>{Pattern::source(I)...});
#  endif
}
#endif

template <class Pattern, class V> MATHOPS_INLINE V shuffle(V a, V b) {
    return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes<V>>{});
}

template <int Distance> struct Exchange {
    static constexpr int source(int i) { return i ^ Distance; }
};

template <int Lanes, int Start> struct Interleave {
    static constexpr int source(int i) { return Start + i / 2 + i % 2 * Lanes; }
};

// Merge all lanes, as a balanced tree. Every lane of the result holds the answer.
template <class Reduction, class V, int Distance = kLanes<V> / 2>
MATHOPS_INLINE V merge_lanes(V x) {
    if constexpr (Distance == 0) {
        return x;
    } else {
        V other = shuffle<Exchange<Distance>>(x, x);
        return merge_lanes<Reduction, V, Distance / 2>(Reduction::merge(x, other));
    }
}

// Runs of `Distance` lanes come from a and b in turn, from the lanes `Flip` away.
template <int Lanes, int Distance, int Flip> struct Alternate {
    static constexpr int source(int i) { return (i ^ Flip) + (i & Distance ? Lanes : 0); }
};

// One step of `merge_lanes` for two vectors, whose results share one.
template <class Reduction, int Distance, class V> MATHOPS_INLINE V merge_two(V a, V b) {
    return Reduction::merge(shuffle<Alternate<kLanes<V>, Distance, 0>>(a, b),
                            shuffle<Alternate<kLanes<V>, Distance, Distance>>(a, b));
}

// Transpose a square of vectors by log2(lanes) perfect shuffles.
template <class V> MATHOPS_INLINE void transpose([[maybe_unused]] V (&rows)[kLanes<V>]) {
    if constexpr (kIsVector<V>) {
        constexpr int lanes = kLanes<V>, half = lanes / 2;
        constexpr int rounds = lanes == 16 ? 4 : lanes == 8 ? 3 : lanes / 2;
        MATHOPS_UNROLL
        for (int round = 0; round < rounds; ++round) {
            V next[lanes];
            MATHOPS_UNROLL
            for (int i = 0; i < half; ++i) {
                next[2 * i] = shuffle<Interleave<lanes, 0>>(rows[i], rows[i + half]);
                next[2 * i + 1] = shuffle<Interleave<lanes, half>>(rows[i], rows[i + half]);
            }
            MATHOPS_UNROLL
            for (int i = 0; i < lanes; ++i) rows[i] = next[i];
        }
    }
}

}  // namespace mathops::MATHOPS_TARGET
