"""Selects each query's k nearest, by distance and then by row.

A query has a list of nominees, somewhat longer than k. When it is full, the k-th smallest upper
bound becomes the query's limit, and those that are sure to be farther are dropped. Only if too
many are left, as among ties, are they scored before the end. From then on, if the bounds are
tight, so is each new one that may tie with the k-th. A query with too many of those, such as an
outlier that is equally far from all, may be given up.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic, memory_order_release

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, prefetch, round_up, target
from mathops._distance.cpu.scorer cimport Scorer
from mathops._pairs.order_keys cimport distance_of, key_at_rank, key_of
from mathops._pairs.consumer cimport Selector
from mathops._simd.select_api cimport SelectFunctions, select_loops


cdef extern from "<thread>" namespace "std::this_thread" nogil:
    void yield_thread "std::this_thread::yield"()


cdef enum:
    MOST_RANKED = 32  # neighbours that are ordered by counting, which has no branch to mispredict
    NEIGHBORS_PER_TASK = 4096  # about 0.2 ms of scoring and sorting
    SPINS_PER_YIELD = 256  # a lock is held for a microsecond, unless its holder has lost its core


cdef struct Nominee:  # the bounds are keys, and equal once it is scored
    int64_t lower, upper, row


cdef struct Query:
    int64_t last_key, last_row  # nothing after these, in the result's order, is needed
    int64_t size, is_held


cdef Py_ssize_t capacity_for(Py_ssize_t k, Py_ssize_t spare) noexcept:
    """A longer list is pruned less often, but its limit lags, and more are nominated."""
    return k + k // 2 + 4 + spare


def bytes_per_query(Py_ssize_t k, Py_ssize_t spare=0):
    return capacity_for(k, spare) * sizeof(Nominee) + sizeof(Query) + 3 * sizeof(double)


cdef inline bint comes_before(const Nominee& first, const Nominee& second) noexcept nogil:
    return (first.lower < second.lower) | ((first.lower == second.lower) & (first.row < second.row))


@cython.final
cdef class NearestSelector(Selector):
    """For the scorer's queries. A nominator with loose bounds asks for `spare` room."""

    cdef const SelectFunctions* loops
    cdef Py_ssize_t k, capacity, queries_per_task
    cdef public int64_t most_ties  # that are scored for a query before it is given up
    cdef int64_t[::1] tie_counts
    cdef int64_t[:, ::1] query_fields
    cdef int64_t[:, :, ::1] nominee_fields
    cdef int64_t[:, ::1] scratch_keys  # by thread, like the next
    cdef double[:, ::1] scratch_scores
    cdef float[:, ::1] narrow_distances
    cdef double[:, ::1] wide_distances
    cdef Py_ssize_t[:, ::1] indices
    cdef bint is_narrow, has_tight_bounds

    def __init__(self, Scorer scorer, Py_ssize_t k, own_offset, int threads, Py_ssize_t spare=0):
        count = scorer.source.count_a
        self.set_up(scorer, own_offset, threads)
        self.loops = select_loops(target())
        self.k, self.capacity, self.has_tight_bounds = k, capacity_for(k, spare), spare == 0
        self.limits, self.query_fields = np.empty(count), np.empty((count, 4), np.int64)
        self.most_ties, self.tie_counts = INT64_MAX, np.empty(count, np.int64)
        self.nominee_fields = np.empty((count, self.capacity, 3), np.int64)
        shape = threads, round_up(self.capacity, CACHE_LINE)  # no two threads share a line
        self.scratch_keys, self.scratch_scores = np.empty(shape, np.int64), np.empty(shape)
        self.clear()

    def clear(self):
        """Forget all that has been offered."""
        cdef Py_ssize_t query
        for query in range(self.limits.shape[0]):
            self.limits[query], self.tie_counts[query] = INFINITY, 0
            self.state_of(query)[0] = Query(INT64_MAX, INT64_MAX, 0, False)

    cdef inline Query* state_of(self, Py_ssize_t query) noexcept nogil:
        return <Query*>&self.query_fields[query, 0]

    cdef inline Nominee* nominees_of(self, Py_ssize_t query) noexcept nogil:
        return <Nominee*>&self.nominee_fields[query, 0, 0]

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

    cdef bint offer(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        cdef Query* state = self.state_of(query)
        cdef int64_t key = key_of(lower)
        if key > state.last_key or (key == state.last_key and row > state.last_row):
            return False
        if self.is_own(query, row):
            return False
        cdef bint may_tie = key < key_of(upper) and state.last_key <= key_of(upper)
        if may_tie and state.last_row != INT64_MAX and self.has_tight_bounds:
            self.tie_counts[query] += 1
            if self.tie_counts[query] > self.most_ties:
                state.last_key, state.size, self.limits[query] = INT64_MIN, 0, 0
                return True
            self.scorer.score(job, thread, query, &row, 1, &upper)
            return self.offer(job, thread, query, row, upper, upper)
        self.nominees_of(query)[state.size] = Nominee(key, key_of(upper), row)
        state.size += 1
        if self.k == 1 and key_of(upper) < state.last_key:  # its limit takes no selection
            if key_of(upper) < self.nominees_of(query)[0].lower and state.size == 2:
                self.nominees_of(query)[0], state.size = self.nominees_of(query)[1], 1
            state.last_key, state.last_row, self.limits[query] = key_of(upper), INT64_MAX, upper
        if state.size < self.capacity:
            return self.k == 1
        self.refresh(job, thread, query)
        return True

    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        cdef Query* state = self.state_of(query)
        if state.size < self.k:
            return
        self.drop_far(thread, query)
        if state.size > (self.k + self.capacity) // 2:
            self.score(job, thread, query)
            self.keep_first(thread, query)
        if state.last_key != INT64_MAX:
            self.limits[query] = distance_of(state.last_key)

    cdef inline int64_t select(
        self, int64_t* keys, Py_ssize_t count, Py_ssize_t rank
    ) noexcept nogil:
        if count <= self.loops.most_keys:
            return self.loops.key_at_rank(keys, count, rank)
        return key_at_rank(keys, count, rank)

    cdef void drop_far(self, int thread, Py_ssize_t query) noexcept nogil:
        """Drop the nominees that k others are sure to be nearer than."""
        cdef Query* state = self.state_of(query)
        cdef Nominee* nominees = self.nominees_of(query)
        cdef int64_t* keys = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, kept = 0, size = state.size
        for at in range(size):
            keys[at] = nominees[at].upper
        cdef int64_t limit = self.select(keys, size, self.k - 1)
        for at in range(size):
            nominees[kept] = nominees[at]
            kept += nominees[at].lower <= limit
        state.size = kept
        if limit < state.last_key:
            state.last_key, state.last_row = limit, INT64_MAX

    cdef void score(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        cdef Nominee* nominees = self.nominees_of(query)
        cdef int64_t* rows = &self.scratch_keys[thread, 0]
        cdef double* scores = &self.scratch_scores[thread, 0]
        cdef Py_ssize_t at, count = 0, size = self.state_of(query).size
        for at in range(size):
            rows[count] = nominees[at].row
            count += nominees[at].lower != nominees[at].upper
        self.scorer.score(job, thread, query, rows, count, scores)
        count = 0
        for at in range(size):
            if nominees[at].lower != nominees[at].upper:
                nominees[at].lower = nominees[at].upper = key_of(scores[count])
                count += 1

    cdef void keep_first(self, int thread, Py_ssize_t query) noexcept nogil:
        """Keep exactly k of the nominees, which are all scored."""
        cdef Query* state = self.state_of(query)
        cdef Nominee* nominees = self.nominees_of(query)
        cdef int64_t* rows = &self.scratch_keys[thread, 0]
        cdef Py_ssize_t at, nearer = 0, tied = 0, kept = 0
        self.drop_far(thread, query)
        cdef Nominee last = Nominee(state.last_key, state.last_key, 0)
        for at in range(state.size):
            rows[tied] = nominees[at].row
            tied += nominees[at].lower == last.lower
            nearer += nominees[at].lower < last.lower
        last.row = state.last_row = self.select(rows, tied, self.k - 1 - nearer)
        for at in range(state.size):
            nominees[kept] = nominees[at]
            kept += not comes_before(last, nominees[at])
        state.size = kept

    def given_up(self):
        """List the queries whose results `fill` leaves as they are."""
        return np.flatnonzero(np.asarray(self.tie_counts) > self.most_ties)

    def fill(self, distances, indices):
        """Write the result, once every query has been offered k candidates or more."""
        self.is_narrow, self.indices = distances.itemsize == sizeof(float), indices
        if self.is_narrow:
            self.narrow_distances = distances
        else:
            self.wide_distances = distances
        self.queries_per_task = ceil_div(
            min(NEIGHBORS_PER_TASK, ceil_div(indices.size, self.threads)), self.k
        )
        self.execute(ceil_div(len(indices), self.queries_per_task), self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t query, start = task * self.queries_per_task
        for query in range(start, min(start + self.queries_per_task, self.indices.shape[0])):
            if self.state_of(query).size > self.k:
                self.drop_far(thread, query)
            self.score(self, thread, query)
            self.write_in_order(query)

    cdef void write_in_order(self, Py_ssize_t query) noexcept nogil:
        cdef Nominee* nominees = self.nominees_of(query)
        cdef Py_ssize_t at, other, place, size = self.state_of(query).size
        if size > MOST_RANKED:
            sort(nominees, nominees + size, comes_before)
        for at in range(size):
            place = at
            if size <= MOST_RANKED:
                place = 0
                for other in range(size):
                    place += comes_before(nominees[other], nominees[at])
            if place >= self.k:
                continue
            self.indices[query, place] = nominees[at].row
            if self.is_narrow:
                self.narrow_distances[query, place] = <float>distance_of(nominees[at].lower)
            else:
                self.wide_distances[query, place] = distance_of(nominees[at].lower)
