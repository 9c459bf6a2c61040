cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from mathops._simd.distance.api cimport (
    ColumnData, CoreKernel, DistanceFunctions, DistanceParams, ExactFunction,
    Findings, FinishFunction, Patch, PrepareEntry, Strided, SumsView,
)
from mathops._base.runtime cimport Job


cdef class Kernel:
    cdef DistanceParams params
    cdef ColumnData columns
    cdef const DistanceFunctions* functions
    cdef CoreKernel core
    cdef FinishFunction finish
    cdef ExactFunction exact
    # The loops that give `exact`'s bits for many pairs at once. `plain_finish` may be null.
    cdef CoreKernel plain_core
    cdef FinishFunction plain_finish
    cdef Py_ssize_t itemsize
    cdef double column_cost
    cdef readonly cnp.dtype dtype
    cdef readonly object spec
    cdef list arrays

    cdef const void* keep(self, values) except? NULL
    cdef int look_up(self, str core, str exact, str form, str value) except -1
    cdef PrepareEntry preparation(self, str name) except *


# Rows [a_start, a_stop) of A against rows [b_start, b_stop) of B.
cdef struct Block:
    Py_ssize_t a_start, a_stop, b_start, b_stop
    bint above_diagonal  # only pairs whose row of B comes after their row of A


# One thread's memory.
cdef struct Workspace:
    int thread
    Py_ssize_t item, first_a, first_b  # for the sink: what it is working on
    SumsView sums  # of the current block
    char* values  # one row of distances
    Findings findings
    int32_t* selected
    char* scratch  # the source's own
    Block region  # that is being swept
    Patch upcoming[3]  # by Upcoming
    Py_ssize_t group_start, group_stop  # the rows of B that are packed together
    Py_ssize_t packed_start, staged_start  # what `scratch` holds already, or -1
    double unpolled_cost  # estimated nanoseconds since the last check for Ctrl-C
    char padding[64]  # threads must not share a cache line


cdef class Source:
    cdef readonly Kernel kernel
    cdef Py_ssize_t block_rows, block_columns, group_columns, column_step
    cdef Py_ssize_t scratch_bytes
    cdef readonly Py_ssize_t count_a, count_b
    cdef readonly double pair_cost  # in nanoseconds, roughly
    cdef public bint is_reproducible
    cdef readonly bint holds_gil
    cdef cnp.ndarray stat_array_a, stat_array_b
    cdef Strided stats_a, stats_b

    cdef int set_stats(self, stats_a, stats_b) except -1
    cdef void accumulate(self, Job job, Workspace* w, const Block* block) noexcept nogil
    cdef void accumulate_paired(
        self, Workspace* w, Py_ssize_t i, Py_ssize_t step_a,
        Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count,
    ) noexcept nogil
    cdef void accumulate_listed(
        self, Workspace* w, Py_ssize_t i, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil
    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil
    cdef void redo_together(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, char* out
    ) noexcept nogil
    cdef void finish(
        self, Job job, Workspace* w, Py_ssize_t position, Py_ssize_t i,
        Py_ssize_t step_a, Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count, char* out,
    ) noexcept nogil


cdef class Workspaces:
    cdef Workspace* of  # by thread
    cdef void* memory


cdef Strided strided_rows(cnp.ndarray rows, cnp.dtype dtype) except *
cdef const DistanceFunctions* functions_for(cnp.dtype dtype) except NULL


cdef inline Strided rows_from(
    Strided rows, Py_ssize_t start, Py_ssize_t step, Py_ssize_t itemsize
) noexcept nogil:
    """View rows start, start + step, and so on."""
    rows.data = <const char*>rows.data + start * rows.stride * itemsize
    rows.stride *= step
    return rows


cdef inline void copy_value(void* to, const void* value, Py_ssize_t itemsize) noexcept nogil:
    if itemsize == sizeof(float):  # a constant size saves the call
        memcpy(to, value, sizeof(float))
    elif itemsize == sizeof(double):
        memcpy(to, value, sizeof(double))
    else:
        memcpy(to, value, itemsize)
