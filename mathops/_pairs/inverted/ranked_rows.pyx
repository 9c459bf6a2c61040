"""Scales sparse rows to length 1, and orders their entries by the lengths of their lists."""

import numpy as np

cimport cython
from libc.math cimport floor, isinf, sqrt
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t
from libcpp.algorithm cimport lower_bound, sort

from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, first_row_from
from mathops._simd.postings_api cimport Posting
from mathops._sparse_input.csr cimport compressed_view, index_at, value_at

from mathops._distance.cpu.sparse_plan import longest_row

cdef enum:
    WORK_PER_TASK = 8192  # rows and entries: about 0.2 ms

cdef double LARGEST_SIZE = 2.0**400  # the product of two must stay in range

REGULAR_KIND, EXTREME_KIND = REGULAR, EXTREME


cdef inline bint is_rarer(const Term& first, const Term& second) noexcept nogil:
    cdef int64_t gap = (first.stop - first.start) - (second.stop - second.start)
    return (gap < 0) | ((gap == 0) & (first.at < second.at))


@cython.final
cdef class Ranker:
    """Ranks `rows`, whose statistics are their sizes, against lists with these `starts`.

    If not every column has a list, `columns` has those that do. Under cosine, all distances of a
    row of zeros are NaN.
    """

    def __init__(self, rows, starts, columns, str formula, weights):
        self.matrix, self.rows, self.sizes = rows.data, compressed_view(rows.data), rows.stats
        self.starts, self.columns, self.weights = starts, columns, weights
        self.longest, self.needs_direction = longest_row(rows), formula == "cosine"

    cdef Kind kind_of(self, Py_ssize_t row) noexcept nogil:
        cdef bint is_blank = True
        cdef int64_t at
        cdef double value
        if 1 / LARGEST_SIZE < self.sizes[row] < LARGEST_SIZE:
            return REGULAR
        for at in range(self.rows.indptr[row], self.rows.indptr[row + 1]):
            value = value_at(&self.rows, at)
            if value != value or (self.needs_direction and isinf(value)):
                return ALL_NAN
            is_blank &= value == 0
        if not is_blank:
            return EXTREME
        return ALL_NAN if self.needs_direction else REGULAR

    cdef bint is_integral(self, Py_ssize_t row) noexcept nogil:
        cdef int64_t at
        for at in range(self.rows.indptr[row], self.rows.indptr[row + 1]):
            if value_at(&self.rows, at) != floor(value_at(&self.rows, at)):
                return False
        return True

    cdef Py_ssize_t rank(self, Py_ssize_t row, Term* terms) noexcept nogil:
        """Write the entries of a regular row whose columns have a list, and count them."""
        cdef double scale = 1 / sqrt(self.sizes[row]) if self.sizes[row] else 0
        cdef double value, rest = 0
        cdef Py_ssize_t k, count = 0
        cdef int64_t at, column, number
        for at in range(self.rows.indptr[row], self.rows.indptr[row + 1]):
            column = index_at(&self.rows, at)
            number = column if self.columns is None else list_of(self.columns, column)
            if number < 0:
                continue
            value = value_at(&self.rows, at) * scale
            if self.weights is not None:
                value *= sqrt(self.weights[column])
            terms[count] = Term(self.starts[number], self.starts[number + 1], at, value, 0)
            count += 1
        sort(terms, terms + count, is_rarer)
        for k in range(count - 1, -1, -1):
            rest += terms[k].value * terms[k].value
            terms[k].tail = sqrt(rest)
        return count


cdef inline int64_t list_of(const int64_t[::1] columns, int64_t column) noexcept nogil:
    """Find a column among at least one, or return -1."""
    cdef const int64_t* first = &columns[0]
    cdef int64_t number = lower_bound(first, first + columns.shape[0] - 1, column) - first
    return number if columns[number] == column else -1


@cython.final
cdef class Encoder(Job):
    cdef Ranker ranker
    cdef int64_t[:, ::1] terms  # by thread
    cdef uint32_t[::1] postings
    cdef uint8_t[::1] kinds

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Term* terms = <Term*>&self.terms[thread, 0]
        cdef Py_ssize_t row, k, count = self.kinds.shape[0]
        cdef double value
        for row in range(
            first_row_from(self.ranker.rows.indptr, count, task * WORK_PER_TASK),
            first_row_from(self.ranker.rows.indptr, count, (task + 1) * WORK_PER_TASK),
        ):
            self.kinds[row] = self.ranker.kind_of(row)
            if self.kinds[row] != REGULAR:
                continue
            for k in range(self.ranker.rank(row, terms)):
                value = terms[k].value * VALUE_UNIT
                (<Posting*>&self.postings[terms[k].at])[0] = Posting(
                    <int16_t>(value + (0.5 if value > 0 else -0.5)),
                    <uint16_t>min(terms[k].tail * TAIL_UNIT + 1, <double>TAIL_UNIT),
                )


def term_scratch(Ranker ranker, int threads):
    """Return room for each thread to rank a row in."""
    return np.empty((threads, (ranker.longest * sizeof(Term) + CACHE_LINE) // 8), np.int64)


def encode(Ranker ranker, int threads):
    """Return each entry's posting, which is 0 if its row is not regular, and each row's kind."""
    cdef Encoder job = Encoder()
    entries, count = len(ranker.matrix.data), ranker.matrix.shape[0]
    job.ranker, job.terms = ranker, term_scratch(ranker, threads)
    job.postings = postings = np.zeros(entries, np.uint32)
    job.kinds = kinds = np.empty(count, np.uint8)
    job.execute(ceil_div(entries + count, WORK_PER_TASK), threads)
    return postings, kinds
