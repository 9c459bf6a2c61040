"""Picks the farthest rows, under any metric, without measuring every row against every pick."""

import numpy as np

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libcpp.algorithm cimport make_heap, pop_heap, push_heap
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from mathops._base.runtime cimport Job, ceil_div, clamp
from mathops._distance.cpu.scorer cimport Scorer

cdef enum:
    BATCH = 16  # picks that a row meets before its distance is looked at again
    PRUNED_BATCH = 128  # picks that it looks at in one turn, if a pivot rules out most
    TASKS_PER_THREAD = 16  # rows differ widely in the picks that they have to meet
    MOST_TASK_ROWS = 128  # they stay in the level 2 cache, and a batch of picks in level 1


cdef class Picker(Job):
    """Fills `picks` and their `distances`, from the first `picked` on.

    `least` has each row's least distance to the picks, which is 0 once it is picked itself. A
    picker stops early when all rows that are left are at 0.
    """

    def __init__(self, Scorer scorer, picks, distances, least, int threads, report):
        self.scorer, self.threads, self.report = scorer, threads, report
        self.picks, self.distances, self.least = picks, distances, least
        self.picked = 1

    cdef void record(self, int64_t row, double distance) noexcept nogil:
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
    cdef bint is_picking  # on one thread, or else it updates distances on all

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
