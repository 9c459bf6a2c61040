// Loads a vector of float64 from either type.
#pragma once

#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {

MATHOPS_INLINE Vec<double> load_as_double(const double* from) { return load(from); }

MATHOPS_INLINE Vec<double> load_as_double(const float* from) {
#if MATHOPS_AVX512
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif MATHOPS_AVX2
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#elif MATHOPS_VECTORS
    return Vec<double>{from[0], from[1]};
#else
    return *from;
#endif
}

}  // namespace mathops::MATHOPS_TARGET
