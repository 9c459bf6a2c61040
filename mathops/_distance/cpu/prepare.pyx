"""Passes over dense rows before their pairs: converting, preparing, surveying and packing."""

from collections import namedtuple

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from mathops._simd.distance.api cimport (
    ColumnData, DistanceFunctions, DistanceParams, PrepareEntry, PrepareFunction, Strided,
    SumsView, Survey, common_bits_core, kSameWidth,
)
from mathops._distance.cpu.engine cimport Kernel, functions_for, rows_from, strided_rows
from mathops._simd.convert_api cimport LANE_DOUBLE, Lane, Tile, lane_of, tile_of, convert_loops
from mathops._base.runtime cimport HUGE_PAGE, Job, ceil_div, clamp, target

cnp.import_array()

cdef enum:
    VALUES_PER_TASK = 32768
    PIECE_VALUES = 1024  # converted into the first-level cache

cdef uint64_t EACH_BYTE = 0x0101010101010101ULL


cdef class Converter(Job):
    cdef Tile whole
    cdef Lane lane
    cdef char* out
    cdef Py_ssize_t itemsize, rows_per_task

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.rows_per_task
        cdef Tile part = self.whole
        part.data += start * part.row_stride
        part.rows = min(self.rows_per_task, part.rows - start)
        cdef char* out = self.out + start * part.columns * self.itemsize
        convert_loops(target()).convert(&part, self.lane, out)


def convert(cnp.ndarray rows, cnp.dtype dtype, int threads):
    """Return a contiguous copy of any real matrix, in float32, float64 or longdouble."""
    cdef Converter job = Converter()
    cdef Py_ssize_t count = rows.shape[0], row_bytes = max(rows.shape[1] * dtype.itemsize, 1)
    cdef cnp.ndarray out = np.empty((count, rows.shape[1]), dtype)
    job.whole, job.out, job.itemsize = tile_of(rows), out.data, dtype.itemsize
    job.lane = lane_of(dtype)
    job.rows_per_task = clamp(count // (4 * threads), 1, HUGE_PAGE // row_bytes)
    job.execute(ceil_div(count, job.rows_per_task), threads)
    return out


cdef class TruthReader(Converter):
    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double[PIECE_VALUES] values
        cdef Tile piece = self.whole
        cdef Py_ssize_t width = piece.columns, row = task * self.rows_per_task, column = 0, i
        cdef Py_ssize_t stop = min(row + self.rows_per_task, piece.rows)
        cdef char* out = self.out + row * width
        while row < stop:
            piece.data = self.whole.data + row * piece.row_stride + column * piece.column_stride
            piece.rows = clamp(PIECE_VALUES // width, 1, stop - row)
            piece.columns = min(width - column, <Py_ssize_t>PIECE_VALUES)
            convert_loops(target()).convert(&piece, LANE_DOUBLE, values)
            for i in range(piece.rows * piece.columns):
                out[i] = values[i] != 0
            out += piece.rows * piece.columns
            column += piece.columns
            if column == width:
                row, column = row + piece.rows, 0


def find_nonzero(cnp.ndarray rows, int threads):
    """Return a contiguous ``rows != 0``, for a real matrix of at most 8 bytes a value."""
    cdef TruthReader job = TruthReader()
    cdef Py_ssize_t count = rows.shape[0], width = rows.shape[1]
    cdef cnp.ndarray out = np.empty((count, width), bool)
    if width:
        job.whole, job.out = tile_of(rows), out.data
        job.rows_per_task = clamp(count // (4 * threads), 1, HUGE_PAGE // width)
        job.execute(ceil_div(count, job.rows_per_task), threads)
    return out


@cython.final
cdef class LazyRows:
    """A matrix of `dtype` that is never held whole. Rows are made from `stored` as they are read.

    They are converted, and then go through `steps`: each a kernel, and the name of a preparation
    that keeps their width. So they have the bits of a copy that was made in the same way.
    """

    def __init__(self, cnp.ndarray stored, cnp.dtype dtype, tuple steps=()):
        self.stored, self.dtype, self.steps = stored, dtype, steps
        self.tile, self.lane, self.itemsize = tile_of(stored), lane_of(dtype), dtype.itemsize
        if steps:
            *earlier, (self.kernel, preparation) = steps
            self.function = self.kernel.preparation(preparation).function
            self.before = LazyRows(stored, dtype, tuple(earlier))

    @property
    def shape(self):
        return self.tile.rows, self.tile.columns

    @property
    def size(self):
        return self.tile.rows * self.tile.columns

    def __len__(self):
        return self.tile.rows

    def __getitem__(self, rows):
        return LazyRows(self.stored[rows], self.dtype, self.steps).whole(1)

    def whole(self, int threads):
        cdef Expander job = Expander()
        cdef cnp.ndarray out = np.empty(self.shape, self.dtype)
        job.out = out.data
        job.run_over(self, self.dtype, threads)
        return out

    cdef Strided read(self, Py_ssize_t start, Py_ssize_t count, char* room) noexcept nogil:
        return self.read_columns(start, count, 0, self.tile.columns, room)

    cdef Strided read_columns(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t first, Py_ssize_t depth, char* room
    ) noexcept nogil:
        """Write some rows in `room`. With steps, the columns must be all of them."""
        cdef Tile part = self.tile
        cdef long double statistic
        cdef Py_ssize_t i
        if self.function == NULL:
            part.data += start * part.row_stride + first * part.column_stride
            part.rows, part.columns = count, depth
            convert_loops(target()).convert(&part, self.lane, room)
            return Strided(room, depth)
        self.before.read(start, count, room)
        for i in range(count):
            self.function(
                &self.kernel.params, self.kernel.columns,
                Strided(room + i * depth * self.itemsize, 0), 1, depth,
                room + i * depth * self.itemsize, 0, &statistic,
            )
        return Strided(room, depth)


cdef class RowPass(Job):
    """One pass over a matrix or `LazyRows`, a run of rows to a task."""

    cdef Strided rows
    cdef LazyRows lazy
    cdef char* rooms  # for each thread's run of lazy rows
    cdef Py_ssize_t count, depth, itemsize, rows_per_task, run_bytes

    cdef int run_over(self, rows, cnp.dtype dtype, int threads) except -1:
        cdef cnp.ndarray rooms
        self.count, self.depth = rows.shape
        self.itemsize = dtype.itemsize
        self.rows_per_task = ceil_div(VALUES_PER_TASK, max(self.depth, 1))
        if type(rows) is LazyRows:
            self.run_bytes = min(self.rows_per_task, self.count) * self.depth * self.itemsize
            rooms = np.empty(threads * self.run_bytes, np.uint8)
            self.lazy, self.rooms = rows, rooms.data
        else:
            self.rows = strided_rows(rows, dtype)
        return self.execute(ceil_div(self.count, self.rows_per_task), threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.rows_per_task
        cdef Py_ssize_t count = min(self.rows_per_task, self.count - start)
        cdef Strided rows
        if self.lazy is None:
            rows = rows_from(self.rows, start, 1, self.itemsize)
        else:
            rows = self.lazy.read(start, count, self.rooms + thread * self.run_bytes)
        self.visit(rows, start, count, thread)

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        pass


cdef class Expander(RowPass):
    cdef char* out

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef Py_ssize_t row_bytes = self.depth * self.itemsize
        memcpy(self.out + start * row_bytes, rows.data, count * row_bytes)


cdef class Preparer(RowPass):
    cdef Kernel kernel
    cdef PrepareFunction function
    cdef char* out
    cdef char* stats
    cdef Py_ssize_t width

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef char* out = <char*>rows.data  # lazy rows are prepared where they lie, and dropped
        if self.lazy is None:
            out = self.out + start * self.width * self.itemsize
        self.function(
            &self.kernel.params, self.kernel.columns, rows, count, self.depth, out, self.width,
            self.stats + start * self.itemsize,
        )


def prepare(Kernel kernel, str preparation, rows, int threads):
    """Return the prepared rows, which are lazy if these are, and a statistic for each."""
    cdef Preparer job = Preparer()
    cdef PrepareEntry entry = kernel.preparation(preparation)
    cdef bint is_lazy = type(rows) is LazyRows
    if is_lazy and entry.width > 0:
        raise ValueError(f"lazy rows cannot change their width, as in {preparation!r}")
    count, width = rows.shape
    job.width = width if entry.width == kSameWidth else entry.width
    cdef cnp.ndarray out = np.empty((0 if is_lazy else count, job.width), kernel.dtype)
    cdef cnp.ndarray stats = np.empty(count, kernel.dtype)
    job.kernel, job.out, job.stats = kernel, out.data, stats.data
    job.function = entry.function
    job.run_over(rows, kernel.dtype, threads)
    if entry.width and is_lazy:
        return LazyRows(rows.stored, rows.dtype, (*rows.steps, (kernel, preparation))), stats
    return out if entry.width else rows, stats


cdef class Surveyor(RowPass):
    cdef const DistanceFunctions* functions
    cdef Survey* found  # one for each thread

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef Survey found = self.found[thread]
        if rows.stride == self.depth:
            self.functions.survey(rows.data, count * self.depth, &found)
        else:
            for i in range(count):
                self.functions.survey(
                    rows_from(rows, i, 0, self.itemsize).data, self.depth, &found
                )
        self.found[thread] = found


class Values(namedtuple("Values", "lowest highest smallest_nonzero has_nan is_whole")):
    """What a survey found. The extremes leave out NaN."""

    def merged_with(self, other):
        return Values(
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            min(self.smallest_nonzero, other.smallest_nonzero),
            self.has_nan or other.has_nan,
            self.is_whole and other.is_whole,
        )

    @property
    def are_finite(self):
        return not self.has_nan and self.highest - self.lowest < INFINITY

    @property
    def are_binary(self):
        return self.is_whole and not self.has_nan and self.lowest >= 0 and self.highest <= 1

    def overflow_guard(self, dtype, terms):
        """Return a power of two that keeps a sum of ``|a| + |b|`` over `terms` columns finite."""
        factor = 2.0 ** -(terms.bit_length() + 1)
        limit = float(min(np.finfo(dtype).max, np.finfo(float).max)) * factor
        return factor if max(self.highest, -self.lowest) > limit else 1.0


def survey(matrices, int threads):
    """Describe the values of matrices."""
    cdef Surveyor job = Surveyor()
    cdef unsigned char[::1] memory = bytearray(threads * sizeof(Survey))
    cdef Survey found = Survey(INFINITY, -INFINITY, INFINITY, False, True)
    cdef Survey part
    job.found = <Survey*>&memory[0]
    for thread in range(threads):
        job.found[thread] = found
    for rows in matrices:
        job.functions = functions_for(rows.dtype)
        job.run_over(rows, rows.dtype, threads)
    for thread in range(threads):
        part = job.found[thread]
        found.lowest = min(found.lowest, part.lowest)
        found.highest = max(found.highest, part.highest)
        found.smallest_nonzero = min(found.smallest_nonzero, part.smallest_nonzero)
        found.has_nan = found.has_nan or part.has_nan
        found.is_whole = found.is_whole and part.is_whole
    return Values(
        found.lowest, found.highest, found.smallest_nonzero, found.has_nan, found.is_whole
    )


cdef inline Py_ssize_t pack_word(const uint8_t* values, uint64_t* out) noexcept nogil:
    """Pack 64 booleans, in an order of its own, and count the true ones."""
    cdef uint64_t low_bits = 0x7F * EACH_BYTE, word = 0, byte_counts = 0, truths
    cdef int k
    for k in range(8):
        memcpy(&truths, values + 8 * k, 8)
        truths = ((((truths & low_bits) + low_bits) | truths) >> 7) & EACH_BYTE  # non-zero is 1
        word |= truths << k
        byte_counts += truths
    out[0] = word
    return (byte_counts * EACH_BYTE) >> 56  # the sum of the bytes


cdef class BitPacker(RowPass):
    cdef uint64_t* words
    cdef double[::1] counts

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        cdef Py_ssize_t depth = self.depth, i, w
        cdef uint64_t* words
        cdef Py_ssize_t total
        cdef const uint8_t* row
        cdef uint8_t last[64]
        memset(last, 0, 64)
        for i in range(count):
            row = <const uint8_t*>rows.data + i * rows.stride
            words = self.words + (start + i) * ceil_div(depth, 64)
            total = 0
            for w in range(depth // 64):
                total += pack_word(row + 64 * w, &words[w])
            if depth % 64:
                memcpy(last, row + depth // 64 * 64, depth % 64)
                total += pack_word(last, &words[depth // 64])
            self.counts[start + i] = total


def pack_bits(cnp.ndarray rows, int threads):
    """Return boolean rows with 64 columns in the bits of each float64, and their counts."""
    cdef BitPacker job = BitPacker()
    cdef cnp.ndarray words = np.empty((rows.shape[0], ceil_div(rows.shape[1], 64)))
    counts = np.empty(rows.shape[0])
    job.words, job.counts = <uint64_t*>words.data, counts
    job.run_over(rows, np.dtype(bool), threads)
    return words, counts


cdef class BitCounter(RowPass):
    cdef DistanceParams params  # all zeros, like the next
    cdef ColumnData columns
    cdef double[::1] counts

    cdef void visit(
        self, Strided rows, Py_ssize_t start, Py_ssize_t count, int thread
    ) noexcept nogil:
        common_bits_core(target()).kernel.paired(
            &self.params, self.columns, rows, rows, NULL, count, self.depth,
            SumsView(&self.counts[start], count, count),
        )


def count_bits(cnp.ndarray words, int threads):
    """Count the set bits in each row of float64, as those that it has in common with itself."""
    cdef BitCounter job = BitCounter()
    job.counts = counts = np.empty(words.shape[0])
    job.run_over(words, words.dtype, threads)
    return counts
