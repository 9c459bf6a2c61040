"""Joins the cells of the queries with those of the candidates. Each point is encoded only once.

Let two codes stand for the points x = a + u and y = b + v, about the centres a and b. With
t = b - a,

    |x - y|^2 = (|u|^2 - 2 u.t + |t|^2 / 2) + (|v|^2 + 2 v.t + |t|^2 / 2) - 2 u.v.

Each bracket is a *term*, which takes one float product for a row and a cell. The rest is a product
of the codes, and in a set against itself it serves both rows. The rounding of a term, and its share
in that of the sum, is less than g (|u|^2 + |t|^2), with g = (depth + 32) 2^-23. Each term is
lowered by that, so a square is never too high, and is too low by at most twice the two amounts.

A row's *lean* is how far it may lie from its centre towards the other: u.t / |t|, plus its code's
error. Two rows are at least |t| less their two leans apart, so the pair matters only if their leans
and the larger reach add up to |t|. Before any of this, the cells' extents may rule out the blocks.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport nth_element, sort

from mathops._base.runtime cimport CACHE_LINE, round_up
from mathops._pairs.consumer cimport MIXED, Consumer
from mathops._pairs.order_keys cimport key_of
from mathops._pairs.screen.screen_cells cimport CELL_BITS, MOST_BLOCK_ROWS, Block, Cells
from mathops._pairs.screen.screen_visits cimport AMPLE_OFFERS, Band, Offer, Visit, Visits
from mathops._pairs.screen.stairs cimport Leaning, find_stairs, gather, list_rows, sort_listed
from mathops._simd.screen_api cimport BOTH_WAYS, Panels, kMostHits

from mathops._base.memory import aligned_empty

cdef enum:
    ROUND_GROWTH = 4  # a round goes this many times as far through a cell's neighbours as the last
    GATHERED_PAIRS = 48  # that cost as much as to sort and copy a row
    FEW_ONE_IN = 4  # rows that need the other block, up to which they go there one way


cdef struct Side:  # one of two blocks that face each other
    Py_ssize_t number, size
    Band band
    Leaning rows
    Offer offers[AMPLE_OFFERS + kMostHits]


cdef struct Meeting:
    int thread
    float shift, distance  # |t|^2; and |t| less the leans' rounding, or -inf if it bounds nothing
    Side guest, host


@cython.final
cdef class Join(Visits):
    """A task is a block of queries in a round. The first round gives them their first limits.

    If the two sets are one, each pair of blocks falls to one of them.
    """

    cdef Cells queries
    cdef bint is_symmetric, is_first
    cdef float rounding  # g
    cdef float[::1] reaches  # by the queries' position
    cdef float[::1] block_reaches  # at least the largest of a block's
    cdef int32_t[:, ::1] locks
    cdef float[::1] no_needs
    # By thread:
    cdef int64_t[:, ::1] cell_keys
    cdef float[:, :, ::1] directions, terms, leans, needs, gathered_facts
    cdef int32_t[:, :, ::1] listed
    cdef int32_t[:, ::1] gathered_words, stairs

    cdef void visit_all(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t number = task % self.queries.block_count, start = 0, stop = ROUND_GROWTH
        cdef Block* block = self.queries.block(number)
        cdef Py_ssize_t at, rank, other, count = self.cells.count
        cdef Py_ssize_t first = self.first_partner(number)
        cdef float gap, reach = -INFINITY
        if self.is_first:
            for at in range(block.start, block.start + block.size):
                self.reaches[at] = self.reach_of(self.queries.rows[at])
            if first >= 0:
                self.meet(thread, number, first)
        else:
            for _ in range(task // self.queries.block_count):
                start, stop = stop, stop * ROUND_GROWTH
            stop = min(stop, count)
            self.sort_cells(thread, block.cell, start, stop)
            for rank in range(start, stop):
                at = self.cell_keys[thread, rank] & ((1 << CELL_BITS) - 1)
                gap = self.gap_between(block.cell, at)
                for other in range(self.cells.first_blocks[at], self.cells.first_blocks[at + 1]):
                    if other != first and self.must_meet(number, other, gap):
                        self.meet(thread, number, other)
                if self.should_stop(thread):
                    return
            self.units_done.fetch_add(block.size * (
                self.candidate_count * stop // count - self.candidate_count * start // count
            ))
        for at in range(block.start, block.start + block.size):
            reach = max(reach, self.reaches[at])
        self.block_reaches[number] = reach

    cdef Py_ssize_t first_partner(self, Py_ssize_t number) noexcept nogil:
        """Return a block of the candidates in the same cell, or -1."""
        cdef Py_ssize_t cell = self.queries.block(number).cell
        cdef Py_ssize_t count = self.cells.first_blocks[cell + 1] - self.cells.first_blocks[cell]
        if not count:
            return -1
        return self.cells.first_blocks[cell] + (number - self.queries.first_blocks[cell]) % count

    cdef void sort_cells(
        self, int thread, Py_ssize_t own, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """Bring the cells of these ranks, by their distance from `own`, into place."""
        cdef int64_t* keys = &self.cell_keys[thread, 0]
        cdef Py_ssize_t cell
        cdef float slope
        for cell in range(self.cells.count):
            slope = self.cells.slopes[own, cell]
            keys[cell] = key_of(1 / slope if slope else 0) >> CELL_BITS << CELL_BITS | cell
        nth_element(keys, keys + stop - 1, keys + self.cells.count)
        nth_element(keys, keys + start, keys + stop)
        sort(keys + start, keys + stop)

    cdef inline float gap_between(self, Py_ssize_t own, Py_ssize_t other) noexcept nogil:
        """Apply the bound of screen_cells.pyx to all the queries of a cell."""
        cdef float excess = -self.queries.extents[other, own] - self.cells.extents[own, other]
        cdef float errors = self.queries.largest_errors[own] + self.cells.largest_errors[other]
        return excess * self.cells.slopes[own, other] - errors

    cdef inline bint must_meet(self, Py_ssize_t number, Py_ssize_t other, float gap) noexcept nogil:
        if not self.is_symmetric:
            return gap <= self.block_reaches[number]
        if self.consumer.allowed.labels:
            if self.block_labels[number] == self.block_labels[other] != MIXED:
                return False
        return (number < other) == (number + other) % 2 and (
            gap <= max(self.block_reaches[number], self.block_reaches[other])
        )

    cdef void meet(self, int thread, Py_ssize_t number, Py_ssize_t other) noexcept nogil:
        cdef Meeting m
        cdef Side* guest = &m.guest
        cdef Side* host = &m.host
        self.face(&m, thread, number, other)
        list_rows(&guest.rows, guest.size, host.rows.lean, -INFINITY, m.distance)
        if not self.is_symmetric or number == other:
            self.visit(&m, guest, host, False, self.repays_stairs(&m, guest, host, False))
            return
        list_rows(&host.rows, host.size, guest.rows.lean, -INFINITY, m.distance)
        cdef Py_ssize_t there = guest.rows.count * host.size, back = host.rows.count * guest.size
        if back < there:
            guest, host = host, guest
        if self.consumer.is_mirrored:  # a pair that matters is within both of its rows' reach
            self.visit(&m, guest, host, False, self.repays_stairs(&m, guest, host, False))
        elif there + back <= guest.size * host.size // FEW_ONE_IN:
            self.visit(&m, guest, host, False, False)
            self.visit(&m, host, guest, False, False)
        else:
            list_rows(&guest.rows, guest.size, host.rows.lean, host.rows.need, m.distance)
            self.visit(&m, guest, host, True, self.repays_stairs(&m, guest, host, True))

    cdef bint repays_stairs(
        self, Meeting* m, Side* guest, Side* host, bint is_mutual
    ) noexcept nogil:
        """List and sort the hosts, and tell if a copy of them in that order saves enough pairs."""
        if guest.rows.count < 2 * GATHERED_PAIRS or m.distance == -INFINITY:
            return False
        if not is_mutual:
            host.rows.need, host.rows.needs = -INFINITY, &self.no_needs[0]
        list_rows(&host.rows, host.size, guest.rows.lean, guest.rows.need, m.distance)
        sort_listed(&host.rows)
        cdef Py_ssize_t width = self.cells.loops.panel_width, pairs = width * find_stairs(
            &guest.rows, &host.rows, m.distance, width, &self.stairs[m.thread, 0]
        )
        if pairs + GATHERED_PAIRS * host.rows.count >= guest.rows.count * host.size:
            return False
        sort_listed(&guest.rows)
        return True

    cdef void face(
        self, Meeting* m, int thread, Py_ssize_t number, Py_ssize_t other
    ) noexcept nogil:
        """Find the terms and the leans of two blocks."""
        cdef Block* guest = self.queries.block(number)
        cdef Block* host = self.cells.block(other)
        cdef float* there = &self.directions[thread, 0, 0]
        cdef float* back = &self.directions[thread, 1, 0]
        cdef const float* start = &self.cells.centre_rows[guest.cell, 0]
        cdef const float* end = &self.cells.centre_rows[host.cell, 0]
        cdef double shift = 0
        cdef Py_ssize_t k
        for k in range(self.cells.depth):
            there[k], back[k] = end[k] - start[k], start[k] - end[k]
            shift += <double>there[k] * there[k]
        m.thread, m.shift, m.distance = thread, shift, -INFINITY
        if shift > 2.0**-80:  # or else underflow could make up a gap
            m.distance = sqrt(shift) - self.rounding * (sqrt(shift) + guest.radius + host.radius)
        self.project(m, &m.guest, 0, self.queries, number)
        self.project(m, &m.host, 1, self.cells, other)

    cdef void project(
        self, Meeting* m, Side* side, int slot, Cells cells, Py_ssize_t number
    ) noexcept nogil:
        cdef Block* block = cells.block(number)
        cdef Panels panels = cells.panels_of(block)
        cdef float* terms = &self.terms[m.thread, slot, 0]
        cdef float* leans = &self.leans[m.thread, slot, 0]
        cdef float* needs = &self.needs[m.thread, slot, 0]
        cdef Py_ssize_t at, start = block.start, count = panels.count * cells.loops.panel_width
        cdef float lower = 1 - self.rounding, half = m.shift * (0.5 - self.rounding)
        cdef float inverse = 1 / sqrt(m.shift) if m.distance > -INFINITY else 0
        if m.shift:
            cells.loops.project(&panels, &self.directions[m.thread, slot, 0], leans)
        else:
            self.leans[m.thread, slot, :count] = 0
        for at in range(count):
            terms[at] = (lower * panels.terms[at] + half) - 2 * leans[at]
            leans[at] = leans[at] * inverse + panels.errors[at]
        side.number, side.size, side.band.terms = number, block.size, terms
        side.rows = Leaning(
            leans, needs, cells.loops.largest(leans, count), -INFINITY,
            &self.listed[m.thread, slot, 0], 0,
        )
        if cells is self.queries:
            for at in range(block.size):
                needs[at] = leans[at] + self.reaches[start + at]
            side.rows.need = cells.loops.largest(needs, block.size)
            side.band = Band(
                &cells.rows[start], &cells.words[start, 0], panels.scales, panels.terms, terms,
                panels.errors, &self.reaches[start], &self.locks[number, 0], 0, &side.offers[0],
            )

    cdef void visit(
        self, Meeting* m, Side* guest, Side* host, bint is_mutual, bint has_stairs
    ) noexcept nogil:
        cdef Visit visit = self.start_visit(m.thread, &guest.band, host.number)
        visit.panels.terms, visit.shift, visit.slack = host.band.terms, m.shift, 2 * self.rounding
        visit.is_triangle = self.consumer.is_mirrored and guest.number == host.number
        if is_mutual:
            visit.rule, visit.hosts, visit.panels.reaches = BOTH_WAYS, &host.band, host.band.reaches
        if has_stairs:
            visit.places, visit.stairs = host.rows.listed, &self.stairs[m.thread, 0]
            gather(
                &visit.panels, &host.rows, self.cells.loops.panel_width,
                &self.gathered_words[m.thread, 0], &self.gathered_facts[m.thread, 0, 0],
            )
        self.screen(&visit, guest.rows.listed, guest.rows.count, self.is_first)


def join_cells(
    Cells query_cells, Cells cells, frame, queries, Consumer consumer, neighbors, report
):
    """Offer the consumer every pair that it may need. The cells have the same centres.

    If they are one object, each row's filter as a query and as a candidate must be the same.
    Return about how many pairs of codes it has multiplied.
    """
    cdef Join job = Join()
    cdef int threads = consumer.threads
    cdef Py_ssize_t rounds = 1, reached = ROUND_GROWTH, blocks = query_cells.block_count
    job.ruler, job.unit, job.report = frame.embedding.ruler, frame.unit, report
    job.prepare(cells, queries, consumer, neighbors)
    job.queries, job.is_symmetric = query_cells, query_cells is cells
    job.rounding = (cells.depth + 32) * 2.0**-23
    job.reaches = np.zeros(query_cells.rows.shape[0], np.float32)
    job.block_reaches = np.empty(blocks, np.float32)
    job.locks = np.zeros((blocks, CACHE_LINE // sizeof(int32_t)), np.int32)
    job.cell_keys = np.empty((threads, cells.padded_count), np.int64)
    job.directions = np.zeros((threads, 2, round_up(cells.depth, CACHE_LINE)), np.float32)
    job.terms, job.leans, job.needs = np.empty((3, threads, 2, MOST_BLOCK_ROWS), np.float32)
    job.listed = np.empty((threads, 2, MOST_BLOCK_ROWS), np.int32)
    job.no_needs = np.full(MOST_BLOCK_ROWS, -np.inf, np.float32)
    job.stairs = np.empty((threads, MOST_BLOCK_ROWS), np.int32)
    job.gathered_facts = aligned_empty((threads, 5, MOST_BLOCK_ROWS), np.float32)
    job.gathered_words = aligned_empty((threads, cells.most_block_words()), np.int32)
    job.is_first = True
    job.execute(blocks, threads)
    job.is_first = False
    while reached < cells.count:
        rounds, reached = rounds + 1, reached * ROUND_GROWTH
    job.execute(rounds * blocks, threads)
    job.finish()
    return int(np.asarray(job.counts)[:, 1].sum()) * cells.loops.panel_width
