"""Takes queries through candidates of falling norm, for the largest inner products.

The candidates are one cell, of points v about a centre c, and a query is a point x about the
origin. A score is `unit` times -x.c - x.v. Here a *length* is -x.v / |x|, and may be negative.

With codes x' and v' that are within e and f of their points, x.v - x'.v' is x.(v - v') plus
(x - x').v'. So a length is off by at most f + e |v'| / |x|. The errors have room for the roundings
of the product, and for the part of the scorer's error that is relative to |x| |v|. What is relative
to |x| |c| is a query's *pad*.

No score is below -|x| |v + c|, by Cauchy and Schwarz. So a query stops at the first block whose
longest row cannot reach its limit.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from mathops._pairs.consumer cimport Consumer
from mathops._pairs.screen.screen_cells cimport MOST_BLOCK_ROWS, Block, Cells
from mathops._pairs.screen.screen_points cimport rounded_up
from mathops._pairs.screen.screen_scan cimport MOST_BAND_QUERIES, Scan, Scanner
from mathops._pairs.screen.screen_visits cimport Bounds, Visit
from mathops._simd.screen_api cimport PRODUCT


@cython.final
cdef class ProductScan(Scan):
    cdef const float[::1] norms  # at least |v + c|, by position
    cdef const float[::1] bases  # x.c
    cdef double pad, floor  # for |x| = 1; and the error of a score that underflows
    cdef const float[::1] zeros

    cdef float reach_of(self, Py_ssize_t query) noexcept nogil:
        cdef double limit = (self.consumer.limits[query] + self.floor) / self.unit
        return rounded_up((limit + self.bases[query]) / self.query_norms[query] + self.pad)

    cdef Bounds bound_score(self, Py_ssize_t query, double lower, double upper) noexcept nogil:
        cdef double norm = self.query_norms[query], base = self.bases[query]
        return Bounds(
            self.unit * (norm * (lower - self.pad) - base) - self.floor,
            self.unit * (norm * (upper + self.pad) - base) + self.floor,
        )

    cdef bint needs_odd_rows(self, Py_ssize_t query) noexcept nogil:
        return True

    cdef void search(self, Scanner* s) noexcept nogil:
        cdef int32_t[MOST_BAND_QUERIES] places
        cdef float[MOST_BAND_QUERIES] errors  # e / |x|
        cdef Py_ssize_t at, count = 1, number = s.part
        cdef Block* block
        cdef Visit visit
        for at in range(s.size):
            self.encode(s, at, 0)
            s.scales[at] /= self.query_norms[s.queries[at]]
            errors[at] = s.errors[at] / self.query_norms[s.queries[at]]
        while count and number < self.cells.block_count:
            block, count = self.cells.block(number), 0
            for at in range(s.size):
                places[count], s.errors[at] = at, errors[at] * block.radius
                count += self.may_reach(s.queries[at], self.norms[block.start])
            self.follow_limits(s)
            visit = self.start_visit(s.thread, &s.band, number)
            visit.rule, visit.panels.terms = PRODUCT, self.terms_of(block)
            self.screen(&visit, places, count, number == s.part)
            number += self.part_count

    cdef inline bint may_reach(self, Py_ssize_t query, double norm) noexcept nogil:
        cdef double lowest = -self.unit * self.query_norms[query] * norm - self.floor
        return lowest <= self.consumer.limits[query]

    cdef inline const float* terms_of(self, Block* block) noexcept nogil:
        """They are zero, but hide the lanes that fill up the last panel."""
        return &self.zeros[MOST_BLOCK_ROWS - block.size]


def scan_products(
    Cells cells, norms, queries, bases, order, margins, Consumer consumer, neighbors, meter, report
):
    """Offer the consumer every pair that it may need. `margins` are the unit, pad and floor."""
    cdef ProductScan job = ProductScan()
    job.norms, job.bases, job.report = norms, bases, report
    job.unit, job.pad, job.floor = margins
    job.zeros = np.repeat(np.float32([0, np.nan]), MOST_BLOCK_ROWS)
    job.lowest_score, job.skips_earlier = -INFINITY, consumer.is_mirrored
    job.prepare(cells, queries, consumer, neighbors)
    job.scan(queries, order, meter)
