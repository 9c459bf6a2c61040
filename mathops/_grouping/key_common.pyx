"""Thins out the keys that a sample found to be common, so that only the rest need be sorted."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint16_t, uint64_t

from mathops._base.runtime cimport RangeJob, target
from mathops._grouping.keys cimport (
    BLOCK, SMALLEST_TASK, Indices, column_of, get, indices_of, prefetch_next_block, put,
)
from mathops._simd.keys_api cimport Column, key_loops

cnp.import_array()

cdef enum:
    SLOT_BITS = 11  # the slots' keys and a task's tallies stay in the first-level cache
    SLOTS = 1 << SLOT_BITS
    RARE = SLOTS  # the slot of every other key
    KEPT = 2 * SLOTS  # added to the slot of a row that stays
    SLOT_MASK = KEPT - 1

cdef enum Stage:
    MARK, LIST, LABEL


@cython.final
cdef class Thinning(RangeJob):
    """Keeps the rows with rare keys, and each task's first row with each common key.

    So the first row of every group stays, and the kept rows can be grouped by any algorithm.
    A slot holds one key, with no probing, and so no loop here branches on a key.
    """

    cdef Stage stage
    cdef cnp.ndarray array
    cdef Column column
    cdef uint64_t seed
    cdef uint64_t[SLOTS] keys
    cdef uint16_t[::1] marks  # by row
    cdef int64_t[:, ::1] tallies, places  # by task and slot: its rows, and its kept one's number
    cdef int64_t[::1] kept_before  # by task
    cdef Indices rows, kept_labels, inverse

    def __init__(self, cnp.ndarray array, const uint64_t[::1] common, uint64_t seed, int threads):
        """Of `common` keys that want one slot, the last gets it."""
        cdef uint64_t hashed
        cdef Py_ssize_t i
        self.array, self.column, self.seed = array, column_of(array), seed
        for i in range(common.shape[0]):
            key_loops(target()).hash(&common[i], 1, seed, &hashed)
            self.keys[hashed >> (64 - SLOT_BITS)] = common[i]
        self.cut(len(array), threads, SMALLEST_TASK, max(len(array), SMALLEST_TASK))

    def kept_rows(self, dtype):
        self.marks = np.empty(self.size, np.uint16)
        tallies = np.zeros((self.task_count, SLOTS + 1), np.int64)
        self.tallies, self.places, self.stage = tallies, np.zeros_like(tallies), MARK
        self.run_all()
        kept = np.count_nonzero(tallies[:, :SLOTS], axis=1) + tallies[:, RARE]
        self.kept_before = np.cumsum(kept) - kept
        rows = np.empty(kept.sum(), dtype)
        self.rows, self.stage = indices_of(rows), LIST
        self.run_all()
        return rows

    def add_repeats(self, cnp.ndarray kept_labels, cnp.ndarray counts):
        """Add the rows that were left out to the `counts` of the kept ones' groups."""
        cdef Indices labels = indices_of(kept_labels), totals = indices_of(counts)
        cdef Py_ssize_t task, slot, label
        for task in range(self.task_count):
            for slot in range(SLOTS):
                if self.tallies[task, slot]:
                    label = get(labels, self.places[task, slot])
                    put(totals, label, get(totals, label) + self.tallies[task, slot] - 1)

    def label(self, cnp.ndarray kept_labels):
        """Return every row's label, given those of the kept rows."""
        inverse = np.empty(self.size, kept_labels.dtype)
        self.kept_labels, self.inverse = indices_of(kept_labels), indices_of(inverse)
        self.stage = LABEL
        self.run_all()
        return inverse

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_size, stop = min(start + self.task_size, self.size)
        cdef Py_ssize_t count, kept = 0 if self.stage == MARK else self.kept_before[task]
        while start < stop and not self.should_stop(thread):
            count = min(BLOCK, stop - start)
            if self.stage == MARK:
                self.mark(start, count, &self.tallies[task, 0])
            elif self.stage == LIST:
                kept = self.list_rows(start, count, kept, &self.places[task, 0])
            else:
                kept = self.label_rows(start, count, kept, &self.places[task, 0])
            start += count

    cdef void mark(self, Py_ssize_t start, Py_ssize_t count, int64_t* tallies) noexcept nogil:
        cdef uint64_t[BLOCK] keys, hashes
        cdef uint16_t* marks = &self.marks[start]
        cdef Column column = self.column
        cdef Py_ssize_t i, slot, is_rare
        cdef int64_t seen
        key_loops(target()).encode(&column, start, count, keys)
        key_loops(target()).hash(keys, count, self.seed, hashes)
        for i in range(count):
            prefetch_next_block(column, start + i)
            slot = hashes[i] >> (64 - SLOT_BITS)
            is_rare = self.keys[slot] != keys[i]
            slot += (RARE - slot) & -is_rare
            seen = tallies[slot]
            tallies[slot], marks[i] = seen + 1, slot + KEPT * (is_rare | (seen == 0))

    cdef Py_ssize_t list_rows(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t kept, int64_t* places
    ) noexcept nogil:
        cdef const uint16_t* marks = &self.marks[start]
        cdef Indices rows = self.rows
        cdef int[BLOCK] found
        cdef Py_ssize_t i, found_count = 0
        for i in range(count):
            found[found_count] = i
            found_count += marks[i] // KEPT
        for i in range(found_count):
            put(rows, kept + i, start + found[i])
            places[marks[found[i]] & SLOT_MASK] = kept + i
        return kept + found_count

    cdef Py_ssize_t label_rows(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t kept, const int64_t* places
    ) noexcept nogil:
        cdef const uint16_t* marks = &self.marks[start]
        cdef Indices labels = self.kept_labels, inverse = self.inverse
        cdef Py_ssize_t i, is_kept, place
        for i in range(count):
            is_kept, place = marks[i] // KEPT, places[marks[i] & SLOT_MASK]
            put(inverse, start + i, get(labels, place + ((kept - place) & -is_kept)))
            kept += is_kept
        return kept
