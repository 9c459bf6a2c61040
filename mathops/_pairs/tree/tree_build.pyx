"""Builds a k-d tree on all threads.

The tree of a small sample becomes the top. One pass sorts the rows into its leaves, the
*buckets*, and each of those then grows into a subtree while it is in one core's cache. The
result does not depend on the number of threads.
"""

import numpy as np

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from .kd_tree import NODE, Tree, empty_points

from cython cimport floating
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memcpy

from mathops._base.runtime cimport Job, ceil_div, clamp
from mathops._pairs.tree.kd_tree cimport Node
from mathops._pairs.tree.tree_split cimport Splitter, Subtree
from mathops._simd.tree_api cimport PACKET_SIZE

# On one core, measured on random points.
NANOSECONDS_PER_ROW = 25
NANOSECONDS_PER_VALUE = 12

BUCKET_ROWS = 8192  # with a few columns, these stay in the second-level cache

cdef enum:
    FEWEST_BUCKETS = 32  # where the rows allow, so that many threads share a small tree evenly
    MOST_BUCKETS = 1024  # each is a stream of writes for every column
    SAMPLE_LEAF = 32
    SAMPLE_PER_BUCKET = 22  # the mean size of a sample's leaf
    MOST_CHUNKS = 256
    BATCH = 16  # rows that descend the top together, which hides the wait for each step


cdef struct Route:
    double pivot
    int32_t column
    int32_t below  # the next node for a coordinate below the pivot; the other follows it


def build_nanoseconds(row_count, width):
    return row_count * (NANOSECONDS_PER_ROW + NANOSECONDS_PER_VALUE * width)


def build_tree(
    coordinates, p=2, scale=None, half_box=None, originals=None, workers=None, leaf_size=0
):
    """Index the rows of a float32 or float64 array. Those that are not finite go in no node.

    Walks will measure in the p-norm, for p of 1, 2 or infinity, of the differences times `scale`.
    Where the coordinates stand for other rows, `originals` has those, so that only true copies are
    taken for copies. `leaf_size` asks for larger leaves than usual.
    """
    count, width = coordinates.shape
    scale = np.ones(width) if scale is None else np.array(scale, np.float64)
    half_box = np.full(width, np.inf) if half_box is None else np.array(half_box, np.float64)
    if originals is not None:
        originals = np.ascontiguousarray(originals).view(np.uint8)
    threads = thread_count(workers, build_nanoseconds(count, width))
    # Beside the shortest rows, nodes for leaves of one packet would take too much memory.
    row_bytes = width * coordinates.itemsize if originals is None else originals.shape[1]
    leaf_size = max(leaf_size, PACKET_SIZE if row_bytes > 8 else 2 * PACKET_SIZE)

    top = Top(coordinates, scale)
    points, rows = empty_points(count, width, coordinates.dtype), np.empty(count, np.int32)
    starts = Distribution(coordinates, top, points, rows).distribute(threads)
    points[:, count:] = 0
    if not starts.any():  # no row is finite
        return Tree(points, rows, np.empty(0, NODE), np.empty((0, width, 2)), p, scale, half_box)
    splitter = Splitter(points, rows, starts, top.depths, scale, originals, leaf_size, False)
    splitter.grow(threads)
    nodes, boxes = Assembly(top, splitter).assemble(threads)
    return Tree(points, rows, nodes, boxes, p, scale, half_box)


cdef class Top:
    """The tree of a sample. Each bucket holds a row of that sample, unless there is only one."""

    cdef Node[::1] nodes
    cdef Route[::1] routes  # a leaf leads to itself, by a pivot of NaN
    cdef uint16_t[::1] bucket_of_node
    cdef Py_ssize_t[::1] node_of_bucket
    cdef readonly object depths  # by bucket
    cdef Py_ssize_t bucket_count

    def __init__(self, coordinates, scale):
        count, width = coordinates.shape
        buckets = clamp(count // BUCKET_ROWS, min(FEWEST_BUCKETS, count // 512), MOST_BUCKETS)
        sample = coordinates[spread_over(count, buckets * SAMPLE_PER_BUCKET)]
        sample = sample[np.isfinite(sample).all(axis=1)]
        if not len(sample):
            sample = np.zeros((1, width), coordinates.dtype)
        points = empty_points(len(sample), width, sample.dtype)
        points[:, : len(sample)] = sample.T
        cdef Splitter splitter = Splitter(
            points, np.zeros(len(sample), np.int32), np.array([0, len(sample)], np.intp),
            np.zeros(1, np.intp), scale, None, SAMPLE_LEAF, True,
        )
        splitter.grow(1)

        node_count = splitter.subtrees[0].node_count
        self.nodes = np.empty(node_count, NODE)
        self.routes = np.empty(node_count, [("pivot", "f8"), ("column", "i4"), ("below", "i4")])
        self.bucket_of_node = np.empty(node_count, np.uint16)
        self.node_of_bucket = np.empty((node_count + 1) // 2, np.intp)
        self.depths = np.empty((node_count + 1) // 2, np.intp)
        self.copy_from(&splitter.subtrees[0], 0, 0)

    cdef int copy_from(self, const Subtree* tree, Py_ssize_t node, Py_ssize_t depth) except -1:
        cdef int32_t children = tree.nodes[node].children
        self.nodes[node] = tree.nodes[node]
        if children > 0:
            self.routes[node] = Route(tree.cuts[node].pivot, tree.cuts[node].column, children)
            self.copy_from(tree, children, depth + 1)
            self.copy_from(tree, children + 1, depth + 1)
        else:
            self.routes[node] = Route(NAN, 0, node)
            self.bucket_of_node[node] = self.bucket_count
            self.node_of_bucket[self.bucket_count] = node
            self.depths[self.bucket_count] = depth
            self.bucket_count += 1
        return 0


cdef class Distribution(Job):
    """A stable counting sort of the rows by bucket. Non-finite rows make one more bucket."""

    cdef Top top
    cdef bint is_narrow, is_counting
    cdef const float[:, :] narrow_input
    cdef const double[:, :] wide_input
    cdef float[:, ::1] narrow_points
    cdef double[:, ::1] wide_points
    cdef int32_t[::1] rows
    cdef uint16_t[::1] buckets  # by row
    cdef Py_ssize_t[:, ::1] cursors  # by chunk and bucket
    cdef Py_ssize_t chunk_rows

    def __init__(self, coordinates, Top top, points, rows):
        self.top, self.rows, self.is_narrow = top, rows, coordinates.itemsize == 4
        if self.is_narrow:
            self.narrow_input, self.narrow_points = coordinates, points
        else:
            self.wide_input, self.wide_points = coordinates, points

    def distribute(self, int threads):
        """Return the first position of each bucket."""
        cdef Py_ssize_t count = self.rows.shape[0], bucket_count = self.top.bucket_count + 1
        self.chunk_rows = max(ceil_div(count, MOST_CHUNKS), 64 * bucket_count)
        self.buckets = np.empty(count, np.uint16)
        counts = np.zeros((ceil_div(count, self.chunk_rows), bucket_count), np.intp)
        self.cursors, self.is_counting = counts, True
        self.execute(len(counts), threads)
        sizes = counts.sum(axis=0)
        starts = np.cumsum(sizes) - sizes
        self.cursors, self.is_counting = np.cumsum(counts, axis=0) - counts + starts, False
        self.execute(len(counts), threads)
        return starts

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.chunk_rows
        cdef Py_ssize_t stop = min(start + self.chunk_rows, self.rows.shape[0])
        if self.is_counting and self.is_narrow:
            count_rows(self, self.narrow_input, start, stop, self.cursors[task])
        elif self.is_counting:
            count_rows(self, self.wide_input, start, stop, self.cursors[task])
        elif self.is_narrow:
            move_rows(self, self.narrow_input, self.narrow_points, start, stop, self.cursors[task])
        else:
            move_rows(self, self.wide_input, self.wide_points, start, stop, self.cursors[task])


cdef void count_rows(
    Distribution job, const floating[:, :] coordinates, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t[::1] counts,
) noexcept nogil:
    cdef const Route* routes = &job.top.routes[0]
    cdef int32_t[BATCH] nodes
    cdef Py_ssize_t first = start, size, i, c, bucket
    cdef int32_t node, moved
    cdef floating zero
    while first < stop:
        size = min(<Py_ssize_t>BATCH, stop - first)
        for i in range(size):
            nodes[i] = 0
        moved = True
        while moved:
            moved = False
            for i in range(size):
                node = routes[nodes[i]].below + (
                    coordinates[first + i, routes[nodes[i]].column] >= routes[nodes[i]].pivot
                )
                moved |= node ^ nodes[i]
                nodes[i] = node
        for i in range(size):
            zero = 0
            for c in range(coordinates.shape[1]):
                zero *= coordinates[first + i, c]  # NaN unless all are finite
            bucket = job.top.bucket_of_node[nodes[i]] if zero == 0 else job.top.bucket_count
            job.buckets[first + i] = bucket
            counts[bucket] += 1
        first += size


cdef void move_rows(
    Distribution job, const floating[:, :] coordinates, floating[:, ::1] points,
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t[::1] cursors,
) noexcept nogil:
    cdef Py_ssize_t row, position, c
    for row in range(start, stop):
        position = cursors[job.buckets[row]]
        cursors[job.buckets[row]] = position + 1
        job.rows[position] = row
        for c in range(coordinates.shape[1]):
            points[c, position] = coordinates[row, c]


cdef class Assembly(Job):
    """Puts the top's nodes first, then each subtree but for its root, a leaf of the top."""

    cdef Top top
    cdef Splitter splitter
    cdef Node[::1] nodes
    cdef double[:, :, ::1] boxes
    cdef Py_ssize_t[::1] offsets  # by bucket: what to add to the number of a subtree's node

    def __init__(self, Top top, Splitter splitter):
        self.top, self.splitter = top, splitter

    def assemble(self, int threads):
        cdef Py_ssize_t bucket, node, first, c, count = self.top.nodes.shape[0]
        self.offsets = np.empty(self.top.bucket_count, np.intp)
        for bucket in range(self.top.bucket_count):
            self.offsets[bucket] = count - 1
            count += self.splitter.subtrees[bucket].node_count - 1
        nodes, boxes = np.empty(count, NODE), np.empty((count, self.splitter.space.width, 2))
        self.nodes, self.boxes = nodes, boxes
        self.execute(self.top.bucket_count, threads)
        for node in reversed(range(self.top.nodes.shape[0])):
            first = self.top.nodes[node].children
            if first <= 0:
                continue
            self.nodes[node] = Node(self.nodes[first].start, self.nodes[first + 1].stop, first)
            for c in range(self.boxes.shape[1]):
                self.boxes[node, c, 0] = min(self.boxes[first, c, 0], self.boxes[first + 1, c, 0])
                self.boxes[node, c, 1] = max(self.boxes[first, c, 1], self.boxes[first + 1, c, 1])
        return nodes, boxes

    cdef void run(self, Py_ssize_t bucket, int thread) noexcept nogil:
        cdef const Subtree* tree = &self.splitter.subtrees[bucket]
        cdef Py_ssize_t i, node, box_size = 2 * self.boxes.shape[1]
        for i in range(tree.node_count):
            node = self.offsets[bucket] + i if i else self.top.node_of_bucket[bucket]
            self.nodes[node] = tree.nodes[i]
            if tree.nodes[i].children > 0:
                self.nodes[node].children += self.offsets[bucket]
            memcpy(&self.boxes[node, 0, 0], &tree.boxes[i * box_size], box_size * sizeof(double))
