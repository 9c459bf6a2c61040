// Vector exp, log, pow and atan, each within a few units in the last place.
//
// The polynomials are Chebyshev fits (mpmath.chebyfit) on the stated intervals,
// highest power first. Scalars go to the C library.
#pragma once

#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

constexpr long double kLn2 = 0.693147180559945309417232121458176568L;
constexpr long double kPi = 3.141592653589793238462643383279502884L;
constexpr double kSqrt2 = 1.4142135623730951;

// Horner's rule. A long polynomial starts as two interleaved chains in x^2, which halves the
// wait for each result. The last terms, which set the error, go one by one.
template <class V, int N> MATHOPS_INLINE V polynomial(V x, const double (&coefficients)[N]) {
    constexpr int paired_terms = N >= 8 ? (N - 2) / 2 * 2 : 2;
    V y = splat<V>(coefficients[0]), other = splat<V>(coefficients[1]);
    MATHOPS_UNROLL
    for (int i = 2; i < paired_terms; i += 2) {
        y = multiply_add(y, x * x, splat<V>(coefficients[i]));
        other = multiply_add(other, x * x, splat<V>(coefficients[i + 1]));
    }
    y = multiply_add(y, x, other);
    MATHOPS_UNROLL
    for (int i = paired_terms; i < N; ++i) y = multiply_add(y, x, splat<V>(coefficients[i]));
    return y;
}

// 2^r for |r| <= 1/2, to the precision of T.
template <class V, class T = Element<V>> MATHOPS_INLINE V exp2_near_zero(V r) {
    constexpr double narrow[] = {
        1.545316294512069e-4, 1.3390863364671234e-3, 9.618082557277852e-3, 5.550357114219078e-2,
        0.24022650760568126,  0.6931471880262288,    1.0};
    constexpr double wide[] = {
        4.4549605981865186e-10, 7.072585949269223e-9, 1.0178062445845774e-7, 1.321544258792169e-6,
        1.525273382983612e-5,   1.540353044173605e-4, 1.3333558146416936e-3, 9.618129107606888e-3,
        5.55041086648216e-2,    0.24022650695910097,  0.6931471805599453,    1.0};
    if constexpr (kIsNarrow<T>) return polynomial(r, narrow);
    else return polynomial(r, wide);
}

// log2(m) for sqrt(1/2) <= m <= sqrt(2), as an odd series in (m - 1) / (m + 1).
template <class V> MATHOPS_INLINE V log2_near_one(V m) {
    constexpr double narrow[] = {
        0.43171769745887384, 0.5767151860190234, 0.96179883880211, 2.8853900798033365};
    constexpr double wide[] = {
        0.2136589569431927, 0.2209130842311768, 0.262334352504183,  0.32059853491395984,
        0.4121985858409005, 0.5770780163455203, 0.9617966939259898, 2.8853900817779268};
    V s = (m - 1) / (m + 1);
    if constexpr (kIsNarrow<V>) return s * polynomial(s * s, narrow);
    else return s * polynomial(s * s, wide);
}

// Adding this rounds a small number to a whole one and leaves it in the low bits.
template <class T> constexpr T kRounder = T(1.5) / kEpsilon<T>;
template <class T> constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;

// The nearest whole number. Values too large for an exponent may come back slightly changed.
template <class V> MATHOPS_INLINE V nearest_whole(V x) {
#if MATHOPS_AVX512
    if constexpr (kIsNarrow<V>) return _mm512_roundscale_ps(x, 0);
    else return _mm512_roundscale_pd(x, 0);
#else
    return (x + kRounder<Element<V>>) - kRounder<Element<V>>;
#endif
}

// x * 2^n for x near 1 and whole n. An infinite n gives 0 or infinity, even if x is NaN.
template <class V> MATHOPS_INLINE V times_power_of_two(V x, V n) {
#if MATHOPS_AVX512
    if constexpr (kIsNarrow<V>) return _mm512_scalef_ps(x, n);
    else return _mm512_scalef_pd(x, n);
#else
    using T = Element<V>;
    auto power = [](V exponent) MATHOPS_INLINE_LAMBDA {
        return V(Unsigned<V>(exponent + (kRounder<T> + kExponentBias<T>)) << kFractionBits<T>);
    };
    if (lanes_at_most(absolute(n), splat<V>(kExponentBias<T> - 1)) == (1u << kLanes<V>) - 1) {
        return x * power(n);
    }
    // Two factors, so that a subnormal result is rounded once.
    V half = nearest_whole(n * T(0.5));
    V y = x * power(half) * power(n - half);
    constexpr T limit = 2 * kExponentBias<T> - 4;
    return n < -limit ? V{} : n > limit ? splat<V>(kInfinity<T>) : y;
#endif
}

// x = 2^whole * 2^fraction with |fraction| <= 1/2.
template <class V> struct Log2 { V whole, fraction; };

// For positive normal x. Anything else gives some finite value.
template <class V> MATHOPS_INLINE Log2<V> split_normal_log2(V x) {
    using T = Element<V>;
    auto bits_of = [](T value) MATHOPS_INLINE_LAMBDA { return Unsigned<V>(splat<V>(value)); };
    // The offset makes the exponent's field step at sqrt(2) instead of at 2.
    const auto lowest = bits_of(T(kSqrt2 / 2));
    const auto bits = Unsigned<V>(x) + (bits_of(1) - lowest);
    const V mantissa = V((bits & (bits_of(kSmallestNormal<T>) - 1)) + lowest);
    const V biased = V((bits >> kFractionBits<T>) | bits_of(kRounder<T>));
    return {biased - (kRounder<T> + kExponentBias<T>), log2_near_one(mantissa)};
}

// For x >= 0 or NaN.
template <class V> MATHOPS_INLINE Log2<V> split_log2(V x) {
    using T = Element<V>;
#if MATHOPS_AVX512
    V exponent, mantissa;
    if constexpr (kIsNarrow<V>) {
        exponent = _mm512_getexp_ps(x);
        mantissa = _mm512_getmant_ps(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero);
    } else {
        exponent = _mm512_getexp_pd(x);
        mantissa = _mm512_getmant_pd(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero);
    }
    auto upper = mantissa > T(kSqrt2);
    return {upper ? exponent + 1 : exponent, log2_near_one(upper ? mantissa * T(0.5) : mantissa)};
#else
    const auto subnormal = x < kSmallestNormal<T>;
    Log2<V> log = split_normal_log2(subnormal ? x * (1 / kEpsilon<T>) : x);
    log.whole -= subnormal ? splat<V>(kFractionBits<T>) : V{};
    log.whole = x == 0 ? splat<V>(-kInfinity<T>) : x <= kLargest<T> ? log.whole : x;
    return log;
#endif
}

template <class V> MATHOPS_INLINE V logarithm2(V x) {
    if constexpr (kIsVector<V>) {
        Log2<V> parts = split_log2(x);
        return parts.whole + parts.fraction;
    } else {
        return V(log2l(x));
    }
}

// x * log2(x), which is 0 at 0. It is only roughly right for subnormal x, where it is tiny.
template <class V> MATHOPS_INLINE V x_log2_x(V x) {
    if constexpr (kIsVector<V>) {
        Log2<V> parts = split_normal_log2(x);
        return x * (parts.whole + parts.fraction);
    } else {
        return x == 0 ? 0 : x * logarithm2(x);
    }
}

template <class V> MATHOPS_INLINE V exponential(V x) {
    using T = Element<V>;
    if constexpr (kIsVector<V>) {
        constexpr T ln2_head = kIsNarrow<V> ? 0x1.62ep-1 : 0x1.62e42feep-1;  // n * head is exact
        constexpr T ln2_tail = kIsNarrow<V> ? 3.1946184945309417e-5 : 1.9082149292705877e-10;
        // The clamp keeps r small. It lies where the result is already zero.
        x = maximum(splat<V>(-kExponentBias<T>), x);
        V n = nearest_whole(x * T(1 / kLn2));
        V r = multiply_add(n, splat<V>(-ln2_tail), multiply_add(n, splat<V>(-ln2_head), x));
        return times_power_of_two(exp2_near_zero(r * T(1 / kLn2)), n);
    } else {
        return V(expl(x));
    }
}

// Raises values >= 0 to one non-zero power, given as the sum of two doubles.
template <class T> class Raiser {
    using V = Vec<T>;
    // `head` has few enough bits that its product with an exponent is exact. Without that
    // the error would grow with the logarithm of the value.
    T power, head, tail;

public:
    Raiser(double high, double low) : power(T(T(high) + T(low))), head(0), tail(0) {
        if constexpr (kIsVector<V>) {
            constexpr int spare_bits = 52 - kFractionBits<T> + 12;
            head = T(bit_cast<double>(bit_cast<uint64_t>(high) >> spare_bits << spare_bits));
            tail = T((high - head) + low);
        }
    }

    MATHOPS_INLINE V operator()(V x) const {
        if constexpr (kIsVector<V>) {
            Log2<V> log = split_log2(x);
            V small = log.fraction * power;
            V n = nearest_whole(multiply_add(log.whole, splat<V>(power), small));
            V r = multiply_add(log.whole, splat<V>(head), -n) +
                  multiply_add(log.whole, splat<V>(tail), small);
            return times_power_of_two(exp2_near_zero(r), n);
        } else {
            return V(powl(x, power));
        }
    }
};

// x^n for n >= 1, by squaring.
template <class V> MATHOPS_INLINE V whole_power(V x, unsigned n) {
    for (; n % 2 == 0; n /= 2) x = x * x;
    V result = x;
    while (n /= 2) {
        x = x * x;
        if (n % 2) result = result * x;
    }
    return result;
}

// The angle of the point (cosine, sine) on the first quarter of the unit circle.
template <class V> MATHOPS_INLINE V unit_circle_angle(V sine, V cosine) {
    if constexpr (kIsVector<V>) {
        constexpr double arctangent[] = {  // atan(t) / t in t^2, for t <= tan(pi / 8)
            -0.017805397205419446, 0.03796525745386593, -0.05035102456601552, 0.05846878297330872,
            -0.06662951813629191,  0.07692045330902225, -0.09090896809064027, 0.11111110744919658,
            -0.14285714279250245,  0.19999999999940893, -0.3333333333333312,  1.0};
        V t = minimum(sine, cosine) / (1 + maximum(sine, cosine));  // tangent of half the angle
        V angle = 2 * t * polynomial(t * t, arctangent);
        return sine > cosine ? Element<V>(kPi / 2) - angle : angle;
    } else {
        return V(atan2l(sine, cosine));
    }
}

}  // namespace mathops::MATHOPS_TARGET
