"""Checks the index arrays of a CSR matrix, in one parallel pass over each."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from mathops._base.runtime cimport Job, ceil_div
from mathops._sparse_input.csr cimport index_t

cnp.import_array()

cdef enum:
    ENTRIES_PER_TASK = 1 << 19  # a huge page of int32
    ENTRIES_PER_RUN = 4096  # stays in cache between the loops over it


cdef class IndptrCheck(Job):
    cdef const void* source
    cdef bint is_wide, decreases
    cdef int64_t[::1] indptr

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.is_wide:
            widen(self, <const int64_t*>self.source, task)
        else:
            widen(self, <const int32_t*>self.source, task)


cdef void widen(IndptrCheck job, const index_t* source, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t start = max(task * ENTRIES_PER_TASK, 1)
    cdef Py_ssize_t stop = min((task + 1) * ENTRIES_PER_TASK, job.indptr.shape[0])
    cdef int64_t* indptr = &job.indptr[0]
    cdef int decreases = False
    cdef Py_ssize_t i
    for i in range(start, stop):
        indptr[i] = source[i]
        decreases |= source[i] < source[i - 1]
    if decreases:
        job.decreases = True


def copy_indptr(cnp.ndarray source, int64_t[::1] indptr, int threads):
    """Copy an int32 or int64 indptr that starts at 0. Return whether it is monotone."""
    cdef IndptrCheck job = IndptrCheck()
    job.source, job.is_wide, job.indptr = source.data, source.descr.itemsize == 8, indptr
    indptr[0] = 0
    job.execute(ceil_div(indptr.shape[0], ENTRIES_PER_TASK), threads)
    return not job.decreases


cdef class IndexCheck(Job):
    cdef const int64_t[::1] indptr
    cdef const void* indices
    cdef char* copy
    cdef Py_ssize_t size
    cdef int64_t last_column
    cdef bint is_wide, is_out_of_range, is_disordered

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.is_wide:
            check_entries(self, <const int64_t*>self.indices, task)
        else:
            check_entries(self, <const int32_t*>self.indices, task)


cdef void check_entries(
    IndexCheck job, const index_t* indices, Py_ssize_t task
) noexcept nogil:
    """Rows are sorted if the indices fail to rise only where a row starts."""
    cdef const int64_t* indptr = &job.indptr[0]
    cdef Py_ssize_t start = task * ENTRIES_PER_TASK
    cdef Py_ssize_t task_stop = min(start + ENTRIES_PER_TASK, job.size)
    cdef Py_ssize_t row = 1, high = job.indptr.shape[0] - 1, middle, stop, at
    cdef index_t last = <index_t>job.last_column
    cdef index_t signs = indices[0] | -<index_t>(indices[0] > last)
    cdef index_t falls = 0

    while row < high:  # find the first row that starts in this task, past entry 0
        middle = (row + high) // 2
        if indptr[middle] < max(start, 1):
            row = middle + 1
        else:
            high = middle
    while start < task_stop:
        stop = min(start + ENTRIES_PER_RUN, task_stop)
        for at in range(max(start, 1), stop):
            signs |= indices[at] | -<index_t>(indices[at] > last)
            falls += indices[at] <= indices[at - 1]
        while indptr[row] < stop:
            at = indptr[row]
            falls -= (at != indptr[row - 1]) & (indices[at] <= indices[at - 1])
            row += 1
        if job.copy != NULL:
            memcpy(
                job.copy + start * sizeof(index_t), indices + start,
                (stop - start) * sizeof(index_t),
            )
        start = stop
    if signs < 0:
        job.is_out_of_range = True
    if falls:
        job.is_disordered = True


def check_indices(
    const int64_t[::1] indptr, cnp.ndarray indices, column_count, cnp.ndarray copy,
    int threads,
):
    """Return whether the indices are in range, and whether each row's rise strictly.

    `indptr` is already checked and ends at `len(indices)`. `copy`, if not None, is
    filled on the way.
    """
    cdef IndexCheck job = IndexCheck()
    job.indptr, job.indices, job.size = indptr, indices.data, indices.shape[0]
    job.is_wide = indices.descr.itemsize == 8
    job.last_column = min(column_count - 1, 2**63 - 1 if job.is_wide else 2**31 - 1)
    if copy is not None:
        job.copy = copy.data
    job.execute(ceil_div(job.size, ENTRIES_PER_TASK), threads)
    return not job.is_out_of_range, not job.is_disordered
