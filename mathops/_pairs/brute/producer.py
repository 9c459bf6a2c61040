"""The nominator of last resort: the distance engine computes every pair, a block at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source
from mathops._distance.cpu.plan import uses_tiles
from mathops._distance.cpu.sparse_plan import goes_dense, heavy_columns
from mathops._distance.cpu.store import make_source, threads_for
from mathops._neighbors.cpu import insertion
from mathops._neighbors.cpu.nearest_consumer import NearestSelector, bytes_per_query
from mathops._neighbors.cpu.within_consumer import WithinSelector
from mathops._pairs.consumer import Selector
from mathops._pairs.scoring import Margin, make_scorer, margin_of_blocks, scoring_nanoseconds
from mathops._pairs.search import Search
from mathops._pairs.survey import are_tied, come_ever_nearer, sample_in_order
from mathops._sparse_input.types import Compressed

from .block_sink import nominate_blocks

SMALL_SCRATCH = 2**25  # bytes that are allowed whatever the input's size
SELECTION_NANOSECONDS = 300  # for each neighbour: its rivals' nominations, its score and its sort
# A triangle offers each near pair to two rows, far apart in memory and shared between threads.
# It must save more than that costs for each neighbour.
TRIANGLE_NANOSECONDS_PER_NEIGHBOR = 500
TIE_NANOSECONDS = 120  # to offer a pair under a lock, and to score it alone
# A sample takes about 0.2 ms, which this many nanoseconds hide.
SAMPLED_FROM = 1e7


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
    k = indices.shape[1]
    for start, section in sections(search, bytes_per_query(k), distances.nbytes + indices.nbytes):
        rows = slice(start, start + section.pairs.count_a)
        _nearest_of_section(section, distances[rows], indices[rows])


def sections(search: Search, query_bytes: int, spare_bytes: int) -> list[tuple[int, Search]]:
    """Cut the queries so that their scratch is at most twice the input plus `spare_bytes`."""
    pairs = search.pairs
    input_bytes = pairs.a.nbytes + (0 if pairs.b is pairs.a else pairs.b.nbytes)
    step = max(max(2 * input_bytes + spare_bytes, SMALL_SCRATCH) // query_bytes, 1)
    return [(start, search.section(start, step)) for start in range(0, pairs.count_a, step)]


def _nearest_of_section(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
    pairs, k = search.pairs, indices.shape[1]
    source, margin = _source_and_margin(search)
    work = search.pair_count + indices.size * SELECTION_NANOSECONDS / source.pair_cost
    sample = sample_in_order(search) if work * source.pair_cost >= SAMPLED_FROM else None
    is_shuffled, is_tied = come_ever_nearer(sample), are_tied(search, sample, margin, k)
    if is_tied and not is_shuffled and insertion.insert(search, distances, indices, margin is None):
        return
    threads = threads_for(source, work, search.workers)
    selector = NearestSelector(make_scorer(search, threads), k, search.own_offset, threads)
    is_triangle = (search.is_symmetric and not is_tied) and (
        pairs.count_b * source.pair_cost >= k * TRIANGLE_NANOSECONDS_PER_NEIGHBOR
    )
    numbers = None
    if is_shuffled:
        numbers = np.random.default_rng(0).permutation(pairs.count_b)
        shuffled = pairs.b.take(numbers)
        pairs = pairs.with_sides(shuffled if is_triangle else pairs.a, shuffled)
        source, margin = _source_and_margin(search._replace(pairs=pairs))
    if is_tied and margin is not None:
        source, margin = make_source(pairs, search.workers, is_reproducible=True), None
    if sample is not None:  # once a query's ties have cost as much as scoring all its pairs would
        together = scoring_nanoseconds(pairs, sample)
        selector.most_ties = k + int(pairs.count_b * together / (together + TIE_NANOSECONDS))
    _nominate(search, source, margin, selector, is_triangle, numbers)
    selector.fill(distances, indices)
    if len(queries := selector.given_up()):
        del selector
        distances[queries], indices[queries] = _nearest_by_scores(search, queries, k)


def _nearest_by_scores(
    search: Search, queries: NDArray[np.intp], k: int
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Search for some of the queries with no margin, and for one more in case it is their own."""
    pairs = search.pairs.with_sides(search.pairs.a.take(queries), search.pairs.b)
    again, shape = Search(pairs, None, search.workers, None), (len(queries), k + 1)
    distances, indices = np.empty(shape, pairs.result_type), np.empty(shape, np.intp)
    source = make_source(pairs, search.workers, is_reproducible=True)
    threads = threads_for(source, again.pair_count, search.workers)
    selector = NearestSelector(make_scorer(again, threads), k + 1, None, threads)
    nominate_blocks(source, None, selector, False, None, None)
    selector.fill(distances, indices)
    own = -1 if search.own_offset is None else queries[:, np.newaxis] + search.own_offset
    kept = np.argsort(indices == own, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, kept, axis=1), np.take_along_axis(indices, kept, axis=1)


def nearest_across(
    search: Search, split: int, distances: NDArray[Any], indices: NDArray[np.intp]
) -> None:
    """Give each row of one set its nearest on the other side of `split`, from one rectangle."""
    pairs, numbers = search.pairs, None
    sides = pairs.a.slice(0, split), pairs.a.slice(split, pairs.count_a - split)
    across = Search(pairs.with_sides(*sides), None, search.workers, None)
    backwards = across._replace(pairs=pairs.with_sides(*sides[::-1]))
    if any(come_ever_nearer(sample_in_order(way)) for way in (across, backwards)):
        numbers = np.arange(pairs.count_a)
        orders = np.split(numbers, [split])
        for order in orders:
            np.random.default_rng(0).shuffle(order)
        across = across._replace(pairs=pairs.with_sides(*map(pairs.a.take, orders)))
    source, margin = _source_and_margin(across)
    threads = threads_for(source, across.pair_count, search.workers)
    selector = NearestSelector(make_scorer(search, threads), indices.shape[1], None, threads)
    nominate_blocks(source, margin, selector, False, numbers, None, is_across=True)
    selector.fill(distances, indices)


def within(search: Search, radii: NDArray[Any]) -> Compressed:
    source, margin = _source_and_margin(search)
    threads = threads_for(source, search.pair_count, search.workers)
    is_triangle = search.is_symmetric and radii.strides == (0,)
    scorer = make_scorer(search, threads)
    selector = WithinSelector(scorer, radii, search.own_offset, threads, is_mirrored=is_triangle)
    _nominate(search, source, margin, selector, is_triangle, None)
    return selector.graph()


def _source_and_margin(search: Search) -> tuple[Source, Margin | None]:
    """Plan the blocks. There is no margin if their distances are the scorer's own."""
    pairs = search.pairs
    is_sparse = pairs.a.is_sparse or pairs.b.is_sparse
    if (uses_tiles(pairs) or pairs.metric.definition.needs_matrix) and (
        not is_sparse or goes_dense(pairs) or heavy_columns(pairs) is not None
    ):
        source = make_source(pairs, search.workers)
        if source.is_reproducible:
            return source, None
        if (margin := margin_of_blocks(pairs, source)) is not None:
            return source, margin
    return make_source(pairs, search.workers, is_reproducible=True), None


def _nominate(
    search: Search,
    source: Source,
    margin: Margin | None,
    selector: Selector,
    is_triangle: bool,
    numbers: NDArray[np.intp] | None,
) -> None:
    report: Report = search.report
    if is_triangle and report is not None:
        report(search.pairs.count_a)
        report = _twice(report)
    nominate_blocks(source, margin, selector, is_triangle, numbers, report)


def _twice(report: Callable[[int], object]) -> Report:
    return lambda pairs: report(2 * pairs)
