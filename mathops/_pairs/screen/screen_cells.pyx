"""The candidates in cells: their codes, and how far each cell reaches towards each other centre.

f(x) = |x - c_j|^2 - |x - c_i|^2 is linear in x, with a gradient of length 2 |c_i - c_j|. So a
query u is at least (f(u) - max f(v)) / (2 |c_i - c_j|) from every point v of cell j. That holds
for any i, and is best for the centre nearest to u. The maximum is the cell's *extent*. It is
measured, so the bound does not rest on each point being in its nearest cell.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, sqrt

from mathops._base.runtime cimport RangeJob, ceil_div, round_up, target
from mathops._simd.screen_api cimport PANEL_WORDS, Code, screen_loops

from mathops._base.memory import aligned_empty

cdef enum:
    MOST_HOMES_PER_TASK = 128  # under 0.2 s, with the most cells and columns


def product_instructions(Py_ssize_t depth):
    """Count the instructions for a vector of dot products."""
    cdef const ScreenFunctions* loops = screen_loops(target())
    return ceil_div(depth, loops.columns_per_word) * loops.instructions_per_word


cdef class Cells(Job):
    """Cell j has the points ``order[offsets[j] : offsets[j + 1]]``. The next run is odd."""

    def __init__(self, coordinates, errors, centres, order, offsets, int threads):
        self.loops = screen_loops(target())
        self.count, self.depth = centres.shape
        self.word_count = ceil_div(self.depth, self.loops.columns_per_word)
        self.padded_count = round_up(self.count, CENTRE_PADDING)
        self.rounding = (self.depth + 8) * 2.0**-23
        self.centres = self.centre_rows = centres
        self.centre_columns = _padded_columns(centres)
        self.odd_rows = order[offsets[self.count]:offsets[self.count + 1]].astype(np.int32)

        width = self.loops.panel_width
        first_panels = np.concatenate([[0], np.cumsum((np.diff(offsets) + width - 1) // width)])
        panel_count = int(first_panels[self.count])
        self.first_panels = first_panels
        self.panels = aligned_empty((panel_count, PANEL_WORDS + self.word_count, width), np.int32)
        self.rows = np.empty(panel_count * width, np.int64)
        self.extents, self.slopes = np.empty((2, self.count, self.count), np.float32)
        self.largest_errors = np.zeros(self.count, np.float32)

        self.coordinates, self.errors = coordinates, errors
        self.order, self.offsets = order, offsets
        shape = threads, POINTS_AT_ONCE + 1, self.padded_count
        self.scratch_squares = np.empty(shape, np.float32)
        self.scratch_words = np.empty((threads, 2 * (self.word_count + CENTRE_PADDING)), np.int32)
        self.execute(self.count, threads)
        self.coordinates = self.errors = self.order = self.offsets = None
        self.scratch_squares = self.scratch_words = None

    @property
    def nbytes(self):
        tables = 2 * self.extents.nbytes + 2 * self.centre_columns.nbytes
        return self.panels.nbytes + self.rows.nbytes + self.odd_rows.nbytes + tables

    cdef void run(self, Py_ssize_t cell, int thread) noexcept nogil:
        self.measure(cell, thread)
        self.encode(cell, thread)

    cdef void measure(self, Py_ssize_t cell, int thread) noexcept nogil:
        """Find the cell's extents, rounded up, and its slopes, rounded down."""
        cdef const float* points[POINTS_AT_ONCE]
        cdef float* squares = &self.scratch_squares[thread, 0, 0]
        cdef float* extents = &self.scratch_squares[thread, POINTS_AT_ONCE, 0]
        cdef float own, lower = 1 - self.rounding
        cdef Py_ssize_t i, r, size, start = self.offsets[cell]
        for i in range(self.count):
            extents[i] = -INFINITY
        while start < self.offsets[cell + 1] and not self.should_stop(thread):
            size = min(self.offsets[cell + 1] - start, <Py_ssize_t>POINTS_AT_ONCE)
            for r in range(size):
                points[r] = &self.coordinates[self.order[start + r], 0]
            self.loops.to_centres(
                points, size, self.depth, &self.centre_columns[0, 0], self.padded_count, squares
            )
            for r in range(size):
                own = squares[r * self.padded_count + cell] * (1 + self.rounding)
                for i in range(self.count):
                    extents[i] = max(extents[i], own - lower * squares[r * self.padded_count + i])
            start += size

        points[0] = &self.centre_rows[cell, 0]
        self.loops.to_centres(
            points, 1, self.depth, &self.centre_columns[0, 0], self.padded_count, squares
        )
        for i in range(self.count):
            self.extents[i, cell] = extents[i]
            # Between centres closer than this, underflow could make up a gap.
            self.slopes[i, cell] = lower / (2 * sqrt(squares[i])) if squares[i] > 2.0**-80 else 0

    cdef void encode(self, Py_ssize_t cell, int thread) noexcept nogil:
        cdef Py_ssize_t width = self.loops.panel_width, first = self.first_panels[cell] * width
        cdef Py_ssize_t size = self.offsets[cell + 1] - self.offsets[cell]
        cdef Py_ssize_t at, row = 0
        cdef int32_t* words = &self.scratch_words[thread, 0]
        cdef Code code
        for at in range(round_up(size, width)):
            if at < size:
                row = self.rows[first + at] = self.order[self.offsets[cell] + at]
                code = self.loops.encode(
                    &self.coordinates[row, 0], &self.centre_rows[cell, 0], self.depth, words
                )
                code.error += self.errors[row]
                self.largest_errors[cell] = max(self.largest_errors[cell], self.errors[row])
            else:
                self.rows[first + at], code.squared_norm = row, NAN
            self.loops.place(
                code, words, self.word_count, &self.panels[(first + at) // width, 0, 0], at % width
            )


cdef class Homes(RangeJob):
    cdef const float[:, ::1] coordinates, centre_columns
    cdef Py_ssize_t count
    cdef float[:, :, ::1] squares  # by thread
    cdef Py_ssize_t[::1] homes

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const float* points[POINTS_AT_ONCE]
        cdef Py_ssize_t r, size, start = task * self.task_size
        cdef Py_ssize_t stop = min(start + self.task_size, self.size)
        while start < stop:
            size = min(stop - start, <Py_ssize_t>POINTS_AT_ONCE)
            for r in range(size):
                points[r] = &self.coordinates[start + r, 0]
            screen_loops(target()).to_centres(
                points, size, self.coordinates.shape[1], &self.centre_columns[0, 0],
                self.centre_columns.shape[1], &self.squares[thread, 0, 0],
            )
            for r in range(size):
                self.homes[start + r] = place_of_least(&self.squares[thread, r, 0], self.count)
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


def _padded_columns(centres):
    columns = np.zeros((centres.shape[1], round_up(len(centres), CENTRE_PADDING)), np.float32)
    columns[:, : len(centres)] = centres.T
    return columns
