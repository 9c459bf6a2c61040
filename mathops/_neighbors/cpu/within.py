"""The rows within a radius of each query."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Kind
from mathops._pairs.search import Need, Search
from mathops._pairs.survey import own_distances
from mathops._pairs.tree.producer import KdTree
from mathops._sparse_input.types import Compressed

from . import sorting
from .by_tree import WithinByTree
from .graph_size import needing_graph
from .within_consumer import WithinConsumer

FUSED: Producers = [WithinByTree if kind is KdTree else kind for kind in PRODUCERS]
NEED = Need(WithinConsumer, may_mirror=True)
FEWEST_SIZED_PAIRS = 2**26  # the graph of fewer takes under 1 GB, and soon shows by itself


def find_within(
    search: Search, radii: NDArray[Any], producers: Producers | None = None
) -> Compressed:
    """Find the pairs within their query's radius, which has the result's type."""
    if producers is None and sorting.is_needed(search.pairs):
        return sorting.within(search, radii)
    is_one = radii.strides == (0,)
    wide = np.broadcast_to(np.float64(radii[0]), len(radii)) if is_one else radii.astype(np.float64)
    plan = plan_pairs(search._replace(radii=wide), NEED, producers or FUSED)
    _refuse_if_too_large(plan)
    if isinstance(plan.producer, WithinByTree) and plan.groups is None:
        return plan.producer.graph()
    consumer = plan.make_consumer()
    plan.feed(consumer)
    with needing_graph(consumer.entry_count(), search.pairs.result_type):
        return consumer.graph()


def _refuse_if_too_large(plan: Plan) -> None:
    """Raise a MemoryError if the survey, or the copies that were set aside, leave no doubt."""
    survey, search = plan.producer.survey, plan.producer.search
    if search.pair_count < FEWEST_SIZED_PAIRS:
        return
    counts = survey.counts_within_radii()
    typical = counts.mean() - 3 * counts.std() / math.sqrt(len(counts))  # three standard errors
    entries = max(typical, 0) / len(survey.candidates) * search.pair_count
    if plan.groups and search.pairs.a is search.pairs.b and Kind.COPIED in plan.groups[1]:
        rows, numbers, _, starts = plan.groups[1][Kind.COPIED]
        assert starts is not None
        assert search.radii is not None
        own = own_distances(search.pairs, rows, search.workers)
        is_within = own <= np.minimum.reduceat(search.radii[numbers], starts[:-1])
        sizes = np.diff(starts)[is_within].astype(float)
        entries = max(entries, sizes @ (sizes - 1))
    with needing_graph(int(entries), search.pairs.result_type) as size:
        np.empty(size, np.uint8)  # which touches no page, but meets a limit on addresses
