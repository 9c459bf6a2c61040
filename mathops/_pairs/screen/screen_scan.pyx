"""Takes queries through the cells, and offers the consumer what the screen cannot rule out."""

import numpy as np

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort, upper_bound

from mathops._base.runtime cimport CACHE_LINE, TASKS_PER_THREAD, Job, ceil_div, clamp, round_up
from mathops._pairs.consumer cimport MIXED, Consumer, is_allowed, label_of_query
from mathops._pairs.meter cimport Meter, charge, meter_of
from mathops._pairs.order_keys cimport key_of
from mathops._pairs.ruler cimport Ruler, highest_distance, lowest_distance, reach_length
from mathops._pairs.screen.screen_cells cimport (
    CENTRE_PADDING, POINTS_AT_ONCE, Cells, place_of_least,
)
from mathops._pairs.screen.screen_points cimport horizon
from mathops._simd.screen_api cimport PANEL_ERROR, Code, Hit, kMostHits, kScreenedQueries

cdef enum:
    MOST_BAND_QUERIES = 256  # each cell is read once for a band; its bounds stay in cache
    FEWEST_BAND_QUERIES = 16
    CELL_BITS = 20  # a cell's number shares a sort key with its distance
    CALLS_PER_POLL = 32  # of the screen, each a microsecond or more

# Covers the roundings of a reach, its square and a root, in float32.
cdef double REACH_ROUNDING = 2.0**-20


cdef struct Band:  # a thread's queries, by their place in the band
    int thread
    Py_ssize_t size
    int64_t queries[MOST_BAND_QUERIES]
    int64_t homes[MOST_BAND_QUERIES]
    float reaches[MOST_BAND_QUERIES]  # no candidate whose point is farther can matter
    int64_t calls


cdef struct Strip:  # those of them that are screened together
    Py_ssize_t size
    Py_ssize_t places[kScreenedQueries]
    Code codes[kScreenedQueries]
    float reaches[kScreenedQueries]  # the band's, plus each code's error


@cython.final
cdef class Scan(Job):
    """A task is a band of queries against every `part_count`-th cell."""

    cdef Cells cells
    cdef Consumer consumer
    cdef Meter meter
    cdef Ruler ruler
    cdef double unit
    cdef const float[:, ::1] coordinates
    cdef const float[::1] errors
    cdef const double[::1] lengths
    cdef const Py_ssize_t[::1] homes
    cdef const int64_t[::1] order
    cdef const int32_t[::1] odd_rows
    cdef int64_t[::1] cell_labels
    cdef Py_ssize_t band_size, part_count, candidate_count
    # By thread:
    cdef float[:, :, ::1] gaps  # a lower bound from each query's point to each cell's
    cdef float[:, ::1] nearness
    cdef int64_t[:, ::1] cell_keys
    cdef int32_t[:, :, ::1] words

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t part = task % self.part_count
        cdef Py_ssize_t at, start = task // self.part_count * self.band_size
        cdef Band band
        band.thread, band.size, band.calls = thread, 0, 0
        for at in range(start, min(start + self.band_size, self.order.shape[0])):
            if self.errors[self.order[at]] < INFINITY:
                band.queries[band.size] = self.order[at]
                band.size += 1
            elif part == 0 and self.errors[self.order[at]] == INFINITY:
                self.serve_odd(thread, self.order[at])
            if part == 0:
                self.units_done.fetch_add(self.candidate_count)
        if band.size:
            self.search(&band, part)

    cdef void search(self, Band* band, Py_ssize_t part) noexcept nogil:
        cdef Py_ssize_t at, cell
        self.bound_cells(band)
        # Its own cell gives a query its first limit, and the near ones soon improve on that.
        for at in range(band.size):
            if (at == 0 or band.homes[at] != band.homes[at - 1]) and (
                band.homes[at] % self.part_count == part
            ):
                self.visit(band, band.homes[at], at, True)
        for at in range(self.cells.count):
            cell = self.cell_keys[band.thread, at] & ((1 << CELL_BITS) - 1)
            if cell % self.part_count == part:
                self.visit(band, cell, 0, False)
        for at in range(band.size if part == 0 and self.odd_rows.shape[0] else 0):
            self.offer_odd_rows(band.thread, band.queries[at])

    cdef void bound_cells(self, Band* band) noexcept nogil:
        """Fill the band's homes, reaches and gaps, and sort the cells by their distance from it."""
        cdef const float* points[POINTS_AT_ONCE]
        cdef Py_ssize_t at, r, size, cell, count = self.cells.count
        cdef int64_t* keys = &self.cell_keys[band.thread, 0]
        self.nearness[band.thread, :] = 0
        for at in range(band.size):
            if at % POINTS_AT_ONCE == 0:
                size = min(band.size - at, <Py_ssize_t>POINTS_AT_ONCE)
                for r in range(size):
                    points[r] = &self.coordinates[band.queries[at + r], 0]
                self.cells.loops.to_centres(
                    points, size, self.cells.depth, &self.cells.centre_columns[0, 0],
                    self.cells.padded_count, &self.gaps[band.thread, at, 0],
                )
            band.homes[at] = self.squares_to_gaps(band.thread, at)
            band.reaches[at] = self.reach_of(band.queries[at])
        for cell in range(count):
            keys[cell] = key_of(self.nearness[band.thread, cell]) >> CELL_BITS << CELL_BITS | cell
        sort(keys, keys + count)

    cdef Py_ssize_t squares_to_gaps(self, int thread, Py_ssize_t at) noexcept nogil:
        """Apply the bound of screen_cells.pyx to a query, and return its nearest centre."""
        cdef float* values = &self.gaps[thread, at, 0]
        cdef float* nearness = &self.nearness[thread, 0]
        cdef Py_ssize_t cell, count = self.cells.count, home = place_of_least(values, count)
        cdef float least = values[home] * (1 + self.cells.rounding)
        cdef float excess, lower = 1 - self.cells.rounding
        for cell in range(count):
            nearness[cell] += values[cell]
        cdef const float* extents = &self.cells.extents[home, 0]
        cdef const float* slopes = &self.cells.slopes[home, 0]
        cdef const float* errors = &self.cells.largest_errors[0]
        for cell in range(count):
            excess = lower * values[cell] - least - extents[cell]
            values[cell] = excess * slopes[cell] - errors[cell]
        return home

    cdef inline float reach_of(self, Py_ssize_t query) noexcept nogil:
        cdef double reach = reach_length(
            self.ruler, self.consumer.limits[query], self.lengths[query]
        ) / self.unit + self.errors[query]
        return <float>(reach * (1 + REACH_ROUNDING)) if reach < FLT_MAX / 2 else INFINITY

    cdef inline bint may_need(self, Band* band, Py_ssize_t at, Py_ssize_t cell) noexcept nogil:
        """Mirrored, a pair falls to the row in the earlier cell."""
        cdef Py_ssize_t query = band.queries[at]
        return not (
            self.gaps[band.thread, at, cell] > band.reaches[at]
            or (self.consumer.is_mirrored and cell < self.homes[query])
            or self.cell_labels[cell] == label_of_query(&self.consumer.allowed, query) != MIXED
            or charge(&self.meter, query, 0, 0, 0)
        )

    cdef void visit(
        self, Band* band, Py_ssize_t cell, Py_ssize_t first, bint is_home
    ) noexcept nogil:
        """Screen a cell for the run of queries from `first` that live there, or for the others."""
        cdef Py_ssize_t at
        cdef Strip strip
        strip.size = 0
        for at in range(first, band.size):
            if is_home and band.homes[at] != cell:
                break
            if not self.may_need(band, at, cell):
                continue
            if is_home or band.homes[at] != cell:
                strip.places[strip.size] = at
                strip.size += 1
            if strip.size == kScreenedQueries:
                self.screen(band, &strip, cell)
                strip.size = 0
        if strip.size:
            self.screen(band, &strip, cell)

    cdef void screen(self, Band* band, Strip* strip, Py_ssize_t cell) noexcept nogil:
        cdef Hit hits[kMostHits]
        cdef Py_ssize_t panel = self.cells.first_panels[cell]
        cdef Py_ssize_t r, n, count, query, stop = self.cells.first_panels[cell + 1]
        for r in range(strip.size):
            query = band.queries[strip.places[r]]
            charge(&self.meter, query, 1, (stop - panel) * self.cells.loops.panel_width, 0)
            strip.codes[r] = self.cells.loops.encode(
                &self.coordinates[query, 0], &self.cells.centre_rows[cell, 0], self.cells.depth,
                &self.words[band.thread, r, 0],
            )
            if self.part_count > 1:  # another thread may have lowered its limit
                band.reaches[strip.places[r]] = self.reach_of(query)
            self.set_reach(band, strip, r)
        while panel < stop and not self.is_interrupted(band):
            count = self.cells.loops.screen(
                strip.codes, strip.reaches, &self.words[band.thread, 0, 0], self.words.shape[2],
                strip.size, &self.cells.panels[0, 0, 0], self.cells.word_count, &panel, stop, hits,
            )
            for n in range(count):
                self.offer(band, strip, cell, hits[n])

    cdef inline bint is_interrupted(self, Band* band) noexcept nogil:
        band.calls += 1
        if band.calls % CALLS_PER_POLL == 0:
            return self.should_stop(band.thread)
        return self.stopped.load()

    cdef inline void set_reach(self, Band* band, Strip* strip, Py_ssize_t r) noexcept nogil:
        strip.reaches[r] = band.reaches[strip.places[r]] + strip.codes[r].error

    cdef inline void offer(self, Band* band, Strip* strip, Py_ssize_t cell, Hit hit) noexcept nogil:
        cdef Py_ssize_t width = self.cells.loops.panel_width, at = strip.places[hit.query]
        cdef Py_ssize_t query = band.queries[at]
        cdef int64_t row = self.cells.rows[hit.position]
        cdef float other_error
        charge(&self.meter, query, 0, 0, 1)
        if not is_allowed(&self.consumer.allowed, query, row):
            return
        if self.consumer.is_mirrored and row <= query and cell == self.homes[query]:
            return
        memcpy(
            &other_error,
            &self.cells.panels[hit.position // width, <int>PANEL_ERROR, hit.position % width],
            sizeof(float),
        )
        cdef double length = sqrt(max(<double>hit.square, 0.0))
        if length > strip.reaches[hit.query] + other_error:  # its reach has shrunk meanwhile
            return
        cdef double error = <double>strip.codes[hit.query].error + self.errors[query] + other_error
        cdef double size = self.lengths[query]
        cdef double lower = lowest_distance(self.ruler, self.unit * (length - error), size)
        cdef double upper = highest_distance(self.ruler, self.unit * (length + error), size)
        if self.part_count > 1:
            self.consumer.hold(query)
        if self.consumer.take(self, band.thread, query, &row, &lower, &upper, 1):
            band.reaches[at] = self.reach_of(query)
            self.set_reach(band, strip, hit.query)
        if self.part_count > 1:
            self.consumer.release(query)

    cdef void offer_odd_rows(self, int thread, Py_ssize_t query) noexcept nogil:
        """They matter only to a query that may reach the horizon, or has too few neighbours."""
        cdef Py_ssize_t k, count = self.odd_rows.shape[0]
        cdef double square = 0
        for k in range(self.cells.depth):
            square += <double>self.coordinates[query, k] * self.coordinates[query, k]
        self.consumer.hold(query)
        self.consumer.refresh(self, thread, query)
        if not sqrt(square) + self.reach_of(query) < horizon() / 2:
            if not charge(&self.meter, query, 0, 0, count):
                self.consumer.offer_tied(self, thread, query, &self.odd_rows[0], 0, count, 0, NAN)
        self.consumer.release(query)

    cdef void serve_odd(self, int thread, Py_ssize_t query) noexcept nogil:
        """Mirrored, an odd query has been met by all but the later odd rows."""
        cdef Py_ssize_t start = 0, stop = self.candidate_count
        cdef const int32_t* rows = NULL
        if self.consumer.is_mirrored:
            rows, stop = &self.odd_rows[0], self.odd_rows.shape[0]
            start = upper_bound(rows, rows + stop, <int32_t>query) - rows
        if not charge(&self.meter, query, 0, 0, stop - start):
            self.consumer.offer_tied(self, thread, query, rows, start, stop, 0, NAN)

    cdef int label_cells(self) except -1:
        cdef Py_ssize_t cell, start, at, width = self.cells.loops.panel_width
        cdef const int64_t* labels = self.consumer.allowed.labels
        self.cell_labels = np.full(self.cells.count, MIXED, np.int64)
        for cell in range(self.cells.count if labels else 0):
            start = self.cells.first_panels[cell] * width
            for at in range(start, self.cells.first_panels[cell + 1] * width):
                self.cell_labels[cell] = labels[self.cells.rows[at]]
                if labels[self.cells.rows[at]] != labels[self.cells.rows[start]]:
                    self.cell_labels[cell] = MIXED
                    break
        return 0


def scan_cells(Cells cells, frame, queries, homes, order, Consumer consumer, meter, report):
    """Offer the consumer every pair that it may need. Neighbours in `order` should be near."""
    cdef Scan job = Scan()
    cdef int threads = consumer.threads
    cdef Py_ssize_t tasks = 1 if threads == 1 else TASKS_PER_THREAD * threads
    job.cells, job.consumer, job.report, job.odd_rows = cells, consumer, report, cells.odd_rows
    job.ruler, job.unit, job.meter = frame.embedding.ruler, frame.unit, meter_of(meter)
    job.coordinates, job.errors, job.lengths = queries
    job.homes, job.order, job.candidate_count = homes, order, consumer.scorer.source.count_b
    job.label_cells()
    job.band_size = clamp(len(order) // tasks, FEWEST_BAND_QUERIES, MOST_BAND_QUERIES)
    if meter is not None:  # its counts must not depend on the threads
        job.band_size = kScreenedQueries
    cdef Py_ssize_t bands = ceil_div(len(order), job.band_size)
    job.part_count = min(ceil_div(threads, bands), cells.count) if meter is None else 1

    job.gaps = np.empty((threads, job.band_size, cells.padded_count), np.float32)
    job.nearness = np.empty((threads, cells.padded_count), np.float32)
    job.cell_keys = np.empty((threads, cells.padded_count), np.int64)
    stride = round_up(2 * cells.word_count + CENTRE_PADDING, CACHE_LINE) + CENTRE_PADDING
    job.words = np.empty((threads, kScreenedQueries, stride), np.int32)
    job.execute(bands * job.part_count, threads)
