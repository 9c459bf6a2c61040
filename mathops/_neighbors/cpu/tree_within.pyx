"""The rows within a radius of each query.

One pass counts them, and a second writes them into the final arrays, so that no copy of the
result is ever held. In both, a packet's walk lists leaves, and each query then scans its own.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset
from libcpp cimport bool as cpp_bool
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport prefetch
from mathops._neighbors.cpu.entries cimport Entries, entries_of, prefetch_entries, put
from mathops._pairs.consumer cimport is_allowed, is_in_mask
from mathops._pairs.tree.kd_tree cimport Node, make_room
from mathops._pairs.ruler cimport lowest_square, reach, reach_length, sure_reach
from mathops._pairs.tree.tree_search cimport (
    Searcher, TreeSearch, keep_within, must_stop, next_allowed_leaf,
)
from mathops._pairs.tree.walk cimport measure_packet, start_walk, walk_loops
from mathops._simd.keys_api cimport bit_length
from mathops._simd.tree_api cimport (
    LARGEST_SIZE, MOST_TREE_COLUMNS, PACKET_SIZE, PERIODIC_GAP, PLAIN_GAP, SCALED_GAP, TREE_PADDING,
    Packet, RoughGap, Space, Span, count_bits,
)

cdef enum:
    LEAF_SIZE = 96  # a packet shares the scan of a leaf, so large ones save more than they cost
    LONGEST_RANKED = 160  # longer rows are sorted faster by digits than by comparing all pairs
    # A copy of the points near a packet pays if its leaves are open for more lanes than this on
    # average, and while its values stay in the cache.
    FEWEST_SHARING_LANES = 3
    MOST_COPIED = 1 << 16
    DIGIT_BITS = 8
    DIGIT_COUNT = 1 << DIGIT_BITS


@cython.final
cdef class Within(TreeSearch):
    cdef const double[:] radii
    cdef int64_t[::1] indptr  # while counting, entry i + 1 is the count of query i
    cdef bint is_counting
    cdef bint skips_only_own  # the queries are the candidates, and no other row need be tested
    cdef RoughGap inner_gap  # for packets that are far from the faces of a periodic box
    cdef int64_t most_entries
    cdef atomic[int64_t] entries
    cdef atomic[int] is_inconsistent
    cdef Entries result

    def __init__(self, tree, ruler, make_scorer):
        TreeSearch.__init__(self, tree, ruler, make_scorer)
        self.inner_gap = PLAIN_GAP if (tree.scale == 1).all() else SCALED_GAP

    @property
    def entry_count(self):
        """The neighbours that `count` found."""
        return self.entries.load()

    def count(self, search, queries, int64_t most_entries, int threads):
        """Return the result's ``indptr``. It stops, and means nothing, beyond `most_entries`."""
        cdef Py_ssize_t query
        if search is not self.asked:
            self.take_filter(search, False)
            self.radii = search.radii
            self.skips_only_own = (
                search.is_symmetric and search.labels is None and self.allowed.mask == NULL
            )
        self.is_counting = True
        self.entries.store(0)
        indptr = np.zeros(self.radii.shape[0] + 1, np.int64)
        self.indptr, self.most_entries = indptr, most_entries
        self.search(queries, threads, None)
        for query in range(self.radii.shape[0]):
            self.indptr[query + 1] += self.indptr[query]
        return indptr

    def fill(self, queries, data, indices, int threads, report):
        self.is_counting, self.result = False, entries_of(data, indices)
        self.search(queries, threads, report)
        if self.is_inconsistent.load():
            raise RuntimeError("the input changed during the search; do not write to it meanwhile")

    cdef void serve(self, Searcher* s) noexcept nogil:
        cdef Packet* packet = &s.walk.packet
        cdef double[2 * MOST_TREE_COLUMNS] box
        cdef double limit = self.set_limits(s, True)
        cdef Py_ssize_t lane, count, found = 0
        for lane in range(packet.count):
            prefetch(&self.indptr[s.queries[lane] + 1])
        measure_packet(packet, self.tree.space.width, box)
        start_walk(&s.walk, self.tree, min(PACKET_SIZE * (packet.count + 1), LEAF_SIZE))
        cdef RoughGap gap = self.tree.gap
        if gap == PERIODIC_GAP and self.is_far_from_faces(box, limit):
            gap = self.inner_gap
        s.walk.loops = s.scoring_loops = walk_loops(self.tree, self.tree.norm, gap)
        if self.ruler.sums_squares and limit <= lowest_square():
            s.walk.loops = walk_loops(self.tree, LARGEST_SIZE, gap)  # which does not underflow
            limit = self.set_limits(s, False)
        cdef Py_ssize_t span_count = self.list_leaves(s, box, limit)
        for lane in range(packet.count):
            if self.stopped.load():
                return
            if not self.is_counting:
                self.prefetch_row(s.queries[lane])
            count = self.find(s, lane, span_count)
            self.record(s, lane, count)
            found += count
        self.add_entries(found)

    cdef double set_limits(self, Searcher* s, bint are_sums) noexcept nogil:
        """Set each lane's limit, as a rough sum or as a length, and return the largest."""
        cdef double radius, length, limit, largest = 0
        cdef Py_ssize_t lane
        for lane in range(s.walk.packet.count):
            radius, length = self.radii[s.queries[lane]], self.query_length(s, lane)
            if are_sums:
                limit = reach(self.ruler, radius, length)
            else:
                limit = reach_length(self.ruler, radius, length)
            s.walk.packet.limits.of[lane], largest = limit, max(largest, limit)
        return largest

    cdef bint is_far_from_faces(self, const double* box, double limit) noexcept nogil:
        """Tell whether no way round the periodic box is within a rough limit of a packet."""
        cdef double length = 1.001 * (sqrt(limit) if self.ruler.sums_squares else limit)
        cdef const Space* space = &self.tree.space
        cdef Py_ssize_t c
        for c in range(space.width):
            if not (space.half_box[c] - max(-box[2 * c], box[2 * c + 1])) * space.scale[c] > length:
                return False
        return True

    cdef Py_ssize_t list_leaves(self, Searcher* s, const double* box, double limit) noexcept nogil:
        """List the spans that the packet reaches, and make room for all their rows."""
        cdef Py_ssize_t count = 0, rows = 0, openings = 0
        cdef Node leaf
        while next_allowed_leaf(self, s):
            if not (make_room(s.spans, count + 1) and make_room(s.span_lanes, count + 1)):
                self.fail_for_memory()
                return 0
            leaf = self.tree.nodes[s.walk.node]
            s.spans[count], s.span_lanes[count] = Span(leaf.start, leaf.stop), s.walk.lanes
            count += 1
            rows += leaf.stop - leaf.start
            openings += count_bits(s.walk.lanes)
            if must_stop(self, s, 1):
                return 0
        s.space, s.row_at = self.tree.space, &self.tree.rows[0]
        if not (make_room(s.own_spans, count + 1) and self.reserve(s, rows)):
            self.fail_for_memory()
        elif openings > FEWEST_SHARING_LANES * count and rows * s.space.width <= MOST_COPIED:
            self.copy_near_points(s, box, limit, count)
            return 1
        return count

    cdef void copy_near_points(
        self, Searcher* s, const double* box, double limit, Py_ssize_t span_count
    ) noexcept nogil:
        """Replace the spans by one, over a copy of the points that are near the packet's box."""
        cdef Py_ssize_t i, count = s.walk.loops.scan_box(
            &s.space, box, limit, s.spans.data(), span_count, s.positions.data()
        )
        cdef Py_ssize_t groups = count // PACKET_SIZE + 1
        if not (make_room(s.near_points, groups * s.space.width) and make_room(s.near_rows, count)):
            self.fail_for_memory()
            return
        s.walk.loops.copy_points(
            &s.space, s.positions.data(), count, s.near_points.data(), groups * PACKET_SIZE
        )
        for i in range(count):
            s.near_rows[i] = self.tree.rows[s.positions[i]]
        s.space.points, s.space.stride = s.near_points.data(), groups * PACKET_SIZE
        s.row_at = s.near_rows.data()
        s.spans[0], s.span_lanes[0] = Span(0, count), (1 << PACKET_SIZE) - 1

    cdef void prefetch_row(self, Py_ssize_t query) noexcept nogil:
        cdef int64_t start = self.indptr[query]
        cdef int64_t count = min(self.indptr[query + 1] - start, <int64_t>LONGEST_RANKED)
        prefetch_entries(&self.result, start, count)

    cdef Py_ssize_t find(self, Searcher* s, Py_ssize_t lane, Py_ssize_t span_count) noexcept nogil:
        """Count a lane's neighbours. Unless only counting, leave their rows and distances."""
        cdef double radius = self.radii[s.queries[lane]]
        cdef Span* spans = s.own_spans.data()
        cdef Py_ssize_t i, count = 0, scanned = 0
        cdef cpp_bool is_sure
        cdef bint is_open
        for i in range(span_count):
            is_open = s.span_lanes[i] >> lane & 1
            spans[count] = s.spans[i]
            scanned += is_open * (s.spans[i].stop - s.spans[i].start)
            count += is_open
        cdef double sure = sure_reach(self.ruler, radius, self.query_length(s, lane))
        count = s.walk.loops.scan(
            &s.space, &s.walk.packet, lane, spans, count, sure, s.positions.data(), &is_sure
        )
        if must_stop(self, s, scanned):
            return 0
        if self.is_counting and is_sure and (self.skips_only_own or self.allowed.is_everything):
            # Its own point is at a gap of 0, if it is in the tree.
            count -= self.skips_only_own and is_in_mask(&self.allowed_of_all, s.queries[lane])
        else:
            count = self.name_rows(s, lane, count)
            if not (self.is_counting and is_sure):
                self.score(s, lane, count)
            if not is_sure:
                count = keep_within(s, 0, count, radius)
        if s.walk.packet.limits.of[lane] == INFINITY:
            count = self.add_positions(s, lane, count, self.tree.regular_count)
        return count

    cdef void serve_non_finite(self, Searcher* s, double least_distance) noexcept nogil:
        cdef Py_ssize_t count = 0
        if least_distance <= self.radii[s.queries[0]]:
            count = self.add_positions(s, 0, 0, 0)
        self.record(s, 0, count)
        self.add_entries(count)

    cdef Py_ssize_t add_positions(
        self, Searcher* s, Py_ssize_t lane, Py_ssize_t count, Py_ssize_t first
    ) noexcept nogil:
        """To `count` neighbours, add those among all positions from `first` on."""
        cdef Py_ssize_t position, stop = count
        if not self.reserve(s, count + self.tree.row_count - first):
            return 0
        for position in range(first, self.tree.row_count):
            s.rows[stop] = self.tree.rows[position]
            stop += is_allowed(&self.allowed, s.queries[lane], self.tree.rows[position])
        self.score_rows(s, lane, count, stop - count)
        return keep_within(s, count, stop, self.radii[s.queries[lane]])

    cdef void add_entries(self, int64_t count) noexcept nogil:
        if self.is_counting and not self.stopped.load():
            if self.entries.fetch_add(count) + count > self.most_entries:
                self.stop()

    cdef void record(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, query = s.queries[lane]
        cdef Entries result = self.result  # a copy, which the stores below cannot change
        if self.stopped.load():
            return
        if self.is_counting:
            self.indptr[query + 1] = count
            return
        cdef int64_t start = self.indptr[query]
        if count != self.indptr[query + 1] - start:
            self.is_inconsistent.store(True)
            self.stop()
        elif not self.rank_rows(s, count):
            self.fail_for_memory()
        else:
            for i in range(count):
                put(&result, start + s.ranks[i], s.distances[i], s.rows[i])

    cdef bint rank_rows(self, Searcher* s, Py_ssize_t count) noexcept nogil:
        """Find each neighbour's place in the order of the row numbers."""
        cdef Py_ssize_t i
        cdef int shift = 32
        if not make_room(s.ranks, count + TREE_PADDING):
            return False
        if count <= LONGEST_RANKED:
            s.walk.loops.rank(s.rows.data(), count, s.ranks.data())
            return True
        if not (make_room(s.numbered, count) and make_room(s.spare, count)):
            return False
        for i in range(count):
            s.numbered[i] = <uint64_t>s.rows[i] << 32 | i
        while shift < 32 + bit_length(self.tree.candidate_count):
            sort_by_digit(s.numbered.data(), count, shift, s.spare.data())
            s.numbered.swap(s.spare)
            shift += DIGIT_BITS
        for i in range(count):
            s.ranks[<int32_t>s.numbered[i]] = i
        return True


cdef void sort_by_digit(
    const uint64_t* items, Py_ssize_t count, int shift, uint64_t* out
) noexcept nogil:
    """One pass of a radix sort. `sort_items` is slower if the rows are in spatial order."""
    cdef int32_t[DIGIT_COUNT] cursors
    cdef int32_t start = 0
    cdef Py_ssize_t i, digit
    memset(cursors, 0, sizeof(cursors))
    for i in range(count):
        cursors[items[i] >> shift & DIGIT_COUNT - 1] += 1
    for digit in range(DIGIT_COUNT):
        cursors[digit], start = start, start + cursors[digit]
    for i in range(count):
        digit = items[i] >> shift & DIGIT_COUNT - 1
        out[cursors[digit]] = items[i]
        cursors[digit] += 1
