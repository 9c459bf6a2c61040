"""Grows a minimum spanning tree by Boruvka's rule, on a k-d tree.

Everything here is by position in the tree, and lengths are its rough sums. Each point lists its
nearest few, and has a *floor* that no edge from it to another component is below, but for those
listed. It walks the tree only while its floor is below the shortest edge known out of its
component. Edges are ranked by length and then by their ends, so threads change nothing.

A component is named by one of its points, its *root*. In each round, a root hooks on to the
component that its shortest edge leads to, and keeps that edge for good. So every point but the last
root ends with one edge of the spanning tree, and no step needs the components in order.

With a `rank`, an edge is at least as long as the core distances of its ends. The lists give those.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp cimport bool as cpp_bool
from libcpp.atomic cimport atomic, memory_order_relaxed
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from mathops._base.runtime cimport Job, clamp, round_up
from mathops._cluster.cpu.locks cimport Locks, lock, unlock
from mathops._cluster.cpu.subtrees cimport cut_tree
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
    MOST_TASK_POINTS = 2048
    LEAVES_PER_POLL = 8  # each may have to see every point
    USUAL_LEAVES = 16  # a walk that scans more may be among ties, which its limits cannot skip
    FEWEST_TASKS = 256  # leaves differ in cost by orders of magnitude
    SAMPLED_POINTS = 256  # by which the largest component is found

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
    LIST, START, RAISE, PROPOSE, SEARCH, HOOK, LABEL, COLLECT


cdef struct Task:
    Walk walk
    int thread
    Py_ssize_t leaves_seen, edges_found


@cython.final
cdef class TreeSpanning(Job):
    """A task is a subtree. The tree must have no non-finite rows."""

    cdef Tree tree
    cdef vector[Py_ssize_t] subtrees, above
    cdef Stage stage
    cdef int threads
    cdef Py_ssize_t rank, slots
    cdef int32_t[::1] core_points  # each point's neighbour of that rank
    cdef double[::1] cores
    cdef int32_t[:, ::1] listed  # ascending; places to spare have the point itself
    cdef uint8_t[::1] used  # of each list, which now lie within the component
    cdef double[::1] floors
    cdef int32_t[::1] components, node_components
    cdef int32_t[::1] parents  # by root: the one that it has hooked on to, or itself
    cdef Edge[::1] shortest  # by root
    cdef Py_ssize_t largest  # has no need to find its own edge, which is the costliest
    cdef Locks locks
    cdef Py_ssize_t[::1] first_rows, second_rows, core_rows
    cdef double[::1] lengths

    def __init__(self, Tree tree, Py_ssize_t rank, int threads):
        self.tree, self.rank, self.threads = tree, rank, threads
        task_points = clamp(tree.row_count // FEWEST_TASKS, 1, MOST_TASK_POINTS)
        cut_tree(tree, 0, task_points, &self.subtrees, &self.above)
        self.slots = round_up(rank + 2, SLOT_GROUP)  # the last tells if the one before is sure
        if not FEWEST_SLOTS <= self.slots <= MOST_SLOTS:
            self.slots = FEWEST_SLOTS
        self.listed = np.empty((tree.row_count, self.slots - 1), np.int32)
        self.floors = np.empty(tree.row_count)
        self.core_points = np.zeros(tree.row_count if rank else 0, np.int32)
        self.cores = np.empty(tree.row_count if rank else 0)

    def list_all(self):
        """Return each point's neighbour at `rank`. The caller fills in those that are -1."""
        self.run_stage(LIST)
        return self.core_points.base

    def span(self, report):
        """Return the edges' rows and lengths, and with a `rank` each row's neighbour at that."""
        count, self.report = self.tree.row_count, report
        self.used = np.empty(count, np.uint8)
        self.components, self.parents = components, _ = np.empty((2, count), np.int32)
        self.node_components = np.empty(len(self.tree.nodes), np.int32)
        self.shortest = np.empty(count, np.dtype("f8, i4, i4"))
        self.run_stage(START)
        if self.rank:
            self.run_stage(RAISE)
        while self.node_components[0] == MIXED:
            roots, sizes = np.unique(components[::count // SAMPLED_POINTS + 1], return_counts=True)
            self.largest = roots[sizes.argmax()]
            for stage in PROPOSE, SEARCH, HOOK, LABEL:
                self.run_stage(stage)
        self.first_rows, self.second_rows = first, second = np.empty((2, count - 1), np.intp)
        self.lengths = lengths = self.floors.base[1:]  # they are of no more use
        self.core_rows = core_rows = np.empty(len(self.cores), np.intp)
        self.run_stage(COLLECT)
        return first, second, lengths, core_rows

    cdef int run_stage(self, Stage stage) except -1:
        self.stage = stage
        self.execute(self.subtrees.size(), self.threads)
        for number in self.above:
            self.label_inner_node(number)
        return 0

    cdef void run(self, Py_ssize_t number, int thread) noexcept nogil:
        cdef Task task
        task.thread, task.leaves_seen, task.edges_found = thread, 0, 0
        self.visit(&task, self.subtrees[number])
        self.units_done.fetch_add(task.edges_found * ((self.tree.row_count - 1) // 2))

    cdef void visit(self, Task* task, Py_ssize_t number) noexcept nogil:
        cdef Node node = self.tree.nodes[number]
        if self.has_no_work(number) or self.stopped.load():
            return
        if node.children > 0:
            self.visit(task, node.children)
            self.visit(task, node.children + 1)
            self.label_inner_node(number)
        elif self.stage == START:
            self.start_leaf(node)
            self.label_leaf(number)
        elif self.stage == RAISE:
            self.raise_lists(self.distinct(number))
        elif self.stage == PROPOSE:
            self.propose(self.distinct(number))
        elif self.stage == HOOK:
            task.edges_found += self.hook(self.distinct(number))
        elif self.stage == LABEL:
            self.label_leaf(number)
        elif self.stage == COLLECT:
            self.collect(node)
        else:
            self.walk_packets(task, self.distinct(number))

    cdef inline bint has_no_work(self, Py_ssize_t number) noexcept nogil:
        cdef Node node = self.tree.nodes[number]
        cdef int32_t root
        if self.stage == HOOK:
            root = self.node_components[number]
            return root != MIXED and not node.start <= root < node.stop
        if self.stage == PROPOSE or self.stage == SEARCH:
            return self.node_components[number] == self.largest
        return False

    cdef void walk_packets(self, Task* task, Span span) noexcept nogil:
        cdef Py_ssize_t count
        while span.start < span.stop:
            count = min(span.stop - span.start, PACKET_SIZE)
            if self.stage == LIST:
                self.list_nearest(&task.walk, span.start, count)
            else:
                self.search(&task.walk, span.start, count)
            span.start += count
        task.leaves_seen += 1
        if task.leaves_seen % LEAVES_PER_POLL == 0:
            self.should_stop(task.thread)

    cdef inline Span distinct(self, Py_ssize_t leaf, Py_ssize_t copies=1) noexcept nogil:
        """The first of many coincident points stands for them all."""
        cdef Node node = self.tree.nodes[leaf]
        return Span(
            node.start, min(node.start + copies, node.stop) if node.children < 0 else node.stop
        )

    cdef inline double with_column(
        self, double length, Py_ssize_t c, double difference, double x, double y
    ) noexcept nogil:
        """Add the difference between `x` and `y` to a length. It may wrap around a box."""
        cdef double half_box
        if self.tree.gap == PERIODIC_GAP:
            half_box = self.tree.space.half_box[c]
            difference = min(difference, (half_box - fabs(x)) + (half_box - fabs(y)))
        difference *= self.tree.space.scale[c]
        if self.tree.norm == SUM_OF_SQUARES:
            return length + difference * difference
        return length + difference if self.tree.norm == SUM_OF_SIZES else max(length, difference)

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
        cdef Py_ssize_t k, slot, within = self.count_within_core(point)
        for k in range(count):
            edge.second = self.listed[point, k]
            if k < within:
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

    cdef inline Py_ssize_t count_within_core(self, Py_ssize_t point) noexcept nogil:
        """Count the first listed points that are surely within the core distance.

        The caller ranks neighbours by the metric's rounded distances, so one that it has filled in
        may be slightly nearer than these. Taking them as tied would let roots hook in a cycle.
        """
        if self.stage != RAISE or self.rank >= self.slots:
            return 0
        return self.rank if self.listed[point, self.rank - 1] == self.core_points[point] else 0

    cdef void start_leaf(self, Node leaf) noexcept nogil:
        """Make each point a component, but join coincident points to the first of them."""
        cdef Py_ssize_t point, root
        for point in range(leaf.start, leaf.stop):
            root = leaf.start if leaf.children < 0 else point
            self.components[point] = self.parents[point] = root
            self.used[point] = 0
            if self.rank:
                self.core_points[point] = self.core_points[root]
                self.cores[point] = self.length_of(point, self.core_points[point])
            if point != root:
                self.shortest[point] = Edge(self.raised(root, point, 0), root, point)

    cdef void raise_lists(self, Span span) noexcept nogil:
        cdef Py_ssize_t point
        for point in range(span.start, span.stop):
            self.sort_list(point, self.slots - 1)
            self.floors[point] = max(self.floors[point], self.cores[point])

    cdef void label_leaf(self, Py_ssize_t leaf) noexcept nogil:
        """Give each point its new root, and have each root forget its edge."""
        cdef Node node = self.tree.nodes[leaf]
        cdef Py_ssize_t point
        cdef int32_t root
        cdef bint is_mixed = False
        for point in range(node.start, node.stop):
            self.components[point] = root = self.root_of(self.components[point])
            is_mixed |= root != self.components[node.start]
            if root == point:
                self.shortest[point] = Edge(LONGEST, -1, -1)
        self.node_components[leaf] = MIXED if is_mixed else self.components[node.start]

    cdef inline int32_t root_of(self, int32_t point) noexcept nogil:
        """Halve the path on the way. Any ancestor is a right parent, whichever thread stores it."""
        cdef atomic[int32_t]* parents = <atomic[int32_t]*>&self.parents[0]
        cdef int32_t parent, grandparent
        while True:
            parent = parents[point].load(memory_order_relaxed)
            grandparent = parents[parent].load(memory_order_relaxed)
            if parent == grandparent:
                return parent
            parents[point].store(grandparent, memory_order_relaxed)
            point = grandparent

    cdef inline void label_inner_node(self, Py_ssize_t number) noexcept nogil:
        cdef int32_t* two
        if self.stage == START or self.stage == LABEL:
            two = &self.node_components[self.tree.nodes[number].children]
            self.node_components[number] = two[0] if two[0] == two[1] else MIXED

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

    cdef Py_ssize_t hook(self, Span span) noexcept nogil:
        """Hook roots along their edges, and return how many.

        No two edges rank equally, so the only cycles are of two components that chose the same
        edge. The first of those stays a root.
        """
        cdef Py_ssize_t root, other, hooked = 0
        cdef Edge edge, answer
        cdef bint stays
        for root in range(span.start, span.stop):
            if self.components[root] == root and root != self.largest:
                edge = self.shortest[root]
                other = self.components[edge.low] ^ self.components[edge.high] ^ root
                answer = self.shortest[other]
                stays = (root < other) & (edge.low == answer.low) & (edge.high == answer.high)
                self.parents[root] = root if stays else other
                hooked += not stays
        return hooked

    cdef void collect(self, Node leaf) noexcept nogil:
        cdef Py_ssize_t point, at, root = self.node_components[0]
        cdef Edge edge
        for point in range(leaf.start, leaf.stop):
            if self.rank:
                self.core_rows[self.tree.rows[point]] = self.tree.rows[self.core_points[point]]
            if point != root:
                at, edge = point - (point > root), self.shortest[point]
                self.first_rows[at], self.lengths[at] = self.tree.rows[edge.low], edge.length
                self.second_rows[at] = self.tree.rows[edge.high]
