"""Keeps each query's k nearest, by distance and then by row.

A query has a list of candidates, somewhat longer than k. When it is full, the k-th smallest upper
bound becomes the query's limit, and those that are sure to be farther are dropped. Only if too
many are left, as among ties, are they scored before the end. From then on, if the bounds are
tight, so is each new one that may tie with the k-th. A query with too many of those, such as an
outlier that is equally far from all, may be *given up*: the caller then searches again for it.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t
from libcpp.algorithm cimport sort

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, prefetch, round_up, target
from mathops._neighbors.cpu.entries cimport Entries, entries_of, prefetch_entries, put
from mathops._neighbors.cpu.candidates cimport (
    Candidate, comes_before, is_scored, candidate_of, row_of, upper_of,
)
from mathops._pairs.consumer cimport Consumer
from mathops._pairs.order_keys cimport distance_of, key_at_rank, key_of
from mathops._pairs.prefetching cimport prefetch_range
from mathops._pairs.spin_lock cimport lock, unlock
from mathops._simd.select_api cimport SelectFunctions, select_loops

from mathops._base.memory import aligned_empty

cdef enum:
    MOST_RANKED = 256  # neighbours that are ordered by counting, which has no branch to mispredict
    NEIGHBORS_PER_TASK = 4096  # about 0.2 ms of scoring and sorting
    QUERIES_PER_START = 4096  # a task, most of which goes into touching fresh pages
    STATE_SLOTS = 2  # a query's state is stored before its list, in the room of so many candidates


cdef struct Query:
    int64_t last_key, last_row  # nothing after these, in the result's order, is needed
    int64_t scored_count
    int32_t size, is_held


cdef Py_ssize_t capacity_for(Py_ssize_t k, bint has_loose_bounds) noexcept:
    """A longer list is pruned less often, but its limit lags, and more are offered."""
    return k + (k if has_loose_bounds else k // 2) + 4


def bytes_per_query(Py_ssize_t k, bint has_loose_bounds):
    return (STATE_SLOTS + capacity_for(k, has_loose_bounds)) * sizeof(Candidate) + sizeof(double)


@cython.final
cdef class NearestConsumer(Consumer):
    """A distance of NaN, or one beyond a query's radius, is no neighbour."""

    cdef const SelectFunctions* loops
    cdef Py_ssize_t k, capacity, most_ranked, queries_per_task
    cdef bint has_tight_bounds
    cdef public int64_t most_scored  # for a query before the end, beyond which it is given up
    cdef bint is_filling
    cdef double lowest_score
    cdef int64_t[:, :, ::1] fields  # by query
    cdef int64_t[:, ::1] scratch_keys  # by thread, like the next
    cdef double[:, ::1] scratch_scores
    cdef Entries result
    cdef const Py_ssize_t[::1] order  # in which `fill` takes the queries, if it is not empty

    def __init__(self, setup, Py_ssize_t k):
        Consumer.__init__(self, setup)
        count = self.limits.shape[0]
        self.loops, self.has_tight_bounds = select_loops(target()), not setup.has_loose_bounds
        self.k, self.capacity = k, capacity_for(k, setup.has_loose_bounds)
        self.most_ranked = min(self.loops.most_counted, <Py_ssize_t>MOST_RANKED)
        self.most_scored = INT64_MAX
        self.lowest_score = -INFINITY if self.search.pairs.metric.is_signed else 0
        self.fields = aligned_empty((count, STATE_SLOTS + self.capacity, 2), np.int64)
        shape = self.threads, round_up(self.capacity, CACHE_LINE)  # no two threads share a line
        self.scratch_keys, self.scratch_scores = np.empty(shape, np.int64), np.empty(shape)
        self.order = np.empty(0, np.intp)
        self.start_from_limits()

    def suggest_order(self, order):
        self.order = order

    def clear(self):
        """Forget all that has been taken, and the radii."""
        self.limits[:] = INFINITY
        self.start_from_limits()

    cdef int start_from_limits(self) except -1:
        self.is_filling = False
        return self.run_queries(QUERIES_PER_START)

    cdef int run_queries(self, Py_ssize_t per_task) except -1:
        self.queries_per_task = per_task
        return self.execute(ceil_div(self.limits.shape[0], per_task), self.threads)

    cdef inline Query* state_of(self, Py_ssize_t query) noexcept nogil:
        return <Query*>&self.fields[query, 0, 0]

    cdef inline Candidate* list_of(self, Py_ssize_t query) noexcept nogil:
        return <Candidate*>&self.fields[query, <int>STATE_SLOTS, 0]

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        prefetch(self.state_of(query))
        prefetch(&self.limits[query])

    cdef void hold(self, Py_ssize_t query) noexcept nogil:
        if self.threads > 1:
            lock(&self.state_of(query).is_held)

    cdef void release(self, Py_ssize_t query) noexcept nogil:
        unlock(&self.state_of(query).is_held)

    cdef bint wants(self, Py_ssize_t query, int64_t row, double lower) noexcept nogil:
        cdef Query* state = self.state_of(query)
        cdef int64_t key = key_of(lower)
        return key < state.last_key or (key == state.last_key and row <= state.last_row)

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef int64_t last_key = self.state_of(query).last_key
        cdef Py_ssize_t at
        for at in range(count):
            if self.wants(query, rows[at], lower[at]):
                self.add(job, thread, query, rows[at], lower[at], upper[at])
        return self.state_of(query).last_key < last_key

    cdef inline void add(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        cdef Query* state = self.state_of(query)
        cdef Candidate* listed = self.list_of(query)
        cdef bint may_tie = lower < upper and state.last_key <= key_of(upper)
        if may_tie and state.last_row != INT64_MAX and self.has_tight_bounds:
            if self.gives_up(query, 1):
                return
            self.scorer.score(job, thread, query, &row, 1, &upper)
            lower = upper
            if not self.wants(query, row, lower):
                return
        listed[state.size] = candidate_of(key_of(lower), key_of(upper), row)
        state.size += 1
        if self.k == 1 and key_of(upper) < state.last_key:  # its limit takes no selection
            if key_of(upper) < listed[0].lower and state.size == 2:
                listed[0], state.size = listed[1], 1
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
        cdef Query* state = self.state_of(query)
        state.scored_count += scored
        if state.scored_count <= self.most_scored:
            return False
        state.last_key, state.size = INT64_MIN, 0
        self.limits[query] = self.lowest_score
        return True

    cdef inline int64_t select(
        self, int64_t* keys, Py_ssize_t count, Py_ssize_t rank
    ) noexcept nogil:
        if count <= self.loops.most_keys:
            return self.loops.key_at_rank(keys, count, rank)
        return key_at_rank(keys, count, rank)

    cdef void drop_far(self, int thread, Py_ssize_t query) noexcept nogil:
        """Drop the candidates that k others are sure to be nearer than."""
        cdef Query* state = self.state_of(query)
        cdef Candidate* listed = self.list_of(query)
        cdef int64_t* keys = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, kept = 0, size = state.size
        cdef Candidate candidate
        for at in range(size):
            keys[at] = upper_of(listed[at])
        cdef int64_t limit = min(self.select(keys, size, self.k - 1), state.last_key)
        for at in range(size):
            candidate = listed[at]  # reading it after the store would wait for that
            listed[kept] = candidate
            kept += candidate.lower <= limit
        state.size = kept
        if limit < state.last_key:
            state.last_key, state.last_row = limit, INT64_MAX

    cdef Py_ssize_t score(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        """Score the candidates that have only bounds, and count them."""
        cdef Candidate* listed = self.list_of(query)
        cdef int64_t* rows = &self.scratch_keys[thread, 0]
        cdef double* scores = &self.scratch_scores[thread, 0]
        cdef Py_ssize_t at, count = 0, size = self.state_of(query).size
        cdef int64_t key
        for at in range(size):
            rows[count] = row_of(listed[at])
            count += not is_scored(listed[at])
        self.scorer.score(job, thread, query, rows, count, scores)
        count = 0
        for at in range(size):
            if not is_scored(listed[at]):
                key = key_of(scores[count])
                listed[at] = candidate_of(key, key, rows[count])
                count += 1
        return count

    cdef void keep_first(self, int thread, Py_ssize_t query) noexcept nogil:
        """Keep at most k of the candidates, which are all scored."""
        cdef Query* state = self.state_of(query)
        cdef Candidate* listed = self.list_of(query)
        cdef int64_t* rows = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, nearer = 0, tied = 0, kept = 0
        self.drop_far(thread, query)
        if state.size < self.k:  # the others have turned out to be beyond its radius
            return
        for at in range(state.size):
            rows[tied] = row_of(listed[at])
            tied += listed[at].lower == state.last_key
            nearer += listed[at].lower < state.last_key
        state.last_row = self.select(rows, tied, self.k - 1 - nearer)
        cdef Candidate last = candidate_of(state.last_key, state.last_key, state.last_row)
        for at in range(state.size):
            listed[kept] = listed[at]
            kept += not comes_before(last, listed[at])
        state.size = kept

    def given_up(self):
        """List the queries for which `fill` finds nothing, as they are to be searched again."""
        return np.flatnonzero(np.asarray(self.fields)[:, 0, 0] == INT64_MIN)

    def fill(self, distances, indices):
        """Write the result. Places that stay empty get NaN, and the number of candidates."""
        self.result, self.is_filling = entries_of(distances, indices), True
        per_task = min(NEIGHBORS_PER_TASK, ceil_div(indices.size, self.threads))
        self.run_queries(ceil_div(per_task, self.k))

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t at, query, start = task * self.queries_per_task
        cdef Py_ssize_t stop = min(start + self.queries_per_task, self.limits.shape[0])
        for at in range(start, stop):
            if not self.is_filling:
                self.state_of(at)[0] = Query(key_of(self.limits[at]), INT64_MAX, 0, 0, False)
                continue
            query = self.order[at] if self.order.shape[0] else at
            if self.order.shape[0] and at + 1 < stop:
                prefetch_range(self.state_of(self.order[at + 1]), self.fields.strides[0])
                prefetch_entries(&self.result, self.order[at + 1] * self.result.row_step, self.k)
            if self.state_of(query).size > self.k:
                self.drop_far(thread, query)
            self.score(self, thread, query)
            self.write_in_order(thread, query)

    cdef inline bint rank(self, int thread, Py_ssize_t query, int64_t* places) noexcept nogil:
        """Find each candidate's place in the order, unless two are equally far."""
        cdef int64_t* keys = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, total = 0, size = self.state_of(query).size
        for at in range(size):
            keys[at] = self.list_of(query)[at].lower
        self.loops.count_below(keys, size, places)
        for at in range(size):
            total += places[at]
        return total == size * (size - 1) // 2

    cdef void write_in_order(self, int thread, Py_ssize_t query) noexcept nogil:
        cdef Candidate* listed = self.list_of(query)
        cdef Query* state = self.state_of(query)
        cdef Py_ssize_t at, place, found = 0, size = state.size
        cdef Py_ssize_t first = query * self.result.row_step
        cdef int64_t[MOST_RANKED] places
        cdef bint is_ranked = 0 < size <= self.most_ranked and self.rank(thread, query, places)
        if not is_ranked:
            sort(listed, listed + size, comes_before)
        for at in range(size):
            place = places[at] if is_ranked else at
            if place < self.k and listed[at].lower <= state.last_key:
                put(&self.result, first + place, distance_of(listed[at].lower), row_of(listed[at]))
                found += 1
        for place in range(found, self.k):
            put(&self.result, first + place, NAN, self.scorer.source.count_b)
