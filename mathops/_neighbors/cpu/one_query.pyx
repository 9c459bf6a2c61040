"""A fast path for one query of a `NeighborIndex` that keeps a k-d tree or an inverted index.

Planning a search takes several times as long as running it for one row. So a plan is made for a
row of placeholders, and each query is written over those.
"""

import copy
import functools

import numpy as np

cimport numpy as cnp

from mathops._pairs.consumer cimport Consumer, allowed_of

from mathops._base.validation import is_sparse
from mathops._distance.cpu.overlaps import row_totals
from mathops._distance.cpu.sparse_plan import LARGEST_SQUARED_NORM
from mathops._distance.rows import Rows
from mathops._pairs.inverted.producer import InvertedIndex
from mathops._pairs.scoring import make_scorer
from mathops._pairs.search import Search, Setup
from mathops._pairs.survey import Survey
from mathops._pairs.tree.producer import KdTree
from mathops._sparse_input.read import read_rows
from mathops._sparse_input.types import Compressed

from .nearest import need_of
from .tree_nearest import Nearest
from .tree_within import Within

cnp.import_array()

# Beyond these, the general path adds little to the search itself.
cdef enum:
    LARGEST_K = 128
    MOST_ENTRIES = 512


def one_query_search(kept, pairs):
    """Return None unless the `KeptRows`, whose completed pairs these are, keep such an index."""
    search = Search(pairs)
    for kind, plan_type in (KdTree, TreePlan), (InvertedIndex, ListsPlan):
        producer = kind(search, need_of(1), Survey(search, 1))
        if producer.is_built and pairs.arithmetic == pairs.result_type:
            one = pairs.with_sides(pairs.b.slice(0, 1), pairs.b)
            return OneQuery(functools.partial(plan_type, producer, kept), one)
    return None


cdef class OneQuery:
    """Finds the neighbours of a query that needs nothing but a cast to the rows' type."""

    cdef object make_plan
    cdef readonly object pairs  # of one placeholder, by which to read a radius and the filters
    cdef Py_ssize_t largest_k
    cdef list free_plans

    def __init__(self, make_plan, pairs):
        self.make_plan, self.pairs, self.free_plans = make_plan, pairs, []
        self.largest_k = min(pairs.count_b, LARGEST_K)

    def nearest(self, queries, k, filters):
        """Return None for whatever is not one plain query. The result is not yet padded."""
        if not (type(k) is int and 0 < k <= self.largest_k):
            return None
        cdef Plan plan = self.take_plan(k)
        found = None
        if plan.load(queries):
            plan.take_filters(filters, filters.max_distance)
            plan.find_nearest()
            found = cnp.PyArray_Copy(plan.distances), cnp.PyArray_Copy(plan.indices)
        self.free_plans.append(plan)
        return found

    def within(self, queries, radius, filters):
        """Return a ``csr_array``, or None."""
        cdef Plan plan = self.take_plan(None)
        found = None
        if plan.load(queries):
            plan.take_filters(filters, radius)
            found = plan.find_within()
        self.free_plans.append(plan)
        return found

    cdef Plan take_plan(self, k):
        cdef Plan plan
        try:
            plan = self.free_plans.pop()  # without a GIL, the list could empty after a check
        except IndexError:
            plan = None
        if plan is None or (k is not None and plan.indices.shape[1] != k):
            return self.make_plan(k or 1)
        return plan


cdef class Plan:
    """A search and its arrays. It serves one call at a time."""

    cdef cnp.ndarray distances, indices, radii
    cdef object plain, bounded, search  # without and with a radius; and that of the loaded query
    cdef object pairs, check
    cdef bint checks_own_type

    def __init__(self, producer, kept, k):
        self.pairs, self.check = producer.pairs, kept.check_query
        self.checks_own_type = kept.needs_check(kept.dtype)
        self.distances = np.empty((1, k), self.pairs.result_type)
        self.indices = np.empty((1, k), np.intp)
        self.radii = np.empty(1)
        self.plain = Search(self.pairs.with_sides(self.pairs.b.slice(0, 1), self.pairs.b))
        self.bounded = self.plain._replace(radii=self.radii)

    cdef take_filters(self, filters, radius):
        self.search = self.plain
        if radius is not None:
            self.search, (<double*>self.radii.data)[0] = self.bounded, radius.item()
        if filters.where is not None or filters.labels is not None:
            self.search = self.search._replace(labels=filters.labels, where=filters.where)

    cdef bint load(self, queries) except -1:
        """Return False if it cannot serve this query."""

    cdef find_nearest(self):
        """Fill the arrays."""

    cdef find_within(self):
        return None


cdef class TreePlan(Plan):
    cdef cnp.ndarray query
    cdef object nearest, within, place, coordinates, graph

    def __init__(self, tree, kept, k):
        Plan.__init__(self, tree, kept, k)
        pairs, embedding = self.pairs, tree.embedding
        self.query = query = np.empty((1, pairs.b.width), pairs.result_type)
        is_placed = pairs.metric.definition.is_p_norm and pairs.metric.half_box is None
        self.place = None if is_placed else embedding.place
        arguments = tree.index, embedding.ruler, functools.partial(_scorer_of, pairs, query)
        self.nearest = Nearest(*arguments, self.distances, self.indices)
        self.within = Within(*arguments)

    cdef find_nearest(self):
        self.nearest.fill(self.search, self.coordinates, 1)

    cdef find_within(self):
        """One query's neighbours take less memory than the tree."""
        count = self.pairs.count_b
        indptr = self.within.count(self.search, self.coordinates, count, 1)
        size = self.within.entry_count
        data, indices = np.empty(size, self.query.dtype), np.empty(size, np.int32)
        if size:
            self.within.fill(self.coordinates, data, indices, 1, None)
        if self.graph is None:
            import scipy.sparse

            self.graph = scipy.sparse.csr_array((1, count))
        graph = copy.copy(self.graph)  # SciPy's checks of a new one take longer than the search
        graph.data, graph.indices, graph.indptr = data, indices, indptr.astype(np.int32)
        return graph

    cdef bint load(self, queries) except -1:
        if not cnp.PyArray_CheckExact(queries):
            return False
        cdef cnp.ndarray given = queries
        if not cnp.PyArray_SAMESHAPE(given, self.query) or given.descr.kind not in b"biuf":
            return False
        if self.checks_own_type or given.descr is not self.query.descr:
            self.check(given)
        if given.descr is self.query.descr:
            cnp.PyArray_CopyInto(self.query, given)
        else:
            with np.errstate(over="ignore", under="ignore"):
                cnp.PyArray_CopyInto(self.query, given)
        self.coordinates = self.query if self.place is None else self.place(Rows(self.query), 1)
        return True


def _scorer_of(pairs, query, threads):
    pairs = pairs.with_sides(Rows(query), pairs.b.borrowed())
    return make_scorer(Search(pairs, workers=1), threads)


cdef class ListsPlan(Plan):
    cdef object query, consumer, scan

    def __init__(self, lists, kept, k):
        Plan.__init__(self, lists, kept, k)
        width = self.pairs.b.width
        room = min(<Py_ssize_t>MOST_ENTRIES, width)
        indptr = np.array([0, room], np.int64)
        placeholders = Rows(Compressed(np.ones(room), np.arange(room), indptr, (1, width)))
        pairs = self.pairs.with_sides(placeholders, self.pairs.b.borrowed())
        self.consumer = need_of(k).make_consumer(Setup(Search(pairs, workers=1)))
        self.query = self.consumer.scorer.source.overlapped[0]
        self.scan = lists.make_scan(self.consumer)

    cdef bint load(self, queries) except -1:
        """It also declines a query whose size is zero, out of range or NaN."""
        if not (is_sparse(queries) and queries.shape == self.query.data.shape):
            return False
        if queries.dtype.kind not in "biuf":
            return False
        query = read_rows(queries, "XA", 1)
        if len(query.data) > MOST_ENTRIES:
            return False
        self.check(query)
        query = Rows(query).narrowed(self.pairs.result_type).data
        held, count = self.query.data, len(query.data)
        reads_truth = self.pairs.metric.definition.reads_truth
        held.data[:count] = query.data != 0 if reads_truth else query.data
        held.indices[:count], held.indptr[1] = query.indices, count
        (size,), (total,) = row_totals(
            self.consumer.scorer.source.kernel, "truth" if reads_truth else "product", held, 1
        )
        if np.isnan(total) or not 1 / LARGEST_SQUARED_NORM < size < LARGEST_SQUARED_NORM:
            return False
        self.query.stats[0] = size
        return True

    cdef find_nearest(self):
        (<Consumer>self.consumer).allowed = allowed_of(self.search, False)
        self.consumer.clear()
        self.scan.feed(None)
        self.consumer.fill(self.distances, self.indices)
        if self.search.radii is not None:
            is_beyond = self.distances > self.radii
            self.distances[is_beyond], self.indices[is_beyond] = np.nan, self.pairs.count_b
