"""The graph of a search.

The candidates are joined into *blocks* as large as a chunk may be, so that each query meets few
indexes. The queries are cut into *bands* by their work, and a task searches one block for one band.
"""

import math
from typing import Any, NamedTuple

from mathops._base.reader import as_real_array
from mathops._neighbors.filters import check_labels, check_where, examples_of_kinds, sides_of_labels
from mathops._pairs import costs
from mathops._pairs.embedding import is_embeddable
from mathops._pairs.tree.kd_tree import MOST_COLUMNS

from . import _search_tasks as tasks
from . import _sizes
from ._call import Call
from ._candidates import Candidates
from ._graph import Ref, as_dask, ranges_of, read_compared, with_rows
from ._sizes import Chunks, block_rows, split_chunks, task_count

FEWEST_INDEXED_QUERIES = 2500  # for fewer, building an index costs more than it saves


class Layout(NamedTuple):
    """The rows of each band and each block. For one set, each band lies within a block."""

    bands: Chunks
    blocks: Chunks


class LazyFilters(NamedTuple):
    """Dask arrays, or None. Each task matches the labels of its own two blocks, by value."""

    where: Any
    query_labels: Any = None
    labels: Any = None


def read_filters(call: Call, where: Any, exclude_same: Any) -> LazyFilters:
    if where is not None:
        where = as_dask(where, "where", as_real_array)
        check_where(where, len(call.b))
    if exclude_same is None:
        return LazyFilters(where)
    sides = sides_of_labels(exclude_same, call.is_one_set)
    labels = [as_dask(x, name, read_compared) for name, x in sides.items()]
    for name, x, rows in zip(sides, labels, (call.a, call.b), strict=False):
        check_labels(x.shape, len(rows), name)
    return LazyFilters(where, labels[0], labels[-1])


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


def add_search(call: Call, layout: Layout, goals: list[Any], filters: LazyFilters) -> list[Ref]:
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

    def cut(x: Any, chunks: Chunks) -> list[Any]:
        return [None] * len(chunks) if x is None else graph.blocks(with_rows(x, chunks))

    masks, labels = cut(filters.where, layout.blocks), cut(filters.labels, layout.blocks)
    own_labels = cut(filters.query_labels, layout.bands)
    if filters.labels is not None and not call.is_one_set:
        examples = [
            graph.merge(tasks.join_examples, [graph.add(examples_of_kinds, x, 1) for x in side])
            for side in (own_labels, labels)
        ]
        goals = [graph.add(tasks.checked_goal, goal, *examples) for goal in goals]
    return [
        graph.merge(
            tasks.merge,
            [
                graph.add(tasks.search, goal, queries, first, own, others, mask, block)
                for block, mask, others in zip(blocks, masks, labels, strict=True)
            ],
            goal,
        )
        for goal, queries, first, own in zip(goals, bands, firsts, own_labels, strict=True)
    ]
