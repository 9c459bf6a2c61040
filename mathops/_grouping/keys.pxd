# What the kernels that sort and group share: reading keys, writing indices, and a sort in cache.
cimport numpy as cnp
from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from mathops._base.runtime cimport (
    CACHE_LINE, HUGE_PAGE, TASKS_PER_THREAD, prefetch, round_up, target,
)
from mathops._simd.keys_api cimport Column, bit_length, key_loops

cdef enum:
    BLOCK = 512  # keys that are encoded together, into the first-level cache
    TASK_SIZE = 1 << 16  # keys: far less than a millisecond's work, for balance and for Ctrl-C
    SMALLEST_TASK = 1 << 13  # fewer keys would not pay for handing them out
    INSERTION_SIZE = 16  # insertion sorts so few faster than counting does
    MOST_CELLS = 1 << 17  # the counters of a sort stay in the second-level cache
    MOST_CACHED_ITEMS = 1 << 16  # and so do this many items, with their spares
    MOST_STREAMS = 1 << 11  # beyond the cache, a scatter keeps a line open for each of its cells


cdef inline Column column_of(cnp.ndarray array) noexcept:
    """View a vector, or the first column of a matrix. The caller keeps it alive."""
    return Column(array.data, array.strides[0], array.descr.kind, array.descr.itemsize)


cdef inline void prefetch_next_block(Column column, Py_ssize_t at) noexcept nogil:
    """Called for each key of a block, so that memory keeps streaming between two encodings."""
    prefetch(<uintptr_t>column.data + <uintptr_t>(at + BLOCK) * <uintptr_t>column.stride)


cdef inline cnp.ndarray new_vector(cnp.npy_intp size, int type_number):
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


cdef inline Py_ssize_t writing_task_size(
    Py_ssize_t size, Py_ssize_t itemsize, int threads
) noexcept:
    """Give each task a huge page of a fresh result if there are enough, or threads collide."""
    cdef Py_ssize_t most = HUGE_PAGE // max(itemsize, 1)
    return max(1, min(most, size // (TASKS_PER_THREAD * threads) + 1))


# An optional, contiguous vector of int32 or int64.
cdef struct Indices:
    void* data
    bint is_wide


cdef inline Indices indices_of(cnp.ndarray array) noexcept:
    if array is None:
        return Indices(NULL, False)
    return Indices(array.data, array.descr.itemsize == 8)


cdef inline int64_t get(Indices indices, Py_ssize_t at) noexcept nogil:
    return (<int64_t*>indices.data)[at] if indices.is_wide else (<int32_t*>indices.data)[at]


cdef inline void put(Indices indices, Py_ssize_t at, int64_t value) noexcept nogil:
    if indices.is_wide:
        (<int64_t*>indices.data)[at] = value
    else:
        (<int32_t*>indices.data)[at] = <int32_t>value


cdef packed struct Entry:
    uint64_t key
    uint32_t at

# A row of an (n, 2) array of int64. Its key is signed, as AVX2 compares no other kind.
cdef struct Item:
    int64_t key, value

ctypedef fused item_t:
    uint64_t
    Entry
    Item


cdef inline uint64_t key_of(item_t item) noexcept nogil:
    if item_t is Entry:
        return item.key
    elif item_t is Item:
        return item.key ^ INT64_MIN
    else:
        return item


cdef inline Item* items_of(cnp.ndarray array) noexcept:
    if array is None:
        return NULL
    return <Item*>array.data


cdef inline void read_keys(
    const Column* column, const Item* order, Py_ssize_t start, Py_ssize_t count, int64_t* keys
) noexcept nogil:
    """Read signed keys for the rows in ``order[start:]``. A null order takes rows as they are."""
    cdef Py_ssize_t i
    if order == NULL:
        key_loops(target()).encode(column, start, count, <uint64_t*>keys)
    else:
        key_loops(target()).encode_rows(column, &order[start].value, 2, count, <uint64_t*>keys)
    for i in range(count):
        keys[i] ^= INT64_MIN


cdef inline Py_ssize_t cell_count(Py_ssize_t size) noexcept nogil:
    """Return how many counters a sort of `size` items may use."""
    return min(2 * size, <Py_ssize_t>MOST_CELLS)


cdef inline int digit_shift(uint64_t span, Py_ssize_t most_cells) noexcept nogil:
    """Count the low bits to drop from keys up to `span`, to leave at most so many values."""
    return max(0, bit_length(span) - (bit_length(most_cells) - 1))


cdef inline void sort_items(
    item_t* items, Py_ssize_t size, item_t* spare, uint32_t* cells
) noexcept nogil:
    """Sort stably, in linear time. `spare` has room for `size` < 2^32 items."""
    cdef Py_ssize_t i = 1, j
    cdef item_t item
    while i < size and key_of(items[i - 1]) <= key_of(items[i]):
        i += 1
    if i >= size:
        return
    if size > INSERTION_SIZE:
        distribute(items, size, spare, cells)
    for i in range(1, size):
        if key_of(items[i]) < key_of(items[i - 1]):
            item, j = items[i], i
            while j > 0 and key_of(item) < key_of(items[j - 1]):
                items[j] = items[j - 1]
                j -= 1
            items[j] = item


cdef inline void distribute(
    item_t* items, Py_ssize_t size, item_t* spare, uint32_t* cells
) noexcept nogil:
    """Bring every item within INSERTION_SIZE of its place, by counting sorts on the top bits.

    Each level narrows the range at least sixteenfold, which bounds the depth.
    """
    cdef uint64_t lowest = key_of(items[0]), highest = lowest, cell
    cdef uint32_t count, total = 0, fullest = 0
    cdef Py_ssize_t i, stop, used
    cdef int shift
    for i in range(size):
        lowest, highest = min(lowest, key_of(items[i])), max(highest, key_of(items[i]))
    if lowest == highest:
        return
    used = cell_count(size) if size <= MOST_CACHED_ITEMS else MOST_STREAMS
    shift = digit_shift(highest - lowest, used)
    used = ((highest - lowest) >> shift) + 1
    memset(cells, 0, used * sizeof(uint32_t))
    for i in range(size):
        cells[(key_of(items[i]) - lowest) >> shift] += 1
    for i in range(used):
        count = cells[i]
        cells[i] = total
        total += count
        fullest = max(fullest, count)
    for i in range(size):
        cell = (key_of(items[i]) - lowest) >> shift
        count = cells[cell]
        cells[cell] = count + 1
        spare[count] = items[i]
    memcpy(items, spare, size * sizeof(item_t))
    if fullest <= INSERTION_SIZE or shift == 0:
        return
    i = 0
    while i + INSERTION_SIZE < size:
        cell, stop = (key_of(items[i]) - lowest) >> shift, i + INSERTION_SIZE
        if (key_of(items[stop]) - lowest) >> shift != cell:
            i += 1
            continue
        while stop < size and (key_of(items[stop]) - lowest) >> shift == cell:
            stop += 1
        distribute(items + i, stop - i, spare, cells)
        i = stop


cdef inline Py_ssize_t room_to_sort(Py_ssize_t size) noexcept:
    """Count the bytes of `size` entries, as many spare ones, and their cells."""
    return round_up(2 * size * sizeof(Entry) + cell_count(size) * sizeof(uint32_t), CACHE_LINE)


cdef inline Py_ssize_t drop_repeats(
    uint64_t* keys, Py_ssize_t size, uint32_t* ends, uint64_t* room
) noexcept nogil:
    """Leave the distinct keys sorted at the start, and note where each one's run ended."""
    cdef Py_ssize_t i, group = 0
    cdef uint64_t key, last
    sort_items(keys, size, room, <uint32_t*>(room + size))
    last = keys[0]
    for i in range(1, size):
        key = keys[i]
        if ends != NULL:
            ends[group] = i
        group += key != last
        keys[group] = last = key
    return group + 1
