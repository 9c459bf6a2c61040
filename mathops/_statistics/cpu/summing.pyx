"""Adds up a kernel's terms: those of all pairs in a fixed order, or of near pairs as integers.

Both take weights whose sizes add up to at most 1 in each column.
"""

import numpy as np

from mathops._base.memory import aligned_empty

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport CACHE_LINE, Job, add_exactly, ceil_div, clamp, round_up, target
from mathops._distance.cpu.engine cimport Block, Source, Workspace
from mathops._distance.cpu.scheduler cimport Sink
from mathops._pairs.brute.widening cimport widen
from mathops._pairs.consumer cimport Consumer
from mathops._simd.statistics_api cimport (
    EXPONENTIAL_TERM, GAUSSIAN_TERM, LINEAR_TERM, StatisticsFunctions, Term, statistics_loops,
)

cdef enum:
    AMPLE_TASKS = 64  # a few for each of 16 threads
    FEWEST_BAND_ROWS = 128  # that share the packing of B
    MOST_BAND_ROWS = 512  # a triangle adds so many terms without compensation
    FEWEST_PART_ROWS = 1024
    RUN = 256  # near terms at a time
    FRACTION_BITS = 54  # of a near term, so that those of a run add up within an int64

# A near sum is a multiple of 2^LEAST_EXPONENT, and must stay below 2^MOST_EXPONENT.
LEAST_EXPONENT, MOST_EXPONENT = -FRACTION_BITS, 61
SHAPES = {1: EXPONENTIAL_TERM, 2: GAUSSIAN_TERM, None: LINEAR_TERM}  # by `KernelFunction.power`


@cython.final
cdef class AllTerms(Sink):
    """A task is a band of A against a part of B. No two that run together add to the same total.

    Each part has a layer of totals. In a triangle the parts are the bands, and are taken in
    *rounds*: each band meets the one that is `offset` further on. Its own sums go to the first
    layer, and those of the other band to the second.
    """

    cdef Term term
    cdef const StatisticsFunctions* loops
    cdef const double[:, ::1] weights  # by column and row of B
    cdef const Py_ssize_t[::1] own_rows  # by row of A: the row of B that it leaves out, if any
    cdef Py_ssize_t band_count, offset
    cdef double[:, :, ::1] totals, carries  # by layer, column and row of A
    cdef double[:, ::1] terms  # by thread
    cdef double[:, :, ::1] mirrored  # by thread, column and row of the task's part

    cdef Block region_of(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t band = task % self.band_count, part = task // self.band_count
        if self.is_triangle:
            part = (band + self.offset) % self.band_count
        return Block(
            band * self.band_rows,
            min((band + 1) * self.band_rows, self.source.count_a),
            part * self.part_columns,
            min((part + 1) * self.part_columns, self.source.count_b),
            self.is_triangle and band == part,
        )

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Block region = self.region_of(task)
        cdef Py_ssize_t column, j
        cdef double* sums
        self.workspaces.of[thread].item = task // self.band_count
        self.sweep(&self.workspaces.of[thread], region)
        for column in range(self.weights.shape[0] if self.is_triangle else 0):
            sums = &self.mirrored[thread, column, 0]
            for j in range(region.b_start, region.b_stop):
                self.add(1, column, j, sums[j - region.b_start])
                sums[j - region.b_start] = 0

    cdef inline void add(
        self, Py_ssize_t layer, Py_ssize_t column, Py_ssize_t row, double x
    ) noexcept nogil:
        add_exactly(&self.totals[layer, column, row], &self.carries[layer, column, row], x)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t before = self.own_rows[i] - j
        if 0 <= before < count:
            self.take_run(w, position, i, j, before)
            self.take_run(w, position + before + 1, i, j + before + 1, count - before - 1)
        else:
            self.take_run(w, position, i, j, count)

    cdef void take_run(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count
    ) noexcept nogil:
        cdef double* terms = &self.terms[w.thread, 0]
        cdef Py_ssize_t column
        if not count:
            return
        self.source.finish(self, w, position, i, 0, j, 1, count, w.values)
        if self.source.kernel.itemsize == sizeof(float):
            self.loops.find_narrow_terms(<const float*>w.values, count, self.term, terms)
        else:
            self.loops.find_terms(widen(self.source, w, count, terms), count, self.term, terms)
        for column in range(self.weights.shape[0]):
            self.add(
                w.item, column, i, self.loops.weighted_sum(terms, &self.weights[column, j], count)
            )
            if self.is_triangle:
                self.loops.add_multiple(
                    terms, self.weights[column, i], count,
                    &self.mirrored[w.thread, column, j - w.region.b_start],
                )


def sum_all_terms(
    Source source, kernel, int shift, weights, own_rows, bint is_triangle, int threads, report
):
    """Return sums by row and column, times ``2 ** shift``."""
    cdef AllTerms sink = AllTerms()
    cdef Py_ssize_t count_a = source.count_a, count_b = source.count_b, bands
    sink.attach(source, threads, report)
    sink.term = Term(SHAPES[kernel.power], kernel.rate, shift)
    sink.loops, sink.is_triangle = statistics_loops(target()), is_triangle
    sink.weights, sink.own_rows = np.ascontiguousarray(weights.T), own_rows
    sink.band_rows = round_up(
        clamp(count_a // AMPLE_TASKS, FEWEST_BAND_ROWS, MOST_BAND_ROWS), source.block_rows
    )
    sink.band_count = bands = ceil_div(count_a, sink.band_rows)
    sink.part_columns = sink.band_rows if is_triangle else max(
        ceil_div(count_b, ceil_div(AMPLE_TASKS, bands)), <Py_ssize_t>FEWEST_PART_ROWS
    )
    layers, columns = 2 if is_triangle else ceil_div(count_b, sink.part_columns), weights.shape[1]
    sink.totals, sink.carries = totals, carries = np.zeros((2, layers, columns, count_a))
    sink.terms = aligned_empty((threads, round_up(source.block_columns, CACHE_LINE)), float)
    if is_triangle:
        sink.mirrored = np.zeros((threads, columns, sink.band_rows + CACHE_LINE))
        for sink.offset in range(bands // 2 + 1):
            # Half way round, the second half of the bands would meet the first again.
            sink.execute(bands // 2 if 2 * sink.offset == bands else bands, threads)
    else:
        sink.execute(bands * layers, threads)
    with np.errstate(all="ignore"):
        np.add(totals, carries, out=totals, where=np.isfinite(totals))
        return totals.sum(axis=0).T


@cython.final
cdef class NearTerms(Consumer):
    """Adds the terms within each query's radius in fixed point, so that they may come in any order.

    Each query's terms are shifted so that the one at its radius is about ``2 ** edge_exponent``.
    """

    cdef Term term
    cdef const double[:, ::1] weights  # by candidate and column
    cdef const int[::1] shifts  # by query
    # By query and column: a fraction of 64 bits, and then the integer part.
    cdef uint64_t[:, :, ::1] totals

    def __init__(self, setup, kernel, weights, edge_exponent):
        Consumer.__init__(self, setup)
        self.has_fixed_limits, self.weights = True, weights
        self.term = Term(SHAPES[kernel.power], kernel.rate, 0)
        at_radii = kernel.exponents(np.asarray(self.limits))
        self.shifts = np.floor(edge_exponent - at_radii).astype(np.intc)
        self.totals = np.zeros((len(self.limits), weights.shape[1], 2), np.uint64)

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef int64_t[RUN] kept
        cdef double[RUN] scores
        cdef Py_ssize_t size, start = 0
        cdef double limit = self.limits[query]
        while start < count:
            size = min(count - start, <Py_ssize_t>RUN)
            size = keep_within(rows + start, lower + start, size, limit, kept, scores)
            if lower != upper:
                self.scorer.score(job, thread, query, kept, size, scores)
                size = keep_within(kept, scores, size, limit, kept, scores)
            if size:
                self.add_run(query, kept, scores, size)
            start += RUN
        return False

    cdef void add_run(
        self, Py_ssize_t query, const int64_t* rows, double* scores, Py_ssize_t count
    ) noexcept nogil:
        cdef Term term = Term(self.term.shape, self.term.rate, self.shifts[query])
        cdef Py_ssize_t at, column, columns = self.weights.shape[1]
        cdef const double* weights
        cdef int64_t integer, integers, fractions
        cdef uint64_t low, before
        cdef atomic[uint64_t]* total
        cdef double value
        statistics_loops(target()).find_terms(scores, count, term, scores)
        for column in range(columns):
            integers, fractions, weights = 0, 0, &self.weights[0, column]
            for at in range(count):
                value = scores[at] * weights[rows[at] * columns]
                integer = <int64_t>value
                integers += integer
                fractions += <int64_t>((value - integer) * 2.0**FRACTION_BITS)
            total = <atomic[uint64_t]*>&self.totals[query, column, 0]
            low = <uint64_t>fractions << (64 - FRACTION_BITS)
            before = total[0].fetch_add(low)
            total[1].fetch_add(integers + (fractions >> FRACTION_BITS) + (before + low < before))

    def sums(self):
        """Return sums by query and column, and the powers of two by which they are too large."""
        parts = np.asarray(self.totals).view(np.int64)
        fractions, integers = parts[..., 0], parts[..., 1]  # signed, so small negatives survive
        return integers + (fractions < 0) + fractions * 2.0**-64, np.asarray(self.shifts)[:, None]


cdef inline Py_ssize_t keep_within(
    const int64_t* rows, const double* distances, Py_ssize_t count, double limit,
    int64_t* kept_rows, double* kept_distances,
) noexcept nogil:
    cdef Py_ssize_t at, size = 0
    cdef double distance
    for at in range(count):
        distance = distances[at]
        kept_rows[size], kept_distances[size] = rows[at], distance
        size += distance <= limit
    return size
