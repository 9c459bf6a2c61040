"""Sorts strings by their bytes, seven at a time. Missing values go last.

The next bytes of each string make a key. Strings whose keys tie form a *run*, which is sorted
again by the bytes after those. So the time follows the bytes that tell the strings apart.
"""

import numpy as np

from mathops._base import segments

from . import radix
from .choose import find_runs

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp
from libcpp.vector cimport vector

from mathops._base.runtime cimport RangeJob, first_row_from, prefetch
from mathops._grouping.keys cimport SMALLEST_TASK, TASK_SIZE, Item, cell_count, items_of, sort_items
from mathops._grouping.string_chunks cimport MISSING, Candidate, View

cnp.import_array()

cdef enum:
    KEY_BYTES = 7  # the eighth, lowest byte counts those that are left, up to GOES_ON
    GOES_ON = 8
    LONGEST_SERIAL_RUN = 1 << 14  # a longer one pays for the calls that share it among threads
    SKIPPED_BYTES = 64  # are compared at once while a whole run shares them: a cache line
    LOOK_AHEAD = 8  # strings: each takes two cache misses, of the 16 that a core keeps in flight
    SHORTEST_POLLED_RUN = 256  # makes reading the clock negligible

cdef enum Stage:
    READ_KEYS, FINISH_RUNS


cdef inline int64_t key_at(View view, int64_t depth) noexcept nogil:
    if view.length == MISSING:
        return INT64_MAX
    cdef const uint8_t* data = <const uint8_t*>view.data + depth
    cdef int64_t left = min(view.length - depth, <int64_t>GOES_ON)
    cdef uint64_t word = 0
    cdef int i
    for i in range(8):
        word = word << 8 | data[i]
    word &= ~(<uint64_t>UINT64_MAX >> 8 * min(left, <int64_t>KEY_BYTES))
    return (word | left) ^ INT64_MIN


cdef inline bint goes_on(int64_t key) noexcept nogil:
    return key & 0xff == GOES_ON


@cython.final
cdef class StringSort(RangeJob):
    """An item's value numbers its string. Once in place, its key is where its equals start."""

    cdef Stage stage
    cdef const Candidate* strings
    cdef Item* items
    cdef Item* spare
    cdef Py_ssize_t origin  # where the long run in hand starts
    cdef int64_t depth
    cdef const int64_t[::1] offsets  # of the runs within it
    cdef uint32_t[:, ::1] cells  # by thread

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_size, stop = min(start + self.task_size, self.size)
        cdef Py_ssize_t run, run_count
        if self.stage == READ_KEYS:
            if self.depth == 0:
                self.number(start, stop)
            self.read_keys(self.origin + start, self.origin + stop, self.depth)
            return
        run_count = self.offsets.shape[0] - 1
        for run in range(
            first_row_from(&self.offsets[0], run_count, start),
            first_row_from(&self.offsets[0], run_count, stop),
        ):
            start, stop = self.origin + self.offsets[run], self.origin + self.offsets[run + 1]
            if not goes_on(self.items[start].key):
                self.close(start, stop)
            elif stop - start <= LONGEST_SERIAL_RUN:
                self.finish(start, stop, self.depth + KEY_BYTES, thread)

    cdef void number(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.items[i].value = i

    cdef void read_keys(self, Py_ssize_t start, Py_ssize_t stop, int64_t depth) noexcept nogil:
        cdef const Candidate* strings = self.strings
        cdef Item* items = self.items
        cdef Py_ssize_t i
        for i in range(start, stop):
            prefetch(strings + items[min(i + 2 * LOOK_AHEAD, stop - 1)].value)
            prefetch(strings[items[min(i + LOOK_AHEAD, stop - 1)].value].view.data + depth)
            items[i].key = key_at(strings[items[i].value].view, depth)

    cdef inline void close(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.items[i].key = start

    cdef bint share_bytes(self, Py_ssize_t start, Py_ssize_t stop, int64_t depth) noexcept nogil:
        cdef View first = self.strings[self.items[start].value].view, other
        cdef Py_ssize_t i
        if first.length <= depth + SKIPPED_BYTES:
            return False
        for i in range(start + 1, stop):
            other = self.strings[self.items[i].value].view
            if other.length <= depth + SKIPPED_BYTES or memcmp(
                first.data + depth, other.data + depth, SKIPPED_BYTES
            ):
                return False
        return True

    cdef void finish(
        self, Py_ssize_t start, Py_ssize_t stop, int64_t depth, int thread
    ) noexcept nogil:
        """Sort a run wholly. Only a minority of it recurses, so the stack stays shallow."""
        cdef Item* items = self.items
        cdef Py_ssize_t size, at, end, last
        while (size := stop - start) > 1:
            if size >= SHORTEST_POLLED_RUN and self.should_stop(thread):
                return
            while self.share_bytes(start, stop, depth):
                depth += SKIPPED_BYTES
            self.read_keys(start, stop, depth)
            sort_items(items + start, size, self.spare + start, &self.cells[thread, 0])
            at, last, depth = start, stop, depth + KEY_BYTES
            stop = start
            while at < last:
                end = at + 1
                while end < last and items[end].key == items[at].key:
                    end += 1
                if not goes_on(items[at].key):
                    self.close(at, end)
                elif 2 * (end - at) > size:
                    start, stop = at, end
                else:
                    self.finish(at, end, depth, thread)
                at = end
        self.close(start, stop)


def sort(cnp.ndarray candidates, int threads):
    """Return, for each place in sorted order, the first place of its equals and its candidate."""
    items = np.empty((len(candidates), 2), np.int64)
    spare = np.empty_like(items)
    cdef StringSort job = StringSort()
    job.strings = <Candidate*>candidates.data
    job.items, job.spare = items_of(items), items_of(spare)
    job.cells = np.empty((threads, cell_count(LONGEST_SERIAL_RUN)), np.uint32)
    if len(items) <= SMALLEST_TASK:
        job.number(0, len(items))
        job.finish(0, len(items), 0, 0)
        return items
    long_runs = [(0, len(items), 0)]
    while long_runs:
        start, stop, depth = long_runs.pop()
        job.origin, job.depth, job.stage, run = start, depth, READ_KEYS, items[start:stop]
        job.cut(len(run), threads, SMALLEST_TASK, TASK_SIZE)
        job.run_all()
        radix.sort_segments(run, spare[start:stop], np.array([0, len(run)], np.int64), threads)
        offsets = find_runs(run[:, 0], threads)
        for i in segments.longer_than(offsets, LONGEST_SERIAL_RUN):
            if goes_on(run[offsets[i], 0]):
                long_runs.append((start + offsets[i], start + offsets[i + 1], depth + KEY_BYTES))
        job.offsets, job.stage = offsets, FINISH_RUNS
        job.cut(len(run) + len(offsets) - 1, threads, SMALLEST_TASK, SMALLEST_TASK)  # runs vary
        job.run_all()
    return items


@cython.final
cdef class GroupNumbering(RangeJob):
    """A task counts the groups that start in its range of sorted items, and later labels them."""

    cdef const Candidate* strings
    cdef const Item* items
    cdef vector[int64_t] groups_before  # by task
    cdef int64_t* first_rows  # by group; null while counting
    cdef int64_t* labels  # by candidate; null if not wanted

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        if self.first_rows != NULL:
            self.label(start, stop, self.groups_before[task] - 1)
            return
        for i in range(start, stop):
            count += self.items[i].key == i
        self.groups_before[task + 1] = count

    cdef void label(self, Py_ssize_t start, Py_ssize_t stop, int64_t group) noexcept nogil:
        """The last group may extend past `stop`, and is still this task's."""
        cdef const Item* items = self.items
        cdef Py_ssize_t i = start
        cdef int64_t row
        while i < stop and items[i].key < start:
            i += 1
        while i < self.size and start <= items[i].key < stop:
            prefetch(self.strings + items[min(i + 2 * LOOK_AHEAD, self.size - 1)].value)
            row = self.strings[items[i].value].row
            if items[i].key == i:
                group += 1
                self.first_rows[group] = row
            else:
                self.first_rows[group] = min(self.first_rows[group], row)
            if self.labels != NULL:
                self.labels[items[i].value] = group
            i += 1


def number_groups(cnp.ndarray candidates, cnp.ndarray items, bint wants_labels, int threads):
    """Given the result of `sort`, return each group's first row and each candidate's group."""
    cdef GroupNumbering job = GroupNumbering()
    cdef Py_ssize_t task
    job.strings, job.items = <Candidate*>candidates.data, items_of(items)
    job.cut(len(items), threads, SMALLEST_TASK, TASK_SIZE)
    job.groups_before.assign(job.task_count + 1, 0)
    job.run_all()
    for task in range(job.task_count):
        job.groups_before[task + 1] += job.groups_before[task]
    cdef cnp.ndarray first_rows = np.empty(job.groups_before.back(), np.int64)
    cdef cnp.ndarray labels = np.empty(len(items), np.int64) if wants_labels else None
    job.first_rows = <int64_t*>first_rows.data
    job.labels = <int64_t*>labels.data if wants_labels else NULL
    job.run_all()
    return first_rows, labels
