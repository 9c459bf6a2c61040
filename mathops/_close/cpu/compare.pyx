"""Applies the closeness rule to broadcast arrays, tile by tile.

An operand is read in place where it has the right type and layout, and is otherwise
converted a tile at a time. So scratch does not grow with the input.
"""

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, isnan, ldexp
from libc.stdint cimport int64_t, uint8_t
from libcpp.algorithm cimport binary_search
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from mathops._simd.close_api cimport (
    ROLE_A, ROLE_ATOL, ROLE_B, ROLE_RTOL, CloseRule, Miss, Operand, Precision, kConstantLength,
    close_loops,
)
from mathops._simd.convert_api cimport (
    LANE_DOUBLE, LANE_FLOAT, LANE_INTEGER, LANE_LONG_DOUBLE, Lane, Tile, convert_loops,
)
from mathops._base.runtime cimport CACHE_LINE, HUGE_PAGE, Job, ceil_div, round_up, target
from mathops._close.cpu.tiling cimport (
    Place, Tiling, add_array, add_flat_index, arrange, begin_tiling, cut, locate,
)

cnp.import_array()

cdef enum:
    MOST_OPERANDS = 6  # the streams of the operands are numbered by Role; three more follow
    RESULT = 6
    FLAT_INDEX = 7
    MASK = 8
    TILE_SIZE = 1024  # the converted tiles of all operands stay in the first-level cache
    TILES_PER_TASK = 128  # tens of microseconds: threads end together, and stop soon at a miss
    MOST_SCRATCH = 900_000  # bytes, for all threads together: the manual promises under 1 MB
    SMALL_SIZE = 200_000  # too little work for a second thread, or to release the GIL for
    SMALL_RUN = 4096  # how far a small call reads past a mismatch; a multiple of any vector


cdef class Rule:
    """The arithmetic of a comparison, from the types that `step_types` gives."""

    cdef CloseRule rule

    def __init__(self, lane, is_complex, step_limits):
        """`step_limits` is empty, or has the `np.finfo` of each of the four steps."""
        lanes = {"f": LANE_FLOAT, "d": LANE_DOUBLE, "g": LANE_LONG_DOUBLE, "q": LANE_INTEGER}
        self.rule.lane, self.rule.is_complex = lanes[lane], is_complex
        if step_limits:
            self.rule.rounds = True
            self.rule.gap, self.rule.size = precision(step_limits[0]), precision(step_limits[1])
            self.rule.product = precision(step_limits[2])
            self.rule.bound = precision(step_limits[3])


cdef Precision precision(limits) except *:
    cdef int dropped = 52 - limits.nmant
    return Precision(limits.smallest_normal, ldexp(1.5, dropped) if dropped else 0)


cdef struct Stream:
    Tile whole  # with the array's first entry, and no shape yet
    Lane lane
    bint is_constant, is_in_place
    Py_ssize_t buffer  # an offset into a thread's scratch


cdef struct Extremes:
    Py_ssize_t worst_at  # -1 before the first miss
    double excess, absolute, relative


cdef inline bint exceeds(double x, double y) noexcept nogil:
    """Order numbers with NaN above all."""
    return not (x <= y or isnan(y))


cdef inline bint absorb(Extremes* total, Extremes other) noexcept nogil:
    """Return whether `total` changed. The earlier of two equally bad entries is the worst."""
    cdef bint changed = False
    if total.worst_at < 0 or exceeds(other.excess, total.excess) or (
        other.worst_at < total.worst_at and not exceeds(total.excess, other.excess)
    ):
        total.worst_at, total.excess, changed = other.worst_at, other.excess, True
    if exceeds(other.absolute, total.absolute):
        total.absolute, changed = other.absolute, True
    if exceeds(other.relative, total.relative):
        total.relative, changed = other.relative, True
    return changed


cdef inline Py_ssize_t lane_size(Lane lane) noexcept:
    return 4 if lane == LANE_FLOAT else sizeof(long double) if lane == LANE_LONG_DOUBLE else 8


cdef class Comparison(Job):
    """One pass over `operands`, which are ordered by Role and broadcast to `shape`."""

    cdef CloseRule rule
    cdef Tiling tiling
    cdef tuple operands
    cdef Stream streams[MOST_OPERANDS]
    cdef int operand_count
    cdef Py_ssize_t tile_count, tiles_per_task
    cdef char* scratch
    cdef Py_ssize_t scratch_per_thread, own_buffer

    cdef atomic[int64_t] miss_count
    cdef int64_t most_misses
    cdef uint8_t* result
    cdef vector[Extremes] extremes  # for each thread, if they are wanted
    cdef const int64_t[::1] ignored
    cdef cnp.ndarray mask
    cdef const char* is_masked

    def __init__(self, Rule rule, tuple operands, tuple shape, bint equal_nan):
        cdef int role
        self.rule, self.operands, self.operand_count = rule.rule, operands, len(operands)
        self.rule.equal_nan = equal_nan
        self.rule.a_is_signed = (<cnp.ndarray?>operands[ROLE_A]).descr.kind == b"i"
        self.rule.b_is_signed = (<cnp.ndarray?>operands[ROLE_B]).descr.kind == b"i"
        self.most_misses, self.tiles_per_task = 2**63 - 1, TILES_PER_TASK
        begin_tiling(&self.tiling, shape)
        for role in range(self.operand_count):
            add_array(&self.tiling, role, <cnp.ndarray?>operands[role])

    def leave_out(self, cnp.ndarray mask):
        """Have `count` and `summarise` skip where a boolean array of the whole shape is true."""
        self.mask, self.is_masked = mask, mask.data
        add_array(&self.tiling, MASK, mask)

    def count(self, int64_t most_misses, int threads):
        """Count the entries that are not close, but stop once they pass `most_misses`."""
        self.most_misses = most_misses
        self.start(threads, 0 if self.is_masked == NULL else TILE_SIZE * sizeof(Miss))
        return self.miss_count.load()

    def fill(self, cnp.ndarray result, int threads):
        """Write whether each entry is close into a boolean array of the whole shape."""
        self.result = <uint8_t*>result.data
        add_array(&self.tiling, RESULT, result)
        if cnp.PyArray_SIZE(result) >= 4 * threads * <Py_ssize_t>HUGE_PAGE:
            self.tiles_per_task = HUGE_PAGE // TILE_SIZE
        self.start(threads, TILE_SIZE)

    def summarise(self, const int64_t[::1] ignored, int threads):
        """Return the misses' count, worst flat index and largest excess, gap and ratio.

        Entries at the sorted flat indices `ignored` take part in the count only.
        """
        cdef Extremes total = Extremes(-1, -INFINITY, 0, 0), part
        self.ignored = ignored
        self.extremes.assign(threads, total)
        add_flat_index(&self.tiling, FLAT_INDEX)
        self.start(threads, TILE_SIZE * sizeof(Miss))
        for part in self.extremes:
            if part.worst_at >= 0:
                absorb(&total, part)
        return self.miss_count.load(), total.worst_at, total.excess, total.absolute, total.relative

    cdef int start(self, int threads, Py_ssize_t own_bytes) except -1:
        """Plan the tiles and run. Each thread gets `own_bytes` at `own_buffer`."""
        cdef int role
        cdef cnp.npy_intp size
        cdef cnp.ndarray scratch
        arrange(&self.tiling)
        self.tile_count = cut(&self.tiling, self.operand_count, TILE_SIZE)
        for role in range(self.operand_count):
            self.plan_stream(role)
        self.own_buffer = self.reserve(own_bytes)
        threads = min(threads, MOST_SCRATCH // max(self.scratch_per_thread, 1))
        size = threads * self.scratch_per_thread + CACHE_LINE
        scratch = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.scratch = scratch.data + (-<size_t>scratch.data) % CACHE_LINE
        return self.execute(ceil_div(self.tile_count, self.tiles_per_task), threads)

    cdef Py_ssize_t reserve(self, Py_ssize_t size) noexcept:
        cdef Py_ssize_t offset = self.scratch_per_thread
        self.scratch_per_thread += round_up(size, CACHE_LINE)
        return offset

    cdef void plan_stream(self, int role) noexcept:
        cdef cnp.ndarray array = <cnp.ndarray>self.operands[role]
        cdef Stream* stream = &self.streams[role]
        cdef Tile* tile = &stream.whole
        cdef Py_ssize_t columns = self.tiling.axes[self.tiling.across].step
        cdef bint is_one_row = self.tiling.axes[self.tiling.down].step == 1
        cdef bint is_whole_rows = columns == self.tiling.axes[self.tiling.across].length
        tile.data, tile.kind, tile.itemsize = array.data, array.descr.kind, array.descr.itemsize
        tile.is_swapped = cnp.PyArray_ISBYTESWAPPED(array)
        tile.column_stride = self.tiling.axes[self.tiling.across].strides[role]
        tile.row_stride = 0 if is_one_row else self.tiling.axes[self.tiling.down].strides[role]
        stream.lane = self.rule.lane
        if stream.lane == LANE_INTEGER and role in (ROLE_RTOL, ROLE_ATOL):
            stream.lane = LANE_DOUBLE
        stream.is_constant = tile.row_stride == 0 and tile.column_stride == 0
        stream.is_in_place = (
            cnp.PyArray_ISALIGNED(array) and not tile.is_swapped
            and (tile.kind == b"f") == (stream.lane != LANE_INTEGER)
            and tile.column_stride == tile.itemsize == lane_size(stream.lane)
            and (is_one_row or is_whole_rows and tile.row_stride == columns * tile.itemsize)
        )
        if not stream.is_in_place:
            stream.buffer = self.reserve(
                lane_size(stream.lane) * (kConstantLength if stream.is_constant else TILE_SIZE)
            )

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef char* scratch = self.scratch + thread * self.scratch_per_thread
        cdef Py_ssize_t stop = min((task + 1) * self.tiles_per_task, self.tile_count)
        cdef Py_ssize_t tile, miss_count = 0
        cdef Operand operands[MOST_OPERANDS]
        cdef Place place
        cdef int role
        for tile in range(task * self.tiles_per_task, stop):
            locate(&self.tiling, tile, &place)
            for role in range(self.operand_count):
                operands[role] = read(&self.streams[role], &place, role, scratch)
            miss_count += self.compare_tile(operands, &place, scratch + self.own_buffer, thread)
            if miss_count > self.most_misses:
                break
        if self.miss_count.fetch_add(miss_count) + miss_count > self.most_misses:
            self.stop()

    cdef Py_ssize_t compare_tile(
        self, const Operand* operands, const Place* place, char* buffer, int thread
    ) noexcept nogil:
        cdef bint lists_misses = self.is_masked != NULL or not self.extremes.empty()
        cdef Miss* misses = <Miss*>buffer if lists_misses else <Miss*>NULL
        cdef uint8_t* close = NULL
        cdef bint is_in_place = (
            place.rows == 1 and self.tiling.axes[self.tiling.across].strides[RESULT] == 1
        )
        cdef Py_ssize_t miss_count
        if self.result != NULL:
            close = self.result + place.offsets[RESULT] if is_in_place else <uint8_t*>buffer
        miss_count = close_loops(target()).compare(
            &self.rule, operands, place.rows * place.columns, close, misses
        )
        if close != NULL and not is_in_place:
            self.scatter(close, place)
        if self.is_masked != NULL:
            miss_count = self.drop_masked(misses, miss_count, place)
        if miss_count > 0 and not self.extremes.empty():
            self.record(misses, miss_count, place, thread)
        return miss_count

    cdef Py_ssize_t drop_masked(
        self, Miss* misses, Py_ssize_t count, const Place* place
    ) noexcept nogil:
        """Move the other misses to the front, and count them."""
        cdef Py_ssize_t down = self.tiling.axes[self.tiling.down].strides[MASK]
        cdef Py_ssize_t across = self.tiling.axes[self.tiling.across].strides[MASK]
        cdef const char* is_masked = self.is_masked + place.offsets[MASK]
        cdef Py_ssize_t i, row = 0, kept = 0
        for i in range(count):
            while misses[i].at >= (row + 1) * place.columns:
                row += 1
            if not is_masked[row * down + (misses[i].at - row * place.columns) * across]:
                misses[kept] = misses[i]
                kept += 1
        return kept

    cdef void scatter(self, const uint8_t* close, const Place* place) noexcept nogil:
        cdef Py_ssize_t down = self.tiling.axes[self.tiling.down].strides[RESULT]
        cdef Py_ssize_t across = self.tiling.axes[self.tiling.across].strides[RESULT]
        cdef uint8_t* result = self.result + place.offsets[RESULT]
        cdef Py_ssize_t row, column, columns = place.columns
        for row in range(place.rows):
            for column in range(columns):
                result[row * down + column * across] = close[row * columns + column]

    cdef void record(
        self, const Miss* misses, Py_ssize_t count, const Place* place, int thread
    ) noexcept nogil:
        cdef Py_ssize_t down = self.tiling.axes[self.tiling.down].strides[FLAT_INDEX]
        cdef Py_ssize_t across = self.tiling.axes[self.tiling.across].strides[FLAT_INDEX]
        cdef Py_ssize_t i, row = 0
        cdef int64_t at
        cdef Extremes total = self.extremes[thread], trial
        for i in range(count):
            while misses[i].at >= (row + 1) * place.columns:
                row += 1
            at = place.offsets[FLAT_INDEX] + row * down
            at += (misses[i].at - row * place.columns) * across
            trial = total
            if absorb(
                &trial, Extremes(at, misses[i].excess, misses[i].absolute, misses[i].relative)
            ) and not self.is_ignored(at):
                total = trial
        self.extremes[thread] = total

    cdef bint is_ignored(self, int64_t at) noexcept nogil:
        cdef Py_ssize_t count = self.ignored.shape[0]
        return count > 0 and binary_search(&self.ignored[0], &self.ignored[0] + count, at)


cdef inline Operand read(
    const Stream* stream, const Place* place, int role, char* scratch
) noexcept nogil:
    cdef Tile tile = stream.whole
    tile.data += place.offsets[role]
    if stream.is_in_place:
        return Operand(tile.data, False)
    tile.rows = 1 if stream.is_constant else place.rows
    tile.columns = kConstantLength if stream.is_constant else place.columns
    convert_loops(target()).convert(&tile, stream.lane, scratch + stream.buffer)
    return Operand(scratch + stream.buffer, stream.is_constant)


cdef inline bint is_plain(x) noexcept:
    return (
        cnp.PyArray_CheckExact(x) and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>x)
        and cnp.PyArray_TYPE(<cnp.ndarray>x) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
        and cnp.PyArray_SIZE(<cnp.ndarray>x) <= SMALL_SIZE
    )


def all_close_if_plain(a, b, rtol, atol, bint equal_nan):
    """Answer for two small, like, contiguous float arrays, which need no plan; else None."""
    cdef CloseRule rule
    cdef Operand operands[MOST_OPERANDS]
    cdef double tolerances[2]
    cdef double repeated[2][16]
    cdef Tile tile = Tile(NULL, 1, kConstantLength, 0, 0, b"f", sizeof(double), False)
    cdef Py_ssize_t size, start = 0
    cdef int i
    if not (type(rtol) is float and type(atol) is float and is_plain(a) and is_plain(b)):
        return None
    cdef cnp.ndarray x = <cnp.ndarray>a, y = <cnp.ndarray>b
    tolerances[0], tolerances[1] = rtol, atol
    if not (
        cnp.PyArray_TYPE(x) == cnp.PyArray_TYPE(y) and cnp.PyArray_SAMESHAPE(x, y)
        and fabs(tolerances[0]) + fabs(tolerances[1]) <= FLT_MAX
    ):
        return None
    rule.lane = LANE_FLOAT if cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT else LANE_DOUBLE
    rule.equal_nan, rule.is_complex, rule.rounds = equal_nan, False, False
    for i in range(2):
        tile.data = <const char*>&tolerances[i]
        convert_loops(target()).convert(&tile, rule.lane, repeated[i])
        operands[<int>ROLE_RTOL + i] = Operand(&repeated[i][0], True)
    size = cnp.PyArray_SIZE(x)
    while start < size:
        operands[<int>ROLE_A] = Operand(x.data + start * lane_size(rule.lane), False)
        operands[<int>ROLE_B] = Operand(y.data + start * lane_size(rule.lane), False)
        if close_loops(target()).compare(&rule, operands, min(size - start, SMALL_RUN), NULL, NULL):
            return False
        start += SMALL_RUN
    return True
