"""Feeds a consumer from a search of some of its queries and candidates."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport upper_bound

from mathops._base.runtime cimport Job, RangeJob, ceil_div
from mathops._pairs.consumer cimport BATCH, Consumer

cdef enum:
    QUERIES_PER_TASK = 1024  # about 0.1 ms


@cython.final
cdef class Renumbering(Consumer):
    """Query i stands for ``queries[i]`` of `whole`, and candidate j for ``rows[j]``.

    With `starts`, it stands for all the copies ``rows[starts[j] : starts[j + 1]]``. A query that
    `skips_earlier` gets only the copies after itself.
    """

    cdef Consumer whole
    cdef const Py_ssize_t[::1] queries, starts
    cdef const int32_t[::1] rows
    cdef const int32_t[::1] earliest  # of the rows that a candidate or any later one stands for
    cdef bint has_copies, skips_earlier

    def __init__(self, setup, Consumer whole, queries, rows, starts, bint skips_earlier):
        Consumer.__init__(self, setup)
        self.whole, self.queries, self.rows, self.starts = whole, queries, rows, starts
        self.has_copies, self.skips_earlier = starts is not None, skips_earlier
        self.earliest = rows
        if self.has_copies:  # a mask may have taken the first ones away
            self.earliest = np.minimum.accumulate(rows[starts[:-1]][::-1])[::-1].copy()
        self.has_fixed_limits = whole.has_fixed_limits
        self.ignores_rows = whole.ignores_rows and whole.allowed.is_everything and starts is None

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t at, number = self.queries[query]
        if self.ignores_rows and lower == upper:
            return self.whole.take(job, thread, number, NULL, lower, upper, count)
        for at in range(count):
            if not self.has_copies:
                self.whole.offer(job, thread, number, self.rows[rows[at]], lower[at], upper[at])
            elif lower[at] <= self.whole.limits[number]:
                self.take_copies(job, thread, query, rows[at], lower[at], upper[at])
        return self.follow_limit(query)

    cdef void take_copies(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        cdef const int32_t* rows = &self.rows[0]
        cdef Py_ssize_t start = self.starts[row], stop = self.starts[row + 1]
        cdef int32_t number = <int32_t>self.queries[query]
        if lower != upper:
            self.scorer.score(job, thread, query, &row, 1, &lower)
        if self.skips_earlier:
            start = upper_bound(rows + start, rows + stop, number) - rows
        self.whole.offer_tied(job, thread, self.queries[query], rows, start, stop, lower, lower)

    cdef inline bint follow_limit(self, Py_ssize_t query) noexcept nogil:
        cdef double limit = self.whole.limits[self.queries[query]]
        if not limit < self.limits[query]:
            return False
        self.limits[query] = limit
        return True

    cdef bint wants(self, Py_ssize_t query, int64_t row, double lower) noexcept nogil:
        return self.whole.wants(self.queries[query], self.earliest[row], lower)

    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        self.whole.refresh(job, thread, self.queries[query])
        self.follow_limit(query)

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        self.whole.expect(self.queries[query])

    cdef void hold(self, Py_ssize_t query) noexcept nogil:
        self.whole.hold(self.queries[query])

    cdef void release(self, Py_ssize_t query) noexcept nogil:
        self.whole.release(self.queries[query])


@cython.final
cdef class InfiniteOffers(RangeJob):
    cdef Consumer consumer
    cdef const Py_ssize_t[::1] queries
    cdef const int32_t[::1] rows

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t at, query, count = self.rows.shape[0]
        for at in range(task * self.task_size, min((task + 1) * self.task_size, self.size)):
            query = self.queries[at]
            self.consumer.refresh(self, thread, query)
            if count:
                self.consumer.offer_tied(
                    self, thread, query, &self.rows[0], 0, count, INFINITY, NAN
                )


def offer_infinite(Consumer consumer, queries, rows=()):
    """Bring some queries' limits up to date. Then offer them rows at infinity or NaN, in order."""
    cdef InfiniteOffers job = InfiniteOffers()
    job.consumer, job.queries, job.rows = consumer, queries, np.asarray(rows, np.int32)
    job.cut(len(queries), consumer.threads, 1, QUERIES_PER_TASK)
    job.run_all()


def offer_group(Consumer consumer, const Py_ssize_t[::1] queries, numbers, starts):
    """Score and offer a few rows, with no plan. With `starts`, one row stands for its copies."""
    cdef const int32_t[::1] rows = np.asarray(numbers, np.int32)
    cdef const Py_ssize_t[::1] firsts = np.arange(len(rows) + 1) if starts is None else starts
    cdef int64_t[BATCH] listed
    cdef double[BATCH] scores
    cdef Py_ssize_t number, batch, at, size, start, count = firsts.shape[0] - 1
    cdef Job job = Job()
    for number in range(queries.shape[0]):
        for batch in range(ceil_div(count, BATCH)):
            start, size = batch * BATCH, min(count - batch * BATCH, <Py_ssize_t>BATCH)
            for at in range(size):
                listed[at] = rows[firsts[start + at]]
            consumer.scorer.score(job, 0, queries[number], listed, size, scores)
            for at in range(size):
                consumer.offer_tied(
                    job, 0, queries[number], &rows[0], firsts[start + at], firsts[start + at + 1],
                    scores[at], scores[at],
                )
