"""What a nominator sees of a selector."""

cdef enum:
    SCORED_AT_ONCE = 32  # two vectors of narrow rows


cdef class Selector(Job):
    """Keeps, for each query, the candidates that belong in the result.

    A nominator must offer each such candidate once, and may offer any others once, in any order
    and from any of `threads` threads. It passes its own job, and its thread's number.
    """

    cdef int set_up(self, Scorer scorer, own_offset, int threads) except -1:
        self.scorer, self.threads = scorer, threads
        self.skips_own, self.own_offset = own_offset is not None, own_offset or 0
        return 0

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        """Start to fetch what an offer to a query will need."""

    cdef void hold(self, Py_ssize_t query) noexcept nogil:
        """Keep other threads from a query, if they too may offer to it. Hold one at a time."""

    cdef void release(self, Py_ssize_t query) noexcept nogil:
        pass

    cdef bint offer(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        """Take a candidate whose score is within the bounds, and tell if the query's limit fell.

        Equal bounds are the score itself, and so are two NaNs.
        """
        return False

    cdef void nominate(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Score some candidates now and offer them, and lower the limit as far as they allow."""
        cdef double[SCORED_AT_ONCE] scores
        cdef Py_ssize_t k, size, start = 0
        self.hold(query)
        while start < count:
            size = min(count - start, <Py_ssize_t>SCORED_AT_ONCE)
            self.scorer.score(job, thread, query, rows + start, size, scores)
            for k in range(size):
                self.offer(job, thread, query, rows[start + k], scores[k], scores[k])
            start += size
        self.refresh(job, thread, query)
        self.release(query)

    cdef void refresh(self, Job job, int thread, Py_ssize_t query) noexcept nogil:
        """Lower a held query's limit now. Otherwise it lags behind what has been offered."""
