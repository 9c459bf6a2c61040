"""The short way from one plain query to a tree that an index keeps.

A walk takes a few microseconds, and the general path's checks and choices a hundred.
"""

import functools

import numpy as np

cimport numpy as cnp

from mathops._distance.rows import Rows
from mathops._distance.values import check_latitudes
from mathops._pairs.scoring import make_scorer
from mathops._pairs.search import Search

from mathops._pairs.tree.producer import index_key
from .tree_nearest import Nearest

cnp.import_array()

cdef enum:
    LARGEST_K = 128  # beyond this, the general path adds little to the search itself


def one_query_search(pairs):
    """Return None unless the candidates keep a tree, in the type of the result."""
    index = pairs.b.made.get(index_key(pairs))
    return OneQuery(pairs, index) if index and pairs.arithmetic == pairs.result_type else None


cdef class Desk:
    """A job and its arrays, which take as long to make as to use. It serves one call at a time."""

    cdef cnp.ndarray query, distances, indices
    cdef object fill

    def __init__(self, pairs, index, k):
        self.query = np.empty((1, pairs.b.width), pairs.result_type)
        self.distances = np.empty((1, k), pairs.result_type)
        self.indices = np.empty((1, k), np.intp)
        scorer = functools.partial(_scorer, pairs, self.query)
        job = Nearest(index.tree, index.embedding.ruler, scorer, None, self.distances, self.indices)
        self.fill = job.fill


def _scorer(pairs, query, threads):
    pairs = pairs.with_sides(Rows(query), pairs.b.borrowed())
    return make_scorer(Search(pairs, None, 1, None), threads)


cdef class OneQuery:
    """Finds the neighbours of a query that needs nothing but a cast to the rows' type."""

    cdef object pairs, index
    cdef Py_ssize_t width, largest_k
    cdef bint has_latitude, is_placed
    cdef list free_desks

    def __init__(self, pairs, index):
        self.pairs, self.index, self.free_desks = pairs, index, []
        self.width, self.largest_k = pairs.b.width, min(<Py_ssize_t>LARGEST_K, pairs.count_b)
        self.has_latitude = pairs.metric.definition.has_latitude
        self.is_placed = pairs.metric.definition.is_p_norm and pairs.metric.half_box is None

    def nearest(self, queries, k):
        """Return None for whatever is not one plain query, errors included."""
        if not (cnp.PyArray_CheckExact(queries) and type(k) is int and 0 < k <= self.largest_k):
            return None
        cdef cnp.ndarray given = queries
        if given.ndim != 2 or given.shape[0] != 1 or given.shape[1] != self.width:
            return None
        if given.descr.kind not in b"biuf":
            return None
        cdef Desk desk
        try:
            desk = self.free_desks.pop()  # without a GIL, the list could empty after a check
        except IndexError:
            desk = None
        if desk is None or desk.indices.shape[1] != k:
            desk = Desk(self.pairs, self.index, k)
        if given.descr is desk.query.descr:
            cnp.PyArray_CopyInto(desk.query, given)
        else:
            with np.errstate(over="ignore", under="ignore"):
                cnp.PyArray_CopyInto(desk.query, given)
        if self.has_latitude:
            check_latitudes(desk.query, "XA")
        place = None if self.is_placed else self.index.embedding.place
        desk.fill(desk.query if place is None else place(Rows(desk.query), 1), 1, None)
        found = cnp.PyArray_Copy(desk.distances), cnp.PyArray_Copy(desk.indices)
        self.free_desks.append(desk)
        return found
