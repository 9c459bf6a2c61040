"""A fast path for small, plain searches, on which planning would cost more than the distances."""

cimport numpy as cnp
from cython cimport floating
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint8_t

from mathops._pairs.consumer cimport Allowed, everything, is_allowed
from mathops._pairs.order_keys cimport insert_in_order

from mathops._distance.small_calls import small_scores

cnp.import_array()

cdef enum:
    MOST_NEIGHBORS = 32  # each is put in its place by insertion


def small_nearest(queries, candidates, k, metric, dict params, max_distance, where, labels):
    """Return what `kneighbors` does, or None if this is no small plain call."""
    cdef bint skips_own = candidates is None
    if type(k) is not int or not 0 < k <= MOST_NEIGHBORS:
        return None
    cdef bint is_bounded = type(max_distance) is float and 0 <= max_distance < FLT_MAX
    if max_distance is not None and not is_bounded:
        return None
    matrix = small_scores(queries, queries if skips_own else candidates, metric, params)
    if matrix is None:
        return None
    cdef cnp.ndarray scores = matrix
    cdef Py_ssize_t count = scores.shape[1]
    cdef cnp.npy_intp[2] shape = [scores.shape[0], k]
    if k + skips_own > count or scores.descr.itemsize > 8:
        return None
    cdef double radius = max_distance if is_bounded else NAN
    cdef Allowed allowed = everything()
    if skips_own:
        allowed.own_offset = 0
    if where is not None:
        allowed.mask = <uint8_t*>_items(where, cnp.NPY_BOOL, count)
        if not allowed.mask:
            return None
    if labels is not None:
        labels = (labels, labels) if skips_own else labels
        if type(labels) is not tuple or len(labels) != 2:
            return None
        allowed.query_labels = <int64_t*>_items(labels[0], cnp.NPY_INT64, scores.shape[0])
        allowed.labels = <int64_t*>_items(labels[1], cnp.NPY_INT64, count)
        if not (allowed.query_labels and allowed.labels):
            return None
    cdef cnp.ndarray distances = cnp.PyArray_EMPTY(2, shape, scores.descr.type_num, False)
    cdef cnp.ndarray indices = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INTP, False)
    # Taking three memoryviews would add a fifth to the whole call.
    if scores.descr.type_num == cnp.NPY_FLOAT:
        _select(<float*>scores.data, <float*>distances.data, indices, count, &allowed, radius)
    else:
        _select(<double*>scores.data, <double*>distances.data, indices, count, &allowed, radius)
    return distances, indices


cdef void* _items(x, int type_number, Py_ssize_t count) noexcept:
    """Return NULL for anything but a plain vector of this type and length."""
    if not cnp.PyArray_CheckExact(x):
        return NULL
    cdef cnp.ndarray vector = x
    cdef bint fits = vector.ndim == 1 and vector.shape[0] == count
    if fits and vector.descr.type_num == type_number and cnp.PyArray_ISCARRAY_RO(vector):
        return vector.data
    return NULL


cdef void _select(
    const floating* scores, floating* distances, cnp.ndarray indices, Py_ssize_t count,
    const Allowed* allowed, double radius,
) noexcept:
    """A radius of NaN stands for none."""
    cdef Py_ssize_t* rows = <Py_ssize_t*>indices.data
    cdef Py_ssize_t i, j, size, k = indices.shape[1]
    for i in range(indices.shape[0]):
        size = 0
        for j in range(count):
            if is_allowed(allowed, i, j) and (radius != radius or scores[j] <= <floating>radius):
                size += insert_in_order(distances, rows, size, k, scores[j], j, count)
        for j in range(size, k):
            distances[j], rows[j] = INFINITY, count
        scores, distances, rows = scores + count, distances + k, rows + k
