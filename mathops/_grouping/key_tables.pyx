"""Groups keys without sorting: by a direct or hashed table for each thread, or by their runs.

A thread takes its tasks in rising order, so the first time that it sees a key is its earliest.
"""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, UINT64_MAX, int64_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp
from libcpp.vector cimport vector

from mathops._base.runtime cimport HUGE_PAGE, Job, RangeJob, ceil_div, prefetch, round_up, target
from mathops._grouping.keys cimport (
    BLOCK, SMALLEST_TASK, TASK_SIZE, Indices, column_of, get, indices_of, prefetch_next_block, put,
    writing_task_size,
)
from mathops._simd.keys_api cimport Column, KeyRange, bit_length, key_loops, mix_bits

cnp.import_array()

cdef enum:
    CACHED_SLOTS = 1 << 15  # up to here, empty slots are cheap and prefetching is not needed
    SLOTS_PER_KEY = 4  # linear probing then seldom looks at a second slot
    CACHED_SLOTS_PER_KEY = 32  # a collision is a mispredicted branch
    COUNTS_PER_LINE = 16  # keeps the tables of two threads off each other's cache lines

cdef enum Stage:
    MERGE, LIST, LABEL


cdef class Table(Job):
    """Feeds blocks of keys to `tally_block` or, once there is an inverse, to `label_block`."""

    cdef cnp.ndarray array
    cdef Column column
    cdef Py_ssize_t size, task_size
    cdef int threads
    cdef Indices inverse

    def __init__(self, cnp.ndarray array, int threads):
        self.array, self.column, self.size = array, column_of(array), array.shape[0]
        self.threads = threads

    cdef int read_all(self, cnp.ndarray inverse) except -1:
        self.inverse = indices_of(inverse)
        self.task_size = writing_task_size(self.size, sizeof(int64_t), self.threads)
        if inverse is None:
            self.task_size = min(self.task_size, TASK_SIZE)
        return self.execute(ceil_div(self.size, self.task_size), self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef uint64_t keys[BLOCK]
        cdef Py_ssize_t start = task * self.task_size, count
        cdef Py_ssize_t stop = min(start + self.task_size, self.size)
        while start < stop and not self.stopped.load():
            count = min(BLOCK, stop - start)
            key_loops(target()).encode(&self.column, start, count, keys)
            if self.inverse.data == NULL:
                self.tally_block(keys, start, count, thread)
            else:
                self.label_block(keys, start, count)
            start += count

    cdef void tally_block(
        self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        pass

    cdef void label_block(self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        pass


cdef class SlotMerge(RangeJob):
    """Merges the threads' direct tables into the first, and numbers the slots that are in use."""

    cdef Stage stage
    cdef Py_ssize_t table_count
    cdef int64_t* counts  # by table and slot
    cdef int64_t* firsts  # likewise; uninitialised where the count is 0
    cdef vector[int64_t] used_before  # by task
    cdef Indices group_firsts, group_counts, group_labels, slot_labels

    cdef int run_stage(self, Stage stage) except -1:
        self.stage = stage
        return self.run_all()

    cdef tuple groups(self, bint wants_counts, dtype):
        cdef Py_ssize_t task
        self.used_before.assign(self.task_count + 1, 0)
        self.run_stage(MERGE)
        for task in range(self.task_count):
            self.used_before[task + 1] += self.used_before[task]
        first = np.empty(self.used_before.back(), dtype)
        counts = np.empty_like(first) if wants_counts else None
        self.group_firsts, self.group_counts = indices_of(first), indices_of(counts)
        self.run_stage(LIST)
        return first, counts

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.stage == MERGE:
            self.used_before[task + 1] = self.merge(start, stop)
        elif self.stage == LIST:
            self.list_groups(start, stop, self.used_before[task])
        else:
            self.label_slots(start, stop, self.used_before[task])

    cdef Py_ssize_t merge(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Return the number of slots in use."""
        cdef int64_t* counts = self.counts
        cdef int64_t* firsts = self.firsts
        cdef Py_ssize_t table, slot, other, used = 0
        for table in range(1, self.table_count):
            other = table * self.size
            for slot in range(start, stop):
                firsts[slot] = min(
                    firsts[slot] if counts[slot] else INT64_MAX,
                    firsts[other + slot] if counts[other + slot] else INT64_MAX,
                )
                counts[slot] += counts[other + slot]
        for slot in range(start, stop):
            used += counts[slot] != 0
        return used

    cdef void list_groups(self, Py_ssize_t start, Py_ssize_t stop, int64_t group) noexcept nogil:
        cdef Indices firsts = self.group_firsts, counts = self.group_counts
        cdef Py_ssize_t slot
        for slot in range(start, stop):
            if self.counts[slot]:
                put(firsts, group, self.firsts[slot])
                if counts.data != NULL:
                    put(counts, group, self.counts[slot])
                group += 1

    cdef void label_slots(self, Py_ssize_t start, Py_ssize_t stop, int64_t group) noexcept nogil:
        """An empty slot gets a valid label too, in case another thread changes the input."""
        cdef Indices given = self.group_labels, labels = self.slot_labels
        cdef int64_t last = self.used_before.back() - 1, label
        cdef Py_ssize_t slot
        for slot in range(start, stop):
            label = min(group, last)
            put(labels, slot, label if given.data == NULL else get(given, label))
            group += self.counts[slot] != 0


cdef class DirectTable(Table):
    """For keys of the form ``lowest + (slot << shift)``, with few possible slots."""

    cdef KeyRange range
    cdef Py_ssize_t width
    cdef cnp.ndarray count_array
    cdef int64_t* counts
    cdef int64_t* firsts
    cdef SlotMerge slots
    cdef Indices labels

    def tally(self, uint64_t lowest, int shift, Py_ssize_t slot_count, bint wants_counts, dtype):
        """Return each distinct key's first position and count, or None if a key has no slot."""
        self.range = KeyRange(lowest, slot_count - 1, shift)
        self.width = round_up(slot_count, COUNTS_PER_LINE) + COUNTS_PER_LINE
        self.count_array = np.zeros((self.threads, self.width), np.int64)
        cdef cnp.ndarray firsts = np.empty((self.threads, self.width), np.int64)
        self.counts, self.firsts = <int64_t*>self.count_array.data, <int64_t*>firsts.data
        self.read_all(None)
        if self.stopped.load():
            return None
        self.slots = SlotMerge()
        self.slots.counts, self.slots.firsts = self.counts, self.firsts
        self.slots.table_count = self.threads
        self.slots.cut(self.width, self.threads, SMALLEST_TASK, HUGE_PAGE // sizeof(int64_t))
        return self.slots.groups(wants_counts, dtype)

    def label(self, cnp.ndarray labels, cnp.ndarray inverse):
        """Fill `inverse`, given the label of each key that `tally` listed, or None for its rank."""
        by_slot = np.empty(self.width, inverse.dtype)
        self.labels = self.slots.slot_labels = indices_of(by_slot)
        self.slots.group_labels = indices_of(labels)
        self.slots.run_stage(LABEL)
        self.read_all(inverse)

    cdef void tally_block(
        self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef int64_t* counts = self.counts + thread * self.width
        cdef int64_t* firsts = self.firsts + thread * self.width
        cdef Column column = self.column
        cdef int news[BLOCK]
        cdef Py_ssize_t i, new_count = 0
        cdef int64_t seen
        if not key_loops(target()).to_slots(keys, count, self.range):
            self.stop()
        for i in range(count):
            prefetch_next_block(column, start + i)
            seen = counts[keys[i]]
            counts[keys[i]] = seen + 1
            if seen == 0:
                news[new_count] = i
                new_count += 1
        for i in range(new_count):
            firsts[keys[news[i]]] = start + news[i]

    cdef void label_block(self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Indices inverse = self.inverse, labels = self.labels
        cdef Column column = self.column
        cdef Py_ssize_t i
        key_loops(target()).to_slots(keys, count, self.range)
        for i in range(count):
            prefetch_next_block(column, start + i)
            put(inverse, start + i, get(labels, keys[i]))


cdef struct Slot:
    uint64_t key
    int64_t count  # 0 if the slot is empty. For the second pass, the label plus 1.

cdef struct Slots:
    Slot* slots
    int64_t* firsts
    Py_ssize_t capacity, used
    int shift  # takes a hash to a slot


cdef inline Slot* find(const Slots* table, uint64_t key, uint64_t hashed) noexcept nogil:
    """Probe linearly for the slot of a key, or the empty one where it belongs."""
    cdef size_t at = hashed >> table.shift
    while table.slots[at].key != key and table.slots[at].count != 0:
        at = (at + 1) & (table.capacity - 1)
    return table.slots + at


cdef void release(Slots* table) noexcept nogil:
    free(table.slots)
    free(table.firsts)
    table[0] = Slots(NULL, NULL, 0, 0, 0)


cdef class HashTable(Table):
    """For few distinct keys. It grows as needed, and gives up past `most_keys`."""

    cdef vector[Slots] tables
    cdef uint64_t seed
    cdef Py_ssize_t most_keys
    cdef bint wants_counts, is_overfull

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.tables.size()):
            release(&self.tables[i])

    def tally(self, uint64_t seed, Py_ssize_t most_keys, bint wants_counts):
        """Return each distinct key, its first position and its count; or None if too many.

        Unless they are wanted, the counts mean nothing.
        """
        cdef Py_ssize_t i, at, size = 0
        self.seed, self.most_keys, self.wants_counts = seed, most_keys, wants_counts
        self.tables.assign(self.threads, Slots(NULL, NULL, 0, 0, 0))
        self.read_all(None)
        cdef Slots* total = &self.tables[0]
        for i in range(1, self.threads):
            if self.is_overfull or total.used > most_keys:
                return None
            if not self.reserve(total, self.tables[i].used):
                raise MemoryError("unique could not allocate its hash table")
            self.move_slots(&self.tables[i], total)
        if self.is_overfull:
            return None
        cdef cnp.ndarray found = np.empty((3, total.used), np.int64)
        cdef int64_t* out = <int64_t*>found.data
        for at in range(total.capacity):
            if total.slots[at].count:
                out[size] = total.slots[at].key
                out[total.used + size] = total.firsts[at]
                out[2 * total.used + size] = total.slots[at].count
                size += 1
        return found[0].view(np.uint64), found[1], found[2]

    def label(self, cnp.ndarray labels, cnp.ndarray inverse):
        """Fill `inverse`, given the label of each key that `tally` listed."""
        cdef Slots* total = &self.tables[0]
        cdef Indices given = indices_of(labels)
        cdef Py_ssize_t at, size = 0
        for at in range(total.capacity):
            if total.slots[at].count:
                total.slots[at].count = get(given, size) + 1
                size += 1
        self.read_all(inverse)

    cdef bint reserve(self, Slots* table, Py_ssize_t more) noexcept nogil:
        """Make room for `more` keys. Return False if there is no memory."""
        cdef Slots grown
        cdef Py_ssize_t roomy = min(
            CACHED_SLOTS_PER_KEY * table.used, CACHED_SLOTS, SLOTS_PER_KEY * self.most_keys
        )
        cdef Py_ssize_t wanted = max(
            roomy, SLOTS_PER_KEY * table.used, 2 * (table.used + more), 2
        )
        cdef int bits = bit_length(wanted - 1)
        if wanted <= table.capacity:
            return True
        grown.capacity, grown.used, grown.shift = <Py_ssize_t>1 << bits, 0, 64 - bits
        grown.slots = <Slot*>calloc(grown.capacity, sizeof(Slot))
        grown.firsts = <int64_t*>malloc(grown.capacity * sizeof(int64_t))
        if grown.slots == NULL or grown.firsts == NULL:
            release(&grown)
            return False
        self.move_slots(table, &grown)
        table[0] = grown
        return True

    cdef void move_slots(self, Slots* source, Slots* total) noexcept nogil:
        cdef Py_ssize_t at
        cdef Slot* slot
        cdef int64_t* first
        for at in range(source.capacity):
            if source.slots[at].count == 0:
                continue
            slot = find(total, source.slots[at].key, mix_bits(source.slots[at].key + self.seed))
            first = total.firsts + (slot - total.slots)
            first[0] = min(first[0], source.firsts[at]) if slot.count else source.firsts[at]
            total.used += slot.count == 0
            slot[0] = Slot(source.slots[at].key, slot.count + source.slots[at].count)
        release(source)

    cdef inline void hash_block(
        self, const Slots* table, const uint64_t* keys, Py_ssize_t count, uint64_t* hashes
    ) noexcept nogil:
        cdef Py_ssize_t i
        key_loops(target()).hash(keys, count, self.seed, hashes)
        for i in range(count if table.capacity > CACHED_SLOTS else 0):
            prefetch(<uintptr_t>(table.slots + (hashes[i] >> table.shift)))

    cdef void tally_block(
        self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef uint64_t hashes[BLOCK]
        cdef Column column = self.column
        cdef bint wants_counts = self.wants_counts
        cdef Slot* slot
        cdef Py_ssize_t i
        if not self.reserve(&self.tables[thread], count):
            self.fail_for_memory()
            return
        cdef Slots table = self.tables[thread]
        self.hash_block(&table, keys, count, hashes)
        for i in range(count):
            prefetch_next_block(column, start + i)
            slot = find(&table, keys[i], hashes[i])
            if slot.count == 0:
                slot[0], table.firsts[slot - table.slots] = Slot(keys[i], 1), start + i
                table.used += 1
            elif wants_counts:  # a store here makes later lookups wait for its address
                slot.count += 1
        if table.used != self.tables[thread].used:  # a needless write would evict the neighbours
            self.tables[thread].used = table.used
        if table.used > self.most_keys:
            self.is_overfull = True
            self.stop()

    cdef void label_block(self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef uint64_t hashes[BLOCK]
        cdef Column column = self.column
        cdef Slots table = self.tables[0]
        cdef Indices inverse = self.inverse
        cdef Py_ssize_t i
        self.hash_block(&table, keys, count, hashes)
        for i in range(count):
            prefetch_next_block(column, start + i)
            put(inverse, start + i, find(&table, keys[i], hashes[i]).count - 1)


cdef inline bint are_all_equal(const uint64_t* keys, Py_ssize_t count) noexcept nogil:
    return memcmp(keys, keys + 1, (count - 1) * sizeof(uint64_t)) == 0


cdef class SortedRuns(Job):
    """For keys that are sorted already: counts the runs, labels them, then measures them."""

    cdef cnp.ndarray array
    cdef Column column
    cdef Py_ssize_t size, task_size, task_count
    cdef int threads
    cdef uint64_t flip  # makes falling keys rise
    cdef vector[int64_t] run_starts  # the number of runs before each task
    cdef int64_t origin, step  # a run's label is origin + step * its number
    cdef Indices first, inverse, counts
    cdef bint is_unsorted

    def __init__(self, cnp.ndarray array, bint falls, int threads):
        self.array, self.column, self.size = array, column_of(array), array.shape[0]
        self.flip, self.threads = UINT64_MAX if falls else 0, threads
        self.task_size = writing_task_size(self.size, sizeof(int64_t), threads)
        self.task_count = ceil_div(self.size, self.task_size)

    cdef bint count_runs(self) except -1:
        """Return False if the keys are not sorted."""
        cdef Py_ssize_t task
        self.run_starts.assign(self.task_count + 1, 0)
        self.execute(self.task_count, self.threads)
        for task in range(self.task_count):
            self.run_starts[task + 1] += self.run_starts[task]
        return not self.is_unsorted

    def offsets(self):
        """Return where each run starts and the last one ends, or None if the keys are unsorted."""
        if not self.count_runs():
            return None
        offsets = np.empty(self.run_starts.back() + 1, np.int64)
        offsets[self.run_starts.back()] = self.size
        self.step, self.first = 1, indices_of(offsets)
        self.execute(self.task_count, self.threads)
        return None if self.is_unsorted else offsets

    def labels(self, bint is_sorted, bint wants_inverse, bint wants_counts, dtype):
        """Return first, inverse and counts (None if unwanted), or None if the keys are unsorted."""
        if not self.count_runs():
            return None
        self.step = -1 if self.flip and is_sorted else 1
        self.origin = self.run_starts.back() - 1 if self.step < 0 else 0
        first = np.empty(self.run_starts.back(), dtype)
        inverse = np.empty(self.size, dtype) if wants_inverse else None
        counts = np.empty_like(first) if wants_counts else None
        self.first, self.inverse = indices_of(first), indices_of(inverse)
        self.execute(self.task_count, self.threads)
        if self.is_unsorted:
            return None
        if wants_counts:
            self.counts = indices_of(counts)
            self.execute(self.task_count, self.threads)
        return first, inverse, counts

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef int64_t run, label, end
        if self.counts.data == NULL:
            self.scan(task)
            return
        for run in range(self.run_starts[task], self.run_starts[task + 1]):
            label = self.origin + self.step * run
            end = self.size
            if run + 1 < self.run_starts.back():
                end = get(self.first, label + self.step)
            put(self.counts, label, end - get(self.first, label))

    cdef void scan(self, Py_ssize_t task) noexcept nogil:
        cdef uint64_t keys[BLOCK + 1]  # starts with the key before the block
        cdef int64_t starts[BLOCK]
        cdef Py_ssize_t start = task * self.task_size, count, i, new_count
        cdef Py_ssize_t stop = min(start + self.task_size, self.size)
        cdef bint is_counting = self.first.data == NULL, turns = False
        cdef int64_t runs = 0 if is_counting else self.run_starts[task]
        cdef int64_t origin = self.origin, step = self.step
        cdef Indices first = self.first, inverse = self.inverse
        cdef uint64_t flip = self.flip
        while start < stop and not turns:
            count, new_count = min(BLOCK, stop - start), 0
            key_loops(target()).encode(&self.column, max(start - 1, 0), 1, keys)
            key_loops(target()).encode(&self.column, start, count, keys + 1)
            if start > 0 and inverse.data == NULL and are_all_equal(keys, count + 1):
                start += count
                continue
            for i in range(count):
                turns |= (keys[i + 1] ^ flip) < (keys[i] ^ flip)
                starts[new_count] = start + i
                new_count += (keys[i + 1] != keys[i]) | (start + i == 0)
                if inverse.data != NULL:
                    put(inverse, start + i, origin + step * (runs + new_count - 1))
            if not is_counting:
                turns |= runs + new_count > self.run_starts[task + 1]  # changed by another thread
                for i in range(0 if turns else new_count):
                    put(first, origin + step * (runs + i), starts[i])
            runs += new_count
            start += count
        if is_counting:
            self.run_starts[task + 1] = runs
        if turns or runs != self.run_starts[task + 1]:
            self.is_unsorted = True
            self.stop()
