"""Keeps the candidates within each query's radius, in little more memory than the graph.

During the search each thread logs only which pairs belong, in 4 to 8 bytes each. The logs are
dealt out to the graph's rows and freed, and only then are the distances scored into place. If the
graph is symmetric, all that is done for its upper triangle, and mirror.pyx then fills in the lower.
"""

import numpy as np

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t, uintptr_t
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport TASKS_PER_THREAD, Job, ceil_div, first_row_from
from mathops._neighbors.cpu.entries cimport Entries, entries_of, put_distance, put_index
from mathops._pairs.consumer cimport Consumer
from mathops._simd.keys_api cimport bit_length
from mathops._sparse_input.csr cimport index_t

from mathops._neighbors.cpu.graph_size import index_type, most_entries
from mathops._neighbors.cpu.mirror import mirror, part_count
from mathops._sparse_input.types import Compressed

cdef enum:
    PAGE_WORDS = 16000  # a page is a task of about 0.1 ms, and little is wasted on a thread's last
    ENTRIES_PER_TASK = 8192  # about 0.2 ms of sorting and scoring
    # The queries of a task take the candidates a window at a time, so that those stay in cache.
    BAND_QUERIES = 128
    WINDOW_BLOCKS = 4  # of the scorer's source
    FEWEST_IN_WINDOW = 24  # entries of a query, on average, which repay a call of the scorer
    SCORED_AT_ONCE = 256  # enough to repay a call and a look at the clock
    WORD_BITS = 64


# A word is a candidate's number, or the complement of the query's that the following belong to.
# Both are counted from the page's own first, so that a word can stand for any row.
cdef struct Page:
    Page* before
    int64_t first_query, first_row, size
    int32_t words[PAGE_WORDS]


cdef struct Log:  # a thread's, in one cache line
    Page* page
    int64_t query, uncounted
    int64_t padding[5]


cdef enum Stage:
    COUNT, DEAL, SCORE


@cython.final
cdef class WithinConsumer(Consumer):
    """It stops the search once the graph cannot fit."""

    cdef Log* logs
    cdef atomic[int64_t] counted_entries  # of the full pages
    cdef int64_t most_entries
    cdef bint is_full
    cdef Stage stage
    cdef Py_ssize_t task_entries, window_rows
    cdef uintptr_t[::1] pages
    cdef uint64_t[:, ::1] marks  # by thread
    cdef int64_t[::1] cursors, indptr
    cdef int64_t[::1] starts  # of each row's logged entries, which come after its mirrored ones
    cdef int64_t[:, ::1] mirrored_counts  # by thread
    cdef Entries result

    def __init__(self, setup):
        Consumer.__init__(self, setup)
        self.has_fixed_limits = True
        self.most_entries = most_entries(self.search.pair_count, self.search.pairs.result_type)
        self.logs = <Log*>PyMem_RawCalloc(self.threads, sizeof(Log))
        if self.logs == NULL:
            raise MemoryError(f"cannot allocate the logs of {self.threads} threads")

    def __dealloc__(self):
        if self.logs != NULL:
            self.free_pages()
        PyMem_RawFree(self.logs)

    cdef void free_pages(self) noexcept nogil:
        cdef Page* page
        cdef int thread
        for thread in range(self.threads):
            while self.logs[thread].page != NULL:
                page = self.logs[thread].page
                self.logs[thread].page = page.before
                PyMem_RawFree(page)

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef double distance, radius = self.limits[query]
        cdef Py_ssize_t at
        cdef bint is_swapped
        for at in range(count):
            distance = upper[at]
            if lower[at] <= radius < distance:
                self.scorer.score(job, thread, query, &rows[at], 1, &distance)
            is_swapped = self.is_mirrored and rows[at] < query
            if distance <= radius and not self.log(
                thread, rows[at] if is_swapped else query, query if is_swapped else rows[at]
            ):
                self.is_full = True
                job.stop()
                break
        return False

    cdef inline bint log(self, int thread, int64_t query, int64_t row) noexcept nogil:
        cdef Log* log = &self.logs[thread]
        cdef Page* page = log.page
        cdef int64_t first_query = query & ~<int64_t>INT32_MAX
        cdef int64_t first_row = row & ~<int64_t>INT32_MAX
        if (
            page == NULL
            or page.size + 2 > PAGE_WORDS
            or page.first_query != first_query
            or page.first_row != first_row
        ):
            self.counted_entries.fetch_add(log.uncounted)
            log.uncounted = 0
            if self.counted_entries.load() > self.most_entries:
                return False
            page = <Page*>PyMem_RawMalloc(sizeof(Page))
            if page == NULL:
                return False
            page.before, page.size = log.page, 0
            page.first_query, page.first_row = first_query, first_row
            log.page, log.query = page, -1
        if log.query != query:
            log.query, page.words[page.size] = query, ~<int32_t>(query - first_query)
            page.size += 1
        page.words[page.size] = <int32_t>(row - first_row)
        page.size += 1
        log.uncounted += 1 + self.is_mirrored
        return True

    def entry_count(self):
        uncounted = sum([self.logs[thread].uncounted for thread in range(self.threads)])
        return self.counted_entries.load() + uncounted

    def graph(self):
        """Return what has been taken, with each row's indices ascending."""
        if self.is_full:
            raise MemoryError
        pairs = self.search.pairs
        shape, size = (pairs.count_a, pairs.count_b), self.entry_count()
        self.list_pages()
        self.cursors = cursors = np.zeros(shape[0], np.int64)
        mirrored = self.count_entries(size)
        self.indptr = indptr = np.concatenate([[0], np.cumsum(cursors + mirrored)])
        self.starts = cursors[:] = starts = indptr[:shape[0]] + mirrored

        indices = np.empty(size, index_type(size, *shape))
        self.result = entries_of(np.empty(0), indices)
        self.run_stage(DEAL, self.pages.shape[0], self.threads)
        self.free_pages()

        distances = np.empty(size, pairs.result_type)
        self.result = entries_of(distances, indices)
        if size * WORD_BITS >= shape[1]:
            self.marks = np.zeros((self.threads, ceil_div(shape[1], WORD_BITS)), np.uint64)
        band = min(BAND_QUERIES * size // shape[0], size // (TASKS_PER_THREAD * self.threads))
        self.task_entries = max(band, ENTRIES_PER_TASK)
        self.window_rows = max(
            WINDOW_BLOCKS * self.scorer.source.block_columns,
            min(FEWEST_IN_WINDOW * shape[0] * shape[1] // max(size, 1), shape[1]),
        )
        self.run_stage(SCORE, ceil_div(size + shape[0], self.task_entries), self.threads)
        graph = Compressed(distances, indices, indptr, shape)
        if self.is_mirrored:
            mirror(graph, starts, self.threads)
        return graph

    cdef count_entries(self, size):
        """Count each row's logged entries in its cursor, and return its mirrored ones."""
        if not self.is_mirrored:
            self.run_stage(COUNT, self.pages.shape[0], self.threads)
            return 0
        threads = part_count(size // 2, len(self.cursors), self.threads)
        self.mirrored_counts = counts = np.zeros((threads, len(self.cursors)), np.int64)
        self.run_stage(COUNT, self.pages.shape[0], threads)
        self.mirrored_counts = None
        return counts.sum(axis=0)

    cdef int list_pages(self) except -1:
        cdef Page* page
        addresses = []
        for thread in range(self.threads):
            page = self.logs[thread].page
            while page != NULL:
                addresses.append(<uintptr_t>page)
                page = page.before
        self.pages = np.array(addresses[::-1], np.uintp)
        return 0

    cdef int run_stage(self, Stage stage, Py_ssize_t task_count, int threads) except -1:
        self.stage = stage
        return self.execute(task_count, threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t count = self.cursors.shape[0]
        if self.stage != SCORE:
            self.deal(<Page*>self.pages[task], thread)
            return
        cdef int64_t work = task * self.task_entries
        cdef Py_ssize_t first = first_row_from(&self.indptr[0], count, work)
        cdef Py_ssize_t last = first_row_from(&self.indptr[0], count, work + self.task_entries)
        if self.indptr[first] == self.indptr[last]:
            return
        if self.result.index_size == sizeof(int32_t):
            finish_rows(self, thread, first, last, <int32_t*>self.result.indices)
        else:
            finish_rows(self, thread, first, last, <int64_t*>self.result.indices)

    cdef void deal(self, const Page* page, int thread) noexcept nogil:
        """Move each row's cursor past its entries, and in the stage DEAL write them."""
        cdef int64_t at, query, place, stop, start = 0
        while start < page.size:
            query = page.first_query + ~page.words[start]
            start = stop = start + 1
            while stop < page.size and page.words[stop] >= 0:
                stop += 1
            place = (<atomic[int64_t]*>&self.cursors[query]).fetch_add(stop - start) - start
            if self.stage == DEAL:
                for at in range(start, stop):
                    put_index(&self.result, place + at, page.first_row + page.words[at])
            elif self.is_mirrored:
                for at in range(start, stop):
                    self.mirrored_counts[thread, page.first_row + page.words[at]] += 1
            start = stop


cdef void sort_by_marking(index_t* indices, int64_t count, uint64_t[::1] marks) noexcept nogil:
    """Sort distinct indices by setting a bit for each. `marks` is clear before and after."""
    cdef int64_t k, word
    cdef uint64_t bits
    for k in range(count):
        marks[indices[k] // WORD_BITS] |= <uint64_t>1 << indices[k] % WORD_BITS
    k = 0
    for word in range(marks.shape[0]):
        bits, marks[word] = marks[word], 0
        while bits:
            indices[k] = <index_t>(word * WORD_BITS + bit_length(bits & -bits) - 1)
            bits &= bits - 1
            k += 1


cdef void finish_rows(
    WithinConsumer consumer, int thread, Py_ssize_t first, Py_ssize_t last, index_t* indices
) noexcept nogil:
    """Sort the candidates of some queries, and write their distances."""
    cdef int64_t query, start, count, window, count_b = consumer.scorer.source.count_b
    for query in range(first, last):
        start = consumer.cursors[query] = consumer.starts[query]
        count = consumer.indptr[query + 1] - start
        if count * WORD_BITS < count_b:
            sort(indices + start, indices + start + count)
        else:
            sort_by_marking(indices + start, count, consumer.marks[thread])
        if count > SCORED_AT_ONCE and consumer.should_stop(thread):
            return
    for window in range(1, ceil_div(count_b, consumer.window_rows) + 1):
        for query in range(first, last):
            if not score_before(consumer, thread, query, window * consumer.window_rows, indices):
                return
        if consumer.should_stop(thread):
            return


cdef bint score_before(
    WithinConsumer consumer, int thread, Py_ssize_t query, int64_t end, const index_t* indices
) noexcept nogil:
    """Move a query's cursor on to the candidate `end`, scoring. Return False if stopped."""
    cdef int64_t[SCORED_AT_ONCE] rows
    cdef double[SCORED_AT_ONCE] scores
    cdef int64_t k, most, size = SCORED_AT_ONCE, at = consumer.cursors[query]
    while size == SCORED_AT_ONCE:
        size, most = 0, min(consumer.indptr[query + 1] - at, <int64_t>SCORED_AT_ONCE)
        while size < most and indices[at + size] < end:
            rows[size] = indices[at + size]
            size += 1
        consumer.scorer.score(consumer, thread, query, rows, size, scores)
        for k in range(size):
            put_distance(&consumer.result, at + k, scores[k])
        at += size
        if size == SCORED_AT_ONCE and consumer.should_stop(thread):
            return False
    consumer.cursors[query] = at
    return True
