from libc.math cimport INFINITY, M_PI, asin, sin, sqrt

from mathops._simd.tree_api cimport ROUGH_FLOOR, NormFormula


cdef enum Form:
    LENGTH, SQUARED_LENGTH, HALF_SQUARED_LENGTH, ARC


cdef class Ruler:
    cdef Form form
    cdef bint sums_squares
    cdef double least, most, pad
    cdef readonly double pad_per_length
    cdef double smallest_normal, largest, horizon, least_of_infinite
    cdef readonly bint has_formula
    cdef NormFormula formula
    cdef object weights, half_box  # the arrays behind `formula`


cdef inline double length_of(Ruler ruler, double distance) noexcept nogil:
    if ruler.form == LENGTH:
        return distance
    if ruler.form == ARC:
        return 2 * sin(min(distance, M_PI) / 2)
    return sqrt(distance if ruler.form == SQUARED_LENGTH else 2 * distance)


cdef inline double distance_at(Ruler ruler, double length) noexcept nogil:
    if ruler.form == LENGTH:
        return length
    if ruler.form == ARC:
        return 2 * asin(min(length / 2, 1.0))
    return length * length if ruler.form == SQUARED_LENGTH else length * length / 2


cdef inline double pad_at(Ruler ruler, double query_length) noexcept nogil:
    return ruler.pad + ruler.pad_per_length * query_length


cdef inline double reach_length(Ruler ruler, double distance, double query_length) noexcept nogil:
    """Bound the norm, and so each difference, of any pair returned as within `distance`.

    The bound is infinite if a non-finite row may be among those.
    """
    if not distance < INFINITY:
        return INFINITY
    cdef double length = length_of(ruler, max(distance, ruler.smallest_normal))
    if not length + query_length < ruler.horizon:
        return INFINITY
    return length * ruler.most + pad_at(ruler, query_length) + 2 * ROUGH_FLOOR


cdef inline double lowest_distance(Ruler ruler, double norm, double query_length) noexcept nogil:
    """Bound the distance returned for a pair of at least this norm. It inverts the above."""
    cdef double length = (norm - pad_at(ruler, query_length) - 2 * ROUGH_FLOOR) / ruler.most
    length = min(length, ruler.horizon - query_length) * (1 - 2.0**-48)
    cdef double distance = min(distance_at(ruler, length), ruler.largest) if length > 0 else 0
    return distance if distance > ruler.smallest_normal else 0


cdef inline double highest_distance(Ruler ruler, double norm, double query_length) noexcept nogil:
    """Bound the distance that is returned for a pair of at most this norm."""
    cdef double length = (norm + pad_at(ruler, query_length)) / ruler.least * (1 + 2.0**-48)
    if not length + query_length < (2 if ruler.form == ARC else ruler.horizon):
        return INFINITY
    cdef double distance = max(distance_at(ruler, length), ruler.smallest_normal)
    return distance if distance < ruler.largest else INFINITY


cdef inline double lowest_square() noexcept nogil:
    """Above this, the floor of a sum of squares and its underflows are less than a rounding."""
    return 2.0**-900


cdef inline double reach(Ruler ruler, double distance, double query_length) noexcept nogil:
    """Bound the rough sum of any pair returned as within `distance`."""
    cdef double length = reach_length(ruler, distance, query_length)
    if not ruler.sums_squares:
        return length
    return max(length * length, lowest_square()) if length < 2.0**500 else INFINITY


cdef inline double sure_reach(Ruler ruler, double distance, double query_length) noexcept nogil:
    """Return a rough sum up to which any pair is returned as within `distance`."""
    cdef double length = min(length_of(ruler, distance), ruler.horizon - query_length)
    length = min(length * ruler.least - pad_at(ruler, query_length), 2.0**500)
    if not (distance >= ruler.smallest_normal and length > 0 and length * length > lowest_square()):
        return -1
    return length * length if ruler.sums_squares else length
