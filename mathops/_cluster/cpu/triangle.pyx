"""Looks over a stored distance matrix, and completes a square from its upper triangle."""

import numpy as np

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, fabs, isnan
from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element

from mathops._base.runtime cimport Job, ceil_div, target
from mathops._pairs.prefetching cimport prefetch_range
from mathops._simd.cluster_api cimport cluster_loops, typed

cdef enum:
    BAND_ROWS = 64  # filled together, so that a column is read several cache lines at a time
    TILE_COLUMNS = 16


@cython.final
cdef class Triangle:
    """The distances between `count` rows, in a condensed vector or above a square's diagonal."""

    def __init__(self, matrix, Py_ssize_t count):
        self.count, self.is_condensed = count, matrix.ndim == 1
        self.is_wide = matrix.itemsize == sizeof(double)
        if self.is_wide:
            self.wide = matrix.reshape(-1)
        else:
            self.narrow = matrix.reshape(-1)


@cython.final
cdef class TriangleJob(Job):
    """A task is a band of rows."""

    cdef Triangle stored
    cdef float[:, ::1] narrow_square
    cdef double[:, ::1] wide_square
    cdef bint has_square, is_in_place
    cdef double[::1] smallest, largest

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * BAND_ROWS, stop = min(start + BAND_ROWS, self.stored.count)
        if self.stored.is_wide:
            read_band(self, self.stored.wide, self.wide_square, start, stop)
        else:
            read_band(self, self.stored.narrow, self.narrow_square, start, stop)


cdef void read_band(
    TriangleJob job, const floating[::1] values, floating[:, ::1] square, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t i, length
    cdef const floating* row
    loops = typed(cluster_loops(target()), sizeof(floating))
    for i in range(start, min(stop, job.stored.count - 1)):
        row, length = &values[job.stored.place_of(i, i + 1)], job.stored.count - 1 - i
        job.largest[i] = loops.largest_size(row, length)
        job.smallest[i] = loops.smallest(row, length)
        if job.has_square and not job.is_in_place:
            memcpy(&square[i, i + 1], row, length * sizeof(floating))
    if job.has_square:
        mirror_band(job.stored, values, square, start, stop)


cdef void mirror_band(
    Triangle stored, const floating[::1] values, floating[:, ::1] square, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t origins[TILE_COLUMNS]  # where each column's row would have its entry 0
    cdef Py_ssize_t tile, first, i, j, k, upcoming
    for tile in range(start // TILE_COLUMNS):
        first = tile * TILE_COLUMNS
        for k in range(TILE_COLUMNS):
            origins[k] = stored.place_of(first + k, start) - start
            upcoming = stored.place_of(min(first + k + TILE_COLUMNS, start - 1), start)
            prefetch_range(&values[upcoming], BAND_ROWS * sizeof(floating))
        for i in range(start, stop):
            for k in range(TILE_COLUMNS):
                square[i, first + k] = values[origins[k] + i]
    for i in range(start, stop):
        for j in range(start, i):
            square[i, j] = values[stored.place_of(j, i)]
        square[i, i] = INFINITY


def read_triangle(values, Py_ssize_t count, square, int threads):
    """Return the least of each row's distances to later rows, and their largest size or NaN.

    `values` is a condensed vector, or a square with the part above its diagonal set.
    `square`, unless None, is completed from it, with an infinite diagonal. It may be `values`.
    """
    cdef TriangleJob job = TriangleJob()
    job.stored, job.has_square = Triangle(values, count), square is not None
    job.is_in_place = values is square
    if job.stored.is_wide:
        job.wide_square = square
    else:
        job.narrow_square = square
    job.smallest = smallest = np.zeros(count)
    job.largest = largest = np.zeros(count)
    job.execute(ceil_div(count, BAND_ROWS), threads)
    return smallest, largest


@cython.final
cdef class SymmetryJob(Job):
    """A task is a band of rows."""

    cdef Triangle square
    cdef double[::1] largest

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.square.is_wide:
            compare_band(self.square.wide, self.largest, task * BAND_ROWS)
        else:
            compare_band(self.square.narrow, self.largest, task * BAND_ROWS)


cdef void compare_band(
    const floating[::1] square, double[::1] largest, Py_ssize_t start
) noexcept nogil:
    cdef Py_ssize_t tile, first, i, j, count = largest.shape[0]
    cdef Py_ssize_t stop = min(start + BAND_ROWS, count)
    cdef double diff, most
    for tile in range(ceil_div(stop, TILE_COLUMNS)):
        first = tile * TILE_COLUMNS
        for i in range(start, stop):
            most = largest[i]
            for j in range(first, min(first + TILE_COLUMNS, i)):
                diff = fabs(<double>square[i * count + j] - square[j * count + i])
                most = INFINITY if isnan(diff) else max(most, diff)
            largest[i] = most


def asymmetries(square, int threads):
    """Return how far each row is from its column before the diagonal. A NaN is infinitely far."""
    cdef SymmetryJob job = SymmetryJob()
    job.square, job.largest = Triangle(square, len(square)), np.zeros(len(square))
    job.execute(ceil_div(len(square), BAND_ROWS), threads)
    return job.largest.base


@cython.final
cdef class RankJob(Job):
    """A task is a few rows, whose entries in a column share a cache line."""

    cdef Triangle stored
    cdef Py_ssize_t rank
    cdef double[:, ::1] entries  # by thread
    cdef double[::1] found

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, at, count = self.stored.count
        cdef double* entries = &self.entries[thread, 0]
        cdef double entry
        for i in range(task * TILE_COLUMNS, min((task + 1) * TILE_COLUMNS, count)):
            for j in range(count - 1):
                at = self.stored.place_of(min(i, j), i if j < i else j + 1)
                entry = self.stored.wide[at] if self.stored.is_wide else self.stored.narrow[at]
                entries[j] = INFINITY if isnan(entry) else entry
            nth_element(entries, entries + self.rank - 1, entries + count - 1)
            self.found[i] = entries[self.rank - 1]


def entries_at_rank(values, Py_ssize_t count, Py_ssize_t rank, int threads):
    """Return each row's distance to its `rank`-th nearest other row."""
    cdef RankJob job = RankJob()
    job.stored, job.rank = Triangle(values, count), rank
    job.entries, job.found = np.empty((threads, count)), np.empty(count)
    job.execute(ceil_div(count, TILE_COLUMNS), threads)
    return job.found.base
