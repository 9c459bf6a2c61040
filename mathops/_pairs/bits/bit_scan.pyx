"""Runs queries over sliced candidates, and offers those with enough bits in common."""

import numpy as np

cimport cython
from libc.float cimport FLT_EPSILON
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libcpp.algorithm cimport lower_bound

from mathops._base.runtime cimport (
    TASKS_PER_THREAD, Job, ceil_div, clamp, prefetch, round_up, target,
)
from mathops._pairs.consumer cimport Consumer, is_in_mask
from mathops._simd.bits_api cimport (
    BitFunctions, Tally, bit_loops, first_set_bit, kAddedAtOnce, kLineRows, kLineWords,
)

from .bit_slices import order_by_count


cdef enum Formula:
    DICE, HAMMING, JACCARD

FORMULAS = {"dice": DICE, "hamming": HAMMING, "jaccard": JACCARD}

cdef enum:
    GROUP = 256  # queries that take a block in turn, while it is in the level 2 cache
    GROUP_LINES = 1 << 18  # bounds their lists, if they have very many bits

cdef double SLACK = 1e-6  # far above the rounding of a number of bits, and far below one bit


# A row with b bits is within the limit only if more than slope * (count + b) - offset are common.
cdef struct Query:
    int64_t number, count
    int64_t first  # position that it is to meet
    const uint16_t* listed  # its set bits
    double slope, offset


@cython.final
cdef class BitScan(Job):
    """A task is a group of queries with like counts."""

    cdef Consumer consumer
    cdef const BitFunctions* loops
    cdef Formula formula
    cdef double bit_count
    cdef const uint64_t[:, :, ::1] lines
    cdef const int64_t[::1] rows, query_numbers
    cdef const int32_t[::1] counts
    cdef const uint64_t[:, ::1] query_words
    cdef uint16_t[:, ::1] lists  # by thread
    cdef Py_ssize_t group_size

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Query[GROUP] group
        cdef Py_ssize_t k, step, block, start = task * self.group_size
        cdef Py_ssize_t size = min(self.group_size, self.query_numbers.shape[0] - start)
        cdef Py_ssize_t blocks = self.lines.shape[0], used = 0
        for k in range(size):
            used += self.read_query(&group[k], start + k, &self.lists[thread, used])
        # Rows with like counts are the likeliest to be near, and lower the limits soonest.
        cdef Py_ssize_t middle = self.block_with(group[size // 2].count)
        for step in range(2 * max(middle + 1, blocks - middle)):
            block = middle + (step + 1) // 2 if step % 2 else middle - step // 2
            if not group[0].first // kLineRows <= block < blocks:
                continue
            if self.should_stop(thread):
                return
            if size == 1:  # no other query brings its lines into the cache
                self.prefetch_lines(&group[0], block + 1 if step % 2 else block - 1)
            for k in range(size):
                self.meet(thread, &group[k], block)
        self.units_done.fetch_add(size * self.rows.shape[0])

    cdef inline void prefetch_lines(self, const Query* query, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(query.count if 0 <= block < self.lines.shape[0] else 0):
            prefetch(&self.lines[block, query.listed[at], 0])

    cdef Py_ssize_t read_query(self, Query* query, Py_ssize_t at, uint16_t* listed) noexcept nogil:
        """Set up the query at a place in their order, and return the length of its list."""
        cdef Py_ssize_t word, size = 0
        cdef uint64_t bits
        query.number, query.listed = self.query_numbers[at], listed
        query.first = at + 1 if self.consumer.is_mirrored else 0
        for word in range(self.query_words.shape[1]):
            bits = self.query_words[query.number, word]
            while bits:
                listed[size] = 64 * word + first_set_bit(bits)
                size += 1
                bits &= bits - 1
        query.count = size
        while size % kAddedAtOnce:
            listed[size] = self.lines.shape[1] - 1
            size += 1
        self.follow_limit(query)
        return size

    cdef Py_ssize_t block_with(self, int64_t count) noexcept nogil:
        """Find the last block that starts below this count, or else the first."""
        cdef const int32_t* counts = &self.counts[0]
        cdef Py_ssize_t below = lower_bound(counts, counts + self.counts.shape[0], count) - counts
        return max(below - 1, 0) // kLineRows

    cdef void follow_limit(self, Query* query) noexcept nogil:
        """Solve `distance` for the common bits, at a limit that allows for its rounding."""
        cdef double limit = self.consumer.limits[query.number] * (1 + 2 * FLT_EPSILON)
        query.offset = SLACK
        if not limit < 1:
            query.slope = 0
        elif self.formula == HAMMING:
            query.slope, query.offset = 0.5, limit * self.bit_count / 2 + SLACK
        else:
            query.slope = (1 - limit) / (2 - limit if self.formula == JACCARD else 2)

    cdef inline double distance(self, int64_t common, int64_t both_counts) noexcept nogil:
        """One quotient of integers, so it has the scorer's bits."""
        cdef double value, differing = both_counts - 2 * common
        if self.formula == JACCARD:
            value = differing / (differing + common) if differing else 0
        else:
            value = differing / (self.bit_count if self.formula == HAMMING else both_counts)
        return <float>value if self.consumer.rounds_to_float else value

    cdef inline void meet(self, int thread, Query* query, Py_ssize_t block) noexcept nogil:
        cdef Tally tally
        cdef Py_ssize_t start = max(block * kLineRows, query.first)
        cdef Py_ssize_t stop = min((block + 1) * kLineRows, self.rows.shape[0])
        if start >= stop:
            return
        cdef double fewest = query.slope * (query.count + self.counts[start]) - query.offset
        if fewest >= min(query.count, self.counts[stop - 1]):
            return
        cdef Py_ssize_t enough = <Py_ssize_t>fewest + 1 if fewest > 0 else 0
        if self.loops.tally(
            &self.lines[block, 0, 0], query.listed, round_up(query.count, kAddedAtOnce), enough,
            &tally,
        ):
            self.offer_reached(thread, query, &tally, start, stop)

    cdef void offer_reached(
        self, int thread, Query* query, const Tally* tally, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t word, position
        cdef int64_t common, both_counts
        cdef uint64_t reached
        cdef double distance
        cdef int bit, plane
        for word in range(kLineWords):
            reached = tally.reached[word]
            while reached:
                bit = first_set_bit(reached)
                reached &= reached - 1
                position = start - start % kLineRows + 64 * word + bit
                if not start <= position < stop:
                    continue
                if not is_in_mask(&self.consumer.allowed, self.rows[position]):
                    continue
                common, both_counts = 0, query.count + self.counts[position]
                for plane in range(tally.plane_count):
                    common |= (tally.planes[plane][word] >> bit & 1) << plane
                if common < query.slope * both_counts - query.offset:
                    continue
                distance = self.distance(common, both_counts)
                if self.consumer.offer(
                    self, thread, query.number, self.rows[position], distance, distance
                ):
                    self.follow_limit(query)


def offer_bits(queries, slices, str value, bit_count, Consumer consumer, report):
    """Offer the consumer every pair that it may need.

    `queries` are rows of words with their counts. `value` is one of `FORMULAS`.
    """
    cdef BitScan job = BitScan()
    cdef Py_ssize_t count = len(queries), longest = int(queries.stats.max()) + kAddedAtOnce
    job.consumer, job.report, job.loops = consumer, report, bit_loops(target())
    job.formula, job.bit_count = FORMULAS[value], bit_count
    job.lines, job.rows, job.counts = slices
    job.query_words = queries.data.view(np.uint64)
    job.query_numbers = slices.rows if consumer.is_mirrored else order_by_count(queries.stats)
    job.group_size = clamp(
        ceil_div(count, TASKS_PER_THREAD * consumer.threads), 1, min(GROUP_LINES // longest, GROUP)
    )
    job.lists = np.empty((consumer.threads, job.group_size * longest), np.uint16)
    job.execute(ceil_div(count, job.group_size), consumer.threads)
