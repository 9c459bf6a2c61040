from libc.stdint cimport int64_t

from mathops._simd.keys_api cimport Column
from mathops._base.runtime cimport Job


cdef enum:
    TASKS_PER_THREAD = 4


cdef struct Item:  # a row of an (n, 2) array of int64
    int64_t key, value


cdef class RangeJob(Job):
    cdef Py_ssize_t size, task_size, task_count
    cdef int threads

    cdef int run_all(self) except -1
    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef Item* items_of(array) except? NULL
cdef void read_keys(
    const Column* column, const Item* order, Py_ssize_t start, Py_ssize_t count, int64_t* keys
) noexcept nogil


cdef inline Py_ssize_t row_at(const Item* order, Py_ssize_t position) noexcept nogil:
    """A null order leaves the rows as they are."""
    return position if order == NULL else order[position].value
