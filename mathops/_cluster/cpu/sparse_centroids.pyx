"""Clusters of sparse rows, held as sparse centres. Together they never outgrow the rows."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport ldexp, sqrt
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from mathops._cluster.cpu.centroids cimport SCALED_EXPONENT
from mathops._cluster.cpu.merging cimport (
    Clusters, Merge, Nearest, divisor, may_choose, no_neighbor, offer,
)

cdef double ENTRY_NANOSECONDS = 2
cdef size_t STEPS_PER_LOOKUP = 8  # along a centre, that cost about what a bisection of it does
cdef double LEAST_REMAINDER = 1 / 16.0  # of a square; a smaller one has lost too many digits


# One column of a centre: the cluster's first row, plus an offset. See centroids.pyx.
cdef struct Entry:
    int64_t column
    double anchor, offset


ctypedef vector[Entry] Centre


cdef inline int64_t column_at(const Centre* centre, size_t k, int64_t end) noexcept nogil:
    return centre[0][k].column if k < centre.size() else end


cdef inline Entry entry_of(const Centre* centre, int64_t column) noexcept nogil:
    cdef size_t low = 0, high = centre.size(), middle
    while low < high:
        middle = (low + high) // 2
        if centre[0][middle].column < column:
            low = middle + 1
        else:
            high = middle
    return centre[0][low] if column_at(centre, low, -1) == column else Entry(column, 0, 0)


@cython.final
cdef class SparseCentroids(Clusters):
    """Searches by an inverted index of the rows.

    A centre is a weighted mean of its rows, so its product with a query is the same mean of
    theirs. Those products pick out the pairs to be scored.

    `rows` is a `Compressed` matrix of float64, and `columns` its transpose. `scales` and
    `exponent` are as for `Centroids`.
    """

    cdef vector[Centre] centres, new_centres
    cdef const double[::1] scales
    cdef double unit, slack
    cdef const int64_t[::1] column_starts, column_rows
    cdef const double[::1] column_values  # scaled
    cdef Py_ssize_t[::1] owner, next_member, last_member
    cdef double[::1] shares  # of each row in its cluster's centre
    cdef double[::1] squares, largest_squares  # of each centre, and among its rows
    cdef double[::1] floors, divisors  # see `measure`
    cdef Py_ssize_t[::1] alive
    cdef double[:, ::1] row_products, products  # for each thread, and 0 between searches
    # With inversions one cluster tends to absorb all, and to touch nearly every entry. So the
    # products of the widest centre with each row are kept, and follow its merges.
    cdef Py_ssize_t widest
    cdef double[::1] widest_products

    def __init__(self, str method, rows, columns, scales, int exponent, int threads):
        cdef const int64_t[::1] starts = rows.indptr
        cdef const int64_t[::1] indices = rows.indices.astype(np.int64, copy=False)
        cdef const double[::1] values = rows.data
        cdef Py_ssize_t row, k
        self.set_up(method, np.ones(rows.shape[0]), threads)
        self.scales = scales = np.ldexp(scales, SCALED_EXPONENT - exponent)
        self.unit = ldexp(1, exponent - SCALED_EXPONENT)
        # A product has a term for each column, and a mean a rounding for each merge.
        self.slack = 4 * (len(scales) + 4 * self.count + 32) * DBL_EPSILON
        self.column_starts = columns.indptr
        self.column_rows = columns.indices.astype(np.int64)
        self.column_values = columns.data * scales.repeat(np.diff(columns.indptr))
        self.owner, self.last_member = np.tile(np.arange(self.count, dtype=np.intp), (2, 1))
        self.next_member = np.full(self.count, -1, np.intp)
        self.alive, self.shares = np.arange(self.count, dtype=np.intp), np.ones(self.count)
        self.squares, self.largest_squares = np.zeros((2, self.count))
        self.floors, self.divisors = np.zeros((2, self.count))
        self.row_products, self.products = np.zeros((2, threads, self.count))
        self.widest, self.widest_products = -1, np.zeros(self.count)
        self.centres.resize(self.count)
        for row in range(self.count):
            PyErr_CheckSignals()
            self.centres[row].reserve(starts[row + 1] - starts[row])
            for k in range(starts[row], starts[row + 1]):
                self.centres[row].push_back(Entry(indices[k], values[k], 0))
            self.measure(row)
        self.search_nanoseconds = ENTRY_NANOSECONDS * (
            self.count + np.square(np.diff(columns.indptr), dtype=float).sum() / self.count
        )
        self.apply_nanoseconds = 100 * ENTRY_NANOSECONDS * (1 + len(values) / self.count)

    cdef void measure(self, Py_ssize_t cluster) noexcept nogil:
        """A floor is a centre's square, less its share of any rounding in a bound."""
        cdef double square = 0, x
        cdef Entry entry
        for entry in self.centres[cluster]:
            x = (entry.anchor + entry.offset) * self.scales[entry.column]
            square += x * x
        self.squares[cluster] = square
        self.largest_squares[cluster] = max(self.largest_squares[cluster], square)
        self.floors[cluster] = square - self.slack * self.largest_squares[cluster] - DBL_MIN
        self.divisors[cluster] = divisor(self.method, self.sizes[cluster])

    cdef inline bint next_column(
        self, const Centre* a, const Centre* b, size_t* i, size_t* j, Entry* own, double* diff
    ) noexcept nogil:
        """Step to the next column of either centre: a's entry there, and b's distance from it."""
        cdef int64_t end = self.scales.shape[0]
        cdef int64_t column = min(column_at(a, i[0], end), column_at(b, j[0], end))
        cdef Entry other = Entry(column, 0, 0)
        own[0] = other
        if column == end:
            return False
        if column_at(a, i[0], end) == column:
            own[0] = a[0][i[0]]
            i[0] += 1
        if column_at(b, j[0], end) == column:
            other = b[0][j[0]]
            j[0] += 1
        diff[0] = (other.anchor - own.anchor) + (other.offset - own.offset)
        return True

    cdef double cost_of(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef double square = -1
        if self.centres[a].size() < self.centres[b].size():
            a, b = b, a
        if self.centres[a].size() > STEPS_PER_LOOKUP * self.centres[b].size():
            square = self.square_by_lookups(a, b)
        if square < LEAST_REMAINDER * self.squares[a]:
            square = self.square_by_steps(a, b)
        return square / (self.divisors[a] + self.divisors[b])

    cdef double square_by_steps(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef size_t i = 0, j = 0
        cdef double diff = 0, square = 0
        cdef Entry entry
        while self.next_column(&self.centres[a], &self.centres[b], &i, &j, &entry, &diff):
            diff *= self.scales[entry.column]
            square += diff * diff
        return square

    cdef double square_by_lookups(self, Py_ssize_t wide, Py_ssize_t narrow) noexcept nogil:
        """Visit the narrow centre's columns only. A wide one may tie with every row left."""
        cdef double remainder = self.squares[wide], square = 0, scale, x, diff
        cdef Entry own, other
        for own in self.centres[narrow]:
            other, scale = entry_of(&self.centres[wide], own.column), self.scales[own.column]
            x = (other.anchor + other.offset) * scale
            diff = ((other.anchor - own.anchor) + (other.offset - own.offset)) * scale
            remainder -= x * x
            square += diff * diff
        return square + remainder

    cdef int apply_all(self) except -1 nogil:
        """Allocate the new centres on this thread, where a failure can be raised."""
        cdef Py_ssize_t k, kept = 0
        cdef const Merge* merge
        for k in range(self.count - self.first_new):
            self.alive[kept] = self.alive[k]
            kept += self.sizes[self.alive[k]] > 0
        self.new_centres.resize(self.merge_count - self.first_new)
        for k in range(self.merge_count - self.first_new):
            merge = &self.merges[self.first_new + k]
            self.new_centres[k].resize(min(
                self.centres[merge.kept].size() + self.centres[merge.dropped].size(),
                <size_t>self.scales.shape[0],
            ))
        Clusters.apply_all(self)
        self.new_centres.clear()
        return 0

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const Merge* merge = &self.merges[index]
        cdef Py_ssize_t a = merge.kept, b = merge.dropped, row = a
        cdef Centre* centre = &self.new_centres[index - self.first_new]
        cdef Centre nothing
        cdef size_t i = 0, j = 0, k = 0
        cdef double diff = 0
        cdef Entry entry
        if self.has_inversions:  # merges then come one at a time
            self.follow_widest(merge)
        while self.next_column(&self.centres[a], &self.centres[b], &i, &j, &entry, &diff):
            entry.offset += merge.dropped_share * diff
            centre[0][k] = entry
            k += 1
        while centre.size() > k:
            centre.pop_back()
        self.centres[a].swap(centre[0])
        self.centres[b].swap(nothing)
        self.largest_squares[a] = max(self.largest_squares[a], self.largest_squares[b])
        self.measure(a)
        self.next_member[self.last_member[a]], self.last_member[a] = b, self.last_member[b]
        while row >= 0:
            self.shares[row] *= merge.kept_share if self.owner[row] == a else merge.dropped_share
            self.owner[row], row = a, self.next_member[row]

    cdef void follow_widest(self, const Merge* merge) noexcept nogil:
        cdef Py_ssize_t a = merge.kept, b = merge.dropped, row
        cdef double share = merge.kept_share if self.widest == a else merge.dropped_share
        if self.widest != a and self.widest != b:
            if self.widest >= 0 and (
                self.centres[a].size() + self.centres[b].size() <= self.centres[self.widest].size()
            ):
                return
            share = 0
        for row in range(self.count):
            self.widest_products[row] *= share
        if self.widest != a:
            self.add_products(a, merge.kept_share, self.widest_products)
        if self.widest != b:
            self.add_products(b, merge.dropped_share, self.widest_products)
        self.widest = a

    cdef void add_products(
        self, Py_ssize_t cluster, double share, double[::1] by_row
    ) noexcept nogil:
        cdef const int64_t[::1] rows = self.column_rows
        cdef const double[::1] values = self.column_values
        cdef Py_ssize_t k, column
        cdef double x
        cdef Entry entry
        for entry in self.centres[cluster]:
            column = entry.column
            x = (entry.anchor + entry.offset) * self.scales[column] * share
            for k in range(self.column_starts[column], self.column_starts[column + 1]):
                by_row[rows[k]] += x * values[k]

    cdef void multiply(self, Py_ssize_t cluster, int thread) noexcept nogil:
        """Set the thread's products of one centre with every centre."""
        cdef double[::1] by_row = self.row_products[thread], by_cluster = self.products[thread]
        cdef Py_ssize_t row
        if cluster == self.widest:
            for row in range(self.count):
                by_row[row] = self.widest_products[row]
        else:
            self.add_products(cluster, 1, by_row)
        for row in range(self.count):
            by_cluster[self.owner[row]] += self.shares[row] * by_row[row]
            by_row[row] = 0

    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil:
        """Bound every cost from below. Score the lowest, and then any that could still beat it."""
        cdef Py_ssize_t cluster = self.queries[item], left = self.count - self.merge_count, k, other
        cdef double[::1] bounds = self.products[thread]
        cdef double floor = self.floors[cluster], own_divisor = self.divisors[cluster], bound
        cdef Nearest best = no_neighbor()
        self.multiply(cluster, thread)
        for k in range(left):
            other = self.alive[k]
            bound = floor + self.floors[other] - 2 * bounds[other]
            bounds[other] = bound = bound / (own_divisor + self.divisors[other])
            if bound < best.cost and may_choose(self, cluster, other):
                best = Nearest(bound, other)
        if best.cluster >= 0:
            best.cost = self.cost_of(cluster, best.cluster)
        for k in range(left):
            other = self.alive[k]
            if bounds[other] <= best.cost and may_choose(self, cluster, other):
                offer(&best, cluster, other, self.cost_of(cluster, other))
            bounds[other] = 0
        self.nearest[cluster] = best

    cdef double height_of(self, double cost) noexcept nogil:
        return sqrt(cost) * self.unit
