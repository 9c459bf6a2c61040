"""The rows within a radius of each query."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.segments import offsets_of
from mathops._distance.pairs import Pairs
from mathops._grouping.choose import take
from mathops._grouping.types import Request
from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.gathering import gathered_parts
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Kind
from mathops._pairs.search import Need, Search
from mathops._pairs.survey import own_distances
from mathops._pairs.tree.producer import KdTree
from mathops._sparse_input.types import Compressed

from . import sorting
from .by_tree import WithinByTree
from .graph_merge import merge_graphs
from .graph_size import index_type, needing_graph
from .within_consumer import WithinConsumer

FUSED: Producers = [WithinByTree if kind is KdTree else kind for kind in PRODUCERS]
NEED = Need(WithinConsumer, may_mirror=True)
FEWEST_SIZED_PAIRS = 2**26  # the graph of fewer takes under 1 GB, so its size is not estimated


def find_within(
    search: Search, radii: NDArray[Any], producers: Producers | None = None
) -> Compressed:
    """Find the pairs within their query's radius, which has the result's type."""
    search = search.within(radii)
    if producers is None and sorting.is_needed(search.pairs):
        if sorting.gathers(search):
            return _graph_of_gathered(search, None)
        return sorting.within(search, radii)
    plan = plan_pairs(search, NEED, producers or FUSED, may_gather=True)
    if plan.gathers:
        return _graph_of_gathered(search, producers)
    _refuse_if_too_large(plan)
    if isinstance(plan.producer, WithinByTree) and plan.groups is None:
        return plan.producer.graph()
    consumer = plan.make_consumer()
    plan.feed(consumer)
    with needing_graph(consumer.entry_count(), search.pairs.result_type):
        return consumer.graph()


def _graph_of_gathered(search: Search, producers: Producers | None) -> Compressed:
    assert search.where is not None
    pairs, numbers, graphs = search.pairs, np.flatnonzero(search.where), []
    shape = pairs.count_a, pairs.count_b
    renumbered, request = numbers.astype(index_type(shape[1])), Request(workers=search.workers)
    for part, queries in gathered_parts(search, numbers):
        assert part.radii is not None
        found = find_within(part, part.radii, producers=producers)
        counts = np.zeros(shape[0], np.int64)
        counts[queries] = np.diff(found.indptr)
        indices = take(renumbered, found.indices, request)
        graphs.append(Compressed(found.data, indices, offsets_of(counts), shape))
    if not graphs:
        return empty_graph(pairs)
    return graphs[0] if len(graphs) == 1 else merge_graphs(graphs[0], graphs[1], search.workers)


def empty_graph(pairs: Pairs) -> Compressed:
    indptr, shape = np.zeros(pairs.count_a + 1, np.int64), (pairs.count_a, pairs.count_b)
    return Compressed(np.empty(0, pairs.result_type), np.empty(0, np.int64), indptr, shape)


def _refuse_if_too_large(plan: Plan) -> None:
    """Raise a MemoryError if the survey, or the copies that were set aside, leave no doubt."""
    survey, search = plan.producer.survey, plan.producer.search
    if search.pair_count < FEWEST_SIZED_PAIRS:
        return
    counts = survey.counts_within_radii()
    typical = counts.mean() - 3 * counts.std() / math.sqrt(len(counts))  # three standard errors
    entries = max(typical, 0) / len(survey.candidates) * search.pair_count
    is_plain = search.pairs.a is search.pairs.b and search.labels is search.where is None
    if plan.groups and is_plain and Kind.COPIED in plan.groups[1]:
        rows, numbers, _, starts = plan.groups[1][Kind.COPIED]
        assert starts is not None
        assert search.radii is not None
        own = own_distances(search.pairs, rows, search.workers)
        is_within = own <= np.minimum.reduceat(search.radii[numbers], starts[:-1])
        sizes = np.diff(starts)[is_within].astype(float)
        entries = max(entries, sizes @ (sizes - 1))
    with needing_graph(int(entries), search.pairs.result_type) as size:
        np.empty(size, np.uint8)  # this touches no page, but fails under a limit on addresses
