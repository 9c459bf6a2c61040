"""Sinks that store every distance: condensed, as a matrix, or row against row."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uintptr_t
from libcpp.atomic cimport atomic

from mathops._simd.distance.api cimport UPCOMING_RESULTS, Patch
from mathops._distance.cpu.engine cimport Block, Source, Workspace
from mathops._distance.cpu.scheduler cimport BY_GROUPS, Sink
from mathops._base.runtime cimport ceil_div, long_double, real

from mathops._distance.half import HALF_OVERFLOW, refuse_overflow

cnp.import_array()

cdef enum:
    MOST_AXES = 64  # NumPy's limit
    ITEM_OVERHEAD = 64  # starting on a set of a batch costs about as much as this many pairs

cdef float SMALLEST_OVERFLOW = HALF_OVERFLOW


cdef bint any_overflows(const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    cdef real size
    cdef int found = 0
    for k in range(count):
        size = max(values[k], -values[k])
        found |= (size >= SMALLEST_OVERFLOW) & (size < INFINITY)
    return found


cdef class Store(Sink):
    """Writes distances into `out`, for each pair of sets in a broadcast batch."""

    cdef char* out
    cdef Py_ssize_t out_itemsize, item_count, items_per_task
    cdef bint writes_in_place
    cdef atomic[int] has_overflowed  # a float16 result
    cdef int axis_count
    cdef Py_ssize_t shape[MOST_AXES]
    cdef Py_ssize_t steps_a[MOST_AXES]
    cdef Py_ssize_t steps_b[MOST_AXES]

    cdef int set_up(
        self, Source source, cnp.ndarray out, tuple axes, Py_ssize_t item_size,
        int threads, report,
    ) except -1:
        """`axes` has a (length, step in A, step in B) for each batch axis."""
        self.attach(source, threads, report)
        self.axis_count = len(axes)
        self.item_count = 1
        for axis in range(self.axis_count):
            self.shape[axis], self.steps_a[axis], self.steps_b[axis] = axes[axis]
            self.item_count *= self.shape[axis]
        if not cnp.PyArray_IS_C_CONTIGUOUS(out) or (
            cnp.PyArray_SIZE(out) != self.item_count * item_size
        ):
            raise ValueError("the result array does not fit the source")
        self.out = out.data
        self.out_itemsize = out.descr.itemsize
        self.writes_in_place = (
            self.out_itemsize == source.kernel.itemsize and cnp.PyArray_ISALIGNED(out)
        )
        return 0

    cdef (Py_ssize_t, Py_ssize_t) first_rows(self, Py_ssize_t item) noexcept nogil:
        """Find where a batch item's two sets start."""
        cdef Py_ssize_t set_a = 0, set_b = 0
        cdef int axis
        for axis in range(self.axis_count - 1, -1, -1):
            set_a += item % self.shape[axis] * self.steps_a[axis]
            set_b += item % self.shape[axis] * self.steps_b[axis]
            item //= self.shape[axis]
        return set_a * self.source.count_a, set_b * self.source.count_b

    cdef void write(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t step_a,
        Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count, Py_ssize_t start,
        Py_ssize_t stride,
    ) noexcept nogil:
        """Finish a row of pairs into out[start], out[start + stride], and so on."""
        cdef char* out = self.out + start * self.out_itemsize
        if self.writes_in_place and stride == 1:
            self.source.finish(self, w, position, i, step_a, j, step_b, count, out)
        else:
            self.source.finish(self, w, position, i, step_a, j, step_b, count, w.values)
            self.source.kernel.functions.convert(
                w.values, count, self.out_itemsize, out, stride
            )
            if self.out_itemsize == 2 and self.overflows_half(w.values, count):
                self.has_overflowed.store(1)
                self.stop()

    cdef bint overflows_half(self, const char* values, Py_ssize_t count) noexcept nogil:
        if self.source.kernel.itemsize == sizeof(float):
            return any_overflows(<const float*>values, count)
        if self.source.kernel.itemsize == sizeof(double):
            return any_overflows(<const double*>values, count)
        return any_overflows(<const long_double*>values, count)


@cython.final
cdef class AllPairs(Store):
    """A task is a region of one item, or several small items whole."""

    cdef Py_ssize_t row_stride, column_stride, item_size

    cdef int run_all(self, bint is_condensed) except -1:
        cdef Py_ssize_t pairs = self.pairs_per_task(<double>self.item_count * self.item_size)
        self.cut(BY_GROUPS, is_condensed, self.item_count)
        self.items_per_task = 1
        if self.task_count == 1:
            self.items_per_task = max(pairs // (self.item_size + ITEM_OVERHEAD), 1)
        return self.execute(
            ceil_div(self.item_count, self.items_per_task) * self.task_count, self.threads
        )

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Workspace* w = &self.workspaces.of[thread]
        cdef Py_ssize_t item, first_item = task // self.task_count * self.items_per_task
        cdef Block region = self.region_of(task % self.task_count)
        for item in range(first_item, min(first_item + self.items_per_task, self.item_count)):
            w.item = item
            w.first_a, w.first_b = self.first_rows(item)
            self.sweep(w, Block(
                w.first_a + region.a_start, w.first_a + region.a_stop,
                w.first_b + region.b_start, w.first_b + region.b_stop, self.is_triangle,
            ))

    cdef inline Py_ssize_t place_of(self, Workspace* w, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t row = i - w.first_a, column = j - w.first_b
        cdef Py_ssize_t place = (
            w.item * self.item_size + row * self.row_stride + column * self.column_stride
        )
        return place - (row + 1) * (row + 2) // 2 if self.is_triangle else place

    cdef void announce(self, Workspace* w, const Block* block) noexcept nogil:
        cdef Py_ssize_t first = self.place_of(w, block.a_start, block.b_start)
        cdef Py_ssize_t second = self.place_of(w, block.a_start + 1, block.b_start)
        cdef Py_ssize_t size = self.out_itemsize
        if self.column_stride == 1:
            w.upcoming[<int>UPCOMING_RESULTS] = Patch(
                <uintptr_t>self.out + first * size, block.a_stop - block.a_start,
                (block.b_stop - block.b_start) * size, (second - first) * size, 0,
            )

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        self.write(w, position, i, 0, j, 1, count, self.place_of(w, i, j), self.column_stride)


def store_all_pairs(
    Source source, cnp.ndarray out, str layout, tuple axes, int threads, report=None
):
    """Fill `out`. Its layout is "condensed", "matrix", or "transposed" for B by A."""
    cdef AllPairs job = AllPairs.__new__(AllPairs)
    cdef Py_ssize_t count_a = source.count_a, count_b = source.count_b
    job.item_size = count_a * count_b
    job.row_stride, job.column_stride = count_b, 1
    if layout == "condensed":
        job.item_size -= count_a * (count_a + 1) // 2
    elif layout == "transposed":
        job.row_stride, job.column_stride = 1, count_a
    job.set_up(source, out, axes, job.item_size, threads, report)
    if job.item_count and job.item_size:
        job.run_all(layout == "condensed")
    if job.has_overflowed.load():
        refuse_overflow()


cdef class PairedRows(Store):
    """An item is a run of pairs along the last axis. A side of one row repeats it."""

    cdef Py_ssize_t length, pairs

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Workspace* w = &self.workspaces.of[thread]
        cdef Py_ssize_t step_a = self.source.count_a > 1, step_b = self.source.count_b > 1
        cdef Py_ssize_t start = task * self.pairs
        cdef Py_ssize_t stop = min(start + self.pairs, self.item_count * self.length)
        cdef Py_ssize_t i, j, along, count
        while start < stop:
            along = start % self.length
            count = min(stop - start, self.length - along, self.source.block_columns)
            i, j = self.first_rows(start // self.length)
            i += along * step_a
            j += along * step_b
            self.source.accumulate_paired(w, i, step_a, j, step_b, count)
            self.write(w, 0, i, step_a, j, step_b, count, start, 1)
            start += count
            if self.report is not None:
                self.units_done.fetch_add(count)


def store_paired(Source source, cnp.ndarray out, tuple axes, int threads, report=None):
    """Fill `out` with the distance from each row of A to the same row of B."""
    cdef PairedRows job = PairedRows.__new__(PairedRows)
    job.length = source.count_b if source.count_a == 1 else source.count_a
    job.set_up(source, out, axes, job.length, threads, report)
    job.pairs = job.pairs_per_task(job.item_count * job.length)
    job.execute(ceil_div(job.item_count * job.length, job.pairs), threads)
    if job.has_overflowed.load():
        refuse_overflow()
