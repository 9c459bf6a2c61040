"""Takes queries through the cells, nearest first, and encodes them anew about each centre.

That suits queries that are few for each cell, as in a probe or a search of an index.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort

from mathops._base.runtime cimport CACHE_LINE, TASKS_PER_THREAD, ceil_div, clamp
from mathops._pairs.consumer cimport Consumer
from mathops._pairs.meter cimport charge, meter_of
from mathops._pairs.order_keys cimport key_of
from mathops._pairs.screen.screen_cells cimport CELL_BITS, POINTS_AT_ONCE, Cells
from mathops._pairs.screen.screen_visits cimport Visit
from mathops._simd.screen_api cimport Code, kStripQueries

cdef enum:
    FEWEST_BAND_QUERIES = 16
    BAND_WORDS = 1 << 16  # their codes share the cache with a block


cdef class Scan(Visits):
    """A task is a band of queries against every `part_count`-th block."""

    cdef int scan(self, queries, order, meter) except -1:
        cdef int threads = self.consumer.threads
        cdef Py_ssize_t tasks = 1 if threads == 1 else TASKS_PER_THREAD * threads
        cdef Py_ssize_t size = min(len(order) // tasks, BAND_WORDS // self.cells.query_words)
        self.coordinates, self.order, self.meter = queries.coordinates, order, meter_of(meter)
        self.band_size = min(clamp(size, FEWEST_BAND_QUERIES, MOST_BAND_QUERIES), len(order))
        if meter is not None:  # its counts must not depend on the threads
            self.band_size = kStripQueries
        cdef Py_ssize_t bands = ceil_div(len(order), self.band_size)
        self.part_count = clamp(self.cells.block_count, 1, ceil_div(threads, bands))
        if meter is not None:
            self.part_count = 1
        self.locks = np.zeros((bands, CACHE_LINE // sizeof(int32_t)), np.int32)
        self.gaps = np.empty((threads, self.band_size, self.cells.padded_count), np.float32)
        self.nearness = np.empty((threads, self.cells.padded_count), np.float32)
        self.cell_keys = np.empty((threads, self.cells.padded_count), np.int64)
        self.words = np.empty((threads, self.band_size, self.cells.query_words), np.int32)
        self.execute(bands * self.part_count, threads)
        return self.finish()

    cdef void visit_all(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t at, number = task // self.part_count, start = number * self.band_size
        cdef Scanner s
        s.thread, s.size, s.part = thread, 0, task % self.part_count
        s.band.queries, s.band.words = s.queries, &self.words[thread, 0, 0]
        s.band.scales, s.band.errors, s.band.reaches = s.scales, s.errors, s.reaches
        s.band.terms = s.band.squared_norms = s.squared_norms
        s.band.is_held, s.band.offers, s.band.offer_count = &self.locks[number, 0], s.offers, 0
        for at in range(start, min(start + self.band_size, self.order.shape[0])):
            if self.query_errors[self.order[at]] < INFINITY:
                s.queries[s.size], s.reaches[s.size] = self.order[at], self.reach_of(self.order[at])
                s.size += 1
        if s.size:
            self.search(&s)
        if s.part == 0:
            self.units_done.fetch_add(s.size * self.candidate_count)

    cdef void search(self, Scanner* s) noexcept nogil:
        cdef Py_ssize_t at, cell
        self.bound_cells(s)
        # Its own cell gives a query its first limit, and the near ones soon improve on that.
        for at in range(s.size):
            if at == 0 or s.homes[at] != s.homes[at - 1]:
                self.visit_cell(s, s.homes[at], at, True)
        for at in range(self.cells.count):
            cell = self.cell_keys[s.thread, at] & ((1 << CELL_BITS) - 1)
            self.visit_cell(s, cell, 0, False)

    cdef void bound_cells(self, Scanner* s) noexcept nogil:
        """Fill the band's homes and gaps, and sort the cells by their distance from it."""
        cdef const float* points[POINTS_AT_ONCE]
        cdef Py_ssize_t at, r, size, cell, count = self.cells.count
        cdef int64_t* keys = &self.cell_keys[s.thread, 0]
        self.nearness[s.thread, :] = 0
        for at in range(s.size):
            if at % POINTS_AT_ONCE == 0:
                size = min(s.size - at, <Py_ssize_t>POINTS_AT_ONCE)
                for r in range(size):
                    points[r] = &self.coordinates[s.queries[at + r], 0]
                self.cells.loops.to_centres(
                    points, size, self.cells.depth, &self.cells.centre_columns[0, 0],
                    self.cells.padded_count, &self.gaps[s.thread, at, 0],
                )
            s.homes[at] = self.squares_to_gaps(s, at)
        for cell in range(count):
            keys[cell] = key_of(self.nearness[s.thread, cell]) >> CELL_BITS << CELL_BITS | cell
        sort(keys, keys + count)

    cdef Py_ssize_t squares_to_gaps(self, Scanner* s, Py_ssize_t at) noexcept nogil:
        """Apply the bound of screen_cells.pyx to a query, and return its nearest centre."""
        cdef float* values = &self.gaps[s.thread, at, 0]
        cdef float* nearness = &self.nearness[s.thread, 0]
        cdef Py_ssize_t cell, count = self.cells.count
        cdef Py_ssize_t home = self.cells.loops.place_of_least(values, count)
        cdef float least = values[home] * (1 + self.cells.rounding)
        cdef float excess, lower = 1 - self.cells.rounding, error = self.query_errors[s.queries[at]]
        for cell in range(count):
            nearness[cell] += values[cell]
        cdef const float* extents = &self.cells.extents[home, 0]
        cdef const float* slopes = &self.cells.slopes[home, 0]
        cdef const float* errors = &self.cells.largest_errors[0]
        for cell in range(count):
            excess = lower * values[cell] - least - extents[cell]
            values[cell] = excess * slopes[cell] - (errors[cell] + error)
        return home

    cdef void visit_cell(
        self, Scanner* s, Py_ssize_t cell, Py_ssize_t first, bint is_home
    ) noexcept nogil:
        """Screen a cell for the run of queries from `first` that live there, or for the others."""
        cdef int32_t[MOST_BAND_QUERIES] needy, places
        cdef Py_ssize_t at, count = 0, stop = self.cells.first_blocks[cell + 1]
        cdef Py_ssize_t number = self.cells.first_blocks[cell]
        cdef Visit visit
        number += (s.part + self.part_count - number % self.part_count) % self.part_count
        for at in range(first, s.size if number < stop else 0):
            if is_home and s.homes[at] != cell:
                break
            needy[count] = at
            count += (self.gaps[s.thread, at, cell] <= s.reaches[at]) & (
                is_home | (s.homes[at] != cell)
            )
        for at in range(count):
            self.encode(s, needy[at], cell)
        while count and number < stop:
            self.follow_limits(s)
            for at in range(count):
                places[at] = needy[at]
            visit = self.start_visit(s.thread, &s.band, number)
            self.screen(&visit, places, count, is_home)
            number, is_home = number + self.part_count, False

    cdef void follow_limits(self, Scanner* s) noexcept nogil:
        """Another part may have lowered them."""
        cdef Py_ssize_t at
        for at in range(s.size if self.part_count > 1 else 0):
            s.reaches[at] = self.reach_of(s.queries[at])

    cdef void encode(self, Scanner* s, Py_ssize_t at, Py_ssize_t cell) noexcept nogil:
        cdef Py_ssize_t query = s.queries[at]
        cdef Code code = self.cells.loops.encode(
            &self.coordinates[query, 0], &self.cells.centre_rows[cell, 0], self.cells.depth,
            &self.words[s.thread, at, 0],
        )
        s.scales[at], s.squared_norms[at] = code.scale, code.squared_norm
        s.errors[at] = code.error + self.query_errors[query]
        charge(&self.meter, query, 1, 0, 0)


def scan_cells(Cells cells, frame, queries, order, Consumer consumer, neighbors, meter, report):
    """Offer the consumer every pair that it may need. Neighbours in `order` should be near."""
    cdef Scan job = Scan()
    job.ruler, job.unit, job.report = frame.embedding.ruler, frame.unit, report
    job.prepare(cells, queries, consumer, neighbors)
    job.scan(queries, order, meter)
