"""The graph of a search.

The candidates are joined into *blocks* as large as a chunk may be, so that each query meets few
indexes. The queries are cut into *bands* by their work, and a task searches one block for one band.

A set against itself may need only half its pairs, but whether an index does better is known only
once the rows are read. So it gets a *tile* for each two bands. If neither's block has an index, the
tile computes their pairs once, for both. Otherwise the same task searches each band's block for a
*share* of the other band.
"""

import itertools
import math
import operator
from typing import Any, NamedTuple

from mathops._distance.parameters import CallableMetric

from . import _search_tasks as tasks
from . import _sizes
from ._call import Call
from ._candidates import Candidates, indexed_candidates
from ._graph import Ref, ranges_of, with_rows
from ._sizes import Chunks, block_rows, split_chunks, task_count

FEWEST_INDEXED_QUERIES = 2500  # fewer do not repay making cells
FEWEST_SHARE_ROWS = 4096  # fewer queries have too little in common to share their visits
# A tree takes about this for a query, times its neighbours plus five, times two for each column.
TREE_NANOSECONDS, WIDEST_EXPECTED_TREE = 5, 12
TREE_CORES = "power", "unit_square", "chords", "quadratic"
TILE_NANOSECONDS_PER_NEIGHBOR = 500  # to select it anew in each tile, and to merge it


class Layout(NamedTuple):
    """The rows of each band and each block. For one set, each band lies within a block."""

    bands: Chunks
    blocks: Chunks
    has_tiles: bool = False


def plan_search(call: Call, k: int, most_rows: int, is_mutual: bool) -> Layout:
    """Cut a search for about `k` neighbours, with at most `most_rows` queries in a band.

    `is_mutual` says that a pair's distance serves both its rows alike, if they are of one set.
    """
    count_a, count_b, blocks = len(call.a), len(call.b), block_rows(call.b)
    by_pairs = count_b * call.pair_nanoseconds
    per_query = min(by_pairs, len(blocks) * _tree_nanoseconds(call, k))
    if is_mutual and per_query == by_pairs and _is_symmetric(call):
        tiles = task_count(count_a * by_pairs / 2)
        rows = min(math.ceil(count_a / math.isqrt(2 * tiles)), most_rows)
        saved = min(rows, max(blocks)) * call.pair_nanoseconds / 2
        if saved > k * TILE_NANOSECONDS_PER_NEIGHBOR:
            bands = split_chunks(blocks, rows)
            return Layout(bands, blocks, has_tiles=len(bands) > 1)

    wanted = task_count(count_a * per_query)
    rows = math.ceil(count_a * len(blocks) / wanted)
    if rows < _sizes.FEWEST_BAND_ROWS:  # so few queries are split by their candidates too
        rows = _sizes.FEWEST_BAND_ROWS
        blocks = split_chunks(blocks, math.ceil(count_b * max(count_a / rows, 1) / wanted))
    rows = min(rows, most_rows)
    joined = blocks if call.is_one_set else block_rows(call.a)
    return Layout(split_chunks(joined, rows), blocks)


def _tree_nanoseconds(call: Call, k: int) -> float:
    width, metric = call.b.shape[1], call.metric
    if isinstance(metric, CallableMetric) or call.is_sparse or width > WIDEST_EXPECTED_TREE:
        return math.inf
    has_tree = metric.definition.core in TREE_CORES and metric.p >= 1 and call.dtype.itemsize <= 8
    return TREE_NANOSECONDS * (k + 5) * 2**width if has_tree else math.inf


def _is_symmetric(call: Call) -> bool:
    """A function may not be, and long double is searched a whole row at a time."""
    is_named = not isinstance(call.metric, CallableMetric)
    return call.is_one_set and is_named and call.dtype.itemsize <= 8


def add_search(call: Call, layout: Layout, goals: list[Any]) -> list[Ref]:
    """Return the neighbours of each band, given each band's `Nearest` or `Within`."""
    graph = call.graph
    is_shared = len(layout.bands) > 1 and len(call.a) >= FEWEST_INDEXED_QUERIES
    make = indexed_candidates if is_shared else Candidates
    matrices = graph.blocks(with_rows(call.b, layout.blocks))
    blocks = [
        graph.add(make, call.arguments, matrix, rows.start)
        for matrix, rows in zip(matrices, ranges_of(layout.blocks), strict=True)
    ]
    if layout.has_tiles:
        by_block = _add_tiles(call, layout, goals[0], blocks)
    else:
        bands = graph.blocks(with_rows(call.a, layout.bands))
        firsts = [rows.start if call.is_one_set else None for rows in ranges_of(layout.bands)]
        by_block = [
            [graph.add(tasks.search, goal, queries, first, block) for block in blocks]
            for goal, queries, first in zip(goals, bands, firsts, strict=True)
        ]
    return [
        graph.merge(tasks.merge, found, goal) for goal, found in zip(goals, by_block, strict=True)
    ]


def _add_tiles(call: Call, layout: Layout, goal: Any, blocks: list[Ref]) -> list[list[Ref]]:
    """Return, for each band, its neighbours in each block."""
    graph, bands = call.graph, ranges_of(layout.bands)
    members = [
        [i for i, band in enumerate(bands) if band.start in rows]
        for rows in ranges_of(layout.blocks)
    ]
    homes = {i: home for home, some in enumerate(members) for i in some}

    def side(i: int, j: int) -> tuple[Ref, tasks.Side]:
        others = members[homes[j]]
        return blocks[homes[i]], tasks.Side(bands[i], _share(bands[i], j - others[0], len(others)))

    parts = {}
    for i, j in itertools.combinations_with_replacement(range(len(bands)), 2):
        tile = graph.add(tasks.search_tile, goal, *side(i, j), *side(j, i))
        parts[i, j] = graph.add(operator.getitem, tile, 0)
        if i != j:
            parts[j, i] = graph.add(operator.getitem, tile, 1)

    def found(i: int, others: list[int]) -> Ref:
        joined = graph.merge(tasks.join_parts, [parts[i, j] for j in others], goal)
        return graph.add(getattr, joined, "found")

    return [[found(i, others) for others in members] for i in range(len(bands))]


def _share(band: range, place: int, tile_count: int) -> range:
    """Deal a band out to the first of some tiles. The others get nothing."""
    count = min(max(len(band) // FEWEST_SHARE_ROWS, 1), tile_count)
    return band[len(band) * place // count : len(band) * (place + 1) // count]
