"""Joins the cells of the queries with those of the candidates. Each point is encoded only once.

Let two codes stand for the points x = a + u and y = b + v, about the centres a and b. With
t = b - a,

    |x - y|^2 = (|u|^2 - 2 u.t + |t|^2 / 2) + (|v|^2 + 2 v.t + |t|^2 / 2) - 2 u.v.

Each bracket is a *term*, which takes one float product for a row and a cell. The rest is a product
of the codes, and in a set against itself it serves both rows. The rounding of a term, and its share
in that of the sum, is less than g (|u|^2 + |t|^2), with g = (depth + 32) 2^-23. Each term is
lowered by that, so a square is never too high, and is too low by at most twice the two amounts.

A row's *lean* is how far it may lie from its centre towards the other: u.t / |t|, plus its code's
error. Two rows are at least |t| less their two leans apart. So a row needs a block only if that
holds for the block's largest lean. Before any of this, the cells' extents may rule out the pair.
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
from mathops._simd.screen_api cimport BOTH_WAYS, Panels, kMostHits

cdef enum:
    ROUND_GROWTH = 4  # a round goes this many times as far through a cell's neighbours as the last


cdef struct Side:  # one of two blocks that face each other
    Py_ssize_t number, size
    Band band
    float lean  # the largest of its rows'
    float* leans
    Py_ssize_t listed_count
    int32_t* listed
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
    # By thread:
    cdef int64_t[:, ::1] cell_keys
    cdef float[:, :, ::1] directions, terms, leans
    cdef int32_t[:, :, ::1] listed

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
        self.list_needy(&m, guest, host.lean, -INFINITY)
        if not self.is_symmetric or number == other:
            self.visit(&m, guest, host, False)
            return
        self.list_needy(&m, host, guest.lean, -INFINITY)
        cdef Py_ssize_t there = guest.listed_count * host.size
        cdef Py_ssize_t back = host.listed_count * guest.size
        if back < there:
            guest, host = host, guest
        if self.consumer.is_mirrored:  # a pair that matters is within both of its rows' reach
            self.visit(&m, guest, host, False)
        elif there + back <= guest.size * host.size * 3 // 4:
            self.visit(&m, guest, host, False)
            self.visit(&m, host, guest, False)
        else:
            self.list_needy(&m, guest, host.lean, self.farthest_need(host))
            self.visit(&m, guest, host, True)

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
        side.number, side.size, side.leans = number, block.size, leans
        side.lean = cells.loops.largest(leans, count)
        side.listed = &self.listed[m.thread, slot, 0]
        side.band.terms = terms
        if cells is self.queries:
            side.band = Band(
                &cells.rows[start], &cells.words[start, 0], panels.scales, panels.terms, terms,
                panels.errors, &self.reaches[start], &self.locks[number, 0], 0, &side.offers[0],
            )

    cdef inline float farthest_need(self, Side* side) noexcept nogil:
        """Tell how far from their centre, towards the other, its rows may need a candidate."""
        cdef float[MOST_BLOCK_ROWS] needs
        cdef Py_ssize_t at
        for at in range(side.size):
            needs[at] = side.leans[at] + side.band.reaches[at]
        return self.cells.loops.largest(needs, side.size)

    cdef void list_needy(self, Meeting* m, Side* side, float lean, float need) noexcept nogil:
        """List the rows that may need one that leans so far, or lie within the other's need."""
        cdef Py_ssize_t at, count = 0
        cdef const float* reaches = side.band.reaches
        cdef float distance = m.distance
        for at in range(side.size):
            side.listed[count] = at
            count += distance - side.leans[at] <= max(lean + reaches[at], need)
        side.listed_count = count

    cdef void visit(self, Meeting* m, Side* guest, Side* host, bint is_mutual) noexcept nogil:
        cdef Visit visit = self.start_visit(m.thread, &guest.band, host.number)
        visit.panels.terms, visit.shift, visit.slack = host.band.terms, m.shift, 2 * self.rounding
        visit.is_triangle = self.consumer.is_mirrored and guest.number == host.number
        if is_mutual:
            visit.rule, visit.hosts, visit.panels.reaches = BOTH_WAYS, &host.band, host.band.reaches
        self.screen(&visit, guest.listed, guest.listed_count, self.is_first)


def join_cells(
    Cells query_cells, Cells cells, frame, queries, Consumer consumer, neighbors, report
):
    """Offer the consumer every pair that it may need. The cells have the same centres.

    If they are one object, each row's filter as a query and as a candidate must be the same.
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
    job.terms, job.leans = np.empty((2, threads, 2, MOST_BLOCK_ROWS), np.float32)
    job.listed = np.empty((threads, 2, MOST_BLOCK_ROWS), np.int32)
    job.is_first = True
    job.execute(blocks, threads)
    job.is_first = False
    while reached < cells.count:
        rounds, reached = rounds + 1, reached * ROUND_GROWTH
    job.execute(rounds * blocks, threads)
    job.finish()
