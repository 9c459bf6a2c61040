"""What the searches share: cutting the queries into packets, and scoring the rows found."""

from libc.math cimport INFINITY, NAN, isfinite, isnan

from mathops._base.runtime cimport ceil_div, clamp
from mathops._pairs.consumer cimport allowed_of, everything, is_allowed, is_in_mask
from mathops._pairs.tree.kd_tree cimport Node, make_room
from mathops._pairs.ruler cimport ARC
from mathops._pairs.tree.walk cimport load_packet, load_rows, packet_at, walk_loops
from mathops._simd.tree_api cimport TREE_PADDING

# From this many on, queries are put in spatial order and walk in packets. Fewer walk alone.
FEWEST_ORDERED = 256

cdef enum:
    # Queries differ in cost by orders of magnitude, so tasks are many. But each has to allocate.
    TASKS_PER_THREAD = 16
    LARGEST_TASK = 2048
    LARGEST_UNSKIPPED = 64  # rows; skipping a smaller node saves less than testing it costs


cdef class TreeSearch(Job):
    """A subclass serves a packet of regular queries, or one that is not finite.

    ``make_scorer(threads)`` returns a `Scorer`. The filter is that of `consumer`, if there is one,
    or else what `take_filter` is given.
    """

    def __init__(self, Tree tree, Ruler ruler, make_scorer, consumer=None):
        self.tree, self.ruler, self.make_scorer = tree, ruler, make_scorer
        self.allowed = self.allowed_of_all = everything()
        if consumer is not None:
            self.take_filter(consumer.search, consumer.is_mirrored)

    cdef int take_filter(self, search, bint is_mirrored) except -1:
        self.allowed = self.allowed_of_all = allowed_of(search, is_mirrored)
        if self.tree.row_count < self.tree.candidate_count:  # so it has only the rows in the mask
            self.allowed.mask = NULL
            self.allowed.is_everything = search.labels is None and search.own_offset is None
        self.asked = search
        self.summaries.clear()
        # At worst, one query takes about as long without the summaries as they would.
        if (self.allowed.labels or self.allowed.mask) and search.pairs.count_a > 1:
            self.summaries.resize(self.tree.nodes.shape[0])
            if not self.summarise_nodes():
                self.summaries.clear()
        return 0

    cdef bint summarise_nodes(self) noexcept:
        """Note what the filter leaves of each node, and tell whether that lets walks skip any."""
        cdef bint is_useful = False
        cdef const Allowed* allowed = &self.allowed
        cdef Py_ssize_t number, at
        cdef Summary summary
        cdef int64_t row
        cdef Node node
        for number in reversed(range(self.tree.nodes.shape[0])):
            node = self.tree.nodes[number]
            if node.children > 0:
                summary = joined(self.summaries[node.children], self.summaries[node.children + 1])
            else:
                summary = Summary(UNMASKED, node.stop)
                for at in range(node.start, node.stop):
                    row = self.tree.rows[at]
                    if is_in_mask(allowed, row):
                        summary = joined(
                            summary, Summary(allowed.labels[row] if allowed.labels else MIXED, at)
                        )
                        if summary.label == MIXED:
                            break
            self.summaries[number] = summary
            if node.stop - node.start > LARGEST_UNSKIPPED:
                is_useful |= summary.label != MIXED or node.children < 0
        return is_useful

    cdef int search(self, queries, int threads, report) except -1:
        """Serve all queries. They are a `Tree`, or an array of coordinates."""
        if isinstance(queries, Tree):
            self.query_tree, self.query_count = queries, queries.row_count
        elif queries is not self.query_array:  # a new view would add a tenth to one query's time
            self.query_tree, self.query_count, self.query_array = None, len(queries), queries
            self.has_narrow_queries = queries.itemsize == sizeof(float)
            self.packet_size = PACKET_SIZE if len(queries) >= FEWEST_ORDERED else 1
            if self.has_narrow_queries:
                self.narrow_queries = queries
            else:
                self.wide_queries = queries
        self.report, self.units_reported = report, 0
        self.units_done.store(0)
        self.task_size = clamp(self.query_count // (threads * TASKS_PER_THREAD), 1, LARGEST_TASK)
        if self.query_count == 1 and self.ruler.has_formula and self.scorer is None:
            # Making a scorer takes longer than one query, which seldom needs it.
            self.lacks_scorer = False
            self.execute(1, 1)
            if not self.lacks_scorer:
                return 0
        self.scorer = self.make_scorer(threads)
        self.execute(ceil_div(self.query_count, self.task_size), threads)
        self.scorer = None  # it holds what it has read of these queries
        return 0

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Searcher s
        cdef Py_ssize_t at = task * self.task_size, c
        cdef Py_ssize_t stop = min(at + self.task_size, self.query_count), count = stop - at
        cdef double value, least_distance
        s.thread, s.slots, s.unpolled = thread, 0, 0
        s.space, s.row_at = self.tree.space, &self.tree.rows[0]
        s.walk.loops = s.scoring_loops = walk_loops(self.tree, self.tree.norm, self.tree.gap)
        while at < stop and not self.stopped.load():
            s.position = at
            at += self.load(&s, at, stop)
            least_distance = -1
            for c in range(self.tree.space.width):
                value = s.walk.packet.coordinates[c].of[0]
                if not (isfinite(value) or isnan(least_distance)):
                    least_distance = NAN if isnan(value) else self.ruler.least_of_infinite
            if least_distance == -1:
                self.serve(&s)
            else:
                self.serve_non_finite(&s, least_distance)
        self.units_done.fetch_add(count * self.tree.candidate_count)

    cdef void serve(self, Searcher* s) noexcept nogil:
        pass

    cdef void serve_non_finite(self, Searcher* s, double least_distance) noexcept nogil:
        """Serve a query that is not finite. None of its distances is below `least_distance`."""

    cdef Py_ssize_t load(self, Searcher* s, Py_ssize_t at, Py_ssize_t stop) noexcept nogil:
        """Make the next packet, and return its size. A non-finite query is alone in its packet."""
        cdef Py_ssize_t count = 1, lane
        if self.query_tree is not None:
            if at < self.query_tree.regular_count:
                count = min(packet_at(self.query_tree, at), stop - at)
            load_packet(&s.walk.packet, self.query_tree, at, count, INFINITY)
            for lane in range(count):
                s.queries[lane] = self.query_tree.rows[at + lane]
            return count
        count = min(self.packet_size, stop - at)
        if self.has_narrow_queries:
            count = load_rows(&s.walk.packet, self.narrow_queries, at, count)
        else:
            count = load_rows(&s.walk.packet, self.wide_queries, at, count)
        for lane in range(count):
            s.queries[lane] = at + lane
        return count

    cdef bint reserve(self, Searcher* s, Py_ssize_t count) noexcept nogil:
        """Make room for so many rows."""
        count += TREE_PADDING
        if make_room(s.positions, count) and make_room(s.rows, count):
            if make_room(s.distances, count):
                return True
        self.fail_for_memory()
        return False

    cdef Py_ssize_t name_rows(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil:
        """Look up the rows of the positions, keep the allowed, and return how many those are."""
        cdef Py_ssize_t i, kept = 0, query = s.queries[lane]
        cdef Allowed allowed = self.allowed  # a copy, which the stores below cannot change
        cdef int32_t* positions = s.positions.data()
        cdef int32_t* rows = s.rows.data()
        cdef int32_t position, row
        for i in range(count):
            position = positions[i]
            row = s.row_at[position]
            positions[kept], rows[kept] = position, row
            kept += is_allowed(&allowed, query, row)
        return kept

    cdef void score(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil:
        """Fill in the distances of listed rows that are regular."""
        cdef Py_ssize_t i
        if not self.ruler.has_formula:
            self.score_rows(s, lane, 0, count)
            return
        if self.ruler.form == ARC:
            s.scoring_loops.score_arcs(
                &s.space, &s.walk.packet, lane, s.positions.data(), count, s.distances.data()
            )
        elif not s.scoring_loops.score(
            &s.space, &self.ruler.formula, &s.walk.packet, lane, s.positions.data(), count,
            s.distances.data(),
        ):
            for i in range(count):
                if isnan(s.distances[i]):
                    self.score_rows(s, lane, i, 1)

    cdef void score_rows(
        self, Searcher* s, Py_ssize_t lane, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        """Fill in the distances of any listed rows, by their row numbers."""
        cdef int64_t[RUN] rows
        cdef Py_ssize_t i, size, stop = start + count
        if self.scorer is None:
            self.lacks_scorer = True
            self.stop()
            return
        while start < stop:
            size = min(stop - start, <Py_ssize_t>RUN)
            for i in range(size):
                rows[i] = s.rows[start + i]
            self.scorer.score(self, s.thread, s.queries[lane], rows, size, &s.distances[start])
            start += size
            if size == RUN and self.should_stop(s.thread):
                return


cdef inline Summary joined(Summary first, Summary second) noexcept nogil:
    if first.label == UNMASKED:
        return second
    if second.label != UNMASKED and second.label != first.label:
        first.label = MIXED
    return first
