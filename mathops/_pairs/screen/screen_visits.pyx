"""What all of the screen's searches do: a band of queries visits a block of candidates.

The vector loop lists the *hits*, the pairs that it cannot rule out. Each becomes an *offer* to its
query, with bounds on the length between the two points, and the offers reach the consumer in
batches. A subclass says which bands visit which blocks.
"""

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport INT32_MAX
from libcpp.algorithm cimport lower_bound

from mathops._base.runtime cimport CACHE_LINE, ceil_div, round_up, target
from mathops._pairs.consumer cimport MIXED, is_allowed, label_of_query
from mathops._pairs.meter cimport charge
from mathops._pairs.order_keys cimport distance_of, key_at_rank, key_of
from mathops._pairs.ruler cimport highest_distance, lowest_distance, reach_length
from mathops._pairs.screen.screen_cells cimport MOST_BLOCK_ROWS
from mathops._pairs.screen.screen_points cimport horizon, rounded_up
from mathops._pairs.spin_lock cimport lock, unlock
from mathops._simd.screen_api cimport BOTH_WAYS, ONE_WAY, PRODUCT, kStripQueries
from mathops._simd.select_api cimport select_loops

cdef enum:
    CALLS_PER_POLL = 32  # of the vector loop, each a microsecond or more
    CLASSES_PER_NEIGHBOR = 3  # the k-th of their minima is then about the (1.2 k)-th of all
    ODD_QUERIES_PER_TASK = 16

cdef const int32_t[::1] ALL_PLACES = np.arange(MOST_BLOCK_ROWS, dtype=np.int32)


cdef class Visits(Job):
    """A subclass defines `visit_all`, and runs its tasks between `prepare` and `finish`."""

    cdef int prepare(self, Cells cells, queries, Consumer consumer, Py_ssize_t neighbors) except -1:
        self.cells, self.consumer, self.neighbors = cells, consumer, neighbors
        self.odd_rows, self.candidate_count = cells.odd_rows, consumer.scorer.source.count_b
        self.query_errors, self.query_norms = queries.errors, queries.norms
        self.lengths = queries.lengths
        self.rests = np.empty((consumer.threads, kStripQueries + 1, MOST_BLOCK_ROWS), np.float32)
        self.places = np.empty((consumer.threads, MOST_BLOCK_ROWS), np.int32)
        self.counts = np.zeros((consumer.threads, CACHE_LINE), np.int64)
        return self.label_blocks() if consumer.allowed.labels else 0

    cdef int label_blocks(self) except -1:
        cdef const int64_t* labels = self.consumer.allowed.labels
        cdef Py_ssize_t number, position
        cdef int64_t label
        cdef Block* block
        self.block_labels = np.empty(self.cells.block_count, np.int64)
        self.labels = np.zeros(self.cells.rows.shape[0], np.int32)
        for number in range(self.cells.block_count):
            block = self.cells.block(number)
            self.block_labels[number] = labels[self.cells.rows[block.start]]
            for position in range(block.start, block.start + block.size):
                label = labels[self.cells.rows[position]]
                self.labels[position] = label if label <= INT32_MAX else MIXED
                if label != self.block_labels[number]:
                    self.block_labels[number] = MIXED
        return 0

    cdef int finish(self) except -1:
        """Offer the pairs with an odd row, which is in no cell."""
        cdef Py_ssize_t query, count = 0
        cdef float error
        self.odd_queries = np.empty(self.query_errors.shape[0], np.int32)
        for query in range(self.query_errors.shape[0]):
            error, self.odd_queries[count] = self.query_errors[query], query
            count += error == INFINITY or (error < INFINITY and self.odd_rows.shape[0] > 0)
            if not error < INFINITY:
                self.units_done.fetch_add(self.candidate_count)
        self.serves_odd, self.odd_queries = True, self.odd_queries[:count]
        return self.execute(ceil_div(count, ODD_QUERIES_PER_TASK), self.consumer.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t at, start = task * ODD_QUERIES_PER_TASK
        if not self.serves_odd:
            self.visit_all(task, thread)
            return
        for at in range(start, min(start + ODD_QUERIES_PER_TASK, self.odd_queries.shape[0])):
            self.serve_odd(thread, self.odd_queries[at])

    cdef void visit_all(self, Py_ssize_t task, int thread) noexcept nogil:
        pass

    # These three relate lengths to scores.

    cdef float reach_of(self, Py_ssize_t query) noexcept nogil:
        cdef double size = self.lengths[query] if self.ruler.pad_per_length else 0
        return rounded_up(reach_length(self.ruler, self.consumer.limits[query], size) / self.unit)

    cdef Bounds bound_score(self, Py_ssize_t query, double lower, double upper) noexcept nogil:
        cdef double size = self.lengths[query] if self.ruler.pad_per_length else 0
        return Bounds(
            lowest_distance(self.ruler, self.unit * lower, size),
            highest_distance(self.ruler, self.unit * upper, size),
        )

    cdef bint needs_odd_rows(self, Py_ssize_t query) noexcept nogil:
        """They matter only to a query that may reach the horizon, or has too few neighbours."""
        return not self.query_norms[query] + self.reach_of(query) < horizon() / 2

    cdef Visit start_visit(self, int thread, Band* band, Py_ssize_t number) noexcept nogil:
        """Describe a visit of queries that are encoded about the block's own centre."""
        cdef Block* block = self.cells.block(number)
        cdef Panels panels = self.cells.panels_of(block)
        cdef int64_t label = MIXED
        if self.consumer.allowed.labels:
            panels.labels, label = &self.labels[block.start], self.block_labels[number]
        return Visit(
            thread, ONE_WAY, band, NULL, False, block, label, panels, &ALL_PLACES[0], NULL, 0, 0
        )

    cdef void screen(
        self, Visit* visit, int32_t* places, Py_ssize_t count, bint is_first
    ) noexcept nogil:
        """Offer the listed queries what they need of the block. The list is overwritten."""
        cdef Band* band = visit.band
        cdef Strip strip
        cdef Py_ssize_t at, r, place, kept = 0, start = 0
        cdef int64_t label
        if visit.rule != BOTH_WAYS:
            for at in range(count):
                places[kept] = places[at]
                kept += not self.is_served(visit, places[at])
            count = kept if kept and self.hide_masked(visit) else 0
        is_first &= 0 < CLASSES_PER_NEIGHBOR * self.neighbors < visit.block.size // 2
        while start < count and not self.stopped.load():
            strip.size = min(count - start, <Py_ssize_t>kStripQueries)
            if visit.stairs:
                visit.panels.count = 0
            for r in range(strip.size):
                place = places[start + r]
                if visit.stairs:
                    visit.panels.count = max(visit.panels.count, visit.stairs[place])
                strip.words[r] = band.words + place * self.cells.query_words
                strip.scales[r], strip.terms[r] = band.scales[place], band.terms[place]
                strip.errors[r] = band.errors[place]
                if visit.panels.labels:
                    label = label_of_query(&self.consumer.allowed, band.queries[place])
                    strip.labels[r] = label if label <= INT32_MAX else MIXED - 1
                charge(&self.meter, band.queries[place], 0, visit.block.size, 0)
            self.counts[visit.thread, 1] += strip.size * visit.panels.count
            if is_first:
                self.offer_best_first(visit, &strip, places + start)
            else:
                self.screen_strip(visit, &strip, places + start)
            start += strip.size
        self.deliver(visit.thread, band)
        if visit.rule == BOTH_WAYS:
            self.deliver(visit.thread, visit.hosts)

    cdef bint hide_masked(self, Visit* visit) noexcept nogil:
        """Tell whether any candidate is left."""
        cdef const int32_t* rows = &self.cells.rows[visit.block.start]
        cdef float* terms = &self.rests[visit.thread, <int>kStripQueries, 0]
        cdef float[2] addends = [NAN, 0]
        cdef Py_ssize_t at, is_left, left = 0
        if not self.consumer.allowed.mask:
            return True
        for at in range(visit.panels.count * self.cells.loops.panel_width):
            is_left = self.consumer.allowed.mask[rows[visit.places[at]]]
            terms[at] = visit.panels.terms[at] + addends[is_left]
            left += is_left
        visit.panels.terms = terms
        return left > 0

    cdef bint is_served(self, Visit* visit, Py_ssize_t place) noexcept nogil:
        """Tell whether a query may have none of the block's rows, or has now taken them whole."""
        cdef Band* band = visit.band
        cdef Py_ssize_t query = band.queries[place], first = place + 1 if visit.is_triangle else 0
        if visit.label != MIXED and visit.label == label_of_query(&self.consumer.allowed, query):
            return True
        if first == visit.block.size or charge(&self.meter, query, 0, 0, 0):
            return True
        if not (self.consumer.widest_whole > 0 and self.consumer.allowed.is_everything):
            return False
        if visit.rule == PRODUCT:
            return False
        cdef double square = <double>band.terms[place] + visit.shift / 2  # to the block's centre
        cdef double slack = visit.slack * (band.squared_norms[place] + 2 * visit.shift)
        cdef double spread = band.errors[place] + visit.block.radius
        cdef Bounds score = self.bound_score(
            query, sqrt(max(square, 0.0)) - spread, sqrt(max(square + slack, 0.0)) + spread
        )
        if not score.upper - score.lower <= self.consumer.widest_whole:
            return False
        lock(band.is_held)
        cdef bint is_taken = self.consumer.take_whole(
            visit.thread, query, &self.cells.rows[visit.block.start + first],
            visit.block.size - first, score.lower, score.upper,
        )
        unlock(band.is_held)
        return is_taken

    cdef void screen_strip(self, Visit* visit, Strip* strip, const int32_t* places) noexcept nogil:
        cdef Hit hits[kMostHits]
        cdef Py_ssize_t r, count
        cdef Py_ssize_t panel = places[0] // self.cells.loops.panel_width * visit.is_triangle
        while panel < visit.panels.count and not self.is_interrupted(visit.thread):
            for r in range(strip.size):
                strip.reaches[r] = visit.band.reaches[places[r]]
            count = self.cells.loops.screen(visit.rule, strip, &visit.panels, &panel, hits)
            self.collect(visit, places, hits, count)

    cdef void offer_best_first(
        self, Visit* visit, Strip* strip, const int32_t* places
    ) noexcept nogil:
        """Give each query the few nearest, and so a limit, before it gets the others.

        In the block's order it would take some k ln(n / k) rows on the way to that limit.
        """
        cdef Band* band = visit.band
        cdef Py_ssize_t r, count = visit.panels.count * self.cells.loops.panel_width
        cdef float reach, room, best
        cdef float* rests = &self.rests[visit.thread, 0, 0]
        if self.is_interrupted(visit.thread):
            return
        self.cells.loops.all_rests(strip, &visit.panels, rests, MOST_BLOCK_ROWS)
        for r in range(strip.size):
            best = self.rest_at_rank(rests, count)
            self.collect_between(visit, places + r, rests, -INFINITY, best)
            self.deliver(visit.thread, band, places[r])
            reach = band.reaches[places[r]] + strip.errors[r] + visit.block.error
            room = 2 * reach if visit.rule == PRODUCT else reach * reach - strip.terms[r]
            self.collect_between(visit, places + r, rests, best, room)
            rests += MOST_BLOCK_ROWS

    cdef float rest_at_rank(self, const float* rests, Py_ssize_t count) noexcept nogil:
        """Return a rest that somewhat more than a query's neighbours and itself are at or below."""
        cdef float[MOST_BLOCK_ROWS] minima
        cdef int64_t[MOST_BLOCK_ROWS] keys
        cdef Py_ssize_t at, start = 0, classes = round_up(CLASSES_PER_NEIGHBOR * self.neighbors, 16)
        for at in range(classes):
            minima[at] = FLT_MAX
        while start < count:
            for at in range(min(classes, count - start)):
                minima[at] = rests[start + at] if rests[start + at] < minima[at] else minima[at]
            start += classes
        for at in range(classes):
            keys[at] = key_of(minima[at])
        if classes <= select_loops(target()).most_keys:
            return distance_of(select_loops(target()).key_at_rank(keys, classes, self.neighbors))
        return distance_of(key_at_rank(keys, classes, self.neighbors))

    cdef void collect_between(
        self, Visit* visit, const int32_t* place, const float* rests, float low, float high
    ) noexcept nogil:
        cdef Hit hits[kMostHits]
        cdef int32_t* listed = &self.places[visit.thread, 0]
        cdef Py_ssize_t at, size, start = 0, count = self.cells.loops.list_between(
            rests, visit.panels.count * self.cells.loops.panel_width, low, high, listed
        )
        while start < count:
            size = min(count - start, <Py_ssize_t>kMostHits)
            for at in range(size):
                hits[at] = Hit(0, listed[start + at], rests[listed[start + at]])
            self.collect(visit, place, hits, size)
            start += size

    cdef void collect(
        self, Visit* visit, const int32_t* places, const Hit* hits, Py_ssize_t count
    ) noexcept nogil:
        """Turn hits into offers. No branch depends on which of its two rows a pair is near."""
        cdef Band* band = visit.band
        cdef Band* hosts = visit.hosts
        cdef const int32_t* rows = &self.cells.rows[visit.block.start]
        cdef const float* squared_norms = &self.cells.squared_norms[visit.block.start]
        cdef Py_ssize_t n, own, other
        cdef Py_ssize_t waiting = band.offer_count
        cdef Py_ssize_t waiting_hosts = hosts.offer_count if hosts else 0
        cdef double square, slack, error, lower, upper
        for n in range(count):
            own, other = places[hits[n].query], visit.places[hits[n].place]
            error = <double>band.errors[own] + visit.panels.errors[hits[n].place]
            if visit.rule == PRODUCT:
                lower, upper = hits[n].rest / 2 - error, hits[n].rest / 2 + error
            else:
                square = max(<double>hits[n].rest + band.terms[own], 0.0)
                slack = visit.slack * (
                    band.squared_norms[own] + squared_norms[other] + 2 * visit.shift
                )
                lower, upper = sqrt(square) - error, sqrt(square + slack) + error
            band.offers[band.offer_count] = Offer(own, rows[other], lower, upper)
            band.offer_count += (lower <= band.reaches[own]) & (
                (other > own) | (not visit.is_triangle)
            )
            if hosts:
                hosts.offers[hosts.offer_count] = Offer(other, band.queries[own], lower, upper)
                hosts.offer_count += lower <= hosts.reaches[other]
            charge(&self.meter, band.queries[own], 0, 0, 1)
        self.announce(visit.thread, band, waiting)
        if hosts:
            self.announce(visit.thread, hosts, waiting_hosts)

    cdef void announce(self, int thread, Band* band, Py_ssize_t start) noexcept nogil:
        """Let the consumer fetch the state for the offers from `start` on, while they wait."""
        cdef Py_ssize_t n
        for n in range(start, start if self.consumer.has_fixed_limits else band.offer_count):
            self.consumer.expect(band.queries[band.offers[n].place])
        if band.offer_count >= AMPLE_OFFERS:
            self.deliver(thread, band)

    cdef void deliver(self, int thread, Band* band, Py_ssize_t refreshed=-1) noexcept nogil:
        """Hand over a band's offers. The query at the place `refreshed` then gets its limit."""
        cdef Py_ssize_t n, query
        cdef int64_t row
        cdef Offer* offer
        cdef Bounds score
        if not band.offer_count:
            return
        lock(band.is_held)
        for n in range(band.offer_count):
            offer = &band.offers[n]
            query, row = band.queries[offer.place], offer.row
            if offer.lower > band.reaches[offer.place]:  # which has shrunk meanwhile
                continue
            if is_allowed(&self.consumer.allowed, query, row) and (
                row > query or not self.skips_earlier
            ):
                score = self.bound_score(query, offer.lower, offer.upper)
                if self.consumer.take(self, thread, query, &row, &score.lower, &score.upper, 1):
                    band.reaches[offer.place] = self.reach_of(query)
        if refreshed >= 0:
            self.consumer.refresh(self, thread, band.queries[refreshed])
            band.reaches[refreshed] = self.reach_of(band.queries[refreshed])
        unlock(band.is_held)
        band.offer_count = 0

    cdef bint is_interrupted(self, int thread) noexcept nogil:
        self.counts[thread, 0] += 1
        if self.counts[thread, 0] % CALLS_PER_POLL == 0:
            return self.should_stop(thread)
        return self.stopped.load()

    cdef void serve_odd(self, int thread, Py_ssize_t query) noexcept nogil:
        """Mirrored, a pair with an odd row falls to its earlier row."""
        cdef int32_t first = query + 1 if self.consumer.is_mirrored else 0
        cdef Py_ssize_t start = first, stop = self.candidate_count
        cdef const int32_t* rows = NULL
        if self.query_errors[query] < INFINITY:
            self.consumer.refresh(self, thread, query)
            if not self.needs_odd_rows(query):
                return
            rows, stop = &self.odd_rows[0], self.odd_rows.shape[0]
            start = lower_bound(rows, rows + stop, first) - rows
        if not charge(&self.meter, query, 0, 0, stop - start):
            self.consumer.offer_tied(self, thread, query, rows, start, stop, self.lowest_score, NAN)
