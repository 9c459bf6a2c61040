"""The graph of a search.

The candidates are joined into *blocks* as large as a chunk may be, so that each query meets few
indexes. The queries are cut into *bands* by their work, and a task searches one block for one band.
"""

import math
from typing import Any, NamedTuple

from mathops._pairs import costs
from mathops._pairs.embedding import is_embeddable
from mathops._pairs.tree.kd_tree import MOST_COLUMNS

from . import _search_tasks as tasks
from . import _sizes
from ._call import Call
from ._candidates import Candidates
from ._graph import Ref, ranges_of, with_rows
from ._sizes import Chunks, block_rows, split_chunks, task_count

FEWEST_INDEXED_QUERIES = 2500  # fewer do not repay making cells


class Layout(NamedTuple):
    """The rows of each band and each block. For one set, each band lies within a block."""

    bands: Chunks
    blocks: Chunks


def plan_search(call: Call, k: int, most_rows: int) -> Layout:
    """Cut a search for about `k` neighbours, with at most `most_rows` queries in a band."""
    count_a, count_b, blocks = len(call.a), len(call.b), block_rows(call.b)
    per_query, width = count_b * call.pair_nanoseconds, call.b.shape[1]
    if (
        not call.is_sparse
        and width <= MOST_COLUMNS
        and is_embeddable(call.metric, call.dtype.itemsize)
    ):
        per_query = min(per_query, len(blocks) * costs.tree_query(width, k))
    wanted = task_count(count_a * per_query)
    rows = math.ceil(count_a * len(blocks) / wanted)
    if rows < _sizes.FEWEST_BAND_ROWS:  # so few queries are split by their candidates too
        rows = _sizes.FEWEST_BAND_ROWS
        blocks = split_chunks(blocks, math.ceil(count_b * max(count_a / rows, 1) / wanted))
    rows = min(rows, most_rows)
    joined = blocks if call.is_one_set else block_rows(call.a)
    return Layout(split_chunks(joined, rows), blocks)


def add_search(call: Call, layout: Layout, goals: list[Any]) -> list[Ref]:
    """Return the neighbours of each band, given each band's `Nearest` or `Within`."""
    graph = call.graph
    is_shared = len(layout.bands) > 1 and len(call.a) >= FEWEST_INDEXED_QUERIES
    matrices = graph.blocks(with_rows(call.b, layout.blocks))
    blocks = [
        graph.add(Candidates, call.arguments, matrix, rows.start, is_shared)
        for matrix, rows in zip(matrices, ranges_of(layout.blocks), strict=True)
    ]
    bands = graph.blocks(with_rows(call.a, layout.bands))
    firsts = [rows.start if call.is_one_set else None for rows in ranges_of(layout.bands)]
    return [
        graph.merge(
            tasks.merge,
            [graph.add(tasks.search, goal, queries, first, block) for block in blocks],
            goal,
        )
        for goal, queries, first in zip(goals, bands, firsts, strict=True)
    ]
