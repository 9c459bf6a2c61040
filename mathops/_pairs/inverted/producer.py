"""Decides whether posting lists repay themselves, and searches them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.cpu.engine import Source
from mathops._distance.cpu.heavy_columns import share_of_parallel_pairs
from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.sparse_plan import goes_dense, longest_row, sparse_source
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._neighbors.cpu.nearest_consumer import NearestSelector, bytes_per_query
from mathops._neighbors.cpu.within_consumer import WithinSelector
from mathops._pairs.brute.producer import sections
from mathops._pairs.consumer import Selector
from mathops._pairs.search import Search
from mathops._sparse_input.types import Compressed

from .list_scan import LONGEST_ROW, ListScan
from .lists import Lists, build_lists, make_ranker

KEY = "posting lists"

# Nanoseconds of one core. Both ways also pay for the shared entries, about alike.
BLOCKS_PER_PAIR, BLOCKS_PER_ENTRY = 1.5, 5
BUILDING_PER_ENTRY, BUILDING = 50, 3e5  # the second is its Python, and the sample's
PER_QUERY_ENTRY, PER_NEIGHBOR = 100, 300  # the blocks need not score their neighbours again
# The slack of their sums leaves rows this close to parallel in no order, so they are all scored.
PARALLEL_COSINE = 0.999
MOST_PARALLEL = 0.02  # of all pairs: to score that many costs what the blocks do
LARGEST_WEIGHT = 2.0**100  # so that a regular row's size has lost no term to underflow


class _Sides(NamedTuple):
    """The scorer's source, and its rows with their sizes."""

    source: Source
    a: Rows
    b: Rows


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> bool:
    k = indices.shape[1]
    if (sides := _sides_if_worthwhile(search, k)) is None:
        return False
    lists = _lists(search, sides)
    if len(lists.order) <= k:  # a void row could be among the nearest
        return False
    for start, section in sections(search, bytes_per_query(k), distances.nbytes + indices.nbytes):
        rows = slice(start, start + section.pairs.count_a)
        sides = sides if section is search else _sides(section)
        scorer, threads = _scorer(section, sides, lists, k)
        selector = NearestSelector(scorer, k, section.own_offset, threads)
        make_scan(section.pairs, sides.a, lists, k, selector).nominate(section.report)
        selector.fill(distances[rows], indices[rows])
    return True


def within(search: Search, radii: NDArray[Any]) -> Compressed | None:
    if (sides := _sides_if_worthwhile(search)) is None:
        return None
    lists, is_mirrored = _lists(search, sides), search.is_symmetric and radii.strides == (0,)
    scorer, threads = _scorer(search, sides, lists, 0)
    selector = WithinSelector(scorer, radii, search.own_offset, threads, is_mirrored)
    make_scan(search.pairs, sides.a, lists, None, selector).nominate(search.report)
    return selector.graph()


def prepare(search: Search) -> None:
    if (sides := _sides_if_worthwhile(search)) is not None:
        _lists(search, sides)


def _formula(pairs: Pairs) -> str | None:
    """Name the metric's line in ``geometry.pxd``, if it has one."""
    metric = pairs.metric
    if isinstance(metric, CallableMetric) or pairs.arithmetic.itemsize > 8:
        return None
    definition = metric.definition
    if definition.value == "jaccard":
        return "jaccard" if metric.weights is None else None
    if definition.value == "angle":
        return "cosine" if definition.preparation == "unit" else None
    if definition.is_p_norm and metric.p == 2 and metric.half_box is None:
        return "squared" if definition.is_squared else "euclidean"
    return None


def _sides_if_worthwhile(search: Search, k: int = 0) -> _Sides | None:
    pairs = search.pairs
    if not pairs.b.is_sparse or _formula(pairs) is None:
        return None
    if goes_dense(pairs._replace(layout="paired")):
        return None
    is_built = KEY in pairs.b.made
    if not (is_built or _repays_building(search, k)):
        return None
    sides = _sides(search)
    if max(longest_row(sides.a), longest_row(sides.b)) > LONGEST_ROW:
        return None
    if is_built:
        return sides
    share = share_of_parallel_pairs(sides.a, sides.b, pairs.metric.weights, PARALLEL_COSINE)
    return sides if share <= MOST_PARALLEL else None


def _repays_building(search: Search, k: int) -> bool:
    pairs, entries = search.pairs, len(search.pairs.b.data.data)
    if entries == 0 or pairs.count_b >= 2**31:
        return False
    weights = pairs.metric.weights
    if (
        weights is not None
        and not ((weights > 1 / LARGEST_WEIGHT) & (weights < LARGEST_WEIGHT)).all()
    ):
        return False
    blocks = BLOCKS_PER_PAIR * search.pair_count / (1 + search.is_symmetric)
    lists = BUILDING + BUILDING_PER_ENTRY * entries + PER_NEIGHBOR * k * pairs.count_a
    return blocks + BLOCKS_PER_ENTRY * entries > lists


def _sides(search: Search) -> _Sides:
    source = sparse_source(search.pairs._replace(layout="paired"), search.workers, True)
    return _Sides(source, *source.overlapped)


def _weights(pairs: Pairs) -> NDArray[np.float64] | None:
    weights = pairs.metric.weights
    return None if weights is None else np.ascontiguousarray(weights, np.float64)


def _lists(search: Search, sides: _Sides) -> Lists:
    def make() -> Lists:
        threads = thread_count(search.workers, BUILDING_PER_ENTRY * len(sides.b.data.data))
        return build_lists(sides.b, str(_formula(search.pairs)), _weights(search.pairs), threads)

    return search.pairs.b.cached(KEY, make)


def _scorer(search: Search, sides: _Sides, lists: Lists, k: int) -> tuple[Scorer, int]:
    work = len(sides.a.data.data) * (PER_QUERY_ENTRY + lists.typical_length)
    work += len(sides.a) * PER_NEIGHBOR * (k + 1 + len(lists.extremes))
    threads = min(thread_count(search.workers, work), len(sides.a))
    return Scorer(sides.source, search.pairs.result_type, threads), threads


def make_scan(
    pairs: Pairs, queries: Rows, lists: Lists, k: int | None, selector: Selector
) -> ListScan:
    """The queries have their sizes as their statistics."""
    formula, starts = str(_formula(pairs)), lists.postings.indptr
    ranker = make_ranker(queries, starts, lists.columns, formula, _weights(pairs))
    return ListScan(ranker, lists, formula, k, selector)
