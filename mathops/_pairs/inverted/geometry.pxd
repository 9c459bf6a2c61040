# How each metric follows from two rows' sizes and their cosine.
from libc.float cimport FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport ceil, fabs, floor, sqrt


cdef enum Formula:
    COSINE, EUCLIDEAN, SQUARED, JACCARD, PRODUCT


cdef struct Geometry:
    Formula formula
    bint rounds_to_float
    double least_size, largest_size  # among the regular candidates


cdef struct Bounds:
    double lower, upper


cdef inline double rounded(const Geometry* geometry, double distance) noexcept nogil:
    return <float>distance if geometry.rounds_to_float else distance


cdef inline double from_square(const Geometry* geometry, double square) noexcept nogil:
    return rounded(geometry, sqrt(square) if geometry.formula == EUCLIDEAN else square)


cdef inline double from_counts(const Geometry* geometry, double both, double common) noexcept nogil:
    return rounded(geometry, (both - 2 * common) / (both - common) if both else 0)


cdef inline double disjoint_distance(
    const Geometry* geometry, double size, double other_size
) noexcept nogil:
    """The scorer's own value for rows that share no column. It never falls as a size grows."""
    if geometry.formula == COSINE:
        return 1
    if geometry.formula == JACCARD:
        return size + other_size > 0
    if geometry.formula == PRODUCT:
        return 0
    return from_square(geometry, size + other_size)


cdef inline Bounds bounds_of(
    const Geometry* geometry, double size, double other_size, double cosine, double slack,
    bint is_integral,
) noexcept nogil:
    """Bound the scorer's value. `slack` is far more than its error, in terms of the cosine.

    That holds for an inner product too: its error is relative to its terms' sizes, whose sum is at
    most the product of the norms. If it `is_integral`, the bounds mostly meet, and settle ties.
    """
    cdef double low = cosine - slack, high = cosine + slack, both = size + other_size
    if geometry.formula == COSINE:
        return Bounds(rounded(geometry, max(1 - high, 0.0)), rounded(geometry, 1 - low))
    cdef double norms = sqrt(size * other_size)
    if geometry.formula == PRODUCT:
        low, high = low * norms, high * norms
        if is_integral:
            low, high = ceil(low), floor(high)
        return Bounds(rounded(geometry, 0 - high), rounded(geometry, 0 - low))
    if geometry.formula == JACCARD:  # the count is an integer, so the bounds mostly meet
        return Bounds(
            from_counts(geometry, both, min(floor(high * norms), size, other_size)),
            from_counts(geometry, both, ceil(low * norms)),
        )
    return Bounds(  # beside a much longer row, the slack counts for nothing
        from_square(geometry, max(both - 2 * high * norms, 0.0) * (1 - FLT_EPSILON)),
        from_square(geometry, (both - 2 * low * norms) * (1 + FLT_EPSILON)),
    )


cdef inline double widened(double limit) noexcept nogil:
    limit = max(limit, -FLT_MAX)  # any lower score may round to -inf
    return limit + fabs(limit) * 2 * FLT_EPSILON + FLT_MIN


cdef inline double gap_at(const Geometry* geometry, double size, double limit) noexcept nogil:
    """Under a Euclidean metric, the cosine at the limit is (gap + other_size) / (2 norms)."""
    limit = widened(limit)
    return size - (limit * limit if geometry.formula == EUCLIDEAN else limit)


cdef inline bint reaches_cosine(
    double size, double other_size, double gap, double cosine
) noexcept nogil:
    """Tell whether a cosine may be at least that at the limit, without taking a root."""
    cdef double needed = gap + other_size
    return needed * fabs(needed) <= 4 * size * other_size * cosine * fabs(cosine)


cdef inline double least_cosine(const Geometry* geometry, double size, double limit) noexcept nogil:
    """A candidate within the limit has at least this cosine, but for a few roundings."""
    cdef double gap = gap_at(geometry, size, limit)
    limit = widened(limit)
    if size == 0:
        return -1
    if geometry.formula == PRODUCT:  # -cosine * norms; all but the oversized have the least size
        return min(max(-limit / sqrt(size * geometry.least_size), -1.0), 2.0)
    if geometry.formula == COSINE or geometry.formula == JACCARD:  # which is at least as far
        return max(1 - limit, -1.0)
    cdef double other_size = min(max(gap, geometry.least_size), geometry.largest_size)  # the best
    if other_size == 0:
        return -1
    return min(max((gap + other_size) / (2 * sqrt(size * other_size)), -1.0), 2.0)
