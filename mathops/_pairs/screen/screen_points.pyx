"""Coordinates as float32 points, each with a bound on how far rounding has moved it."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, sqrt

from mathops._base.runtime cimport CACHE_LINE, HUGE_PAGE, RangeJob, ceil_div, round_up, target
from mathops._simd.convert_api cimport LANE_DOUBLE, Tile, convert_loops, tile_of

cnp.import_array()

cdef enum:
    FEWEST_TASK_VALUES = 65536  # about 0.1 ms


cdef inline double squared_norm(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]  # one would wait for each addition
    cdef Py_ssize_t k, lane
    for k in range(count // 4):
        for lane in range(4):
            sums[lane] += values[4 * k + lane] * values[4 * k + lane]
    for k in range(count // 4 * 4, count):
        sums[0] += values[k] * values[k]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


@cython.final
cdef class Rounding(RangeJob):
    cdef Tile rows
    cdef const double[::1] centre, factors
    cdef double[:, ::1] scratch  # by thread
    cdef float[:, ::1] coordinates
    cdef float[::1] errors, norms

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, k, depth = self.rows.columns
        cdef double* values = &self.scratch[thread, 0]
        cdef double length
        cdef Tile row = self.rows
        row.rows = 1
        for i in range(task * self.task_size, min((task + 1) * self.task_size, self.size)):
            row.data = self.rows.data + i * row.row_stride
            convert_loops(target()).convert(&row, LANE_DOUBLE, values)
            for k in range(depth):
                values[k] = (values[k] - self.centre[k]) * self.factors[k]
            length = sqrt(squared_norm(values, depth))
            self.norms[i] = <float>min(length, horizon())
            if length < horizon():
                self.errors[i] = <float>(2.0**-23 * length + 2.0**-54)
                for k in range(depth):
                    self.coordinates[i, k] = <float>values[k]
            else:
                self.errors[i] = INFINITY if length == length else NAN
                self.coordinates[i, :] = 0


def round_points(cnp.ndarray rows, centre, factors, coordinates, errors, norms, int threads):
    """Write ``(rows - centre) * factors``.

    A row that lands beyond the horizon gets zeros and an infinite error; one with a NaN, a NaN.
    """
    cdef Rounding job = Rounding()
    cdef Py_ssize_t width = rows.shape[1], page_rows = ceil_div(HUGE_PAGE, width * sizeof(float))
    job.rows, job.centre, job.factors = tile_of(rows), centre, factors
    job.coordinates, job.errors, job.norms = coordinates, errors, norms
    job.scratch = np.empty((threads, round_up(width, CACHE_LINE)))
    job.cut(rows.shape[0], threads, ceil_div(FEWEST_TASK_VALUES, width), page_rows)
    job.run_all()
