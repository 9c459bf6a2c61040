"""Small samples of a search, which tell how to run it. No result depends on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.cpu.plan import uses_tiles
from mathops._distance.cpu.store import store
from mathops._pairs.search import Search

from .scoring import ALONE_NANOSECONDS, Margin, row_loop_nanoseconds, scoring_nanoseconds

SAMPLE = 16, 512  # queries and candidates: about 0.3 ms
MOST_RECORDS = 25  # of that many in random order, 7 are nearer than all before them
FEWEST_TIED = 0.04  # of the candidates; scoring fewer alone costs less than the row loop does
TIES_SAMPLED_ONE_IN = 4  # candidates; ties that end within so many cost little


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


def sample_in_order(search: Search) -> NDArray[Any] | None:
    """Return None for so few queries that nothing a sample could show would be worth curing."""
    return sampled_distances(search, *SAMPLE)[1] if uses_tiles(search.pairs) else None


def come_ever_nearer(sample: NDArray[Any] | None) -> bool:
    """Tell whether the candidates' order would make most of them the nearest for a while."""
    if sample is None:
        return False
    records = sample[:, 1:] < np.fmin.accumulate(sample, axis=1)[:, :-1]
    return bool(records.sum(axis=1).mean() > MOST_RECORDS)


def are_tied(search: Search, sample: NDArray[Any] | None, margin: Margin | None, k: int) -> bool:
    """Tell whether scoring all pairs together beats scoring alone those too near a k-th to tell."""
    if sample is None:
        return False
    count, together = search.pairs.count_b, scoring_nanoseconds(search.pairs, sample)
    most = (together - row_loop_nanoseconds(search.pairs)) / (together + ALONE_NANOSECONDS)
    most = max(most, FEWEST_TIED) if margin is not None else FEWEST_TIED
    if _tied_share(sample, margin, k * sample.shape[1] // count + 2) < most:
        return False
    if count // TIES_SAMPLED_ONE_IN > sample.shape[1]:  # that one may have missed the nearest
        _, sample = sampled_distances(search, len(sample), count // TIES_SAMPLED_ONE_IN)
    return _tied_share(sample, margin, k) >= most


def _tied_share(distances: NDArray[Any], margin: Margin | None, rank: int) -> float:
    """Return a typical query's. A few with far more, such as outliers, are given up one by one."""
    rank = min(rank, distances.shape[1] - 1)
    last = np.partition(distances, rank, axis=1)[:, rank, np.newaxis]
    with np.errstate(all="ignore"):
        is_tied = np.abs(distances - last) <= 2 * (margin or Margin()).at(np.abs(last))
    return float(np.median(is_tied.mean(axis=1)))


def lacks_structure(search: Search, near_share: float) -> bool:
    """Tell whether most queries' near candidates lie beyond this share of the typical distance.

    Normal rows have a share of 0.4 in seven columns, and of 0.5 in ten.
    """
    distances = np.sort(sampled_distances(search, *SAMPLE)[1], axis=1)
    definition, count = search.pairs.metric.definition, distances.shape[1]
    share = near_share**2 if definition.is_squared or definition.value == "angle" else near_share
    near = distances[:, min(1, count - 1)]  # the nearest may be the query itself
    with np.errstate(under="ignore"):
        return bool((near > share * distances[:, count // 2]).mean() > 0.5)
