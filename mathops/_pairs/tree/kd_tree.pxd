from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from mathops._simd.targets cimport Real
from mathops._simd.tree_api cimport RoughGap, RoughNorm, Space


cdef extern from * nogil:
    """
    #include <new>
    #include <vector>
    template <class T> static inline bool make_room(std::vector<T>& items, size_t count) {
        try {
            if (items.size() < count) items.resize(count + count / 2);
        } catch (const std::bad_alloc&) {
            return false;
        }
        return true;
    }
    """
    # Grow to at least `count` items, and tell whether there was memory for that.
    bint make_room[T](vector[T]& items, size_t count)


cdef enum:
    LEAF = 0
    COPIES = -1  # a leaf of any size, whose rows are all the same
    COINCIDENT = -2  # likewise, but only their coordinates are, as for parallel rows
    MOST_DEPTH = 96


cdef struct Node:
    int32_t start, stop  # its positions
    int32_t children  # a kind of leaf, or the first of two adjacent nodes, which follow this one


cdef class Tree:
    # Positions from `regular_count` on hold the non-finite rows, which are in no node. Among
    # those, and within a leaf, the row numbers ascend.
    cdef readonly Py_ssize_t row_count, regular_count
    cdef readonly Py_ssize_t candidate_count  # which is more than its rows, if it is `restricted`
    cdef const int32_t[::1] rows  # the row at each position
    cdef const Node[::1] nodes  # the root is the first; there is none without a regular row
    cdef const double[:, :, ::1] boxes  # by node and column: the lowest and the highest coordinate
    cdef Space space
    cdef Real real
    cdef RoughNorm norm
    cdef RoughGap gap
    cdef readonly object points, scale, half_box  # the arrays behind `space`


cdef inline double coordinate(
    const Space* space, Real real, Py_ssize_t column, Py_ssize_t position
) noexcept nogil:
    if real == Real.FLOAT32:
        return (<const float*>space.points)[column * space.stride + position]
    return (<const double*>space.points)[column * space.stride + position]
