"""Takes packets of queries through the tree, and offers a consumer what it cannot rule out."""

cimport cython
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int64_t
from libcpp cimport bool as cpp_bool

from mathops._pairs.consumer cimport Consumer
from mathops._pairs.meter cimport Meter, charge, meter_of
from mathops._pairs.ruler cimport ARC, highest_distance, lowest_distance, lowest_square, reach
from mathops._pairs.tree.kd_tree cimport COPIES, MOST_DEPTH, Node, Tree
from mathops._pairs.tree.tree_search cimport (
    RUN, Searcher, TreeSearch, allowed_lanes, first_in_mask, must_stop,
)
from mathops._pairs.tree.walk cimport descend, is_at_leaf, measure_packet, resume, start_walk
from mathops._simd.tree_api cimport (
    MOST_TREE_COLUMNS, PERIODIC_GAP, SUM_OF_SIZES, SUM_OF_SQUARES, Span,
)

cdef enum:
    LEAF_SIZE = 64  # testing smaller boxes costs more than scanning what they would leave out
    # Under fixed limits leaves are gathered, so that a query's distances come in long runs.
    BATCH_SPANS = 64
    BATCH_ROWS = BATCH_SPANS * LEAF_SIZE


cdef struct Batch:
    Py_ssize_t count
    Span spans[BATCH_SPANS]
    unsigned lanes[BATCH_SPANS]  # that are open for each


cdef struct Range:
    double lower, upper


@cython.final
cdef class TreeScan(TreeSearch):
    """For a mirrored consumer the queries are the tree's own points, each against the later."""

    cdef Consumer consumer
    cdef Meter meter

    def __init__(self, Tree tree, ruler, Consumer consumer, meter):
        TreeSearch.__init__(self, tree, ruler, lambda threads: consumer.scorer, consumer)
        self.consumer, self.meter, self.scorer = consumer, meter_of(meter), consumer.scorer

    def feed(self, queries, report):
        self.search(queries, self.consumer.threads, report)

    cdef inline Py_ssize_t first_wanted(self, Searcher* s, Py_ssize_t lane) noexcept nogil:
        return s.position + lane + 1 if self.consumer.is_mirrored else 0

    cdef inline void follow_limit(self, Searcher* s, Py_ssize_t lane) noexcept nogil:
        cdef double limit = self.consumer.limits[s.queries[lane]]
        s.walk.packet.limits.of[lane] = reach(self.ruler, limit, self.query_length(s, lane))

    cdef void serve(self, Searcher* s) noexcept nogil:
        cdef double[2 * MOST_TREE_COLUMNS] box
        cdef unsigned[MOST_DEPTH + 2] done  # by depth: the lanes that an ancestor has served
        cdef unsigned lanes
        cdef Py_ssize_t lane
        cdef Batch batch
        if not self.reserve(s, BATCH_ROWS):
            return
        for lane in range(s.walk.packet.count):
            self.follow_limit(s, lane)
        measure_packet(&s.walk.packet, self.tree.space.width, box)
        cdef bint tries_whole = self.consumer.allowed.is_everything and (
            self.bound(s, box, box).upper < self.consumer.widest_whole
        )
        batch.count = done[0] = 0
        start_walk(&s.walk, self.tree, LEAF_SIZE)
        while resume(&s.walk) and not self.stopped.load():
            while True:
                lanes = self.unserved(s, s.walk.lanes & ~done[s.walk.depth], box, tries_whole)
                if lanes and is_at_leaf(&s.walk, self.tree):
                    self.add_leaf(s, lanes, box, &batch)
                    break
                done[s.walk.depth + 1] = ~lanes
                if not (lanes and descend(&s.walk, self.tree)):
                    break
        self.scan_batch(s, &batch)
        charge(&self.meter, s.queries[0], s.walk.forks, 0, 0)
        for lane in range(s.walk.packet.count):
            if s.walk.packet.limits.of[lane] == INFINITY:
                self.offer_non_finite(s, lane, 0)

    cdef unsigned unserved(
        self, Searcher* s, unsigned lanes, const double* box, bint tries_whole
    ) noexcept nogil:
        """Drop the lanes that have no use for the walk's node, or that can take it whole."""
        cdef Node node = self.tree.nodes[s.walk.node]
        cdef Py_ssize_t lane, start
        if node.stop <= self.first_wanted(s, 0):
            return 0
        lanes = allowed_lanes(self, s, lanes)
        if not tries_whole:
            return lanes
        cdef Range bounds = self.bound(s, box, &self.tree.boxes[s.walk.node, 0, 0])
        for lane in range(s.walk.packet.count):
            start = max(<Py_ssize_t>node.start, self.first_wanted(s, lane))
            if lanes >> lane & 1 and start < node.stop:
                if not self.consumer.take_whole(
                    s.thread, s.queries[lane], &self.tree.rows[start], node.stop - start,
                    bounds.lower, bounds.upper,
                ):
                    break
            lanes &= ~(1u << lane)
        return lanes

    cdef Range bound(self, Searcher* s, const double* a, const double* b) noexcept nogil:
        """Bound the scores of the packet's queries, in box `a`, and the rows in box `b`."""
        cdef double near, far, half, around, nearest = 0, farthest = 0, length = 0
        cdef Py_ssize_t c, lane
        for c in range(self.tree.space.width):
            near = max(a[2 * c] - b[2 * c + 1], b[2 * c] - a[2 * c + 1], 0.0)
            far = max(a[2 * c + 1] - b[2 * c], b[2 * c + 1] - a[2 * c])
            if self.tree.gap == PERIODIC_GAP:
                half = self.tree.space.half_box[c]
                around = (half - max(-a[2 * c], a[2 * c + 1])) + (
                    half - max(-b[2 * c], b[2 * c + 1])
                )
                near = min(near, around)
            near, far = near * self.tree.space.scale[c], far * self.tree.space.scale[c]
            if self.tree.norm == SUM_OF_SQUARES:
                nearest, farthest = nearest + near * near, farthest + far * far
            elif self.tree.norm == SUM_OF_SIZES:
                nearest, farthest = nearest + near, farthest + far
            else:
                nearest, farthest = max(nearest, near), max(farthest, far)
        if self.tree.norm == SUM_OF_SQUARES:  # which may have overflowed or underflowed
            nearest = sqrt(min(nearest, 2.0**1000)) if nearest > lowest_square() else 0
            farthest = sqrt(max(farthest, lowest_square()))
        for lane in range(s.walk.packet.count if self.ruler.pad_per_length else 0):
            length = max(length, self.query_length(s, lane))
        return Range(
            lowest_distance(self.ruler, nearest, length),
            highest_distance(self.ruler, farthest, length),
        )

    cdef void add_leaf(
        self, Searcher* s, unsigned lanes, const double* box, Batch* batch
    ) noexcept nogil:
        cdef Node leaf = self.tree.nodes[s.walk.node]
        cdef Py_ssize_t lane, query
        cdef Range bounds
        if leaf.children >= 0 or leaf.start == leaf.stop:
            batch.spans[batch.count], batch.lanes[batch.count] = Span(leaf.start, leaf.stop), lanes
            batch.count += 1
            if batch.count == BATCH_SPANS or not self.consumer.has_fixed_limits:
                self.scan_batch(s, batch)
            return
        bounds = self.bound(s, box, &self.tree.boxes[s.walk.node, 0, 0])
        for lane in range(s.walk.packet.count):
            if lanes >> lane & 1:
                query = s.queries[lane]
                if leaf.children == COPIES:
                    s.rows[0] = self.tree.rows[leaf.start]
                    self.score_rows(s, lane, 0, 1)
                    bounds.lower = bounds.upper = s.distances[0]
                self.consumer.offer_tied(
                    self, s.thread, query, &self.tree.rows[0],
                    max(first_in_mask(self, s.walk.node), self.first_wanted(s, lane)), leaf.stop,
                    bounds.lower, bounds.upper,
                )
                self.follow_limit(s, lane)

    cdef void scan_batch(self, Searcher* s, Batch* batch) noexcept nogil:
        cdef Span spans[BATCH_SPANS]
        cdef Py_ssize_t lane, k, first, count, scanned, hits
        for lane in range(s.walk.packet.count):
            first, count, scanned = self.first_wanted(s, lane), 0, 0
            for k in range(batch.count):
                spans[count] = Span(max(batch.spans[k].start, first), batch.spans[k].stop)
                if batch.lanes[k] >> lane & 1 and spans[count].start < spans[count].stop:
                    scanned += spans[count].stop - spans[count].start
                    count += 1
            if must_stop(self, s, scanned) or self.stopped.load():
                break
            hits = self.offer_spans(s, lane, spans, count) if count else 0
            if charge(&self.meter, s.queries[lane], 0, scanned, hits):
                s.walk.packet.limits.of[lane] = -1
        batch.count = 0

    cdef Py_ssize_t offer_spans(
        self, Searcher* s, Py_ssize_t lane, const Span* spans, Py_ssize_t span_count
    ) noexcept nogil:
        """Score and offer the rows that may be within a lane's limit, and count them."""
        cdef Py_ssize_t at, size, start = 0, count = -1, query = s.queries[lane]
        cdef double* distances = s.distances.data()
        cdef int64_t[RUN] rows
        cdef cpp_bool is_sure
        # Under a finite limit, no pair with an overflowed gap is in reach.
        if (
            self.consumer.ignores_rows and self.consumer.allowed.is_everything
            and self.ruler.has_formula and self.ruler.form != ARC
            and s.walk.packet.limits.of[lane] < INFINITY
        ):
            count = s.scoring_loops.score_spans(
                &s.space, &self.ruler.formula, &s.walk.packet, lane, spans, span_count,
                self.consumer.limits[query], distances,
            )
        if count >= 0:
            self.consumer.take(self, s.thread, query, NULL, distances, distances, count)
            return count

        count = s.walk.loops.scan(
            &s.space, &s.walk.packet, lane, spans, span_count, 0, s.positions.data(), &is_sure
        )
        count = self.name_rows(s, lane, count)
        self.score(s, lane, count)
        while start < count and not self.stopped.load():
            size = min(count - start, <Py_ssize_t>RUN)
            for at in range(size):
                rows[at] = s.rows[start + at]
            self.consumer.take(
                self, s.thread, query, rows, distances + start, distances + start, size
            )
            start += size
        if count and not self.consumer.has_fixed_limits:
            self.consumer.refresh(self, s.thread, query)
            self.follow_limit(s, lane)
        return count

    cdef void serve_non_finite(self, Searcher* s, double least_distance) noexcept nogil:
        if self.consumer.is_mirrored:  # the regular rows, which come first, have met it
            self.offer_non_finite(s, 0, least_distance)
        else:
            self.consumer.offer_tied(
                self, s.thread, s.queries[0], NULL, 0, self.tree.candidate_count, least_distance,
                NAN,
            )

    cdef void offer_non_finite(self, Searcher* s, Py_ssize_t lane, double lower) noexcept nogil:
        self.consumer.offer_tied(
            self, s.thread, s.queries[lane], &self.tree.rows[0],
            max(self.tree.regular_count, self.first_wanted(s, lane)), self.tree.row_count,
            lower, NAN,
        )
