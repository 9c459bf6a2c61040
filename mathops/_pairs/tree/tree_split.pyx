"""Grows subtrees in place, each on one thread, by halving the widest side of a tight box.

A split keeps the order within both halves, so row numbers ascend within every leaf.
"""

import numpy as np

from libc.math cimport INFINITY, nextafter, nextafterf
from libc.string cimport memcmp, memset
from libcpp.algorithm cimport nth_element

from mathops._base.runtime cimport ceil_div, target
from mathops._pairs.tree.kd_tree cimport (
    COINCIDENT, COPIES, LEAF, MOST_DEPTH, coordinate, make_room,
)
from mathops._simd.targets cimport FLOAT32, FLOAT64
from mathops._simd.tree_api cimport MARK_BITS, TREE_PADDING, tree_build_loops


cdef enum:
    # Midpoints give the squarest boxes, and set outliers apart. But on values spread over many
    # magnitudes each splits off only a few rows, so medians take over after a few such splits.
    LOPSIDED_SHARE = 16
    MOST_LOPSIDED = 3
    MEDIAN_SAMPLE = 15
    HALVING_DEPTH = MOST_DEPTH - 32  # from here on nodes are just halved, which bounds the depth
    PEELED_SHARE = 64  # among coincident rows, copies of a smaller share get no leaf of their own
    DEEPEST_SAMPLE = 24
    POLLED_SIZE = 1 << 14


cdef class Splitter(Job):
    """Task i grows a subtree over the positions from ``starts[i]``, whose root is at ``depths[i]``.

    `points` and `rows` are rearranged. Where equal points need not be equal rows, `originals`
    has the bytes of the rows. A sample's tree is split only by coordinates.
    """

    def __init__(self, points, rows, starts, depths, scale, originals, leaf_size, is_sample):
        cdef unsigned char[:, ::1] stored = points.view(np.uint8)
        cdef const double[::1] scales = scale
        self.space = Space(&stored[0, 0], points.shape[1], len(points), &scales[0], NULL)
        self.itemsize = points.itemsize
        self.real = FLOAT32 if self.itemsize == 4 else FLOAT64
        self.loops = &tree_build_loops(target()).by[<int>self.real]
        self.rows, self.starts, self.depths, self.originals = rows, starts, depths, originals
        self.leaf_size, self.is_sample = leaf_size, is_sample

    def grow(self, int threads):
        cdef Py_ssize_t count = len(self.depths), longest = np.diff(self.starts).max()
        threads = min(threads, count)
        # These are touched only as far as a thread's largest subtree needs them.
        self.marks = np.empty((threads, ceil_div(longest, MARK_BITS) + 64), np.uint16)
        self.spare = np.empty((threads, (longest + TREE_PADDING) * self.itemsize), np.uint8)
        self.subtrees.resize(count)
        self.execute(count, threads)
        self.marks = self.spare = None

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Subtree* tree = &self.subtrees[task]
        if not add_nodes(tree, 1, self.space.width):
            self.fail_for_memory()
            return
        tree.nodes[0] = Node(self.starts[task], self.starts[task + 1], LEAF)
        self.measure(tree, 0)
        self.split(tree, 0, self.depths[task], 0, thread)

    cdef void split(
        self, Subtree* tree, Py_ssize_t node, Py_ssize_t depth, int lopsided, int thread
    ) noexcept nogil:
        cdef Node whole = tree.nodes[node]
        cdef Py_ssize_t width = self.space.width, count = whole.stop - whole.start, marked, c
        cdef uint16_t* marks = &self.marks[thread, 0]
        cdef void* spare = &self.spare[thread, 0]
        if count <= self.leaf_size or (count >= POLLED_SIZE and self.should_stop(thread)):
            return
        cdef Cut cut = self.choose_cut(
            whole, &tree.boxes[2 * width * node], lopsided >= MOST_LOPSIDED
        )
        if self.is_sample and (cut.column < 0 or depth >= DEEPEST_SAMPLE):
            return
        if cut.column >= 0:
            marked = self.loops.mark(
                self.column_from(cut.column, whole.start), count, cut.pivot, marks
            )
        else:
            marked = count if self.originals is None else self.mark_by_original(whole, marks)
            if marked == count or marked <= count // PEELED_SHARE + 1:
                tree.nodes[node].children = COPIES if marked == count else COINCIDENT
                return
        if depth >= HALVING_DEPTH:
            marked = count // 2
        else:
            self.loops.separate_rows(&self.rows[whole.start], count, marks, spare)
            for c in range(width):
                self.loops.separate(self.column_from(c, whole.start), count, marks, spare)

        cdef Py_ssize_t first = tree.node_count
        if not add_nodes(tree, 2, width):
            self.fail_for_memory()
            return
        tree.nodes[node].children, tree.cuts[node] = first, cut
        tree.nodes[first] = Node(whole.start, whole.start + marked, LEAF)
        tree.nodes[first + 1] = Node(whole.start + marked, whole.stop, LEAF)
        self.measure(tree, first)
        self.measure(tree, first + 1)
        cdef bint has_peeled = min(marked, count - marked) <= 2 + count // LOPSIDED_SHARE
        lopsided = lopsided + 1 if has_peeled else max(lopsided - 1, 0)
        self.split(tree, first, depth + 1, lopsided, thread)
        self.split(tree, first + 1, depth + 1, lopsided, thread)

    cdef void* column_from(self, Py_ssize_t column, Py_ssize_t position) noexcept nogil:
        return <char*>self.space.points + (column * self.space.stride + position) * self.itemsize

    cdef void measure(self, Subtree* tree, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t c, start = tree.nodes[node].start, count = tree.nodes[node].stop - start
        for c in range(self.space.width):
            self.loops.extent(
                self.column_from(c, start), count, &tree.boxes[2 * (self.space.width * node + c)]
            )

    cdef Cut choose_cut(self, Node node, const double* box, bint at_median) noexcept nogil:
        """Return a cut with points on both sides, or none if all points are equal."""
        cdef double[MEDIAN_SAMPLE] sample
        cdef double side, widest = -1, low, high, pivot
        cdef Py_ssize_t c, i, column = -1, step = (node.stop - node.start) // MEDIAN_SAMPLE
        for c in range(self.space.width):
            side = (box[2 * c + 1] - box[2 * c]) * self.space.scale[c]
            if side > widest and box[2 * c] < box[2 * c + 1]:
                column, widest = c, side
        if column < 0:
            return Cut(column, 0)
        low, high = box[2 * column], box[2 * column + 1]
        pivot = low / 2 + high / 2
        if at_median:
            for i in range(MEDIAN_SAMPLE):
                sample[i] = coordinate(&self.space, self.real, column, node.start + i * step)
            nth_element(&sample[0], &sample[MEDIAN_SAMPLE // 2], &sample[0] + MEDIAN_SAMPLE)
            pivot = sample[MEDIAN_SAMPLE // 2]
        if self.real == FLOAT32:
            pivot = <float>pivot
        if pivot <= low:
            pivot = nextafterf(low, INFINITY) if self.real == FLOAT32 else nextafter(low, INFINITY)
        return Cut(column, min(pivot, high))

    cdef Py_ssize_t mark_by_original(self, Node node, uint16_t* marks) noexcept nogil:
        """Mark the copies of the middle row, and count them."""
        cdef Py_ssize_t size = self.originals.shape[1], count = node.stop - node.start
        cdef Py_ssize_t i, marked = 0
        cdef const int32_t* rows = &self.rows[node.start]
        cdef const unsigned char* middle = &self.originals[rows[count // 2], 0]
        memset(marks, 0, ceil_div(count, MARK_BITS) * sizeof(uint16_t))
        for i in range(count):
            if not memcmp(middle, &self.originals[rows[i], 0], size):
                marks[i // MARK_BITS] |= 1 << i % MARK_BITS
                marked += 1
        return marked


cdef inline bint add_nodes(Subtree* tree, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    tree.node_count += count
    return (
        make_room(tree.nodes, tree.node_count)
        and make_room(tree.cuts, tree.node_count)
        and make_room(tree.boxes, 2 * width * tree.node_count)
    )
