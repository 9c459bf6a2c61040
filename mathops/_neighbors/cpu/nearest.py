"""Each query's k nearest."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.memory import allocate_results, total_memory
from mathops._distance.pairs import Pairs
from mathops._grouping.choose import take
from mathops._grouping.types import Request
from mathops._neighbors.types import FEWER_NEIGHBORS, Neighbors
from mathops._pairs.brute.producer import BruteForce, ExactBruteForce
from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.copies import find_copies
from mathops._pairs.gathering import common_labels, gathered_parts, parts_by_label
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Kind
from mathops._pairs.search import Need, Search
from mathops._pairs.tree.producer import KdTree

from . import sorting
from .by_tree import NearestByTree
from .insertion import Insertion
from .nearest_consumer import NearestConsumer, bytes_per_query

FUSED: Producers = [*(NearestByTree if kind is KdTree else kind for kind in PRODUCERS), Insertion]

SMALL_SCRATCH = 2**25  # bytes that are allowed whatever the input's size
WHOLE_SET_RESULTS = 3  # times the result: more scratch, to search one set in a single pass
POINT_BYTES = 4, 48  # that the screen takes for each column of a query, and for the query
# A query that has had to score this share of the candidates alone is better off scoring them all.
MOST_SCORED_SHARE, FEWEST_GIVEN_UP = 1 / 64, 256


def need_of(k: int) -> Need:
    return Need(functools.partial(NearestConsumer, k=k), neighbors=k)


def allocate_neighbors(pairs: Pairs, k: int) -> Neighbors:
    dtypes = [pairs.result_type, np.dtype(np.intp)]
    distances, indices = allocate_results((pairs.count_a, k), dtypes, FEWER_NEIGHBORS)
    return distances, indices


def find_nearest(
    search: Search,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    producers: Producers | None = None,
) -> None:
    """Fill the results, whose rows are contiguous and have a place for each neighbour.

    Places that no candidate fills get NaN, and the number of candidates.
    """
    k = indices.shape[1]
    if producers is None and sorting.suits(search.pairs, k):
        if not sorting.gathers(search):
            return sorting.nearest(search, distances, indices)
    elif common := common_labels(search):
        for part, queries in parts_by_label(search, common):
            distances[queries], indices[queries] = _nearest_of(part, k, producers)
        return None
    else:
        plan = plan_pairs(search, need_of(k), producers or FUSED, may_gather=True)
        if not plan.gathers:
            return fill_nearest(plan, distances, indices)
    return _fill_from_gathered(search, distances, indices, producers)


def _fill_from_gathered(
    search: Search, distances: NDArray[Any], indices: NDArray[np.intp], producers: Producers | None
) -> None:
    assert search.where is not None
    numbers = np.flatnonzero(search.where)
    renumbered, request = np.append(numbers, search.pairs.count_b), Request(workers=search.workers)
    k = min(indices.shape[1], len(numbers))
    distances[:, k:], indices[:, k:] = np.nan, search.pairs.count_b
    for part, queries in gathered_parts(search, numbers):
        distances[queries, :k], rows = _nearest_of(part, k, producers)
        indices[queries, :k] = take(renumbered, rows.ravel(), request).reshape(rows.shape)


def _nearest_of(search: Search, k: int, producers: Producers | None) -> Neighbors:
    found = allocate_neighbors(search.pairs, k)
    find_nearest(search, *found, producers=producers)
    return found


def fill_nearest(plan: Plan, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
    producer, k = plan.producer, indices.shape[1]
    if isinstance(producer, NearestByTree | Insertion) and plan.groups is None:
        return producer.fill(distances, indices)
    step = _queries_at_once(plan, k, distances.nbytes + indices.nbytes)
    most_scored = FEWEST_GIVEN_UP + 4 * k + int(MOST_SCORED_SHARE * producer.pairs.count_b)
    if plan.groups and Kind.FAR in plan.groups[1]:  # which tie for each other, but are soon done
        most_scored += len(plan.groups[1][Kind.FAR].numbers)
    for start in range(0, len(indices), step):
        section, rows = plan.section(start, step), slice(start, start + step)
        consumer = section.make_consumer()
        if not isinstance(producer, ExactBruteForce):
            consumer.most_scored = most_scored
        section.feed(consumer)
        consumer.fill(distances[rows], indices[rows])
        given_up, search = consumer.given_up(), consumer.search
        del consumer, section
        if len(given_up):
            # The screen may give up a query that has few ties among all the candidates.
            is_last = plan.groups is not None or not producer.has_loose_bounds
            found = _search_again(search, given_up, k, is_last)
            distances[rows][given_up], indices[rows][given_up] = found


def _queries_at_once(plan: Plan, k: int, result_bytes: int) -> int:
    """Keep the scratch and the index within twice the input plus the result.

    A set against itself stays whole if there is ample memory, as each pair then serves two rows.
    """
    pairs, is_loose = plan.producer.pairs, plan.has_loose_bounds
    room = 2 * (pairs.a.nbytes + (0 if pairs.b is pairs.a else pairs.b.nbytes)) + result_bytes
    query_bytes = bytes_per_query(k, is_loose)
    if is_loose and pairs.a is pairs.b:
        whole_room = min(room + WHOLE_SET_RESULTS * result_bytes, total_memory() - 2 * room)
        if pairs.count_a * query_bytes <= whole_room:
            return pairs.count_a
    if is_loose:
        room -= pairs.b.nbytes // 3
        query_bytes += POINT_BYTES[0] * pairs.a.width + POINT_BYTES[1]
    return max(max(room, SMALL_SCRATCH) // query_bytes, 1)


def _search_again(search: Search, queries: NDArray[np.intp], k: int, is_last: bool) -> Neighbors:
    """Serve queries with very many ties. Placeholders such as zeros are often equal."""
    search = search.take(queries)
    inverse: Any = slice(None)
    if search.labels is None and search.radii is None:
        _, first, inverse, _ = find_copies(search.pairs.a, search.workers)
        search = search.take(first)
    distances, indices = allocate_neighbors(search.pairs, k)
    producers = [ExactBruteForce if is_last else BruteForce]
    fill_nearest(plan_pairs(search, need_of(k), producers, sets_aside=False), distances, indices)
    return distances[inverse], indices[inverse]
