"""The passes over each column that estimates of V, VI and ranges start from.

Dense rows are taken in *runs* of `length`, the last perhaps shorter, and each is summarised apart.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memset

from mathops._base.runtime cimport Job, ceil_div, clamp, first_row_from, target
from mathops._simd.convert_api cimport LANE_LONG_DOUBLE, Lane, Tile, convert_loops, lane_of, tile_of

cnp.import_array()


cdef extern from "<math.h>" nogil:
    long double frexpl(long double, int*)
    long double ldexpl(long double, int)


ctypedef long double long_double

ctypedef fused real:
    double
    long_double

cdef enum:
    VALUES_PER_TASK = 16384
    FEWEST_TASK_COLUMNS = 64  # enough of each row for the processor to read ahead
    TRANSPOSED_ROWS = 32  # whose lines stay in cache while one column after another is read
    PLAIN_SUM_LENGTH = 16
    PIECE_VALUES = 1024  # converted into the first-level cache


cdef struct Summaries:
    int* exponents
    char* moments  # `count` origins, then as many offsets and scatters
    Py_ssize_t count
    int exponent_of_zero


cdef real pairwise_sum(const real* values, Py_ssize_t count, bint of_squares) noexcept nogil:
    """Add in halves, so that the error grows only with the logarithm of `count`."""
    cdef Py_ssize_t i, half = count // 2
    cdef real total = 0
    if count > PLAIN_SUM_LENGTH:
        total = pairwise_sum(values, half, of_squares)
        return total + pairwise_sum(values + half, count - half, of_squares)
    for i in range(count):
        total += values[i] * values[i] if of_squares else values[i]
    return total


cdef void centre(
    real* values, Py_ssize_t length, Py_ssize_t zeros, const Summaries* out, Py_ssize_t at
) noexcept nogil:
    """Scale and centre a column in place, and summarise it. It also has `zeros` not stored."""
    cdef real* summary = <real*>out.moments + at
    cdef Py_ssize_t i
    cdef real largest = 0, first, second, origin, offset
    cdef int exponent = 0
    for i in range(length):
        largest = max(largest, max(values[i], -values[i]))
    if isfinite(largest):
        frexpl(largest, &exponent)
    # One factor could overflow.
    first, second = ldexpl(1, -(exponent // 2)), ldexpl(1, exponent // 2 - exponent)
    origin = 0 if zeros else values[0] * first * second
    for i in range(length):
        values[i] = values[i] * first * second - origin
    offset = pairwise_sum(values, length, False) / (length + zeros)
    for i in range(length):
        values[i] -= offset
    out.exponents[at] = out.exponent_of_zero if largest == 0 else exponent
    summary[0], summary[out.count] = origin, offset
    summary[2 * out.count] = pairwise_sum(values, length, True) + zeros * offset * offset


cdef tuple make_summaries(Summaries* out, tuple shape, dtype, int exponent_of_zero):
    cdef cnp.ndarray exponents = np.empty(shape, np.intc), moments = np.empty((3, *shape), dtype)
    out[0] = Summaries(<int*>exponents.data, moments.data, exponents.size, exponent_of_zero)
    return exponents, moments[0], moments[1], moments[2]


cdef class ColumnPass(Job):
    """A task reads some columns of one run, in float64 or wider."""

    cdef Tile whole
    cdef cnp.dtype dtype
    cdef Lane lane
    cdef Py_ssize_t length, itemsize, run_count, task_columns, tasks_per_run

    def __init__(self, cnp.ndarray rows, Py_ssize_t length):
        self.whole, self.dtype = tile_of(rows), np.promote_types(rows.dtype, np.float64)
        self.lane, self.itemsize = lane_of(self.dtype), self.dtype.itemsize
        self.length, self.run_count = length, ceil_div(self.whole.rows, length)
        self.task_columns = clamp(VALUES_PER_TASK // length, FEWEST_TASK_COLUMNS, PIECE_VALUES)
        self.task_columns = clamp(self.whole.columns, 1, self.task_columns)
        self.tasks_per_run = ceil_div(self.whole.columns, self.task_columns)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t run = task // self.tasks_per_run
        cdef Py_ssize_t first = task % self.tasks_per_run * self.task_columns
        cdef Tile part = self.whole
        part.data += run * self.length * part.row_stride + first * part.column_stride
        part.rows = min(self.length, part.rows - run * self.length)
        part.columns = min(self.task_columns, part.columns - first)
        self.visit(part, run, first, thread)

    cdef void visit(self, Tile part, Py_ssize_t run, Py_ssize_t first, int thread) noexcept nogil:
        pass


cdef void transpose(
    Tile part, Lane lane, Py_ssize_t itemsize, char* out, Py_ssize_t stride
) noexcept nogil:
    cdef Tile piece = part
    cdef Py_ssize_t block, i, k
    piece.rows, piece.column_stride = 1, part.row_stride
    for block in range(ceil_div(part.rows, TRANSPOSED_ROWS)):
        i = block * TRANSPOSED_ROWS
        piece.columns = min(part.rows - i, <Py_ssize_t>TRANSPOSED_ROWS)
        for k in range(part.columns):
            piece.data = part.data + i * part.row_stride + k * part.column_stride
            convert_loops(target()).convert(&piece, lane, out + k * stride + i * itemsize)


cdef class Centring(ColumnPass):
    cdef Summaries summaries
    cdef char* columns  # of every run if `keeps_columns`, and else of each thread's task
    cdef bint keeps_columns

    cdef void visit(self, Tile part, Py_ssize_t run, Py_ssize_t first, int thread) noexcept nogil:
        cdef Py_ssize_t stride = self.length * self.itemsize, used = part.rows * self.itemsize
        cdef Py_ssize_t k, at
        cdef char* values = self.columns + stride * (
            run * self.whole.columns + first if self.keeps_columns else thread * self.task_columns
        )
        transpose(part, self.lane, self.itemsize, values, stride)
        for k in range(part.columns):
            memset(values + used, 0, stride - used)
            at = (first + k) * self.run_count + run
            if self.lane == LANE_LONG_DOUBLE:
                centre(<long_double*>values, part.rows, 0, &self.summaries, at)
            else:
                centre(<double*>values, part.rows, 0, &self.summaries, at)
            values += stride


def centre_runs(rows, Py_ssize_t length, cnp.ndarray centred, int exponent_of_zero, int threads):
    """Return the exponent, origin, offset and scatter, as in `Moments`, by column and run.

    Unless it is None, `centred` gets the scaled and centred values, by run, column and row.
    Zeros fill up the last run.
    """
    cdef Centring job = Centring(rows, length)
    shape = job.whole.columns, job.run_count
    summaries = make_summaries(&job.summaries, shape, job.dtype, exponent_of_zero)
    job.keeps_columns = centred is not None
    if not job.keeps_columns:
        centred = np.empty((threads, job.task_columns, length), job.dtype)
    job.columns = centred.data
    job.execute(job.run_count * job.tasks_per_run, threads)
    return summaries


cdef class SparseCentring(Job):
    cdef Summaries summaries
    cdef double* values
    cdef const int64_t[::1] starts
    cdef Py_ssize_t row_count

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const int64_t* starts = &self.starts[0]
        cdef Py_ssize_t width = self.summaries.count, k, stored
        for k in range(
            first_row_from(starts, width, task * VALUES_PER_TASK),
            first_row_from(starts, width, (task + 1) * VALUES_PER_TASK),
        ):
            stored = starts[k + 1] - starts[k]
            centre(self.values + starts[k], stored, self.row_count - stored, &self.summaries, k)


def centre_sparse_columns(
    cnp.ndarray values, starts, Py_ssize_t row_count, int exponent_of_zero, int threads
):
    """Summarise compressed columns of float64, as one run. Their values are overwritten."""
    cdef SparseCentring job = SparseCentring()
    job.values, job.starts, job.row_count = <double*>values.data, starts, row_count
    summaries = make_summaries(&job.summaries, (len(starts) - 1,), np.float64, exponent_of_zero)
    job.execute(ceil_div(len(values) + len(starts), VALUES_PER_TASK), threads)
    return summaries


cdef void find_extremes(Tile part, Lane lane, real* lowest, real* highest) noexcept nogil:
    cdef real[PIECE_VALUES] values
    cdef Tile piece = part
    cdef Py_ssize_t width = part.columns, step = PIECE_VALUES // width, block, i, k
    cdef real x
    for k in range(width):
        lowest[k], highest[k] = INFINITY, -INFINITY
    for block in range(ceil_div(part.rows, step)):
        piece.data = part.data + block * step * part.row_stride
        piece.rows = min(step, part.rows - block * step)
        convert_loops(target()).convert(&piece, lane, values)
        for i in range(piece.rows):
            for k in range(width):
                x = values[i * width + k]
                x += x - x  # an infinity becomes NaN, which no comparison takes
                lowest[k] = x if x < lowest[k] else lowest[k]
                highest[k] = x if x > highest[k] else highest[k]


cdef class Extremes(ColumnPass):
    cdef char* ends

    cdef void visit(self, Tile part, Py_ssize_t run, Py_ssize_t first, int thread) noexcept nogil:
        cdef char* lowest = self.ends + (2 * run * self.whole.columns + first) * self.itemsize
        cdef char* highest = lowest + self.whole.columns * self.itemsize
        if self.lane == LANE_LONG_DOUBLE:
            find_extremes(part, self.lane, <long_double*>lowest, <long_double*>highest)
        else:
            find_extremes(part, self.lane, <double*>lowest, <double*>highest)


def extremes_of_runs(rows, Py_ssize_t length, int threads):
    """Return two rows for each run: its lowest and highest finite values, or infinities."""
    cdef Extremes job = Extremes(rows, length)
    cdef cnp.ndarray ends = np.empty((2 * job.run_count, job.whole.columns), job.dtype)
    job.ends = ends.data
    job.execute(job.run_count * job.tasks_per_run, threads)
    return ends
