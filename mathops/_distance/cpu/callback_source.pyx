"""A function of two rows, in Python or compiled, as a source of distances."""

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport NAN
from libc.stdint cimport int64_t, intptr_t
from libc.string cimport memcpy, memset

from mathops._base.runtime cimport Job, clamp
from mathops._distance.cpu.engine cimport Kernel, Source, Workspace
from mathops._sparse_input.csr cimport CompressedView, compressed_view, index_at, value_at

cnp.import_array()

cdef enum:
    PAIRS_PER_BLOCK = 64  # repay taking the GIL, and let the progress bar move
    # A compiled function's block: its rows of B stay in cache, and amortise the engine's steps.
    COMPILED_ROWS = 8
    COMPILED_COLUMNS = 256

# Guesses, which only decide on threads and tasks. A compiled function may do much for a column.
cdef double CALL_NANOSECONDS = 1000
cdef double COMPILED_NANOSECONDS = 20
cdef double COMPILED_NANOSECONDS_PER_COLUMN = 2

ctypedef double (*Function)(double*, double*, intptr_t, void*) noexcept nogil


cdef class CallbackSource(Source):
    """Has no sums: its kernel's form is "deferred", and `redo` calls the function.

    The pairs come row after row. Each call gets dense copies of its two rows, through which
    it cannot change the caller's data.
    """

    cdef object function, a, b
    cdef dict params
    cdef Py_ssize_t skip_start, skip_stop

    def __init__(self, Kernel kernel, metric, a, b, Py_ssize_t count_a, Py_ssize_t count_b):
        self.kernel, self.a, self.b = kernel, a, b
        self.function, self.params = metric.function, metric.params
        self.skip_start, self.skip_stop = metric.skipped.start, metric.skipped.stop
        self.count_a, self.count_b = count_a, count_b
        self.set_stats(None, None)
        self.is_reproducible = self.holds_gil = True
        self.pair_cost = CALL_NANOSECONDS
        self.column_step = self.block_rows = 1
        self.group_columns = max(count_b, 1)
        self.block_columns = clamp(max(count_a, count_b), 1, PAIRS_PER_BLOCK)

    cdef void finish(
        self, Job job, Workspace* w, Py_ssize_t position, Py_ssize_t i,
        Py_ssize_t step_a, Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count, char* out,
    ) noexcept nogil:
        with gil:
            Source.finish(self, job, w, position, i, step_a, j, step_b, count, out)

    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        with gil:
            try:
                distance = NAN
                if not (job.stopped.load() or self.skip_start <= j - i < self.skip_stop):
                    u, v = _row(self.a, i), _row(self.b, j)
                    if self.params:
                        distance = self.function(u, v, **self.params)
                    else:
                        distance = self.function(u, v)
                if isinstance(distance, float) and self.kernel.itemsize == sizeof(double):
                    (<double*>out)[0] = distance
                else:
                    _assign(out, self.kernel.dtype, distance)
            except BaseException as error:
                job.error = error
                job.stop()


cdef _row(rows, Py_ssize_t i):
    if not cnp.PyArray_Check(rows):
        return rows.dense_rows(i, i + 1)[0]
    cdef cnp.ndarray matrix = <cnp.ndarray>rows, row
    if not (cnp.PyArray_ISNUMBER(matrix) and cnp.PyArray_ISNOTSWAPPED(matrix)):
        return cnp.PyArray_NewCopy(rows[i], cnp.NPY_CORDER)
    # This takes a third of the time of a view and its copy.
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(matrix), k
    cdef const char* data = matrix.data + i * matrix.strides[0]
    row = cnp.PyArray_SimpleNew(1, matrix.shape + 1, cnp.PyArray_TYPE(matrix))
    if matrix.strides[1] == itemsize:
        memcpy(row.data, data, matrix.shape[1] * itemsize)
    else:
        for k in range(matrix.shape[1]):
            memcpy(row.data + k * itemsize, data + k * matrix.strides[1], itemsize)
    return row


cdef int _assign(void* out, cnp.dtype dtype, value) except -1:
    """Convert as an assignment to an array's element does."""
    cnp.PyArray_SimpleNewFromData(0, NULL, dtype.type_num, out)[()] = value
    return 0


cdef struct Side:
    double* dense  # null if the rows are sparse
    CompressedView sparse


cdef Side side_of(rows) except *:
    cdef Side side
    side.dense = NULL
    if isinstance(rows, np.ndarray):
        side.dense = <double*>cnp.PyArray_DATA(rows)
    else:
        side.sparse = compressed_view(rows)
    return side


cdef inline double* row_in(
    const Side* side, Py_ssize_t i, Py_ssize_t width, double* scratch
) noexcept nogil:
    cdef int64_t at
    if side.dense != NULL:
        return side.dense + i * width
    memset(scratch, 0, width * sizeof(double))
    for at in range(side.sparse.indptr[i], side.sparse.indptr[i + 1]):
        scratch[index_at(&side.sparse, at)] = value_at(&side.sparse, at)
    return scratch


cdef class CompiledSource(Source):
    """As `CallbackSource`, but on any thread and without the GIL.

    The rows are contiguous float64. A sparse one is expanded into the thread's scratch.
    """

    cdef object owners
    cdef Function function
    cdef void* user_data
    cdef Side a, b
    cdef Py_ssize_t width, skip_start, skip_stop

    def __init__(self, Kernel kernel, metric, a, b, Py_ssize_t count_a, Py_ssize_t count_b):
        capsule = metric.function.capsule
        self.kernel, self.owners, self.width = kernel, (metric, a, b), a.shape[1]
        self.function = <Function>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.user_data = PyCapsule_GetContext(capsule)
        self.a, self.b, self.count_a, self.count_b = side_of(a), side_of(b), count_a, count_b
        self.skip_start, self.skip_stop = metric.skipped.start, metric.skipped.stop
        self.set_stats(None, None)
        self.is_reproducible = True
        self.pair_cost = COMPILED_NANOSECONDS + self.width * COMPILED_NANOSECONDS_PER_COLUMN
        self.column_step, self.block_rows = 1, COMPILED_ROWS
        self.group_columns = max(count_b, 1)
        self.block_columns = clamp(max(count_a, count_b), 1, COMPILED_COLUMNS)
        if self.a.dense == NULL or self.b.dense == NULL:
            self.scratch_bytes = 2 * a.shape[1] * sizeof(double)

    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        cdef double* scratch = <double*>w.scratch
        cdef double distance = NAN
        if not self.skip_start <= j - i < self.skip_stop:
            distance = self.function(
                row_in(&self.a, i, self.width, scratch),
                row_in(&self.b, j, self.width, scratch + (self.scratch_bytes != 0) * self.width),
                self.width,
                self.user_data,
            )
        if self.kernel.itemsize == sizeof(double):
            (<double*>out)[0] = distance
        else:
            (<long double*>out)[0] = distance
