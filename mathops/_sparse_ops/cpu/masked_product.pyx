"""The dot product of two rows for each stored entry, and the copy that makes rows contiguous."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int64_t

from mathops._base.runtime cimport HUGE_PAGE, RangeJob, ceil_div, target
from mathops._grouping.keys cimport Indices, get, indices_of
from mathops._simd.convert_api cimport Lane, Tile, convert_loops, lane_of, tile_of
from mathops._simd.dots_api cimport ChosenRows, DotFunctions, dot_loops
from mathops._simd.targets cimport FLOAT32, FLOAT64, LONG_DOUBLE

cnp.import_array()

cdef enum:
    BATCH = 1024  # entries whose row numbers are listed together, in the first-level cache
    SMALLEST_TASK = 1 << 14  # fewer multiplications would not pay for handing them out
    LARGEST_TASK = 1 << 23  # multiplications: milliseconds, so Ctrl-C needs no check within


cdef class Side:
    """A matrix with contiguous rows, and which of them each entry takes."""

    cdef cnp.ndarray matrix, places
    cdef const char* data
    cdef Py_ssize_t stride
    cdef Indices numbers
    cdef const int64_t[::1] indptr
    cdef bint is_compressed

    def __init__(self, cnp.ndarray matrix, cnp.ndarray places, bint is_compressed):
        """`places` is a contiguous row number for each entry or, if `is_compressed`, an indptr."""
        self.matrix, self.data, self.stride = matrix, matrix.data, matrix.strides[0]
        self.places, self.numbers, self.is_compressed = places, indices_of(places), is_compressed
        if is_compressed:
            self.indptr = places

    cdef ChosenRows choose(self, Py_ssize_t start, Py_ssize_t count, int64_t* out) noexcept nogil:
        cdef Indices numbers = self.numbers
        cdef Py_ssize_t i, at = start, row = 0, stop
        if not self.is_compressed:
            for i in range(count):
                out[i] = get(numbers, start + i)
        while self.is_compressed and at < start + count:
            row = self.row_holding(at, row)
            stop = min(self.indptr[row + 1], start + count)
            for i in range(at, stop):
                out[i - start] = row
            at, row = stop, row + 1
        return ChosenRows(self.data, self.stride, out)

    cdef inline Py_ssize_t row_holding(self, Py_ssize_t entry, Py_ssize_t low) noexcept nogil:
        """Search from row `low`, which it usually is."""
        cdef Py_ssize_t high = self.indptr.shape[0] - 2, step = 1, probe
        while low < high:
            probe = low + min(step - 1, (high - low) // 2)
            if self.indptr[probe + 1] <= entry:
                low, step = probe + 1, min(2 * step, high)
            else:
                high = probe
        return low


cdef class Product(RangeJob):
    cdef const DotFunctions* loops
    cdef Side left, right
    cdef Py_ssize_t width, itemsize
    cdef char* out

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int64_t[BATCH] left, right
        cdef Py_ssize_t count
        while start < stop:
            count = min(stop - start, BATCH)
            self.loops.dot_rows(
                self.left.choose(start, count, left), self.right.choose(start, count, right),
                self.width, count, self.out + start * self.itemsize,
            )
            start += count


def multiply(Side left, Side right, Py_ssize_t entry_count, int threads):
    """Return the product for each entry. Both sides are float32, float64 or longdouble."""
    cdef Product job = Product()
    cdef cnp.ndarray out = np.empty(entry_count, left.matrix.dtype)
    cdef int real = {"f": FLOAT32, "d": FLOAT64, "g": LONG_DOUBLE}[out.dtype.char]
    job.loops, job.left, job.right = dot_loops(target()) + real, left, right
    job.width, job.itemsize, job.out = left.matrix.shape[1], out.descr.itemsize, out.data
    cdef Py_ssize_t work = job.width + 1
    job.cut(entry_count, threads, ceil_div(SMALLEST_TASK, work), ceil_div(LARGEST_TASK, work))
    job.run_all()
    return out


cdef class RowCopy(RangeJob):
    cdef Tile tile
    cdef Lane lane
    cdef char* out
    cdef Py_ssize_t row_bytes

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Tile tile = self.tile
        tile.data, tile.rows = tile.data + start * tile.row_stride, stop - start
        convert_loops(target()).convert(&tile, self.lane, self.out + start * self.row_bytes)


def copy_rows(cnp.ndarray matrix, cnp.ndarray out, int threads):
    """Convert a real matrix of any layout into the contiguous floats of `out`."""
    cdef RowCopy job = RowCopy()
    job.tile, job.lane, job.out = tile_of(matrix), lane_of(out.dtype), out.data
    job.row_bytes = max(out.shape[1], 1) * out.descr.itemsize
    job.cut(out.shape[0], threads, 1, ceil_div(HUGE_PAGE, job.row_bytes))
    job.run_all()
