# A search's result: distances of float32 or float64, beside indices of int32 or int64.
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from mathops._pairs.prefetching cimport prefetch_range


cdef struct Entries:
    char* distances
    char* indices
    Py_ssize_t distance_size, index_size
    Py_ssize_t row_step  # between the entries of two queries, if the arrays are matrices


cdef inline Entries entries_of(cnp.ndarray distances, cnp.ndarray indices) except *:
    """The arrays must outlive it, have one layout, and be contiguous along their last axis."""
    cdef Py_ssize_t size = (<object>distances).itemsize, index_size = (<object>indices).itemsize
    return Entries(distances.data, indices.data, size, index_size, distances.strides[0] // size)


cdef inline double distance_at(const Entries* entries, Py_ssize_t at) noexcept nogil:
    if entries.distance_size == sizeof(float):
        return (<float*>entries.distances)[at]
    return (<double*>entries.distances)[at]


cdef inline int64_t index_at(const Entries* entries, Py_ssize_t at) noexcept nogil:
    if entries.index_size == sizeof(int32_t):
        return (<int32_t*>entries.indices)[at]
    return (<int64_t*>entries.indices)[at]


cdef inline void put_distance(const Entries* entries, Py_ssize_t at, double value) noexcept nogil:
    if entries.distance_size == sizeof(float):
        (<float*>entries.distances)[at] = <float>value
    else:
        (<double*>entries.distances)[at] = value


cdef inline void put_index(const Entries* entries, Py_ssize_t at, int64_t row) noexcept nogil:
    if entries.index_size == sizeof(int32_t):
        (<int32_t*>entries.indices)[at] = <int32_t>row
    else:
        (<int64_t*>entries.indices)[at] = row


cdef inline void put(
    const Entries* entries, Py_ssize_t at, double distance, int64_t row
) noexcept nogil:
    put_distance(entries, at, distance)
    put_index(entries, at, row)


cdef inline void prefetch_entries(
    const Entries* entries, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    prefetch_range(entries.distances + start * entries.distance_size, count * entries.distance_size)
    prefetch_range(entries.indices + start * entries.index_size, count * entries.index_size)
