"""The k nearest rows of each query.

A packet's walk keeps a *shortlist* of the smallest rough sums of each query. The rows on it are
scored, and they settle the query if the k-th distance cannot reach any row that was left out.
A query with more ties than its shortlist holds, or with a large k, walks alone instead, and
scores every row that its k-th distance so far can reach.
"""

cimport cython
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport INT64_MAX, int32_t, uint64_t
from libcpp cimport bool as cpp_bool
from libcpp.algorithm cimport nth_element, sort

from mathops._base.runtime cimport round_up
from mathops._neighbors.cpu.entries cimport Entries, entries_of, prefetch_entries, put
from mathops._pairs.consumer cimport is_allowed, label_of_query
from mathops._pairs.order_keys cimport bits_of, distance_of, key_of, value_of
from mathops._pairs.prefetching cimport prefetch_range
from mathops._pairs.tree.kd_tree cimport COINCIDENT, COPIES, Node, make_room
from mathops._pairs.ruler cimport ARC, Ruler, lowest_square, pad_at, reach, reach_length
from mathops._pairs.tree.tree_search cimport (
    RUN, Infinities, Neighbor, Searcher, TreeSearch, first_in_mask, keep_within, must_stop,
    next_allowed_leaf,
)
from mathops._pairs.tree.walk cimport start_walk, walk_loops
from mathops._simd.keys_api cimport bit_length
from mathops._simd.targets cimport Real
from mathops._simd.tree_api cimport (
    EACH_LANE, LARGEST_SIZE, PACKET_SIZE, SLOT_GROUP, Filter, Packet, Shortlist, Span,
)


cdef enum:
    # Entering a row in a sorted list takes time in proportion to k. Beyond this, it is faster
    # to gather rows and partition them.
    LARGEST_SORTED_K = 320
    LEAF_SIZE = 32  # offering so many rows costs about what it takes to rule out half of them
    MOST_FOR_HALF_LEAVES = 3  # neighbours and columns; with so few, half a leaf often has them all
    LEAVES_PER_LOOK = 16  # between two calls of `close_hopeless_lanes`; most walks end sooner
    FEWEST_SCORED_TOGETHER = 4  # lanes; fewer leave the vectors emptier than one shortlist does
    MOST_SPARE_SLOTS = 32  # for ties; the first five shells of a cubic lattice have up to 24 rows

cdef double LARGEST_LIMIT = 2.0**1020  # shuts out sums that overflowed


@cython.final
cdef class Nearest(TreeSearch):
    cdef Py_ssize_t k, wanted  # the second includes the query's own row, if that gets listed
    cdef const double[:] radii
    cdef bint has_radii
    cdef Entries result

    def __init__(self, tree, ruler, make_scorer, distances, indices):
        """The caller keeps the two arrays alive."""
        TreeSearch.__init__(self, tree, ruler, make_scorer)
        self.result, self.k = entries_of(distances, indices), indices.shape[1]

    def fill(self, search, queries, int threads):
        """Places that no candidate fills get NaN, and the number of candidates."""
        if search is not self.asked:
            self.take_filter(search, False)
            self.radii, self.has_radii = search.radii, search.radii is not None
            skips_one = search.own_offset is not None or self.allowed.query_labels != NULL
            self.wanted = self.k + (skips_one and self.allowed.labels == NULL)
        self.search(queries, threads, search.report)

    cdef inline double radius(self, Searcher* s, Py_ssize_t lane) noexcept nogil:
        return self.radii[s.queries[lane]] if self.has_radii else INFINITY

    cdef void serve(self, Searcher* s) noexcept nogil:
        cdef Packet* packet = &s.walk.packet
        cdef double[PACKET_SIZE] farthest  # what the k-th distance of each lane does not exceed
        cdef Py_ssize_t lane, count = packet.count, overflowed = 0
        cdef unsigned settled = 0
        cdef Shortlist shortlist
        cdef bint is_listed = self.k <= LARGEST_SORTED_K
        s.best_infinities = Infinities(0, 0)
        if not self.prepare(s, 0):
            return
        if is_listed:
            if self.query_tree is not None:  # so that the results are far apart
                self.prefetch_results(s)
            shortlist = self.make_shortlists(s)
            if self.ruler.has_formula and count >= FEWEST_SCORED_TOGETHER:
                settled = self.settle_together(s, &shortlist)
            for lane in range(0 if self.stopped.load() else count):
                if settled >> lane & 1 or self.settle(s, lane, &shortlist, &farthest[lane]):
                    settled |= 1 << lane
                else:
                    overflowed += is_full(&shortlist, packet, lane)
            if 4 * overflowed > count and s.slots < self.wanted + MOST_SPARE_SLOTS:
                s.slots += SLOT_GROUP  # the next packets are likely to have such ties too
        for lane in range(count):
            if not (settled >> lane & 1 or self.stopped.load()):
                self.search_alone(s, lane, farthest[lane] if is_listed else self.radius(s, lane))

    cdef bint prepare(self, Searcher* s, Py_ssize_t rows) noexcept nogil:
        """Make room for a shortlist, and to take so many rows at once."""
        cdef Py_ssize_t kept = self.k + 1
        if self.k <= LARGEST_SORTED_K:
            s.slots = max(s.slots, round_up(self.wanted + 1, SLOT_GROUP))
        else:
            kept += self.k // 2 + RUN
        if make_room(s.best, kept) and make_room(s.keys, s.slots) and make_room(s.scores, s.slots):
            return self.reserve(s, max(rows, s.slots))
        self.fail_for_memory()
        return False

    cdef void prefetch_results(self, Searcher* s) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(s.walk.packet.count):
            prefetch_entries(&self.result, s.queries[lane] * self.result.row_step, self.k)

    cdef Shortlist make_shortlists(self, Searcher* s) noexcept nogil:
        cdef Packet* packet = &s.walk.packet
        cdef Py_ssize_t lane, slot, leaves = 0
        cdef Span span
        cdef double length, limit, longest = 0
        cdef Filter filter
        for lane in range(packet.count):
            length = self.query_length(s, lane)
            longest = max(longest, length)
            limit = reach(self.ruler, self.radius(s, lane), length) if self.has_radii else INFINITY
            packet.limits.of[lane] = min(limit, LARGEST_LIMIT)
        for slot in range(s.slots):
            for lane in range(PACKET_SIZE):
                s.keys[slot].of[lane] = INFINITY
        # The limit is to stay above the reach of the k-th distance, though a key is a little off.
        cdef uint64_t mask = (<uint64_t>1 << bit_length(self.tree.row_count)) - 1
        cdef double ratio = self.ruler.most / self.ruler.least * (1 + (mask + 1) * 2.0**-50)
        cdef Shortlist shortlist = Shortlist(
            s.keys.data(), s.slots, self.wanted, mask, ratio,
            pad_at(self.ruler, longest) * (1 + ratio), reach(self.ruler, 0, 0),
        )
        cdef bint is_local = max(self.wanted, self.tree.space.width) <= MOST_FOR_HALF_LEAVES
        start_walk(&s.walk, self.tree, LEAF_SIZE // 2 if is_local else LEAF_SIZE)
        if self.allowed.mask or self.allowed.labels:
            filter.rows, filter.mask = s.row_at, self.allowed.mask
            filter.labels = self.allowed.labels
            for lane in range(PACKET_SIZE):
                filter.lane_labels[lane] = label_of_query(
                    &self.allowed, s.queries[min(lane, packet.count - 1)]
                )
            packet.filter = &filter
        while next_allowed_leaf(self, s):
            # Coincident rows that matter fill the list, and so send their query to walk alone.
            span = self.useful_span(s, s.slots)
            if span.start == span.stop:
                continue
            if packet.count == 1:  # no other query has brought these into the cache
                self.prefetch_leaf(span)
            s.walk.loops.offer(&self.tree.space, packet, s.walk.lanes, span, &shortlist)
            if must_stop(self, s, span.stop - span.start):
                break
            leaves += 1
            if leaves % LEAVES_PER_LOOK == 0:
                close_hopeless_lanes(&shortlist, packet)
        return shortlist

    cdef inline void prefetch_leaf(self, Span span) noexcept nogil:
        cdef Py_ssize_t c, count = min(span.stop - span.start, <Py_ssize_t>LEAF_SIZE)
        cdef Py_ssize_t itemsize = 4 if self.tree.real == Real.FLOAT32 else 8
        cdef const char* points = <const char*>self.tree.space.points + span.start * itemsize
        for c in range(self.tree.space.width):
            prefetch_range(points + c * self.tree.space.stride * itemsize, count * itemsize)
        prefetch_range(&self.tree.rows[span.start], count * sizeof(int32_t))

    cdef inline Span useful_span(self, Searcher* s, Py_ssize_t most_coincident) noexcept nogil:
        """Of many copies, only the allowed ones with the lowest row numbers can be neighbours."""
        cdef Node leaf = self.tree.nodes[s.walk.node]
        if leaf.children >= 0:
            return Span(leaf.start, leaf.stop)
        cdef Py_ssize_t most = self.wanted if leaf.children == COPIES else most_coincident
        cdef Py_ssize_t lane, at, count, start = first_in_mask(self, s.walk.node)
        cdef Py_ssize_t stop = min(start + most, <Py_ssize_t>leaf.stop)
        if stop == leaf.stop or not (self.allowed.mask or self.allowed.labels):
            return Span(start, stop)
        for lane in range(s.walk.packet.count):
            at, count = start, 0
            while s.walk.lanes >> lane & 1 and count < most and at < leaf.stop:
                count += is_allowed(&self.allowed, s.queries[lane], s.row_at[at])
                at += 1
            stop = max(stop, at)
        return Span(start, stop)

    cdef unsigned settle_together(self, Searcher* s, const Shortlist* shortlist) noexcept nogil:
        """Score the first slots of all lanes at once. Return the lanes that this has served."""
        cdef Packet* packet = &s.walk.packet
        cdef int32_t[PACKET_SIZE] positions
        cdef Py_ssize_t lane, slot
        cdef unsigned settled = 0
        cdef double* scores
        for slot in range(self.wanted):
            for lane in range(PACKET_SIZE):
                positions[lane] = bits_of(shortlist.keys[slot].of[lane]) & shortlist.position_mask
            scores = s.scores[slot].of
            if self.ruler.form == ARC:
                s.scoring_loops.score_arcs(
                    &s.space, packet, EACH_LANE, positions, packet.count, scores
                )
            else:
                s.scoring_loops.score(
                    &s.space, &self.ruler.formula, packet, EACH_LANE, positions, packet.count,
                    scores,
                )
        for lane in range(packet.count):
            settled |= self.copy_if_clear(s, lane, shortlist) << lane
        return settled

    cdef inline bint copy_if_clear(
        self, Searcher* s, Py_ssize_t lane, const Shortlist* shortlist
    ) noexcept nogil:
        """Write a lane's scored slots, and tell whether they are its result as they stand."""
        cdef Entries result = self.result  # a copy, which the stores below cannot change
        cdef Py_ssize_t slot, found = 0, query = s.queries[lane], first = query * result.row_step
        cdef double score, last = -1, radius = self.radius(s, lane)
        cdef double seen = s.walk.packet.limits.of[lane]
        cdef uint64_t key, mask = shortlist.position_mask
        cdef int32_t row, last_row = 0
        for slot in range(self.wanted + 1):
            key = bits_of(shortlist.keys[slot].of[lane])
            if value_of(key & ~mask) > seen:
                break
            if found == self.k or slot == self.wanted:
                return False
            row, score = s.row_at[key & mask], s.scores[slot].of[lane]
            if is_allowed(&self.allowed, query, row):
                if not (score <= radius and (last < score or last == score and last_row < row)):
                    return False
                put(&result, first + found, score, row)
                found, last, last_row = found + 1, score, row
        for slot in range(found, self.k):
            put(&result, first + slot, NAN, self.tree.candidate_count)
        last = last if found == self.k else radius
        return reach(self.ruler, last, self.query_length(s, lane)) <= seen

    cdef bint settle(
        self, Searcher* s, Py_ssize_t lane, const Shortlist* shortlist, double* farthest
    ) noexcept nogil:
        """Score a lane's shortlist, and write its result if no other row can be in that."""
        cdef double seen = s.walk.packet.limits.of[lane]  # all rows up to this are listed
        cdef double rough = 0
        cdef uint64_t key, mask = shortlist.position_mask
        cdef int32_t* positions = s.positions.data()
        cdef Py_ssize_t count
        for count in range(shortlist.slots):
            key = bits_of(shortlist.keys[count].of[lane])
            rough = value_of(key & ~mask)
            if rough > seen:
                break
            positions[count] = key & mask
        else:
            count, seen = shortlist.slots, value_of(bits_of(rough) - 1)
        count = self.name_rows(s, lane, count)
        self.score(s, lane, count)
        s.best_count = 0
        farthest[0] = self.keep(s, lane, count)
        if isnan(farthest[0]):
            farthest[0] = self.radius(s, lane)
        if reach(self.ruler, farthest[0], self.query_length(s, lane)) > seen:
            return False
        self.write(s, lane)
        return True

    cdef void search_alone(self, Searcher* s, Py_ssize_t lane, double farthest) noexcept nogil:
        """Search for one query alone. It is moved into lane 0, whose own query must be done."""
        cdef Packet* packet = &s.walk.packet
        cdef Py_ssize_t c, count, step
        cdef Span span, part
        cdef bint is_coincident
        cdef cpp_bool is_sure
        if not self.prepare(s, RUN):
            return
        for c in range(self.tree.space.width):
            packet.coordinates[c].of[0] = packet.coordinates[c].of[lane]
        for c in range(1, PACKET_SIZE):
            packet.limits.of[c] = -1
        packet.count, s.queries[0], s.best_count = 1, s.queries[lane], 0
        start_walk(&s.walk, self.tree, LEAF_SIZE)

        cdef double length = self.query_length(s, 0)
        cdef double (*limit_of)(Ruler, double, double) noexcept nogil
        limit_of = reach
        if self.ruler.sums_squares and self.k <= LARGEST_SORTED_K:
            if not lowest_square() < reach(self.ruler, farthest, length) < INFINITY:
                # The squares of this query's differences are out of range, so take the largest.
                s.walk.loops = walk_loops(self.tree, LARGEST_SIZE, self.tree.gap)
                limit_of = reach_length
        cdef double* limit = &packet.limits.of[0]
        limit[0] = limit_of(self.ruler, farthest, length)
        while next_allowed_leaf(self, s):
            span = self.useful_span(s, self.tree.row_count)
            is_coincident = self.tree.nodes[s.walk.node].children == COINCIDENT
            step = min(self.wanted, <Py_ssize_t>RUN) if is_coincident else RUN
            while span.start < span.stop and not (is_coincident and self.has_ended(s, span.start)):
                part = Span(span.start, min(span.start + step, span.stop))
                step = min(2 * step, <Py_ssize_t>RUN)
                count = s.walk.loops.scan(
                    &self.tree.space, packet, 0, &part, 1, 0, s.positions.data(), &is_sure
                )
                if count:
                    count = self.name_rows(s, 0, count)
                    self.score(s, 0, count)
                    limit[0] = min(limit[0], limit_of(self.ruler, self.keep(s, 0, count), length))
                if must_stop(self, s, part.stop - part.start):
                    return
                span.start = part.stop
        if limit[0] == INFINITY:
            self.search_non_finite(s)
        self.write(s, 0)

    cdef inline bint has_ended(self, Searcher* s, Py_ssize_t position) noexcept nogil:
        """Tell whether k rows at a distance of 0 come before this one, and so before any later."""
        cdef Neighbor* last = &s.best[self.k - 1]
        return s.best_count >= self.k and last.first == 0 and last.second < s.row_at[position]

    cdef void search_non_finite(self, Searcher* s) noexcept nogil:
        cdef Py_ssize_t i, count, start = self.tree.regular_count
        while start < self.tree.row_count and not must_stop(self, s, RUN):
            count = min(<Py_ssize_t>RUN, self.tree.row_count - start)
            for i in range(count):
                s.positions[i] = start + i
            count = self.name_rows(s, 0, count)
            self.score_rows(s, 0, 0, count)
            self.keep(s, 0, count)
            start += RUN

    cdef void serve_non_finite(self, Searcher* s, double least_distance) noexcept nogil:
        """Score the rows in their own order, until no later one could come before the k-th."""
        cdef Py_ssize_t row = 0, count, step = min(self.k, RUN)
        cdef Infinities infinities = Infinities(0, 0)
        cdef bint may_reach = least_distance <= self.radius(s, 0)
        if may_reach and least_distance == INFINITY and not self.allowed.labels:
            infinities = infinities_of(&s.walk.packet, self.tree.space.width)
            # Then these alone decide which distances are infinite and which, like its own, NaN.
            if infinities == s.best_infinities:
                self.write(s, 0)
                return
        if not self.prepare(s, RUN):
            return
        s.best_count, s.best_infinities = 0, Infinities(0, 0)
        while may_reach and row < self.tree.candidate_count and not must_stop(self, s, step):
            count = 0
            while count < step and row < self.tree.candidate_count:
                s.rows[count] = row
                count += is_allowed(&self.allowed_of_all, s.queries[0], row)
                row += 1
            self.score_rows(s, 0, 0, count)
            if self.keep(s, 0, count) <= least_distance:
                s.best_infinities = infinities
                break
            step = min(2 * step, <Py_ssize_t>RUN)
        self.write(s, 0)

    cdef double keep(self, Searcher* s, Py_ssize_t lane, Py_ssize_t count) noexcept nogil:
        """Add scored rows to the best. Return a distance that the k-th does not exceed.

        Until there are k, that is NaN.
        """
        cdef Neighbor* best = s.best.data()
        cdef Neighbor new
        cdef Py_ssize_t i, at, k = self.k, size = s.best_count
        if self.has_radii:
            count = keep_within(s, 0, count, self.radius(s, lane))
        if k <= LARGEST_SORTED_K:
            for i in range(count):
                new.first, new.second, at = key_of(s.distances[i]), s.rows[i], size
                while at and new < best[at - 1]:
                    best[at] = best[at - 1]
                    at -= 1
                best[at] = new
                size += size < k
        else:  # from k on, the k-th of the last partition stays in its place
            for i in range(count):
                best[size].first, best[size].second = key_of(s.distances[i]), s.rows[i]
                size += s.best_count < k or best[size] < best[k - 1]
            if size >= (k if s.best_count < k else k + k // 2):
                nth_element(best, best + k - 1, best + size)
                size = k
        s.best_count = size
        return distance_of(best[k - 1].first) if size >= k else NAN

    cdef void write(self, Searcher* s, Py_ssize_t lane) noexcept nogil:
        cdef Neighbor* best = s.best.data()
        cdef Entries result = self.result  # a copy, which the stores below cannot change
        cdef Py_ssize_t i, first = s.queries[lane] * result.row_step
        cdef Py_ssize_t count = min(s.best_count, self.k)
        if self.k > LARGEST_SORTED_K and count:
            nth_element(best, best + count - 1, best + s.best_count)
            sort(best, best + count)
        for i in range(self.k):
            if i < count and best[i].first != INT64_MAX:
                put(&result, first + i, distance_of(best[i].first), best[i].second)
            else:
                put(&result, first + i, NAN, self.tree.candidate_count)


cdef inline Infinities infinities_of(const Packet* packet, Py_ssize_t width) noexcept nogil:
    cdef Infinities found = Infinities(0, 0)
    cdef Py_ssize_t c
    for c in range(width):
        found.first |= <uint64_t>(packet.coordinates[c].of[0] == INFINITY) << c
        found.second |= <uint64_t>(packet.coordinates[c].of[0] == -INFINITY) << c
    return found


cdef inline bint is_full(
    const Shortlist* shortlist, const Packet* packet, Py_ssize_t lane
) noexcept nogil:
    cdef uint64_t last = bits_of(shortlist.keys[shortlist.slots - 1].of[lane])
    return value_of(last & ~shortlist.position_mask) <= packet.limits.of[lane]


cdef inline void close_hopeless_lanes(const Shortlist* shortlist, Packet* packet) noexcept nogil:
    """Leave to walk alone the lanes that have met more rows than they can list or tell apart."""
    cdef Py_ssize_t lane
    for lane in range(packet.count):
        if packet.limits.of[lane] <= lowest_square() and is_full(shortlist, packet, lane):
            packet.limits.of[lane] = -1
