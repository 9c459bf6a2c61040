"""Reads numbers as int64 keys, and does the parallel steps around a sort by them."""

import numpy as np

from mathops._base import segments

cimport numpy as cnp
from libc.stdint cimport (
    INT64_MAX,
    INT64_MIN,
    int8_t,
    int16_t,
    int32_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.string cimport memcpy

from mathops._grouping.keys cimport column_of
from mathops._base.runtime cimport ceil_div, clamp, prefetch

cnp.import_array()


ctypedef fused number_t:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

cdef enum:
    SMALLEST_TASK = 1 << 13
    LARGEST_TASK = 1 << 17  # a huge page of items
    RUN_LENGTH = 1024  # keys read at a time


cdef Item* items_of(array) except? NULL:
    if array is None:
        return NULL
    return <Item*>(<cnp.ndarray?>array).data


cdef inline int64_t key_of(number_t number) noexcept nogil:
    cdef double real
    cdef int64_t bits
    if number_t is float or number_t is double:
        real = number + 0.0  # turns -0.0 into 0.0
        memcpy(&bits, &real, sizeof(bits))
        return bits ^ (INT64_MAX if bits < 0 else 0)
    elif number_t is uint64_t:
        return <int64_t>number ^ INT64_MIN
    else:
        return number


cdef void read_numbers(
    const number_t* data, Py_ssize_t stride, const Item* order, Py_ssize_t start,
    Py_ssize_t count, int64_t* keys,
) noexcept nogil:
    cdef Py_ssize_t i
    if order != NULL:
        for i in range(count):
            prefetch(<char*>data + order[start + i].value * stride)
    for i in range(count):
        keys[i] = key_of((<number_t*>(<char*>data + row_at(order, start + i) * stride))[0])


cdef void read_keys(
    const Column* column, const Item* order, Py_ssize_t start, Py_ssize_t count, int64_t* keys
) noexcept nogil:
    """Read numbers as keys that compare exactly as they do.

    They are aligned bool, integers, float32 or float64, and none is NaN.
    """
    cdef const char* data = column.data
    cdef Py_ssize_t stride = column.stride, itemsize = column.itemsize, i
    if column.kind == b"f":
        if itemsize == 4:
            read_numbers(<const float*>data, stride, order, start, count, keys)
        else:
            read_numbers(<const double*>data, stride, order, start, count, keys)
    elif column.kind == b"i":
        if itemsize == 1:
            read_numbers(<const int8_t*>data, stride, order, start, count, keys)
        elif itemsize == 2:
            read_numbers(<const int16_t*>data, stride, order, start, count, keys)
        elif itemsize == 4:
            read_numbers(<const int32_t*>data, stride, order, start, count, keys)
        else:
            read_numbers(<const int64_t*>data, stride, order, start, count, keys)
    elif itemsize == 1:
        read_numbers(<const uint8_t*>data, stride, order, start, count, keys)
    elif itemsize == 2:
        read_numbers(<const uint16_t*>data, stride, order, start, count, keys)
    elif itemsize == 4:
        read_numbers(<const uint32_t*>data, stride, order, start, count, keys)
    else:
        read_numbers(<const uint64_t*>data, stride, order, start, count, keys)
    if column.kind == b"b":  # any byte but 0 is true
        for i in range(count):
            keys[i] = keys[i] != 0


cdef class RangeJob(Job):
    """A job whose tasks are equal ranges of `size` units."""

    def __init__(self, Py_ssize_t size, int threads):
        self.size, self.threads = size, threads
        self.task_size = clamp(
            ceil_div(size, TASKS_PER_THREAD * threads), SMALLEST_TASK, LARGEST_TASK
        )
        self.task_count = ceil_div(size, self.task_size)

    cdef int run_all(self) except -1:
        return self.execute(self.task_count, self.threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        self.run_range(task, task * self.task_size, min((task + 1) * self.task_size, self.size))

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


cdef class Numbering(RangeJob):
    cdef Column column
    cdef Item* items

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t[RUN_LENGTH] keys
        cdef Py_ssize_t at = start, count, i
        while at < stop:
            count = min(stop - at, RUN_LENGTH)
            read_keys(&self.column, NULL, at, count, keys)
            for i in range(count):
                self.items[at + i] = Item(keys[i], at + i)
            at += count


def number_keys(numbers, int threads):
    """Return an item for each number of a vector: its key and its position."""
    items = np.empty((len(numbers), 2), np.int64)
    cdef Numbering job = Numbering(len(numbers), threads)
    job.column, job.items = column_of(numbers), items_of(items)
    job.run_all()
    return items


cdef class Combination(RangeJob):
    cdef Column major, minor
    cdef int64_t base
    cdef int64_t[::1] keys

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t[RUN_LENGTH] major, minor
        cdef int64_t* keys
        cdef int64_t base = self.base
        cdef Py_ssize_t count, i
        while start < stop:
            count, keys = min(stop - start, RUN_LENGTH), &self.keys[start]
            read_keys(&self.major, NULL, start, count, major)
            read_keys(&self.minor, NULL, start, count, minor)
            for i in range(count):
                keys[i] = major[i] * base + minor[i]
            start += count


def combine(major, int64_t base, minor, int threads):
    """Return ``major * base + minor`` for vectors of signed integers. It must fit in int64."""
    keys = np.empty(len(major), np.int64)
    cdef Combination job = Combination(len(major), threads)
    job.major, job.minor, job.base, job.keys = column_of(major), column_of(minor), base, keys
    job.run_all()
    return keys


cdef class RunSearch(RangeJob):
    """Unit i compares number i + 1 with number i."""

    cdef Column column
    cdef bint falls
    cdef int64_t[::1] rise_counts, first_rise  # by task
    cdef int64_t* rises  # null in the first pass, which only counts

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t[RUN_LENGTH + 1] keys, found
        cdef Py_ssize_t at = start, count, i, total = 0, rise_count
        cdef int falls = False
        while at < stop:
            count, rise_count = min(stop - at, RUN_LENGTH), 0
            read_keys(&self.column, NULL, at, count + 1, keys)
            for i in range(count):
                found[rise_count] = at + i + 1
                rise_count += keys[i + 1] != keys[i]
                falls |= keys[i + 1] < keys[i]
            if falls:
                self.falls = True
                self.stop()
                return
            if self.rises != NULL:
                memcpy(
                    self.rises + self.first_rise[task] + total, found, rise_count * sizeof(int64_t)
                )
            total += rise_count
            at += count
        self.rise_counts[task] = total


def find_runs(numbers, int threads):
    """Return the offsets of the runs of equal numbers, or None if they are not sorted."""
    if len(numbers) == 0:
        return np.zeros(1, np.int64)
    cdef RunSearch job = RunSearch(len(numbers) - 1, threads)
    rise_counts = np.empty(job.task_count, np.int64)
    job.column, job.rise_counts = column_of(numbers), rise_counts
    job.run_all()
    if job.falls:
        return None
    job.first_rise = segments.offsets_of(rise_counts)
    cdef Py_ssize_t run_count = job.first_rise[job.task_count] + 1
    offsets = np.empty(run_count + 1, np.int64)
    cdef int64_t[::1] view = offsets
    view[0], view[run_count] = 0, len(numbers)
    job.rises = &view[1]
    job.run_all()
    return offsets
