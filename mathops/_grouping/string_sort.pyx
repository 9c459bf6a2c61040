"""Sorts strings by their bytes, seven at a time. Gaps go last.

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

from mathops._base.runtime cimport RangeJob, first_row_from, prefetch
from mathops._grouping.keys cimport SMALLEST_TASK, TASK_SIZE, Item, cell_count, items_of, sort_items
from mathops._grouping.string_chunks cimport GAP, Candidate, View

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
    if view.length == GAP:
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
    items[:, 1] = np.arange(len(items))
    spare = np.empty_like(items)
    cdef StringSort job = StringSort()
    job.strings = <Candidate*>candidates.data
    job.items, job.spare = items_of(items), items_of(spare)
    job.cells = np.empty((threads, cell_count(LONGEST_SERIAL_RUN)), np.uint32)
    if len(items) <= SMALLEST_TASK:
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
        job.cut(len(run) + len(offsets) - 1, threads, SMALLEST_TASK, TASK_SIZE)
        job.run_all()
    return items
