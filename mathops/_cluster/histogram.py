"""Histograms of distances: by the tree, by a radius search, or over all pairs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.reader import as_real_array
from mathops._base.threads import check_workers
from mathops._base.validation import FLOAT16
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.run import complete
from mathops._neighbors.cpu import by_tree as tree_search
from mathops._pairs import choose
from mathops._pairs.search import Search
from mathops._pairs.survey import sampled_distances
from mathops._pairs.tree.producer import get_ready
from mathops._pairs.tree.tree_scan import TreeFeed

from .cpu.binning import Histogram
from .cpu.feed import Feed
from .types import share_of

FEWEST_SEARCHED_PAIRS = 2**25  # fewer are counted before a search would be set up
SAMPLE = 256, 512  # queries and candidates: at most 0.4% of those pairs
STORED_PER_ROW = 32  # entries of a graph, which keep its memory linear


def read_edges(bins: Any) -> NDArray[np.float64]:
    if isinstance(bins, str) or not (edges := as_real_array(bins, "bins")).ndim:
        raise TypeError(
            f"bins must be the edges, as the distances' range is not known beforehand; got "
            f"{bins!r}. For n equal bins, use np.linspace(0, largest, n + 1)"
        )
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(f"bins must be a vector of two edges or more, got shape {edges.shape}")
    with np.errstate(over="ignore"):
        edges = edges.astype(np.float64)
    for at in np.flatnonzero(~(edges[:-1] <= edges[1:]))[:1]:
        raise ValueError(f"bins must increase monotonically, got {edges[at]} and {edges[at + 1]}")
    return edges


def count_distances(
    pairs: Pairs, total: int, edges: NDArray[np.float64], workers: int | None, report: Report
) -> NDArray[np.int64]:
    if not total:
        check_workers(workers)
        return np.zeros(len(edges) - 1, np.int64)
    pairs = complete(pairs, workers)
    if isinstance(pairs.metric, BoundMetric) and pairs.arithmetic.itemsize <= 8:
        if pairs.result_type == FLOAT16:  # a search ranks before it rounds
            pairs = pairs._replace(result_type=pairs.arithmetic)
        is_triangle = pairs.layout == "condensed"
        share = share_of(report, total / (pairs.count_a * pairs.count_b))
        search = Search(pairs._replace(layout="matrix"), 0 if is_triangle else None, workers, share)
        for count in (_count_by_tree, _count_by_search) if 0 <= edges[-1] < np.inf else ():
            if (counts := count(search, edges)) is not None:
                return counts
    source = make_source(pairs, workers)
    threads = threads_for(source, total, workers)
    histogram = Histogram(edges, total, threads)
    Feed(source, histogram, threads, report).run_pairs(pairs.layout == "condensed")
    return histogram.counts()


def _count_by_tree(search: Search, edges: NDArray[np.float64]) -> NDArray[np.int64] | None:
    ready = get_ready(search._replace(own_offset=None), lambda job, _: TreeFeed(edges[-1], *job))
    if ready is None:
        return None
    histogram = Histogram(edges, search.pair_count, ready.threads)
    ready.job.feed(ready.queries, histogram, search.is_symmetric, ready.threads, search.report)
    return histogram.counts()


def _count_by_search(search: Search, edges: NDArray[np.float64]) -> NDArray[np.int64] | None:
    """If so few pairs are in reach that they can be stored, let a radius search skip the rest."""
    pairs = search.pairs
    if search.pair_count < FEWEST_SEARCHED_PAIRS:
        return None
    share = (sampled_distances(search, *SAMPLE)[1] <= edges[-1]).mean()
    if share * search.pair_count > STORED_PER_ROW * (pairs.count_a + pairs.count_b):
        return None
    with np.errstate(over="ignore", under="ignore"):
        radius = np.nextafter(edges[-1].astype(pairs.result_type), np.inf)
    for nominator in choose.NOMINATORS:
        if nominator is tree_search:  # which has declined already
            continue
        graph = nominator.within(search, np.broadcast_to(radius, pairs.count_a))
        if graph is not None:
            histogram = Histogram(edges, len(graph.data), 1)
            histogram.add(graph.data.astype(np.float64, copy=False))
            return histogram.counts() // (1 + search.is_symmetric)
    return None
