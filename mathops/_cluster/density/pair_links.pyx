"""DBSCAN from pairs that come in any order, each once.

The first pass adds up each row's neighbours, and joins two rows at once if both are known to be
core. It stores the other pairs, of which each row causes fewer than `min_samples`. A second pass
over those joins the core rows, and a third gives the border rows their clusters. If they do not fit
in their buffer, each of those passes runs the whole search again.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div
from mathops._cluster.cpu.feed cimport Tally
from mathops._cluster.density.core_sets cimport ROOT, CoreSets
from mathops._pairs.consumer cimport Consumer

cdef enum:
    CHUNK = 256  # places for deferred pairs, that a thread takes at a time
    TASK_PAIRS = 64 * CHUNK

cdef enum Stage:
    COUNT, JOIN, CLAIM


@cython.final
cdef class Links(Job):
    """A row is core once the `weights` within its reach, its own included, add up to `least`."""

    cdef CoreSets sets
    cdef Stage stage
    cdef const int64_t[:] weights
    cdef int64_t[::1] lacking
    cdef int32_t[:, ::1] deferred  # a place that stays empty pairs row 0 with itself
    cdef int64_t[:, ::1] cursors  # by thread
    cdef atomic[int64_t] taken
    cdef int threads

    def __init__(self, weights, int64_t least, Py_ssize_t room, int threads):
        self.sets = CoreSets(np.arange(len(weights), dtype=np.int32), weights >= least)
        self.weights, self.lacking, self.threads = weights, least - weights, threads
        self.deferred = np.zeros(((room // CHUNK + threads) * CHUNK, 2), np.int32)
        self.cursors = np.zeros((threads, CACHE_LINE), np.int64)

    def cluster(self, feed):
        """Return the labels and the core rows. ``feed()`` brings every pair within reach."""
        for self.stage in COUNT, JOIN, CLAIM:
            if self.stage == COUNT or self.taken.load() > self.deferred.shape[0]:
                feed()
            else:
                self.execute(ceil_div(self.taken.load(), TASK_PAIRS), self.threads)
        return self.sets.number(self.threads)

    def take_pairs(self, const int64_t[::1] first, const int64_t[::1] second):
        cdef Py_ssize_t at
        for at in range(first.shape[0]):
            self.link(0, first[at], second[at])

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(task * TASK_PAIRS, min((task + 1) * TASK_PAIRS, self.taken.load())):
            self.link(thread, self.deferred[at, 0], self.deferred[at, 1])

    cdef inline bint needs(self, int32_t a, int32_t b) noexcept nogil:
        """Tell whether it matters if two rows are within reach."""
        if self.sets.is_core(a) and self.sets.is_core(b):
            return self.stage != CLAIM and self.sets.root_of(a) != self.sets.root_of(b)
        return self.stage != JOIN

    cdef inline void link(self, int thread, int32_t a, int32_t b) noexcept nogil:
        cdef bint a_is_core = self.sets.is_core(a), b_is_core = self.sets.is_core(b)
        if a_is_core and b_is_core:
            self.sets.join(a, b)
        elif self.stage == COUNT:
            self.add(a, self.weights[b])
            self.add(b, self.weights[a])
            self.defer(thread, a, b)
        elif self.stage == CLAIM and (a_is_core or b_is_core):
            self.sets.claim(b if a_is_core else a, a if a_is_core else b)

    cdef inline void add(self, int32_t row, int64_t weight) noexcept nogil:
        cdef atomic[int64_t]* lacking = <atomic[int64_t]*>&self.lacking[row]
        cdef int64_t seen = lacking.load()
        while seen > 0:
            if lacking.compare_exchange_weak(seen, seen - weight):
                if seen <= weight:
                    self.sets.set_state(row, ROOT)
                return

    cdef inline void defer(self, int thread, int32_t a, int32_t b) noexcept nogil:
        cdef int64_t at = self.cursors[thread, 0]
        if at % CHUNK == 0:
            at = self.taken.fetch_add(CHUNK)
        if at < self.deferred.shape[0]:
            self.deferred[at, 0], self.deferred[at, 1] = a, b
        self.cursors[thread, 0] = at + 1


@cython.final
cdef class LinkConsumer(Consumer):
    """It must be mirrored. One that is given no `links`, as for a probe, does nothing."""

    cdef public Links links

    def __init__(self, setup):
        Consumer.__init__(self, setup)
        self.has_fixed_limits, self.widest_whole = True, self.limits[0]

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef double distance, eps = self.limits[query]
        cdef Py_ssize_t at
        for at in range(0 if self.links is None else count):
            if lower[at] <= eps and self.links.needs(query, rows[at]):
                distance = upper[at]
                if not distance <= eps:
                    self.scorer.score(job, thread, query, &rows[at], 1, &distance)
                if distance <= eps:
                    self.links.link(thread, query, rows[at])
        return False

    cdef bint take_whole(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, double lower,
        double upper,
    ) noexcept nogil:
        cdef Py_ssize_t at
        if not upper <= self.limits[query]:
            return False
        if self.links is None:
            return True
        # In a crowd, nearly every row already has the query's root as its parent.
        cdef bint is_core = self.links.sets.is_core(query)
        cdef int32_t root = self.links.sets.root_of(query) if is_core else query
        for at in range(count):
            if self.links.sets.state_of(rows[at]) != root:
                self.links.link(thread, query, rows[at])
        return True


@cython.final
cdef class LinkTally(Tally):
    """Takes stored distances, of which NaN is beyond reach."""

    cdef Links links
    cdef double eps

    def __init__(self, Links links, double eps):
        self.links, self.eps, self.is_known_finite = links, eps, True

    cdef void take(
        self, int thread, Py_ssize_t i, Py_ssize_t j, const double* distances, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(count):
            if distances[k] <= self.eps:
                self.links.link(thread, i, j + k)
