"""Packs rows into words that order as the rows do; hashes and sorts them."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

from mathops._base.runtime cimport Job, ceil_div, clamp, prefetch, target
from mathops._grouping.keys cimport (
    BLOCK, TASK_SIZE, Indices, cell_count, column_of, get, indices_of, new_vector, put,
    sort_items,
)
from mathops._simd.keys_api cimport Column, KeySurvey, bit_length, key_loops, mix_bits

cnp.import_array()

cdef enum:
    FEWEST_BLOCK_ROWS = 64  # a column of wide rows lies in few sets of the cache
    BLOCK_ENTRIES = 4096  # stay in the first-level cache while their columns are read
    SURVEY_PADDING = 4  # keeps the surveys of two threads off each other's cache lines
    COLUMNS_PER_POLL = 4096  # about a millisecond
    RUN_WORDS = 1 << 20  # of the rows that one task sorts; bounds its time when they tie
    LONGEST_RUN = 1 << 15  # is sorted in the second-level cache

cdef enum Stage:
    HASH, VERIFY, SORT_RUNS, MERGE


cdef inline int dropped_bits(const KeySurvey* survey) noexcept nogil:
    """Count the low bits that are the same in all keys."""
    cdef uint64_t varying = survey.bits_in_any ^ survey.bits_in_all
    return max(bit_length(varying & -varying) - 1, 0)


cdef inline int field_bits(const KeySurvey* survey) noexcept nogil:
    return bit_length((survey.highest - survey.lowest) >> dropped_bits(survey))


cdef class Columns(Job):
    """Finds the range of each column of a matrix, and packs rows into only the bits they need."""

    cdef cnp.ndarray matrix, survey_memory
    cdef Column first_column
    cdef Py_ssize_t row_count, column_count, column_stride, block_rows, task_rows, width
    cdef int threads
    cdef KeySurvey* surveys
    cdef uint64_t* words

    def __init__(self, cnp.ndarray matrix, int threads):
        cdef Py_ssize_t i, column, stride = matrix.shape[1] + SURVEY_PADDING
        cdef KeySurvey* total
        cdef KeySurvey* part
        self.matrix, self.first_column = matrix, column_of(matrix)
        self.row_count, self.column_count = matrix.shape[0], matrix.shape[1]
        self.column_stride = matrix.strides[1]
        self.block_rows = clamp(
            BLOCK_ENTRIES // max(self.column_count, 1), FEWEST_BLOCK_ROWS, BLOCK
        )
        self.task_rows = max(self.block_rows, TASK_SIZE // max(self.column_count, 1))
        self.threads = clamp(self.row_count // self.task_rows, 1, threads)
        self.survey_memory = new_vector(self.threads * stride * sizeof(KeySurvey), cnp.NPY_UINT8)
        self.surveys = <KeySurvey*>self.survey_memory.data
        for i in range(self.threads * stride):
            self.surveys[i] = KeySurvey(UINT64_MAX, 0, 0, UINT64_MAX)
        self.execute(ceil_div(self.row_count, self.task_rows), self.threads)
        for i in range(1, self.threads):
            for column in range(self.column_count):
                total, part = self.surveys + column, self.surveys + i * stride + column
                total[0] = KeySurvey(
                    min(total.lowest, part.lowest), max(total.highest, part.highest),
                    total.bits_in_any | part.bits_in_any, total.bits_in_all & part.bits_in_all,
                )

    def first_range(self):
        """Return lowest, shift and count: column 0 has ``lowest + (i << shift)``, i < count."""
        lowest, shift = self.surveys.lowest, dropped_bits(self.surveys)
        return lowest, shift, int((self.surveys.highest - lowest) >> shift) + 1

    def pack(self):
        """Return a row of uint64 for each row. The first column takes the highest bits."""
        cdef Py_ssize_t column, bits = 0
        for column in range(self.column_count):
            bits += field_bits(self.surveys + column)
        self.width = max(ceil_div(bits, 64), 1)
        cdef cnp.ndarray words = np.empty((self.row_count, self.width), np.uint64)
        self.words = <uint64_t*>words.data
        self.execute(ceil_div(self.row_count, self.task_rows), self.threads)
        return words

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_rows
        cdef Py_ssize_t stop = min(start + self.task_rows, self.row_count)
        while start < stop:
            self.read_block(start, min(self.block_rows, stop - start), thread)
            start += self.block_rows

    cdef void read_block(self, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
        cdef KeySurvey* own = self.surveys + thread * (self.column_count + SURVEY_PADDING)
        cdef uint64_t keys[BLOCK]
        cdef Column source = self.first_column
        cdef Py_ssize_t column, bit = 0
        if self.words != NULL:
            memset(self.words + start * self.width, 0, count * self.width * sizeof(uint64_t))
        for column in range(self.column_count):
            if (column + 1) % COLUMNS_PER_POLL == 0 and self.should_stop(thread):
                return
            source.data = self.first_column.data + column * self.column_stride
            if self.words == NULL:
                key_loops(target()).encode(&source, start, count, keys)
                key_loops(target()).survey(keys, count, own + column)
            elif field_bits(self.surveys + column):
                key_loops(target()).encode(&source, start, count, keys)
                pack_field(
                    keys, count, self.surveys[column], bit, self.words + start * self.width,
                    self.width,
                )
                bit += field_bits(self.surveys + column)


cdef inline void pack_field(
    uint64_t* keys, Py_ssize_t count, KeySurvey survey, Py_ssize_t bit, uint64_t* words,
    Py_ssize_t width,
) noexcept nogil:
    """Put keys `bit` bits into their rows. A field may straddle two words."""
    cdef int dropped = dropped_bits(&survey), bits = field_bits(&survey), offset = bit % 64
    cdef Py_ssize_t i
    words += bit // 64
    for i in range(count):
        keys[i] = (keys[i] - survey.lowest) >> dropped << (64 - bits)
    for i in range(count):
        words[i * width] |= keys[i] >> offset
    for i in range(count if offset + bits > 64 else 0):
        words[i * width + 1] |= keys[i] << (64 - offset)


# An item to sort has a row's number in its low bits, under the start of its first word.
cdef struct Order:
    const uint64_t* words
    Py_ssize_t width
    uint64_t row_mask


cdef inline bint precedes(Order order, uint64_t x, uint64_t y) noexcept nogil:
    cdef const uint64_t* left
    cdef const uint64_t* right
    cdef Py_ssize_t i = 0
    if (x ^ y) > order.row_mask:
        return x < y
    left = order.words + (x & order.row_mask) * order.width
    right = order.words + (y & order.row_mask) * order.width
    while i + 1 < order.width and left[i] == right[i]:
        i += 1
    return left[i] < right[i]


cdef void merge(
    Order order, const uint64_t* items, Py_ssize_t middle, Py_ssize_t size, Py_ssize_t start,
    Py_ssize_t stop, uint64_t* out,
) noexcept nogil:
    """Write `start` to `stop` of the merge of the sorted items before and after `middle`."""
    cdef Py_ssize_t i = max(0, start - (size - middle)), high = min(start, middle), j, at
    cdef bint takes_right
    while i < high:  # find how many of the first `start` come from the left
        at = (i + high) // 2
        if precedes(order, items[at], items[middle + start - at - 1]):
            i = at + 1
        else:
            high = at
    j = middle + start - i
    for at in range(start, stop):
        if i == middle or j == size:
            memcpy(out + at, items + (j if i == middle else i), (stop - at) * sizeof(uint64_t))
            return
        takes_right = precedes(order, items[j], items[i])
        out[at] = items[j if takes_right else i]
        i, j = i + 1 - takes_right, j + takes_right


cdef void merge_sort(Order order, uint64_t* items, Py_ssize_t size, uint64_t* spare) noexcept nogil:
    cdef Py_ssize_t middle = size // 2
    if size > 1:
        merge_sort(order, items, middle, spare)
        merge_sort(order, items + middle, size - middle, spare)
        if precedes(order, items[middle], items[middle - 1]):
            merge(order, items, middle, size, 0, size, spare)
            memcpy(items, spare, size * sizeof(uint64_t))


cdef class Words(Job):
    """Works on the result of `Columns.pack`."""

    cdef Stage stage
    cdef cnp.ndarray array
    cdef Order order
    cdef Py_ssize_t size, task_size, run_length
    cdef int threads
    cdef uint64_t seed
    cdef uint64_t* items
    cdef uint64_t* spare
    cdef uint32_t* cells
    cdef Indices first, inverse
    cdef bint differs, is_last_stage

    def __init__(self, cnp.ndarray words, int threads):
        self.array, self.threads = words, threads
        self.order.words, self.order.width = <uint64_t*>words.data, words.shape[1]
        self.order.row_mask = (<uint64_t>1 << bit_length(words.shape[0])) - 1

    def hash(self, uint64_t seed):
        cdef cnp.ndarray hashes = new_vector(self.array.shape[0], cnp.NPY_UINT64)
        self.seed, self.items = seed, <uint64_t*>hashes.data
        self.run_stage(HASH, hashes.shape[0], TASK_SIZE)
        return hashes

    def verify(self, cnp.ndarray first, cnp.ndarray inverse):
        """Tell whether every row equals the first of its group."""
        self.first, self.inverse, self.differs = indices_of(first), indices_of(inverse), False
        self.run_stage(VERIFY, inverse.shape[0], TASK_SIZE)
        return not self.differs

    def sort(self, cnp.ndarray rows):
        """Sort the numbers of some distinct rows in place, by the rows' words."""
        cdef Py_ssize_t size = rows.shape[0]
        cdef Py_ssize_t run = clamp(RUN_WORDS // self.order.width, 2, LONGEST_RUN)
        cdef Py_ssize_t cells = cell_count(min(run, size)) * min(self.threads, ceil_div(size, run))
        cdef cnp.ndarray items = new_vector(2 * size, cnp.NPY_UINT64)
        cdef cnp.ndarray counters = new_vector(cells, cnp.NPY_UINT32)
        self.items, self.spare = <uint64_t*>items.data, <uint64_t*>items.data + size
        self.first, self.cells = indices_of(rows), <uint32_t*>counters.data
        self.size, self.task_size, self.run_length, self.stage = size, run, run, SORT_RUNS
        self.is_last_stage = size <= run
        self.execute(ceil_div(size, run), self.threads)
        while self.run_length < size:
            self.stage, self.is_last_stage = MERGE, size <= 2 * self.run_length
            self.execute(ceil_div(size, run), self.threads)
            self.items, self.spare, self.run_length = self.spare, self.items, 2 * self.run_length

    cdef int run_stage(self, Stage stage, Py_ssize_t size, Py_ssize_t task_words) except -1:
        self.stage, self.size = stage, size
        self.task_size = ceil_div(task_words, self.order.width)
        return self.execute(ceil_div(size, self.task_size), self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_size, i, pair
        cdef Py_ssize_t stop = min(start + self.task_size, self.size)
        cdef const uint64_t* result = self.items
        if self.stage == HASH:
            self.hash_rows(start, stop)
        elif self.stage == VERIFY:
            self.verify_rows(start, stop)
        elif self.stage == SORT_RUNS:
            self.sort_run(start, stop, thread)
        else:
            pair, result = start - start % (2 * self.run_length), self.spare
            merge(
                self.order, self.items + pair, min(self.run_length, self.size - pair),
                min(2 * self.run_length, self.size - pair), start - pair, stop - pair,
                self.spare + pair,
            )
        if self.stage in (SORT_RUNS, MERGE) and self.is_last_stage:
            for i in range(start, stop):
                put(self.first, i, result[i] & self.order.row_mask)

    cdef void hash_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row, i, width = self.order.width
        cdef uint64_t hashed
        for row in range(start, stop):
            hashed = self.seed
            for i in range(row * width, (row + 1) * width):
                hashed = mix_bits(hashed + self.order.words[i]) + self.seed
                hashed ^= hashed >> 31
            self.items[row] = hashed

    cdef void verify_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const uint64_t* words = self.order.words
        cdef Py_ssize_t firsts[BLOCK]
        cdef Py_ssize_t i, count, width = self.order.width
        while start < stop:
            count = min(BLOCK, stop - start)
            for i in range(count):
                firsts[i] = get(self.first, get(self.inverse, start + i))
                prefetch(<uintptr_t>(words + firsts[i] * width))
            for i in range(count):
                if firsts[i] != start + i and memcmp(
                    words + firsts[i] * width, words + (start + i) * width, width * sizeof(uint64_t)
                ):
                    self.differs = True
            start += count

    cdef void sort_run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Order order = self.order
        cdef uint64_t* items = self.items
        cdef Py_ssize_t i, row, tied = start
        for i in range(start, stop):
            row = get(self.first, i)
            items[i] = order.words[row * order.width] & ~order.row_mask | row
        sort_items(
            items + start, stop - start, self.spare + start,
            self.cells + thread * cell_count(self.task_size),
        )
        for i in range(start + 1, stop + 1):
            if i == stop or (items[i] ^ items[tied]) > order.row_mask:
                merge_sort(order, items + tied, i - tied, self.spare + tied)
                tied = i
