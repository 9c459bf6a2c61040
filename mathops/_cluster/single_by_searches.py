"""Grows a minimum spanning tree from searches, which skip pairs as any search does.

Each row lists its nearest, which settle most edges. It also has a *floor*, which no other edge from
it to another component is below. In each later round, the rows whose floor is below the shortest
edge known out of their component search for their shortest edge out of it.
"""

import functools
import math

import numpy as np

from mathops._base.progress import Report, share_of
from mathops._neighbors.cpu.nearest import fill_nearest
from mathops._pairs import costs
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Producer
from mathops._pairs.search import Labels, Need

from .core_distances import CoreDistances
from .cpu.forest import Forest
from .cpu.shortest_edge import ShortestEdge
from .cpu.spanning import join_listed

# So many rows search first, and the edges that they find are limits for the others.
SCOUTS_ONE_IN = 32
MERGED_PER_ROUND = 4  # components that become one; two at the least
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
    while True:
        shortest = join_listed(forest, lengths, targets, floors)
        if forest.component_count == 1:
            return cores
        labels = forest.components().astype(np.int64, copy=False)
        outward = search._replace(labels=Labels(labels, labels))
        bounds = np.full(forest.component_count, np.inf)
        np.minimum.at(bounds, labels, shortest)
        # The others will find the largest component, whose own search would cost the most.
        is_open = np.isinf(shortest) | (floors < shortest)
        is_open &= labels != np.bincount(labels).argmax()
        is_scout = np.arange(count) % SCOUTS_ONE_IN == 0
        for is_next in is_open & is_scout, is_open & ~is_scout:
            radii = bounds[labels]
            if not len(queries := np.flatnonzero(is_next & ((floors < radii) | np.isinf(radii)))):
                continue
            plan = plan_pairs(outward._replace(radii=radii).take(queries), need)
            later = LATER_SHARE * math.log(forest.component_count / 2, MERGED_PER_ROUND)
            if plan.producer.cost * (1 + later) > pass_cost(producer):
                return cores
            plan.feed(consumer := plan.make_consumer())
            found, targets[queries, 0] = consumer.edges()
            lengths[queries, 0] = floors[queries] = found = np.maximum(found, least[queries])
            np.minimum.at(bounds, labels[queries], found)
