"""Rectifiers, and softmax over rows or over scattered groups.

Values are contiguous float32, float64 or longdouble. _simd/activation_api.h
defines the shift and the factor of a softmax. Wherever one is computed in parts,
the parts depend on the data alone, so the threads cannot change the result.
"""

import numpy as np

from mathops._base import segments

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset
from libcpp.limits cimport numeric_limits

from mathops._base.runtime cimport (
    RangeJob, add_exactly, ceil_div, clamp, first_row_from, long_double, prefetch, real, target,
)
from mathops._simd.activation_api cimport ActivationFunctions, activation_loops
from mathops._simd.targets cimport FLOAT32, FLOAT64, LONG_DOUBLE, Real
from mathops._sparse_input.csr cimport index_t

cnp.import_array()

cdef enum:
    SMALLEST_TASK = 1 << 12  # fewer entries would not pay for handing them out
    LARGEST_TASK = 1 << 19  # a huge page of float32, so threads seldom fault on the same one
    PIECE_LENGTH = 1 << 16  # a longer row would leave the cache, and is shared among threads
    RUN_LENGTH = 1024  # stays in cache between the loops over it
    RUNS_PER_POLL = 64  # makes reading the clock negligible
    ENTRIES_PER_CELL = 8  # keeps the slabs' tables small beside the entries
    MOST_SLABS = 64  # a task for each core of a large machine; more would only lengthen the merge
    MOST_CACHED_CELLS = 1 << 18  # more sums leave the second-level cache, and are prefetched
    CELL_GAP = 16  # keeps the threads' sums on different cache lines

cdef enum Stage:
    WHOLE_ROWS, SURVEY, SUMMARISE, MERGE, NORMALISE


cdef class Activation(RangeJob):
    cdef const ActivationFunctions* loops
    cdef Real value_type
    cdef const char* values
    cdef char* out
    cdef readonly cnp.ndarray result
    cdef Py_ssize_t entry_count, itemsize

    def __init__(self, cnp.ndarray values, int threads):
        if not cnp.PyArray_ISCARRAY_RO(values):
            raise ValueError("the values must be contiguous here")
        self.value_type = {"f": FLOAT32, "d": FLOAT64, "g": LONG_DOUBLE}[values.dtype.char]
        self.loops = activation_loops(target()) + <int>self.value_type
        self.result = np.empty_like(values)
        self.values, self.out, self.threads = values.data, self.result.data, threads
        self.entry_count, self.itemsize = cnp.PyArray_SIZE(values), values.descr.itemsize

    cdef int share_out(self, Py_ssize_t work) except -1:
        """Run `work` units, in tasks of `task_size`."""
        self.cut(work, self.threads, SMALLEST_TASK, LARGEST_TASK)
        return self.run_all()


cdef class Rectifier(Activation):
    cdef double slope, ceiling

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t at = start * self.itemsize
        self.loops.rectify(self.values + at, stop - start, self.slope, self.ceiling, self.out + at)


def rectify(cnp.ndarray values, double slope, double ceiling, int threads):
    """Return ``slope * x`` below zero, and ``min(x, ceiling)`` elsewhere."""
    cdef Rectifier job = Rectifier(values, threads)
    job.slope, job.ceiling = slope, ceiling
    job.share_out(job.entry_count)
    return job.result


cdef class Softmax(Activation):
    cdef Stage stage
    cdef bint is_log
    cdef cnp.ndarray tables
    cdef char* shifts
    cdef char* sums  # merging turns these into factors

    cdef int allocate_tables(self, Py_ssize_t cells) except -1:
        self.tables = np.empty(2 * cells, self.result.dtype)
        self.shifts, self.sums = self.tables.data, self.tables.data + cells * self.itemsize
        return 0

    cdef void merge(
        self, Py_ssize_t cell, Py_ssize_t parts, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t at = cell * self.itemsize
        self.loops.merge(self.shifts + at, self.sums + at, parts, stride, count, self.is_log)


cdef class RowSoftmax(Softmax):
    cdef const int64_t[::1] indptr
    cdef const int64_t[::1] piece_starts, piece_stops, piece_rows  # of the long rows
    cdef const int64_t[::1] first_piece

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.stage == WHOLE_ROWS:
            self.run_rows(task)
        elif self.stage == MERGE:
            self.merge(
                self.first_piece[task], self.first_piece[task + 1] - self.first_piece[task], 1, 1
            )
        else:
            self.run_piece(task)

    cdef void run_rows(self, Py_ssize_t task) noexcept nogil:
        cdef const int64_t* indptr = &self.indptr[0]
        cdef Py_ssize_t row_count = self.indptr.shape[0] - 1
        cdef Py_ssize_t first = first_row_from(indptr, row_count, task * self.task_size)
        cdef Py_ssize_t stop = first_row_from(indptr, row_count, (task + 1) * self.task_size)
        self.loops.softmax_rows(
            self.values, indptr + first, stop - first, PIECE_LENGTH, self.is_log, self.out
        )

    cdef void run_piece(self, Py_ssize_t piece) noexcept nogil:
        cdef Py_ssize_t at = self.piece_starts[piece] * self.itemsize, cell
        cdef Py_ssize_t count = self.piece_stops[piece] - self.piece_starts[piece]
        if self.stage == SUMMARISE:
            cell = piece * self.itemsize
            self.loops.summarise(self.values + at, count, self.shifts + cell, self.sums + cell)
        else:
            cell = self.first_piece[self.piece_rows[piece]] * self.itemsize
            self.loops.normalise(
                self.values + at, count, self.shifts + cell, self.sums + cell, self.is_log,
                self.out + at,
            )


def softmax_rows(cnp.ndarray values, indptr, bint is_log, int threads):
    """Return the softmax of each ``values[indptr[i]:indptr[i + 1]]``."""
    cdef RowSoftmax job = RowSoftmax(values, threads)
    job.indptr, job.is_log, job.stage = indptr, is_log, WHOLE_ROWS
    job.share_out(job.entry_count + len(indptr) - 1)

    long_rows = segments.longer_than(indptr, PIECE_LENGTH)
    if len(long_rows):
        starts, stops = indptr[long_rows], indptr[long_rows + 1]
        rows, within, job.first_piece = segments.split(stops - starts, PIECE_LENGTH)
        job.piece_rows, job.piece_starts = rows, starts[rows] + within
        job.piece_stops = np.minimum(starts[rows] + within + PIECE_LENGTH, stops[rows])
        job.allocate_tables(len(rows))
        for job.stage in (SUMMARISE, MERGE, NORMALISE):
            job.execute(len(long_rows if job.stage == MERGE else rows), threads)
    return job.result


cdef class GroupSoftmax(Softmax):
    """The entries are cut into slabs, and each slab has a table with a cell for each group.

    Many groups allow few slabs. Then the groups are cut into bands too, and a thread
    picks its band's entries out of a slab. That leaves the order of each sum unchanged.

    The time goes into scattered reads of the tables, and most of those are for the
    shifts. So a softmax of moderate values does without them.
    """

    cdef const void* groups
    cdef bint has_wide_groups, is_shifted
    cdef Py_ssize_t group_count, slab_count, slab_size, band_count, band_size
    cdef cnp.ndarray scratch  # for each thread, a sum of twice the precision per group of a band
    cdef char* wide_sums

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.stage == SURVEY:
            self.survey(task * self.task_size)
        elif self.stage == MERGE:
            self.merge_slabs(task * SMALLEST_TASK)
        elif self.has_wide_groups:
            run_with_groups(self, <const int64_t*>self.groups, task, thread)
        else:
            run_with_groups(self, <const int32_t*>self.groups, task, thread)

    cdef void survey(self, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t count = min(self.task_size, self.entry_count - start)
        if not self.loops.is_moderate(self.values + start * self.itemsize, count):
            self.is_shifted = True
            self.stop()

    cdef void merge_slabs(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t count = min(<Py_ssize_t>SMALLEST_TASK, self.group_count - first)
        if self.is_shifted:
            self.merge(first, self.slab_count, self.group_count, count)
        else:
            self.loops.add_parts(
                self.sums + first * self.itemsize, self.slab_count, self.group_count, count
            )


cdef void run_with_groups(
    GroupSoftmax job, const index_t* groups, Py_ssize_t task, int thread
) noexcept nogil:
    if job.value_type == FLOAT32:
        run_with_values(job, <const float*>job.values, groups, task, thread)
    elif job.value_type == FLOAT64:
        run_with_values(job, <const double*>job.values, groups, task, thread)
    else:
        run_with_values(job, <const long_double*>job.values, groups, task, thread)


cdef inline void run_with_values(
    GroupSoftmax job, const real* values, const index_t* groups, Py_ssize_t task, int thread
) noexcept nogil:
    if job.stage == SUMMARISE:
        summarise_band(job, values, groups, task, thread)
    else:
        normalise_groups(job, values, groups, task)


cdef void summarise_band(
    GroupSoftmax job, const real* values, const index_t* groups, Py_ssize_t task, int thread
) noexcept nogil:
    cdef Py_ssize_t slab = task // job.band_count
    cdef Py_ssize_t slab_start = slab * job.slab_size
    cdef Py_ssize_t slab_stop = min(slab_start + job.slab_size, job.entry_count)
    cdef Py_ssize_t first = task % job.band_count * job.band_size
    cdef Py_ssize_t width = min(job.band_size, job.group_count - first)
    cdef real* shifts = <real*>job.shifts + slab * job.group_count + first
    cdef real* sums = <real*>job.sums + slab * job.group_count + first
    cdef real* wide_sums = <real*>job.wide_sums + 2 * thread * (job.band_size + CELL_GAP)
    cdef real[RUN_LENGTH] picked_values, powers
    cdef index_t[RUN_LENGTH] picked_cells
    cdef const real* x
    cdef const index_t* cells
    cdef Py_ssize_t sweep, run, start, count, i

    if job.is_shifted:
        for i in range(width):
            shifts[i] = -numeric_limits[real].max()
    memset(wide_sums, 0, 2 * width * sizeof(real))
    for sweep in range(0 if job.is_shifted else 1, 2):  # the shifts, then the sums
        for run in range(ceil_div(slab_stop - slab_start, RUN_LENGTH)):
            if run % RUNS_PER_POLL == 0 and job.should_stop(thread):
                return
            start = slab_start + run * RUN_LENGTH
            x, cells, count = values + start, groups + start, min(slab_stop - start, RUN_LENGTH)
            if job.band_count > 1:
                count = pick_band(x, cells, count, first, width, picked_values, picked_cells)
                x, cells = picked_values, picked_cells
            if sweep == 0:
                for i in range(count):
                    shifts[cells[i]] = max(shifts[cells[i]], x[i])
                continue
            if width > MOST_CACHED_CELLS:
                for i in range(count):
                    prefetch(wide_sums + 2 * <Py_ssize_t>cells[i])
            if job.is_shifted:
                for i in range(count):
                    powers[i] = x[i] - shifts[cells[i]]
                x = powers
            job.loops.exponentiate(x, count, powers)
            for i in range(count):
                add_power(wide_sums + 2 * <Py_ssize_t>cells[i], powers[i])
    for i in range(width):
        sums[i] = round_sum(wide_sums + 2 * i)


cdef inline Py_ssize_t pick_band(
    const real* values, const index_t* groups, Py_ssize_t count, Py_ssize_t first,
    Py_ssize_t width, real* picked_values, index_t* picked_cells,
) noexcept nogil:
    """Copy the entries of `width` groups from `first`, without a branch. Return how many."""
    cdef Py_ssize_t picked = 0, cell, i
    for i in range(count):
        cell = groups[i] - first
        picked_values[picked], picked_cells[picked] = values[i], <index_t>cell
        picked += <uint64_t>cell < <uint64_t>width
    return picked


cdef inline void add_power(real* wide_sum, real power) noexcept nogil:
    """A wide sum is one double for float, and otherwise a sum and its rounding error."""
    if real is float:
        (<double*>wide_sum)[0] += power
    else:
        add_exactly(wide_sum, wide_sum + 1, power)


cdef inline real round_sum(real* wide_sum) noexcept nogil:
    if real is float:
        return <float>(<double*>wide_sum)[0]
    else:
        return wide_sum[0] + wide_sum[1]


cdef void normalise_groups(
    GroupSoftmax job, const real* values, const index_t* groups, Py_ssize_t task
) noexcept nogil:
    cdef const real* shifts = <const real*>job.shifts
    cdef const real* factors = <const real*>job.sums
    cdef real* out = <real*>job.out
    cdef Py_ssize_t start = task * job.task_size, stop, at
    cdef Py_ssize_t task_stop = min(start + job.task_size, job.entry_count)
    while start < task_stop:
        stop = min(start + RUN_LENGTH, task_stop)
        if job.is_log:
            for at in range(start, stop):
                out[at] = (values[at] - shifts[groups[at]]) - factors[groups[at]]
        elif job.is_shifted:
            for at in range(start, stop):
                out[at] = values[at] - shifts[groups[at]]
            job.loops.exponentiate(out + start, stop - start, out + start)
            for at in range(start, stop):
                out[at] *= factors[groups[at]]
        else:  # dividing, unlike a reciprocal, gives a lone entry exactly 1
            job.loops.exponentiate(values + start, stop - start, out + start)
            for at in range(start, stop):
                out[at] /= factors[groups[at]]
        start = stop


def softmax_groups(
    cnp.ndarray values, cnp.ndarray groups, Py_ssize_t group_count, bint is_log, int threads
):
    """Return the softmax over the values of each group.

    `groups` is contiguous, int32 or int64, and below `group_count`, which the
    working memory is proportional to.
    """
    cdef GroupSoftmax job = GroupSoftmax(values, threads)
    if job.entry_count == 0:
        return job.result
    job.groups, job.has_wide_groups = groups.data, groups.descr.itemsize == 8
    job.group_count, job.is_log = group_count, is_log
    job.slab_count = clamp(
        job.entry_count // max(ENTRIES_PER_CELL * group_count, SMALLEST_TASK), 1, MOST_SLABS
    )
    job.slab_size = ceil_div(job.entry_count, job.slab_count)
    job.band_size = ceil_div(group_count, ceil_div(threads, job.slab_count))
    job.band_count = ceil_div(group_count, job.band_size)
    job.allocate_tables(job.slab_count * group_count)
    job.scratch = np.empty((threads, job.band_size + CELL_GAP, 2), values.dtype)
    job.wide_sums = job.scratch.data

    job.is_shifted = is_log  # an unshifted logarithm would cancel
    if not is_log:
        job.stage = SURVEY
        job.share_out(job.entry_count)
    job.stage = SUMMARISE
    job.execute(job.slab_count * job.band_count, threads)
    job.stage = MERGE
    job.execute(ceil_div(group_count, SMALLEST_TASK), threads)
    job.stage = NORMALISE
    job.share_out(job.entry_count)
    return job.result
