from libc.stdint cimport int32_t, uint16_t
from libcpp.vector cimport vector

from mathops._base.runtime cimport Job
from mathops._pairs.tree.kd_tree cimport Node
from mathops._simd.targets cimport Real
from mathops._simd.tree_api cimport BuildFunctions, Space


cdef struct Cut:
    Py_ssize_t column  # negative if a node was not split by a coordinate
    double pivot  # the first child has the points below it


cdef struct Subtree:
    Py_ssize_t node_count
    vector[Node] nodes
    vector[Cut] cuts
    vector[double] boxes


cdef class Splitter(Job):
    cdef Space space
    cdef Real real
    cdef Py_ssize_t itemsize, leaf_size
    cdef bint is_sample
    cdef const BuildFunctions* loops
    cdef int32_t[::1] rows
    cdef const unsigned char[:, ::1] originals
    cdef const Py_ssize_t[::1] starts, depths
    cdef vector[Subtree] subtrees
    cdef uint16_t[:, ::1] marks  # by thread
    cdef unsigned char[:, ::1] spare  # by thread

    cdef void split(
        self, Subtree* tree, Py_ssize_t node, Py_ssize_t depth, int lopsided, int thread
    ) noexcept nogil
    cdef void* column_from(self, Py_ssize_t column, Py_ssize_t position) noexcept nogil
    cdef void measure(self, Subtree* tree, Py_ssize_t node) noexcept nogil
    cdef Cut choose_cut(self, Node node, const double* box, bint at_median) noexcept nogil
    cdef Py_ssize_t mark_by_original(self, Node node, uint16_t* marks) noexcept nogil
