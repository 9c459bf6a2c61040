"""The sink that nominates the near pairs of each block."""

import numpy as np

cimport cython
from cython cimport floating
from libc.float cimport DBL_MAX, FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, fabs, sqrt

from mathops._distance.cpu.engine cimport Source, Workspace
from mathops._distance.cpu.scheduler cimport APART, Sink
from mathops._neighbors.cpu.selector cimport Selector


@cython.final
cdef class BlockSink(Sink):
    """A row's *reach* is the largest distance of the source's that its selector may need."""

    cdef Selector selector
    cdef bint is_exact, rounds_to_float, offers_to_both, is_shuffled
    cdef double relative, of_root, absolute, largest
    cdef const Py_ssize_t[::1] numbers
    cdef float[::1] narrow_reaches
    cdef double[::1] wide_reaches

    cdef inline double reach_for(self, double limit) noexcept nogil:
        """Invert the lower bound of `offer`, and round up."""
        if self.is_exact:
            if self.rounds_to_float and self.source.kernel.itemsize == sizeof(double):
                return limit + fabs(limit) * FLT_EPSILON + FLT_MIN if limit < FLT_MAX else INFINITY
            return limit
        limit = (limit + self.absolute) / (1 - self.relative)
        if self.of_root:
            limit = (sqrt(limit) + self.of_root) * (sqrt(limit) + self.of_root)
        limit *= 1 + 2 * FLT_EPSILON if self.rounds_to_float else 1 + 2.0**-50
        return limit if limit < self.largest else INFINITY

    cdef inline bint offer(
        self, int thread, Py_ssize_t query, Py_ssize_t row, double distance
    ) noexcept nogil:
        cdef double lower, upper, margin
        if self.is_exact or distance != distance:
            lower = upper = <float>distance if self.rounds_to_float else distance
        else:
            distance = min(distance, self.largest)  # either of the two may have overflowed
            margin = self.relative * distance + self.absolute
            if self.of_root:
                margin += self.of_root * sqrt(distance)
            lower = max(distance - margin, 0.0)
            upper = distance + margin if distance + margin < self.largest else INFINITY
        return self.selector.offer(self, thread, query, row, lower, upper)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        if self.source.kernel.itemsize == sizeof(float):
            nominate_row(self, &self.narrow_reaches[0], w, position, i, j, count)
        else:
            nominate_row(self, &self.wide_reaches[0], w, position, i, j, count)


cdef inline void nominate_row(
    BlockSink sink, floating* reaches, Workspace* w, Py_ssize_t position, Py_ssize_t i,
    Py_ssize_t j, Py_ssize_t count,
) noexcept nogil:
    cdef const floating* values = <floating*>w.values
    cdef Py_ssize_t n, at, row, query = i
    cdef bint is_held = False
    w.findings.bound = reaches[i]
    w.findings.column_bounds = reaches + j if sink.offers_to_both else NULL
    sink.source.finish(sink, w, position, i, 0, j, 1, count, w.values)
    if w.findings.selected_count == 0:
        return
    if sink.is_shuffled and sink.is_triangle:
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


def nominate_blocks(Source source, margin, Selector selector, bint is_triangle, numbers, report):
    """Offer the selector every pair that it may need.

    `margin` is None if the source's distances are the scorer's. If the source's rows of B are
    shuffled, `numbers` says which candidate each is. In a triangle, A is B.
    """
    cdef BlockSink sink = BlockSink()
    cdef Py_ssize_t query
    sink.attach(source, selector.threads, report)
    sink.cut(APART, is_triangle, 1)
    for thread in range(sink.threads):
        sink.workspaces.of[thread].findings.selected = sink.workspaces.of[thread].selected
    sink.selector, sink.offers_to_both = selector, is_triangle and not selector.is_mirrored
    sink.rounds_to_float = selector.scorer.rounds_to_float
    sink.largest = FLT_MAX if sink.rounds_to_float else DBL_MAX
    sink.is_exact, sink.is_shuffled = margin is None, numbers is not None
    if not sink.is_exact:
        sink.relative, sink.of_root, sink.absolute = margin
    if sink.is_shuffled:
        sink.numbers = numbers

    sink.wide_reaches = reaches = np.empty(source.count_a)
    for query in range(source.count_a):
        sink.wide_reaches[query] = sink.reach_for(selector.limits[query])
    if source.kernel.itemsize == sizeof(float):
        sink.narrow_reaches = reaches.astype(np.float32)
    sink.execute(sink.task_count, sink.threads)
