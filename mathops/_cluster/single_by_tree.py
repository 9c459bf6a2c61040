"""Single linkage on a k-d tree whose own lengths rank pairs as the metric does."""

import math

import numpy as np

from mathops._base.progress import Report
from mathops._distance.pairs import Pairs
from mathops._pairs.tree.kd_tree import Tree
from mathops._pairs.tree.producer import KdTree

from .core_distances import CoreDistances, nearest_at_rank
from .cpu.tree_spanning import TreeSpanning
from .distances import distances_between
from .types import Merges

LARGEST_DIFFERENCE = 2.0**500  # its square, summed over the columns, stays in range
SMALLEST_SQUARE = 2.0**-960  # may have lost digits to underflow


def span_by_tree(producer: KdTree, pairs: Pairs, rank: int, report: Report) -> Merges | None:
    """Return None if the tree's lengths only bound the distances, or leave float64's range."""
    tree, embedding, definition = producer.index, producer.embedding, pairs.metric.definition
    rows, nodes, boxes = tree.parts()
    p = embedding.p
    if definition.is_p_norm and pairs.a.width == 1:  # all norms agree, and this has no squares
        p = math.inf
    elif definition.is_p_norm and p != pairs.metric.p:
        return None
    if not definition.is_p_norm and (definition.needs_matrix or tree.points.itemsize < 8):
        return None
    with np.errstate(over="ignore"):
        if (
            tree.regular_count < tree.row_count
            or not (np.diff(boxes[0]).ravel() * tree.scale < LARGEST_DIFFERENCE).all()
        ):
            return None

    tree = Tree(tree.points, rows, nodes, boxes, p, tree.scale, tree.half_box)
    job, search = TreeSpanning(tree, rank, producer.threads()), producer.search
    core_points = job.list_all()
    if len(unsettled := np.flatnonzero(core_points < 0)):
        # Its own row is among a query's nearest, or ties with them at 0.
        queries = search._replace(own_offset=None).take(rows[unsettled].astype(np.intp))
        positions = np.empty_like(rows)
        positions[rows] = np.arange(len(rows))
        core_points[unsettled] = positions[nearest_at_rank(queries, rank + 1, report)[1]]
    first, second, lengths, core_rows = job.span(report)
    del job
    merges = Merges(first, second, distances_between(pairs, first, second, search.workers))
    if rank:
        cores = distances_between(pairs, np.arange(len(rows)), core_rows, search.workers)
        CoreDistances(rank, cores).raise_merges(merges, search.workers)
    if embedding.keeps_rows and p == 2 and merges.heights[lengths < SMALLEST_SQUARE].any():
        return None
    return merges
