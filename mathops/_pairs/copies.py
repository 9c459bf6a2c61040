"""Searches without the copies of a row that can be nobody's neighbour.

Equal rows are equally far from any query, and the first of them wins the tie. So only the first
k are needed, and one more in case the query is among them. The rest would each have to be scored.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.rows import Rows
from mathops._grouping.arrays import unique_along
from mathops._grouping.types import Groups, Request
from mathops._pairs.search import Search

SAMPLE_ROWS = 512  # nearly always has two of a row that makes up 1% of all
FEWEST_QUERIES, FEWEST_PAIRS = 256, 2**22  # the sample, and then the grouping, cost under a tenth
FEWEST_SURPLUS = 1 / 200  # of the candidates; if every query scored them, they would add a tenth

Nearest = Callable[[Search, NDArray[Any], NDArray[np.intp]], None]


def nearest(
    search: Search, distances: NDArray[Any], indices: NDArray[np.intp], find: Nearest
) -> bool:
    """Have `find` search the candidates that are needed, or return False if nearly all are."""
    pairs, k = search.pairs, indices.shape[1]
    if (groups := _groups_of_copies(search)) is None:
        return False
    is_surplus = _earlier_copies(groups) > k
    if is_surplus.mean() < FEWEST_SURPLUS:
        return False
    needed = np.flatnonzero(~is_surplus)
    candidates = pairs.b.take(needed)

    def found_for(queries: Rows, own_offset: int | None) -> tuple[NDArray[Any], NDArray[np.intp]]:
        near = np.empty((len(queries), k), distances.dtype)
        places = np.empty((len(queries), k), np.intp)
        report = search.report if queries is candidates or queries is pairs.a else None
        part = pairs.with_sides(queries, candidates)
        find(Search(part, own_offset, search.workers, report), near, places)
        return near, needed[places]

    if search.is_symmetric:
        distances[needed], indices[needed] = found_for(candidates, 0)
        crowded, which = np.unique(groups.inverse[is_surplus], return_inverse=True)
        near, numbers = found_for(pairs.b.take(groups.first[crowded]), None)
        distances[is_surplus], indices[is_surplus] = near[which], numbers[which]
    else:
        distances[:], indices[:] = found_for(pairs.a, None)
    if search.report is not None:
        reported_queries = len(needed) if search.is_symmetric else pairs.count_a
        search.report(search.pair_count - reported_queries * len(needed))
    return True


def _groups_of_copies(search: Search) -> Groups | None:
    """Group the equal candidates, if the search is large enough and a sample has any."""
    rows = search.pairs.b
    if rows.is_sparse or search.pairs.count_a < FEWEST_QUERIES or search.pair_count < FEWEST_PAIRS:
        return None
    if "screen" in rows.made:  # an index's would have to be made again
        return None
    if not (search.own_offset is None or search.is_symmetric):
        return None
    request = Request(True, True, True, is_sorted=False, workers=search.workers)
    sample = rows.data[np.unique(spread_over(len(rows), SAMPLE_ROWS))]
    if len(unique_along(sample, 0, request).counts) == len(sample):
        return None
    return unique_along(rows.data, 0, request)


def _earlier_copies(groups: Groups) -> NDArray[np.intp]:
    """Count the equal rows before each row."""
    places = np.empty(len(groups.inverse), np.intp)
    places[np.argsort(groups.inverse, kind="stable")] = np.arange(len(places))
    return places - (np.cumsum(groups.counts) - groups.counts)[groups.inverse]
