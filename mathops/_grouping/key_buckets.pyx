"""Groups any keys, by sorting them in buckets that fit the cache."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport UINT64_MAX, int64_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from mathops._base.runtime cimport (
    CACHE_LINE, TASKS_PER_THREAD, Job, ceil_div, prefetch, round_up, target,
)
from mathops._grouping.keys cimport (
    BLOCK, MOST_STREAMS, SMALLEST_TASK, Entry, Indices, column_of, drop_repeats, indices_of,
    new_vector, prefetch_next_block, put, room_to_sort, sort_items,
)
from mathops._simd.keys_api cimport Column, key_loops

cnp.import_array()

cdef enum:
    MOST_BUCKETS = MOST_STREAMS
    BUCKETS_PER_THREAD = 16  # or the threads' room to sort in would rival the input
    SEARCHES = 8  # binary searches that run side by side, to hide each other's latency
    RANK_BITS = 31  # the bit above them marks the first key of a group
    RANK_MASK = 0x7fff_ffff

cdef enum Stage:
    CLASSIFY, SCATTER, SORT, EMIT, COUNT_FIRSTS, LABEL, RELABEL


cdef class Buckets(Job):
    """A sample sort, whose keys need not carry their positions.

    The input is cut into chunks, and scattered stably into buckets by range of key. Sorting a
    bucket leaves, in the place of each of its keys, that key's rank there. Replaying the
    scatter then brings the ranks back to input order. Call one public method, once.
    """

    cdef Stage stage
    cdef Column column
    cdef Py_ssize_t size, chunk_size, chunk_count, bucket_count
    cdef int threads
    cdef list arrays  # own the memory below

    cdef uint64_t lowest[MOST_BUCKETS]  # the lowest key that each bucket takes
    cdef uint16_t* bucket_of  # each key of the input
    cdef int64_t* places  # where each chunk starts in each bucket; a last row has the ends
    cdef uint64_t* keys  # by bucket. Sorting leaves an item for each group at a bucket's start.
    cdef uint32_t* ranks
    cdef int64_t* group_starts  # the number of groups before each bucket
    cdef int64_t* first_starts  # the number of groups that appear before each chunk
    cdef char* room
    cdef Py_ssize_t room_per_thread

    cdef bint has_labels, is_sorted
    cdef char* values
    cdef Indices first, inverse, counts

    def __init__(self, cnp.ndarray array, cnp.ndarray sample, Py_ssize_t bucket_count, int threads):
        """`sample` holds sorted keys, and `bucket_count` is a power of two."""
        cdef const uint64_t* keys = <const uint64_t*>sample.data
        cdef Py_ssize_t bucket, step = sample.shape[0] // bucket_count
        if bucket_count > MOST_BUCKETS:
            raise ValueError(f"there can be {MOST_BUCKETS} buckets at most")
        self.column, self.size, self.arrays = column_of(array), array.shape[0], [array]
        self.bucket_count, self.threads = bucket_count, threads
        self.chunk_count = min(ceil_div(self.size, SMALLEST_TASK), TASKS_PER_THREAD * threads)
        self.chunk_size = ceil_div(self.size, self.chunk_count)
        for bucket in range(1, bucket_count):
            # A key that fills several buckets of the sample thus gets one to itself.
            self.lowest[bucket] = max(
                keys[bucket * step], min(self.lowest[bucket - 1], UINT64_MAX - 1) + 1
            )

    def values_and_counts(self, bint wants_counts, dtype):
        """Return the sorted values, decoded from their keys, and their counts or None."""
        cdef Py_ssize_t distinct = self.sort(wants_counts)
        cdef cnp.ndarray values = np.empty(distinct, self.arrays[0].dtype)
        counts = np.empty(distinct, dtype) if wants_counts else None
        self.values, self.counts = values.data, indices_of(counts)
        self.run_stage(EMIT, self.bucket_count)
        return values, counts

    def labels(self, bint is_sorted, bint wants_inverse, bint wants_counts, dtype):
        """Return first, inverse and counts, or None for the unwanted."""
        self.has_labels, self.is_sorted = True, is_sorted
        cdef Py_ssize_t distinct = self.sort(True)
        first = np.empty(distinct, dtype)
        inverse = np.empty(self.size, dtype) if wants_inverse else None
        counts = np.empty(distinct, dtype) if wants_counts else None
        self.first, self.inverse = indices_of(first), indices_of(inverse)
        self.counts = indices_of(counts)
        if not is_sorted:
            self.first_starts = <int64_t*>self.zeros(self.chunk_count + 1, np.int64)
            self.run_stage(COUNT_FIRSTS, self.chunk_count)
            accumulate(self.first_starts, self.chunk_count)
        elif wants_counts:
            self.run_stage(EMIT, self.bucket_count)
        self.run_stage(LABEL, self.chunk_count)
        if wants_inverse and not is_sorted:
            self.run_stage(RELABEL, self.chunk_count)
        return first, inverse, counts

    cdef char* keep(self, cnp.ndarray array) except NULL:
        self.arrays.append(array)
        return array.data

    cdef char* zeros(self, Py_ssize_t size, dtype) except NULL:
        return self.keep(np.zeros(size, dtype))

    cdef int run_stage(self, Stage stage, Py_ssize_t task_count) except -1:
        self.stage = stage
        return self.execute(task_count, self.threads)

    cdef Py_ssize_t sort(self, bint needs_ranks) except -1:
        """Scatter the keys, sort each bucket, and return the number of groups."""
        cdef Py_ssize_t bucket, chunk, total = 0, largest = 0
        cdef int64_t* place
        cdef cnp.ndarray room
        cdef int threads = max(1, min(self.threads, self.bucket_count // BUCKETS_PER_THREAD))
        self.bucket_of = <uint16_t*>self.keep(np.empty(self.size, np.uint16))
        self.places = <int64_t*>self.zeros((self.chunk_count + 1) * self.bucket_count, np.int64)
        self.run_stage(CLASSIFY, self.chunk_count)
        for bucket in range(self.bucket_count):
            for chunk in range(self.chunk_count + 1):
                place = self.places + chunk * self.bucket_count + bucket
                place[0], total = total, total + place[0]
            if not self.has_one_key(bucket):
                largest = max(largest, self.bucket_size(bucket))
        if largest > RANK_MASK:
            raise MemoryError(f"unique cannot sort {self.size:,} keys; take them in parts")
        self.keys = <uint64_t*>self.keep(np.empty(self.size, np.uint64))
        self.run_stage(SCATTER, self.chunk_count)

        if needs_ranks:
            self.ranks = <uint32_t*>self.keep(np.empty(self.size, np.uint32))
        self.group_starts = <int64_t*>self.zeros(self.bucket_count + 1, np.int64)
        self.room_per_thread = room_to_sort(largest)
        room = new_vector(threads * self.room_per_thread, cnp.NPY_UINT8)
        self.room, self.stage = room.data, SORT
        self.execute(self.bucket_count, threads)
        accumulate(self.group_starts, self.bucket_count)
        return self.group_starts[self.bucket_count]

    cdef inline Py_ssize_t bucket_size(self, Py_ssize_t bucket) noexcept nogil:
        return self.places[self.chunk_count * self.bucket_count + bucket] - self.places[bucket]

    cdef inline bint has_one_key(self, Py_ssize_t bucket) noexcept nogil:
        if bucket + 1 == self.bucket_count:
            return self.lowest[bucket] == UINT64_MAX
        return self.lowest[bucket + 1] - self.lowest[bucket] == 1

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.stage == SORT:
            self.group_starts[task + 1] = self.sort_bucket(task, thread)
        elif self.stage == EMIT:
            self.emit(task)
        elif self.stage == COUNT_FIRSTS:
            self.count_firsts(task)
        else:
            self.walk_chunk(task, thread)

    cdef void walk_chunk(self, Py_ssize_t chunk, int thread) noexcept nogil:
        cdef int64_t cursors[MOST_BUCKETS]
        cdef int64_t* places = self.places + chunk * self.bucket_count
        cdef Py_ssize_t start = chunk * self.chunk_size, count
        cdef Py_ssize_t stop = min(start + self.chunk_size, self.size)
        cdef int64_t next_label = self.first_starts[chunk] if self.first_starts != NULL else 0
        memcpy(cursors, places, self.bucket_count * sizeof(int64_t))
        while start < stop and not self.should_stop(thread):
            count = min(BLOCK, stop - start)
            if self.stage == CLASSIFY:
                self.classify(start, count, cursors)
            elif self.stage == SCATTER:
                self.scatter(start, count, cursors)
            else:
                next_label = self.replay(start, count, cursors, next_label)
            start += count
        if self.stage == CLASSIFY:
            memcpy(places, cursors, self.bucket_count * sizeof(int64_t))

    cdef void classify(self, Py_ssize_t start, Py_ssize_t count, int64_t* sizes) noexcept nogil:
        cdef uint64_t keys[BLOCK]
        cdef uint16_t* bucket_of = self.bucket_of + start
        cdef uint16_t found[BLOCK]
        cdef Column column = self.column
        cdef Py_ssize_t i
        key_loops(target()).encode(&self.column, start, count, keys)
        for i in range(count, round_up(count, SEARCHES)):
            keys[i] = 0
        for i in range(ceil_div(count, SEARCHES)):
            prefetch_next_block(column, start + i * SEARCHES)
            search(self.lowest, self.bucket_count, keys + i * SEARCHES, found + i * SEARCHES)
        for i in range(count):
            bucket_of[i] = found[i]
            sizes[found[i]] += 1

    cdef void scatter(self, Py_ssize_t start, Py_ssize_t count, int64_t* cursors) noexcept nogil:
        cdef uint64_t keys[BLOCK]
        cdef int64_t places[BLOCK]
        cdef uint64_t* scattered = self.keys
        cdef Column column = self.column
        cdef Py_ssize_t i
        key_loops(target()).encode(&column, start, count, keys)
        advance(cursors, self.bucket_of + start, count, places)
        for i in range(count):
            prefetch_next_block(column, start + i)
            prefetch(<uintptr_t>(scattered + places[i]) + CACHE_LINE)
            scattered[places[i]] = keys[i]

    cdef Py_ssize_t sort_bucket(self, Py_ssize_t bucket, int thread) noexcept nogil:
        cdef Py_ssize_t start = self.places[bucket], size = self.bucket_size(bucket), i
        cdef char* room = self.room + thread * self.room_per_thread
        cdef uint32_t* ranks = self.ranks + start if self.ranks != NULL else NULL
        if size == 0:
            return 0
        if not self.has_one_key(bucket):
            if self.has_labels:
                return rank_keys(self.keys + start, size, ranks, <Entry*>room)
            return drop_repeats(self.keys + start, size, ranks, <uint64_t*>room)
        if self.has_labels:
            for i in range(size):
                ranks[i] = 0
            ranks[0], self.keys[start] = 1U << RANK_BITS, size
        return 1

    cdef void emit(self, Py_ssize_t bucket) noexcept nogil:
        """Write a bucket's counts, and its values if wanted, in sorted order."""
        cdef Py_ssize_t start = self.places[bucket], out = self.group_starts[bucket], group
        cdef Py_ssize_t distinct = self.group_starts[bucket + 1] - out, end, last_end = 0
        if self.has_labels:
            for group in range(distinct):
                put(self.counts, out + group, self.keys[start + group])
            return
        key_loops(target()).decode(
            &self.column, self.keys + start, distinct, self.values + out * self.column.itemsize
        )
        for group in range(distinct if self.counts.data != NULL else 0):
            end = self.ranks[start + group] if group + 1 < distinct else self.bucket_size(bucket)
            put(self.counts, out + group, end - last_end)
            last_end = end

    cdef void count_firsts(self, Py_ssize_t chunk) noexcept nogil:
        cdef const int64_t* places = self.places + chunk * self.bucket_count
        cdef Py_ssize_t bucket, place, count = 0
        for bucket in range(self.bucket_count):
            for place in range(places[bucket], places[bucket + self.bucket_count]):
                count += self.ranks[place] >> RANK_BITS
        self.first_starts[chunk + 1] = count

    cdef int64_t replay(
        self, Py_ssize_t start, Py_ssize_t count, int64_t* cursors, int64_t next_label
    ) noexcept nogil:
        """Label a block of the input, and return the next label in order of appearance.

        In that order, LABEL puts each group's label in the place of its count, for RELABEL.
        """
        cdef int64_t groups[BLOCK]  # sorted labels, or else places in `keys`
        cdef int firsts[BLOCK]
        cdef const int64_t* bases = self.group_starts if self.is_sorted else self.places
        cdef const uint16_t* bucket_of = self.bucket_of + start
        cdef uint32_t ranks[BLOCK]
        cdef Indices first = self.first, inverse = self.inverse
        cdef Py_ssize_t i, first_count = 0
        advance(cursors, bucket_of, count, groups)
        for i in range(count):
            prefetch(<uintptr_t>(self.ranks + groups[i]) + CACHE_LINE)
            ranks[i] = self.ranks[groups[i]]
        for i in range(count):
            groups[i] = bases[bucket_of[i]] + (ranks[i] & RANK_MASK)
            firsts[first_count] = i
            first_count += ranks[i] >> RANK_BITS

        if self.is_sorted:
            for i in range(first_count):
                put(first, groups[firsts[i]], start + firsts[i])
            for i in range(count if inverse.data != NULL else 0):
                put(inverse, start + i, groups[i])
        elif self.stage == LABEL:
            for i in range(first_count):
                put(first, next_label + i, start + firsts[i])
                if self.counts.data != NULL:
                    put(self.counts, next_label + i, self.keys[groups[firsts[i]]])
                self.keys[groups[firsts[i]]] = next_label + i
        else:
            for i in range(count):
                put(inverse, start + i, self.keys[groups[i]])
        return next_label + first_count


cdef inline void advance(
    int64_t* cursors, const uint16_t* bucket_of, Py_ssize_t count, int64_t* places
) noexcept nogil:
    """Give each key of a block the next place in its bucket."""
    cdef Py_ssize_t i, bucket, place
    for i in range(count):
        bucket = bucket_of[i]
        place = cursors[bucket]
        cursors[bucket], places[i] = place + 1, place


cdef inline void accumulate(int64_t* starts, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        starts[i + 1] += starts[i]


cdef inline void search(
    const uint64_t* lowest, size_t bucket_count, const uint64_t* keys, uint16_t* found
) noexcept nogil:
    cdef size_t buckets[SEARCHES]
    cdef size_t step = bucket_count // 2, trial
    cdef int i
    for i in range(SEARCHES):
        buckets[i] = 0
    while step:
        for i in range(SEARCHES):
            trial = buckets[i] + step
            buckets[i] = trial if lowest[trial] <= keys[i] else buckets[i]
        step //= 2
    for i in range(SEARCHES):
        found[i] = buckets[i]


cdef Py_ssize_t rank_keys(
    uint64_t* keys, Py_ssize_t size, uint32_t* ranks, Entry* entries
) noexcept nogil:
    """Rank each key among the distinct ones, and leave the size of each group in `keys`."""
    cdef Py_ssize_t i, group = 0
    cdef uint32_t is_first
    for i in range(size):
        entries[i] = Entry(keys[i], i)
    sort_items(entries, size, entries + size, <uint32_t*>(entries + 2 * size))
    ranks[entries[0].at] = 1U << RANK_BITS
    for i in range(1, size):
        keys[group] = i
        is_first = entries[i].key != entries[i - 1].key
        group += is_first
        ranks[entries[i].at] = group | is_first << RANK_BITS
    keys[group] = size
    for i in range(group, 0, -1):
        keys[i] -= keys[i - 1]
    return group + 1
