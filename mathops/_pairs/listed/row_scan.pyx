"""Scores each query against the candidates in the mask."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from mathops._base.runtime cimport Job, ceil_div
from mathops._pairs.consumer cimport Consumer, is_allowed

cdef enum:
    RUN = 128  # listed rows, which stay in the cache for all queries
    BLOCK = 64  # candidates that are passed over at once, if none is in the mask
    LISTED_PER_TASK = 256


@cython.final
cdef class RowScan(Job):
    cdef Consumer consumer
    cdef Py_ssize_t query_count, size, task_size

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const uint8_t* mask = self.consumer.allowed.mask
        cdef int64_t[RUN + BLOCK] listed
        cdef Py_ssize_t row, end, count = 0, start = task * self.task_size
        cdef Py_ssize_t first = start, stop = min(start + self.task_size, self.size)
        while first < stop and not self.stopped.load():
            end = min(first + BLOCK, stop)
            for row in range(first if memchr(mask + first, 1, end - first) else end, end):
                listed[count] = row
                count += mask[row]
            if count >= RUN or end == stop:
                self.offer(thread, listed, count)
                count = 0
            first = end
        self.units_done.fetch_add(self.query_count * (stop - start))

    cdef void offer(self, int thread, const int64_t* listed, Py_ssize_t count) noexcept nogil:
        cdef int64_t[RUN + BLOCK] rows
        cdef double[RUN + BLOCK] scores
        cdef Py_ssize_t query, at, size
        for query in range(self.query_count):
            size = 0
            for at in range(count):
                rows[size] = listed[at]
                size += is_allowed(&self.consumer.allowed, query, listed[at])
            self.consumer.scorer.score(self, thread, query, rows, size, scores)
            if self.should_stop(thread):  # which may have left scores out
                return
            self.consumer.hold(query)
            self.consumer.take(self, thread, query, rows, scores, scores, size)
            self.consumer.release(query)


def offer_rows(Consumer consumer, double share, report):
    """Offer the consumer all its allowed pairs. Its mask holds this share of the candidates."""
    cdef RowScan job = RowScan()
    pairs = consumer.search.pairs
    job.consumer, job.query_count, job.report = consumer, pairs.count_a, report
    job.size = pairs.count_b
    job.task_size = <Py_ssize_t>(LISTED_PER_TASK / max(share, 1.0 / job.size))
    job.execute(ceil_div(job.size, job.task_size), consumer.threads)
