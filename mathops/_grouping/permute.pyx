"""Moves rows by their numbers, and computes such numbers, on several threads."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from mathops._base.runtime cimport HUGE_PAGE, RangeJob, ceil_div, prefetch
from mathops._grouping.keys cimport SMALLEST_TASK, TASK_SIZE, Indices, get, indices_of, put

cnp.import_array()

cdef enum:
    LOOK_AHEAD = 16  # rows: about as many cache misses as a core keeps in flight


cdef class Take(RangeJob):
    cdef const char* source
    cdef char* out
    cdef Indices rows
    cdef Py_ssize_t step, row_stride, piece_count, piece_size, piece_stride

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        # A constant size turns memcpy into one move.
        if self.piece_size == 8:
            copy_rows(self, start, stop, 8)
        elif self.piece_size == 4:
            copy_rows(self, start, stop, 4)
        else:
            copy_rows(self, start, stop, self.piece_size)


cdef inline void copy_rows(
    Take job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t piece_size
) noexcept nogil:
    cdef Py_ssize_t i, piece, piece_count = job.piece_count, row_stride = job.row_stride
    cdef char* out = job.out + start * piece_count * piece_size
    cdef const char* source = job.source
    cdef const char* row
    cdef Indices rows = job.rows
    cdef Py_ssize_t step = job.step
    for i in range(start, stop):
        prefetch(source + get(rows, min(i + LOOK_AHEAD, stop - 1) * step) * row_stride)
        row = source + get(rows, i * step) * row_stride
        for piece in range(piece_count):
            memcpy(out, row + piece * job.piece_stride, piece_size)
            out += piece_size


def take_rows(cnp.ndarray source, cnp.ndarray rows, int threads):
    """Return ``source[rows]``, for a vector or matrix without objects and valid row numbers."""
    cdef Take job = Take()
    cdef cnp.ndarray out = np.empty((rows.shape[0],) + (<object>source).shape[1:], source.dtype)
    job.source, job.out, job.rows = source.data, out.data, indices_of(rows)
    job.step = rows.strides[0] // rows.descr.itemsize
    job.row_stride, job.piece_count, job.piece_size = source.strides[0], 1, source.descr.itemsize
    if source.ndim == 2 and source.strides[1] == job.piece_size:
        job.piece_size *= source.shape[1]
    elif source.ndim == 2:
        job.piece_count, job.piece_stride = source.shape[1], source.strides[1]
    job.cut(len(rows), threads, 1, ceil_div(HUGE_PAGE, max(job.piece_count * job.piece_size, 1)))
    job.run_all()
    return out


cdef class Invert(RangeJob):
    cdef Indices order, out

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            put(self.out, get(self.order, i), i)


def invert(cnp.ndarray order, int threads):
    """Return the inverse of a permutation."""
    cdef Invert job = Invert()
    out = np.empty_like(order)
    job.order, job.out = indices_of(order), indices_of(out)
    job.cut(len(order), threads, SMALLEST_TASK, TASK_SIZE)
    job.run_all()
    return out


cdef class Combine(RangeJob):
    cdef Indices major, minor
    cdef int64_t base
    cdef int64_t[::1] keys

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Indices major = self.major, minor = self.minor
        cdef int64_t[::1] keys = self.keys
        cdef int64_t base = self.base
        cdef Py_ssize_t i
        for i in range(start, stop):
            keys[i] = get(major, i) * base + get(minor, i)


def combine(major, int64_t base, minor, int threads):
    """Return ``major * base + minor``, which fits in int64, for contiguous int32 or int64."""
    cdef Combine job = Combine()
    keys = np.empty(len(major), np.int64)
    job.major, job.minor, job.base, job.keys = indices_of(major), indices_of(minor), base, keys
    job.cut(len(keys), threads, SMALLEST_TASK, HUGE_PAGE // sizeof(int64_t))
    job.run_all()
    return keys
