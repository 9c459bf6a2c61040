// Square roots and quotients for loops that would otherwise wait for the divider.
//
// On Intel's cores it takes 31 cycles for the roots of an AVX-512 vector of doubles, and 16 for the
// quotients. Multiply-adds refine the 14-bit estimates in less, and work beside it.
#pragma once

#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

// part / whole for 0 <= part <= whole, or 0 if both are.
template <class V> MATHOPS_INLINE V share_of(V part, V whole) {
    return whole != 0 ? part / whole : V{};
}

#if MATHOPS_AVX512
MATHOPS_INLINE F32 rough_inverse_root(F32 x) { return _mm512_rsqrt14_ps(x); }
MATHOPS_INLINE F64 rough_inverse_root(F64 x) { return _mm512_rsqrt14_pd(x); }
MATHOPS_INLINE unsigned lanes_equal(F32 a, F32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
MATHOPS_INLINE unsigned lanes_equal(F64 a, F64 b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }

// The same bits as square_root.
//
// Three terms of the series for 1 / sqrt(1 - r) bring `root` and `inverse` within 2^-40 and three
// roundings. Since sqrt(x) = root + (x - root^2) / (root + sqrt(x)), the true step is then within
// `doubt` of the one taken. If both ends of that range round alike, so does what lies between.
template <class V> MATHOPS_INLINE V refined_root(V x) {
    using T = Element<V>;
    constexpr T doubt = T(0x1p-37) + 16 * kEpsilon<T>;
    // Below this, x - root^2 could underflow.
    constexpr T least = 16 * kSmallestNormal<T> / (kEpsilon<T> * kEpsilon<T>);
    const V estimate = rough_inverse_root(x), rough_root = x * estimate;
    const V r = multiply_add(-rough_root, estimate, splat<V>(1));
    const V growth = r * multiply_add(r, splat<V>(0.375), splat<V>(0.5));
    const V root = multiply_add(rough_root, growth, rough_root);
    const V inverse = multiply_add(estimate, growth, estimate);
    const V twice_step = multiply_add(-root, root, x) * inverse;
    const V short_end = multiply_add(twice_step, splat<V>((1 - doubt) / 2), root);
    const V long_end = multiply_add(twice_step, splat<V>((1 + doubt) / 2), root);
    const unsigned sure = lanes_equal(short_end, long_end) & lanes_at_most(splat<V>(least), x);
    return MATHOPS_LIKELY(sure == (1u << kLanes<V>) - 1) ? short_end : square_root(x);
}

// Gives every other vector to the divider.
class RootTaker {
    mutable bool is_refined = true;

public:
    template <class V> MATHOPS_INLINE V operator()(V x) const {
        is_refined = !is_refined;
        return is_refined ? refined_root(x) : square_root(x);
    }
};

// Within 0.7 of the last place, so a quotient that the type can hold is exact.
MATHOPS_INLINE F64 share_of(F64 part, F64 whole) {
    const __mmask8 nonzero = _mm512_cmp_pd_mask(whole, F64{}, _CMP_NEQ_UQ);
    const F64 estimate = _mm512_maskz_rcp14_pd(nonzero, whole);
    const F64 shortfall = _mm512_fnmadd_pd(whole, estimate, splat<F64>(1));
    const F64 inverse = multiply_add(shortfall, estimate, estimate), rough = part * inverse;
    const F64 share = multiply_add(F64(_mm512_fnmadd_pd(whole, rough, part)), inverse, rough);
    // Beyond this the remainder could underflow. An infinite `whole` or estimate has made a NaN.
    const F64 most = splat<F64>(0x1p900);
    if (MATHOPS_LIKELY(lanes_below(inverse, most) == 0xff)) return share;
    return inverse < most ? share : part / whole;  // no lane's bits depend on another's
}
#else
struct RootTaker {
    template <class V> MATHOPS_INLINE V operator()(V x) const { return square_root(x); }
};
#endif

}  // namespace mathops::MATHOPS_TARGET
