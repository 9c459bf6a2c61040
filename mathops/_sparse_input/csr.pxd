# Reading a checked CSR structure whose index and value types are known only at run time.
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t


ctypedef fused index_t:
    int32_t
    int64_t


cdef struct CompressedView:
    const int64_t* indptr
    const void* indices
    const void* data
    bint has_wide_indices, has_wide_data


cdef inline CompressedView compressed_view(matrix) except *:
    """View a `Compressed` of float32 or float64. The caller keeps it alive."""
    cdef const int64_t[::1] indptr = matrix.indptr
    cdef cnp.ndarray indices = matrix.indices, data = matrix.data
    if not (cnp.PyArray_ISCARRAY_RO(indices) and cnp.PyArray_ISCARRAY_RO(data)):
        raise ValueError("the arrays of a sparse matrix must be contiguous here")
    return CompressedView(
        &indptr[0], indices.data, data.data,
        matrix.indices.itemsize == 8, matrix.data.itemsize == 8,
    )


cdef inline int64_t index_at(const CompressedView* view, int64_t at) noexcept nogil:
    if view.has_wide_indices:
        return (<const int64_t*>view.indices)[at]
    return (<const int32_t*>view.indices)[at]


cdef inline double value_at(const CompressedView* view, int64_t at) noexcept nogil:
    if view.has_wide_data:
        return (<const double*>view.data)[at]
    return (<const float*>view.data)[at]
