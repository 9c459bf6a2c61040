"""A k-d tree with tight boxes, which never changes once it is built."""

import numpy as np

from mathops._base.runtime cimport CACHE_LINE, round_up
from mathops._simd.targets cimport FLOAT32, FLOAT64
from mathops._simd.tree_api cimport (
    LARGEST_SIZE, MOST_TREE_COLUMNS, PACKET_SIZE, PERIODIC_GAP, PLAIN_GAP, SCALED_GAP,
    SUM_OF_SIZES, SUM_OF_SQUARES, TREE_PADDING,
)

MOST_COLUMNS = MOST_TREE_COLUMNS
PACKET_ROWS = PACKET_SIZE
MOST_ROWS = 2**30  # positions and node numbers are int32
NODE = np.dtype([("start", np.int32), ("stop", np.int32), ("children", np.int32)])
NORMS = {1: SUM_OF_SIZES, 2: SUM_OF_SQUARES, np.inf: LARGEST_SIZE}


def empty_points(count, width, dtype):
    # An odd number of cache lines keeps the columns in different sets of the cache.
    line = CACHE_LINE // dtype.itemsize
    return np.empty((width, round_up(count + TREE_PADDING, 2 * line) + line), dtype)


cdef class Tree:
    """The parts that `tree_build.build_tree` makes, and the norm in which walks measure.

    `points` has a row for each column, and holds the coordinates in the tree's order.
    """

    def __init__(self, points, rows, nodes, boxes, p, scale, half_box):
        self.points, self.rows, self.nodes, self.boxes = points, rows, nodes, boxes
        self.row_count = self.candidate_count = len(rows)
        self.regular_count = self.nodes[0].stop if len(nodes) else 0
        self.real = FLOAT32 if points.itemsize == 4 else FLOAT64
        self.norm = NORMS[p]
        self.scale, self.half_box = scale, half_box
        if np.isfinite(half_box).any():
            self.gap = PERIODIC_GAP
        else:
            self.gap = PLAIN_GAP if (scale == 1).all() else SCALED_GAP

        cdef const unsigned char[:, ::1] stored = points.view(np.uint8)
        cdef const double[::1] scales = scale, half_boxes = half_box
        self.space = Space(&stored[0, 0], points.shape[1], len(points), &scales[0], &half_boxes[0])

    @property
    def nbytes(self):
        return self.points.nbytes + self.rows.nbytes + self.nodes.nbytes + self.boxes.nbytes

    def restricted(self, where):
        """Return a tree of the rows in a mask. It shares the boxes, and has empty nodes."""
        rows, nodes, boxes = self.parts()
        is_kept = where.take(rows)
        kept, before = np.flatnonzero(is_kept), np.zeros(len(rows) + 1, np.int32)
        np.cumsum(is_kept, out=before[1:])
        nodes = nodes.copy()
        nodes["start"], nodes["stop"] = before.take(nodes["start"]), before.take(nodes["stop"])
        points = empty_points(len(kept), len(self.points), self.points.dtype)
        points[:, len(kept) :] = 0
        for old, new in zip(self.points, points):
            old.take(kept, out=new[: len(kept)], mode="clip")  # the default mode would buffer
        p = next(p for p, norm in NORMS.items() if norm == self.norm)
        cdef Tree tree = Tree(points, rows.take(kept), nodes, boxes, p, self.scale, self.half_box)
        tree.candidate_count = self.candidate_count
        return tree

    def parts(self):
        """Return the row at each position, the nodes and their boxes."""
        return np.asarray(self.rows), np.asarray(self.nodes), np.asarray(self.boxes)
