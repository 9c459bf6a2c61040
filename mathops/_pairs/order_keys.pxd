# Distances as integers that sort as they do, with NaN last, and selection among such keys.
from cython cimport floating
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element


cdef enum:
    MOST_ROUNDS = 64  # of quickselect; only a contrived order needs more


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    return bits


cdef inline double value_of(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, sizeof(double))
    return value


cdef inline int64_t key_of(double distance) noexcept nogil:
    cdef int64_t bits = bits_of(distance + 0.0)  # -0.0 becomes 0.0
    if distance != distance:
        return INT64_MAX
    return bits ^ INT64_MAX if bits < 0 else bits


cdef inline double distance_of(int64_t key) noexcept nogil:
    return value_of(key ^ INT64_MAX if key < 0 else key)


cdef inline Py_ssize_t _move_up_to(
    int64_t* keys, Py_ssize_t low, Py_ssize_t high, int64_t highest
) noexcept nogil:
    """Bring the keys up to `highest` to the front, with no branch. Return where they end."""
    cdef Py_ssize_t at, end = low
    cdef int64_t key
    for at in range(low, high):
        key = keys[at]
        keys[at] = keys[end]
        keys[end] = key
        end += key <= highest
    return end


cdef inline int64_t key_at_rank(int64_t* keys, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Return the key that a sort would put at `rank`. The keys are reordered."""
    cdef Py_ssize_t split, low = 0, high = count
    cdef int64_t first, middle, last, pivot
    for _ in range(MOST_ROUNDS):
        if high - low == 1:
            return keys[low]
        first, middle, last = keys[low], keys[(low + high) // 2], keys[high - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        split = _move_up_to(keys, low, high, pivot)
        if split == high:  # the pivot is the largest, so set its copies apart instead
            split = _move_up_to(keys, low, high, pivot - 1)
            if rank >= split:
                return pivot
        if rank < split:
            high = split
        else:
            low = split
    nth_element(keys + low, keys + rank, keys + high)
    return keys[rank]


cdef inline bint insert_in_order(
    floating* distances, Py_ssize_t* rows, Py_ssize_t size, Py_ssize_t k, floating distance,
    Py_ssize_t row, Py_ssize_t no_row,
) noexcept nogil:
    """Put a row among the `size` earlier ones that are kept, of at most k. Tell if it stays.

    A distance of NaN gets the index `no_row`.
    """
    cdef Py_ssize_t at = min(size, k - 1)
    cdef bint is_number = distance == distance  # if so, it comes before a NaN
    if size >= k and (distances[at] <= distance or not is_number):
        return False
    while at and is_number and not distances[at - 1] <= distance:
        distances[at], rows[at] = distances[at - 1], rows[at - 1]
        at -= 1
    distances[at], rows[at] = distance, row if is_number else no_row
    return True
