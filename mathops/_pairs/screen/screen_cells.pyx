"""Points in cells: their codes, and how far each cell reaches towards each other centre.

f(x) = |x - c_j|^2 - |x - c_i|^2 is linear in x, with a gradient of length 2 |c_i - c_j|. So a
query u is at least (f(u) - max f(v)) / (2 |c_i - c_j|) from every point v of cell j. That holds
for any i, and is best for the centre nearest to u. The maximum is the cell's *extent*. It is
measured, so the bound does not rest on each point being in its nearest cell.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, sqrt

from mathops._base.runtime cimport CACHE_LINE, RangeJob, ceil_div, clamp, round_up, target
from mathops._simd.screen_api cimport Code, screen_loops

from mathops._base.memory import aligned_empty

cdef enum:
    MOST_HOMES_PER_TASK = 128  # under 0.2 s, with the most cells and columns
    BLOCK_BYTES = 1 << 18  # half of a small second-level cache


def product_instructions(Py_ssize_t depth):
    """Count the instructions for a vector of dot products."""
    cdef const ScreenFunctions* loops = screen_loops(target())
    return ceil_div(depth, loops.columns_per_word) * loops.instructions_per_word


cdef class Cells(Job):
    """Cell j has the points ``order[offsets[j] : offsets[j + 1]]``. The outliers come next.

    If it `has_words`, its points can be the queries of a join.
    """

    def __init__(self, points, centres, order, offsets, bint has_words, int threads):
        self.loops = screen_loops(target())
        self.count, self.depth = centres.shape
        self.word_count = ceil_div(self.depth, self.loops.columns_per_word)
        self.query_words = self.loops.query_words(self.depth)
        self.padded_count = round_up(self.count, CENTRE_PADDING)
        self.rounding = (self.depth + 8) * 2.0**-23
        self.centres = self.centre_rows = centres
        self.centre_columns = _padded_columns(centres)
        self.odd_rows = order[offsets[self.count]:offsets[self.count + 1]].astype(np.int32)
        self.coordinates, self.point_errors = points.coordinates, points.errors
        self.order, self.offsets = order, offsets

        cdef Py_ssize_t width = self.loops.panel_width, positions = self.cut_into_blocks()
        self.panels = aligned_empty((positions // width, 1 + self.word_count, width), np.int32)
        self.rows = np.empty(positions, np.int32)
        self.scales, self.squared_norms, self.errors = aligned_empty((3, positions), np.float32)
        self.has_words = has_words
        self.words = np.empty((positions * has_words, self.query_words), np.int32)
        self.extents, self.slopes = np.zeros((2, self.count, self.count), np.float32)
        self.largest_errors = np.zeros(self.count, np.float32)

        shape = threads, POINTS_AT_ONCE + 1, self.padded_count
        self.scratch_squares = np.empty(shape, np.float32)
        self.scratch_words = np.empty((threads, round_up(self.query_words, CACHE_LINE)), np.int32)
        self.execute(self.count + self.block_count, threads)
        self.coordinates = self.point_errors = self.order = self.offsets = None
        self.scratch_squares = self.scratch_words = None

    cdef Py_ssize_t cut_into_blocks(self) except -1:
        """Cut each cell evenly, and return the number of positions."""
        cdef Py_ssize_t width = self.loops.panel_width
        cdef Py_ssize_t panel_bytes = width * (1 + self.word_count) * sizeof(int32_t)
        cdef Py_ssize_t most_panels = clamp(BLOCK_BYTES // panel_bytes, 1, MOST_BLOCK_ROWS // width)
        cdef Py_ssize_t cell, number, left, size, start = 0
        counts = -(-np.diff(self.offsets[:self.count + 1]) // (most_panels * width))
        self.first_blocks = np.concatenate([[0], np.cumsum(counts)])
        self.block_count = self.first_blocks[self.count]
        self.block_fields = np.empty((self.block_count, sizeof(Block) // sizeof(int64_t)), np.int64)
        for cell in range(self.count):
            left = self.offsets[cell + 1] - self.offsets[cell]
            for number in range(self.first_blocks[cell], self.first_blocks[cell + 1]):
                size = round_up(ceil_div(left, self.first_blocks[cell + 1] - number), width)
                self.block(number)[0] = Block(cell, start, min(size, left), 0, 0)
                start, left = start + size, left - size
        return start

    def most_block_words(self):
        """Count the words of the largest block's panels."""
        rows = np.asarray(self.block_fields)[:, 2].max(initial=1)
        return round_up(rows, self.loops.panel_width) * (1 + self.word_count)

    def drop_words(self):
        self.has_words, self.words = False, np.empty((0, self.query_words), np.int32)

    @property
    def nbytes(self):
        tables = 2 * self.extents.nbytes + 2 * self.centre_columns.nbytes + self.odd_rows.nbytes
        return self.panels.nbytes + 4 * self.rows.nbytes + self.words.nbytes + tables

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if task >= self.count:
            self.encode(self.block(task - self.count), thread)
        elif self.count > 1:
            self.measure(task, thread)

    cdef void measure(self, Py_ssize_t cell, int thread) noexcept nogil:
        """Find the cell's extents, rounded up, and its slopes, rounded down."""
        cdef const float* points[POINTS_AT_ONCE]
        cdef float* squares = &self.scratch_squares[thread, 0, 0]
        cdef float* extents = &self.scratch_squares[thread, POINTS_AT_ONCE, 0]
        cdef float own, error = 0, lower = 1 - self.rounding
        cdef Py_ssize_t i, r, size, start = self.offsets[cell]
        for i in range(self.count):
            extents[i] = -INFINITY
        while start < self.offsets[cell + 1] and not self.should_stop(thread):
            size = min(self.offsets[cell + 1] - start, <Py_ssize_t>POINTS_AT_ONCE)
            for r in range(size):
                points[r] = &self.coordinates[self.order[start + r], 0]
                error = max(error, self.point_errors[self.order[start + r]])
            self.loops.to_centres(
                points, size, self.depth, &self.centre_columns[0, 0], self.padded_count, squares
            )
            for r in range(size):
                own = squares[r * self.padded_count + cell] * (1 + self.rounding)
                for i in range(self.count):
                    extents[i] = max(extents[i], own - lower * squares[r * self.padded_count + i])
            start += size
        self.largest_errors[cell] = error

        points[0] = &self.centre_rows[cell, 0]
        self.loops.to_centres(
            points, 1, self.depth, &self.centre_columns[0, 0], self.padded_count, squares
        )
        for i in range(self.count):
            self.extents[i, cell] = extents[i]
            # Between centres closer than this, underflow could make up a gap.
            self.slopes[i, cell] = lower / (2 * sqrt(squares[i])) if squares[i] > 2.0**-80 else 0

    cdef void encode(self, Block* block, int thread) noexcept nogil:
        cdef Py_ssize_t position, width = self.loops.panel_width, row = 0
        cdef Py_ssize_t shift = (
            self.offsets[block.cell] - self.block(self.first_blocks[block.cell]).start
        )
        cdef int32_t* words = &self.scratch_words[thread, 0]
        cdef Code code = Code(0, 0, 0)
        for position in range(block.start, block.start + round_up(block.size, width)):
            if position < block.start + block.size:
                row = self.order[position + shift]
                if self.has_words:
                    words = &self.words[position, 0]
                code = self.loops.encode(
                    &self.coordinates[row, 0], &self.centre_rows[block.cell, 0], self.depth, words
                )
                code.error += self.point_errors[row]
                block.radius = max(block.radius, sqrt(code.squared_norm) + code.error)
                block.error = max(block.error, code.error)
            else:
                code.squared_norm = NAN
            self.rows[position], self.scales[position] = row, code.scale
            self.squared_norms[position], self.errors[position] = code.squared_norm, code.error
            self.loops.place(
                words, self.word_count, &self.panels[position // width, 0, 0], position % width
            )


cdef class Homes(RangeJob):
    cdef const float[:, ::1] coordinates, centre_columns
    cdef Py_ssize_t count
    cdef float[:, :, ::1] squares  # by thread
    cdef Py_ssize_t[::1] homes

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const float* points[POINTS_AT_ONCE]
        cdef const ScreenFunctions* loops = screen_loops(target())
        cdef Py_ssize_t r, size, start = task * self.task_size
        cdef Py_ssize_t stop = min(start + self.task_size, self.size)
        while start < stop:
            size = min(stop - start, <Py_ssize_t>POINTS_AT_ONCE)
            for r in range(size):
                points[r] = &self.coordinates[start + r, 0]
            loops.to_centres(
                points, size, self.coordinates.shape[1], &self.centre_columns[0, 0],
                self.centre_columns.shape[1], &self.squares[thread, 0, 0],
            )
            for r in range(size):
                self.homes[start + r] = loops.place_of_least(
                    &self.squares[thread, r, 0], self.count
                )
            start += size


def find_homes(coordinates, centres, int threads):
    """Return the number of each point's nearest centre."""
    cdef Homes job = Homes()
    job.coordinates, job.count = coordinates, len(centres)
    job.centre_columns = _padded_columns(centres)
    job.squares = np.empty((threads, POINTS_AT_ONCE, job.centre_columns.shape[1]), np.float32)
    job.homes = homes = np.empty(len(coordinates), np.intp)
    job.cut(len(coordinates), threads, POINTS_AT_ONCE, MOST_HOMES_PER_TASK)
    job.run_all()
    return homes


cdef class Means(Job):
    cdef const float[:, ::1] coordinates
    cdef const int64_t[::1] order, offsets
    cdef float[:, ::1] means

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t at, k, depth = self.means.shape[1]
        cdef float* mean = &self.means[task, 0]
        cdef float size = self.offsets[task + 1] - self.offsets[task]
        cdef const float* point
        for at in range(self.offsets[task], self.offsets[task + 1]):
            point = &self.coordinates[self.order[at], 0]
            for k in range(depth):
                mean[k] += point[k]
        for k in range(depth):
            mean[k] /= size


def find_means(coordinates, order, offsets, int threads):
    """Return the mean of each group ``order[offsets[j] : offsets[j + 1]]``. None may be empty."""
    cdef Means job = Means()
    job.coordinates, job.order, job.offsets = coordinates, order, offsets
    job.means = means = np.zeros((len(offsets) - 1, coordinates.shape[1]), np.float32)
    job.execute(len(means), threads)
    return means


def _padded_columns(centres):
    columns = np.zeros((centres.shape[1], round_up(len(centres), CENTRE_PADDING)), np.float32)
    columns[:, : len(centres)] = centres.T
    return columns
