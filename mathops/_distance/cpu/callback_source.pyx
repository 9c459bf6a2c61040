"""A Python function of two rows as a source of distances."""

cimport numpy as cnp
from libc.math cimport NAN

from mathops._base.runtime cimport Job, clamp
from mathops._distance.cpu.engine cimport Kernel, Source, Workspace

cnp.import_array()

cdef enum:
    PAIRS_PER_BLOCK = 64  # repay taking the GIL, and let the progress bar move

cdef double CALL_NANOSECONDS = 1000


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
                    distance = self.function(_row(self.a, i), _row(self.b, j), **self.params)
                if isinstance(distance, float) and self.kernel.itemsize == sizeof(double):
                    (<double*>out)[0] = distance
                else:
                    _assign(out, self.kernel.dtype, distance)
            except BaseException as error:
                job.error = error
                job.stop()


cdef _row(rows, Py_ssize_t i):
    if cnp.PyArray_Check(rows):
        return cnp.PyArray_NewCopy(rows[i], cnp.NPY_CORDER)
    return rows.dense_rows(i, i + 1)[0]


cdef int _assign(void* out, cnp.dtype dtype, value) except -1:
    """Convert as an assignment to an array's element does."""
    cnp.PyArray_SimpleNewFromData(0, NULL, dtype.type_num, out)[()] = value
    return 0
