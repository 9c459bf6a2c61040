"""Sparse rows as a source of distances, in float64.

For a metric that sums a term t over the columns, the sum for rows x and y is
S(x) + S(y) - 2 O(x, y). S is the sum against a row of zeros. O, the *overlap*,
sums (t(x, 0) + t(0, y) - t(x, y)) / 2 over the columns that both rows store, and
an inverted index finds those without visiting the others. Where that cancels, and
for other metrics, the two rows are merged into short dense ones.
"""

import numpy as np

cimport cython
from libc.math cimport NAN, fabs, log2, pow
from libc.stdint cimport int64_t
from libc.string cimport memset

from mathops._simd.distance.api cimport ColumnData, PrepareFunction, Strided
from mathops._sparse_input.csr cimport (
    CompressedView, compressed_view, index_at, value_at,
)
from mathops._distance.cpu.engine cimport Block, Kernel, Source, Workspace
from mathops._base.runtime cimport Job, add_exactly, ceil_div, clamp, prefetch, first_row_from


cdef enum Overlap:
    NO_OVERLAP, PRODUCT, ABSOLUTE, POWER, UNEQUAL, CANBERRA, DIVERGENCE, TRUTH, LARGEST

cdef dict OVERLAPS = {
    None: NO_OVERLAP,
    "product": PRODUCT,
    "absolute": ABSOLUTE,
    "power": POWER,
    "unequal": UNEQUAL,
    "canberra": CANBERRA,
    "divergence": DIVERGENCE,
    "truth": TRUTH,
    "largest": LARGEST,
}

cdef enum:
    BLOCK_PAIRS = 8192  # a block's sums are hit at random, so they must stay near the level 1 cache
    LONGEST_PLAIN_SUM = 200  # more terms than this could use up the tolerance of float64
    LOOKAHEAD = 4  # entries between asking for a column's postings and reading them
    WORK_PER_TASK = 65536  # rows and entries: about 0.1 ms
    MERGED_ARRAYS = 7  # two rows, weights, periods, column numbers, and two for `exact`

cdef double MERGE_NANOSECONDS_PER_ENTRY = 3.0


cdef inline double overlap_of(Overlap kind, double x, double y, double p) noexcept nogil:
    """What a column stored in both rows adds to the overlap. Symmetric to the bit."""
    cdef double size
    if kind == PRODUCT:
        return x * y
    if kind == ABSOLUTE:
        return (fabs(x) + fabs(y) - fabs(x - y)) / 2
    if kind == TRUTH:
        return (x != 0) & (y != 0)
    if kind == UNEQUAL:
        return ((x != 0) + (y != 0) - (x != y)) / 2.0
    if kind == POWER:
        return (pow(fabs(x), p) + pow(fabs(y), p) - pow(fabs(x - y), p)) / 2
    if x == 0 or y == 0:
        return 0
    size = fabs(x) + fabs(y)
    if kind == CANBERRA:
        return 1 - fabs(x - y) / size / 2
    return -(x * log2(x / size) + y * log2(y / size)) / 2


cdef inline bint is_long(const CompressedView* view, Py_ssize_t row) noexcept nogil:
    return view.indptr[row + 1] - view.indptr[row] > LONGEST_PLAIN_SUM


cdef inline void prefetch_entries(
    const CompressedView* view, int64_t start, int64_t stop
) noexcept nogil:
    """Ask for the two ends of a run of entries, which is all of a short one."""
    cdef int index_size = 8 if view.has_wide_indices else 4
    cdef int value_size = 8 if view.has_wide_data else 4
    prefetch(<const char*>view.indices + start * index_size)
    prefetch(<const char*>view.indices + stop * index_size)
    prefetch(<const char*>view.data + (start + stop) // 2 * value_size)
    prefetch(<const char*>view.data + stop * value_size)


cdef inline int64_t first_entry_from(
    const CompressedView* view, int64_t start, int64_t stop, int64_t index
) noexcept nogil:
    """Bisect a run of at least one entry, with no branch that depends on the indices."""
    cdef int64_t half, size = stop - start
    while size > 1:
        half = size // 2
        start += half * (index_at(view, start + half - 1) < index)
        size -= half
    return start + (index_at(view, start) < index)


cdef inline void add_products(
    const CompressedView* postings, int64_t low, int64_t end, int64_t start, double x,
    double weight, double* sums, Py_ssize_t stride,
) noexcept nogil:
    """The commonest case of the loop in `SparseSource.scan`, without its choices."""
    cdef int64_t at, other
    for at in range(end - 1, low - 1, -1):
        other = index_at(postings, at)
        if other < start:
            break
        sums[(other - start) * stride] += weight * (x * value_at(postings, at))


cdef class RowTotals(Job):
    cdef CompressedView rows
    cdef Overlap kind
    cdef double p
    cdef const double* weights
    cdef double[::1] totals, sums

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const int64_t* indptr = self.rows.indptr
        cdef Py_ssize_t count = self.totals.shape[0]
        cdef Py_ssize_t i, at
        cdef double x, weight, total, carry, plain_sum, plain_carry
        for i in range(
            first_row_from(indptr, count, task * WORK_PER_TASK),
            first_row_from(indptr, count, (task + 1) * WORK_PER_TASK),
        ):
            total = carry = plain_sum = plain_carry = 0
            for at in range(indptr[i], indptr[i + 1]):
                x = value_at(&self.rows, at)
                weight = self.weights[index_at(&self.rows, at)] if self.weights else 1
                add_exactly(&plain_sum, &plain_carry, weight * x)
                if self.kind == LARGEST:
                    total = max(total, fabs(x))
                elif x == x or self.kind == TRUTH:
                    add_exactly(&total, &carry, weight * overlap_of(self.kind, x, x, self.p))
            self.totals[i] = total + carry
            self.sums[i] = plain_sum + plain_carry


def row_totals(Kernel kernel, str overlap, matrix, int threads):
    """Return S for each row, and its weighted sum, which is NaN if any entry is not finite."""
    cdef RowTotals job = RowTotals()
    totals, sums = np.empty((2, matrix.shape[0]))
    job.rows, job.kind = compressed_view(matrix), OVERLAPS[overlap]
    job.p, job.weights = kernel.params.p, <const double*>kernel.columns.weights
    job.totals, job.sums = totals, sums
    job.execute(ceil_div(len(matrix.data) + len(totals), WORK_PER_TASK), threads)
    return totals, sums


def longest_row(matrix):
    return int(np.diff(matrix.indptr).max(initial=0))


@cython.final
cdef class SparseSource(Source):
    """The pairs of two `Compressed` matrices.

    A doubtful pair is merged from `a` and `b`, prepared, and given to the kernel's
    `exact`. Columns that neither row stores become one column with their total
    weight. Unless `use_overlaps` is called, the kernel's form must be "deferred".
    """

    cdef list matrices
    cdef CompressedView a, b, overlapped_a, overlapped_b, scanned, postings
    cdef Py_ssize_t column_count, merged_size
    cdef PrepareFunction prepare
    cdef Overlap kind
    cdef bint has_index, scans_a, compensates
    cdef const double[::1] means_a, means_b
    cdef bint is_centred
    cdef double least_weight

    def __init__(
        self, Kernel kernel, a, b, column_count, double least_weight, str preparation
    ):
        self.kernel = kernel
        self.matrices = [a, b]
        self.a, self.b = compressed_view(a), compressed_view(b)
        self.count_a, self.count_b = a.shape[0], b.shape[0]
        self.column_count, self.least_weight = column_count, least_weight
        if preparation is not None:
            self.prepare = kernel.preparation(preparation).function
        self.set_stats(None, None)
        self.merged_size = longest_row(a) + longest_row(b) + 1
        self.scratch_bytes = MERGED_ARRAYS * self.merged_size * sizeof(double)
        entries = len(a.data) / max(self.count_a, 1) + len(b.data) / max(self.count_b, 1)
        self.pair_cost = MERGE_NANOSECONDS_PER_ENTRY * (10 + entries)
        if kernel.params.matrix:
            self.pair_cost += entries**2
        self.column_step = self.block_rows = 1
        self.block_columns = self.group_columns = 256

    def use_overlaps(self, str overlap, a, b, stats_a, stats_b, means, bint compensates):
        """Take the sums from the overlaps of these rows, and merge only doubtful pairs.

        `means`, if not None, has a vector for each side, whose product is subtracted. With
        `compensates`, the overlap of two long rows is summed with compensation.
        """
        self.matrices += [a, b]
        self.kind = OVERLAPS[overlap]
        self.overlapped_a, self.overlapped_b = compressed_view(a), compressed_view(b)
        self.compensates = compensates and min(longest_row(a), longest_row(b)) > LONGEST_PLAIN_SUM
        self.set_stats(stats_a, stats_b)
        self.is_centred = means is not None
        if self.is_centred:
            self.means_a, self.means_b = means

    def use_index(self, scanned, postings, bint scans_a):
        """Find a block's overlaps by looking one side's entries up in the other's transpose."""
        self.matrices += [scanned, postings]
        self.scanned, self.postings = compressed_view(scanned), compressed_view(postings)
        self.scans_a, self.has_index = scans_a, True
        self.block_rows = 1 if scans_a else max(self.count_a, 1)
        self.block_columns = clamp(self.count_b, 1, max(BLOCK_PAIRS // self.block_rows, 64))
        self.group_columns = self.block_columns
        # The carries share the memory of the merged rows, which come later.
        self.scratch_bytes = max(
            self.scratch_bytes, self.block_rows * self.block_columns * self.kernel.itemsize
        )
        visits = np.diff(postings.indptr).astype(float)
        shared = np.square(visits).sum() / max(len(postings.data), 1) * len(scanned.data)
        self.pair_cost = 1 + 2 * (shared + len(scanned.data)) / max(
            <double>self.count_a * self.count_b, 1.0
        )

    cdef void accumulate_paired(
        self, Workspace* w, Py_ssize_t i, Py_ssize_t step_a,
        Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t k
        if self.kind != NO_OVERLAP:
            for k in range(count):
                (<double*>w.sums.data)[k] = self.overlap_of_rows(i + k * step_a, j + k * step_b)

    cdef double overlap_of_rows(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Intersect two rows. The terms and their order are those of `scan`, to the bit."""
        cdef CompressedView a = self.overlapped_a, b = self.overlapped_b
        cdef const double* weights = <const double*>self.kernel.columns.weights
        cdef int64_t at_a = a.indptr[i], at_b = b.indptr[j], column_a, column_b
        cdef double total, carry = 0
        self.start_sums(&total, i, j, 1)
        while at_a < a.indptr[i + 1] and at_b < b.indptr[j + 1]:
            column_a, column_b = index_at(&a, at_a), index_at(&b, at_b)
            if column_a == column_b:
                self.add_column(
                    &total, &carry, i, value_at(&a, at_a), j, value_at(&b, at_b),
                    weights[column_a] if weights else 1,
                )
            at_a += column_a <= column_b
            at_b += column_b <= column_a
        return total

    cdef void accumulate(self, Job job, Workspace* w, const Block* block) noexcept nogil:
        cdef Py_ssize_t i, j, stride = w.sums.stride, count = block.b_stop - block.b_start
        cdef double* sums = <double*>w.sums.data
        cdef double* carries = <double*>w.scratch
        if not self.has_index:
            self.accumulate_paired(w, block.a_start, 0, block.b_start, 1, count)
            return
        for i in range(block.a_start, block.a_stop):
            self.start_sums(sums + (i - block.a_start) * stride, i, block.b_start, count)
        if self.compensates:
            memset(carries, 0, w.sums.plane * sizeof(double))
        if self.scans_a:
            self.scan(block.a_start, block.b_start, block.b_stop, sums, carries, 1)
        else:
            for j in range(count):
                self.scan(
                    block.b_start + j, block.a_start, block.a_stop,
                    sums + j, carries + j, stride,
                )

    cdef void start_sums(
        self, double* sums, Py_ssize_t i, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        """Set the sums that pairs with no common column have."""
        cdef Py_ssize_t j
        cdef const double* others
        cdef double own
        if self.is_centred:
            own, others = self.means_a[i], &self.means_b[first]
            for j in range(count):
                sums[j] = -(own * others[j])
        elif self.kind == LARGEST:
            own = (<const double*>self.stats_a.data)[i]
            others = <const double*>self.stats_b.data + first
            for j in range(count):
                sums[j] = max(own, others[j])
        else:
            memset(sums, 0, count * sizeof(double))

    cdef void scan(
        self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop, double* sums,
        double* carries, Py_ssize_t stride,
    ) noexcept nogil:
        """Add the overlaps of one scanned row with indexed rows [start, stop)."""
        cdef CompressedView scanned = self.scanned, postings = self.postings
        cdef const double* weights = <const double*>self.kernel.columns.weights
        cdef Overlap kind = self.kind
        cdef int64_t scanned_size = scanned.indptr[self.count_a if self.scans_a else self.count_b]
        cdef bint ends_early = stop < (self.count_b if self.scans_a else self.count_a)
        cdef int64_t at, column, low, end, other, place
        cdef double x, y, weight
        for at in range(scanned.indptr[row], scanned.indptr[row + 1]):
            if at + 2 * LOOKAHEAD < scanned_size:
                prefetch(&postings.indptr[index_at(&scanned, at + 2 * LOOKAHEAD)])
                column = index_at(&scanned, at + LOOKAHEAD)
                prefetch_entries(&postings, postings.indptr[column], postings.indptr[column + 1])
            column = index_at(&scanned, at)
            low, end = postings.indptr[column], postings.indptr[column + 1]
            if ends_early and low < end:
                end = first_entry_from(&postings, low, end, stop)
            x = value_at(&scanned, at)
            weight = weights[column] if weights else 1
            if kind == PRODUCT and not self.compensates:
                add_products(&postings, low, end, start, x, weight, sums, stride)
                continue
            # Going backwards, a block above the diagonal needs no search for its start.
            while end > low and index_at(&postings, end - 1) >= start:
                end -= 1
                other, y = index_at(&postings, end), value_at(&postings, end)
                place = (other - start) * stride
                if self.scans_a:
                    self.add_column(&sums[place], &carries[place], row, x, other, y, weight)
                else:
                    self.add_column(&sums[place], &carries[place], other, y, row, x, weight)

    cdef inline void add_column(
        self, double* total, double* carry, Py_ssize_t i, double x, Py_ssize_t j, double y,
        double weight,
    ) noexcept nogil:
        """Add a column that rows i and j both store to their overlap."""
        cdef double term, updated
        if self.kind == LARGEST:
            total[0] = self.update_largest(total[0], i, x, j, y)
            return
        term = weight * overlap_of(self.kind, x, y, self.kernel.params.p)
        if self.compensates and is_long(&self.a, i) and is_long(&self.b, j):
            term -= carry[0]
            updated = total[0] + term
            carry[0] = (updated - total[0]) - term
            total[0] = updated
        else:
            total[0] += term

    cdef inline double update_largest(
        self, double largest, Py_ssize_t i, double x, Py_ssize_t j, double y
    ) noexcept nogil:
        """Give up, with a NaN, if this column holds the larger row's largest entry."""
        cdef double peak = max(
            (<const double*>self.stats_a.data)[i], (<const double*>self.stats_b.data)[j]
        )
        if largest != largest or max(fabs(x), fabs(y)) == peak:
            return NAN
        return max(largest, fabs(x - y))

    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        cdef Py_ssize_t room = self.merged_size
        cdef double* x = <double*>w.scratch
        cdef double* y = x + room
        cdef int64_t* index = <int64_t*>(x + 2 * room)
        cdef Py_ssize_t depth = self.merge(i, j, x, y, index)
        cdef ColumnData columns = self.gather_columns(
            index, depth, x + 3 * room, x + 4 * room
        )
        cdef double stats[2]
        if depth < self.column_count:
            x[depth] = y[depth] = index[depth] = 0
            depth += 1
        if self.prepare != NULL:
            self.prepare(
                &self.kernel.params, columns, Strided(x, room), 2, depth, x, room, stats
            )
        self.kernel.exact(
            &self.kernel.params, columns, x, y, &stats[0], &stats[1], depth,
            x + 5 * room, out,
        )

    cdef Py_ssize_t merge(
        self, Py_ssize_t i, Py_ssize_t j, double* x, double* y, int64_t* index
    ) noexcept nogil:
        """Write both rows out over the columns that either stores, and count those."""
        cdef CompressedView a = self.a, b = self.b
        cdef int64_t at_a = a.indptr[i], end_a = a.indptr[i + 1]
        cdef int64_t at_b = b.indptr[j], end_b = b.indptr[j + 1]
        cdef int64_t column_a, column_b
        cdef Py_ssize_t depth = 0
        cdef double choices[2]  # indexing avoids a branch that cannot be predicted
        choices[0] = 0
        while at_a < end_a and at_b < end_b:
            column_a, column_b = index_at(&a, at_a), index_at(&b, at_b)
            choices[1] = value_at(&a, at_a)
            x[depth] = choices[column_a <= column_b]
            choices[1] = value_at(&b, at_b)
            y[depth] = choices[column_b <= column_a]
            index[depth] = min(column_a, column_b)
            at_a += column_a <= column_b
            at_b += column_b <= column_a
            depth += 1
        for at_a in range(at_a, end_a):
            x[depth], y[depth], index[depth] = value_at(&a, at_a), 0, index_at(&a, at_a)
            depth += 1
        for at_b in range(at_b, end_b):
            x[depth], y[depth], index[depth] = 0, value_at(&b, at_b), index_at(&b, at_b)
            depth += 1
        return depth

    cdef ColumnData gather_columns(
        self, const int64_t* index, Py_ssize_t depth, double* weights, double* half_box
    ) noexcept nogil:
        """Describe the merged columns, and the one after them that stands for the rest."""
        cdef const double* all_weights = <const double*>self.kernel.columns.weights
        cdef const double* all_half_box = <const double*>self.kernel.columns.half_box
        cdef double rest = self.kernel.params.total, carry = 0
        cdef ColumnData columns
        cdef Py_ssize_t k
        for k in range(depth):
            weights[k] = all_weights[index[k]] if all_weights else 1
            if all_weights:
                add_exactly(&rest, &carry, -weights[k])
            if all_half_box:
                half_box[k] = all_half_box[index[k]]
        rest = rest + carry if all_weights else rest - depth
        weights[depth], half_box[depth] = max(rest, self.least_weight), 1
        columns.weights, columns.index = weights, index
        columns.half_box = half_box if all_half_box else NULL
        return columns
