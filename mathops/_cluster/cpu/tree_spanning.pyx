"""Grows a minimum spanning tree by Boruvka's rule, on a k-d tree.

Everything here is by position in the tree, and lengths are its rough sums. Each point lists its
nearest few, and has a *floor* that no edge from it to another component is below, but for those
listed. It walks the tree only while its floor is below the shortest edge known out of its
component. Edges are ranked by length and then by their ends, so threads change nothing.

With a `rank`, an edge is at least as long as the core distances of its ends. The lists give those.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp cimport bool as cpp_bool
from libcpp.pair cimport pair

from mathops._base.runtime cimport Job, ceil_div, clamp, round_up
from mathops._cluster.cpu.forest cimport Forest, find_root
from mathops._cluster.cpu.locks cimport Locks, lock, unlock
from mathops._pairs.tree.kd_tree cimport Node, Tree, coordinate
from mathops._pairs.tree.walk cimport (
    Walk, descend, is_at_leaf, load_packet, next_leaf, resume, start_walk,
)
from mathops._simd.keys_api cimport bit_length
from mathops._simd.targets cimport Real
from mathops._simd.tree_api cimport (
    PACKET_SIZE, PERIODIC_GAP, SLOT_GROUP, SUM_OF_SIZES, SUM_OF_SQUARES, TREE_PADDING, Lanes,
    Shortlist, Space, Span,
)

cdef enum:
    FEWEST_SLOTS = 8  # of a point's shortlist, in which it finds itself too
    MOST_SLOTS = 32
    UNSETTLED = -1  # in place of the neighbour at a point's core distance
    MIXED = -1  # the component of a node whose points are in several
    MOST_TASK_LEAVES = 128
    LEAVES_PER_POLL = 8  # each may have to see every point
    USUAL_LEAVES = 16  # a walk that scans more may be among ties, which its limits cannot skip
    FEWEST_TASKS = 256  # leaves differ in cost by orders of magnitude

# The walk's sums round otherwise than `length_of`, and start above 0.
cdef double ROUNDING = 2.0**-44, LEAST = 2.0**-900
cdef double KEY_ROUNDING = 2.0**-20  # a key has given its last bits to a position
cdef double LONGEST = 2.0**1020  # the tree's scale keeps all lengths below this


cdef struct Edge:
    double length
    int32_t low, high


cdef inline bint is_before(Edge a, Edge b) noexcept nogil:
    if a.length != b.length:
        return a.length < b.length
    return a.low < b.low or a.low == b.low and a.high < b.high


cdef enum Stage:
    LIST, START, RAISE, LABEL, PROPOSE, SEARCH


@cython.final
cdef class TreeSpanning(Job):
    """A task is a run of leaves. The tree must have no odd rows."""

    cdef Tree tree
    cdef Forest forest
    cdef const int32_t[::1] leaves
    cdef Py_ssize_t task_leaves
    cdef Stage stage
    cdef Py_ssize_t rank, slots
    cdef int32_t[::1] core_points  # each point's neighbour of that rank
    cdef double[::1] cores
    cdef int32_t[:, ::1] listed  # ascending; places to spare have the point itself
    cdef uint8_t[::1] used  # of each list, which now lie within the component
    cdef double[::1] floors
    cdef int32_t[::1] components, node_components  # numbered afresh in each round
    cdef int32_t[::1] renumbered, roots, sizes  # by component
    cdef Edge[::1] shortest
    cdef Py_ssize_t largest  # has no need to find its own edge, which is the costliest
    cdef Locks locks

    def __init__(self, Tree tree, leaves, Py_ssize_t rank):
        """`leaves` has all of them, in their order."""
        self.tree, self.leaves, self.rank = tree, leaves, rank
        self.slots = round_up(rank + 2, SLOT_GROUP)  # the last tells if the one before is sure
        if not FEWEST_SLOTS <= self.slots <= MOST_SLOTS:
            self.slots = FEWEST_SLOTS
        self.listed = np.empty((tree.row_count, self.slots - 1), np.int32)
        self.floors = np.empty(tree.row_count)
        self.core_points = np.zeros(tree.row_count if rank else 0, np.int32)
        self.cores = np.empty(tree.row_count if rank else 0)

    def list_all(self, int threads):
        """Return each point's neighbour at `rank`. The caller fills in those that are -1."""
        self.run_stage(LIST, threads)
        return self.core_points.base

    def span(self, int threads, report):
        """Return a `Forest` of positions."""
        cdef Py_ssize_t count = self.tree.row_count, before
        self.forest = Forest(count)
        self.used = np.empty(count, np.uint8)
        self.components, self.roots, self.renumbered, self.sizes = np.empty((4, count), np.int32)
        self.node_components = np.empty(len(self.tree.nodes), np.int32)
        self.shortest = np.empty(count, np.dtype("f8, i4, i4"))
        self.run_stage(START, threads)
        if self.rank:
            self.run_stage(RAISE, threads)
        self.join_copies()
        while self.forest.edge_count < self.forest.count - 1:
            before = count
            with nogil:
                count = self.renumber(before)
            self.run_stage(LABEL, threads)
            self.label_inner_nodes()
            self.run_stage(PROPOSE, threads)
            self.run_stage(SEARCH, threads)
            with nogil:
                self.join_shortest(count)
            if report is not None:
                report((before - count) * ((self.forest.count - 1) // 2))
        return self.forest

    cdef int run_stage(self, Stage stage, int threads) except -1:
        self.stage = stage
        self.task_leaves = clamp(self.leaves.shape[0] // FEWEST_TASKS, 1, MOST_TASK_LEAVES)
        return self.execute(ceil_div(self.leaves.shape[0], self.task_leaves), threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Walk walk
        cdef Py_ssize_t k, start, count
        cdef Span span
        for k in range(
            task * self.task_leaves, min((task + 1) * self.task_leaves, self.leaves.shape[0])
        ):
            span = self.distinct(self.leaves[k])
            if self.stage == START:
                self.start_leaf(self.tree.nodes[self.leaves[k]])
            elif self.stage == RAISE:
                self.raise_lists(span)
            elif self.stage == LABEL:
                self.label_leaf(self.leaves[k])
            elif self.stage == PROPOSE:
                self.propose(span)
            while span.start < span.stop and (self.stage == LIST or self.stage == SEARCH):
                start, count = span.start, min(span.stop - span.start, PACKET_SIZE)
                if self.stage == LIST:
                    self.list_nearest(&walk, start, count)
                else:
                    self.search(&walk, start, count)
                span.start += count
            if k % LEAVES_PER_POLL == 0 and self.should_stop(thread):
                return

    cdef inline Span distinct(self, Py_ssize_t leaf, Py_ssize_t copies=1) noexcept nogil:
        """The first of many coincident points stands for them all."""
        cdef Node node = self.tree.nodes[leaf]
        return Span(
            node.start, min(node.start + copies, node.stop) if node.children < 0 else node.stop
        )

    cdef inline double with_column(
        self, double length, Py_ssize_t c, double gap, double x, double y
    ) noexcept nogil:
        """Add the gap between `x` and `y` to a length, or their way round a periodic box."""
        cdef double half_box
        if self.tree.gap == PERIODIC_GAP:
            half_box = self.tree.space.half_box[c]
            gap = min(gap, (half_box - fabs(x)) + (half_box - fabs(y)))
        gap *= self.tree.space.scale[c]
        if self.tree.norm == SUM_OF_SQUARES:
            return length + gap * gap
        return length + gap if self.tree.norm == SUM_OF_SIZES else max(length, gap)

    cdef inline double length_of(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef const Space* space = &self.tree.space
        cdef Real real = self.tree.real
        cdef double x, y, length = 0
        cdef Py_ssize_t c
        for c in range(space.width):
            x, y = coordinate(space, real, c, a), coordinate(space, real, c, b)
            length = self.with_column(length, c, fabs(x - y), x, y)
        return length

    cdef inline Edge least_edge(self, int32_t point, Py_ssize_t node) noexcept nogil:
        """Bound a point's edges into a node. It rounds as `length_of` does, so needs no slack."""
        cdef int32_t first = self.tree.nodes[node].start
        cdef double x, low, high, length = 0
        cdef Py_ssize_t c
        for c in range(self.tree.space.width):
            x = coordinate(&self.tree.space, self.tree.real, c, point)
            low, high = self.tree.boxes[node, c, 0], self.tree.boxes[node, c, 1]
            length = self.with_column(length, c, max(low - x, x - high, 0.0), x, max(-low, high))
        return Edge(self.raised(point, point, length), min(point, first), max(point, first))

    cdef inline double raised(self, Py_ssize_t a, Py_ssize_t b, double length) noexcept nogil:
        return max(length, self.cores[a], self.cores[b]) if self.rank else length

    cdef void list_nearest(self, Walk* walk, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Lanes keys[MOST_SLOTS]
        cdef uint64_t mask = (<uint64_t>1 << bit_length(self.tree.row_count)) - 1
        cdef Shortlist shortlist = Shortlist(&keys[0], self.slots, self.slots, mask, 1, 0, LEAST)
        cdef Py_ssize_t lane, slot
        cdef Span span
        for slot in range(self.slots):
            for lane in range(PACKET_SIZE):
                keys[slot].of[lane] = INFINITY
        load_packet(&walk.packet, self.tree, start, count, LONGEST)
        start_walk(walk, self.tree, 0)
        while next_leaf(walk, self.tree):
            span = self.distinct(walk.node, self.slots if self.rank else 1)
            walk.loops.offer(&self.tree.space, &walk.packet, walk.lanes, span, &shortlist)
        for lane in range(count):
            self.keep_list(start + lane, keys, lane, mask, walk.packet.limits.of[lane])

    cdef inline void keep_list(
        self, Py_ssize_t point, const Lanes* keys, Py_ssize_t lane, uint64_t mask, double limit
    ) noexcept nogil:
        cdef double lowest = 0, previous = -1
        cdef Py_ssize_t slot, count = 0
        cdef uint64_t key = 0
        cdef int32_t other
        cdef bint has_near_ties = False
        for slot in range(self.slots):
            memcpy(&key, &keys[slot].of[lane], sizeof(key))
            other, key = key & mask, key & ~mask
            memcpy(&lowest, &key, sizeof(key))
            if lowest == INFINITY or count == self.slots - 1:
                break
            if other != point:
                has_near_ties |= lowest <= previous * (1 + KEY_ROUNDING) + LEAST
                self.listed[point, count], previous = other, lowest
                count += 1
        if has_near_ties:
            self.sort_list(point, count)
        for slot in range(count, self.slots - 1):
            self.listed[point, slot] = point
        self.floors[point] = min(lowest, limit) * (1 - ROUNDING) - LEAST
        if self.rank:
            other = self.listed[point, self.rank - 1] if self.rank <= count else UNSETTLED
            # An unlisted point may be nearer, by less than the keys can tell.
            if has_near_ties and other != UNSETTLED and self.length_of(point, other) > lowest:
                other = UNSETTLED
            self.core_points[point] = other

    cdef void sort_list(self, Py_ssize_t point, Py_ssize_t count) noexcept nogil:
        cdef pair[double, int32_t] edges[MOST_SLOTS]
        cdef pair[double, int32_t] edge
        cdef Py_ssize_t k, slot
        for k in range(count):
            edge.second = self.listed[point, k]
            if self.stage == RAISE and k < self.rank:  # it is within the core distance
                edge.first = self.raised(point, edge.second, 0)
            elif self.stage == RAISE:
                edge.first = self.raised(point, edge.second, self.length_of(point, edge.second))
            else:
                edge.first = self.length_of(point, edge.second)
            slot = k
            while slot > 0 and edge < edges[slot - 1]:
                edges[slot] = edges[slot - 1]
                slot -= 1
            edges[slot] = edge
        for k in range(count):
            self.listed[point, k] = edges[k].second

    cdef void start_leaf(self, Node leaf) noexcept nogil:
        """Make each point a component. On all threads, which share the cost of the fresh pages."""
        cdef Py_ssize_t point
        for point in range(leaf.start, leaf.stop):
            self.components[point] = self.roots[point] = self.renumbered[point] = point
            self.sizes[point], self.used[point] = 1, 0
            self.shortest[point] = Edge(LONGEST, -1, -1)
            if self.rank:
                if leaf.children < 0:
                    self.core_points[point] = self.core_points[leaf.start]
                self.cores[point] = self.length_of(point, self.core_points[point])

    cdef void raise_lists(self, Span span) noexcept nogil:
        cdef Py_ssize_t point
        for point in range(span.start, span.stop):
            self.sort_list(point, self.slots - 1)
            self.floors[point] = max(self.floors[point], self.cores[point])

    cdef void join_copies(self) noexcept:
        cdef Py_ssize_t k, point
        cdef Node leaf
        for k in range(self.leaves.shape[0]):
            leaf = self.tree.nodes[self.leaves[k]]
            for point in range(leaf.start + 1, leaf.stop if leaf.children < 0 else 0):
                self.forest.join(leaf.start, point, self.raised(leaf.start, point, 0))

    cdef Py_ssize_t renumber(self, Py_ssize_t count) noexcept nogil:
        """Number the components that the last `count` have become, and return how many."""
        cdef Py_ssize_t[::1] parents = self.forest.parents
        cdef Py_ssize_t old, root, new, found = 0
        for old in range(count):
            root = find_root(parents, self.roots[old])
            if root == self.roots[old]:
                new = found
                found += 1
                self.roots[new], self.sizes[new] = root, self.sizes[old]
                self.shortest[new] = Edge(LONGEST, -1, -1)
            else:  # a root is the first of its component, so it has its number already
                new = self.renumbered[self.components[root]]
                self.sizes[new] += self.sizes[old]
            self.renumbered[old] = new
        self.largest = 0
        for new in range(found):
            if self.sizes[new] > self.sizes[self.largest]:
                self.largest = new
        return found

    cdef void label_leaf(self, Py_ssize_t leaf) noexcept nogil:
        cdef Node node = self.tree.nodes[leaf]
        cdef Py_ssize_t point
        cdef bint is_mixed = False
        for point in range(node.start, node.stop):
            self.components[point] = self.renumbered[self.components[point]]
            is_mixed |= self.components[point] != self.components[node.start]
        self.node_components[leaf] = MIXED if is_mixed else self.components[node.start]

    cdef void label_inner_nodes(self) noexcept:
        cdef Py_ssize_t node, first
        cdef int32_t label
        for node in range(self.tree.nodes.shape[0] - 1, -1, -1):
            first = self.tree.nodes[node].children
            if first > 0:
                label = self.node_components[first]
                self.node_components[node] = (
                    label if label == self.node_components[first + 1] else MIXED
                )

    cdef void propose(self, Span span) noexcept nogil:
        """Offer each point's first listed edge to another component."""
        cdef Py_ssize_t point, own, k, width = self.slots - 1
        for point in range(span.start, span.stop):
            own, k = self.components[point], self.used[point]
            while k < width and self.components[self.listed[point, k]] == own:
                k += 1
            self.used[point] = k
            if k < width and own != self.largest:
                self.offer(own, point, self.listed[point, k])

    cdef inline void offer(self, Py_ssize_t component, int32_t a, int32_t b) noexcept nogil:
        cdef Edge edge = Edge(self.raised(a, b, self.length_of(a, b)), min(a, b), max(a, b))
        cdef Edge* known = &self.shortest[component]
        if edge.length <= known.length:  # which other threads may lower, but never raise
            lock(&self.locks, component)
            if is_before(edge, known[0]):
                known[0] = edge
            unlock(&self.locks, component)

    cdef void search(self, Walk* walk, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        """Walk once for each component that these points may have a shorter edge for."""
        cdef unsigned lanes, done = 0
        cdef Py_ssize_t first, lane, own
        cdef double length
        for first in range(count):
            own = self.components[start + first]
            length = self.shortest[own].length
            if done >> first & 1 or own == self.largest or self.floors[start + first] > length:
                continue
            if not done:
                load_packet(&walk.packet, self.tree, start, count, -1)
            lanes = 0
            for lane in range(first, count):
                if self.components[start + lane] == own and self.floors[start + lane] <= length:
                    lanes |= 1u << lane
            done |= lanes
            length = self.walk_out(walk, start, lanes, own)
            for lane in range(first, count):
                if lanes >> lane & 1:
                    self.floors[start + lane] = length

    cdef double walk_out(
        self, Walk* walk, Py_ssize_t start, unsigned lanes, Py_ssize_t own
    ) noexcept nogil:
        """Offer the lanes' edges that may be their component's shortest. Return their floor."""
        cdef double length = self.limit_lanes(walk, lanes, own)
        cdef Py_ssize_t scanned = 0
        start_walk(walk, self.tree, 0)
        while resume(walk):
            while self.node_components[walk.node] != own:
                if scanned > USUAL_LEAVES and not self.may_improve(walk, start, own):
                    break
                if is_at_leaf(walk, self.tree):
                    self.scan_leaf(walk, start, own)
                    scanned += 1
                    if self.shortest[own].length < length:
                        length = self.limit_lanes(walk, lanes, own)
                    break
                if not descend(walk, self.tree):
                    break
        return length

    cdef bint may_improve(self, Walk* walk, Py_ssize_t start, Py_ssize_t own) noexcept nogil:
        """Tell whether the walk's node may hold an edge that ranks before the component's own.

        All edges to rows with a fill value, such as 1e20, round to one length. Their ends decide.
        """
        cdef Py_ssize_t lane
        lock(&self.locks, own)
        cdef Edge known = self.shortest[own]
        unlock(&self.locks, own)
        for lane in range(PACKET_SIZE):
            if walk.lanes >> lane & 1:
                if is_before(self.least_edge(start + lane, walk.node), known):
                    return True
        return False

    cdef inline double limit_lanes(self, Walk* walk, unsigned lanes, Py_ssize_t own) noexcept nogil:
        cdef double length = self.shortest[own].length, limit = length * (1 + ROUNDING) + LEAST
        cdef Py_ssize_t lane
        for lane in range(PACKET_SIZE):
            walk.packet.limits.of[lane] = limit if lanes >> lane & 1 else -1
        return length

    cdef inline void scan_leaf(self, Walk* walk, Py_ssize_t start, Py_ssize_t own) noexcept nogil:
        cdef int32_t found[PACKET_SIZE + TREE_PADDING]
        cdef Span part, leaf = self.distinct(walk.node)
        cdef Py_ssize_t lane, k
        cdef cpp_bool is_sure
        while leaf.start < leaf.stop:
            part = Span(leaf.start, min(leaf.start + PACKET_SIZE, leaf.stop))
            leaf.start = part.stop
            for lane in range(PACKET_SIZE):
                if walk.lanes >> lane & 1:
                    for k in range(walk.loops.scan(
                        &self.tree.space, &walk.packet, lane, &part, 1, 0, found, &is_sure
                    )):
                        if self.components[found[k]] != own:
                            self.offer(own, start + lane, found[k])

    cdef void join_shortest(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t component
        cdef Edge edge
        for component in range(count):
            edge = self.shortest[component]
            if component != self.largest:
                self.forest.join(edge.low, edge.high, edge.length)
