"""Runs queries along the inverted index's lists of their columns."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset
from libcpp.algorithm cimport lower_bound
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport (
    CACHE_LINE, TASKS_PER_THREAD, Job, ceil_div, clamp, prefetch, round_up, target,
)
from mathops._pairs.prefetching cimport prefetch_range
from mathops._pairs.consumer cimport BATCH, Consumer
from mathops._pairs.inverted.geometry cimport (
    COSINE, EUCLIDEAN, JACCARD, PRODUCT, SQUARED, Bounds, Geometry, bounds_of, disjoint_distance,
    gap_at, least_cosine, reaches_cosine,
)
from mathops._pairs.inverted.ranked_rows cimport (
    REGULAR, TAIL_UNIT, VALUE_UNIT, ALL_NAN, Kind, Ranker, Term,
)
from mathops._simd.bits_api cimport first_set_bit
from mathops._simd.postings_api cimport Posting, PostingFunctions, kMostTested, posting_loops

from .ranked_rows import term_scratch

FORMULAS = {
    "cosine": COSINE,
    "euclidean": EUCLIDEAN,
    "squared": SQUARED,
    "jaccard": JACCARD,
    "product": PRODUCT,
}
LONGEST_ROW = 2**20  # its slack is below 1/4, so that its sums stay within their span

# A cosine is summed in fixed point, from -2 to 2 above a base. Each query takes a higher base than
# the one before, so that the sums need clearing only once in 63 queries.
cdef enum:
    ONE = 1 << 24
    SPAN = 4 * ONE

cdef enum:
    ROWS_PER_CLEARED_ENTRY = 256  # a query with fewer entries in its lists clears up after itself
    LONG_ONE_IN = 6  # rows; to go along a list with more costs as much as a pass over them all
    HEAD = 256  # entries, as many as the loops look ahead
    MOST_QUERIES_PER_TASK = 256
    # What scoring a pair costs, in entries that could be added up instead.
    SCORING_COST = 40
    SCORING_COST_PER_TERM = 4
    USUAL_NEIGHBORS = 16  # only decides between two ways through a long tie of disjoint rows


cdef struct Query:  # that a thread is serving
    int thread
    int64_t number
    int64_t first  # candidate that it is to meet
    double size
    uint32_t* sums  # by candidate
    uint32_t base  # a sum below this is left from an earlier query
    Term* terms
    Py_ssize_t count
    double slack  # a sum is within this of the cosine
    double least  # no lower sum is needed
    int64_t offered_sums  # of this query and the task's earlier ones
    double gap  # see `gap_at`
    bint is_integral  # it and the candidates hold only integers


@cython.final
cdef class ListScan(Job):
    """Offers the consumer every pair of the ranker's rows that it may need."""

    cdef Consumer consumer
    cdef Geometry geometry
    cdef Ranker ranker
    cdef const PostingFunctions* loops
    cdef const int32_t[::1] rows
    cdef const uint32_t[::1] postings
    cdef const double[::1] sizes, keys
    cdef const int64_t[::1] order, extremes, oversized
    cdef int64_t[:, ::1] terms  # by thread, like the next
    cdef uint32_t[:, ::1] sums  # and after those, the thread's base
    cdef Py_ssize_t query_count, queries_per_task
    cdef bint has_integers, needs_sizes
    cdef atomic[int64_t] offered_sums

    def __init__(self, Ranker ranker, lists, str formula, Consumer consumer):
        cdef Py_ssize_t count = len(lists.sizes)
        least_size, largest_size = lists.size_range
        self.geometry = Geometry(
            FORMULAS[formula], consumer.rounds_to_float, least_size, largest_size
        )
        self.ranker, self.consumer, self.loops = ranker, consumer, posting_loops(target())
        self.rows, self.postings = lists.by_column.indices, lists.by_column.data
        self.sizes, self.keys, self.order = lists.sizes, lists.keys, lists.order
        self.extremes, self.oversized = lists.extremes, lists.oversized
        self.has_integers = lists.integral
        self.needs_sizes = self.geometry.formula in (EUCLIDEAN, SQUARED)
        self.terms = term_scratch(ranker, consumer.threads)
        self.sums = np.zeros((consumer.threads, round_up(count + 1, CACHE_LINE)), np.uint32)
        self.query_count = ranker.sizes.shape[0]
        self.queries_per_task = clamp(
            self.query_count // (TASKS_PER_THREAD * consumer.threads), 1, MOST_QUERIES_PER_TASK
        )

    def feed(self, report):
        """Return how many rows it has offered by their sums, by which tests see the bounds work."""
        self.report = report
        self.execute(ceil_div(self.query_count, self.queries_per_task), self.consumer.threads)
        return self.offered_sums.load()

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t number, count = self.sizes.shape[0], start = task * self.queries_per_task
        cdef Py_ssize_t stop = min(start + self.queries_per_task, self.query_count)
        cdef double least = -INFINITY if self.geometry.formula == PRODUCT else 0
        cdef Kind kind
        cdef Query query
        query.terms = <Term*>&self.terms[thread, 0]
        query.thread, query.sums, query.offered_sums = thread, &self.sums[thread, 0], 0
        query.base = self.sums[thread, count] or SPAN
        for number in range(start, stop):
            if self.should_stop(thread):
                return
            query.number, query.size = number, self.ranker.sizes[number]
            query.first = number + 1 if self.consumer.is_mirrored else 0
            kind = self.ranker.kind_of(number)
            if kind == REGULAR:
                self.serve(&query)
            elif kind != ALL_NAN:
                self.consumer.offer_tied(self, thread, number, NULL, query.first, count, least, NAN)
        self.sums[thread, count] = query.base
        self.offered_sums.fetch_add(query.offered_sums)
        self.units_done.fetch_add((stop - start) * count)

    cdef void serve(self, Query* query) noexcept nogil:
        cdef int64_t row
        cdef Py_ssize_t k, entries = self.read_query(query)
        cdef bint may_skip = query.least > 0 and not self.oversized.shape[0]
        cdef Py_ssize_t prefix = self.cheap_prefix(query, entries) if may_skip else -1
        if prefix >= 0:
            query.count = prefix
            self.offer_prefix(query)
        else:
            self.add_lists(query)
            self.offer_oversized(query)
            self.offer_sums(query)
            if query.least <= 0:
                self.offer_disjoint_rows(query)
        self.clear(query)
        for k in range(self.extremes.shape[0]):
            if self.extremes[k] >= query.first:
                row = self.extremes[k]
                self.consumer.offer_listed(self, query.thread, query.number, &row, 1)

    cdef Py_ssize_t read_query(self, Query* query) noexcept nogil:
        """Find the query's lists, and estimate the entries that it is to meet in them."""
        cdef Py_ssize_t k, entries = 0
        cdef double total = 0
        cdef Term* term
        query.count = self.ranker.rank(query.number, query.terms)
        query.is_integral = self.has_integers and self.ranker.is_integral(query.number)
        for k in range(query.count):
            term = &query.terms[k]
            prefetch(&self.rows[0] + term.start)
            prefetch(&self.postings[0] + term.start)
            entries += term.stop - term.start
            total += fabs(term.value)
        # A posting is off by half a unit, and a product by a few of its own, to spare.
        query.slack = total * 0.5 / VALUE_UNIT + (query.count + 2) * 2.0 / ONE
        self.follow_limit(query)
        return <Py_ssize_t>(entries * (1 - <double>query.first / self.sizes.shape[0]))

    cdef inline void trim(self, const Query* query, Term* term) noexcept nogil:
        """Start a list at the first candidate that the query is to meet."""
        cdef const int32_t* rows = &self.rows[0]
        cdef int32_t first = <int32_t>query.first
        if first and term.start < term.stop and rows[term.start] < first:
            term.start = lower_bound(rows + term.start, rows + term.stop, first) - rows

    cdef inline void follow_limit(self, Query* query) noexcept nogil:
        cdef double limit = self.consumer.limits[query.number]
        query.least = least_cosine(&self.geometry, query.size, limit) - query.slack
        query.gap = gap_at(&self.geometry, query.size, limit)

    cdef void add_lists(self, Query* query) noexcept nogil:
        """Begin with the longest, since the first list need not read the sums."""
        cdef uint32_t zero = query.base + SPAN // 2
        cdef const Posting* postings
        cdef const int32_t* rows
        cdef Py_ssize_t k, count
        cdef float factor
        for k in range(query.count - 1, -1, -1):
            self.trim(query, &query.terms[k])
            if k:
                self.prefetch_head(query.terms[k - 1])
            rows = &self.rows[0] + query.terms[k].start
            postings = <const Posting*>&self.postings[0] + query.terms[k].start
            count = query.terms[k].stop - query.terms[k].start
            factor = <float>(query.terms[k].value * ONE / VALUE_UNIT)
            if k == query.count - 1:
                self.loops.start(rows, postings, count, factor, zero, query.sums)
            else:
                self.loops.add(rows, postings, count, factor, zero, query.base, query.sums)

    cdef inline void prefetch_head(self, Term term) noexcept nogil:
        """Fetch the start of a list, which its own loop would not ask for in time."""
        cdef Py_ssize_t size = min(term.stop - term.start, <int64_t>HEAD) * sizeof(int32_t)
        prefetch_range(&self.rows[0] + term.start, size)
        prefetch_range(&self.postings[0] + term.start, size)

    cdef void offer_oversized(self, Query* query) noexcept nogil:
        """Offer those that share a column with the query, as they need less than its least sum."""
        cdef Py_ssize_t k
        cdef int64_t row
        for k in range(self.oversized.shape[0]):
            row = self.oversized[k]
            if query.sums[row] >= query.base and self.offer_sum(query, row):
                self.follow_limit(query)

    cdef void offer_sums(self, Query* query) noexcept nogil:
        """Go along the lists again, as far as they can bring up a row that is needed."""
        cdef Py_ssize_t k, count, row_count = self.sizes.shape[0] - query.first
        for k in range(query.count):
            count = query.terms[k].stop - query.terms[k].start
            if self.needs_sizes and query.least <= 0 and count * LONG_ONE_IN > row_count:
                self.offer_all_sums(query)
                return
            self.offer_list(query, &self.rows[0] + query.terms[k].start, count, query.terms[k].tail)

    cdef void offer_all_sums(self, Query* query) noexcept nogil:
        """Look at each row once, where the lists would bring it up many times."""
        cdef Py_ssize_t row
        for row in range(query.first, self.sizes.shape[0]):
            if self.is_near_enough(query, row) & (query.sums[row] > query.base):
                if self.offer_sum(query, row):
                    self.follow_limit(query)

    cdef void offer_list(
        self, Query* query, const int32_t* rows, Py_ssize_t count, double tail
    ) noexcept nogil:
        cdef uint32_t enough = sum_for(query)
        cdef Py_ssize_t size, at = 0
        cdef int64_t row
        cdef uint64_t passed
        while at < count and tail >= query.least:
            size = min(count - at, <Py_ssize_t>kMostTested)
            passed = self.loops.test(rows + at, size, enough, query.sums)
            while passed:
                row = rows[at + first_set_bit(passed)]
                passed &= passed - 1
                if query.sums[row] < enough:
                    continue
                if self.needs_sizes and not self.is_near_enough(query, row):
                    query.sums[row] = query.base
                elif self.offer_sum(query, row):
                    self.follow_limit(query)
                    enough = sum_for(query)
            at += size

    cdef inline bint is_near_enough(self, const Query* query, int64_t row) noexcept nogil:
        """The least cosine is that of the most favourable size. Most rows need far more."""
        cdef double highest = cosine_of(query, row) + query.slack
        return reaches_cosine(query.size, self.sizes[row], query.gap, highest)

    cdef bint offer_sum(self, Query* query, int64_t row) noexcept nogil:
        """Offer a row by its sum, which is then spent, and tell whether the limit fell."""
        cdef double cosine = cosine_of(query, row)
        cdef double size = 1
        # A size is a cache miss. Under cosine it only marks irregular rows, whose postings are 0.
        if self.geometry.formula != COSINE or cosine == 0:
            size = self.sizes[row]
        query.sums[row] = query.base
        if size != size:
            return False
        query.offered_sums += 1
        cdef Bounds bounds = bounds_of(
            &self.geometry, query.size, size, cosine, query.slack, query.is_integral
        )
        return self.consumer.offer(
            self, query.thread, query.number, row, bounds.lower, bounds.upper
        )

    cdef Py_ssize_t cheap_prefix(self, Query* query, Py_ssize_t entries) noexcept nogil:
        """Count the lists that can bring up a needed row.

        Return -1 if scoring the rows whose tails are long enough costs more than adding up.
        """
        cdef const Posting* postings = <const Posting*>&self.postings[0]
        cdef Py_ssize_t k, cost = 0
        cdef int64_t at
        cdef int32_t enough, passing
        for k in range(query.count):
            if query.terms[k].tail < query.least:
                return k
            self.trim(query, &query.terms[k])
            enough, passing = tail_for(query, k), 0
            for at in range(query.terms[k].start, query.terms[k].stop):
                passing += postings[at].tail >= enough
            cost += passing * (SCORING_COST + SCORING_COST_PER_TERM * query.count)
            if cost > entries:
                return -1
        return query.count

    cdef void offer_prefix(self, Query* query) noexcept nogil:
        cdef const Posting* postings = <const Posting*>&self.postings[0]
        cdef int64_t[BATCH] rows
        cdef Py_ssize_t k, size = 0
        cdef int64_t at
        cdef int32_t enough
        for k in range(query.count):
            enough = tail_for(query, k)
            for at in range(query.terms[k].start, query.terms[k].stop):
                if postings[at].tail < enough or query.sums[self.rows[at]] >= query.base:
                    continue
                rows[size], query.sums[self.rows[at]] = self.rows[at], query.base
                size += 1
                if size == BATCH:
                    self.consumer.offer_listed(self, query.thread, query.number, rows, size)
                    size = 0
        self.consumer.offer_listed(self, query.thread, query.number, rows, size)

    cdef void clear(self, Query* query) noexcept nogil:
        """Leave every sum below the base."""
        cdef Py_ssize_t k, entries = 0
        cdef int64_t at
        for k in range(query.count):
            entries += query.terms[k].stop - query.terms[k].start
        if entries * ROWS_PER_CLEARED_ENTRY < self.sizes.shape[0]:
            for k in range(query.count):
                for at in range(query.terms[k].start, query.terms[k].stop):
                    query.sums[self.rows[at]] = 0
            return
        query.base += SPAN
        if query.base == 0:
            memset(query.sums, 0, self.sizes.shape[0] * sizeof(uint32_t))
            query.base = SPAN

    cdef void offer_disjoint_rows(self, const Query* query) noexcept nogil:
        """Offer the nearest rows that share no column with a query, without visiting the rest."""
        cdef Py_ssize_t stop, start = 0
        cdef double distance
        while start < self.order.shape[0]:
            distance = self.distance_at(query, start)
            if distance > self.consumer.limits[query.number]:
                return
            stop = self.end_of_tie(query, start, distance)
            self.offer_tie(query, start, stop, distance)
            start = stop

    cdef double distance_at(self, const Query* query, Py_ssize_t position) noexcept nogil:
        return disjoint_distance(&self.geometry, query.size, self.keys[self.order[position]])

    cdef Py_ssize_t end_of_tie(
        self, const Query* query, Py_ssize_t start, double distance
    ) noexcept nogil:
        """Find the first position that is farther, by doubling and then halving the step."""
        cdef Py_ssize_t step = 1, count = self.order.shape[0]
        if self.distance_at(query, count - 1) == distance:
            return count
        while start + step < count and self.distance_at(query, start + step) == distance:
            start += step
            step *= 2
        while step > 1:
            step //= 2
            if start + step < count and self.distance_at(query, start + step) == distance:
                start += step
        return start + 1

    cdef void offer_tie(
        self, const Query* query, Py_ssize_t start, Py_ssize_t stop, double distance
    ) noexcept nogil:
        """Offer the disjoint rows at these places, as far as the consumer wants higher numbers.

        Different sizes can round to one distance, as those of normalised rows do. Such a run is
        not in the order of its numbers, but if it is long, the lowest few soon turn up in that.
        """
        cdef double lowest = self.keys[self.order[start]], highest = self.keys[self.order[stop - 1]]
        cdef double length = stop - start
        cdef Py_ssize_t position, row
        if lowest < highest and length * length > <double>USUAL_NEIGHBORS * self.keys.shape[0]:
            for row in range(self.keys.shape[0]):
                if lowest <= self.keys[row] <= highest:
                    if not self.offer_disjoint(query, row, distance):
                        return
            return
        for position in range(start, stop):
            if not self.offer_disjoint(query, self.order[position], distance) and lowest == highest:
                return

    cdef bint offer_disjoint(self, const Query* query, int64_t row, double distance) noexcept nogil:
        """Return False if neither this row nor a later one is wanted."""
        if not self.consumer.wants(query.number, row, distance):
            return False
        if row >= query.first and query.sums[row] < query.base:
            self.consumer.offer(self, query.thread, query.number, row, distance, distance)
        return True


cdef inline double cosine_of(const Query* query, int64_t row) noexcept nogil:
    return <double>(query.sums[row] - query.base) / ONE - 2


cdef inline uint32_t sum_for(const Query* query) noexcept nogil:
    """The least sum that is needed. It is above the base, which marks a spent one."""
    return query.base + <uint32_t>((2 + query.least) * ONE)


cdef inline int32_t tail_for(const Query* query, Py_ssize_t k) noexcept nogil:
    """The least tail that is needed in a list. It is above the 0 of rows that are not regular."""
    return max(<int32_t>(query.least / query.terms[k].tail * TAIL_UNIT), 1)
