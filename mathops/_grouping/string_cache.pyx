"""Sets most repeated strings aside, with one hash table that all threads share.

A string that is not found becomes a *candidate*, and a sort of the candidates decides which are
equal. So the table is only a cache: it may be full, give up on a search or lose a race, and
neither the result nor the bound on the time depends on the hash or on the threads' timing.

No thread waits for another. A slot's string is written once, so repeats only read the table. To
grow it, all threads stop, move a range of slots each, and go on where they were.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset
from libcpp.atomic cimport atomic, memory_order_acquire, memory_order_relaxed, memory_order_release
from libcpp.vector cimport vector

from mathops._base.runtime cimport CACHE_LINE, HUGE_PAGE, RangeJob, clamp, prefetch
from mathops._grouping.keys cimport TASK_SIZE, Indices, get, indices_of, put
from mathops._grouping.string_chunks cimport READABLE_PAST_END, Candidate, Chunk, View
from mathops._simd.keys_api cimport bit_length, mix_bits

cnp.import_array()

cdef enum:
    BATCH = 128  # strings whose slots are prefetched together, into the first-level cache
    PAGE = 128  # candidates whose numbers a thread claims at a time
    SMALLEST_TASK = 1 << 10  # fewer strings would not pay for handing them out
    LOOK_UPS_PER_THREAD = 32  # tasks in a chunk; the threads idle while the last one finishes
    LONGEST_INLINE = 16  # bytes that a slot holds itself
    MOST_PROBES = 16  # a table that is half empty very seldom needs more
    CACHED_SLOTS = 1 << 15  # up to here a table stays in the second-level cache, and is roomy
    FEWEST_HUGE_SLOTS = 1 << 18  # beyond the cache, a table is large enough to get huge pages
    MISSES_PER_HIT = 8  # with more, a larger table would cost more than the sorting it saves
    TEXT_AHEAD = 2048  # bytes: about a batch, so that text keeps streaming between two
    STORE_BYTES = 1 << 16  # asked of the allocator at a time
    EMPTY = 0
    CLAIMED = -1  # by a thread that has yet to fill the slot

cdef enum Stage:
    LOOK_UP, MOVE_SLOTS, COLLECT, RELABEL


cdef struct Key:
    uint64_t head, tail  # a short string itself; or a long one's hash, and where its copy is
    int32_t length

cdef struct Slot:  # half a cache line, with the fields of a key
    uint64_t head, tail
    int32_t length
    atomic[int32_t] state  # EMPTY, CLAIMED, or the number of the candidate plus 1
    atomic[int64_t] row  # at least the candidate's, so that a later row need not look there

cdef struct Table:
    Slot* slots  # MOST_PROBES more than the capacity, so that no search wraps around
    Py_ssize_t capacity
    int shift  # takes a hash to a slot

cdef struct Copy:  # a candidate, whose row any thread may lower
    View view
    atomic[int64_t] row

cdef struct Store:  # what one thread has copied
    char** block  # the newest, which starts with the address of the last
    char* unused
    Py_ssize_t unused_bytes
    Py_ssize_t next_number  # a multiple of PAGE if the thread has no page with room
    Py_ssize_t hits  # not yet reported


cdef inline uint64_t load(const char* data, size_t size) noexcept nogil:
    cdef uint64_t wide = 0
    cdef uint32_t narrow = 0
    memcpy(<void*>&wide if size == 8 else <void*>&narrow, data, size)
    return wide | narrow


cdef inline Key key_for(View view, uint64_t seed) noexcept nogil:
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
    return Key(head, tail, <int32_t>min(length, <int64_t>INT32_MAX))


cdef inline uint64_t hash_of(Key key, uint64_t seed) noexcept nogil:
    cdef uint64_t tail = key.tail if key.length <= LONGEST_INLINE else 0
    return mix_bits(mix_bits(key.head + seed) + key.length ^ tail)


cdef inline int32_t find(Slot* slot, Key key, View view, Slot** found) noexcept nogil:
    """Search from `slot` for a string, or an empty slot for it, and return the state seen there.

    Return CLAIMED if there is neither.
    """
    cdef Slot* end = slot + MOST_PROBES
    cdef int32_t state
    while slot < end:
        found[0], state = slot, slot.state.load(memory_order_acquire)
        if state == EMPTY:
            return state
        if state != CLAIMED and (slot.head ^ key.head) | <uint32_t>(slot.length ^ key.length) == 0:
            if view.length <= LONGEST_INLINE:
                if slot.tail == key.tail:
                    return state
            elif memcmp(<const void*><uintptr_t>slot.tail, view.data, view.length) == 0:
                return state
        slot += 1
    return CLAIMED


cdef inline void fill(Slot* slot, Key key, int32_t state, int64_t row) noexcept nogil:
    slot.head, slot.tail, slot.length = key.head, key.tail, key.length
    slot.row.store(row, memory_order_relaxed)
    slot.state.store(state, memory_order_release)


cdef inline bint insert(
    Slot* slot, Key key, View copy, Py_ssize_t number, int64_t row
) noexcept nogil:
    """Return False if the slot cannot describe the candidate, or another thread has taken it."""
    cdef int32_t expected = EMPTY
    if max(number, copy.length) >= INT32_MAX:
        return False
    if not slot.state.compare_exchange_strong(expected, CLAIMED):
        return False
    if key.length > LONGEST_INLINE:
        key.tail = <uintptr_t>copy.data
    fill(slot, key, number + 1, row)
    return True


cdef inline void lower_row(Copy* copy, int64_t row) noexcept nogil:
    cdef int64_t seen = copy.row.load()
    while row < seen and not copy.row.compare_exchange_weak(seen, row):
        pass


cdef char* allocate(Store* store, Py_ssize_t size, size_t alignment) noexcept nogil:
    """Return memory that lasts as long as the store, or null if there is none."""
    cdef Py_ssize_t needed = size + alignment + READABLE_PAST_END
    cdef char** block
    if store.unused_bytes < needed:
        needed = max(needed, STORE_BYTES)
        if (block := <char**>malloc(sizeof(char*) + needed)) == NULL:
            return NULL
        block[0], store.block = <char*>store.block, block
        store.unused, store.unused_bytes = <char*>(block + 1), needed
    cdef char* start = aligned(store.unused, alignment)
    store.unused_bytes -= start + size - store.unused
    store.unused = start + size
    return start


cdef inline char* aligned(char* address, size_t alignment) noexcept nogil:
    return address + (alignment - <uintptr_t>address % alignment) % alignment


@cython.final
cdef class StringCache(RangeJob):
    """Call `add` for each chunk, then `candidates`, and then `relabel`."""

    cdef Stage stage
    cdef Table table, outgrown
    cdef object slot_array, inverse_array
    cdef atomic[Py_ssize_t] used, hits, page_count
    cdef vector[Copy*] pages
    cdef vector[Store] stores  # by thread
    cdef vector[Py_ssize_t] progress  # by task: the rows of the chunk that it has looked up
    cdef uint64_t seed
    cdef Chunk chunk
    cdef Py_ssize_t row_count, rows_added
    cdef Candidate* collected
    cdef Indices inverse, labels

    def __init__(self, Py_ssize_t row_count, inverse, uint64_t seed, int threads):
        """`inverse` is to get a label for each string, and may be None."""
        self.inverse_array, self.inverse = inverse, indices_of(inverse)
        self.row_count, self.seed, self.threads = row_count, seed, threads
        self.pages.resize(row_count // PAGE + threads)
        self.stores.assign(threads, Store(NULL, NULL, 0, 0, 0))
        self.grow(min(4 * BATCH << bit_length(threads - 1), CACHED_SLOTS))

    def __dealloc__(self):
        cdef Store store
        cdef char** block
        for store in self.stores:
            while store.block != NULL:
                block, store.block = store.block, <char**>store.block[0]
                free(block)

    def add(self, Chunk chunk not None):
        if self.rows_added + chunk.size > self.row_count:
            raise ValueError("a column holds more strings than its length")
        cdef Py_ssize_t task_size = clamp(
            chunk.size // (LOOK_UPS_PER_THREAD * self.threads), SMALLEST_TASK, TASK_SIZE
        )
        self.chunk = chunk
        self.progress.clear()
        while True:
            self.stage = LOOK_UP
            self.cut(chunk.size, self.threads, task_size, task_size)
            self.progress.resize(self.task_count)
            self.run_all()
            if not self.stopped.load():
                break
            self.grow(self.larger_capacity())
        self.rows_added += chunk.size

    def candidates(self):
        """Return a pointer, a length and a row for each. The pointers last as long as this does."""
        cdef Py_ssize_t count = self.page_count.load() * PAGE, number
        cdef Store store
        cdef Copy* page
        self.slot_array = None
        for store in self.stores:
            if store.next_number % PAGE == 0:
                continue
            if store.next_number // PAGE == self.page_count.load() - 1:
                count = store.next_number
                continue
            # The numbers that a thread has left unused go to repeats, which do no harm.
            page = self.pages[store.next_number // PAGE]
            for number in range(store.next_number % PAGE, PAGE):
                page[number].view = page[0].view
                page[number].row.store(page[0].row.load(), memory_order_relaxed)
        cdef cnp.ndarray found = np.empty((count, 3), np.int64)
        self.stage, self.collected = COLLECT, <Candidate*>found.data
        self.cut(count, self.threads, SMALLEST_TASK, TASK_SIZE)
        self.run_all()
        return found

    def relabel(self, labels):
        """Fill the inverse, given the label of each candidate."""
        self.stage, self.labels = RELABEL, indices_of(labels)
        self.cut(self.rows_added, self.threads, SMALLEST_TASK, TASK_SIZE)
        self.run_all()

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_size, stop = min(start + self.task_size, self.size)
        if self.stage == LOOK_UP:
            self.progress[task] = self.look_up(start + self.progress[task], stop, thread) - start
        elif self.stage == MOVE_SLOTS:
            self.move_slots(start, stop)
        elif self.stage == COLLECT:
            self.collect(start, stop)
        else:
            self.relabel_rows(start, stop)

    cdef inline bint should_grow(self) noexcept nogil:
        """Tell whether a batch needs more room, and that pays."""
        cdef Py_ssize_t used = self.used.load(), capacity = self.table.capacity
        if capacity < CACHED_SLOTS:
            return 4 * (used + BATCH) > capacity
        return 2 * (used + BATCH) > capacity and self.hits.load() * MISSES_PER_HIT >= used

    cdef Py_ssize_t larger_capacity(self) noexcept:
        if self.table.capacity < CACHED_SLOTS:
            return min(8 * self.table.capacity, CACHED_SLOTS)
        return max(2 * self.table.capacity, FEWEST_HUGE_SLOTS)

    cdef int grow(self, Py_ssize_t capacity) except -1:
        """NumPy's memory has huge pages, which halve a look-up."""
        cdef Py_ssize_t slot_count = capacity + MOST_PROBES, per_page = HUGE_PAGE // sizeof(Slot)
        cdef cnp.ndarray grown = np.empty(slot_count * sizeof(Slot) + CACHE_LINE, np.uint8)
        self.stage, self.outgrown = MOVE_SLOTS, self.table
        self.table.slots = <Slot*>aligned(grown.data, CACHE_LINE)
        self.table.capacity, self.table.shift = capacity, 64 - bit_length(capacity - 1)
        self.cut(slot_count, self.threads, per_page, per_page)
        self.run_all()
        self.slot_array = grown
        return 0

    cdef void move_slots(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Fill a range of the new table. A string that would spill out of it is forgotten."""
        cdef Table old = self.outgrown, grown = self.table
        cdef Py_ssize_t at, place
        cdef int32_t state
        cdef Key key
        memset(<void*>(grown.slots + start), 0, (stop - start) * sizeof(Slot))
        if old.slots == NULL:
            return
        cdef Py_ssize_t ratio = grown.capacity // old.capacity
        for at in range(start // ratio, min(stop // ratio, old.capacity) + MOST_PROBES):
            if (state := old.slots[at].state.load(memory_order_relaxed)) == EMPTY:
                continue
            key = Key(old.slots[at].head, old.slots[at].tail, old.slots[at].length)
            place = hash_of(key, self.seed) >> grown.shift
            while start <= place < stop:
                if grown.slots[place].state.load(memory_order_relaxed) == EMPTY:
                    fill(grown.slots + place, key, state, old.slots[at].row.load())
                    break
                place += 1

    cdef Py_ssize_t look_up(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        """Label rows by their candidates, until the table must grow. Return the next row."""
        cdef Store store = self.stores[thread]  # a copy, off the other threads' cache lines
        while start < stop and not self.should_stop(thread):
            if self.should_grow():
                self.stop()
            elif self.look_up_batch(&store, start, min(BATCH, stop - start)):
                start += BATCH
            else:
                self.fail_for_memory()
        self.stores[thread] = store
        return start

    cdef bint look_up_batch(self, Store* store, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        """Return False if there is no memory."""
        cdef View[BATCH] views
        cdef Key[BATCH] keys
        cdef Slot* homes[BATCH]
        cdef Py_ssize_t row = self.rows_added + start, i, number, misses = 0, inserted = 0
        cdef Table table = self.table
        cdef bint has_room = 2 * self.used.load() < table.capacity
        cdef Indices inverse = self.inverse
        cdef uint64_t seed = self.seed
        cdef int64_t longest = 0
        cdef int32_t state
        cdef Slot* slot = NULL
        self.chunk.read(start, count, views)
        for i in range(count):
            keys[i], longest = key_for(views[i], seed), max(longest, views[i].length)
            homes[i] = table.slots + (hash_of(keys[i], seed) >> table.shift)
            prefetch(<uintptr_t>views[i].data + TEXT_AHEAD)
            prefetch(homes[i])
            prefetch(homes[i] + 1)
        for i in range(count if longest > LONGEST_INLINE and table.capacity > CACHED_SLOTS else 0):
            slot = homes[i]
            if slot.state.load(memory_order_acquire) > EMPTY:
                prefetch(<uintptr_t>slot.tail if slot.length > LONGEST_INLINE else <uintptr_t>slot)
        for i in range(count):
            if (state := find(homes[i], keys[i], views[i], &slot)) > EMPTY:
                number = state - 1
                if row + i < slot.row.load(memory_order_relaxed):  # a later task came first
                    lower_row(self.copy_at(number), row + i)
                    slot.row.store(row + i, memory_order_relaxed)
            else:
                if (number := self.add_candidate(store, &views[i], row + i)) < 0:
                    return False
                if state == EMPTY and has_room:
                    inserted += insert(slot, keys[i], views[i], number, row + i)
                misses += 1
            if inverse.data != NULL:
                put(inverse, row + i, number)
        store.hits += count - misses
        if misses and (inserted or store.hits):  # a needless write would slow the other threads
            self.used.fetch_add(inserted)
            self.hits.fetch_add(store.hits)
            store.hits = 0
        return True

    cdef inline Copy* copy_at(self, size_t number) noexcept nogil:
        return self.pages[number // PAGE] + number % PAGE

    cdef Py_ssize_t add_candidate(self, Store* store, View* view, int64_t row) noexcept nogil:
        """Point `view` to a copy, as its chunk may not last. Return its number; -1 if no memory."""
        cdef Py_ssize_t length = max(view.length, 0)
        cdef char* memory
        if store.next_number % PAGE == 0:
            if (memory := allocate(store, PAGE * sizeof(Copy), sizeof(int64_t))) == NULL:
                return -1
            store.next_number = self.page_count.fetch_add(1) * PAGE
            self.pages[store.next_number // PAGE] = <Copy*>memory
        if (memory := allocate(store, length, 1)) == NULL:
            return -1
        if length:
            memcpy(memory, view.data, length)
        cdef Copy* copy = self.copy_at(store.next_number)
        view.data = memory
        copy.view = view[0]
        copy.row.store(row, memory_order_relaxed)
        store.next_number += 1
        return store.next_number - 1

    cdef void collect(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t number
        cdef Copy* copy
        for number in range(start, stop):
            copy = self.copy_at(number)
            self.collected[number].view = copy.view
            self.collected[number].row = copy.row.load(memory_order_relaxed)

    cdef void relabel_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Indices inverse = self.inverse, labels = self.labels
        cdef Py_ssize_t row, number
        for row in range(start, stop):
            number = get(inverse, row)  # with the unused ones, it may have overflowed an int32
            put(inverse, row, get(labels, number if inverse.is_wide else <uint32_t>number))
