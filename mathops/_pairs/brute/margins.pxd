# Bounds on the scorer's distance, from one that is within the `Margin` of margins.py.
from libc.float cimport DBL_MAX, FLT_EPSILON, FLT_MAX
from libc.math cimport INFINITY, sqrt


cdef struct Bounds:
    double relative, of_root, absolute
    double largest, rounding  # of the result's type


cdef inline Bounds bounds_of(margin, bint is_float) except *:
    return Bounds(
        margin.relative, margin.of_root, margin.absolute,
        FLT_MAX if is_float else DBL_MAX, 2 * FLT_EPSILON if is_float else 2.0**-50,
    )


cdef inline double _margin_at(const Bounds* bounds, double distance) noexcept nogil:
    cdef double margin = bounds.relative * distance + bounds.absolute
    return margin + bounds.of_root * sqrt(distance) if bounds.of_root else margin


cdef inline double lowest_score(const Bounds* bounds, double distance) noexcept nogil:
    distance = min(distance, bounds.largest)  # the score need not have overflowed too
    return max(distance - _margin_at(bounds, distance), 0.0)


cdef inline double highest_score(const Bounds* bounds, double distance) noexcept nogil:
    distance += _margin_at(bounds, distance)
    return distance if distance < bounds.largest else INFINITY


cdef inline double farthest_within(const Bounds* bounds, double score) noexcept nogil:
    """Invert `lowest_score`, and round up."""
    cdef double distance = (score + bounds.absolute) / (1 - bounds.relative)
    if bounds.of_root:
        distance = (sqrt(distance) + bounds.of_root) * (sqrt(distance) + bounds.of_root)
    distance *= 1 + bounds.rounding
    return distance if distance < bounds.largest else INFINITY
