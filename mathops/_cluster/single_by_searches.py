"""Grows a minimum spanning tree from searches, which skip pairs as any search does.

Each row lists its nearest, which settle most edges. It also has a *floor*, which no other edge from
it to another component is below. In each later round, the rows whose floor is below the shortest
edge known out of their component search for their shortest edge out of it.

Between rows that have a huge fill value and rows that do not, all edges are equal but for rounding,
so a search could skip none of them. One row of each such group then searches for all the others.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._neighbors.cpu.nearest import fill_nearest
from mathops._pairs import costs
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Producer
from mathops._pairs.search import Labels, Need, Search
from mathops._pairs.survey import as_lengths, distances_of

from .core_distances import CoreDistances
from .cpu.forest import Forest
from .cpu.shortest_edge import ShortestEdge
from .cpu.spanning import join_listed
from .distances import distances_between

# One row in this many searches first. The edges that those find limit the others' searches.
SCOUTS_ONE_IN = 32
MERGED_PER_ROUND = 4  # components that typically become one
LATER_SHARE = 1 / 3  # of a round's cost, for each later one, as the floors have risen by then


def pass_cost(producer: Producer) -> float:
    """Estimate one pass over the triangle."""
    count = producer.pairs.count_a
    return count * (count / 2 * (producer.brute_pair_cost() + costs.EDGE_PAIR) + costs.EDGE_ROW)


def span_by_searches(
    plan: Plan, forest: Forest, cores: CoreDistances, report: Report
) -> CoreDistances:
    """Given the plan for the lists, join all components, or stop once a pass would be cheaper.

    Return the cores, which are then known.
    """
    search, count = plan.producer.search, plan.producer.pairs.count_a
    producer = plan.producer.for_queries(search._replace(report=share_of(report, 1 / 4)))
    shape = count, producer.need.neighbors
    lengths, targets = np.empty(shape), np.empty(shape, np.intp)
    fill_nearest(plan._replace(producer=producer), lengths, targets)
    cores = cores.listed(lengths)
    if not ((least := cores.of_rows(count)) < np.inf).all():  # a pass will name the pair
        return cores
    lengths, targets, floors = cores.raise_lists(lengths, targets)
    need = Need(functools.partial(ShortestEdge, cores=least), neighbors=1)
    may_tie, is_needed = _may_tie(search, floors), np.ones(count, bool)
    while True:
        shortest = join_listed(forest, lengths, targets, floors)
        if forest.component_count == 1:
            return cores
        labels = forest.components().astype(np.int64, copy=False)
        outward = search._replace(labels=Labels(labels, labels))
        bounds = np.full(forest.component_count, np.inf)
        np.minimum.at(bounds, labels, shortest)
        is_open = np.isinf(shortest) | (floors < shortest)
        is_leader = _one_of_each(labels, is_open & is_needed & may_tie)
        # The others will find the largest component, whose own search would cost the most.
        is_open &= ~is_leader & (labels != np.bincount(labels).argmax())
        is_scout = np.arange(count) % SCOUTS_ONE_IN == 0
        for is_next in is_leader, is_open & is_scout, is_open & ~is_scout:
            radii = bounds[labels]
            may_improve = is_needed & ((floors < radii) | np.isinf(radii))
            if not len(queries := np.flatnonzero(is_next & may_improve)):
                continue
            plan = plan_pairs(outward._replace(radii=radii).take(queries), need)
            later = LATER_SHARE * math.log(forest.component_count / 2, MERGED_PER_ROUND)
            if plan.producer.cost * (1 + later) > pass_cost(producer):
                return cores
            plan.feed(consumer := plan.make_consumer())
            found, targets[queries, 0] = consumer.edges()
            lengths[queries, 0] = floors[queries] = found = np.maximum(found, least[queries])
            np.minimum.at(bounds, labels[queries], found)
            if is_next is is_leader:
                tied = _tied_with(search, queries, found, labels, is_needed & ~is_leader)
                is_needed[tied], floors[tied] = False, np.inf


def _rounding_of(search: Search, distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the lengths that are lost in the rounding of these distances."""
    return as_lengths(search.pairs, distances) * float(np.finfo(search.pairs.arithmetic).eps)


def _may_tie(search: Search, floors: NDArray[np.float64]) -> bool:
    """Tell whether the distance between near rows is lost in the rounding of that of far ones."""
    pairs = search.pairs._replace(layout="paired")
    if not (pairs.metric.definition.is_p_norm and pairs.metric.p >= 1):
        return False
    farthest = distances_of(pairs, pairs.a, pairs.a.slice(0, 1), search.workers).max(keepdims=True)
    return bool(_rounding_of(search, farthest) > np.median(as_lengths(pairs, floors)))


def _one_of_each(labels: NDArray[np.int64], is_eligible: NDArray[np.bool_]) -> NDArray[np.bool_]:
    rows, is_chosen = np.flatnonzero(is_eligible), np.zeros_like(is_eligible)
    is_chosen[rows[np.unique(labels[rows], return_index=True)[1]]] = True
    return is_chosen


def _tied_with(
    search: Search,
    leaders: NDArray[np.intp],
    shortest: NDArray[np.float64],
    labels: NDArray[np.int64],
    is_eligible: NDArray[np.bool_],
) -> NDArray[np.intp]:
    """Find the rows whose distance from their leader is lost in the rounding of its shortest edge.

    By the triangle inequality, each edge from such a row out of its component ties with one of
    the leader's, now and after any merge.
    """
    places = np.full(len(labels), -1)
    places[labels[leaders]] = np.arange(len(leaders))
    rows = np.flatnonzero(is_eligible & (places[labels] >= 0))
    places = places[labels[rows]]
    distances = distances_between(search.pairs, rows, leaders[places], search.workers)
    rounding = _rounding_of(search, shortest[places])
    return rows[(as_lengths(search.pairs, distances) <= rounding) & (rounding < np.inf)]
