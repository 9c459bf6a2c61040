from libc.stdint cimport int32_t, int64_t

from mathops._base.runtime cimport Job, ceil_div
from mathops._simd.screen_api cimport Panels, ScreenFunctions


cdef enum:
    CENTRE_PADDING = 16  # what `to_centres` needs
    POINTS_AT_ONCE = 8  # that `to_centres` keeps in registers
    MOST_BLOCK_ROWS = 1152  # a multiple of every target's panel
    CELL_BITS = 20  # a cell's number shares a sort key with its distance


cdef struct Block:  # some of a cell's rows, which stay in cache while a band of queries passes
    int64_t cell, start, size  # it starts at a panel, and has the next `size` positions
    float radius, error  # the most that a row is from the centre, and from its code


cdef class Cells(Job):
    cdef const ScreenFunctions* loops
    cdef readonly Py_ssize_t count, depth, word_count, query_words, block_count
    cdef readonly object centres, odd_rows
    cdef Py_ssize_t padded_count
    cdef float rounding  # the relative error of a squared distance to a centre, and some more
    cdef float[:, ::1] centre_rows, centre_columns
    # [i, j]: the most that |v - c_j|^2 - |v - c_i|^2 is in cell j, and 1 / (2 |c_i - c_j|).
    cdef float[:, ::1] extents, slopes
    cdef float[::1] largest_errors  # by cell, of its points
    cdef int64_t[::1] first_blocks  # by cell, and one more
    cdef int64_t[:, ::1] block_fields
    cdef int32_t[:, :, ::1] panels
    # By position. One that fills up a panel has a squared norm of NaN.
    cdef int32_t[::1] rows
    cdef float[::1] scales, squared_norms, errors
    cdef readonly bint has_words
    cdef int32_t[:, ::1] words  # the codes as queries need them

    # Only while it is built.
    cdef const float[:, ::1] coordinates
    cdef const float[::1] point_errors
    cdef const int64_t[::1] order, offsets
    cdef float[:, :, ::1] scratch_squares
    cdef int32_t[:, ::1] scratch_words

    cdef Py_ssize_t cut_into_blocks(self) except -1
    cdef void measure(self, Py_ssize_t cell, int thread) noexcept nogil
    cdef void encode(self, Block* block, int thread) noexcept nogil

    cdef inline Block* block(self, Py_ssize_t number) noexcept nogil:
        return <Block*>&self.block_fields[number, 0]

    cdef inline Panels panels_of(self, const Block* block) noexcept nogil:
        cdef Py_ssize_t start = block.start, width = self.loops.panel_width
        return Panels(
            &self.panels[start // width, 0, 0], ceil_div(block.size, width), self.word_count,
            &self.scales[start], &self.squared_norms[start], &self.errors[start], NULL, NULL,
        )
