"""DBSCAN on a k-d tree, by position, in three walks of each packet.

The first counts a point's neighbours, and ends as soon as they are enough. In the second, each core
point joins those before it. In the third, the other points find their clusters.

Once all the core points of a node are seen to be in one set, the node remembers that set's
root. A query of that set then skips the node. So a dense blob costs each of its points about
one way down the tree, however many pairs are near.

A task goes down to its packets from the root, and notes on the way which nodes are out of their
reach. Their walks start below those.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libcpp cimport bool as cpp_bool
from libcpp.atomic cimport atomic, memory_order_relaxed

from mathops._cluster.density.core_sets cimport ALONE, ROOT, UNCLAIMED, CoreSets
from mathops._pairs.ruler cimport reach, reach_length, sure_reach
from mathops._pairs.tree.kd_tree cimport COPIES, MOST_DEPTH, Node
from mathops._pairs.tree.tree_search cimport RUN, Searcher, TreeSearch, must_stop
from mathops._pairs.tree.walk cimport descend, is_at_leaf, load_packet, resume, start_walk
from mathops._simd.tree_api cimport PACKET_SIZE, SUM_OF_SIZES, SUM_OF_SQUARES, Span

cdef enum:
    LEAF_SIZE = 32  # scanning so many points costs about what it takes to rule out half of them
    # In place of a node's root:
    UNKNOWN = -1
    NO_CORES = -2

cdef enum Stage:
    COUNT, JOIN, CLAIM

cdef double ROUNDING = 2.0**-44  # of a rough sum between boxes
cdef double HEAD_START = 1 / 32.0  # of the budget, as the first queries may be the costly ones


cdef struct Reach:  # of `eps`, from a box
    double length, limit  # no larger difference or rough sum is within it
    double sure  # no rough sum up to this is beyond it


cdef struct Queries:  # those of a packet
    int32_t[MOST_DEPTH + 1] path  # from the root to their leaf
    const double* box  # of that leaf
    Reach reach
    unsigned lanes  # that are still walking
    bint is_narrow  # they are all within `eps` of each other
    int64_t scanned
    int64_t[PACKET_SIZE] lacking  # weight
    int32_t[PACKET_SIZE] firsts  # the first row of each one's cluster, as last seen


@cython.final
cdef class TreeLinks(TreeSearch):
    """A row is core once the `weights` within `eps`, its own included, add up to `least`.

    None stands for weights of 1.
    """

    cdef CoreSets sets
    cdef Stage stage
    cdef double eps
    cdef Reach reach  # unless it depends on the box
    cdef int64_t least
    cdef bint is_weighted
    cdef int64_t[::1] weights, node_weights
    cdef int32_t[::1] node_roots  # as last seen, so perhaps no longer roots
    cdef double budget
    cdef atomic[int64_t] spent

    def __init__(self, tree, ruler, make_scorer, double eps, weights, int64_t least):
        TreeSearch.__init__(self, tree, ruler, make_scorer)
        self.eps, self.least, self.is_weighted = eps, least, weights is not None
        self.reach = self.reach_at(0)
        rows = np.asarray(self.tree.rows)
        if self.is_weighted:
            self.weights = weights = weights[rows]
            self.weigh_nodes()
        is_core = np.broadcast_to(weights >= least if self.is_weighted else least <= 1, len(rows))
        self.sets = CoreSets(rows, is_core)
        self.node_roots = np.full(self.tree.nodes.shape[0], UNKNOWN, np.int32)

    @property
    def reaches_infinity(self):
        """Tell whether a point with an infinite coordinate may have neighbours. It finds none."""
        return self.ruler.least_of_infinite <= self.eps or self.reach.limit == INFINITY

    def cluster(self, double budget, int threads, report):
        """Return the labels and the core rows, or None rather than scan over `budget` points."""
        self.budget = budget
        for self.stage in COUNT, JOIN, CLAIM:
            self.spent.store(0)
            self.search(self.tree, threads, report)
            if self.stopped.load():
                return None
        return self.sets.number(threads)

    cdef int weigh_nodes(self) except -1:
        """No sum goes beyond `least`, so none overflows."""
        cdef Py_ssize_t number, position
        cdef int64_t total
        cdef Node node
        self.node_weights = np.empty(self.tree.nodes.shape[0], np.int64)
        for number in reversed(range(self.tree.nodes.shape[0])):
            node, total = self.tree.nodes[number], 0
            if node.children > 0:
                total = self.node_weights[node.children] + self.node_weights[node.children + 1]
            for position in range(node.start, node.stop if node.children <= 0 else 0):
                total = min(total + self.weights[position], self.least)
            self.node_weights[number] = min(total, self.least)
        return 0

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Searcher s
        cdef Queries q
        cdef Py_ssize_t start = task * self.task_size
        cdef Span own = Span(start, min(start + self.task_size, self.query_count))
        s.thread, s.unpolled, s.space = thread, 0, self.tree.space
        if own.start < self.tree.regular_count and self.reserve(&s, RUN):
            q.path[0] = 0
            self.serve_node(&s, &q, own, 0, 0)
        self.units_done.fetch_add((own.stop - own.start) * self.tree.row_count)

    cdef void serve_node(
        self, Searcher* s, Queries* q, Span own, Py_ssize_t depth, Py_ssize_t top
    ) noexcept nogil:
        """Serve a task's points in ``path[depth]``, whose neighbours are all in ``path[top]``."""
        cdef Node node = self.tree.nodes[q.path[depth]]
        cdef Py_ssize_t side
        own = Span(max(own.start, node.start), min(own.stop, node.stop))
        if own.start >= own.stop or self.stopped.load():
            return
        q.box = &self.tree.boxes[q.path[depth], 0, 0]
        q.reach = self.reach_from(q.box)
        q.is_narrow = self.farthest(q.box, q.box) <= q.reach.sure
        if self.stage == COUNT and q.is_narrow and self.weight_of_node(q.path[depth]) >= self.least:
            self.make_one_set(own, q.path[depth])
            return
        while top < depth and self.is_beyond(q, self.sibling(q.path[top], q.path[top + 1])):
            top += 1
        for side in range(2 if node.children > 0 else 0):
            q.path[depth + 1] = node.children + side
            self.serve_node(s, q, own, depth + 1, top)
        while node.children <= 0 and own.start < own.stop and not must_stop(self, s, 1):
            s.position = own.start
            own.start = min(own.start + PACKET_SIZE, own.stop)
            if self.open_lanes(s, q, own.start - s.position):
                self.walk(s, q, q.path[top])

    cdef inline Reach reach_at(self, double length) noexcept nogil:
        return Reach(
            reach_length(self.ruler, self.eps, length) * (1 + ROUNDING),
            reach(self.ruler, self.eps, length),
            sure_reach(self.ruler, self.eps, length),
        )

    cdef inline Reach reach_from(self, const double* box) noexcept nogil:
        cdef double length = 0
        cdef Py_ssize_t c
        if not self.ruler.pad_per_length:
            return self.reach
        for c in range(self.tree.space.width):
            length += max(fabs(box[2 * c]), fabs(box[2 * c + 1]))
        return self.reach_at(length)

    cdef inline Py_ssize_t sibling(self, Py_ssize_t parent, Py_ssize_t child) noexcept nogil:
        return 2 * self.tree.nodes[parent].children + 1 - child

    cdef inline bint is_beyond(self, Queries* q, Py_ssize_t node) noexcept nogil:
        """Tell from any one column that a node is out of the queries' reach."""
        cdef const double* a = q.box
        cdef const double* b = &self.tree.boxes[node, 0, 0]
        cdef double diff, half, around
        cdef Py_ssize_t c
        for c in range(self.tree.space.width):
            diff = max(a[2 * c] - b[2 * c + 1], b[2 * c] - a[2 * c + 1])
            half = self.tree.space.half_box[c]
            around = (half - max(-a[2 * c], a[2 * c + 1])) + (half - max(-b[2 * c], b[2 * c + 1]))
            if min(diff, around) * self.tree.space.scale[c] > q.reach.length:
                return True
        return False

    cdef bint open_lanes(self, Searcher* s, Queries* q, Py_ssize_t count) noexcept nogil:
        """Load a packet with the lanes open that this stage is for, unless there are none."""
        cdef Py_ssize_t lane
        cdef int32_t state
        q.lanes = q.scanned = 0
        for lane in range(count):
            state = self.sets.state_of(s.position + lane)
            q.lanes |= (state >= ROOT if self.stage == JOIN else state == UNCLAIMED) << lane
        if not q.lanes:
            return False
        load_packet(&s.walk.packet, self.tree, s.position, count, -1)
        for lane in range(count):
            s.walk.packet.limits.of[lane] = q.reach.limit if q.lanes >> lane & 1 else -1
            q.lacking[lane], q.firsts[lane] = self.least, INT32_MAX
        self.follow_roots(s, q)
        return True

    cdef void walk(self, Searcher* s, Queries* q, Py_ssize_t top) noexcept nogil:
        cdef unsigned lanes
        start_walk(&s.walk, self.tree, LEAF_SIZE)
        s.scoring_loops, s.walk.pending[0].node = s.walk.loops, top
        while q.lanes and resume(&s.walk) and not must_stop(self, s, 1):
            while True:
                lanes = self.count_whole(s, q) if self.stage == COUNT else self.unjoined(s, q)
                if lanes and is_at_leaf(&s.walk, self.tree):
                    self.visit_leaf(s, q, lanes)
                    break
                if not (lanes and descend(&s.walk, self.tree)):
                    break
        if self.stage == COUNT and not self.is_weighted:
            self.mark_alone(s, q)
        if self.budget < INFINITY:
            self.charge(s, q.scanned + PACKET_SIZE * s.walk.forks)

    cdef inline double farthest(self, const double* a, const double* b) noexcept nogil:
        """Bound the rough sums between two boxes. The way round a periodic one is only shorter."""
        cdef double diff, total = 0
        cdef Py_ssize_t c
        for c in range(self.tree.space.width):
            diff = max(a[2 * c + 1] - b[2 * c], b[2 * c + 1] - a[2 * c]) * self.tree.space.scale[c]
            if self.tree.norm == SUM_OF_SQUARES:
                total += diff * diff
            else:
                total = total + diff if self.tree.norm == SUM_OF_SIZES else max(total, diff)
        return total * (1 + ROUNDING)

    cdef inline bint is_whole(self, Searcher* s, Queries* q) noexcept nogil:
        """Tell whether each point of the walk's node is within `eps` of each query."""
        cdef const double* box = &self.tree.boxes[s.walk.node, 0, 0]
        return q.is_narrow and self.farthest(q.box, box) <= q.reach.sure

    cdef void visit_leaf(self, Searcher* s, Queries* q, unsigned lanes) noexcept nogil:
        cdef Node leaf = self.tree.nodes[s.walk.node]
        cdef Span span = Span(leaf.start, leaf.start + 1 if leaf.children == COPIES else leaf.stop)
        cdef Py_ssize_t lane
        if self.stage == JOIN and self.is_whole(s, q):
            self.join_whole(s, q, span)
            return
        for lane in range(s.walk.packet.count):
            if not lanes >> lane & 1:
                continue
            if self.stage == COUNT:
                self.count_span(s, q, lane, span)
            elif self.link_span(s, q, lane, span):
                self.follow_roots(s, q)
                lanes &= self.unjoined(s, q)
        self.follow_roots(s, q)

    cdef inline Py_ssize_t find(
        self, Searcher* s, Queries* q, Py_ssize_t lane, Span* span
    ) noexcept nogil:
        """List a lane's neighbours among the first points of a span, and take those off it."""
        cdef Span part = Span(span.start, min(span.stop, span.start + RUN))
        cdef int32_t* positions = s.positions.data()
        cdef cpp_bool is_sure
        cdef Py_ssize_t at, kept = 0, count = s.walk.loops.scan(
            &s.space, &s.walk.packet, lane, &part, 1, q.reach.sure, positions, &is_sure
        )
        q.scanned += part.stop - part.start
        span.start = span.stop if must_stop(self, s, part.stop - part.start) else part.stop
        if is_sure or not count:
            return count
        s.queries[lane] = self.tree.rows[s.position + lane]
        for at in range(count):
            s.rows[at] = self.tree.rows[positions[at]]
        self.score(s, lane, count)
        for at in range(count):
            positions[kept] = positions[at]
            kept += s.distances[at] <= self.eps
        return kept

    # The first walk.

    cdef inline int64_t weight_of_node(self, Py_ssize_t node) noexcept nogil:
        if self.is_weighted:
            return self.node_weights[node]
        return self.tree.nodes[node].stop - self.tree.nodes[node].start

    cdef void make_one_set(self, Span span, Py_ssize_t node) noexcept nogil:
        """Make cores of some points of a node whose points are enough, and all near each other."""
        cdef int32_t position, root = span.start
        for position in range(span.start, span.stop):
            root = position if self.tree.rows[position] < self.tree.rows[root] else root
        for position in range(span.start, span.stop):
            self.sets.set_state(position, ROOT if position == root else root)
        if span.stop - span.start == self.tree.nodes[node].stop - self.tree.nodes[node].start:
            self.node_roots[node] = root

    cdef inline bint add(
        self, Searcher* s, Queries* q, Py_ssize_t lane, int64_t weight
    ) noexcept nogil:
        """Add to the weight near a lane, and close it if that makes it core."""
        q.lacking[lane] -= weight
        if q.lacking[lane] > 0:
            return False
        self.sets.set_state(s.position + lane, ROOT)
        s.walk.packet.limits.of[lane] = -1
        q.lanes &= ~(1u << lane)
        return True

    cdef inline unsigned count_whole(self, Searcher* s, Queries* q) noexcept nogil:
        """Add the walk's node at once if it can be. Otherwise return the lanes that need it."""
        cdef Py_ssize_t lane
        if not self.is_whole(s, q):
            return s.walk.lanes
        for lane in range(s.walk.packet.count):
            if s.walk.lanes >> lane & 1:
                self.add(s, q, lane, self.weight_of_node(s.walk.node))
        return 0

    cdef inline void count_span(
        self, Searcher* s, Queries* q, Py_ssize_t lane, Span span
    ) noexcept nogil:
        cdef Py_ssize_t at, count
        cdef int64_t weight
        while span.start < span.stop:
            weight = count = self.find(s, q, lane, &span)
            if self.tree.nodes[s.walk.node].children == COPIES:
                weight = count * self.weight_of_node(s.walk.node)
            elif self.is_weighted:
                weight = 0
                for at in range(count):
                    weight = min(weight + self.weights[s.positions[at]], self.least)
            if self.add(s, q, lane, weight):
                return

    cdef inline void mark_alone(self, Searcher* s, Queries* q) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(s.walk.packet.count):
            if q.lanes >> lane & 1 and q.lacking[lane] == self.least - 1:
                self.sets.set_state(s.position + lane, ALONE)

    # The other two.

    cdef inline int32_t root_of_node(self, Searcher* s) noexcept nogil:
        """Return a member of the set that has all the node's core points, if there is one yet."""
        cdef int32_t* node_roots = &self.node_roots[0]
        cdef int32_t other, common = load(node_roots + s.walk.node)
        cdef Node node = self.tree.nodes[s.walk.node]
        cdef Py_ssize_t position
        if common != UNKNOWN:
            return common
        if is_at_leaf(&s.walk, self.tree):
            common = NO_CORES
            # Each of many copies joins the first by itself. The last points are joined last.
            for position in reversed(
                range(node.start, node.start + 1 if node.children == COPIES else node.stop)
            ):
                if self.sets.is_core(position):
                    other = self.sets.root_of(position)
                    if common != NO_CORES and common != other:
                        return UNKNOWN
                    common = other
        else:
            common, other = load(node_roots + node.children), load(node_roots + node.children + 1)
            if common == UNKNOWN or other == UNKNOWN:
                return UNKNOWN
            if min(common, other) >= 0:
                if self.sets.root_of(common) != self.sets.root_of(other):
                    return UNKNOWN
            common = max(common, other)
        (<atomic[int32_t]*>(node_roots + s.walk.node)).store(common, memory_order_relaxed)
        return common

    cdef inline unsigned unjoined(self, Searcher* s, Queries* q) noexcept nogil:
        """Return the lanes to which the walk's node may bring another cluster, or a lower one."""
        cdef Py_ssize_t lane
        cdef unsigned lanes = 0
        if self.stage == JOIN:
            if self.tree.nodes[s.walk.node].start >= s.position + s.walk.packet.count:
                return 0
        cdef int32_t first, common = self.root_of_node(s)
        if common < 0:
            return s.walk.lanes if common == UNKNOWN else 0
        first = self.tree.rows[self.sets.root_of(common)]
        for lane in range(s.walk.packet.count):
            if self.stage == JOIN:
                lanes |= (first != q.firsts[lane]) << lane
            else:
                lanes |= (first < q.firsts[lane]) << lane
        return s.walk.lanes & lanes

    cdef inline void follow_roots(self, Searcher* s, Queries* q) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(s.walk.packet.count if self.stage == JOIN else 0):
            if q.lanes >> lane & 1:
                q.firsts[lane] = self.tree.rows[self.sets.root_of(s.position + lane)]

    cdef void join_whole(self, Searcher* s, Queries* q, Span span) noexcept nogil:
        cdef Py_ssize_t at
        cdef int32_t root = -1
        for at in range(s.walk.packet.count):
            if q.lanes >> at & 1:
                root = s.position + at if root < 0 else self.sets.join(root, s.position + at)
        for at in range(span.start, span.stop):
            if self.sets.is_core(at):
                root = self.sets.join(root, at)
        self.follow_roots(s, q)

    cdef inline bint link_span(
        self, Searcher* s, Queries* q, Py_ssize_t lane, Span span
    ) noexcept nogil:
        """Link a lane to the cores of a leaf. Tell whether it has thereby joined them all."""
        cdef bint is_one_set = load(&self.node_roots[s.walk.node]) != UNKNOWN
        cdef int32_t position, root = s.position + lane
        cdef Py_ssize_t at
        if self.stage == JOIN:
            span.stop = min(span.stop, root)
        while span.start < span.stop:
            for at in range(self.find(s, q, lane, &span)):
                position = s.positions[at]
                if not self.sets.is_core(position):
                    continue
                if self.stage == JOIN:
                    root = self.sets.join(root, position)
                else:
                    root = self.sets.claim(s.position + lane, position)
                q.firsts[lane] = self.tree.rows[root]
                if is_one_set:
                    return True
        return False

    cdef void charge(self, Searcher* s, int64_t scanned) noexcept nogil:
        """Stop if the queries so far have spent more than their share of the budget."""
        cdef double share = <double>s.position / self.query_count + HEAD_START
        if self.spent.fetch_add(scanned) > share * self.budget:
            self.stop()


cdef inline int32_t load(int32_t* shared) noexcept nogil:
    return (<atomic[int32_t]*>shared).load(memory_order_relaxed)
