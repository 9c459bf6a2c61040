# The terms of an overlap, as sparse_source.pyx defines it, and steps along runs of entries.
from libc.math cimport fabs, log2, pow
from libc.stdint cimport int64_t

from mathops._base.runtime cimport prefetch
from mathops._sparse_input.csr cimport CompressedView, index_at


cdef enum Overlap:
    NO_OVERLAP, PRODUCT, ABSOLUTE, POWER, UNEQUAL, CANBERRA, DIVERGENCE, TRUTH, LARGEST


cdef inline double overlap_of(Overlap kind, double x, double y, double p) noexcept nogil:
    """What a column stored in both rows adds to the overlap. Symmetric to the bit."""
    cdef double size
    if kind == PRODUCT:
        return x * y
    if kind == ABSOLUTE:
        return (fabs(x) + fabs(y) - fabs(x - y)) / 2
    if kind == TRUTH:
        return (x != 0) & (y != 0)
    if kind == UNEQUAL:
        return ((x != 0) + (y != 0) - (x != y)) / 2.0
    if kind == POWER:
        return (pow(fabs(x), p) + pow(fabs(y), p) - pow(fabs(x - y), p)) / 2
    if x == 0 or y == 0:
        return 0
    size = fabs(x) + fabs(y)
    if kind == CANBERRA:
        return 1 - fabs(x - y) / size / 2
    return -(x * log2(x / size) + y * log2(y / size)) / 2


cdef inline void prefetch_entries(
    const CompressedView* view, int64_t start, int64_t stop
) noexcept nogil:
    """Ask for the two ends of a run of entries, which is all of a short one."""
    cdef int index_size = 8 if view.has_wide_indices else 4
    cdef int value_size = 8 if view.has_wide_data else 4
    prefetch(<const char*>view.indices + start * index_size)
    prefetch(<const char*>view.indices + stop * index_size)
    prefetch(<const char*>view.data + (start + stop) // 2 * value_size)
    prefetch(<const char*>view.data + stop * value_size)


cdef inline int64_t first_entry_from(
    const CompressedView* view, int64_t start, int64_t stop, int64_t index
) noexcept nogil:
    """Bisect a run of at least one entry, with no branch that depends on the indices."""
    cdef int64_t half, size = stop - start
    while size > 1:
        half = size // 2
        start += half * (index_at(view, start + half - 1) < index)
        size -= half
    return start + (index_at(view, start) < index)


cdef inline int64_t find_entry(
    const CompressedView* view, int64_t start, int64_t stop, int64_t index
) noexcept nogil:
    """Return the place of an index in a row of at least one entry, or -1.

    Indices rise by 1 or more, which leaves few places to try in a row that is nearly full.
    """
    cdef int64_t after_first = index - index_at(view, start)
    cdef int64_t before_last = index_at(view, stop - 1) - index
    if after_first < 0 or before_last < 0:
        return -1
    cdef int64_t low = max(start, stop - 1 - before_last)
    cdef int64_t high = start + min(after_first, stop - 1 - start)
    cdef int64_t place = first_entry_from(view, low, high + 1, index)
    return place if index_at(view, place) == index else -1
