"""The sink that offers a consumer the near pairs of each block."""

import numpy as np

cimport cython
from cython cimport floating
from libc.float cimport FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from mathops._base.runtime cimport CACHE_LINE
from mathops._distance.cpu.engine cimport Source, Workspace
from mathops._distance.cpu.scheduler cimport APART, Sink
from mathops._pairs.brute.margins cimport (
    Bounds, bounds_of, farthest_within, highest_score, lowest_score,
)
from mathops._pairs.brute.widening cimport widen
from mathops._pairs.consumer cimport BATCH, Consumer, is_allowed

from mathops._pairs.survey import has_lengths

cdef enum:
    # Under fixed limits, selecting pays if it leaves one pair in this many, or fewer.
    SELECTED_SHARE = 8
    UNSELECTED_ROWS = 32  # before it is tried again


@cython.final
cdef class BlockSink(Sink):
    """A query's *reach* is the largest distance of the source's that the consumer may need."""

    cdef Consumer consumer
    cdef bint is_exact, is_lowered, rounds, offers_to_both, is_shuffled, may_offer_all
    cdef bint stops_at_zero  # no distance is negative, and a block's rows ascend
    cdef Bounds bounds
    cdef const double[::1] scales_a, scales_b  # of a source that `is_lowered`
    cdef const Py_ssize_t[::1] numbers
    cdef float[::1] narrow_reaches
    cdef double[::1] wide_reaches
    # By thread:
    cdef int64_t[:, ::1] rows
    cdef double[:, ::1] lower, upper
    cdef Py_ssize_t[:, ::1] unselected  # rows that it is still to offer whole

    cdef inline double reach_for(self, Py_ssize_t query) noexcept nogil:
        cdef double limit = self.consumer.limits[query]
        if not (self.is_exact or self.is_lowered):
            return farthest_within(&self.bounds, limit)
        if self.rounds:
            limit = max(limit, -FLT_MAX)
            return limit + fabs(limit) * FLT_EPSILON + FLT_MIN if limit < FLT_MAX else INFINITY
        return limit

    cdef inline double rounded(self, double distance) noexcept nogil:
        return <float>distance if self.rounds else distance

    cdef inline void bound(
        self, double distance, Py_ssize_t i, Py_ssize_t j, double* lower, double* upper
    ) noexcept nogil:
        if self.is_exact or distance != distance:
            lower[0] = upper[0] = self.rounded(distance)
        elif self.is_lowered:
            lower[0], upper[0] = self.rounded(distance), INFINITY
            distance += self.scales_a[i] * self.scales_b[j]
            if fabs(distance) < self.bounds.largest:
                upper[0] = self.rounded(distance)
        else:
            lower[0] = lowest_score(&self.bounds, distance)
            upper[0] = highest_score(&self.bounds, distance)

    cdef inline Py_ssize_t number_of(self, Py_ssize_t position) noexcept nogil:
        return self.numbers[position] if self.is_shuffled else position

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count
    ) noexcept nogil:
        if self.stops_at_zero and self.consumer.limits[i] == 0 and self.has_earlier_ties(i, j):
            return
        if self.source.kernel.itemsize > <Py_ssize_t>sizeof(double) or self.unselected[w.thread, 0]:
            self.offer_all(w, position, i, j, count)
        elif self.source.kernel.itemsize == sizeof(float):
            offer_in_pieces(self, &self.narrow_reaches[0], w, position, i, j, count)
        else:
            offer_in_pieces(self, &self.wide_reaches[0], w, position, i, j, count)

    cdef bint has_earlier_ties(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Tell whether a query has all the rows that it needs at 0, and they come before row j."""
        self.consumer.hold(i)
        cdef bint is_wanted = self.consumer.wants(i, j, 0)
        self.consumer.release(i)
        return not is_wanted

    cdef void offer_all(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count
    ) noexcept nogil:
        cdef int64_t* rows = &self.rows[w.thread, 0]
        cdef Py_ssize_t at, size = count
        self.unselected[w.thread, 0] -= self.unselected[w.thread, 0] > 0
        w.findings.selected = NULL
        self.source.finish(self, w, position, i, 0, j, 1, count, w.values)
        cdef double* values = widen(self.source, w, count, &self.lower[w.thread, 0])
        for at in range(count if self.rounds else 0):
            values[at] = <float>values[at]
        if not (self.consumer.ignores_rows and self.consumer.allowed.is_everything):
            size = 0
            for at in range(count):
                rows[size], values[size] = j + at, values[at]
                size += is_allowed(&self.consumer.allowed, i, j + at)
        if not self.stopped.load():  # which may have left distances out
            self.consumer.hold(i)
            self.consumer.take(self, w.thread, i, rows, values, values, size)
            self.consumer.release(i)


cdef inline void offer_in_pieces(
    BlockSink sink, floating* reaches, Workspace* w, Py_ssize_t position, Py_ssize_t i,
    Py_ssize_t j, Py_ssize_t count,
) noexcept nogil:
    """A query with no limit yet would select its whole block, so it takes that in pieces."""
    cdef Py_ssize_t done = 0, size = count
    if reaches[i] == INFINITY and not sink.consumer.has_fixed_limits:
        size = BATCH
    while done < count:
        size = min(size, count - done)
        w.findings.selected, w.findings.bound = w.selected, reaches[i]
        w.findings.column_bounds = reaches + j + done if sink.offers_to_both else NULL
        sink.source.finish(sink, w, position + done, i, 0, j + done, 1, size, w.values)
        if w.findings.selected_count and not sink.stopped.load():
            offer_selected(sink, reaches, w, i, j + done)
        done += size
        size = 2 * done
    if sink.may_offer_all and w.findings.selected_count * SELECTED_SHARE > count:
        sink.unselected[w.thread, 0] = UNSELECTED_ROWS


cdef inline void offer_selected(
    BlockSink sink, floating* reaches, Workspace* w, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    cdef const floating* values = <floating*>w.values
    cdef int64_t* rows = &sink.rows[w.thread, 0]
    cdef double* lower = &sink.lower[w.thread, 0]
    cdef double* upper = lower if sink.is_exact else &sink.upper[w.thread, 0]
    cdef Py_ssize_t n, at, row, size = 0, query = sink.number_of(i) if sink.is_triangle else i
    for n in range(w.findings.selected_count):
        at = w.selected[n]
        rows[size] = row = sink.number_of(j + at)
        if sink.offers_to_both:
            sink.consumer.expect(row)
        if values[at] <= reaches[i] and is_allowed(&sink.consumer.allowed, query, row):
            sink.bound(values[at], i, j + at, &lower[size], &upper[size])
            size += 1
    if size:
        sink.consumer.hold(query)
        if sink.consumer.take(sink, w.thread, query, rows, lower, upper, size):
            reaches[i] = <floating>sink.reach_for(query)
        sink.consumer.release(query)

    for n in range(w.findings.selected_count if sink.offers_to_both else 0):
        at = w.selected[n]
        if values[at] <= reaches[j + at]:
            row = sink.number_of(j + at)
            sink.bound(values[at], i, j + at, lower, upper)
            sink.consumer.hold(row)
            if sink.consumer.offer(sink, w.thread, row, query, lower[0], upper[0]):
                reaches[j + at] = <floating>sink.reach_for(row)
            sink.consumer.release(row)


def offer_blocks(Source source, margin, Consumer consumer, bint is_triangle, numbers, report):
    """Offer the consumer every pair that it may need.

    `margin` is None if the source's distances stand for the scorer's. If the source's rows of B are
    shuffled, `numbers` says which candidate each is. In a triangle, A is B.
    """
    cdef BlockSink sink = BlockSink()
    cdef Py_ssize_t at
    sink.attach(source, consumer.threads, report)
    sink.cut(APART, is_triangle, 1)
    sink.consumer, sink.offers_to_both = consumer, is_triangle and not consumer.is_mirrored
    sink.rounds = consumer.rounds_to_float and source.kernel.itemsize != sizeof(float)
    sink.is_exact, sink.is_shuffled = margin is None, numbers is not None
    sink.may_offer_all = sink.is_exact and consumer.has_fixed_limits
    sink.stops_at_zero = has_lengths(consumer.search.pairs) and not (
        sink.offers_to_both or sink.is_shuffled
    )
    sink.numbers = numbers
    if not sink.is_exact:
        sink.bounds = bounds_of(margin, consumer.rounds_to_float)
        sink.is_lowered = margin.scales is not None
    if sink.is_lowered:
        sink.scales_a, sink.scales_b = margin.scales

    shape = sink.threads, source.block_columns + CACHE_LINE  # no two threads share a line
    sink.rows, sink.lower, sink.upper = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
    sink.unselected = np.zeros((sink.threads, CACHE_LINE), np.intp)
    sink.wide_reaches = reaches = np.empty(source.count_a)
    for at in range(source.count_a):
        sink.wide_reaches[at] = sink.reach_for(sink.number_of(at) if is_triangle else at)
    if source.kernel.itemsize == sizeof(float):
        with np.errstate(over="ignore", under="ignore"):
            sink.narrow_reaches = reaches.astype(np.float32)
    sink.execute(sink.task_count, sink.threads)
