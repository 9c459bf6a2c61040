"""Counts the positive, negative and neutral pairs of each query.

A small query compares all its pairs. A large one is sorted by label and then by
score, and a sweep finds how many pairs of each kind every row is in. Those numbers
are exact, and a weighted total is their dot product with half the weights, so it is
never a difference of large sums.

With censoring, the lower row of a pair must be an event, and events have even labels.
"""

import numpy as np

from mathops._base import segments
from mathops._grouping import radix

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memset

from mathops._base.runtime cimport Job, ceil_div, first_row_from, target
from mathops._grouping.keys cimport Item, column_of, items_of, read_keys
from mathops._simd.keys_api cimport Column
from mathops._simd.ranking_api cimport (
    PairTotals, RankingFunctions, RankSet, Ranks, kKeyPadding, kSpareCounters, ranking_loops,
)

cnp.import_array()

cdef enum:
    RUN_LENGTH = 512  # rows read at a time; at least the largest small query
    # Weights are summed in blocks. Their size is fixed, so that threads cannot change a total.
    BLOCK_SIZE = 1 << 12

cdef enum Kind:
    POSITIVE, NEGATIVE, NEUTRAL, KIND_COUNT

cdef enum Stage:
    READ_LABELS, READ_SCORES, MARK_EVENTS, SWEEP


def largest_small_query():
    return ranking_loops(target()).largest_small_query


cdef inline Py_ssize_t row_at(const Item* order, Py_ssize_t position) noexcept nogil:
    """A null order leaves the rows as they are."""
    return position if order == NULL else order[position].value


cdef class PairCounter(Job):
    cdef const RankingFunctions* loops
    cdef Column scores, labels
    cdef const double[:] weights
    cdef bint is_weighted, is_censored
    cdef const Item* order
    cdef int64_t[:, ::1] counts  # the output if unweighted, by kind and slot
    cdef double[:, ::1] sums  # the output if weighted

    def __init__(self, rows, order):
        self.loops = ranking_loops(target())
        self.scores, self.labels = column_of(rows.scores), column_of(rows.labels)
        self.weights, self.is_weighted = rows.weights, rows.weights is not None
        self.order, self.is_censored = items_of(order), rows.is_censored

    cdef allocate_totals(self, Py_ssize_t slot_count):
        totals = np.zeros((KIND_COUNT, slot_count), np.float64 if self.is_weighted else np.int64)
        if self.is_weighted:
            self.sums = totals
        else:
            self.counts = totals
        return totals

    cdef void read_half_weights(
        self, const Item* order, Py_ssize_t start, Py_ssize_t count, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = 0.5 * self.weights[row_at(order, start + i)]


cdef class SmallQueries(PairCounter):
    cdef const int64_t[::1] offsets
    cdef bint per_query

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const int64_t* offsets = &self.offsets[0]
        cdef Py_ssize_t query_count = self.offsets.shape[0] - 1
        cdef Py_ssize_t query = first_row_from(offsets, query_count, task * BLOCK_SIZE)
        cdef Py_ssize_t stop = first_row_from(offsets, query_count, (task + 1) * BLOCK_SIZE)
        cdef Py_ssize_t largest = self.loops.largest_small_query, first, i
        cdef PairTotals[RUN_LENGTH] totals
        cdef PairTotals block = PairTotals(0, 0, 0)
        while query < stop:
            first = query
            while (
                query < stop
                and offsets[query + 1] - offsets[query] <= largest
                and offsets[query + 1] - offsets[first] <= RUN_LENGTH
            ):
                query += 1
            if query == first:  # a large one
                query += 1
                continue
            self.compare(offsets + first, query - first, totals)
            for i in range(query - first):
                if self.per_query:
                    self.record(first + i, totals[i])
                else:
                    block.positive += totals[i].positive
                    block.negative += totals[i].negative
                    block.neutral += totals[i].neutral
        if not self.per_query:
            self.record(task, block)

    cdef void compare(
        self, const int64_t* offsets, Py_ssize_t query_count, PairTotals* totals
    ) noexcept nogil:
        cdef int64_t[RUN_LENGTH + kKeyPadding] scores, labels
        cdef double[RUN_LENGTH + kKeyPadding] half_weights
        cdef Py_ssize_t start = offsets[0], count = offsets[query_count] - start, i
        read_keys(&self.scores, self.order, start, count, scores)
        read_keys(&self.labels, self.order, start, count, labels)
        if self.is_weighted:
            self.read_half_weights(self.order, start, count, half_weights)
        elif self.is_censored:
            for i in range(count):
                half_weights[i] = 0.5
        for i in range(count, count + kKeyPadding):
            scores[i], labels[i], half_weights[i] = 0, 0, 0
        self.loops.compare_all(
            scores, labels, &half_weights[0] if self.is_weighted or self.is_censored else NULL,
            self.is_censored, offsets, query_count, totals,
        )

    cdef inline void record(self, Py_ssize_t slot, PairTotals totals) noexcept nogil:
        if self.is_weighted:
            self.sums[<int>POSITIVE, slot] = totals.positive
            self.sums[<int>NEGATIVE, slot] = totals.negative
            self.sums[<int>NEUTRAL, slot] = totals.neutral
        else:  # a block has far fewer than 2**53 pairs
            self.counts[<int>POSITIVE, slot] = <int64_t>totals.positive
            self.counts[<int>NEGATIVE, slot] = <int64_t>totals.negative
            self.counts[<int>NEUTRAL, slot] = <int64_t>totals.neutral


def count_small_queries(rows, order, offsets, bint per_query, int threads):
    """Return three rows of totals, for each query or for each block. Large queries count 0.

    No query is empty.
    """
    cdef SmallQueries job = SmallQueries(rows, order)
    cdef Py_ssize_t query_count = len(offsets) - 1
    cdef Py_ssize_t block_count = ceil_div(len(rows.scores) + query_count, BLOCK_SIZE)
    job.offsets, job.per_query = offsets, per_query
    totals = job.allocate_totals(query_count if per_query else block_count)
    job.execute(block_count, threads)
    return totals


cdef inline Py_ssize_t first_at_least(
    const Item* items, Py_ssize_t low, Py_ssize_t high, int64_t key, int64_t value
) noexcept nogil:
    """Search items sorted by key and then value. The time grows with the distance from `low`."""
    cdef Py_ssize_t step = 1, probe
    while low < high:
        probe = low + min(step - 1, (high - low) // 2)
        if items[probe].key < key or (items[probe].key == key and items[probe].value < value):
            low = probe + 1
            step = min(2 * step, high)
        else:
            high = probe
    return low


cdef inline int64_t events_among(
    const int64_t* before, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Count the events in a range of places. Without censoring `before` is null: all rows are."""
    return stop - start if before == NULL else before[stop] - before[start]


cdef struct Block:
    Py_ssize_t number
    Py_ssize_t origin, base  # where its query starts among all rows, and in the working arrays
    Py_ssize_t size  # of its query
    Py_ssize_t start, stop  # within its query


cdef class LargeQueries(PairCounter):
    """The working arrays hold these queries end to end. A rank is a place in label order."""

    cdef Stage stage
    cdef const int64_t[::1] origins, bases  # by query
    cdef const int64_t[::1] block_queries, block_starts
    cdef const int64_t[::1] first_block  # by task
    cdef Item* by_label  # label and row
    cdef Item* by_score  # score and rank
    cdef Ranks* spans  # by rank
    cdef double[::1] half_weights  # by rank
    cdef uint64_t[:, :, ::1] words  # of each task's two RankSets: all rows, and the events
    cdef int64_t[:, :, ::1] counters
    cdef int64_t[::1] events_by_label, events_by_score  # how many come before each place

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t number
        cdef Block block
        cdef RankSet seen = RankSet(&self.words[task, 0, 0], &self.counters[task, 0, 0], 0)
        cdef RankSet events = RankSet(&self.words[task, 1, 0], &self.counters[task, 1, 0], 0)
        for number in range(self.first_block[task], self.first_block[task + 1]):
            block = self.block_at(number)
            if self.stage == SWEEP and (block.start == 0 or number == self.first_block[task]):
                self.collect_ranks(block, &seen, False, thread)
                if self.is_censored:
                    self.collect_ranks(block, &events, True, thread)
            if self.should_stop(thread):
                return
            if self.stage == READ_LABELS:
                self.read_labels(block)
            elif self.stage == READ_SCORES:
                self.read_scores(block)
            elif self.stage == MARK_EVENTS:
                self.mark_events(block)
            else:
                self.sweep(block, seen, events)

    cdef Block block_at(self, Py_ssize_t number) noexcept nogil:
        cdef Py_ssize_t query = self.block_queries[number], start = self.block_starts[number]
        cdef Py_ssize_t base = self.bases[query], size = self.bases[query + 1] - base
        return Block(number, self.origins[query], base, size, start, min(start + BLOCK_SIZE, size))

    cdef void read_labels(self, Block block) noexcept nogil:
        cdef int64_t[BLOCK_SIZE] keys
        cdef Item* items = self.by_label + block.base
        cdef Py_ssize_t at
        read_keys(
            &self.labels, self.order, block.origin + block.start, block.stop - block.start, keys
        )
        for at in range(block.start, block.stop):
            items[at] = Item(keys[at - block.start], row_at(self.order, block.origin + at))

    cdef void read_scores(self, Block block) noexcept nogil:
        cdef int64_t[BLOCK_SIZE] keys
        cdef const Item* items = self.by_label + block.base
        cdef Py_ssize_t count = block.stop - block.start, rank
        cdef Ranks span = Ranks(0, first_at_least(items, 0, block.start, items[block.start].key, 0))
        read_keys(&self.scores, items, block.start, count, keys)
        if self.is_weighted:
            self.read_half_weights(
                items, block.start, count, &self.half_weights[block.base + block.start]
            )
        for rank in range(block.start, block.stop):
            if rank >= span.stop:
                span.start = span.stop
                span.stop = first_at_least(items, rank + 1, block.size, items[rank].key, INT64_MAX)
            self.spans[block.base + rank] = span
            self.by_score[block.base + rank] = Item(keys[rank - block.start], rank)
            if self.is_censored:
                self.events_by_label[block.base + rank + 1] = ~items[rank].key & 1

    cdef void mark_events(self, Block block) noexcept nogil:
        cdef Py_ssize_t at, by_label
        for at in range(block.base + block.start, block.base + block.stop):
            by_label = block.base + self.by_score[at].value
            self.events_by_score[at + 1] = (
                self.events_by_label[by_label + 1] - self.events_by_label[by_label]
            )

    cdef void collect_ranks(
        self, Block block, RankSet* seen, bint only_events, int thread
    ) noexcept nogil:
        """Fill the set with the ranks that come before the block. This lets a sweep start there."""
        cdef const Item* items = self.by_score + block.base
        cdef Py_ssize_t earlier, at
        cdef const int64_t* events = NULL
        cdef uint64_t rank
        if only_events:
            events = &self.events_by_score[block.base]
        seen.word_count = block.size // 64 + 1
        memset(seen.words, 0, seen.word_count * sizeof(uint64_t))
        for earlier in range(block.start // BLOCK_SIZE):
            if self.should_stop(thread):
                return
            for at in range(earlier * BLOCK_SIZE, (earlier + 1) * BLOCK_SIZE):
                rank = items[at].value
                seen.words[rank // 64] |= <uint64_t>events_among(events, at, at + 1) << rank % 64
        self.loops.index_ranks(seen[0])

    cdef void sweep(self, Block block, RankSet seen, RankSet events) noexcept nogil:
        cdef const Item* items = self.by_score + block.base
        cdef const int64_t* by_label = NULL
        cdef const int64_t* by_score = NULL
        cdef int64_t[RUN_LENGTH] ranks
        cdef Ranks[RUN_LENGTH] spans, event_spans
        cdef int64_t[<int>KIND_COUNT][RUN_LENGTH] partners
        cdef int64_t* negatives = partners[<int>NEGATIVE]
        cdef int64_t* neutrals = partners[<int>NEUTRAL]
        cdef Py_ssize_t start = block.start, count, i, higher
        if self.is_censored:
            by_label = &self.events_by_label[block.base]
            by_score = &self.events_by_score[block.base]
        while start < block.stop:
            count = min(block.stop - start, RUN_LENGTH)
            for i in range(count):
                ranks[i] = items[start + i].value
                spans[i] = self.spans[block.base + ranks[i]]
            for i in range(count):
                event_spans[i].start = events_among(by_label, 0, spans[i].start)
                event_spans[i].stop = events_among(by_label, 0, spans[i].stop)
            if self.is_censored:
                self.loops.count_censored_negatives(
                    seen, events, start, ranks, spans, event_spans, count, negatives
                )
            else:
                self.loops.count_negatives(seen, start, ranks, spans, count, negatives)
            count_neutrals(items, by_score, block.size, start, count, spans, neutrals)
            for i in range(count):
                higher = (block.size - spans[i].stop) * (event_spans[i].stop > event_spans[i].start)
                partners[<int>POSITIVE][i] = (
                    event_spans[i].start + higher - negatives[i] - neutrals[i]
                )
            for i in range(KIND_COUNT):
                self.add_up(i, block, ranks, partners[i], count)
            start += count

    cdef void add_up(
        self, Py_ssize_t kind, Block block, const int64_t* ranks, const int64_t* partners,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef int64_t total = 0
        cdef double weight = 0
        cdef Py_ssize_t i
        if self.is_weighted:
            for i in range(count):
                if partners[i]:  # an infinite weight counts only where it has pairs
                    weight += self.half_weights[block.base + ranks[i]] * partners[i]
            self.sums[kind, block.number] += weight
        else:
            for i in range(count):
                total += partners[i]
            self.counts[kind, block.number] += total


cdef void count_neutrals(
    const Item* items, const int64_t* events, Py_ssize_t size, Py_ssize_t start, Py_ssize_t count,
    const Ranks* spans, int64_t* neutrals,
) noexcept nogil:
    """For each of `count` rows, count the rows with its score that form a pair with it."""
    cdef int64_t key = items[start].key
    cdef Ranks same_score = Ranks(0, first_at_least(items, 0, start, key, 0))
    cdef Ranks same_both = Ranks(
        0, first_at_least(items, same_score.stop, start, key, spans[0].start)
    )
    cdef Py_ssize_t at
    for at in range(start, start + count):
        key = items[at].key
        if at >= same_score.stop:
            same_score = Ranks(same_score.stop, first_at_least(items, at + 1, size, key, INT64_MAX))
        if at >= same_both.stop:
            same_both = Ranks(
                same_both.stop,
                first_at_least(items, at + 1, same_score.stop, key, spans[at - start].stop),
            )
        neutrals[at - start] = (
            events_among(events, same_score.start, same_both.start)
            + events_among(events, at, at + 1) * (same_score.stop - same_both.stop)
        )


def count_large_queries(rows, order, origins, sizes, int threads):
    """Return three rows of totals for the queries that start at `origins`."""
    cdef LargeQueries job = LargeQueries(rows, order)
    bases = segments.offsets_of(sizes)
    queries, starts, first_block = segments.split(sizes, BLOCK_SIZE)
    job.origins, job.bases, job.block_queries, job.block_starts = origins, bases, queries, starts
    # Starting a sweep inside a query has a price, so there is only one task for each thread.
    size = bases[len(sizes)]
    job.first_block = np.searchsorted(
        bases[queries] + starts, np.arange(threads + 1) * size // threads
    )

    by_label, by_score, spans = [np.empty((size, 2), np.int64) for _ in range(3)]
    job.by_label, job.by_score = items_of(by_label), items_of(by_score)
    job.spans = <Ranks*>items_of(spans)
    job.half_weights = np.empty(size if job.is_weighted else 0)
    word_count = sizes.max() // 64 + 1
    job.words = np.empty((threads, 2, word_count + kSpareCounters), np.uint64)
    job.counters = np.empty((threads, 2, 2 * word_count + kSpareCounters), np.int64)
    events = np.zeros((2, size + 1 if job.is_censored else 0), np.int64)
    job.events_by_label, job.events_by_score = events
    totals = job.allocate_totals(len(queries))

    job.stage = READ_LABELS
    job.execute(threads, threads)
    radix.sort_segments(by_label, by_score, bases, threads)
    job.stage = READ_SCORES
    job.execute(threads, threads)
    radix.sort_segments(by_score, by_label, bases, threads)
    if job.is_censored:
        np.cumsum(events[0], out=events[0])
        job.stage = MARK_EVENTS
        job.execute(threads, threads)
        np.cumsum(events[1], out=events[1])
    job.stage = SWEEP
    job.execute(threads, threads)

    if job.is_weighted:
        return np.add.reduceat(totals, first_block[:len(sizes)], axis=1)
    # Both rows of a pair counted it. Python's integers cannot overflow meanwhile.
    doubled = np.add.reduceat(totals, first_block[:len(sizes)], axis=1, dtype=object)
    return (doubled // 2).astype(np.int64)
