"""The one interface between the algorithms that find near pairs and the jobs that use them."""

import numpy as np

from libc.math cimport INFINITY

from mathops._pairs.scoring import make_scorer


cdef Allowed allowed_of(search, bint is_mirrored) except *:
    """Point to the filters of a search, which must outlive the result."""
    cdef const int64_t[::1] labels
    cdef const uint8_t[::1] mask
    cdef Allowed allowed = everything()
    if search.where is not None:
        mask = search.where.view(np.uint8)
        allowed.is_everything, allowed.mask = False, &mask[0]
    if search.labels is not None:
        labels = search.labels.of_queries
        allowed.is_everything, allowed.query_labels = False, &labels[0]
        if search.labels.of_candidates is not None:
            labels = search.labels.of_candidates
            allowed.labels = &labels[0]
    elif search.own_offset is not None and not is_mirrored:
        allowed.is_everything, allowed.own_offset = False, search.own_offset
    return allowed


cdef class Consumer(Job):
    """Does something with the allowed pairs that are within their query's limit.

    A producer must hand over each such pair once, and may hand over any other allowed pair once,
    in any order and from any of `threads` threads. It passes its own job, and its thread's number.
    A subclass defines `take`. Its other methods and promises only save time.
    """

    def __init__(self, setup):
        self.search = search = setup.search
        self.threads, self.is_mirrored = setup.threads, setup.is_mirrored
        self.rounds_to_float = search.pairs.result_type.itemsize < sizeof(double)
        if search.pairs.arithmetic.itemsize <= sizeof(double):
            self.scorer = make_scorer(search, self.threads)
        radii = INFINITY if search.radii is None else search.radii
        self.limits = np.full(search.pairs.count_a, radii)
        self.allowed = allowed_of(search, self.is_mirrored)

    def limits_of(self, queries):
        return np.asarray(self.limits)[queries]

    def suggest_order(self, order):
        """Hear of an order of all the queries in which those in a run have the same candidates."""

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        """Take candidates whose scores are within the bounds, and tell if the query's limit fell.

        Equal bounds are the score itself, and so are two NaNs. If all are scores, `lower` and
        `upper` may be one array.
        """
        return False

    cdef bint take_whole(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, double lower,
        double upper,
    ) noexcept nogil:
        """Take many candidates at once, or return False if their common bounds are too wide."""
        return False

    cdef bint wants(self, Py_ssize_t query, int64_t row, double lower) noexcept nogil:
        """Tell whether this row or a later one may be needed, if it is at least so far."""
        return lower <= self.limits[query]

    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        """Lower a held query's limit now. Otherwise it may lag behind what has been taken."""

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        """Start to fetch what `take` will need for a query."""

    cdef void hold(self, Py_ssize_t query) noexcept nogil:
        """Keep other threads from a query. A producer asks if they may come, one at a time."""

    cdef void release(self, Py_ssize_t query) noexcept nogil:
        pass

    cdef void offer_listed(
        self, Job job, int thread, Py_ssize_t query, int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Score and take the allowed among up to `BATCH` candidates. The list is overwritten."""
        cdef double[BATCH] scores
        cdef Py_ssize_t at, size = 0
        for at in range(count):
            rows[size] = rows[at]
            size += is_allowed(&self.allowed, query, rows[at])
        self.scorer.score(job, thread, query, rows, size, scores)
        self.take(job, thread, query, rows, scores, scores, size)
        self.refresh(job, thread, query)

    cdef void offer_tied(
        self, Job job, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t start,
        Py_ssize_t stop, double lower, double upper,
    ) noexcept nogil:
        """Offer ``rows[start:stop]``, which ascend and share their bounds, as far as they matter.

        NULL stands for all rows. `upper` is NaN if a score may be.
        """
        cdef int64_t[BATCH] listed
        cdef double[BATCH] scores
        cdef Py_ssize_t at, size
        if start >= stop or not lower <= self.limits[query]:
            return
        if rows and self.allowed.is_everything:
            if self.take_whole(thread, query, rows + start, stop - start, lower, upper):
                return
        while start < stop and self.wants(query, rows[start] if rows else start, lower):
            size = 0
            for at in range(start, min(start + BATCH, stop)):
                listed[size], scores[size] = rows[at] if rows else at, lower
                size += is_allowed(&self.allowed, query, listed[size])
            if lower != upper:
                self.scorer.score(job, thread, query, listed, size, scores)
            self.take(job, thread, query, listed, scores, scores, size)
            self.refresh(job, thread, query)
            start += BATCH
            if start < stop and job.should_stop(thread):
                return
