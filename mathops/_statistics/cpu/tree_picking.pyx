"""Picks the farthest rows in a k-d tree, whose nodes each know their own farthest row."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool as cpp_bool
from libcpp.vector cimport vector

from mathops._base.runtime cimport ceil_div, target
from mathops._cluster.cpu.subtrees cimport cut_tree
from mathops._pairs.ruler cimport ARC, Ruler, reach
from mathops._pairs.tree.kd_tree cimport Node, Tree, coordinate
from mathops._pairs.tree.walk cimport load_packet, walk_loops
from mathops._simd.statistics_api cimport statistics_loops
from mathops._simd.tree_api cimport PACKET_SIZE, TREE_PADDING, Lanes, Packet, Span, WalkFunctions
from mathops._statistics.cpu.picking cimport Picker

cdef enum:
    LEAF_ROWS = 128  # testing smaller boxes costs more than scanning what they would leave out
    SUBTREES = 256  # a round reaches them unevenly, so each of 16 threads needs many
    SHARED_ROWS = 128  # picks that are each nearest to so many rows repay rounds on all threads
    ROUND_PICKS = 128  # the more there are, the more rows a round refuses
    SPARE_REFUSALS = 8  # a round ends when so many more rows were refused than were picked

LEAF_SIZE = LEAF_ROWS


cdef struct Farthest:  # the row of a node that is farthest from the picks
    double distance
    double reach  # a pick with a larger rough sum is nearer to none of the node's rows
    int32_t row, position


cdef struct Pick:
    Packet packet
    int64_t row


cdef enum Step:
    START
    PICK_ROUND
    APPLY_ROUND
    PICK_REST


@cython.final
cdef class TreePicker(Picker):
    """Each pick visits the nodes whose box is nearer to it than their farthest row is to the rest.

    The tree has leaves of `LEAF_SIZE` and no non-finite rows, and `least` is in its order.
    """

    cdef Tree tree
    cdef Ruler ruler
    cdef const WalkFunctions* loops
    cdef const double[::1] first_distances  # by row
    cdef Farthest[::1] farthest  # by node
    cdef double longest  # no row's coordinates are longer
    cdef const Py_ssize_t[::1] given  # the positions of the given picks, after the first
    cdef vector[Py_ssize_t] subtrees, above
    cdef Py_ssize_t subtree_rows
    cdef Step step
    cdef readonly Py_ssize_t round_count
    cdef Py_ssize_t[ROUND_PICKS] pending  # the positions of the last picks
    cdef Py_ssize_t pending_count
    cdef vector[Packet] packets  # the coordinates of the pending picks

    def __init__(self, scorer, picks, distances, least, threads, report, Tree tree, Ruler ruler):
        cdef Py_ssize_t c
        Picker.__init__(self, scorer, picks, distances, np.empty_like(least), threads, report)
        self.first_distances = least
        self.tree, self.ruler, self.loops = tree, ruler, walk_loops(tree, tree.norm, tree.gap)
        self.farthest = np.empty(len(tree.nodes), FARTHEST)
        for c in range(tree.space.width if ruler.pad_per_length else 0):
            self.longest += max(fabs(tree.boxes[0, c, 0]), fabs(tree.boxes[0, c, 1]))
        self.packets.resize(ceil_div(ROUND_PICKS, PACKET_SIZE))
        self.subtree_rows = max(tree.row_count // SUBTREES, <Py_ssize_t>LEAF_ROWS)
        cut_tree(tree, 0, self.subtree_rows, &self.subtrees, &self.above)

    def pick_all(self, given):
        """Go on with the rows at these positions, and then with the farthest."""
        self.given = given
        self.run_by_subtree(START)
        while self.picked * SHARED_ROWS < self.tree.row_count:
            self.run_alone(PICK_ROUND)
            if not self.pending_count:
                return
            self.run_by_subtree(APPLY_ROUND)
            self.round_count += 1
        self.run_alone(PICK_REST)

    cdef int run_alone(self, Step step) except -1:
        self.step = step
        return self.execute(1, 1)

    cdef int run_by_subtree(self, Step step) except -1:
        self.step = step
        self.execute(self.subtrees.size(), self.threads)
        for number in self.above:
            self.follow_children(number)
        return 0

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.step == START:
            self.start_subtree(self.subtrees[task])
        elif self.step == PICK_ROUND:
            self.pick_round()
        elif self.step == APPLY_ROUND:
            self.apply_round(thread, self.subtrees[task])
        else:
            self.pick_rest()

    cdef inline bint is_next_given(self) noexcept nogil:
        return self.picked <= self.given.shape[0]

    cdef Py_ssize_t next_position(self) noexcept nogil:
        """Locate the next given row, or else the root's farthest. Return -1 at the end."""
        if self.is_next_given():
            return self.given[self.picked - 1]
        if self.picked == self.picks.shape[0] or self.farthest[0].distance == 0:
            return -1
        return self.farthest[0].position

    cdef void take(self, Py_ssize_t position) noexcept nogil:
        self.record(self.tree.rows[position], self.least[position])
        self.least[position] = 0

    cdef inline void load(self, Py_ssize_t position, Pick* pick) noexcept nogil:
        pick.row = self.tree.rows[position]
        load_packet(&pick.packet, self.tree, position, 1, INFINITY)

    cdef void pick_rest(self) noexcept nogil:
        cdef Pick pick
        cdef Py_ssize_t position = self.next_position()
        while position >= 0 and not self.should_stop(0):
            self.take(position)
            self.load(position, &pick)
            self.update(0, &pick, 0)
            position = self.next_position()

    cdef void pick_round(self) noexcept nogil:
        """Make several picks, which stay *pending*: only the rows that come up next meet them.

        Every other row's distance is then an upper bound. So the root's farthest row is the true
        one if no pending pick is nearer to it.
        """
        cdef Py_ssize_t position = self.next_position(), refused = 0
        self.pending_count = 0
        while position >= 0 and self.pending_count < ROUND_PICKS:
            if self.meet_pending(position) and not self.is_next_given():
                refused += 1
            else:
                self.take(position)
                self.add_pending(position)
            self.follow_path(0, position)
            if refused > SPARE_REFUSALS + self.pending_count:
                return
            position = self.next_position()

    cdef void add_pending(self, Py_ssize_t position) noexcept nogil:
        cdef Packet* packet = &self.packets[self.pending_count // PACKET_SIZE]
        cdef Py_ssize_t c, lane = self.pending_count % PACKET_SIZE
        for c in range(self.tree.space.width):
            packet.coordinates[c].of[lane] = coordinate(
                &self.tree.space, self.tree.real, c, position
            )
        packet.count = lane + 1
        self.pending[self.pending_count] = position
        self.pending_count += 1

    cdef Py_ssize_t list_reaching(self, Py_ssize_t number, int64_t* positions) noexcept nogil:
        """List the pending picks that may be nearer to some row of a node. Count them."""
        cdef Py_ssize_t side = 1 - number % 2  # a left child has an odd number
        cdef Py_ssize_t at, count = 0
        cdef Lanes[2] bounds
        for at in range(self.pending_count):
            if number and at % PACKET_SIZE == 0:
                self.loops.fork(
                    &self.tree.space, &self.packets[at // PACKET_SIZE],
                    &self.tree.boxes[number - side, 0, 0], bounds,
                )
            positions[count] = self.pending[at]
            count += not number or bounds[side].of[at % PACKET_SIZE] <= self.farthest[number].reach
        return count

    cdef bint meet_pending(self, Py_ssize_t position) noexcept nogil:
        """Lower a row's distance by the pending picks, and tell whether it fell."""
        cdef int64_t[ROUND_PICKS] rows
        cdef double[ROUND_PICKS] scores
        cdef double before = self.least[position]
        cdef Py_ssize_t at, count, number = 0
        while not is_leaf(self.tree.nodes[number]):
            number = self.child_holding(number, position)
        count = self.list_reaching(number, rows)
        for at in range(count):
            rows[at] = self.tree.rows[rows[at]]
        self.scorer.score(self, 0, self.tree.rows[position], rows, count, scores)
        for at in range(count):
            self.least[position] = min(self.least[position], scores[at])
        return self.least[position] < before

    cdef void apply_round(self, int thread, Py_ssize_t number) noexcept nogil:
        cdef int64_t[ROUND_PICKS] positions
        cdef Pick pick
        cdef Py_ssize_t at
        for at in range(self.list_reaching(number, positions)):
            if not self.should_stop(thread):
                self.load(positions[at], &pick)
                self.update(thread, &pick, number)

    cdef void start_subtree(self, Py_ssize_t number) noexcept nogil:
        cdef Node node = self.tree.nodes[number]
        cdef Py_ssize_t at
        if is_leaf(node):
            for at in range(node.start, node.stop):
                self.least[at] = self.first_distances[self.tree.rows[at]]
            self.find_farthest(number)
        else:
            self.start_subtree(node.children)
            self.start_subtree(node.children + 1)
            self.follow_children(number)

    cdef void update(self, int thread, Pick* pick, Py_ssize_t number) noexcept nogil:
        cdef Node node = self.tree.nodes[number]
        cdef Farthest* known = &self.farthest[number]
        cdef Lanes[2] bounds
        cdef Py_ssize_t side
        if is_leaf(node):
            pick.packet.limits.of[0] = known.reach
            while node.start < node.stop:  # a leaf of copies may be of any size
                self.scan(thread, pick, Span(node.start, min(node.start + LEAF_ROWS, node.stop)))
                node.start += LEAF_ROWS
            if self.least[known.position] != known.distance:
                self.find_farthest(number)
            return
        self.loops.fork(
            &self.tree.space, &pick.packet, &self.tree.boxes[node.children, 0, 0], bounds
        )
        for side in range(2):
            if bounds[side].of[0] <= self.farthest[node.children + side].reach:
                self.update(thread, pick, node.children + side)
        self.follow_children(number)

    cdef void scan(self, int thread, const Pick* pick, Span span) noexcept nogil:
        cdef const Packet* packet = &pick.packet
        cdef int32_t[LEAF_ROWS + TREE_PADDING] positions
        cdef double[LEAF_ROWS + TREE_PADDING] scores
        cdef int64_t[LEAF_ROWS] rows
        cdef double* least = &self.least[0]
        cdef cpp_bool is_sure
        cdef Py_ssize_t at, count = self.loops.scan(
            &self.tree.space, packet, 0, &span, 1, 0, positions, &is_sure
        )
        if self.ruler.has_formula and self.ruler.form == ARC:
            self.loops.score_arcs(&self.tree.space, packet, 0, positions, count, scores)
        elif not (self.ruler.has_formula and self.loops.score(
            &self.tree.space, &self.ruler.formula, packet, 0, positions, count, scores
        )):
            for at in range(count):
                rows[at] = self.tree.rows[positions[at]]
            self.scorer.score(self, thread, pick.row, rows, count, scores)
        for at in range(count):
            least[positions[at]] = min(least[positions[at]], scores[at])

    cdef void find_farthest(self, Py_ssize_t number) noexcept nogil:
        cdef Node node = self.tree.nodes[number]
        cdef Py_ssize_t at = node.start + statistics_loops(target()).find_farthest(
            &self.least[node.start], &self.tree.rows[node.start], node.stop - node.start
        )
        self.farthest[number] = Farthest(
            self.least[at], reach(self.ruler, self.least[at], self.longest), self.tree.rows[at], at
        )

    cdef void follow_path(self, Py_ssize_t number, Py_ssize_t position) noexcept nogil:
        """Find the farthest rows again, in the nodes that hold this position."""
        if is_leaf(self.tree.nodes[number]):
            self.find_farthest(number)
        else:
            self.follow_path(self.child_holding(number, position), position)
            self.follow_children(number)

    cdef inline Py_ssize_t child_holding(
        self, Py_ssize_t number, Py_ssize_t position
    ) noexcept nogil:
        cdef Py_ssize_t left = self.tree.nodes[number].children
        return left + (position >= self.tree.nodes[left].stop)

    cdef inline void follow_children(self, Py_ssize_t number) noexcept nogil:
        cdef Farthest* two = &self.farthest[self.tree.nodes[number].children]
        self.farthest[number] = two[
            (two[1].distance > two[0].distance)
            | ((two[1].distance == two[0].distance) & (two[1].row < two[0].row))
        ]


FARTHEST = np.dtype([("distance", float), ("reach", float), ("row", "i4"), ("position", "i4")])


cdef inline bint is_leaf(Node node) noexcept nogil:
    return node.children <= 0
