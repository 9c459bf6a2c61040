"""Cuts a filtered search into parts that have less to filter.

The candidates in a narrow mask are copied, to be searched as a set of their own. A label that
most candidates have is a mask for the queries that share it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.rows import Rows

from . import costs
from .inverted.producer import InvertedIndex
from .listed.producer import ListedRows
from .producer import Producer
from .search import Labels, Search
from .set_aside import FEWEST_PAIRS, FEWEST_QUERIES
from .survey import CANDIDATES, NEAREST, Survey, sample_numbers
from .tree.producer import KdTree

COMMON_SHARE = 1 / 4  # of the candidates, from which their label is common
MOST_MIXED_SHARE = 0.6  # of a query's near rows that have its label
LARGEST_LEFT = 0.6  # share of the pairs; if more are left, a split loses more by symmetry


class Part(NamedTuple):
    """A search of some queries, and their numbers in the whole search."""

    search: Search
    queries: NDArray[np.intp] | slice


def gathering_pays(producer: Producer) -> bool:
    """Tell whether the cheapest producer so far would gain from a copy of the rows in the mask."""
    search, need, pairs = producer.search, producer.need, producer.pairs
    if not (share := producer.survey.share_in_mask):
        return True
    has_own = search.own_offset is not None
    copying = costs.GATHER_BYTE * (share * pairs.b.nbytes + has_own * pairs.a.nbytes)
    gathering = costs.GATHER_SETUP + copying
    gathering += costs.GATHER_NEIGHBOR * pairs.count_a * need.neighbors
    if isinstance(producer, ListedRows):  # which skips the other rows too
        return gathering + share * producer.brute_cost < producer.cost
    building = producer.build_cost()
    unpaid = 0 if producer.is_built else building
    # The cost of an inverted index leaves out the work that it has in common with brute force.
    omits_shared_work = isinstance(producer, InvertedIndex)
    running = producer.brute_cost if omits_shared_work else max(producer.cost - unpaid, 0)
    masked, gain = unpaid + running, share
    if isinstance(producer, KdTree):  # whose walks take about as long among fewer rows
        masked, gain = masked + min(producer.mask_costs()), 1
        gathering += search.is_symmetric * (1 - share) * building
    elif search.is_symmetric and need.neighbors:  # the rows outside the mask share no pairs
        gain = share * (2 - share)
    if need.mirrors(search._replace(where=None)) and not producer.is_fused:
        gain *= 1 - share / 2  # those inside it share theirs, as they cannot under a mask
    return gathering + min(share * building + gain * running, share * producer.brute_cost) < masked


def gathered_parts(search: Search, numbers: NDArray[np.intp]) -> Iterator[Part]:
    """`numbers` lists the mask, and may be empty. Queries that are in it get a part to themselves.

    They are then a run of the new candidates, as all queries were of the old. The progress of the
    pairs outside the mask is reported at the end.
    """
    pairs, first, labels = search.pairs, search.own_offset, search.labels
    assert search.where is not None
    rows = pairs.b.take(numbers, search.workers)
    if labels is not None:
        others = numbers if labels.of_candidates is None else labels.of_candidates[numbers]
        labels = Labels(labels.of_queries, others)
    whole = search._replace(pairs=pairs.with_sides(pairs.a, rows), labels=labels, where=None)
    if len(numbers) and first is None:
        yield Part(whole, slice(None))
    elif len(numbers) and first is not None:
        is_inside = search.where[first : first + pairs.count_a]
        if len(queries := np.flatnonzero(is_inside)):
            start = int(numbers.searchsorted(first))
            own = rows if len(queries) == len(rows) else rows.slice(start, len(queries))
            yield Part(_of_queries(whole, queries, own, start), queries)
        if len(queries := np.flatnonzero(~is_inside)):
            yield Part(_of_queries(whole, queries, pairs.a.take(queries, search.workers)), queries)
    if search.report is not None:
        search.report(pairs.count_a * (pairs.count_b - len(numbers)))


def common_labels(search: Search) -> list[int]:
    """List the labels whose queries had better search apart, going by a sample."""
    is_large = search.pairs.count_a >= FEWEST_QUERIES and search.pair_count >= FEWEST_PAIRS
    if search.labels is None or search.labels.of_candidates is None or not is_large:
        return []
    own, others = (x[sample_numbers(len(x), CANDIDATES)] for x in search.labels if x is not None)
    labels, counts = np.unique(others, return_counts=True)
    is_common = counts >= COMMON_SHARE * len(others)
    excluded = (own[:, np.newaxis] == labels[is_common]).mean(axis=0) @ counts[is_common]
    if 1 - excluded / len(others) > LARGEST_LEFT or _are_mixed(search):
        return []
    return labels[is_common].tolist()


def _are_mixed(search: Search) -> bool:
    """Tell whether rows of other labels are near enough that passing over its own costs little."""
    survey = Survey(search._replace(labels=None, own_offset=None), 0)
    assert search.labels is not None
    own, others = search.labels
    assert others is not None
    nearest = survey.candidates[np.argsort(survey.distances, axis=1)[:, :NEAREST]]
    return bool((others[nearest] == own[survey.queries, np.newaxis]).mean() < MOST_MIXED_SHARE)


def parts_by_label(search: Search, common: list[int]) -> Iterator[Part]:
    """Give the queries of each of these labels a mask in its place. The others come last."""
    assert search.labels is not None
    own, others = search.labels
    assert others is not None
    for label in common:
        if len(queries := np.flatnonzero(own == label)):
            where = (others != label) & (True if search.where is None else search.where)
            part = search.take(queries)._replace(report=search.report, labels=None, where=where)
            yield Part(part, queries)
    if len(queries := np.flatnonzero(~np.isin(own, common))):
        yield Part(search.take(queries)._replace(report=search.report), queries)


def _of_queries(
    search: Search, queries: NDArray[np.intp], rows: Rows, own_offset: int | None = None
) -> Search:
    radii, labels = search.radii, search.labels
    if radii is not None:
        radii = radii[: len(queries)] if radii.strides == (0,) else radii[queries]
    return search._replace(
        pairs=search.pairs.with_sides(rows, search.pairs.b),
        own_offset=own_offset,
        radii=radii,
        labels=labels and labels._replace(of_queries=labels.of_queries[queries]),
    )
