"""Sinks that keep only near pairs: each row's nearest, or all within a radius."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawRealloc
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT64_MAX, int64_t

from mathops._simd.targets cimport nearest_half
from mathops._distance.cpu.engine cimport Block, Source, Workspace
from mathops._distance.cpu.scheduler cimport Sink
from mathops._base.runtime cimport ceil_div, clamp, round_up

cnp.import_array()


cdef extern from "<math.h>" nogil:
    bint islessgreater(...)


ctypedef long double long_double

ctypedef fused real:
    float
    double
    long_double

cdef enum:
    TASKS_PER_THREAD = 4
    MOST_BAND_ROWS = 1024  # a band's rows and heaps stay in cache
    AMPLE_BAND_ROWS = 512  # each band packs all of B, which shorter ones feel
    FEWEST_BAND_ROWS = 128
    CANDIDATES_PER_HEAP_ITEM = 256
    ITEMS_PER_SORT = 4096


cdef inline real rounded(real distance, Py_ssize_t itemsize) noexcept nogil:
    """Round to the result's type: order and radius are judged on what is returned."""
    if itemsize == 2:
        return <real>nearest_half(<double>distance)
    if itemsize == 4:
        return <float>distance
    return distance


cdef class Search(Sink):
    """A task is a band of queries against one part of the candidates.

    There is more than one part only if the bands are too few for the threads.
    `w.item` is the task's number.
    """

    cdef Py_ssize_t band_count
    cdef Py_ssize_t result_itemsize, own_offset
    cdef bint skips_own, is_upper_triangle

    cdef int set_up(
        self, Source source, result_type, own_offset, int threads, report,
        Py_ssize_t fewest_rows,
    ) except -1:
        cdef Py_ssize_t tasks = 1 if threads == 1 else threads * TASKS_PER_THREAD
        cdef Py_ssize_t count_a = max(source.count_a, 1), count_b = max(source.count_b, 1)
        cdef Py_ssize_t bands
        if count_a < tasks * AMPLE_BAND_ROWS:
            tasks = ceil_div(tasks, 2)
        bands = round_up(ceil_div(count_a, MOST_BAND_ROWS), tasks)
        self.attach(source, threads, report)
        self.result_itemsize = result_type.itemsize
        self.skips_own = own_offset is not None
        self.own_offset = own_offset or 0
        self.band_rows = round_up(
            clamp(ceil_div(count_a, bands), fewest_rows, MOST_BAND_ROWS),
            source.block_rows,
        )
        self.band_count = ceil_div(count_a, self.band_rows)
        self.part_columns = round_up(
            ceil_div(count_b, ceil_div(tasks, self.band_count)), source.group_columns
        )
        self.part_count = ceil_div(count_b, self.part_columns)
        for thread in range(threads):
            self.workspaces.of[thread].findings.selected = self.workspaces.of[thread].selected
        return 0

    cdef void scan(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Block region
        region.above_diagonal = self.is_upper_triangle
        region.a_start = task // self.part_count * self.band_rows
        region.a_stop = min(region.a_start + self.band_rows, self.source.count_a)
        region.b_start = task % self.part_count * self.part_columns
        region.b_stop = min(region.b_start + self.part_columns, self.source.count_b)
        self.workspaces.of[thread].item = task
        self.sweep(&self.workspaces.of[thread], region)

    cdef inline bint is_own(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return self.skips_own and j == i + self.own_offset


cdef inline bint comes_before(
    real distance, int64_t index, real other, int64_t other_index
) noexcept nogil:
    """Order by distance, with NaN last, and then by index."""
    if islessgreater(distance, other):  # unlike a test of which is less, this is predictable
        return distance < other
    if (distance != distance) == (other != other):
        return index < other_index
    return other != other


cdef inline void replace_last(
    real* distances, int64_t* indices, Py_ssize_t size, real distance, int64_t index
) noexcept nogil:
    """Replace the root of a heap whose root comes last."""
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += comes_before(
                distances[child], indices[child], distances[child + 1], indices[child + 1]
            )
        if not comes_before(distance, index, distances[child], indices[child]):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


cdef inline void offer(
    real* distances, int64_t* indices, Py_ssize_t size, real distance, int64_t index
) noexcept nogil:
    if comes_before(distance, index, distances[0], indices[0]):
        replace_last(distances, indices, size, distance, index)


@cython.final
cdef class Nearest(Search):
    """Each part keeps a heap for each query. A second pass merges and sorts them."""

    cdef char* distances
    cdef int64_t[:, :, ::1] indices  # by part, query and place in the heap
    cdef Py_ssize_t k, rows_per_sort
    cdef bint is_sorting

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t itemsize = self.source.kernel.itemsize
        cdef Py_ssize_t i, stop = min((task + 1) * self.rows_per_sort, self.source.count_a)
        if not self.is_sorting:
            self.scan(task, thread)
            return
        for i in range(task * self.rows_per_sort, stop):
            if itemsize == sizeof(float):
                merge_and_sort(self, <float*>self.distances, i)
            elif itemsize == sizeof(double):
                merge_and_sort(self, <double*>self.distances, i)
            else:
                merge_and_sort(self, <long_double*>self.distances, i)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t itemsize = self.source.kernel.itemsize
        if itemsize == sizeof(float):
            keep_nearest(self, <float*>self.distances, w, position, i, j, count)
        elif itemsize == sizeof(double):
            keep_nearest(self, <double*>self.distances, w, position, i, j, count)
        else:
            keep_nearest(self, <long_double*>self.distances, w, position, i, j, count)


cdef inline void keep_nearest(
    Nearest job, real* heaps, Workspace* w, Py_ssize_t position, Py_ssize_t i,
    Py_ssize_t j, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t part = w.item % job.part_count if job.part_count > 1 else 0
    cdef real* distances = heaps + (part * job.source.count_a + i) * job.k
    cdef const real* values = <real*>w.values
    cdef Py_ssize_t n, at, last
    cdef bint falls
    # A later candidate has a higher index, so it must be nearer than the root.
    w.findings.bound = INFINITY if real is long_double else <double>distances[0]
    job.source.finish(job, w, position, i, 0, j, 1, count, w.values)
    # In order, candidates that come ever nearer would each have to enter the heap.
    last = w.findings.selected_count - 1
    falls = last > job.k and values[w.selected[last]] < values[w.selected[0]]
    for n in range(last + 1):
        at = w.selected[last - n if falls else n]
        if not job.is_own(i, j + at):
            offer(
                distances, &job.indices[part, i, 0], job.k,
                rounded(values[at], job.result_itemsize), j + at,
            )


cdef void merge_and_sort(Nearest job, real* heaps, Py_ssize_t i) noexcept nogil:
    cdef real* distances = heaps + i * job.k
    cdef int64_t* indices = &job.indices[0, i, 0]
    cdef const real* others
    cdef Py_ssize_t part, n
    cdef real distance
    cdef int64_t index
    for part in range(1, job.part_count):
        others = heaps + (part * job.source.count_a + i) * job.k
        for n in range(job.k):
            offer(distances, indices, job.k, others[n], job.indices[part, i, n])
    for n in range(job.k - 1, 0, -1):
        distance, index = distances[n], indices[n]
        distances[n], indices[n] = distances[0], indices[0]
        replace_last(distances, indices, n, distance, index)


def nearest(Source source, distances, indices, own_offset, int threads, report):
    """Fill `distances` and `indices` with each row's nearest, one for each of their columns.

    Row i does not get row i + own_offset, unless that is None.
    """
    cdef Nearest job = Nearest()
    cdef cnp.ndarray heap_distances = distances[None]
    heap_indices = indices[None]
    # Each part fills heaps of its own, which for a large k costs more than packing does.
    is_heap_bound = indices.shape[1] * CANDIDATES_PER_HEAP_ITEM > source.count_b
    fewest_rows = 1 if is_heap_bound else FEWEST_BAND_ROWS
    job.set_up(source, distances.dtype, own_offset, threads, report, fewest_rows)
    shape = job.part_count, *indices.shape
    if job.part_count > 1 or distances.dtype != source.dtype:
        heap_distances = np.empty(shape, source.dtype)
    if job.part_count > 1 or indices.dtype != np.int64:
        heap_indices = np.empty(shape, np.int64)
    heap_distances[...] = NAN
    heap_indices[...] = INT64_MAX
    job.distances, job.indices, job.k = heap_distances.data, heap_indices, indices.shape[1]
    job.execute(job.band_count * job.part_count, threads)
    job.is_sorting, job.rows_per_sort = True, ceil_div(ITEMS_PER_SORT, job.k)
    job.execute(ceil_div(source.count_a, job.rows_per_sort), threads)
    distances[...] = heap_distances[0]  # NumPy skips a copy onto itself
    indices[...] = heap_indices[0]


# The pairs that one task has found. A place is (row of B) * band_rows + (row in band).
cdef struct Found:
    int64_t* places
    void* distances
    int64_t* row_counts
    Py_ssize_t size, capacity
    char padding[24]  # to a cache line


cdef class Within(Search):
    """Each task lists its pairs. A second pass deals a band's lists out to its rows."""

    cdef Found* found
    cdef long double radius
    cdef bint is_dealing
    cdef int64_t[::1] cursors
    cdef int64_t[::1] indices
    cdef char* distances

    def __dealloc__(self):
        if self.found != NULL:
            for task in range(self.band_count * self.part_count):
                release(&self.found[task])
        PyMem_RawFree(self.found)

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t itemsize = self.source.kernel.itemsize
        if not self.is_dealing:
            self.scan(task, thread)
        elif itemsize == sizeof(float):
            deal_band(self, <float*>self.distances, task)
        elif itemsize == sizeof(double):
            deal_band(self, <double*>self.distances, task)
        else:
            deal_band(self, <long_double*>self.distances, task)

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t itemsize = self.source.kernel.itemsize
        self.source.finish(self, w, position, i, 0, j, 1, count, w.values)
        if w.findings.selected_count == 0:
            return
        if not reserve(&self.found[w.item], w.findings.selected_count, itemsize):
            self.fail_for_memory()
        elif itemsize == sizeof(float):
            keep_within(self, <float*>w.values, w, i, j)
        elif itemsize == sizeof(double):
            keep_within(self, <double*>w.values, w, i, j)
        else:
            keep_within(self, <long_double*>w.values, w, i, j)


cdef bint reserve(Found* found, Py_ssize_t extra, Py_ssize_t itemsize) noexcept nogil:
    cdef Py_ssize_t capacity = (found.size + extra) * 3 // 2 + 256
    cdef void* grown
    if found.size + extra <= found.capacity:
        return True
    grown = PyMem_RawRealloc(found.places, capacity * sizeof(int64_t))
    if grown == NULL:
        return False
    found.places = <int64_t*>grown
    grown = PyMem_RawRealloc(found.distances, capacity * itemsize)
    if grown == NULL:
        return False
    found.distances, found.capacity = grown, capacity
    return True


cdef void release(Found* found) noexcept nogil:
    PyMem_RawFree(found.places)
    PyMem_RawFree(found.distances)
    found.places = NULL
    found.distances = NULL


cdef inline void keep_within(
    Within job, real* values, Workspace* w, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    cdef Found* found = &job.found[w.item]
    cdef Py_ssize_t row = i % job.band_rows
    cdef real radius = <real>job.radius
    cdef real distance
    cdef Py_ssize_t n, at
    for n in range(w.findings.selected_count):
        at = w.selected[n]
        distance = rounded(values[at], job.result_itemsize)
        if distance <= radius and not job.is_own(i, j + at):
            found.places[found.size] = (j + at) * job.band_rows + row
            (<real*>found.distances)[found.size] = distance
            found.size += 1
            found.row_counts[row] += 1


cdef void deal_band(Within job, real* distances, Py_ssize_t band) noexcept nogil:
    cdef Found* found
    cdef Py_ssize_t part, n, row, at
    for part in range(job.part_count):
        found = &job.found[band * job.part_count + part]
        for n in range(found.size):
            row = band * job.band_rows + found.places[n] % job.band_rows
            at = job.cursors[row]
            job.cursors[row] += 1
            job.indices[at] = found.places[n] // job.band_rows
            distances[at] = (<real*>found.distances)[n]
        release(found)


def within(
    Source source, radius, result_type, own_offset, bint is_upper_triangle, int threads, report
):
    """Return the data, indices and indptr of the pairs within `radius`, a result_type."""
    cdef Within job = Within()
    job.is_upper_triangle = is_upper_triangle
    cdef cnp.ndarray exact_radius = np.array(radius, np.longdouble)
    cdef Py_ssize_t task
    job.set_up(source, result_type, own_offset, threads, report, FEWEST_BAND_ROWS)
    cdef Py_ssize_t task_count = job.band_count * job.part_count
    cdef int64_t[:, ::1] row_counts = np.zeros((task_count, job.band_rows), np.int64)
    job.radius = (<long double*>exact_radius.data)[0]
    job.found = <Found*>PyMem_RawCalloc(task_count, sizeof(Found))
    if job.found == NULL:
        raise MemoryError(f"cannot allocate the lists of {task_count} tasks")
    for task in range(task_count):
        job.found[task].row_counts = &row_counts[task, 0]
    # Anything that may round to the radius is a candidate.
    with np.errstate(over="ignore", under="ignore"):
        bound = np.nextafter(float(np.nextafter(radius, np.inf, dtype=result_type)), np.inf)
    for thread in range(threads):
        job.workspaces.of[thread].findings.bound = bound
    job.execute(task_count, threads)

    counts = np.reshape(row_counts, (job.band_count, job.part_count, -1)).sum(axis=1)
    indptr = np.zeros(source.count_a + 1, np.int64)
    np.cumsum(counts.ravel()[:source.count_a], out=indptr[1:])
    indices = np.empty(indptr[source.count_a], np.int64)
    cdef cnp.ndarray distances = np.empty(len(indices), source.kernel.dtype)
    job.cursors, job.indices, job.distances = indptr.copy(), indices, distances.data
    job.is_dealing = True
    job.execute(job.band_count, threads)
    return distances, indices, indptr
