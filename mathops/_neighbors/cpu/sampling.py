"""Small samples of a search, which tell how to run it. No result depends on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.cpu.store import store
from mathops._neighbors.search import Search


def sampled_distances(
    search: Search, query_count: int, candidate_count: int
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return some queries' numbers, and their distances to some candidates, in order."""
    pairs = search.pairs
    queries = spread_over(pairs.count_a, query_count, shift=0.5)
    candidates = spread_over(pairs.count_b, candidate_count)
    sample = pairs.with_sides(pairs.a.take(queries), pairs.b.take(candidates))
    distances = np.empty(sample.shape, pairs.result_type)
    store(sample, distances, search.workers, None)
    return queries, distances
