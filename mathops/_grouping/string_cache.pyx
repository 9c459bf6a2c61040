"""Sets most repeated strings aside, with a hash table for each thread.

A string that its thread does not find becomes a *candidate*, and a sort of the candidates
decides which are equal. So a table is only a cache: it may be full or give up on a search, and
neither the result nor the bound on the time depends on the hash.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcmp, memcpy, memset
from libcpp.vector cimport vector

from mathops._base.runtime cimport RangeJob, prefetch
from mathops._grouping.keys cimport TASK_SIZE, Indices, get, indices_of, put
from mathops._grouping.string_chunks cimport READABLE_PAST_END, Candidate, Chunk, View
from mathops._simd.keys_api cimport bit_length, mix_bits

cnp.import_array()

cdef enum:
    BATCH = 128  # strings whose slots are prefetched together, into the first-level cache
    SMALLEST_TASK = 1 << 10  # fewer strings would not pay for handing them out
    LONGEST_INLINE = 16  # bytes that a slot holds itself
    MOST_PROBES = 16  # a table that is half empty very seldom needs more
    CACHED_SLOTS = 1 << 15  # up to here a table stays in the second-level cache, and is roomy
    FEWEST_HUGE_SLOTS = 1 << 18  # beyond the cache, a table is large enough to get huge pages
    MISSES_PER_HIT = 8  # with more, a larger table would cost more than the sorting it saves
    TEXT_AHEAD = 2048  # bytes: about a batch, so that text keeps streaming between two
    STORE_BYTES = 1 << 16  # asked of the allocator at a time


cdef struct Slot:
    uint64_t head, tail  # a short string itself; or a long one's hash, and where its copy is
    int32_t length
    uint32_t number  # of the candidate, plus 1; 0 if the slot is empty

cdef struct Table:
    Slot* slots
    Py_ssize_t capacity, used, hits
    int shift  # takes a hash to a slot
    Candidate* candidates
    Py_ssize_t candidate_count, candidate_room
    char** store  # the newest block of copied bytes, which starts with the address of the last
    char* unused
    Py_ssize_t unused_bytes

cdef struct Stretch:  # rows whose labels count the candidates of one thread
    Py_ssize_t start, stop, thread


cdef inline uint64_t load(const char* data, size_t size) noexcept nogil:
    cdef uint64_t wide = 0
    cdef uint32_t narrow = 0
    memcpy(<void*>&wide if size == 8 else <void*>&narrow, data, size)
    return wide | narrow


cdef inline Slot slot_for(View view, uint64_t seed) noexcept nogil:
    """Read every byte and none beyond, by loads that may overlap, to branch little on length."""
    cdef const char* data = view.data
    cdef int64_t length = view.length, step, at
    cdef uint64_t head = 0, tail = 0
    if length > LONGEST_INLINE:
        head, tail, at = seed, ~seed, 0
        while at + 16 < length:
            head = mix_bits(head + load(data + at, 8))
            tail = mix_bits(tail + load(data + at + 8, 8))
            at += 16
        head = mix_bits(head + load(data + length - 16, 8))
        head, tail = head ^ mix_bits(tail + load(data + length - 8, 8)), 0
    elif length >= 4:
        step = length // 8 * 4
        head = load(data, 4) << 32 | load(data + step, 4)
        tail = load(data + length - 4, 4) << 32 | load(data + length - 4 - step, 4)
    elif length > 0:
        head = <uint8_t>data[0] << 16 | <uint8_t>data[length // 2] << 8 | <uint8_t>data[length - 1]
    return Slot(head, tail, <int32_t>min(length, <int64_t>INT32_MAX), 0)


cdef inline uint64_t hash_of(Slot slot, uint64_t seed) noexcept nogil:
    cdef uint64_t tail = slot.tail if slot.length <= LONGEST_INLINE else 0
    return mix_bits(mix_bits(slot.head + seed) + slot.length ^ tail)


cdef inline Slot* find(const Table* table, Slot wanted, View view, uint64_t hashed) noexcept nogil:
    """Return the slot of a string, or the empty one where it belongs, or null."""
    cdef Slot* slot
    cdef Py_ssize_t probe
    for probe in range(MOST_PROBES):
        slot = table.slots + ((hashed >> table.shift) + probe & table.capacity - 1)
        if (slot.head ^ wanted.head) | <uint32_t>(slot.length ^ wanted.length) == 0:
            if view.length <= LONGEST_INLINE:
                if slot.tail == wanted.tail:
                    return slot
            elif memcmp(<const void*><uintptr_t>slot.tail, view.data, view.length) == 0:
                return slot
        if slot.number == 0:
            return slot
    return NULL


cdef inline Py_ssize_t best_capacity(const Table* table) noexcept nogil:
    """Make room for a batch, if that pays."""
    if table.capacity < CACHED_SLOTS:
        return table.capacity if 4 * (table.used + BATCH) <= table.capacity else max(
            8 * table.capacity, 4 * BATCH
        )
    if 2 * (table.used + BATCH) <= table.capacity or table.hits * MISSES_PER_HIT < table.used:
        return table.capacity
    return max(2 * table.capacity, FEWEST_HUGE_SLOTS)


cdef void move_slots(Table* table, Slot* slots, Py_ssize_t capacity, uint64_t seed) noexcept nogil:
    cdef Py_ssize_t at, place
    memset(slots, 0, capacity * sizeof(Slot))
    table.shift = 64 - bit_length(capacity - 1)
    for at in range(table.capacity):
        if table.slots[at].number:
            place = hash_of(table.slots[at], seed) >> table.shift
            while slots[place].number:
                place = (place + 1) & (capacity - 1)
            slots[place] = table.slots[at]
    table.slots, table.capacity = slots, capacity


cdef const char* add_candidate(Table* table, View view, int64_t row) noexcept nogil:
    """Copy a string, whose chunk may not last. Return the copy, or null if there is no memory."""
    cdef Py_ssize_t length = max(view.length, 0), size
    cdef void* block
    if table.candidate_count == table.candidate_room:
        size = 2 * table.candidate_room + BATCH
        if (block := realloc(table.candidates, size * sizeof(Candidate))) == NULL:
            return NULL
        table.candidates, table.candidate_room = <Candidate*>block, size
    if table.unused_bytes < length + READABLE_PAST_END:
        size = max(length + READABLE_PAST_END, STORE_BYTES)
        if (block := malloc(sizeof(char*) + size)) == NULL:
            return NULL
        (<char***>block)[0], table.store = table.store, <char**>block
        table.unused, table.unused_bytes = <char*>(table.store + 1), size
    cdef char* copy = table.unused
    if length:
        memcpy(copy, view.data, length)
    table.unused, table.unused_bytes = copy + length, table.unused_bytes - length
    table.candidates[table.candidate_count] = Candidate(View(copy, view.length), row)
    table.candidate_count += 1
    return copy


@cython.final
cdef class StringCache(RangeJob):
    """Call `add` for each chunk, then `candidates`, and then `relabel`."""

    cdef vector[Table] tables
    cdef vector[Stretch] stretches
    cdef vector[Py_ssize_t] bases  # the candidates of the threads before each
    cdef uint64_t seed
    cdef Chunk chunk
    cdef Py_ssize_t rows_added, first_stretch
    cdef object inverse_array
    cdef list slot_arrays  # by thread
    cdef Indices inverse, labels

    def __init__(self, inverse, uint64_t seed, int threads):
        """`inverse` is to get a label for each string, and may be None."""
        self.inverse_array, self.inverse = inverse, indices_of(inverse)
        self.seed, self.threads, self.slot_arrays = seed, threads, [None] * threads
        self.tables.resize(threads)
        memset(self.tables.data(), 0, threads * sizeof(Table))

    def __dealloc__(self):
        cdef Table table
        cdef char** block
        for table in self.tables:
            free(table.candidates)
            while table.store != NULL:
                block, table.store = table.store, <char**>table.store[0]
                free(block)

    def add(self, Chunk chunk not None):
        if self.inverse.data != NULL and self.rows_added + chunk.size > len(self.inverse_array):
            raise ValueError("a column holds more strings than its length")
        self.cut(chunk.size, self.threads, SMALLEST_TASK, TASK_SIZE)
        self.chunk, self.first_stretch = chunk, self.stretches.size()
        self.stretches.resize(self.first_stretch + self.task_count)
        self.run_all()
        self.rows_added += chunk.size

    def candidates(self):
        """Return a pointer, a length and a row for each. The pointers last as long as this does."""
        cdef Py_ssize_t thread, count
        self.bases.assign(1, 0)
        for thread in range(self.threads):
            self.bases.push_back(self.bases.back() + self.tables[thread].candidate_count)
        cdef cnp.ndarray found = np.empty((self.bases.back(), 3), np.int64)
        for thread in range(self.threads):
            if count := self.tables[thread].candidate_count:
                memcpy(
                    <Candidate*>found.data + self.bases[thread], self.tables[thread].candidates,
                    count * sizeof(Candidate),
                )
        return found

    def relabel(self, labels):
        """Fill the inverse, given the label of each candidate."""
        self.labels = indices_of(labels)
        self.execute(self.stretches.size(), self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.labels.data != NULL:
            self.relabel_stretch(self.stretches[task])
            return
        cdef Py_ssize_t start = task * self.task_size, stop = min(start + self.task_size, self.size)
        cdef Table table = self.tables[thread]  # a copy, off the other threads' cache lines
        self.stretches[self.first_stretch + task] = Stretch(
            self.rows_added + start, self.rows_added + stop, thread
        )
        while start < stop and not self.should_stop(thread):
            if not (self.grow(&table, thread) and self.look_up(&table, start, stop)):
                self.fail_for_memory()
            start += BATCH
        self.tables[thread] = table

    cdef bint grow(self, Table* table, int thread) noexcept nogil:
        """Return False if there is no memory. NumPy's has huge pages, which halve a look-up."""
        cdef Py_ssize_t capacity = best_capacity(table)
        cdef Slot* slots
        if capacity > table.capacity:
            with gil:
                try:
                    grown = np.empty(capacity * sizeof(Slot), np.uint8)
                except MemoryError:
                    return False
                slots = <Slot*>cnp.PyArray_DATA(grown)
                with nogil:
                    move_slots(table, slots, capacity, self.seed)
                self.slot_arrays[thread] = grown
        return True

    cdef bint look_up(self, Table* table, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Label a batch by its candidates. Return False if there is no memory."""
        cdef View[BATCH] views
        cdef Slot[BATCH] wanted
        cdef uint64_t[BATCH] hashes
        cdef Py_ssize_t count = min(BATCH, stop - start), row = self.rows_added + start, i, number
        cdef Py_ssize_t known = table.candidate_count
        cdef Table seen = table[0]  # its slots and their number do not change in a batch
        cdef Indices inverse = self.inverse
        cdef uint64_t seed = self.seed
        cdef int64_t longest = 0
        cdef const char* copy
        cdef Slot* slot
        self.chunk.read(start, count, views)
        for i in range(count):
            wanted[i], longest = slot_for(views[i], seed), max(longest, views[i].length)
            hashes[i] = hash_of(wanted[i], seed)
            slot = seen.slots + (hashes[i] >> seen.shift)
            prefetch(<uintptr_t>views[i].data + TEXT_AHEAD)
            prefetch(slot)
            prefetch(&slot.number)
        for i in range(count if longest > LONGEST_INLINE and seen.capacity > CACHED_SLOTS else 0):
            slot = seen.slots + (hashes[i] >> seen.shift)
            prefetch(<uintptr_t>slot.tail if slot.length > LONGEST_INLINE else <uintptr_t>slot)
        for i in range(count):
            slot = find(&seen, wanted[i], views[i], hashes[i])
            if slot != NULL and slot.number:
                number = slot.number - 1
            else:
                number, copy = table.candidate_count, add_candidate(table, views[i], row + i)
                if copy == NULL:
                    return False
                if (
                    slot != NULL and 2 * table.used < table.capacity
                    and max(number, views[i].length) < INT32_MAX
                ):
                    slot[0] = wanted[i]
                    slot.number, table.used = number + 1, table.used + 1
                    if views[i].length > LONGEST_INLINE:
                        slot.tail = <uintptr_t>copy
            if inverse.data != NULL:
                put(inverse, row + i, number)
        table.hits += count - (table.candidate_count - known)
        return True

    cdef void relabel_stretch(self, Stretch stretch) noexcept nogil:
        cdef Indices inverse = self.inverse, labels = self.labels
        cdef Py_ssize_t base = self.bases[stretch.thread], row
        for row in range(stretch.start, stretch.stop):
            put(inverse, row, get(labels, base + get(inverse, row)))
