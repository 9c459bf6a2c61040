"""A stable parallel sort of keyed items, within segments.

All threads split a long segment by the top digit of the range that its keys really span. Each
part is then a segment, until it is short enough for one thread and the sort in ``keys.pxd``.
"""

import numpy as np

from mathops._base import segments

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mathops._base.runtime cimport (
    HUGE_PAGE, TASKS_PER_THREAD, RangeJob, clamp, first_row_from,
)
from mathops._grouping.keys cimport (
    BLOCK, MOST_CACHED_ITEMS, MOST_STREAMS, SMALLEST_TASK, Item, cell_count, column_of,
    digit_shift, items_of, read_keys, sort_items,
)
from mathops._simd.keys_api cimport Column

cnp.import_array()

cdef enum:
    LARGEST_TASK = HUGE_PAGE // 16  # items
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


cdef class SegmentSort(RangeJob):
    """Sorts each segment of at most `longest` items on one thread."""

    cdef Item* items
    cdef Item* spare
    cdef Item* out
    cdef const int64_t[::1] offsets
    cdef Py_ssize_t longest
    cdef uint32_t[:, ::1] cells  # by thread

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t segment_count = self.offsets.shape[0] - 1, segment, at, count
        cdef Item* spare = self.spare if self.out == self.items else self.items
        for segment in range(
            first_row_from(&self.offsets[0], segment_count, task * self.task_size),
            first_row_from(&self.offsets[0], segment_count, (task + 1) * self.task_size),
        ):
            at, count = self.offsets[segment], self.offsets[segment + 1] - self.offsets[segment]
            if count <= self.longest:
                if self.out != self.items:
                    memcpy(self.out + at, self.items + at, count * sizeof(Item))
                sort_items(self.out + at, count, spare + at, &self.cells[thread, 0])


cdef class Partition(RangeJob):
    """Moves the items of one long segment into buckets, on all threads."""

    cdef Stage stage
    cdef const Item* items
    cdef Item* out
    cdef uint64_t lowest
    cdef int shift
    cdef vector[Spread] spreads
    cdef int64_t[:, ::1] cursors  # by task and bucket

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.stage == SURVEY:
            self.spreads[task] = survey(self.items + start, stop - start)
        elif self.stage == COPY:
            memcpy(self.out + start, self.items + start, (stop - start) * sizeof(Item))
        else:
            self.advance(self.items + start, stop - start, &self.cursors[task, 0])

    cdef void advance(self, const Item* items, Py_ssize_t count, int64_t* cursors) noexcept nogil:
        cdef uint64_t lowest = self.lowest
        cdef Py_ssize_t shift = self.shift, i, bucket, at
        cdef Item* out = self.out if self.stage == WRITE else NULL
        for i in range(count):
            bucket = (<uint64_t>items[i].key - lowest) >> shift
            at = cursors[bucket]
            cursors[bucket] = at + 1
            if out != NULL:
                out[at] = items[i]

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
        self.lowest = spread.lowest
        self.shift = digit_shift(<uint64_t>spread.highest - self.lowest, MOST_STREAMS)
        self.cursors = np.zeros((self.task_count, MOST_STREAMS), np.int64)
        self.run_stage(COUNT)
        offsets = np.zeros(MOST_STREAMS + 1, np.int64)
        cdef int64_t[::1] stops = offsets[1:]
        for bucket in range(MOST_STREAMS):
            for task in range(self.task_count):
                size = self.cursors[task, bucket]
                self.cursors[task, bucket] = filled
                filled += size
            stops[bucket] = filled
        self.run_stage(WRITE)
        return offsets


cdef int sort_into(
    Item* items, Item* spare, Item* out, offsets, Py_ssize_t longest, int threads
) except -1:
    """Sort into `out`, which is `items` or `spare`."""
    cdef Py_ssize_t segment_count = len(offsets) - 1, size = offsets[segment_count], start
    cdef SegmentSort job = SegmentSort()
    cdef Partition partition
    cdef Spread spread
    job.items, job.spare, job.out, job.offsets, job.longest = items, spare, out, offsets, longest
    job.cells = np.empty((threads, cell_count(size) + 1), np.uint32)
    job.cut(size + segment_count, threads, SMALLEST_TASK, LARGEST_TASK)
    job.run_all()

    for segment in segments.longer_than(offsets, longest):
        start, partition = offsets[segment], Partition()
        partition.items, partition.out = items + start, spare + start
        partition.cut(offsets[segment + 1] - start, threads, SMALLEST_TASK, LARGEST_TASK)
        spread = partition.find_spread()
        if not spread.is_sorted:
            buckets = partition.distribute(spread)
            sort_into(spare + start, items + start, out + start, buckets, longest, threads)
        elif out != items:
            partition.run_stage(COPY)
    return 0


def sort_segments(items, spare, offsets, int threads):
    """Sort each segment of `items` by key, in place. `spare` is scratch of the same shape."""
    cdef Py_ssize_t longest = clamp(
        len(items) // (TASKS_PER_THREAD * threads), MOST_CACHED_ITEMS, LARGEST_SERIAL_SORT
    )
    sort_into(items_of(items), items_of(spare), items_of(items), offsets, longest, threads)


cdef class Numbering(RangeJob):
    cdef Column column
    cdef int64_t[:, ::1] items

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t[BLOCK] keys
        cdef int64_t[:, ::1] items = self.items
        cdef Py_ssize_t count, i
        while start < stop:
            count = min(stop - start, BLOCK)
            read_keys(&self.column, NULL, start, count, keys)
            for i in range(count):
                items[start + i, 0], items[start + i, 1] = keys[i], start + i
            start += count


def order_of(numbers, offsets, int threads):
    """Sort each segment of a vector. Return a key and the original position for each number."""
    items = np.empty((len(numbers), 2), np.int64)
    cdef Numbering job = Numbering()
    job.column, job.items = column_of(numbers), items
    job.cut(len(numbers), threads, SMALLEST_TASK, LARGEST_TASK)
    job.run_all()
    sort_segments(items, np.empty_like(items), offsets, threads)
    return items
