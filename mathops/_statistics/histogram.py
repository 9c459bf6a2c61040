"""Histograms of distances, which need only the pairs within their last edge."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._base.reader import as_real_array
from mathops._base.threads import check_workers
from mathops._base.validation import arithmetic_type
from mathops._distance.pairs import Pairs
from mathops._distance.run import complete_for_sums
from mathops._pairs import costs
from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.plan import near_pairs
from mathops._pairs.search import Need, Search
from mathops._pairs.survey import own_distances

from .cpu.binning import Histogram, WeightedHistogram, Weights
from .duplicates import Merged, merge_copies


def read_edges(bins: Any) -> NDArray[np.float64]:
    if isinstance(bins, str) or not (edges := as_real_array(bins, "bins")).ndim:
        raise TypeError(
            "bins must be an array of edges, because the range of the distances is not known in "
            f"advance; got {bins!r}. For n equal bins, pass np.linspace(0, largest, n + 1)"
        )
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(f"bins must be a vector of two edges or more, got shape {edges.shape}")
    with np.errstate(over="ignore"):
        edges = edges.astype(np.float64)
    for at in np.flatnonzero(~(edges[:-1] <= edges[1:]))[:1]:
        raise ValueError(f"bins must increase monotonically, got {edges[at]} and {edges[at + 1]}")
    return edges


def count_distances(
    pairs: Pairs,
    total: int,
    edges: NDArray[np.float64],
    weights: list[NDArray[np.float64]],
    workers: int | None,
    report: Report,
    producers: Producers = PRODUCERS,
) -> NDArray[Any]:
    """Count the `total` pairs of a condensed or a matrix layout. Only tests give `producers`.

    `weights` is empty, or has those of each set.
    """
    check_workers(workers)
    if not total:
        return np.zeros(len(edges) - 1, np.float64 if weights else np.int64)
    own_offset = 0 if pairs.layout == "condensed" else None
    pairs = complete_for_sums(pairs, workers)._replace(
        layout="matrix", result_type=arithmetic_type(pairs.result_type)
    )
    share = share_of(report, total / (pairs.count_a * pairs.count_b))
    search = Search(pairs, own_offset, workers, share)
    if weights and (merged := merge_copies(pairs, search.is_symmetric, weights, workers)):
        return _count_merged(search, *merged, edges, weights, producers)
    return _count_near(search, edges, weights, producers)


def _count_near(
    search: Search,
    edges: NDArray[np.float64],
    weights: list[NDArray[np.float64]],
    producers: Producers,
) -> NDArray[Any]:
    pairs = search.pairs
    radius = edges[-1] if pairs.metric.is_signed else max(edges[-1], 0.0)
    radii = np.broadcast_to(radius, pairs.count_a)
    histogram: Any = functools.partial(Histogram, edges=edges)
    if weights:
        sides = [Weights(side) for side in weights]
        histogram = functools.partial(
            WeightedHistogram, edges=edges, of_queries=sides[0], of_candidates=sides[-1]
        )
    pair_cost = costs.WEIGHTED_PAIR if weights else costs.BINNED_PAIR
    need = Need(histogram, may_mirror=True, needs_scores=False, pair_cost=pair_cost)
    return near_pairs(search._replace(radii=radii), need, producers).counts()


def _count_merged(
    search: Search,
    queries: Merged,
    candidates: Merged,
    edges: NDArray[np.float64],
    weights: list[NDArray[np.float64]],
    producers: Producers,
) -> NDArray[np.float64]:
    pairs = search.pairs.with_sides(queries.rows, candidates.rows)
    report = share_of(search.report, search.pair_count / (pairs.count_a * pairs.count_b))
    search = search._replace(pairs=pairs, report=report)
    totals = [queries.totals(weights[0]), candidates.totals(weights[-1])]
    if not search.is_symmetric:
        return _count_near(search, edges, totals, producers)
    sums = np.zeros(len(edges) - 1)
    if pairs.count_a > 1:
        sums = _count_near(search, edges, totals, producers)
    # The pairs of copies, which are at their row's distance from itself.
    own = own_distances(pairs, queries.rows, search.workers).astype(np.float64)
    slots = edges.searchsorted(own, "right") - (own == edges[-1])
    with np.errstate(all="ignore"):
        products = queries.totals(weights[0] / 2 * queries.of_other_copies(weights[0]))
        for slot in np.unique(slots[(slots > 0) & (slots < len(edges))]):
            sums[slot - 1] += products[slots == slot].sum()
    return sums
