"""Two ways to pick the farthest rows without measuring every row against every pick.

Both keep each row's least distance to the picks, which is 0 once it is picked itself. They stop
early when all rows that are left are at 0.
"""

import numpy as np

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool as cpp_bool
from libcpp.algorithm cimport make_heap, pop_heap, push_heap
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from mathops._base.runtime cimport Job, ceil_div, clamp, target
from mathops._cluster.cpu.subtrees cimport cut_tree
from mathops._distance.cpu.scorer cimport Scorer
from mathops._pairs.ruler cimport ARC, Ruler, reach
from mathops._pairs.tree.kd_tree cimport Node, Tree
from mathops._pairs.tree.walk cimport load_packet, walk_loops
from mathops._simd.statistics_api cimport statistics_loops
from mathops._simd.tree_api cimport TREE_PADDING, Lanes, Packet, Span, WalkFunctions

cdef enum:
    BATCH = 16  # picks that a row meets before its distance is looked at again
    PRUNED_BATCH = 128  # picks that it looks at in one turn, if a pivot rules out most
    TASKS_PER_THREAD = 16  # rows differ widely in the picks that they have to meet
    MOST_TASK_ROWS = 128  # they stay in the level 2 cache, and a batch of picks in level 1
    LEAF_ROWS = 128  # testing smaller boxes costs more than scanning what they would leave out
    SUBTREES = 64  # a few for each of 16 threads
    SHARED_ROWS = 16384  # a pick that is nearest to so many rows repays waking the threads


cdef class Picker(Job):
    """Fills `picks` and their `distances`, from the first `picked` on."""

    cdef Scorer scorer
    cdef int threads
    cdef int64_t[::1] picks
    cdef double[::1] distances, least
    cdef readonly Py_ssize_t picked
    cdef bint is_picking  # on one thread, or else it updates distances on all

    def __init__(self, Scorer scorer, picks, distances, least, int threads, report):
        self.scorer, self.threads, self.report = scorer, threads, report
        self.picks, self.distances, self.least = picks, distances, least
        self.picked = 1

    cdef inline void record(self, int64_t row, double distance) noexcept nogil:
        self.picks[self.picked], self.distances[self.picked] = row, distance
        self.picked += 1
        self.units_done.fetch_add(self.least.shape[0])


ctypedef pair[double, int64_t] Contender  # a distance, and minus its row


@cython.final
cdef class LazyPicker(Picker):
    """A row meets the picks in their order, and only while it could be the farthest.

    Its distance to those that it has met bounds the true one, whatever the metric. Under a
    p-norm, a pick is also passed over if its length from a pivot differs too much from the row's.
    """

    cdef Py_ssize_t[::1] met  # by row
    cdef const Py_ssize_t[::1] rows  # that are to catch up
    cdef Py_ssize_t task_size
    cdef double floor
    cdef vector[Contender] heap
    cdef const double[::1] lengths  # from the pivot, by row
    cdef double relative_error, absolute_error  # of a length
    cdef readonly bint has_pivot
    cdef bint is_squared

    def __init__(self, scorer, picks, distances, least, threads, report):
        Picker.__init__(self, scorer, picks, distances, least, threads, report)
        self.met = np.ones(len(least), np.intp)

    def use_pivot(self, lengths, bint is_squared, double relative_error, double absolute_error):
        """A distance is a length, or else its square."""
        self.lengths, self.is_squared, self.has_pivot = lengths, is_squared, True
        self.relative_error, self.absolute_error = relative_error, absolute_error

    def take_given(self, const Py_ssize_t[::1] starts):
        """Pick these rows, of which the first is picked already."""
        cdef Py_ssize_t at
        self.catch_up(starts, 0)
        for at in range(1, len(starts)):
            self.record(starts[at], self.least[starts[at]])
            self.least[starts[at]] = 0

    def pick_down_to(self, double floor, rows):
        """Pick while the farthest row is at `floor` or beyond, as only `rows` can be.

        Return how many of them were still so far when they had met all earlier picks.
        """
        cdef Py_ssize_t at, count
        self.catch_up(rows, floor)
        self.heap.clear()
        for at in range(self.rows.shape[0]):
            if self.least[self.rows[at]] >= floor:
                self.heap.push_back(Contender(self.least[self.rows[at]], -self.rows[at]))
        count, self.is_picking = self.heap.size(), True
        self.execute(1, 1)
        return count

    cdef int catch_up(self, rows, double floor) except -1:
        self.rows, self.floor, self.is_picking = rows, floor, False
        self.task_size = clamp(len(rows) // (TASKS_PER_THREAD * self.threads), 1, MOST_TASK_ROWS)
        return self.execute(ceil_div(len(rows), self.task_size), self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t[MOST_TASK_ROWS] behind, stops  # of the rows that are not done
        cdef Py_ssize_t at, row, size, first = task * self.task_size, stop = 0, next_stop
        cdef Py_ssize_t turn = PRUNED_BATCH if self.has_pivot else BATCH
        if self.is_picking:
            self.pick_from_heap()
            return
        size = min(self.task_size, self.rows.shape[0] - first)
        for at in range(size):  # a given pick, which has no floor, meets only those before it
            behind[at], stops[at] = self.rows[first + at], self.picked if self.floor else first + at
        while size and not self.should_stop(thread):
            at, next_stop = 0, PY_SSIZE_T_MAX
            while at < size:
                row = behind[at]
                self.meet(thread, row, min(stop, stops[at]), self.floor)
                if self.met[row] < stops[at] and self.least[row] >= self.floor:
                    next_stop = min(next_stop, self.met[row] + turn)
                    at += 1
                else:
                    size -= 1
                    behind[at], stops[at] = behind[size], stops[size]
            stop = next_stop

    cdef inline void meet(
        self, int thread, Py_ssize_t row, Py_ssize_t stop, double floor
    ) noexcept nogil:
        """Lower a row's distance by the picks up to `stop`, until it is below `floor`."""
        cdef double[BATCH] scores
        cdef int64_t[BATCH] listed
        cdef const int64_t* picks = listed
        cdef double least
        cdef Py_ssize_t at, size
        while self.met[row] < stop and self.least[row] >= floor:
            if self.has_pivot:
                size = self.list_near_picks(row, stop, listed)
            else:
                size = min(stop - self.met[row], <Py_ssize_t>BATCH)
                picks = &self.picks[self.met[row]]
                self.met[row] += size
            if size:
                self.scorer.score(self, thread, row, picks, size, scores)
            least = self.least[row]
            for at in range(size):
                least = min(least, scores[at])
            self.least[row] = least

    cdef inline Py_ssize_t list_near_picks(
        self, Py_ssize_t row, Py_ssize_t stop, int64_t* listed
    ) noexcept nogil:
        """List the next picks that could lower a row's distance, and count all so far as met.

        Two rows are at least as far apart as their lengths are. A pick that is nearer than `least`
        has a length below `own + least`, so the three errors are within the margin.
        """
        cdef double own = self.lengths[row]
        cdef double least = sqrt(self.least[row]) if self.is_squared else self.least[row]
        cdef double widest = least + 3 * (self.relative_error * (own + least) + self.absolute_error)
        cdef Py_ssize_t size = 0, at = self.met[row]
        while at < stop and size < BATCH:
            listed[size] = self.picks[at]
            size += fabs(self.lengths[self.picks[at]] - own) <= widest
            at += 1
        self.met[row] = at
        return size

    cdef void pick_from_heap(self) noexcept nogil:
        cdef Contender* heap = self.heap.data()
        cdef Py_ssize_t row, size = self.heap.size()
        make_heap(heap, heap + size)
        while size and self.picked < self.picks.shape[0] and not self.should_stop(0):
            pop_heap(heap, heap + size)
            size -= 1
            row = -heap[size].second
            if self.met[row] == self.picked:
                self.record(row, self.least[row])
                self.least[row] = 0
            else:
                self.meet(0, row, self.picked, heap[0].first if size else self.floor)
            if self.least[row] >= self.floor:
                heap[size].first = self.least[row]
                size += 1
                push_heap(heap, heap + size)


cdef struct Farthest:  # the row of a node that is farthest from the picks
    double distance
    double reach  # a pick with a larger rough sum is nearer to none of the node's rows
    int32_t row, position


@cython.final
cdef class TreePicker(Picker):
    """Each pick visits the nodes whose box is nearer to it than their farthest row is to the rest.

    The tree has no non-finite rows, and `least` is in its order.
    """

    cdef Tree tree
    cdef Ruler ruler
    cdef const WalkFunctions* loops
    cdef const double[::1] first_distances  # by row
    cdef Farthest[::1] farthest  # by node
    cdef double longest  # no row's coordinates are longer
    cdef const Py_ssize_t[::1] given  # the positions of the given picks, after the first
    cdef vector[Py_ssize_t] subtrees, above
    cdef Py_ssize_t position  # of the last pick, or negative while the subtrees are started

    def __init__(self, scorer, picks, distances, least, threads, report, Tree tree, Ruler ruler):
        cdef Py_ssize_t c
        Picker.__init__(self, scorer, picks, distances, np.empty_like(least), threads, report)
        self.first_distances = least
        self.tree, self.ruler, self.loops = tree, ruler, walk_loops(tree, tree.norm, tree.gap)
        self.farthest = np.empty(len(tree.nodes), FARTHEST)
        for c in range(tree.space.width if ruler.pad_per_length else 0):
            self.longest += max(fabs(tree.boxes[0, c, 0]), fabs(tree.boxes[0, c, 1]))
        most_rows = max(tree.row_count // SUBTREES, <Py_ssize_t>LEAF_ROWS)
        cut_tree(tree, 0, most_rows, &self.subtrees, &self.above)

    def pick_all(self, given):
        """Go on with the rows at these positions, and then with the farthest."""
        self.given, self.position = given, -1
        self.update_on_all_threads()
        while self.picked * SHARED_ROWS < self.tree.row_count and self.pick_next():
            self.update_on_all_threads()
        self.is_picking = True
        self.execute(1, 1)

    cdef int update_on_all_threads(self) except -1:
        self.execute(self.subtrees.size(), self.threads)
        for number in self.above:
            self.follow_children(number)
        return 0

    cdef bint pick_next(self) noexcept nogil:
        cdef bint is_given = self.picked <= self.given.shape[0]
        if self.picked == self.picks.shape[0] or not (is_given or self.farthest[0].distance > 0):
            return False
        self.position = self.given[self.picked - 1] if is_given else self.farthest[0].position
        self.record(self.tree.rows[self.position], self.least[self.position])
        self.least[self.position] = 0
        return True

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Packet pick
        if self.is_picking:
            while not self.should_stop(0) and self.pick_next():
                load_packet(&pick, self.tree, self.position, 1, INFINITY)
                self.update(0, &pick, 0)
        elif self.position < 0:
            self.start_subtree(self.subtrees[task])
        else:
            load_packet(&pick, self.tree, self.position, 1, INFINITY)
            self.update(thread, &pick, self.subtrees[task])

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

    cdef void update(self, int thread, Packet* pick, Py_ssize_t number) noexcept nogil:
        cdef Node node = self.tree.nodes[number]
        cdef Farthest* known = &self.farthest[number]
        cdef Lanes[2] bounds
        cdef Py_ssize_t side
        if is_leaf(node):
            pick.limits.of[0] = known.reach
            while node.start < node.stop:  # a leaf of copies may be of any size
                self.scan(thread, pick, Span(node.start, min(node.start + LEAF_ROWS, node.stop)))
                node.start += LEAF_ROWS
            if self.least[known.position] != known.distance:
                self.find_farthest(number)
            return
        self.loops.fork(&self.tree.space, pick, &self.tree.boxes[node.children, 0, 0], bounds)
        for side in range(2):
            if bounds[side].of[0] <= self.farthest[node.children + side].reach:
                self.update(thread, pick, node.children + side)
        self.follow_children(number)

    cdef void scan(self, int thread, const Packet* pick, Span span) noexcept nogil:
        cdef int32_t[LEAF_ROWS + TREE_PADDING] positions
        cdef double[LEAF_ROWS + TREE_PADDING] scores
        cdef int64_t[LEAF_ROWS] rows
        cdef double* least = &self.least[0]
        cdef cpp_bool is_sure
        cdef Py_ssize_t at, count = self.loops.scan(
            &self.tree.space, pick, 0, &span, 1, 0, positions, &is_sure
        )
        if self.ruler.has_formula and self.ruler.form == ARC:
            self.loops.score_arcs(&self.tree.space, pick, 0, positions, count, scores)
        elif not (self.ruler.has_formula and self.loops.score(
            &self.tree.space, &self.ruler.formula, pick, 0, positions, count, scores
        )):
            for at in range(count):
                rows[at] = self.tree.rows[positions[at]]
            self.scorer.score(self, thread, self.tree.rows[self.position], rows, count, scores)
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

    cdef inline void follow_children(self, Py_ssize_t number) noexcept nogil:
        cdef Farthest* two = &self.farthest[self.tree.nodes[number].children]
        self.farthest[number] = two[
            (two[1].distance > two[0].distance)
            | ((two[1].distance == two[0].distance) & (two[1].row < two[0].row))
        ]


FARTHEST = np.dtype([("distance", float), ("reach", float), ("row", "i4"), ("position", "i4")])


cdef inline bint is_leaf(Node node) noexcept nogil:
    return node.children <= 0 or node.stop - node.start <= LEAF_ROWS
