// The one way to a unit vector, so that prepared rows have the bits of a pair that is redone.
#pragma once

#include "../reduce.hpp"

namespace mathops::MATHOPS_TARGET {

// Within this factor of 1, a squared norm has lost nothing that counts to underflow or overflow.
template <class T> constexpr T kSafeSquaredNorm = T(sizeof(T) == 4 ? 0x1p80 : 0x1p600);

template <class T> MATHOPS_INLINE bool is_safe_squared_norm(T x) {
    return x > 1 / kSafeSquaredNorm<T> && x < kSafeSquaredNorm<T>;
}

// How to bring a row to length 1: ((x * first) * second) * last. The first two are powers of
// two, and are 1 unless the squared norm that is given is extreme or NaN.
template <class T> struct UnitScale {
    T first = 1, second = 1, squared_norm, last;

    UnitScale(const T* row, Size depth, T given) : squared_norm(given) {
        if (!is_safe_squared_norm(given)) {
            const T largest = reduce_terms<T, Max>(
                depth, [&](auto cursor) { return absolute(cursor.read(row)); });
            if (largest > 0 && largest <= kLargest<T>) {
                const int exponent = -ilogbl(largest);
                first = T(scalbnl(1, exponent / 2));
                second = T(scalbnl(1, exponent - exponent / 2));
                squared_norm = reduce_terms<T>(depth, [&](auto cursor) {
                    const Vec<T> x = cursor.read(row) * first * second;
                    return x * x;
                });
            }
        }
        last = 1 / square_root(squared_norm);
    }
    MATHOPS_INLINE Vec<T> operator()(Vec<T> x) const { return x * first * second * last; }
};

}  // namespace mathops::MATHOPS_TARGET
