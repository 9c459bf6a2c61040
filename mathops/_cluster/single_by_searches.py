"""Grows a minimum spanning tree from searches, which skip pairs as any search does.

Each row lists its nearest, which settle most edges. It also has a *floor*, which no other edge from
it to another component is below. In each later round, the rows whose floor is below the shortest
edge known out of their component search for their shortest edge out of it.

Between rows that have a huge fill value and rows that do not, all edges are equal but for rounding,
so a search could skip none of them. One row of each such group then searches for all the others.
Where the edges are only nearly equal, `far_components` leaves few of them to search.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._neighbors.cpu.nearest import fill_nearest
from mathops._pairs import costs
from mathops._pairs.plan import Plan, near_pairs, plan_pairs
from mathops._pairs.producer import Producer
from mathops._pairs.search import Labels, Need, Search
from mathops._pairs.set_aside import FAR_FACTOR
from mathops._pairs.survey import as_lengths, distances_of

from .core_distances import CoreDistances, Lists
from .cpu.forest import Forest
from .cpu.shortest_edge import ShortestEdge
from .cpu.spanning import join_listed
from .distances import distances_between
from .far_components import far_components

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
    lists = lengths, targets, floors = cores.raise_lists(lengths, targets)
    typical = float(np.median(as_lengths(search.pairs, floors)))  # the length to a near row
    may_tie, is_needed = _may_tie(search, typical), np.ones(count, bool)
    while True:
        shortest = join_listed(forest, lengths, targets, floors)
        if forest.component_count == 1:
            return cores
        labels = forest.components().astype(np.int64, copy=False)
        bounds = np.full(forest.component_count, np.inf)
        np.minimum.at(bounds, labels, shortest)
        later = LATER_SHARE * math.log(forest.component_count / 2, MERGED_PER_ROUND)
        this_round = _Round(search, lists, least, labels, bounds)
        is_open = np.isinf(shortest) | (floors < shortest)
        is_leader = _one_of_each(labels, is_open & is_needed & may_tie)
        # The others will find the largest component, whose own search would cost the most.
        is_open &= ~is_leader & (labels != np.bincount(labels).argmax())
        is_scout = np.arange(count) % SCOUTS_ONE_IN == 0
        for is_next in is_leader, is_open & is_scout, is_open & ~is_scout:
            radii = bounds[labels]
            may_improve = is_needed & ((floors < radii) | np.isinf(radii))
            queries = np.flatnonzero(is_next & may_improve)
            for part in _split_by_radius(search, queries, radii[queries], typical):
                if not this_round.search_for(part, pass_cost(producer) / (1 + later)):
                    return cores
            if is_next is is_leader and len(queries):
                tied = _tied_with(search, queries, floors[queries], labels, is_needed & ~is_leader)
                is_needed[tied], floors[tied] = False, np.inf


class _Round(NamedTuple):
    """The searches of one round. They update `lists` and `bounds` in place."""

    search: Search
    lists: Lists
    cores: NDArray[np.float64]
    labels: NDArray[np.int64]
    bounds: NDArray[np.float64]  # the shortest edge known out of each component

    def search_for(self, queries: NDArray[np.intp], most_cost: float) -> bool:
        """Find the queries' shortest edges, or return False if that would cost too much."""
        plan = self._plan(queries)
        if len(left := self._search_far_components(queries, plan.producer.cost)) < len(queries):
            if not len(left):
                return True
            plan = self._plan(left)
        if plan.producer.cost > most_cost:
            return False
        plan.feed(consumer := plan.make_consumer())
        self._keep(left, *consumer.edges())
        return True

    def _plan(self, queries: NDArray[np.intp]) -> Plan:
        labels, radii = Labels(self.labels, self.labels), self.bounds[self.labels]
        outward = self.search._replace(labels=labels, radii=radii).take(queries)
        return plan_pairs(outward, _shortest_edges(self.cores))

    def _search_far_components(self, queries: NDArray[np.intp], cost: float) -> NDArray[np.intp]:
        """Return the queries that are left."""
        search, labels, bounds = self.search, self.labels, self.bounds
        is_done, radii = np.zeros(len(bounds), bool), bounds[labels[queries]]
        found = []
        for label, own, others in far_components(search, queries, labels, bounds, cost):
            is_done[label] = True
            if len(own):
                found.append((own, *_edges_between(search, own, others, bounds[label], self.cores)))
        is_left = ~is_done[labels[queries]]
        self.lists.floors[queries[~is_left]] = radii[~is_left]
        for edges in found:
            self._keep(*edges)
        return queries[is_left]

    def _keep(
        self, queries: NDArray[np.intp], found: NDArray[np.float64], ends: NDArray[np.intp]
    ) -> None:
        lengths, targets, floors = self.lists
        lengths[queries, 0] = floors[queries] = found = np.maximum(found, self.cores[queries])
        targets[queries, 0] = ends
        np.minimum.at(self.bounds, self.labels[queries], found)


def _split_by_radius(
    search: Search, queries: NDArray[np.intp], radii: NDArray[np.float64], typical: float
) -> list[NDArray[np.intp]]:
    """Separate the queries that must reach very far, since a plan suits only its typical query."""
    lengths = as_lengths(search.pairs, radii)
    longest = lengths.max(initial=0, where=lengths < np.inf)
    middle = math.sqrt(longest) * math.sqrt(typical)
    is_far = (lengths > middle) & (middle / FAR_FACTOR > typical)
    return [part for part in (queries[~is_far], queries[is_far]) if len(part)]


def _shortest_edges(cores: NDArray[np.float64]) -> Need:
    return Need(functools.partial(ShortestEdge, cores=cores), neighbors=1)


def _edges_between(
    search: Search,
    queries: NDArray[np.intp],
    candidates: NDArray[np.intp],
    radius: float,
    cores: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return the lengths and targets of the queries' shortest edges, as `ShortestEdge` does."""
    sides = (search.pairs.a.take(rows, search.workers) for rows in (queries, candidates))
    radii = np.full(len(queries), radius)
    between = Search(search.pairs.with_sides(*sides), workers=search.workers, radii=radii)
    lengths, targets = near_pairs(between, _shortest_edges(cores[candidates])).edges()
    return lengths, np.append(candidates, len(cores))[targets]


def _rounding_of(search: Search, distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the lengths that are lost in the rounding of these distances."""
    return as_lengths(search.pairs, distances) * float(np.finfo(search.pairs.arithmetic).eps)


def _may_tie(search: Search, typical: float) -> bool:
    """Tell whether the distance between near rows is lost in the rounding of that of far ones."""
    pairs = search.pairs._replace(layout="paired")
    if not (pairs.metric.definition.is_p_norm and pairs.metric.p >= 1):
        return False
    farthest = distances_of(pairs, pairs.a, pairs.a.slice(0, 1), search.workers).max(keepdims=True)
    return bool(_rounding_of(search, farthest) > typical)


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
