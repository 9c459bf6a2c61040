"""Sorts a few keys at once, on the calling thread: a short input, or a sample of a long one."""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport pow, signbit
from libc.stdint cimport uint32_t, uint64_t

from mathops._base.runtime cimport CACHE_LINE, target
from mathops._grouping.keys cimport (
    BLOCK, Entry, Indices, column_of, drop_repeats, indices_of, new_vector, put, room_to_sort,
    sort_items,
)
from mathops._simd.keys_api cimport Column, key_loops, mix_bits

cnp.import_array()


def draw_sample(cnp.ndarray array, Py_ssize_t size, uint64_t seed):
    """Draw a key from each of `size` equal stretches of the array.

    Return them sorted, whether they came sorted, and two estimates of the array's distinct keys.
    """
    cdef Column column = column_of(array)
    cdef cnp.ndarray sample = new_vector(size, cnp.NPY_UINT64)
    cdef cnp.ndarray room = new_vector(room_to_sort(size), cnp.NPY_UINT8)
    cdef uint64_t* keys = <uint64_t*>sample.data
    cdef uint64_t* spare = <uint64_t*>room.data
    cdef Py_ssize_t i, start, stretch, run = 0, seen = 0, once = 0, twice = 0
    cdef double spacing = <double>array.shape[0] / size
    cdef bint is_sorted = True
    stretch = max(<Py_ssize_t>spacing, 1)
    for i in range(size):
        start = <Py_ssize_t>(i * spacing) + (mix_bits(seed + i) >> 16) % stretch
        key_loops(target()).encode(&column, min(start, array.shape[0] - 1), 1, keys + i)
    for i in range(1, size):
        is_sorted &= keys[i - 1] <= keys[i]
    sort_items(keys, size, spare, <uint32_t*>(spare + size))
    for i in range(size):
        run += 1
        if i + 1 == size or keys[i] != keys[i + 1]:
            seen, once, twice, run = seen + 1, once + (run == 1), twice + (run == 2), 0
    # Chao's estimate: the keys that were seen once or twice stand for those that were missed.
    # It is far too low for a long tail, where new keys go on coming by Heaps' power law.
    by_chao = seen + once * (once - 1) // (2 * (twice + 1))
    return sample, is_sorted, by_chao, seen * pow(spacing, <double>once / seen)


cdef Py_ssize_t sort_entries(const Column* column, Entry* entries, Py_ssize_t size) noexcept nogil:
    """Fill `entries`, which has `room_to_sort`, in sorted order. Count the distinct keys."""
    cdef uint64_t keys[BLOCK]
    cdef Py_ssize_t i, start = 0, distinct = size > 0
    while start < size:
        key_loops(target()).encode(column, start, min(BLOCK, size - start), keys)
        for i in range(start, min(start + BLOCK, size)):
            entries[i] = Entry(keys[i - start], i)
        start += BLOCK
    sort_items(entries, size, entries + size, <uint32_t*>(entries + 2 * size))
    for i in range(1, size):
        distinct += entries[i].key != entries[i - 1].key
    return distinct


def group_few(cnp.ndarray array, bint is_sorted, bint wants_inverse, bint wants_counts, dtype):
    """Return first, inverse and counts, or None for the unwanted, on the calling thread."""
    cdef Py_ssize_t size = array.shape[0], distinct, i, group = -1, label = 0
    cdef int index_type = (<cnp.dtype?>dtype).type_num
    cdef Column column = column_of(array)
    cdef cnp.ndarray room = new_vector(room_to_sort(size) + CACHE_LINE, cnp.NPY_UINT8)
    cdef Entry* entries = <Entry*>room.data
    cdef uint32_t* starts = <uint32_t*>(entries + size)  # of each group, among the entries
    cdef uint32_t* groups = starts + size + 1  # at each position
    cdef uint32_t* labels = groups + size  # of each group
    with nogil:
        distinct = sort_entries(&column, entries, size)
        for i in range(size):
            starts[group + 1] = i
            group += i == 0 or entries[i].key != entries[i - 1].key
            groups[entries[i].at] = group
        starts[distinct] = size
        if is_sorted:
            for group in range(distinct):
                labels[group] = group
        else:
            for i in range(size):
                if entries[starts[groups[i]]].at == i:
                    labels[groups[i]] = label
                    label += 1

    first = new_vector(distinct, index_type)
    inverse = new_vector(size, index_type) if wants_inverse else None
    counts = new_vector(distinct, index_type) if wants_counts else None
    cdef Indices out = indices_of(first)
    for group in range(distinct):
        put(out, labels[group], entries[starts[group]].at)
    out = indices_of(inverse)
    for i in range(size if wants_inverse else 0):
        put(out, i, labels[groups[i]])
    out = indices_of(counts)
    for group in range(distinct if wants_counts else 0):
        put(out, labels[group], starts[group + 1] - starts[group])
    return first, inverse, counts


cdef bint keys_keep_bits(const floating* values, Py_ssize_t size) noexcept nogil:
    """Tell whether there is no NaN or -0.0, whose keys stand for several patterns of bits."""
    cdef Py_ssize_t i
    cdef int is_lost = False
    for i in range(size):
        is_lost |= (values[i] != values[i]) | ((values[i] == 0) & (signbit(values[i]) != 0))
    return not is_lost


def values_of_few(cnp.ndarray array, Py_ssize_t most):
    """Return the sorted distinct values of a small, contiguous array of numbers; else None."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(array), distinct
    cdef int type_number = cnp.PyArray_TYPE(array)
    cdef bint is_plain = cnp.PyArray_ISONESEGMENT(array) and cnp.PyArray_ISBEHAVED_RO(array)
    if not (is_plain and 0 < size <= most):
        return None
    if type_number == cnp.NPY_DOUBLE:
        is_plain = keys_keep_bits(<double*>array.data, size)
    elif type_number == cnp.NPY_FLOAT:
        is_plain = keys_keep_bits(<float*>array.data, size)
    else:
        is_plain = cnp.PyArray_ISINTEGER(array) or type_number == cnp.NPY_BOOL
    if not is_plain:
        return None
    cdef Py_ssize_t itemsize = array.descr.itemsize
    cdef Column column = Column(array.data, itemsize, array.descr.kind, itemsize)
    cdef cnp.ndarray room = new_vector(room_to_sort(size), cnp.NPY_UINT8)
    cdef uint64_t* keys = <uint64_t*>room.data
    with nogil:
        key_loops(target()).encode(&column, 0, size, keys)
        distinct = drop_repeats(keys, size, NULL, keys + size)
    cdef cnp.ndarray values = new_vector(distinct, type_number)
    key_loops(target()).decode(&column, keys, distinct, values.data)
    return values
