from mathops._base.runtime cimport Job
from mathops._distance.cpu.engine cimport Block, Source, Workspace, Workspaces


cdef enum Order:
    # Tasks go through one section of A's rows at a time, which suits a file. Within it they go
    # group by group, so that a thread can use its packed group again.
    BY_GROUPS
    # Tasks that run at the same time share neither their rows of A nor those of B, as far as
    # the shapes allow. That suits a sink that keeps something for each row.
    APART


cdef class Sink(Job):
    cdef Source source
    cdef Workspaces workspaces
    cdef int threads
    cdef Order order
    cdef bint is_triangle
    cdef Py_ssize_t band_rows, bands_per_section, part_columns, part_count, task_count

    cdef int attach(self, Source source, int threads, report) except -1
    cdef Py_ssize_t pairs_per_task(self, double pair_count) noexcept
    cdef void cut(self, Order order, bint is_triangle, Py_ssize_t item_count) noexcept
    cdef Block region_of(self, Py_ssize_t task) noexcept nogil
    cdef void sweep(self, Workspace* w, Block region) noexcept nogil
    cdef void announce(self, Workspace* w, const Block* block) noexcept nogil
    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil
