"""A stable parallel sort of keyed items.

The sort goes from the highest digit down. Each digit is taken from the range that
the keys really span, so small ranges, ties and sorted stretches end early, and no
input needs more passes than a key has digits.
"""

import numpy as np

from mathops._base import segments
from .keyed_items import number_keys

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from mathops._grouping.keyed_items cimport TASKS_PER_THREAD, Item, RangeJob, items_of
from mathops._base.runtime cimport clamp, first_row_from


cdef enum:
    DIGIT_BITS = 11
    BUCKET_COUNT = 1 << DIGIT_BITS
    LONGEST_INSERTION = 32
    SMALLEST_SHARED_SORT = 1 << 16
    LARGEST_SERIAL_SORT = 1 << 20  # short enough to need no check for Ctrl-C

cdef enum Stage:
    SURVEY, COUNT, WRITE, COPY


cdef struct Spread:
    int64_t lowest, highest
    bint is_sorted


cdef inline Spread survey(const Item* items, Py_ssize_t count) noexcept nogil:
    cdef int64_t lowest = items[0].key, highest = lowest
    cdef int falls = False
    cdef Py_ssize_t i
    for i in range(1, count):
        falls |= items[i].key < highest
        lowest, highest = min(lowest, items[i].key), max(highest, items[i].key)
    return Spread(lowest, highest, not falls)


cdef struct Digit:
    uint64_t lowest
    int shift
    Py_ssize_t bucket_count


cdef inline Digit leading_digit(Spread spread, Py_ssize_t most_buckets) noexcept nogil:
    cdef uint64_t span = <uint64_t>spread.highest - <uint64_t>spread.lowest
    cdef int shift = 0, step = 32
    while step:  # find the largest shift that leaves too many buckets
        if span >> (shift + step) >= <uint64_t>most_buckets:
            shift += step
        step //= 2
    shift += span >= <uint64_t>most_buckets
    return Digit(<uint64_t>spread.lowest, shift, (span >> shift) + 1)


cdef inline Py_ssize_t bucket_of(Digit digit, Item item) noexcept nogil:
    return (<uint64_t>item.key - digit.lowest) >> digit.shift


cdef inline void count_buckets(
    const Item* items, Py_ssize_t count, Digit digit, int64_t* counts
) noexcept nogil:
    cdef Py_ssize_t i
    memset(counts, 0, digit.bucket_count * sizeof(int64_t))
    for i in range(count):
        counts[bucket_of(digit, items[i])] += 1


cdef inline void fill_buckets(
    const Item* items, Py_ssize_t count, Digit digit, int64_t* cursors, Item* out
) noexcept nogil:
    cdef Py_ssize_t i, bucket, at
    for i in range(count):
        bucket = bucket_of(digit, items[i])
        at = cursors[bucket]
        cursors[bucket] = at + 1
        out[at] = items[i]


cdef inline void insertion_sort(const Item* items, Py_ssize_t count, Item* out) noexcept nogil:
    """`out` may be `items`."""
    cdef Py_ssize_t i, at
    cdef Item item
    for i in range(count):
        item, at = items[i], i
        while at > 0 and out[at - 1].key > item.key:
            out[at] = out[at - 1]
            at -= 1
        out[at] = item


cdef void sort_serially(Item* items, Item* spare, Py_ssize_t count, Item* out) noexcept nogil:
    """Sort into `out`, which is `items` or `spare`."""
    cdef int64_t[BUCKET_COUNT] cursors
    cdef Py_ssize_t bucket, start = 0, size
    if count <= LONGEST_INSERTION:
        insertion_sort(items, count, out)
        return
    cdef Spread spread = survey(items, count)
    if spread.is_sorted:
        if out != items:
            memcpy(out, items, count * sizeof(Item))
        return

    cdef Digit digit = leading_digit(spread, min(2 * count, <Py_ssize_t>BUCKET_COUNT))
    count_buckets(items, count, digit, cursors)
    for bucket in range(digit.bucket_count):
        size = cursors[bucket]
        cursors[bucket] = start
        start += size
    fill_buckets(items, count, digit, cursors, spare)
    start = 0
    for bucket in range(digit.bucket_count if digit.shift else 0):
        size = cursors[bucket] - start
        if size > LONGEST_INSERTION:
            sort_serially(spare + start, items + start, size, spare + start)
        start += size
    insertion_sort(spare, count, out)  # finishes all the small buckets in one pass


cdef class SegmentSort(RangeJob):
    """Sorts each segment of at most `longest` items on one thread."""

    cdef Item* items
    cdef Item* spare
    cdef Item* out
    cdef const int64_t[::1] offsets
    cdef Py_ssize_t longest

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const int64_t* offsets = &self.offsets[0]
        cdef Py_ssize_t first = first_row_from(offsets, self.offsets.shape[0] - 1, start)
        cdef Py_ssize_t last = first_row_from(offsets, self.offsets.shape[0] - 1, stop)
        cdef Py_ssize_t segment, at, count
        for segment in range(first, last):
            at, count = offsets[segment], offsets[segment + 1] - offsets[segment]
            if count <= self.longest:
                sort_serially(self.items + at, self.spare + at, count, self.out + at)


cdef class Partition(RangeJob):
    """Moves the items of one long segment into buckets, on all threads."""

    cdef Stage stage
    cdef const Item* items
    cdef Item* out
    cdef Digit digit
    cdef vector[Spread] spreads
    cdef int64_t[:, ::1] cursors  # by task and bucket

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const Item* items = self.items + start
        if self.stage == SURVEY:
            self.spreads[task] = survey(items, stop - start)
        elif self.stage == COUNT:
            count_buckets(items, stop - start, self.digit, &self.cursors[task, 0])
        elif self.stage == WRITE:
            fill_buckets(items, stop - start, self.digit, &self.cursors[task, 0], self.out)
        else:
            memcpy(self.out + start, items, (stop - start) * sizeof(Item))

    cdef int run_stage(self, Stage stage) except -1:
        self.stage = stage
        return self.run_all()

    cdef Spread find_spread(self) except *:
        cdef Spread whole = Spread(INT64_MAX, INT64_MIN, True), part
        self.spreads.resize(self.task_count)
        self.run_stage(SURVEY)
        for part in self.spreads:
            whole.is_sorted = whole.is_sorted and part.is_sorted and part.lowest >= whole.highest
            whole.lowest = min(whole.lowest, part.lowest)
            whole.highest = max(whole.highest, part.highest)
        return whole

    cdef distribute(self, Spread spread):
        """Return the offsets of the buckets."""
        cdef Py_ssize_t bucket, task, size, filled = 0
        self.digit = leading_digit(spread, BUCKET_COUNT)
        self.cursors = np.empty((self.task_count, BUCKET_COUNT), np.int64)
        self.run_stage(COUNT)
        offsets = np.zeros(self.digit.bucket_count + 1, np.int64)
        cdef int64_t[::1] stops = offsets[1:]
        for bucket in range(self.digit.bucket_count):
            for task in range(self.task_count):
                size = self.cursors[task, bucket]
                self.cursors[task, bucket] = filled
                filled += size
            stops[bucket] = filled
        self.run_stage(WRITE)
        return offsets


cdef int sort_segments(
    Item* items, Item* spare, Item* out, offsets, Py_ssize_t longest, int threads
) except -1:
    """Sort into `out`, which is `items` or `spare`."""
    cdef Py_ssize_t segment_count = len(offsets) - 1, start
    cdef SegmentSort job = SegmentSort(offsets[segment_count] + segment_count, threads)
    cdef Partition partition
    cdef Spread spread
    job.items, job.spare, job.out, job.offsets, job.longest = items, spare, out, offsets, longest
    job.run_all()

    for segment in segments.longer_than(offsets, longest):
        start = offsets[segment]
        partition = Partition(offsets[segment + 1] - start, threads)
        partition.items, partition.out = items + start, spare + start
        spread = partition.find_spread()
        if not spread.is_sorted:
            buckets = partition.distribute(spread)
            sort_segments(spare + start, items + start, out + start, buckets, longest, threads)
        elif out != items:
            partition.run_stage(COPY)
    return 0


def sort_items(items, spare, offsets, int threads):
    """Sort each segment of `items` by key, in place. `spare` is scratch of the same shape."""
    cdef Py_ssize_t longest = clamp(
        len(items) // (TASKS_PER_THREAD * threads), SMALLEST_SHARED_SORT, LARGEST_SERIAL_SORT
    )
    sort_segments(items_of(items), items_of(spare), items_of(items), offsets, longest, threads)


def order_of(numbers, offsets, int threads):
    """Sort each segment of a vector. Return a key and the original position for each number."""
    items = number_keys(numbers, threads)
    sort_items(items, np.empty_like(items), offsets, threads)
    return items
