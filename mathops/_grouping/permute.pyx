"""Moves rows by their numbers, on several threads."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from mathops._grouping.keys cimport TASK_SIZE, Indices, get, indices_of, put, writing_task_size
from mathops._base.runtime cimport Job, ceil_div, prefetch

cnp.import_array()

cdef enum:
    LOOK_AHEAD = 16


cdef class Take(Job):
    cdef const char* source
    cdef char* out
    cdef Indices rows
    cdef Py_ssize_t size, task_size, step, row_stride, piece_count, piece_size, piece_stride

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.task_size
        cdef Py_ssize_t stop = min(start + self.task_size, self.size)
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
    job.source, job.out, job.rows, job.size = source.data, out.data, indices_of(rows), len(rows)
    job.step = rows.strides[0] // rows.descr.itemsize
    job.row_stride, job.piece_count, job.piece_size = source.strides[0], 1, source.descr.itemsize
    if source.ndim == 2 and source.strides[1] == job.piece_size:
        job.piece_size *= source.shape[1]
    elif source.ndim == 2:
        job.piece_count, job.piece_stride = source.shape[1], source.strides[1]
    job.task_size = writing_task_size(job.size, job.piece_count * job.piece_size, threads)
    job.execute(ceil_div(job.size, job.task_size), threads)
    return out


cdef class Invert(Job):
    cdef Indices order, out
    cdef Py_ssize_t size

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, stop = min((task + 1) * TASK_SIZE, self.size)
        for i in range(task * TASK_SIZE, stop):
            put(self.out, get(self.order, i), i)


def invert(cnp.ndarray order, int threads):
    """Return the inverse of a permutation."""
    cdef Invert job = Invert()
    out = np.empty_like(order)
    job.order, job.out, job.size = indices_of(order), indices_of(out), order.shape[0]
    job.execute(ceil_div(job.size, TASK_SIZE), threads)
    return out
