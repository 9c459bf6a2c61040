"""Hands a tally the distances within its reach, and leaves out most others by the k-d tree."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libcpp cimport bool as cpp_bool

from mathops._base.runtime cimport CACHE_LINE
from mathops._cluster.cpu.tally cimport Tally
from mathops._pairs.tree.kd_tree cimport Node
from mathops._pairs.ruler cimport ARC, reach
from mathops._pairs.tree.tree_search cimport Searcher, TreeSearch, must_stop
from mathops._pairs.tree.walk cimport next_leaf, start_walk
from mathops._simd.tree_api cimport Span

cdef enum:
    LEAF_SIZE = 64  # testing smaller boxes costs more than scanning what they would leave out
    # Spans are gathered, so that a query's distances come in runs that repay a call.
    BATCH_SPANS = 64
    BATCH_ROWS = BATCH_SPANS * LEAF_SIZE
    BINNING_SCANS = 4  # a distance's root and its bin take as long as scanning so many rows


cdef struct Batch:
    Py_ssize_t count
    Span spans[BATCH_SPANS]
    unsigned lanes[BATCH_SPANS]  # that are open for each


@cython.final
cdef class TreeFeed(TreeSearch):
    """In a triangle the queries are the tree's own points, each against the later positions."""

    cdef Tally tally
    cdef double distance
    cdef bint is_triangle
    cdef Py_ssize_t[:, ::1] packet_starts  # for each thread

    def __init__(self, double distance, *arguments):
        TreeSearch.__init__(self, *arguments)
        self.distance = distance

    def feed(self, queries, Tally tally, bint is_triangle, int threads, report):
        self.tally, self.is_triangle = tally, is_triangle
        self.packet_starts = np.zeros((threads, CACHE_LINE), np.intp)
        self.search(queries, threads, report)

    cdef Py_ssize_t load(self, Searcher* s, Py_ssize_t at, Py_ssize_t stop) noexcept nogil:
        if self.is_triangle:
            self.packet_starts[s.thread, 0] = at
        return TreeSearch.load(self, s, at, stop)

    cdef inline Py_ssize_t first_wanted(self, Searcher* s, Py_ssize_t lane) noexcept nogil:
        return self.packet_starts[s.thread, 0] + lane + 1 if self.is_triangle else 0

    cdef void serve(self, Searcher* s) noexcept nogil:
        cdef Py_ssize_t lane, start, first = self.first_wanted(s, 0)
        cdef Batch batch
        cdef Node leaf
        if not self.reserve(s, BATCH_ROWS):
            return
        for lane in range(s.walk.packet.count):
            s.walk.packet.limits.of[lane] = reach(
                self.ruler, self.distance, self.query_length(s, lane)
            )
        batch.count = 0
        start_walk(&s.walk, self.tree, LEAF_SIZE)
        while next_leaf(&s.walk, self.tree) and not self.stopped.load():
            leaf = self.tree.nodes[s.walk.node]
            start = max(leaf.start, first)
            while start < leaf.stop:  # more than once only for copies
                batch.spans[batch.count] = Span(start, min(start + LEAF_SIZE, leaf.stop))
                batch.lanes[batch.count] = s.walk.lanes
                batch.count += 1
                start += LEAF_SIZE
                if batch.count == BATCH_SPANS:
                    self.scan_batch(s, &batch)
        self.scan_batch(s, &batch)
        s.forks += s.walk.forks
        for lane in range(s.walk.packet.count):
            if s.walk.packet.limits.of[lane] == INFINITY:
                self.score_from(s, lane, self.tree.regular_count)

    cdef void scan_batch(self, Searcher* s, Batch* batch) noexcept nogil:
        cdef Span spans[BATCH_SPANS]
        cdef Py_ssize_t lane, k, first, count, scanned
        for lane in range(s.walk.packet.count):
            first, count, scanned = self.first_wanted(s, lane), 0, 0
            for k in range(batch.count):
                spans[count] = Span(max(batch.spans[k].start, first), batch.spans[k].stop)
                scanned += (batch.lanes[k] >> lane & 1) * (spans[count].stop - spans[count].start)
                count += batch.lanes[k] >> lane & (spans[count].start < spans[count].stop)
            if must_stop(self, s, scanned) or self.stopped.load():
                break
            self.hand_over(s, self.score_spans(s, lane, spans, count))
        batch.count = 0

    cdef Py_ssize_t score_spans(
        self, Searcher* s, Py_ssize_t lane, const Span* spans, Py_ssize_t span_count
    ) noexcept nogil:
        """Fill in the distances that may be within reach, and return their number."""
        cdef Py_ssize_t count = -1
        cdef cpp_bool is_sure
        # Under a finite limit, no pair with an overflowed gap is in reach.
        if self.ruler.has_formula and self.ruler.form != ARC and (
            s.walk.packet.limits.of[lane] < INFINITY
        ):
            count = s.scoring_loops.score_spans(
                &s.space, &self.ruler.formula, &s.walk.packet, lane, spans, span_count,
                self.distance, s.distances.data(),
            )
        if count >= 0:
            s.scanned += BINNING_SCANS * count
            return count
        count = s.walk.loops.scan(
            &s.space, &s.walk.packet, lane, spans, span_count, 0, s.positions.data(), &is_sure
        )
        self.score(s, lane, self.name_rows(s, lane, count))
        return count

    cdef void serve_odd(self, Searcher* s, double least_distance) noexcept nogil:
        if least_distance <= self.distance and self.reserve(s, BATCH_ROWS):
            self.score_from(s, 0, 0)

    cdef void score_from(self, Searcher* s, Py_ssize_t lane, Py_ssize_t start) noexcept nogil:
        """Take every position from `start` on, as the tree knows nothing of odd rows."""
        cdef Py_ssize_t k, count
        start = max(start, self.first_wanted(s, lane))
        while start < self.tree.row_count and not self.stopped.load():
            count = min(self.tree.row_count - start, <Py_ssize_t>BATCH_ROWS)
            for k in range(count):
                s.rows[k] = self.tree.rows[start + k]
            self.score_rows(s, lane, 0, count)
            self.hand_over(s, count)
            start += count

    cdef inline void hand_over(self, Searcher* s, Py_ssize_t count) noexcept nogil:
        if not (self.is_probe or self.stopped.load()):
            self.tally.take(s.thread, 0, 0, s.distances.data(), count)
