"""The shortest paths through the leaves of a tree whose branches may be flipped.

A path through a cluster has one end in each child. So any two leaves are the ends of paths through
just one cluster, and their *cost* is the length of the shortest:

    cost(j, i) = min over l and h of (cost(j, l) + distance(l, h)) + cost(h, i),

where the path leaves j's child at l and enters i's at h. Those are two min-plus products for each
merge. Only the costs are kept, and the best l and h are found again on the way down.

Leaves are numbered by their place in the tree with each larger child first. A cluster is then a
span of places, and its costs a block below the diagonal that is at least as wide as high. Every
product runs along that width, so a chain takes quadratic time and reads whole rows.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY

from mathops._base.runtime cimport Job, ceil_div, prefetch, target
from mathops._cluster.cpu.triangle cimport Triangle
from mathops._simd.min_plus_api cimport Matrix, min_plus_loops

cdef enum:
    # The depth of one call of each product, which keeps a tile's part of b in the level 1 cache.
    DEPTH_ALONG_ROWS = 64
    DEPTH_ALONG_DEPTH = 512
    GATHERED_ROWS = 16  # of a task
    AHEAD = 24  # distances between asking for one and using it

# Its leaves are start:stop, and those of its larger child start:split. A leaf has split == stop.
cdef struct Cluster:
    Py_ssize_t start, split, stop, larger, smaller
    Py_ssize_t level  # the most merges on the way down to a leaf

cdef struct Span:
    Py_ssize_t start, stop

CLUSTER = np.dtype([(name, np.intp) for name in "start split stop larger smaller level".split()])


def lay_out(const double[:, ::1] tree):
    """Return the clusters of a linkage matrix, leaves included."""
    cdef Py_ssize_t count = tree.shape[0] + 1, index, a, b
    laid_out = np.zeros(2 * count - 1, CLUSTER)
    cdef Cluster[::1] clusters = laid_out
    cdef Cluster* cluster
    for index in range(count):
        clusters[index].split = clusters[index].stop = 1
    for index in range(count - 1):  # upwards, with each cluster starting at 0
        a, b = <Py_ssize_t>tree[index, 0], <Py_ssize_t>tree[index, 1]
        if clusters[a].stop < clusters[b].stop:
            a, b = b, a
        cluster = &clusters[count + index]
        cluster.larger, cluster.smaller = a, b
        cluster.split, cluster.stop = clusters[a].stop, clusters[a].stop + clusters[b].stop
        cluster.level = 1 + max(clusters[a].level, clusters[b].level)
    for index in range(2 * count - 2, count - 1, -1):
        cluster = &clusters[index]
        move(&clusters[cluster.larger], cluster.start)
        move(&clusters[cluster.smaller], cluster.split)
    return laid_out


cdef inline void move(Cluster* cluster, Py_ssize_t start) noexcept nogil:
    cluster.start = start
    cluster.split += start
    cluster.stop += start


cdef inline Span side_of(const Cluster* cluster, Py_ssize_t place) noexcept nogil:
    if place < cluster.split:
        return Span(cluster.start, cluster.split)
    return Span(cluster.split, cluster.stop)


cdef inline Span far_side(const Cluster* cluster, Py_ssize_t place) noexcept nogil:
    """Return where a path through the cluster can end, if it starts at this place."""
    if place < cluster.split < cluster.stop:
        return Span(cluster.split, cluster.stop)
    return Span(cluster.start, cluster.split)


cdef inline double* at(Matrix matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix.data + row * matrix.row_step + column * matrix.column_step


cdef inline Matrix block(Matrix matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return Matrix(at(matrix, row, column), matrix.row_step, matrix.column_step)


cdef class PathJob(Job):
    """`square` has a row for each leaf, and at least as many columns.

    Row j starts with the costs from place j to those up to j. The distances from j to the places
    before it fill the rest of the j-th row from the end, so both triangles have even steps.
    """

    cdef const Cluster[::1] clusters
    cdef double[:, ::1] square
    cdef Matrix costs, distances
    cdef Py_ssize_t count

    cdef int attach(self, clusters, square) except -1:
        self.clusters, self.square, self.count = clusters, square, len(square)
        cdef Py_ssize_t last = self.count - 1, step = self.square.shape[1]
        self.costs = Matrix(&self.square[0, 0], step, 1)
        self.distances = Matrix(&self.square[last, last] + 1, -step - 1, 1)
        return 0

    cdef inline Matrix costs_from(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        """View a block of costs on either side of the diagonal."""
        if row >= column:
            return block(self.costs, row, column)
        return Matrix(at(self.costs, column, row), 1, self.costs.row_step)

    cdef void multiply(
        self, int thread, Matrix out, Matrix a, Matrix b, Py_ssize_t rows, Py_ssize_t columns,
        Py_ssize_t depth,
    ) noexcept nogil:
        cdef bint has_rows = b.column_step == 1
        cdef Py_ssize_t done = 0, step = DEPTH_ALONG_ROWS if has_rows else DEPTH_ALONG_DEPTH
        loops = min_plus_loops(target())
        product = loops.along_rows if has_rows else loops.along_depth
        while done < depth and not (done and self.should_stop(thread)):
            product(
                out, block(a, 0, done), block(b, done, 0), rows, columns, min(step, depth - done)
            )
            done += step

    cdef void cross(
        self, int thread, const Cluster* smaller, Span sources, Span targets, Matrix out
    ) noexcept nogil:
        """Find the shortest ways from leaves on one side of the smaller child, through all of it,
        and on to leaves of the larger child."""
        cdef Span exits = far_side(smaller, sources.start)
        cdef Py_ssize_t rows = sources.stop - sources.start, columns = targets.stop - targets.start
        cdef Py_ssize_t row
        for row in range(rows):
            fill_with_infinity(at(out, row, 0), columns)
        self.multiply(
            thread, out, self.costs_from(sources.start, exits.start),
            block(self.distances, exits.start, targets.start), rows, columns,
            exits.stop - exits.start,
        )


cdef inline void fill_with_infinity(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        values[k] = INFINITY


@cython.final
cdef class Gathering(PathJob):
    """Puts the distances in the order of the places, and starts the costs."""

    cdef Triangle stored
    cdef const Py_ssize_t[::1] leaves
    cdef double scale, least

    cdef inline Py_ssize_t pair_at(self, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t a = self.leaves[j], b = self.leaves[i]
        return self.stored.place_of(min(a, b), max(a, b))

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, pair, ahead
        cdef double distance
        cdef double* row
        for j in range(task * GATHERED_ROWS, min((task + 1) * GATHERED_ROWS, self.count)):
            fill_with_infinity(at(self.costs, j, 0), j)
            self.square[j, j] = 0
            row = at(self.distances, j, 0)
            for i in range(j):
                pair, ahead = self.pair_at(j, i), self.pair_at(j, min(i + AHEAD, j - 1))
                if self.stored.is_wide:
                    prefetch(&self.stored.wide[ahead])
                    distance = self.stored.wide[pair]
                else:
                    prefetch(&self.stored.narrow[ahead])
                    distance = self.stored.narrow[pair]
                row[i] = max(distance, self.least) * self.scale


def gather(clusters, square, distances, double scale, double least, int threads):
    """Prepare `square` from a condensed or a square matrix. No distance counts as below `least`."""
    cdef Gathering job = Gathering()
    job.attach(clusters, square)
    job.leaves = clusters["start"][:job.count].argsort()
    job.stored, job.scale, job.least = Triangle(distances, job.count), scale, least
    job.execute(ceil_div(job.count, GATHERED_ROWS), threads)


@cython.final
cdef class Ascent(PathJob):
    """Computes the costs. A task is a band: a cluster, and a span of its smaller child."""

    cdef const Py_ssize_t[:, ::1] bands
    cdef double[:, :, ::1] crossings  # for each thread

    def __init__(self, clusters, square, Py_ssize_t most_rows, int threads, report):
        self.attach(clusters, square)
        self.crossings, self.report = np.empty((threads, most_rows, square.shape[1])), report

    def run_bands(self, bands, int threads):
        """On one thread they run in order. On more, none may need another."""
        self.bands = bands
        self.execute(len(bands), threads)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const Cluster* cluster = &self.clusters[self.bands[task, 0]]
        cdef const Cluster* larger = &self.clusters[cluster.larger]
        cdef const Cluster* smaller = &self.clusters[cluster.smaller]
        cdef Matrix crossed = Matrix(&self.crossings[thread, 0, 0], self.crossings.shape[2], 1)
        cdef Py_ssize_t start = self.bands[task, 1], stop = self.bands[task, 2], place
        cdef Span sources = Span(start, start), ends, entries
        while sources.stop < stop:
            sources = Span(sources.stop, min(side_of(smaller, sources.stop).stop, stop))
            place = larger.start
            while place < larger.stop:
                ends, entries = side_of(larger, place), far_side(larger, place)
                self.cross(thread, smaller, sources, entries, crossed)
                self.multiply(
                    thread, block(self.costs, sources.start, ends.start), crossed,
                    self.costs_from(entries.start, ends.start), sources.stop - sources.start,
                    ends.stop - ends.start, entries.stop - entries.start,
                )
                place = ends.stop
        self.units_done.fetch_add((stop - start) * (larger.stop - larger.start))


@cython.final
cdef class Descent(PathJob):
    """Hands the ends of each cluster's path on to its children. The tasks run in order."""

    cdef Py_ssize_t[:, ::1] ends  # the first and the last place on each cluster's path
    cdef double[:, ::1] tree
    cdef double[::1] crossed

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t merge = self.count - 2 - task, index = self.count + merge
        cdef const Cluster* cluster = &self.clusters[index]
        cdef const Cluster* smaller = &self.clusters[cluster.smaller]
        cdef Py_ssize_t first = self.ends[index, 0], last = self.ends[index, 1]
        cdef Py_ssize_t i = min(first, last), j = max(first, last), entry, departure
        cdef Span entries = far_side(&self.clusters[cluster.larger], i)
        cdef Span exits = far_side(smaller, j)
        cdef Matrix crossed = Matrix(&self.crossed[0], 0, 1)
        self.cross(thread, smaller, Span(j, j + 1), entries, crossed)
        entry = best_link(crossed, self.costs_from(entries.start, i), entries)
        departure = best_link(
            self.costs_from(j, exits.start), block(self.distances, exits.start, entry), exits
        )
        if first == i:
            self.put(merge, 0, cluster.larger, i, entry)
            self.put(merge, 1, cluster.smaller, departure, j)
        else:
            self.put(merge, 0, cluster.smaller, j, departure)
            self.put(merge, 1, cluster.larger, entry, i)

    cdef inline void put(
        self, Py_ssize_t merge, int side, Py_ssize_t child, Py_ssize_t first, Py_ssize_t last
    ) noexcept nogil:
        self.tree[merge, side] = child
        self.ends[child, 0], self.ends[child, 1] = first, last


cdef Py_ssize_t best_link(Matrix row, Matrix column, Span places) noexcept nogil:
    """Return the first place at which the sum of a row and a column is least."""
    cdef Py_ssize_t k, best = 0
    cdef double length, least = INFINITY
    for k in range(places.stop - places.start):
        length = at(row, 0, k)[0] + at(column, k, 0)[0]
        if length < least:
            least, best = length, k
    return places.start + best


def flip_branches(clusters, square, tree, Py_ssize_t first, Py_ssize_t last):
    """Order the children in `tree` along the shortest path between two places."""
    cdef Descent job = Descent()
    job.attach(clusters, square)
    job.tree, job.crossed = tree, np.empty(job.count)
    job.ends = ends = np.empty((len(clusters), 2), np.intp)
    ends[len(clusters) - 1] = first, last
    job.execute(job.count - 1, 1)
