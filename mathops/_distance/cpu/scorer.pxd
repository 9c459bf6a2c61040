from libc.stdint cimport int64_t

from mathops._base.runtime cimport Job
from mathops._distance.cpu.engine cimport Source, Workspace, Workspaces


cdef class Scorer:
    cdef readonly Source source
    cdef Workspaces workspaces
    cdef bint rounds_to_float

    cdef void score(
        self, Job job, int thread, Py_ssize_t i, const int64_t* rows, Py_ssize_t count, double* out
    ) noexcept nogil
    cdef void score_block(
        self, Job job, Workspace* w, Py_ssize_t i, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil
