"""The sink that nominates the near pairs of each block."""

import numpy as np

cimport cython
from cython cimport floating
from libc.float cimport FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, fabs

from mathops._distance.cpu.engine cimport Source, Workspace
from mathops._distance.cpu.scheduler cimport APART, Sink
from mathops._pairs.brute.margins cimport (
    Bounds, bounds_of, farthest_within, highest_score, lowest_score,
)
from mathops._pairs.consumer cimport Selector


cdef enum:
    FIRST_PIECE = 32  # candidates: two vectors, and enough to give the usual k a limit


@cython.final
cdef class BlockSink(Sink):
    """A row's *reach* is the largest distance of the source's that its selector may need."""

    cdef Selector selector
    cdef bint is_exact, rounds_to_float, offers_to_both, is_shuffled
    cdef Py_ssize_t split  # where B starts, if A and B are two parts of the selector's one set
    cdef Bounds bounds
    cdef const Py_ssize_t[::1] numbers
    cdef float[::1] narrow_reaches
    cdef double[::1] wide_reaches

    cdef inline double reach_for(self, double limit) noexcept nogil:
        if not self.is_exact:
            return farthest_within(&self.bounds, limit)
        if self.rounds_to_float and self.source.kernel.itemsize == sizeof(double):
            return limit + fabs(limit) * FLT_EPSILON + FLT_MIN if limit < FLT_MAX else INFINITY
        return limit

    cdef inline bint offer(
        self, int thread, Py_ssize_t query, Py_ssize_t row, double distance
    ) noexcept nogil:
        cdef double lower, upper
        if self.is_exact or distance != distance:
            lower = upper = <float>distance if self.rounds_to_float else distance
        else:
            lower = lowest_score(&self.bounds, distance)
            upper = highest_score(&self.bounds, distance)
        return self.selector.offer(self, thread, query, row, lower, upper)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        if self.source.kernel.itemsize == sizeof(float):
            nominate_in_pieces(self, &self.narrow_reaches[0], w, position, i, j, count)
        else:
            nominate_in_pieces(self, &self.wide_reaches[0], w, position, i, j, count)


cdef inline void nominate_in_pieces(
    BlockSink sink, floating* reaches, Workspace* w, Py_ssize_t position, Py_ssize_t i,
    Py_ssize_t j, Py_ssize_t count,
) noexcept nogil:
    """A query with no limit yet would select its whole block, so it takes that in pieces."""
    cdef Py_ssize_t done = 0, size = FIRST_PIECE if reaches[i] == INFINITY else count
    while done < count:
        size = min(size, count - done)
        nominate_row(sink, reaches, w, position + done, i, j + done, size)
        done += size
        size = 2 * done


cdef inline void nominate_row(
    BlockSink sink, floating* reaches, Workspace* w, Py_ssize_t position, Py_ssize_t i,
    Py_ssize_t j, Py_ssize_t count,
) noexcept nogil:
    cdef const floating* values = <floating*>w.values
    cdef Py_ssize_t n, at, row, query = i
    cdef bint is_held = False
    w.findings.bound = reaches[i]
    w.findings.column_bounds = reaches + sink.split + j if sink.offers_to_both else NULL
    sink.source.finish(sink, w, position, i, 0, j, 1, count, w.values)
    if w.findings.selected_count == 0:
        return
    j += sink.split
    for n in range(w.findings.selected_count if sink.offers_to_both else 0):
        at = j + w.selected[n]
        sink.selector.expect(sink.numbers[at] if sink.is_shuffled else at)
    if sink.is_shuffled and (sink.is_triangle or sink.split):
        query = sink.numbers[i]

    for n in range(w.findings.selected_count):
        at = w.selected[n]
        if values[at] > reaches[i]:
            continue
        if not is_held:
            sink.selector.hold(query)
            is_held = True
        row = sink.numbers[j + at] if sink.is_shuffled else j + at
        if sink.offer(w.thread, query, row, values[at]):
            reaches[i] = <floating>sink.reach_for(sink.selector.limits[query])
    if is_held:
        sink.selector.release(query)

    for n in range(w.findings.selected_count if sink.offers_to_both else 0):
        at = w.selected[n]
        if values[at] > reaches[j + at]:
            continue
        row = sink.numbers[j + at] if sink.is_shuffled else j + at
        sink.selector.hold(row)
        if sink.offer(w.thread, row, query, values[at]):
            reaches[j + at] = <floating>sink.reach_for(sink.selector.limits[row])
        sink.selector.release(row)


def nominate_blocks(
    Source source, margin, Selector selector, bint is_triangle, numbers, report,
    bint is_across=False,
):
    """Offer the selector every pair that it may need.

    `margin` is None if the source's distances are the scorer's. If the source's rows of B are
    shuffled, `numbers` says which candidate each is. In a triangle, A is B. With `is_across`,
    the selector's one set is A and then B, and each pair is offered to both its rows.
    """
    cdef BlockSink sink = BlockSink()
    cdef Py_ssize_t query
    sink.attach(source, selector.threads, report)
    sink.cut(APART, is_triangle, 1)
    for thread in range(sink.threads):
        sink.workspaces.of[thread].findings.selected = sink.workspaces.of[thread].selected
    sink.selector, sink.split = selector, source.count_a if is_across else 0
    sink.offers_to_both = is_across or (is_triangle and not selector.is_mirrored)
    sink.rounds_to_float = selector.scorer.rounds_to_float
    sink.is_exact, sink.is_shuffled = margin is None, numbers is not None
    if not sink.is_exact:
        sink.bounds = bounds_of(margin, sink.rounds_to_float)
    if sink.is_shuffled:
        sink.numbers = numbers

    sink.wide_reaches = reaches = np.empty(len(selector.limits))
    for query in range(len(reaches)):
        sink.wide_reaches[query] = sink.reach_for(selector.limits[query])
    if source.kernel.itemsize == sizeof(float):
        sink.narrow_reaches = reaches.astype(np.float32)
    sink.execute(sink.task_count, sink.threads)
