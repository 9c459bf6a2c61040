"""Selects the candidates within each query's radius, in little more memory than the graph.

During the search each thread logs only which pairs belong, in 4 to 8 bytes each. The logs are
dealt out to the graph's rows and freed, and only then are the distances scored into place.
"""

import numpy as np

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t, uintptr_t
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport Job, ceil_div, first_row_from
from mathops._distance.cpu.scorer cimport Scorer
from mathops._neighbors.cpu.selector cimport Selector
from mathops._simd.keys_api cimport bit_length
from mathops._sparse_input.csr cimport index_t

from mathops._base.validation import allocate_result, total_memory
from mathops._neighbors.search import SMALLER_GRAPHS
from mathops._sparse_input.types import Compressed

cdef enum:
    PAGE_WORDS = 16000  # a page is a task of about 0.1 ms, and little is wasted on a thread's last
    ENTRIES_PER_TASK = 8192  # about 0.2 ms of sorting and scoring
    SCORED_AT_ONCE = 256  # enough to repay a call and a look at the clock
    WORD_BITS = 64
    UNCHECKED_PAGES = 4096  # 260 MB; only beyond that is the machine's memory looked up


# A word is a candidate's number, or the complement of the query's that the following belong to.
# Both are counted from the page's own first, so that a word can stand for any row.
cdef struct Page:
    Page* before
    int64_t first_query, first_row, size
    int32_t words[PAGE_WORDS]


cdef struct Log:  # a thread's, in one cache line
    Page* page
    int64_t query
    int64_t padding[6]


cdef enum Stage:
    COUNT, DEAL, SCORE


@cython.final
cdef class WithinSelector(Selector):
    """If `is_mirrored`, the pairs offered are one triangle, and each stands for its mirror too."""

    cdef Log* logs
    cdef atomic[int64_t] page_count
    cdef int64_t most_pages
    cdef object dtype
    cdef Stage stage
    cdef uintptr_t[::1] pages
    cdef uint64_t[:, ::1] marks  # by thread
    cdef int64_t[::1] cursors, indptr
    cdef int32_t[::1] narrow_indices
    cdef int64_t[::1] wide_indices
    cdef float[::1] narrow_distances
    cdef double[::1] wide_distances
    cdef bint has_wide_indices, has_wide_distances

    def __init__(self, Scorer scorer, radii, own_offset, int threads, bint is_mirrored=False):
        self.set_up(scorer, own_offset, threads)
        self.limits, self.dtype = radii.astype(np.float64), radii.dtype
        self.is_mirrored = is_mirrored
        self.logs = <Log*>PyMem_RawCalloc(threads, sizeof(Log))
        if self.logs == NULL:
            raise MemoryError(f"cannot allocate the logs of {threads} threads")
        self.most_pages = UNCHECKED_PAGES
        if <double>scorer.source.count_a * scorer.source.count_b > UNCHECKED_PAGES * PAGE_WORDS / 2:
            self.most_pages = total_memory() // 2 // sizeof(Page)  # the graph needs as much again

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

    cdef bint offer(
        self, Job job, int thread, Py_ssize_t query, int64_t row, double lower, double upper
    ) noexcept nogil:
        if not lower <= self.limits[query] or self.is_own(query, row):
            return False
        if upper > self.limits[query]:
            self.scorer.score(job, thread, query, &row, 1, &upper)
        if upper <= self.limits[query] and not self.log(thread, query, row):
            job.fail_for_memory()
        return False

    cdef bint log(self, int thread, int64_t query, int64_t row) noexcept nogil:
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
            if self.page_count.fetch_add(1) >= self.most_pages:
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
        return True

    def graph(self):
        """Return what has been selected, with each row's indices ascending."""
        shape = self.scorer.source.count_a, self.scorer.source.count_b
        self.list_pages()
        self.cursors = cursors = np.zeros(shape[0], np.int64)
        self.run_stage(COUNT, self.pages.shape[0])
        self.indptr = indptr = np.concatenate([[0], np.cumsum(cursors)])
        cursors[:] = indptr[:shape[0]]

        size = int(indptr[shape[0]])
        self.has_wide_indices = max(size, *shape) > INT32_MAX
        if self.has_wide_indices:
            self.wide_indices = indices = allocate_result((size,), np.dtype("i8"), SMALLER_GRAPHS)
        else:
            self.narrow_indices = indices = allocate_result((size,), np.dtype("i4"), SMALLER_GRAPHS)
        self.run_stage(DEAL, self.pages.shape[0])
        self.free_pages()

        distances = allocate_result((size,), self.dtype, SMALLER_GRAPHS)
        self.has_wide_distances = distances.itemsize == sizeof(double)
        if self.has_wide_distances:
            self.wide_distances = distances
        else:
            self.narrow_distances = distances
        if size * WORD_BITS >= shape[1]:
            self.marks = np.zeros((self.threads, ceil_div(shape[1], WORD_BITS)), np.uint64)
        self.run_stage(SCORE, ceil_div(size + shape[0], ENTRIES_PER_TASK))
        return Compressed(distances, indices, indptr, shape)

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

    cdef int run_stage(self, Stage stage, Py_ssize_t task_count) except -1:
        self.stage = stage
        return self.execute(task_count, self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t query, count = self.cursors.shape[0]
        if self.stage != SCORE:
            self.deal(<Page*>self.pages[task])
            return
        for query in range(
            first_row_from(&self.indptr[0], count, task * ENTRIES_PER_TASK),
            first_row_from(&self.indptr[0], count, (task + 1) * ENTRIES_PER_TASK),
        ):
            if self.indptr[query] == self.indptr[query + 1]:
                continue
            if self.has_wide_indices:
                score_row(self, thread, query, &self.wide_indices[self.indptr[query]])
            else:
                score_row(self, thread, query, &self.narrow_indices[self.indptr[query]])

    cdef void deal(self, const Page* page) noexcept nogil:
        """Move each row's cursor past its entries, and in the stage DEAL write them."""
        cdef int64_t at, query, place, stop, start = 0
        while start < page.size:
            query = page.first_query + ~page.words[start]
            start = stop = start + 1
            while stop < page.size and page.words[stop] >= 0:
                stop += 1
            place = self.claim(query, stop - start) - start
            for at in range(start, stop):
                self.put(place + at, page.first_row + page.words[at])
                if self.is_mirrored:
                    self.put(self.claim(page.first_row + page.words[at], 1), query)
            start = stop

    cdef inline int64_t claim(self, int64_t query, int64_t count) noexcept nogil:
        return (<atomic[int64_t]*>&self.cursors[query]).fetch_add(count)

    cdef inline void put(self, int64_t place, int64_t row) noexcept nogil:
        if self.stage == DEAL and self.has_wide_indices:
            self.wide_indices[place] = row
        elif self.stage == DEAL:
            self.narrow_indices[place] = <int32_t>row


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


cdef void score_row(
    WithinSelector selector, int thread, Py_ssize_t query, index_t* indices
) noexcept nogil:
    """Sort a query's candidates, and write their distances."""
    cdef int64_t[SCORED_AT_ONCE] rows
    cdef double[SCORED_AT_ONCE] scores
    cdef int64_t first = selector.indptr[query], count = selector.indptr[query + 1] - first
    cdef int64_t k, size, start = 0
    if count * WORD_BITS < selector.scorer.source.count_b:
        sort(indices, indices + count)
    else:
        sort_by_marking(indices, count, selector.marks[thread])
    while start < count and not (start and selector.should_stop(thread)):
        size = min(count - start, <int64_t>SCORED_AT_ONCE)
        for k in range(size):
            rows[k] = indices[start + k]
        selector.scorer.score(selector, thread, query, rows, size, scores)
        for k in range(size):
            if selector.has_wide_distances:
                selector.wide_distances[first + start + k] = scores[k]
            else:
                selector.narrow_distances[first + start + k] = <float>scores[k]
        start += size
