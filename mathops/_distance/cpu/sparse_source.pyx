"""Sparse rows as a source of distances, in float64.

For a metric that sums a term t over the columns, the sum for rows x and y is
S(x) + S(y) - 2 O(x, y). S is the sum against a row of zeros. O, the *overlap*,
sums (t(x, 0) + t(0, y) - t(x, y)) / 2 over the columns that both rows store, and
an inverted index finds those without visiting the others. Where that cancels, and
for other metrics, the two rows are merged into short dense ones. An inner
product is the overlap itself.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, fabs, pow
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memset

from mathops._simd.distance.api cimport ColumnData, PrepareFunction, Strided
from mathops._sparse_input.csr cimport (
    CompressedView, compressed_view, index_at, value_at,
)
from mathops._distance.cpu.engine cimport Block, Kernel, Source, Workspace
from mathops._distance.cpu.overlaps cimport (
    ABSOLUTE, LARGEST, NO_OVERLAP, PRODUCT, TRUTH, Overlap, find_entry, first_entry_from,
    overlap_of, prefetch_entries,
)
from mathops._base.runtime cimport Job, add_exactly, clamp, prefetch

from .overlaps import OVERLAPS

cdef enum:
    BLOCK_PAIRS = 8192  # a block's sums are hit at random, so they must stay near the level 1 cache
    LONGEST_PLAIN_SUM = 200  # more terms than this could use up the tolerance of float64
    LOOKAHEAD = 4  # entries between asking for a column's postings and reading them
    LOPSIDED = 8  # a row this many times longer than the other is bisected, not walked
    SLOTS = 2048  # of a row's hash table, which is cleared for each list
    LONGEST_HASHED = 512  # a longer row would leave too few of them empty
    FEWEST_LISTED = 4  # rows that repay the table
    MERGED_ARRAYS = 7  # two rows, weights, periods, column numbers, and two for `exact`

LONGEST_UNCOMPENSATED = LONGEST_PLAIN_SUM

cdef double HEAVY_NANOSECONDS = 0.3  # for each pair and column
cdef double MERGE_NANOSECONDS_PER_ENTRY = 3.0


cdef inline bint is_long(const CompressedView* view, Py_ssize_t row) noexcept nogil:
    return view.indptr[row + 1] - view.indptr[row] > LONGEST_PLAIN_SUM


cdef inline size_t slot_of(size_t column) noexcept nogil:
    return (column ^ column // SLOTS) % SLOTS


cdef inline void add_terms(
    Overlap kind, const CompressedView* postings, int64_t low, int64_t end, int64_t start,
    double x, double weight, double* sums, Py_ssize_t stride,
) noexcept nogil:
    """The commonest cases of the loop in `SparseSource.scan`, without its choices."""
    cdef int64_t at, other
    for at in range(end - 1, low - 1, -1):
        other = index_at(postings, at)
        if other < start:
            break
        sums[(other - start) * stride] += weight * overlap_of(kind, x, value_at(postings, at), 0)


cdef inline void add_compensated(double* total, double* carry, double term) noexcept nogil:
    term -= carry[0]
    cdef double updated = total[0] + term
    carry[0] = (updated - total[0]) - term
    total[0] = updated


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
    cdef bint has_index, scans_a, compensates, has_copies_at_zero
    cdef const double[::1] means_a, means_b
    cdef bint is_centred
    cdef double least_weight
    cdef readonly tuple overlapped  # the two sides that `use_overlaps` was given
    cdef const double[:, ::1] heavy_a, heavy_b
    cdef const double[::1] heavy_weights, nan_if_empty_a, nan_if_empty_b
    cdef bint has_heavy, has_empty_rows

    def __init__(
        self, Kernel kernel, a, b, column_count, Py_ssize_t longest_pair, double least_weight,
        str preparation,
    ):
        self.kernel = kernel
        self.matrices = [a, b]
        self.a, self.b = compressed_view(a), compressed_view(b)
        self.count_a, self.count_b = a.shape[0], b.shape[0]
        self.column_count, self.least_weight = column_count, least_weight
        if preparation is not None:
            self.prepare = kernel.preparation(preparation).function
        self.set_stats(None, None)
        self.merged_size = longest_pair + 1
        self.scratch_bytes = MERGED_ARRAYS * self.merged_size * sizeof(double)
        entries = len(a.data) / max(self.count_a, 1) + len(b.data) / max(self.count_b, 1)
        self.pair_cost = MERGE_NANOSECONDS_PER_ENTRY * (10 + entries)
        if kernel.params.matrix:
            self.pair_cost += entries**2
        self.column_step = self.block_rows = 1
        self.block_columns = self.group_columns = 256

    def use_overlaps(self, str overlap, a, b, means, bint compensates):
        """Take the sums from the overlaps of these `Rows`, and merge only doubtful pairs.

        `means`, if not None, has a vector for each side, whose product is subtracted. With
        `compensates`, the overlap of two long rows is summed with compensation.
        """
        self.overlapped, self.kind = (a, b), OVERLAPS[overlap]
        self.overlapped_a, self.overlapped_b = compressed_view(a.data), compressed_view(b.data)
        self.compensates = compensates
        self.has_copies_at_zero = self.kind != TRUTH and self.kernel.spec.value != "signed"
        self.set_stats(a.stats, b.stats)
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

    def use_heavy_columns(self, heavy_a, heavy_b, weights):
        """Add to the index's sums those of some dense columns, which its rows lack."""
        self.heavy_a, self.heavy_b, self.heavy_weights = heavy_a, heavy_b, weights
        self.has_heavy = True
        self.pair_cost += HEAVY_NANOSECONDS * len(weights)

    def use_empty_rows(self, is_empty_a, is_empty_b):
        """Make all distances of these rows NaN, whatever their statistics give."""
        self.nan_if_empty_a = np.where(is_empty_a, NAN, 0)
        self.nan_if_empty_b = np.where(is_empty_b, NAN, 0)
        self.has_empty_rows = True

    cdef void finish(
        self, Job job, Workspace* w, Py_ssize_t position, Py_ssize_t i,
        Py_ssize_t step_a, Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count, char* out,
    ) noexcept nogil:
        cdef Py_ssize_t k
        Source.finish(self, job, w, position, i, step_a, j, step_b, count, out)
        if self.has_empty_rows:  # so this is a row of a block
            for k in range(count):
                (<double*>out)[k] += self.nan_if_empty_a[i] + self.nan_if_empty_b[j + k]

    cdef void accumulate_listed(
        self, Workspace* w, Py_ssize_t i, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef const int64_t* indptr = self.overlapped_b.indptr
        cdef double* sums = <double*>w.sums.data
        cdef uint16_t[SLOTS] slots
        cdef Py_ssize_t k, start, length, longest = -1  # of the rows that use the table
        if self.kind == NO_OVERLAP:
            return
        for k in range(count):
            prefetch_entries(&self.overlapped_b, indptr[rows[k]], indptr[rows[k] + 1])
        start = self.overlapped_a.indptr[i]
        length = self.overlapped_a.indptr[i + 1] - start
        if count >= FEWEST_LISTED and length <= LONGEST_HASHED:
            longest = min(LOPSIDED * length, <Py_ssize_t>SLOTS)
            memset(slots, 0, sizeof(slots))
            for k in range(length):
                slots[slot_of(index_at(&self.overlapped_a, start + k))] = k + 1
        for k in range(count):
            if indptr[rows[k] + 1] - indptr[rows[k]] <= longest:
                sums[k] = self.overlap_by_table(i, slots, rows[k])
            else:
                sums[k] = self.overlap_of_rows(i, rows[k])

    cdef double overlap_by_table(
        self, Py_ssize_t i, const uint16_t* slots, Py_ssize_t j
    ) noexcept nogil:
        """Give the bits of `overlap_of_rows`, in steps that do not wait on each other.

        A slot holds the place, from 1, of one of row i's columns that hash to it; or else 0.
        """
        cdef CompressedView a = self.overlapped_a, b = self.overlapped_b
        cdef const double* weights = <const double*>self.kernel.columns.weights
        cdef uint16_t[SLOTS] hits
        cdef int64_t k, place, column, start = b.indptr[j], hit_count = 0
        cdef double total, carry = 0
        self.start_sums(&total, i, j, 1)
        for k in range(b.indptr[j + 1] - start):
            hits[hit_count] = k
            hit_count += slots[slot_of(index_at(&b, start + k))] != 0
        for k in range(hit_count):
            column = index_at(&b, start + hits[k])
            place = a.indptr[i] + slots[slot_of(column)] - 1
            if index_at(&a, place) != column:
                place = find_entry(&a, a.indptr[i], a.indptr[i + 1], column)
            if place >= 0:
                self.add_column(
                    &total, &carry, i, value_at(&a, place), j, value_at(&b, start + hits[k]),
                    weights[column] if weights else 1,
                )
        return total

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
        cdef int64_t end_a = a.indptr[i + 1], end_b = b.indptr[j + 1]
        cdef double total, carry = 0
        self.start_sums(&total, i, j, 1)
        if end_a - at_a > LOPSIDED * (end_b - at_b):
            return self.look_up(total, i, j, False)
        if end_b - at_b > LOPSIDED * (end_a - at_a):
            return self.look_up(total, i, j, True)
        while at_a < end_a and at_b < end_b:
            column_a, column_b = index_at(&a, at_a), index_at(&b, at_b)
            if column_a == column_b:
                self.add_column(
                    &total, &carry, i, value_at(&a, at_a), j, value_at(&b, at_b),
                    weights[column_a] if weights else 1,
                )
            at_a += column_a <= column_b
            at_b += column_b <= column_a
        return total

    cdef double look_up(
        self, double total, Py_ssize_t i, Py_ssize_t j, bint a_is_short
    ) noexcept nogil:
        """Intersect by finding each entry of the short row in the long one."""
        cdef CompressedView few = self.overlapped_a if a_is_short else self.overlapped_b
        cdef CompressedView many = self.overlapped_b if a_is_short else self.overlapped_a
        cdef const double* weights = <const double*>self.kernel.columns.weights
        cdef Py_ssize_t short_row = i if a_is_short else j, long_row = j if a_is_short else i
        cdef int64_t at, place, column
        cdef int64_t start = many.indptr[long_row], stop = many.indptr[long_row + 1]
        cdef double carry = 0
        for at in range(few.indptr[short_row], few.indptr[short_row + 1]):
            column = index_at(&few, at)
            place = start + column
            if stop - start < self.column_count:
                place = find_entry(&many, start, stop, column)
            if place >= 0:  # every term is symmetric, so it does not matter which value is whose
                self.add_column(
                    &total, &carry, i, value_at(&few, at), j, value_at(&many, place),
                    weights[column] if weights else 1,
                )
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
        for i in range(block.a_start, block.a_stop if self.has_heavy else 0):
            self.add_heavy(sums + (i - block.a_start) * stride, carries, i, block.b_start, count)

    cdef void add_heavy(
        self, double* sums, double* totals, Py_ssize_t i, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        """Lower the overlaps by half the heavy columns' sums, which the form then adds whole."""
        cdef Py_ssize_t column, j
        cdef const double* others
        cdef double own, weight
        memset(totals, 0, count * sizeof(double))
        for column in range(self.heavy_a.shape[0]):
            own, others = self.heavy_a[column, i], &self.heavy_b[column, first]
            weight = self.heavy_weights[column]
            if self.kind == PRODUCT:
                for j in range(count):
                    totals[j] += weight * ((own - others[j]) * (own - others[j]))
            elif self.kind == ABSOLUTE:
                for j in range(count):
                    totals[j] += weight * fabs(own - others[j])
            else:
                for j in range(count):
                    totals[j] += weight * pow(fabs(own - others[j]), self.kernel.params.p)
        for j in range(count):
            sums[j] -= totals[j] / 2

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
        cdef bint compensates = self.compensates and is_long(
            &self.a if self.scans_a else &self.b, row
        )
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
            if self.kind == PRODUCT and not compensates:
                add_terms(PRODUCT, &postings, low, end, start, x, weight, sums, stride)
                continue
            if self.kind == ABSOLUTE and not compensates:
                add_terms(ABSOLUTE, &postings, low, end, start, x, weight, sums, stride)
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
        cdef double term
        if self.kind == LARGEST:
            total[0] = self.update_largest(total[0], i, x, j, y)
            return
        term = weight * overlap_of(self.kind, x, y, self.kernel.params.p)
        if self.compensates and is_long(&self.a, i) and is_long(&self.b, j):
            add_compensated(total, carry, term)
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
        if self.has_copies_at_zero and self.are_plain_copies(i, j):
            (<double*>out)[0] = 0
            return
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

    cdef bint are_plain_copies(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Tell two rows that store the same, and have a size. Every form doubts those."""
        cdef CompressedView a = self.a, b = self.b
        cdef int64_t at_a = a.indptr[i], at_b = b.indptr[j], length = a.indptr[i + 1] - at_a, k
        if not (
            0 < (<const double*>self.stats_a.data)[i] < INFINITY
            and 0 < length == b.indptr[j + 1] - at_b
        ):
            return False
        for k in range(length):
            if index_at(&a, at_a + k) != index_at(&b, at_b + k) or (
                value_at(&a, at_a + k) != value_at(&b, at_b + k)
            ):
                return False
        return True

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
