"""Single linkage in few columns, where a k-d tree leaves out nearly all pairs."""

import math

import numpy as np

from mathops._base.progress import Report
from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT64
from mathops._distance.cpu.sparse_plan import to_dense
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._pairs.embedding import Embedding, embed
from mathops._pairs.tree.kd_tree import Tree
from mathops._pairs.tree.producer import blocks_nanoseconds
from mathops._pairs.tree.tree_build import build_tree

from .cpu.tree_spanning import TreeSpanning
from .distances import distances_between
from .types import Merges

MOST_COLUMNS = 12  # beyond, the tree seldom repays its probe
FEWEST_ROWS = 500  # fewer are done before their tree is built
PROBED_LEAVES = 32
WALKS = 4  # all rounds together cost about as much as listing each point's nearest this often
LARGEST_GAP = 2.0**500  # its square, summed over the columns, stays in range
SMALLEST_SQUARE = 2.0**-960  # may have lost digits to underflow


def span_by_tree(pairs: Pairs, workers: int | None, report: Report) -> Merges | None:
    """Return None if no tree ranks pairs as the metric does, or the blocks would be faster."""
    if not isinstance(pairs.metric, BoundMetric):
        return None
    if pairs.count_a < FEWEST_ROWS or pairs.a.width > MOST_COLUMNS:
        return None
    if pairs.a.is_sparse:
        pairs = pairs.map_rows(to_dense, "dense")
    embedding = _faithful_embedding(pairs)
    if embedding is None:
        return None
    coordinates = embedding.place(pairs.a, workers)
    tree = build_tree(coordinates, embedding.p, embedding.scale, embedding.half_box, None, workers)
    edges = _span(tree, blocks_nanoseconds(pairs), workers, report)
    if edges is None:
        return None
    first, second, lengths = edges
    heights = distances_between(pairs, first, second, workers)
    if embedding.keeps_rows and embedding.p == 2 and heights[lengths < SMALLEST_SQUARE].any():
        return None
    return Merges(first, second, heights)


def _faithful_embedding(pairs: Pairs) -> Embedding | None:
    """A search needs the tree's lengths only to bound distances. Here they must rank them."""
    definition = pairs.metric.definition
    if definition.is_p_norm:
        embedding = embed(pairs)
        if embedding is not None and pairs.a.width == 1:  # all norms agree, and this has no squares
            return embedding._replace(p=math.inf)
        return embedding if embedding is not None and embedding.p == pairs.metric.p else None
    if definition.error == "conditioned" or pairs.arithmetic.itemsize > FLOAT64.itemsize:
        return None
    return embed(pairs._replace(arithmetic=FLOAT64, result_type=FLOAT64))  # for unit vectors


def _span(tree: Tree, budget: float, workers: int | None, report: Report) -> Merges | None:
    """The heights are the tree's lengths. `budget` is in nanoseconds for each row."""
    rows, nodes, boxes = tree.parts()
    if tree.regular_count < tree.row_count:
        return None
    with np.errstate(over="ignore"):
        if not (np.diff(boxes[0]).ravel() * tree.scale < LARGEST_GAP).all():
            return None
    leaves = np.flatnonzero(nodes["children"] <= 0).astype(np.int32)
    leaves = leaves[nodes["start"][leaves].argsort()]
    job, sample = TreeSpanning(tree), leaves[spread_over(len(leaves), PROBED_LEAVES)]
    nanoseconds = WALKS * job.probe(sample) * len(leaves) / len(sample)
    if nanoseconds > budget * len(rows):
        return None
    first, second, lengths = job.span(leaves, thread_count(workers, nanoseconds), report).edges()
    del job
    return Merges(rows[first].astype(np.intp), rows[second].astype(np.intp), lengths)
