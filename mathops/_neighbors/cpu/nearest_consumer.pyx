"""Keeps each query's k nearest, by distance and then by row.

A query has a list of rivals, somewhat longer than k. When it is full, the k-th smallest upper
bound becomes the query's limit, and those that are sure to be farther are dropped. Only if too
many are left, as among ties, are they scored before the end. From then on, if the bounds are
tight, so is each new one that may tie with the k-th. A query with too many of those, such as an
outlier that is equally far from all, may be given up.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic, memory_order_release

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, prefetch, round_up, target
from mathops._neighbors.cpu.entries cimport Entries, entries_of, put
from mathops._pairs.order_keys cimport distance_of, key_at_rank, key_of
from mathops._pairs.consumer cimport Consumer
from mathops._simd.select_api cimport SelectFunctions, select_loops


cdef extern from "<thread>" namespace "std::this_thread" nogil:
    void yield_thread "std::this_thread::yield"()


cdef enum:
    MOST_RANKED = 32  # neighbours that are ordered by counting, which has no branch to mispredict
    NEIGHBORS_PER_TASK = 4096  # about 0.2 ms of scoring and sorting
    SPINS_PER_YIELD = 256  # a lock is held for a microsecond, unless its holder has lost its core


cdef struct Rival:  # the bounds are keys, and equal once it is scored
    int64_t lower, upper, row


cdef struct Query:
    int64_t last_key, last_row  # nothing after these, in the result's order, is needed
    int64_t size, is_held


cdef Py_ssize_t capacity_for(Py_ssize_t k, bint has_loose_bounds) noexcept:
    """A longer list is pruned less often, but its limit lags, and more are offered."""
    return k + k // 2 + 4 + (k if has_loose_bounds else 0)


def bytes_per_query(Py_ssize_t k, bint has_loose_bounds):
    return capacity_for(k, has_loose_bounds) * sizeof(Rival) + sizeof(Query) + 3 * sizeof(double)


cdef inline bint comes_before(const Rival& first, const Rival& second) noexcept nogil:
    return (first.lower < second.lower) | ((first.lower == second.lower) & (first.row < second.row))


@cython.final
cdef class NearestConsumer(Consumer):
    """A distance of NaN, or one beyond a query's radius, is no neighbour."""

    cdef const SelectFunctions* loops
    cdef Py_ssize_t k, capacity, queries_per_task
    cdef bint has_tight_bounds
    cdef public int64_t most_scored  # for a query before the end, beyond which it is given up
    cdef int64_t[::1] scored_counts
    cdef int64_t[:, ::1] query_fields
    cdef int64_t[:, :, ::1] rival_fields
    cdef int64_t[:, ::1] scratch_keys  # by thread, like the next
    cdef double[:, ::1] scratch_scores
    cdef Entries result

    def __init__(self, setup, Py_ssize_t k):
        Consumer.__init__(self, setup)
        count = self.limits.shape[0]
        self.loops, self.has_tight_bounds = select_loops(target()), not setup.has_loose_bounds
        self.k, self.capacity = k, capacity_for(k, setup.has_loose_bounds)
        self.most_scored, self.scored_counts = INT64_MAX, np.empty(count, np.int64)
        self.query_fields = np.empty((count, 4), np.int64)
        self.rival_fields = np.empty((count, self.capacity, 3), np.int64)
        shape = self.threads, round_up(self.capacity, CACHE_LINE)  # no two threads share a line
        self.scratch_keys, self.scratch_scores = np.empty(shape, np.int64), np.empty(shape)
        self.start_from_limits()

    def clear(self):
        """Forget all that has been taken, and the radii."""
        self.limits[:] = INFINITY
        self.start_from_limits()

    cdef void start_from_limits(self) noexcept:
        cdef Py_ssize_t query
        for query in range(self.limits.shape[0]):
            self.state_of(query)[0] = Query(key_of(self.limits[query]), INT64_MAX, 0, False)
            self.scored_counts[query] = 0

    cdef inline Query* state_of(self, Py_ssize_t query) noexcept nogil:
        return <Query*>&self.query_fields[query, 0]

    cdef inline Rival* rivals_of(self, Py_ssize_t query) noexcept nogil:
        return <Rival*>&self.rival_fields[query, 0, 0]

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        prefetch(self.state_of(query))

    cdef void hold(self, Py_ssize_t query) noexcept nogil:
        cdef atomic[int64_t]* is_held = <atomic[int64_t]*>&self.state_of(query).is_held
        cdef int spins = 0
        while self.threads > 1 and is_held.exchange(True):
            spins += 1
            if spins % SPINS_PER_YIELD == 0:
                yield_thread()

    cdef void release(self, Py_ssize_t query) noexcept nogil:
        (<atomic[int64_t]*>&self.state_of(query).is_held).store(False, memory_order_release)

    cdef bint wants(self, Py_ssize_t query, int64_t row, double lower) noexcept nogil:
        cdef Query* state = self.state_of(query)
        cdef int64_t key = key_of(lower)
        return key < state.last_key or (key == state.last_key and row <= state.last_row)

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef double limit = self.limits[query]
        cdef Py_ssize_t at
        for at in range(count):
            if self.wants(query, rows[at], lower[at]):
                self.add(job, thread, query, rows[at], lower[at], upper[at])
        return self.limits[query] < limit

    cdef inline void add(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        cdef Query* state = self.state_of(query)
        cdef Rival* rivals = self.rivals_of(query)
        cdef bint may_tie = lower < upper and state.last_key <= key_of(upper)
        if may_tie and state.last_row != INT64_MAX and self.has_tight_bounds:
            if self.gives_up(query, 1):
                return
            self.scorer.score(job, thread, query, &row, 1, &upper)
            lower = upper
            if not self.wants(query, row, lower):
                return
        rivals[state.size] = Rival(key_of(lower), key_of(upper), row)
        state.size += 1
        if self.k == 1 and key_of(upper) < state.last_key:  # its limit takes no selection
            if key_of(upper) < rivals[0].lower and state.size == 2:
                rivals[0], state.size = rivals[1], 1
            state.last_key, state.last_row, self.limits[query] = key_of(upper), INT64_MAX, upper
        if state.size == self.capacity:
            self.refresh(job, thread, query)

    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        cdef Query* state = self.state_of(query)
        if state.size < self.k:
            return
        self.drop_far(thread, query)
        if state.size > (self.k + self.capacity) // 2:
            if self.gives_up(query, self.score(job, thread, query)):
                return
            self.keep_first(thread, query)
        self.limits[query] = distance_of(state.last_key)

    cdef inline bint gives_up(self, Py_ssize_t query, Py_ssize_t scored) noexcept nogil:
        self.scored_counts[query] += scored
        if self.scored_counts[query] <= self.most_scored:
            return False
        self.state_of(query).last_key, self.state_of(query).size = INT64_MIN, 0
        self.limits[query] = 0
        return True

    cdef inline int64_t select(
        self, int64_t* keys, Py_ssize_t count, Py_ssize_t rank
    ) noexcept nogil:
        if count <= self.loops.most_keys:
            return self.loops.key_at_rank(keys, count, rank)
        return key_at_rank(keys, count, rank)

    cdef void drop_far(self, int thread, Py_ssize_t query) noexcept nogil:
        """Drop the rivals that k others are sure to be nearer than."""
        cdef Query* state = self.state_of(query)
        cdef Rival* rivals = self.rivals_of(query)
        cdef int64_t* keys = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, kept = 0, size = state.size
        for at in range(size):
            keys[at] = rivals[at].upper
        cdef int64_t limit = min(self.select(keys, size, self.k - 1), state.last_key)
        for at in range(size):
            rivals[kept] = rivals[at]
            kept += rivals[at].lower <= limit
        state.size = kept
        if limit < state.last_key:
            state.last_key, state.last_row = limit, INT64_MAX

    cdef Py_ssize_t score(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        """Score the rivals that have only bounds, and count them."""
        cdef Rival* rivals = self.rivals_of(query)
        cdef int64_t* rows = &self.scratch_keys[thread, 0]
        cdef double* scores = &self.scratch_scores[thread, 0]
        cdef Py_ssize_t at, count = 0, size = self.state_of(query).size
        for at in range(size):
            rows[count] = rivals[at].row
            count += rivals[at].lower != rivals[at].upper
        self.scorer.score(job, thread, query, rows, count, scores)
        count = 0
        for at in range(size):
            if rivals[at].lower != rivals[at].upper:
                rivals[at].lower = rivals[at].upper = key_of(scores[count])
                count += 1
        return count

    cdef void keep_first(self, int thread, Py_ssize_t query) noexcept nogil:
        """Keep at most k of the rivals, which are all scored."""
        cdef Query* state = self.state_of(query)
        cdef Rival* rivals = self.rivals_of(query)
        cdef int64_t* rows = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, nearer = 0, tied = 0, kept = 0
        self.drop_far(thread, query)
        if state.size < self.k:  # the others have turned out to be beyond its radius
            return
        cdef Rival last = Rival(state.last_key, state.last_key, 0)
        for at in range(state.size):
            rows[tied] = rivals[at].row
            tied += rivals[at].lower == last.lower
            nearer += rivals[at].lower < last.lower
        last.row = state.last_row = self.select(rows, tied, self.k - 1 - nearer)
        for at in range(state.size):
            rivals[kept] = rivals[at]
            kept += not comes_before(last, rivals[at])
        state.size = kept

    def given_up(self):
        """List the queries for which `fill` finds nothing, as they are to be searched again."""
        return np.flatnonzero(np.asarray(self.scored_counts) > self.most_scored)

    def fill(self, distances, indices):
        """Write the result. Places that stay empty get NaN, and the number of candidates."""
        self.result = entries_of(distances, indices)
        self.queries_per_task = ceil_div(
            min(NEIGHBORS_PER_TASK, ceil_div(indices.size, self.threads)), self.k
        )
        self.execute(ceil_div(len(indices), self.queries_per_task), self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t query, start = task * self.queries_per_task
        for query in range(start, min(start + self.queries_per_task, self.limits.shape[0])):
            if self.state_of(query).size > self.k:
                self.drop_far(thread, query)
            self.score(self, thread, query)
            self.write_in_order(query)

    cdef void write_in_order(self, Py_ssize_t query) noexcept nogil:
        cdef Rival* rivals = self.rivals_of(query)
        cdef Query* state = self.state_of(query)
        cdef Py_ssize_t at, other, place, found = 0, size = state.size
        cdef Py_ssize_t first = query * self.result.row_step
        if size > MOST_RANKED:
            sort(rivals, rivals + size, comes_before)
        for at in range(size):
            place = at
            if size <= MOST_RANKED:
                place = 0
                for other in range(size):
                    place += comes_before(rivals[other], rivals[at])
            if place < self.k and rivals[at].lower <= state.last_key:
                put(&self.result, first + place, distance_of(rivals[at].lower), rivals[at].row)
                found += 1
        for place in range(found, self.k):
            put(&self.result, first + place, NAN, self.scorer.source.count_b)
