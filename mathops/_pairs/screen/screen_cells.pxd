from libc.stdint cimport int32_t, int64_t

from mathops._base.runtime cimport Job
from mathops._simd.screen_api cimport ScreenFunctions


cdef enum:
    CENTRE_PADDING = 16  # what `to_centres` and `encode` need
    POINTS_AT_ONCE = 8  # that `to_centres` keeps in registers


cdef class Cells(Job):
    cdef const ScreenFunctions* loops
    cdef readonly Py_ssize_t count, depth, word_count
    cdef readonly object centres, odd_rows
    cdef Py_ssize_t padded_count
    cdef float rounding  # the relative error of a squared distance to a centre, and some more
    cdef float[:, ::1] centre_rows, centre_columns
    # [i, j]: the most that |v - c_j|^2 - |v - c_i|^2 is in cell j, and 1 / (2 |c_i - c_j|).
    cdef float[:, ::1] extents, slopes
    cdef float[::1] largest_errors  # by cell, of its points
    cdef int64_t[::1] first_panels  # by cell, and one more
    cdef int32_t[:, :, ::1] panels
    cdef int64_t[::1] rows  # by position

    # Only while it is built.
    cdef const float[:, ::1] coordinates
    cdef const float[::1] errors
    cdef const int64_t[::1] order, offsets
    cdef float[:, :, ::1] scratch_squares
    cdef int32_t[:, ::1] scratch_words

    cdef void measure(self, Py_ssize_t cell, int thread) noexcept nogil
    cdef void encode(self, Py_ssize_t cell, int thread) noexcept nogil


cdef inline Py_ssize_t place_of_least(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at, place = 0
    cdef float least = values[0]
    for at in range(count):
        if values[at] < least:
            place, least = at, values[at]
    return place
