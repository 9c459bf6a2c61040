"""A k-d tree with tight boxes, which never changes once it is built."""

import numpy as np

from mathops._simd.targets cimport FLOAT32, FLOAT64
from mathops._simd.tree_api cimport (
    LARGEST_SIZE, MOST_TREE_COLUMNS, PACKET_SIZE, PERIODIC_GAP, PLAIN_GAP, SCALED_GAP,
    SUM_OF_SIZES, SUM_OF_SQUARES,
)

MOST_COLUMNS = MOST_TREE_COLUMNS
PACKET_ROWS = PACKET_SIZE
MOST_ROWS = 2**30  # positions and node numbers are int32
NODE = np.dtype([("start", np.int32), ("stop", np.int32), ("children", np.int32)])


cdef class Tree:
    """The parts that `tree_build.build_tree` makes, and the norm in which walks measure.

    `points` has a row for each column, and holds the coordinates in the tree's order.
    """

    def __init__(self, points, rows, nodes, boxes, p, scale, half_box):
        self.points, self.rows, self.nodes, self.boxes = points, rows, nodes, boxes
        self.row_count = len(rows)
        self.regular_count = self.nodes[0].stop if len(nodes) else 0
        self.real = FLOAT32 if points.itemsize == 4 else FLOAT64
        self.norm = {1: SUM_OF_SIZES, 2: SUM_OF_SQUARES, np.inf: LARGEST_SIZE}[p]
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

    def parts(self):
        """Return the row at each position, the nodes and their boxes."""
        return np.asarray(self.rows), np.asarray(self.nodes), np.asarray(self.boxes)
