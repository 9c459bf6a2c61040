"""The short way from one sparse query to the posting lists that an index keeps.

Planning a search takes several times as long as running it for one row. So a plan is made for a
row of placeholders, and each query is written over those.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import is_sparse
from mathops._distance.cpu.overlaps import row_totals
from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.sparse_plan import LARGEST_SQUARED_NORM, sparse_source
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._neighbors.cpu.nearest_consumer import NearestSelector
from mathops._pairs.inverted.lists import Lists
from mathops._pairs.inverted.producer import KEY, make_scan
from mathops._sparse_input.read import read_rows
from mathops._sparse_input.types import Compressed

# Beyond these, the general path adds little to the search itself.
LARGEST_K, MOST_ENTRIES = 128, 512

Found = tuple[NDArray[Any], NDArray[np.intp]]


def one_query_search(pairs: Pairs) -> "OneQuery | None":
    """Return None unless the candidates keep posting lists."""
    lists = pairs.b.made.get(KEY)
    return None if lists is None else OneQuery(pairs, lists)


class OneQuery:
    """Finds the neighbours of a query that needs nothing but a cast to the rows' type."""

    def __init__(self, pairs: Pairs, lists: Lists) -> None:
        self.pairs, self.lists = pairs, lists
        self.largest_k = min(LARGEST_K, len(lists.order) - 1)
        self.free_desks: list[Desk] = []

    def nearest(self, queries: Any, k: Any) -> Found | None:
        """Return None for whatever is not one plain query."""
        if not (is_sparse(queries) and type(k) is int and 0 < k <= self.largest_k):
            return None
        if queries.shape != (1, self.pairs.b.width) or queries.dtype.kind not in "biuf":
            return None
        query = Rows(read_rows(queries, "XA", 1)).narrowed(self.pairs.result_type).data
        if len(query.data) > MOST_ENTRIES:
            return None
        try:
            desk = self.free_desks.pop()
        except IndexError:
            desk = None
        if desk is None or desk.k != k:
            desk = Desk(self.pairs, self.lists, k)
        found = desk.nearest(query)
        self.free_desks.append(desk)
        return found


class Desk:
    """A planned search and its arrays. It serves one call at a time."""

    def __init__(self, pairs: Pairs, lists: Lists, k: int) -> None:
        room = min(MOST_ENTRIES, pairs.b.width)
        indptr = np.array([0, room], np.int64)
        placeholders = Compressed(np.ones(room), np.arange(room), indptr, (1, pairs.b.width))
        pairs = pairs.with_sides(Rows(placeholders), pairs.b.borrowed())._replace(layout="paired")
        source = sparse_source(pairs, 1, True)
        self.k, self.dtype, self.kernel = k, pairs.result_type, source.kernel
        self.reads_truth = pairs.metric.definition.reads_truth
        self.query: Rows = source.overlapped[0]
        self.selector = NearestSelector(Scorer(source, self.dtype, 1), k, None, 1)
        self.scan = make_scan(pairs, self.query, lists, k, self.selector)

    def nearest(self, query: Compressed) -> Found | None:
        """Return None if the query's size is zero, out of range or NaN."""
        held, count = self.query.data, len(query.data)
        held.data[:count] = query.data != 0 if self.reads_truth else query.data
        held.indices[:count], held.indptr[1] = query.indices, count
        (size,), (total,) = row_totals(
            self.kernel, "truth" if self.reads_truth else "product", held, 1
        )
        if np.isnan(total) or not 1 / LARGEST_SQUARED_NORM < size < LARGEST_SQUARED_NORM:
            return None
        self.query.stats[0] = size
        self.selector.clear()
        self.scan.nominate(None)
        found = np.empty((1, self.k), self.dtype), np.empty((1, self.k), np.intp)
        self.selector.fill(*found)
        return found
