"""A short cut for small plain searches, on which planning would cost more than the distances."""

cimport numpy as cnp
from cython cimport floating

from mathops._pairs.order_keys cimport insert_in_order

from mathops._distance.small_calls import small_scores

cnp.import_array()

cdef enum:
    MOST_NEIGHBORS = 32  # each is put in its place by insertion


def small_nearest(queries, candidates, k, metric, dict params):
    """Return what `kneighbors` does, or None if this is no small plain call."""
    cdef bint skips_own = candidates is None
    if type(k) is not int or not 0 < k <= MOST_NEIGHBORS:
        return None
    matrix = small_scores(queries, queries if skips_own else candidates, metric, params)
    if matrix is None:
        return None
    cdef cnp.ndarray scores = matrix
    cdef cnp.npy_intp[2] shape = [scores.shape[0], k]
    if k + skips_own > scores.shape[1] or scores.descr.itemsize > 8:
        return None
    cdef cnp.ndarray distances = cnp.PyArray_EMPTY(2, shape, scores.descr.type_num, False)
    cdef cnp.ndarray indices = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INTP, False)
    # Taking three memoryviews would add a fifth to the whole call.
    if scores.descr.type_num == cnp.NPY_FLOAT:
        _select(<float*>scores.data, <float*>distances.data, indices, scores.shape[1], skips_own)
    else:
        _select(<double*>scores.data, <double*>distances.data, indices, scores.shape[1], skips_own)
    return distances, indices


cdef void _select(
    const floating* scores, floating* distances, cnp.ndarray indices, Py_ssize_t count,
    bint skips_own,
) noexcept:
    cdef Py_ssize_t* rows = <Py_ssize_t*>indices.data
    cdef Py_ssize_t i, j, size, k = indices.shape[1]
    for i in range(indices.shape[0]):
        size = 0
        for j in range(count):
            if not (skips_own and j == i):
                size += insert_in_order(distances, rows, size, k, scores[j], j, count)
        scores, distances, rows = scores + count, distances + k, rows + k
