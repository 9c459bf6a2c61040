"""Dense rows of another type or layout than the kernel's, converted a block at a time.

With few pairs for each row, a converted copy of all rows would cost more than the distances.
"""

cimport numpy as cnp

from mathops._simd.distance.api cimport Strided, SumsView
from mathops._distance.cpu.engine cimport Block, Kernel, Source, Workspace
from mathops._simd.convert_api cimport Lane, Tile, lane_of, tile_of, convert_loops
from mathops._base.runtime cimport Job, clamp, target

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 16 * 1024  # of each side, so that both stay in the level 1 cache
    FEWEST_BLOCK_ROWS = 16  # which read whole cache lines of a column-major array
    MOST_BLOCK_ROWS = 256  # enough to repay the calls for one block

cdef double PAIR_NANOSECONDS = 3  # to start the row loop, and finish the distance
cdef double NANOSECONDS_PER_COLUMN = 0.5  # to convert it


cdef class ConvertingSource(Source):
    """Gives the bits of a `RowSource`, for a kernel that needs no statistics and no matrix."""

    cdef tuple arrays
    cdef Tile a, b
    cdef Lane lane
    cdef Py_ssize_t depth, side_bytes

    def __init__(
        self, Kernel kernel, cnp.ndarray a, cnp.ndarray b, Py_ssize_t count_a, Py_ssize_t count_b
    ):
        self.kernel, self.arrays, self.lane = kernel, (a, b), lane_of(kernel.dtype)
        self.a, self.b, self.depth = tile_of(a), tile_of(b), a.shape[1]
        self.count_a, self.count_b = count_a, count_b
        self.set_stats(None, None)
        self.is_reproducible = True
        cdef Py_ssize_t row_bytes = max(self.depth, 1) * kernel.itemsize
        cdef Py_ssize_t rows = clamp(BLOCK_BYTES // row_bytes, FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS)
        self.column_step = 1
        self.block_rows = clamp(count_a, 1, FEWEST_BLOCK_ROWS)
        self.block_columns = clamp(max(count_a, count_b), 1, rows)
        self.group_columns = 16 * self.block_columns
        self.side_bytes = self.block_columns * row_bytes
        self.scratch_bytes = 2 * self.side_bytes
        self.pair_cost = PAIR_NANOSECONDS + self.depth * (
            kernel.column_cost + NANOSECONDS_PER_COLUMN
        )

    cdef Strided convert(
        self, Tile rows, Py_ssize_t start, Py_ssize_t step, Py_ssize_t count, char* out
    ) noexcept nogil:
        """Convert `count` rows if `step` is 1, and one that is repeated if it is 0."""
        rows.data += start * rows.row_stride
        rows.rows = count if step else 1
        convert_loops(target()).convert(&rows, self.lane, out)
        return Strided(out, step * self.depth)

    cdef void accumulate(self, Job job, Workspace* w, const Block* block) noexcept nogil:
        cdef Py_ssize_t i, count = block.b_stop - block.b_start
        cdef Strided a, b = self.convert(self.b, block.b_start, 1, count, w.scratch)
        cdef SumsView sums = w.sums
        for i in range(block.a_start, block.a_stop):
            a = self.convert(self.a, i, 0, 1, w.scratch + self.side_bytes)
            self.sum_pairs(a, b, count, sums)
            sums.data = <char*>sums.data + sums.stride * self.kernel.itemsize

    cdef void accumulate_paired(
        self, Workspace* w, Py_ssize_t i, Py_ssize_t step_a,
        Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count,
    ) noexcept nogil:
        cdef Strided a = self.convert(self.a, i, step_a, count, w.scratch)
        cdef Strided b = self.convert(self.b, j, step_b, count, w.scratch + self.side_bytes)
        self.sum_pairs(a, b, count, w.sums)

    cdef void sum_pairs(self, Strided a, Strided b, Py_ssize_t count, SumsView sums) noexcept nogil:
        self.kernel.core.paired(
            &self.kernel.params, self.kernel.columns, a, b, NULL, count, self.depth, sums
        )

    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        cdef Strided a = self.convert(self.a, i, 0, 1, w.scratch)
        cdef Strided b = self.convert(self.b, j, 0, 1, w.scratch + self.side_bytes)
        self.kernel.exact(
            &self.kernel.params, self.kernel.columns, a.data, b.data, NULL, NULL, self.depth,
            NULL, out,
        )
