"""Dense rows as a source of distances."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from mathops._simd.distance.api cimport (
    UPCOMING_A, UPCOMING_B, Findings, Patch, Strided, SumsView, kNarrowDepth, kSlabDepth,
    kStagedStride, kStripRows,
)
from mathops._distance.cpu.engine cimport (
    Block, Kernel, Source, Workspace, copy_value, rows_from, strided_rows,
)
from mathops._distance.cpu.prepare cimport LazyRows
from mathops._base.runtime cimport CACHE_LINE, Job, ceil_div, clamp, prefetch, round_up

cnp.import_array()

cdef enum:
    PACKED_BYTES = 384 * 1024  # a group of B's rows stays in the level 2 cache
    AMPLE_GROUP_COLUMNS = 320  # A is staged again for each group, which narrower ones feel
    SUMS_BYTES = 32 * 1024  # a strip's sums stay near, in rows long enough to repay a call
    UNPACKED_BYTES = 64 * 1024  # rows of B that a block reads again for each row of A
    NEAR_BYTES = 16 * 1024  # and of those, the part that stays in the level 1 cache meanwhile
    MOST_GROUP_COLUMNS = 16384  # of narrow rows, so that there are groups to share out
    ROWS_AT_ONCE = 4  # that the row loop takes against one
    GATHERED_ROWS = 32  # listed rows at a time: two vectors of float32
    GATHERED_DEPTH = 8  # kNarrowDepth, which Cython does not know to be a constant
    FETCHED_ROWS = 8  # listed rows that are asked for while as many are summed
    FETCHED_BYTES = 512  # of each; the processor finds the rest by itself
    FEWEST_STRIDED_ROWS = 16  # lazy ones at a time, which read whole lines of a column-major array
    DEEP_BLOCK_ROWS = 128  # rows that share the packing of a slab, if there are several

# Rows up to this wide are summed in the same order by the tile and by the row loop.
NARROW_DEPTH = kNarrowDepth
SLAB_DEPTH = kSlabDepth  # a tile takes no wider lazy rows if they have steps

cdef double PAIR_NANOSECONDS = 0.7  # to finish and store a distance
cdef double ROW_LOOP_NANOSECONDS = 2.0  # to start and end the row loop
cdef double READ_NANOSECONDS_PER_BYTE = 0.03
cdef double LAZY_NANOSECONDS = 0.3  # to make one value of a lazy row


cdef struct Side:
    Strided rows
    void* lazy  # the `LazyRows` that stand in their place, or NULL


cdef Side side_of(rows, cnp.dtype dtype) except *:
    if type(rows) is not LazyRows:
        return Side(strided_rows(rows, dtype), NULL)
    if rows.dtype != dtype:
        raise ValueError(f"the engine needs rows of {dtype}")
    return Side(Strided(NULL, 0), <void*>rows)


cdef inline Py_ssize_t width_of(rows) except -1:
    return (<LazyRows>rows).tile.columns if type(rows) is LazyRows else (<cnp.ndarray>rows).shape[1]


cdef class DenseSource(Source):
    """What the two dense sources share.

    The core reads `a` and `b`, and the form their statistics. A doubtful pair is redone
    from `originals` and `original_stats`, where those are given. Any of the four matrices may be
    `LazyRows`, for which the scratch has two rooms: one for A and one for B.
    """

    cdef tuple arrays
    cdef Side a, b, original_a, original_b
    cdef Strided original_stats_a, original_stats_b
    cdef Py_ssize_t depth, original_depth, redo_bytes, room_bytes
    cdef bint is_lazy

    def __init__(
        self, Kernel kernel, a, b, Py_ssize_t count_a, Py_ssize_t count_b, stats_a=None,
        stats_b=None, tuple originals=None, tuple original_stats=None,
    ):
        first, second = (a, b) if originals is None else originals
        self.kernel = kernel
        self.arrays = a, b, first, second
        self.count_a, self.count_b = count_a, count_b
        self.a, self.b = side_of(a, kernel.dtype), side_of(b, kernel.dtype)
        self.original_a = side_of(first, kernel.dtype)
        self.original_b = side_of(second, kernel.dtype)
        self.depth, self.original_depth = width_of(a), width_of(first)
        self.is_lazy = self.a.lazy != NULL or self.b.lazy != NULL
        if self.original_a.lazy or self.original_b.lazy:
            self.make_room(1, self.original_depth)
        exact_stats = original_stats or (stats_a, stats_b)
        self.set_stats(exact_stats[0], exact_stats[1])
        self.original_stats_a, self.original_stats_b = self.stats_a, self.stats_b
        if original_stats is not None:
            self.arrays += self.stat_array_a, self.stat_array_b
            self.set_stats(stats_a, stats_b)
        self.redo_bytes = round_up(kernel.params.matrix_size * kernel.itemsize, CACHE_LINE)
        self.scratch_bytes = self.redo_bytes
        self.pair_cost = PAIR_NANOSECONDS + self.depth * kernel.column_cost
        if self.depth < self.original_depth:  # every pair is left to `redo`
            self.pair_cost += self.original_depth**2 * kernel.column_cost * 4
        self.choose_blocks()
        self.scratch_bytes += 2 * self.room_bytes

    cdef void choose_blocks(self) noexcept:
        pass

    cdef void make_room(self, Py_ssize_t rows, Py_ssize_t depth) noexcept:
        cdef Py_ssize_t size = round_up(rows * depth * self.kernel.itemsize, CACHE_LINE)
        self.room_bytes = max(self.room_bytes, size)

    cdef inline char* room(self, Workspace* w, bint is_b) noexcept nogil:
        return w.scratch + self.redo_bytes + is_b * self.room_bytes

    cdef inline Strided read(
        self, const Side* side, Py_ssize_t start, Py_ssize_t step, Py_ssize_t count, char* room
    ) noexcept nogil:
        """View `count` rows if `step` is 1, and one that is repeated if it is 0."""
        if not side.lazy:
            return rows_from(side.rows, start, step, self.kernel.itemsize)
        cdef Strided rows = (<LazyRows>side.lazy).read(start, count if step else 1, room)
        rows.stride *= step
        return rows

    cdef inline Patch patch_of(
        self, const Side* side, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
        Py_ssize_t depth,
    ) noexcept nogil:
        """Tell where some rows lie in memory."""
        cdef uintptr_t address = <uintptr_t>side.rows.data
        cdef Py_ssize_t itemsize = self.kernel.itemsize, stride = side.rows.stride * itemsize
        if side.lazy:
            address = <uintptr_t>(<LazyRows>side.lazy).tile.data
            itemsize = (<LazyRows>side.lazy).tile.itemsize
            stride = (<LazyRows>side.lazy).tile.row_stride
        address += start * stride + first * itemsize
        return Patch(address, stop - start, depth * itemsize, stride, 0)

    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        cdef Py_ssize_t itemsize = self.kernel.itemsize
        self.kernel.exact(
            &self.kernel.params,
            self.kernel.columns,
            self.read(&self.original_a, i, 0, 1, self.room(w, False)).data,
            self.read(&self.original_b, j, 0, 1, self.room(w, True)).data,
            rows_from(self.original_stats_a, i, 0, itemsize).data,
            rows_from(self.original_stats_b, j, 0, itemsize).data,
            self.original_depth,
            w.scratch,
            out,
        )

    cdef void redo_together(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, char* out
    ) noexcept nogil:
        cdef int64_t[GATHERED_ROWS] rows
        cdef long double[GATHERED_ROWS] sums, values
        cdef int32_t[GATHERED_ROWS] still_doubtful
        cdef Findings found = Findings(&still_doubtful[0], 0, NULL, 0, 0, NULL)
        cdef SumsView view = SumsView(&sums[0], 0, 0)
        cdef Py_ssize_t k, size, start = 0, kept = 0, itemsize = self.kernel.itemsize
        if self.kernel.plain_finish == NULL or self.original_depth <= kNarrowDepth:
            return
        if self.original_b.lazy:
            return
        cdef Strided row = self.read(&self.original_a, i, 0, 1, self.room(w, False))
        while start < w.findings.doubtful_count and not (start and job.should_stop(w.thread)):
            size = min(w.findings.doubtful_count - start, <Py_ssize_t>GATHERED_ROWS)
            for k in range(size):
                rows[k] = w.findings.doubtful[start + k]
            self.kernel.plain_core.paired(
                &self.kernel.params, self.kernel.columns, row,
                rows_from(self.original_b.rows, j, 1, itemsize), rows, size, self.original_depth,
                view,
            )
            self.kernel.plain_finish(
                &self.kernel.params, view, self.stats_a, self.stats_b, size, values, &found
            )
            for k in range(size):
                copy_value(out + rows[k] * itemsize, <char*>values + k * itemsize, itemsize)
            for k in range(found.doubtful_count):
                w.findings.doubtful[kept + k] = <int32_t>rows[still_doubtful[k]]
            kept += found.doubtful_count
            start += size
        w.findings.doubtful_count = kept


@cython.final
cdef class RowSource(DenseSource):
    """Reads the rows where they lie: for paired rows, and too few to repay packing."""

    cdef Py_ssize_t near_rows  # of B, that stay in cache for all rows of A

    cdef void choose_blocks(self) noexcept:
        cdef Py_ssize_t row_bytes = max(self.depth * self.kernel.itemsize, 1)
        cdef Py_ssize_t count = max(self.count_a, self.count_b, 1)
        self.pair_cost += ROW_LOOP_NANOSECONDS + row_bytes * READ_NANOSECONDS_PER_BYTE
        self.column_step = 1
        self.block_rows = clamp(self.count_a, 1, kStripRows)
        self.near_rows = round_up(ceil_div(NEAR_BYTES, row_bytes), ROWS_AT_ONCE)
        self.block_columns = round_up(UNPACKED_BYTES // row_bytes, ROWS_AT_ONCE)
        if self.is_lazy:
            if is_strided(&self.a) or is_strided(&self.b):
                self.near_rows = max(self.near_rows, <Py_ssize_t>FEWEST_STRIDED_ROWS)
                self.block_columns = max(self.block_columns, self.near_rows)
            self.make_room(self.near_rows, self.depth)
            self.pair_cost += self.depth * LAZY_NANOSECONDS
        self.block_columns = clamp(self.block_columns, 1, min(count, 256))
        self.group_columns = self.block_columns * (16 if row_bytes <= UNPACKED_BYTES else 1)

    cdef void accumulate(self, Job job, Workspace* w, const Block* block) noexcept nogil:
        cdef Py_ssize_t i, j, position, start, stop = block.b_start
        cdef Strided a, b
        while stop < block.b_stop:
            start, stop = stop, min(stop + self.near_rows, block.b_stop)
            b = self.read(&self.b, start, 1, stop - start, self.room(w, True))
            for i in range(block.a_start, block.a_stop):
                j = max(start, i + 1) if block.above_diagonal else start
                position = (i - block.a_start) * w.sums.stride + j - block.b_start
                if j < stop:
                    a = self.read(&self.a, i, 0, 1, self.room(w, False))
                    self.sum_pairs(
                        w, position, a, rows_from(b, j - start, 1, self.kernel.itemsize), NULL,
                        stop - j,
                    )

    cdef void accumulate_paired(
        self, Workspace* w, Py_ssize_t i, Py_ssize_t step_a,
        Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t size, done = 0
        cdef Strided a, b
        while done < count:
            size = min(count - done, self.near_rows) if self.is_lazy else count
            a = self.read(&self.a, i + done * step_a, step_a, size, self.room(w, False))
            b = self.read(&self.b, j + done * step_b, step_b, size, self.room(w, True))
            self.sum_pairs(w, done, a, b, NULL, size)
            done += size

    cdef void accumulate_listed(
        self, Workspace* w, Py_ssize_t i, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef Strided a = self.read(&self.a, i, 0, 1, self.room(w, False))
        cdef Py_ssize_t k, start, stop = 0, step = FETCHED_ROWS
        if self.depth <= kNarrowDepth and not self.b.lazy:
            self.sum_gathered(w, a, rows, count)
            return
        if self.b.lazy:
            step = min(step, self.near_rows)
        while stop < count:
            start, stop = stop, min(stop + step, count)
            for k in range(stop if start else 0, min(stop + step, count)):
                self.fetch(rows[k])
            if self.b.lazy:
                self.sum_made(w, start, a, rows + start, stop - start)
            else:
                self.sum_pairs(w, start, a, self.b.rows, rows + start, stop - start)

    cdef inline void fetch(self, Py_ssize_t j) noexcept nogil:
        cdef Patch row = self.patch_of(&self.b, j, j + 1, 0, self.depth)
        cdef Py_ssize_t line
        for line in range(ceil_div(min(row.row_bytes, <Py_ssize_t>FETCHED_BYTES), CACHE_LINE)):
            prefetch(<const char*>row.address + line * CACHE_LINE)

    cdef void sum_made(
        self, Workspace* w, Py_ssize_t position, Strided a, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Make the listed lazy rows side by side."""
        cdef char* room = self.room(w, True)
        cdef Py_ssize_t k
        for k in range(count):
            self.read(&self.b, rows[k], 0, 1, room + k * self.depth * self.kernel.itemsize)
        self.sum_pairs(w, position, a, Strided(room, self.depth), NULL, count)

    cdef void sum_gathered(
        self, Workspace* w, Strided a, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Copy narrow rows together, so that one call of the row loop takes many."""
        cdef long double gathered[GATHERED_ROWS * GATHERED_DEPTH]
        cdef Py_ssize_t itemsize = self.kernel.itemsize, row_bytes = self.depth * itemsize
        cdef Py_ssize_t k, size, start = 0
        while start < count:
            size = min(count - start, <Py_ssize_t>GATHERED_ROWS)
            for k in range(size):
                memcpy(
                    <char*>gathered + k * row_bytes,
                    rows_from(self.b.rows, rows[start + k], 0, itemsize).data, row_bytes,
                )
            self.sum_pairs(w, start, a, Strided(&gathered[0], self.depth), NULL, size)
            start += size

    cdef inline void sum_pairs(
        self, Workspace* w, Py_ssize_t position, Strided a, Strided b, const int64_t* listed,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef SumsView sums = w.sums
        sums.data = <char*>sums.data + position * self.kernel.itemsize
        self.kernel.core.paired(
            &self.kernel.params, self.kernel.columns, a, b, listed, count, self.depth, sums
        )


cdef inline bint is_strided(const Side* side) noexcept:
    if not side.lazy:
        return False
    return (<LazyRows>side.lazy).tile.column_stride > (<LazyRows>side.lazy).tile.itemsize


cdef class TileSource(DenseSource):
    """Packs the rows and runs the register tile over them, like a matrix product.

    Each thread packs what it needs, so scratch does not grow with the input. Rows
    of more than kSlabDepth columns go one slab at a time, with a compensated sum.
    Scratch holds: room to redo a pair and for lazy rows, a staged strip of A, a packed group of B,
    and for deep rows one slab's sums and the carries.
    """

    cdef Py_ssize_t staged_bytes, packed_bytes, sums_bytes

    cdef void choose_blocks(self) noexcept:
        cdef Py_ssize_t itemsize = self.kernel.itemsize
        cdef Py_ssize_t panel = self.kernel.core.panel_width
        cdef Py_ssize_t sum_count = self.kernel.core.sum_count
        cdef Py_ssize_t slab_bytes = clamp(self.depth, 1, kSlabDepth) * itemsize
        cdef Py_ssize_t panels = ceil_div(max(self.count_b, 1), panel)
        cdef Py_ssize_t room = clamp(
            AMPLE_GROUP_COLUMNS * slab_bytes, PACKED_BYTES, 2 * PACKED_BYTES
        )
        cdef Py_ssize_t most = min(room // slab_bytes, MOST_GROUP_COLUMNS)
        cdef Py_ssize_t groups = ceil_div(panels, max(most // panel, 1))

        self.column_step = panel
        self.group_columns = ceil_div(panels, groups) * panel
        if self.depth <= kSlabDepth:
            self.block_rows = kStripRows
            most = SUMS_BYTES // (kStripRows * sum_count * itemsize)
            self.block_columns = clamp(most // panel * panel, panel, self.group_columns)
        else:
            self.block_rows = round_up(clamp(self.count_a, 1, DEEP_BLOCK_ROWS), kStripRows)
            self.block_columns = self.group_columns
            self.sums_bytes = sum_count * self.block_rows * self.block_columns * itemsize
        if self.is_lazy:
            self.make_room(max(panel, kStripRows), slab_bytes // itemsize)
        self.staged_bytes = kStripRows * kStagedStride * itemsize
        self.packed_bytes = self.group_columns * slab_bytes
        self.scratch_bytes += self.staged_bytes + self.packed_bytes + 2 * self.sums_bytes

    cdef void accumulate(self, Job job, Workspace* w, const Block* block) noexcept nogil:
        if self.depth > kSlabDepth:
            self.accumulate_deep(job, w, block)
            return
        if w.packed_start != w.group_start:
            w.packed_start = w.group_start
            self.pack(w, w.group_start, w.group_stop, 0, self.depth)
        if w.staged_start != block.a_start:
            w.staged_start = block.a_start
            self.stage(w, block.a_start, block.a_stop, 0, self.depth)
            self.expect_next_group(w, block)
        self.strip(
            w, block.a_stop - block.a_start, block.b_start - w.group_start,
            block.b_stop - block.b_start, 0, self.depth, w.sums,
        )

    cdef void accumulate_deep(
        self, Job job, Workspace* w, const Block* block
    ) noexcept nogil:
        cdef Py_ssize_t itemsize = self.kernel.itemsize
        cdef Py_ssize_t rows = block.a_stop - block.a_start
        cdef Py_ssize_t columns = block.b_stop - block.b_start
        cdef char* slab_sums = self.packed(w) + self.packed_bytes
        cdef char* carries = slab_sums + self.sums_bytes
        cdef SumsView sums = w.sums
        cdef Py_ssize_t slab, first, depth, strip, start, stop, plane, row, at

        memset(carries, 0, self.sums_bytes)
        for slab in range(ceil_div(self.depth, kSlabDepth)):
            first = slab * kSlabDepth
            depth = min(self.depth - first, kSlabDepth)
            self.pack(w, block.b_start, block.b_stop, first, depth)
            for strip in range(ceil_div(rows, kStripRows)):
                if job.should_stop(w.thread):
                    return
                start = strip * kStripRows
                stop = min(start + kStripRows, rows)
                sums.data = (
                    (slab_sums if slab else <char*>w.sums.data)
                    + start * sums.stride * itemsize
                )
                self.stage(w, block.a_start + start, block.a_start + stop, first, depth)
                self.strip(w, stop - start, 0, columns, first, depth, sums)
            for plane in range(self.kernel.core.sum_count if slab else 0):
                for row in range(rows):
                    at = (plane * sums.plane + row * sums.stride) * itemsize
                    self.kernel.core.fold(
                        <char*>w.sums.data + at, carries + at, slab_sums + at, columns
                    )

    cdef inline char* staged(self, Workspace* w) noexcept nogil:
        return w.scratch + self.redo_bytes + 2 * self.room_bytes

    cdef inline char* packed(self, Workspace* w) noexcept nogil:
        return self.staged(w) + self.staged_bytes

    cdef void stage(
        self, Workspace* w, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
        Py_ssize_t depth,
    ) noexcept nogil:
        self.kernel.core.stage(
            &self.kernel.params, self.slab_of(w, &self.a, start, stop, first, depth),
            stop - start, first, depth, self.staged(w),
        )
        w.upcoming[<int>UPCOMING_A] = self.patch_of(
            &self.a, stop, min(stop + kStripRows, w.region.a_stop), first, depth
        )

    cdef void expect_next_group(self, Workspace* w, const Block* block) noexcept nogil:
        """Give each strip of the region an equal share of the next group's rows to ask for."""
        cdef Py_ssize_t strips = ceil_div(w.region.a_stop - w.region.a_start, kStripRows)
        cdef Py_ssize_t share = ceil_div(self.group_columns, strips)
        cdef Py_ssize_t strip = (block.a_start - w.region.a_start) // kStripRows
        cdef Py_ssize_t start = w.group_stop + strip * share
        w.upcoming[<int>UPCOMING_B] = self.patch_of(
            &self.b, start, min(start + share, w.region.b_stop), 0, self.depth
        )

    cdef inline Strided slab_of(
        self, Workspace* w, const Side* side, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
        Py_ssize_t depth,
    ) noexcept nogil:
        """View some rows, of which only `depth` columns from `first` may be read."""
        if not side.lazy:
            return rows_from(side.rows, start, 1, self.kernel.itemsize)
        cdef char* room = self.room(w, False)
        (<LazyRows>side.lazy).read_columns(start, stop - start, first, depth, room)
        return Strided(<void*>(<uintptr_t>room - first * self.kernel.itemsize), depth)

    cdef void pack(
        self, Workspace* w, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
        Py_ssize_t depth,
    ) noexcept nogil:
        cdef Py_ssize_t end, panel = self.kernel.core.panel_width
        cdef char* packed = self.packed(w)
        while start < stop:
            end = min(start + panel, stop) if self.b.lazy else stop
            self.kernel.core.pack(
                &self.kernel.params, self.slab_of(w, &self.b, start, end, first, depth),
                end - start, first, depth, panel, packed,
            )
            packed += (end - start) * depth * self.kernel.itemsize
            start = end

    cdef void strip(
        self, Workspace* w, Py_ssize_t rows, Py_ssize_t packed_row, Py_ssize_t columns,
        Py_ssize_t first, Py_ssize_t depth, SumsView sums,
    ) noexcept nogil:
        self.kernel.core.strip(
            &self.kernel.params, self.kernel.columns, self.staged(w), rows,
            self.packed(w) + packed_row * depth * self.kernel.itemsize, columns,
            first, depth, sums, w.upcoming,
        )
