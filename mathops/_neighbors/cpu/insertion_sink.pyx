"""The sink that keeps each query's nearest in order in the result, as the candidates go by."""

import numpy as np

cimport cython
from cython cimport floating
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t

from mathops._base.runtime cimport TASKS_PER_THREAD, ceil_div, round_up
from mathops._distance.cpu.engine cimport Block, Source, Workspace
from mathops._distance.cpu.scheduler cimport Sink
from mathops._neighbors.cpu.entries cimport Entries, entries_of
from mathops._pairs.consumer cimport Allowed, allowed_of, is_allowed
from mathops._pairs.order_keys cimport insert_in_order


cdef enum:
    VECTOR_QUERIES = 16  # the lanes of the widest vector


@cython.final
cdef class InsertionSink(Sink):
    """The rows of A are the candidates, so that vectors run along the queries, however few those.

    A task takes its queries through all the candidates in order, so a later one loses a tie. A
    query's *reach* is the largest distance that can still enter its result.
    """

    cdef Py_ssize_t task_queries, k
    cdef Allowed allowed
    cdef Entries result
    cdef unsigned char[::1] reaches  # in the distances' type
    cdef int32_t[::1] sizes  # of each query's result so far

    cdef Block region_of(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_queries
        cdef Py_ssize_t stop = min(start + self.task_queries, self.source.count_b)
        return Block(0, self.source.count_a, start, stop, False)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count
    ) noexcept nogil:
        if self.source.kernel.itemsize == sizeof(float):
            insert_row(self, <float*>&self.reaches[0], w, position, i, j, count)
        else:
            insert_row(self, <double*>&self.reaches[0], w, position, i, j, count)


cdef inline void insert_row(
    InsertionSink sink, floating* reaches, Workspace* w, Py_ssize_t position, Py_ssize_t row,
    Py_ssize_t first, Py_ssize_t count,
) noexcept nogil:
    cdef floating* distances = <floating*>sink.result.distances
    cdef Py_ssize_t* indices = <Py_ssize_t*>sink.result.indices
    cdef const floating* values = <floating*>w.values
    cdef Py_ssize_t n, query, start, k = sink.k
    cdef floating value
    if row == 0:
        for query in range(first, first + count):
            for n in range(query * sink.result.row_step, query * sink.result.row_step + k):
                distances[n], indices[n] = NAN, sink.source.count_a
    w.findings.selected, w.findings.bound = w.selected, -INFINITY
    w.findings.column_bounds = reaches + first
    sink.source.finish(sink, w, position, row, 0, first, 1, count, w.values)
    for n in range(w.findings.selected_count):
        query = first + w.selected[n]
        value, start = values[query - first], query * sink.result.row_step
        if not (value <= reaches[query] and is_allowed(&sink.allowed, query, row)):
            continue
        sink.sizes[query] = min(k, sink.sizes[query] + insert_in_order(
            distances + start, indices + start, sink.sizes[query], k, value, row, row
        ))
        if sink.sizes[query] == k:
            reaches[query] = reach_below(distances[start + k - 1])


cdef inline floating reach_below(floating distance) noexcept nogil:
    """Step down to the next value, if that is normal, so that ties are not even selected."""
    cdef floating step = (FLT_EPSILON if floating is float else DBL_EPSILON) / 2
    return distance * (1 - step) if distance > 0 else distance


def insert_nearest(Source source, search, distances, indices, int threads):
    """Fill the results, from a source that gives the scorer's distances in the results' type.

    That type holds the radii exactly. Places that stay empty get NaN and the number of candidates.
    """
    cdef InsertionSink sink = InsertionSink()
    if source.dtype != distances.dtype:
        raise TypeError(f"a source of {source.dtype} cannot fill distances of {distances.dtype}")
    sink.attach(source, threads, search.report)
    sink.result, sink.k = entries_of(distances, indices), indices.shape[1]
    sink.allowed, sink.sizes = allowed_of(search, False), np.zeros(len(distances), np.int32)
    radii = INFINITY if search.radii is None else search.radii
    sink.reaches = np.full(len(distances), radii, distances.dtype).view(np.uint8)
    cdef Py_ssize_t queries = max(
        sink.pairs_per_task(<double>source.count_a * source.count_b) // source.count_a,
        min(source.block_columns, source.count_b // (TASKS_PER_THREAD * threads)),
    )
    sink.task_queries = round_up(queries + (queries == 0), VECTOR_QUERIES)
    sink.execute(ceil_div(source.count_b, sink.task_queries), threads)
