"""Searches that compute every pair as the scorer does, and keep each query's nearest in order.

With no bounds to keep and nothing to score again, that is fastest among few candidates, and
where many tie.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.dense_source import NARROW_DEPTH
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._pairs.scoring import row_loop_nanoseconds, scoring_nanoseconds
from mathops._pairs.search import Search
from mathops._pairs.survey import come_ever_nearer, sample_in_order

from .insertion_sink import insert_nearest

MOST_NEIGHBORS = 64  # beyond, moving the others aside for each costs more than selecting does
FEWEST_QUERIES = 16  # vectors run along them
INSERTION_NANOSECONDS = 60  # for each neighbour, with its rivals
# Nanoseconds that the blocks take to select, and that insertion saves.
PER_NEIGHBOR, PER_QUERY, SETTING_UP = 140, 350, 200_000
SAMPLED_FROM = 2**21  # pairs times neighbours; even in the worst order, fewer take about 2 ms


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> bool:
    pairs, k = search.pairs, indices.shape[1]
    per_pair = (PER_NEIGHBOR * k + PER_QUERY + SETTING_UP / pairs.count_a) / pairs.count_b
    if not _applies(pairs, k) or row_loop_nanoseconds(pairs) > per_pair:
        return False
    sample = sample_in_order(search) if search.pair_count * max(k, 8) >= SAMPLED_FROM else None
    if scoring_nanoseconds(pairs, sample) > per_pair or come_ever_nearer(sample):
        return False
    return insert(search, distances, indices, pairs.a.width <= NARROW_DEPTH)


def within(search: Search, radii: NDArray[Any]) -> None:
    return None


def insert(
    search: Search, distances: NDArray[Any], indices: NDArray[np.intp], tries_tiles: bool
) -> bool:
    """Fill the results, or return False if insertion does not serve such a search."""
    pairs = search.pairs
    if not _applies(pairs, indices.shape[1]):
        return False
    swapped = pairs.with_sides(pairs.b, pairs.a)
    source = make_source(swapped, search.workers) if tries_tiles else None
    if source is None or not source.is_reproducible:
        source = make_source(swapped, search.workers, is_reproducible=True)
    if not source.dtype == pairs.result_type == distances.dtype or source.dtype.itemsize > 8:
        return False
    work = search.pair_count + indices.size * INSERTION_NANOSECONDS / source.pair_cost
    threads = threads_for(source, work, search.workers)
    insert_nearest(source, search.own_offset, distances, indices, threads, search.report)
    return True


def _applies(pairs: Pairs, k: int) -> bool:
    if isinstance(pairs.metric, CallableMetric) or pairs.a.is_sparse or pairs.b.is_sparse:
        return False
    return k <= MOST_NEIGHBORS and pairs.count_a >= min(pairs.count_b, FEWEST_QUERIES)
