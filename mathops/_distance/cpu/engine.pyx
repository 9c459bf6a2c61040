"""The distance engine's three parts, all blind to the element type.

A `Kernel` is a metric's arithmetic: vector loops and their parameters. A
`Source` applies one to two sets of rows, dense or sparse, a block of pairs at a
time. A `Sink` walks over the blocks on several threads and does something with
each row of distances while it is in cache.
"""

import numpy as np

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport fma
from libc.string cimport memset

cimport mathops._simd.distance.api as loops
from mathops._base.runtime cimport CACHE_LINE, round_up, target

cnp.import_array()

cdef enum:
    REDOS_PER_POLL = 32
    POLL_NANOSECONDS = 50000

cdef long double NO_STATISTIC = 0


cdef const DistanceFunctions* functions_for(cnp.dtype dtype) except NULL:
    if dtype.type_num == cnp.NPY_FLOAT:
        return loops.float_distance_loops(target())
    if dtype.type_num == cnp.NPY_DOUBLE:
        return loops.double_distance_loops(target())
    if dtype.type_num == cnp.NPY_LONGDOUBLE:
        return loops.long_double_distance_loops()
    raise TypeError(f"the engine has no arithmetic in {dtype}")


cdef Strided strided_rows(cnp.ndarray rows, cnp.dtype dtype) except *:
    """View a matrix whose rows are each contiguous."""
    cdef Strided view
    if not (
        rows.ndim == 2
        and rows.descr.type_num == dtype.type_num
        and cnp.PyArray_ISBEHAVED_RO(rows)
        and (rows.strides[1] == dtype.itemsize or rows.shape[1] < 2 or not rows.shape[0])
    ):
        raise ValueError(f"the engine needs contiguous, aligned rows of {dtype}")
    view.data = rows.data
    view.stride = rows.strides[0] // dtype.itemsize
    return view


cdef class Kernel:
    """A choice of core, form and value, with their parameters.

    _simd/distance/api.h explains the arguments. `value` may also name a boolean
    metric. `exact` is the core for doubtful pairs, by default `core`. An
    `underflow_margin` of None turns the checks of range off.
    """

    def __init__(
        self, cnp.dtype dtype, str core, str value="norm", *, str form="direct",
        str exact=None, double p=1, double root=1, double divisor=1, double total=1,
        double guard=0, double floor=0, underflow_margin=None, double epsilon=0,
        weights=None, half_box=None, centre=None, column_scale=None, matrix=None,
        matrix_scale=None, double result_scale=1,
    ):
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        self.functions = functions_for(dtype)
        self.arrays = []

        self.params.p = p
        self.params.root = root
        self.params.inverse_root[0] = 1 / root
        self.params.inverse_root[1] = fma(-1 / root, root, 1) / root
        self.params.divisor = divisor
        self.params.result_scale = result_scale
        self.params.total = total
        self.params.guard = guard
        self.params.floor = floor
        self.params.checks_range = underflow_margin is not None
        self.params.underflow_margin = underflow_margin or 0
        self.params.epsilon = epsilon
        self.params.unit_weight = 1
        self.params.matrix_scale = self.keep(matrix_scale)
        self.params.matrix = self.keep(matrix)
        self.params.matrix_size = 0 if matrix is None else len(matrix)
        self.params.centre = self.keep(centre)
        self.params.column_scale = self.keep(column_scale)
        self.columns.weights = self.keep(weights)
        self.columns.half_box = self.keep(half_box)

        if half_box is not None:
            self.gap = loops.GAP_PERIODIC
        else:
            self.gap = loops.GAP_SHIFTED if epsilon else loops.GAP_PLAIN
        self.look_up(core, exact or core, form, value)

    cdef int look_up(self, str core, str exact, str form, str value) except -1:
        cdef bint is_weighted = self.columns.weights != NULL
        cdef loops.CoreEntry entry = self.functions.core(core.encode(), self.gap, is_weighted)
        cdef loops.FinishEntry finish = self.functions.finish(form.encode(), value.encode())
        if core == "common_bits":
            entry = loops.common_bits_core(target())[0]
        self.core, self.column_cost = entry.kernel, entry.cost * self.itemsize
        self.exact = self.functions.core(exact.encode(), self.gap, is_weighted).exact
        self.finish, self.params.formula = finish.function, finish.formula
        if self.core.paired == NULL:
            raise ValueError(f"the registry has no core {core!r} for these parameters")
        if self.exact == NULL:
            raise ValueError(f"the registry has no core {exact!r} that can redo a pair")
        if self.finish == NULL:
            raise ValueError(f"the registry has no value {value!r} in the form {form!r}")
        return 0

    cdef const void* keep(self, values) except? NULL:
        """Point to a copy of `values` that lives as long as the kernel."""
        if values is None:
            return NULL
        cdef cnp.ndarray array = np.array(values, self.dtype, order="C")
        self.arrays.append(array)
        return array.data

    cdef PrepareEntry preparation(self, str name) except *:
        cdef PrepareEntry entry = self.functions.prepare(name.encode())
        if entry.function == NULL:
            raise ValueError(f"the registry has no preparation {name!r}")
        return entry


cdef class Source:
    """The pairs of two sets of rows.

    `count_a` and `count_b` are the rows in one set; a batch has several sets, one
    after another. A block has at most `block_rows` by `block_columns` pairs. It lies
    within a group of `group_columns` rows of B, a multiple of `column_step` from
    the group's start.
    """

    cdef int set_stats(self, stats_a, stats_b) except -1:
        """Take one statistic for each row, or None."""
        if stats_a is None:
            self.stats_a.data = self.stats_b.data = &NO_STATISTIC
            self.stats_a.stride = self.stats_b.stride = 0
        else:
            self.stat_array_a = np.ascontiguousarray(stats_a, self.kernel.dtype)
            self.stat_array_b = np.ascontiguousarray(stats_b, self.kernel.dtype)
            self.stats_a.data = self.stat_array_a.data
            self.stats_b.data = self.stat_array_b.data
            self.stats_a.stride = self.stats_b.stride = 1
        return 0

    @property
    def dtype(self):
        return self.kernel.dtype

    cdef void accumulate(self, Job job, Workspace* w, const Block* block) noexcept nogil:
        """Fill `w.sums` for a block."""

    cdef void accumulate_paired(
        self, Workspace* w, Py_ssize_t i, Py_ssize_t step_a,
        Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count,
    ) noexcept nogil:
        """Fill the first row of `w.sums` for pairs (i + k step_a, j + k step_b)."""

    cdef void redo(
        self, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        """Compute one distance by its definition."""

    cdef void finish(
        self, Job job, Workspace* w, Py_ssize_t position, Py_ssize_t i,
        Py_ssize_t step_a, Py_ssize_t j, Py_ssize_t step_b, Py_ssize_t count, char* out,
    ) noexcept nogil:
        """Turn `count` sums, from `position` in `w.sums`, into distances."""
        cdef Py_ssize_t itemsize = self.kernel.itemsize
        cdef Py_ssize_t n, k
        cdef SumsView sums = w.sums
        sums.data = <char*>sums.data + position * itemsize
        self.kernel.finish(
            &self.kernel.params,
            sums,
            rows_from(self.stats_a, i, step_a, itemsize),
            rows_from(self.stats_b, j, step_b, itemsize),
            count,
            out,
            &w.findings,
        )
        for n in range(w.findings.doubtful_count):
            if n % REDOS_PER_POLL == REDOS_PER_POLL - 1 and job.should_stop(w.thread):
                return
            k = w.findings.doubtful[n]
            self.redo(w, i + k * step_a, j + k * step_b, out + k * itemsize)


cdef class Sink(Job):
    """A job that consumes a source's distances. A subclass defines `run` and `take`."""

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    cdef int attach(self, Source source, int threads, report) except -1:
        """Allocate a workspace for each thread."""
        cdef Py_ssize_t itemsize = source.kernel.itemsize
        cdef Py_ssize_t columns = source.block_columns
        cdef Py_ssize_t plane = source.block_rows * columns
        cdef Py_ssize_t sums_bytes = round_up(
            source.kernel.core.sum_count * plane * itemsize, CACHE_LINE
        )
        cdef Py_ssize_t row_bytes = round_up(columns * itemsize, CACHE_LINE)
        cdef Py_ssize_t header_bytes = round_up(threads * sizeof(Workspace), CACHE_LINE)
        cdef Py_ssize_t thread_bytes = (
            sums_bytes + 3 * row_bytes + round_up(source.scratch_bytes, CACHE_LINE)
        )
        cdef Workspace* w
        cdef char* base
        cdef char* own
        cdef int thread

        self.source, self.threads, self.report = source, threads, report
        self.memory = PyMem_RawMalloc(CACHE_LINE + header_bytes + threads * thread_bytes)
        if self.memory == NULL:
            raise MemoryError(f"cannot allocate {threads * thread_bytes} bytes of scratch")
        base = <char*>self.memory + (CACHE_LINE - <size_t>self.memory % CACHE_LINE)
        self.workspaces = <Workspace*>base
        for thread in range(threads):
            w = &self.workspaces[thread]
            own = base + header_bytes + thread * thread_bytes
            w.thread = thread
            w.sums.data, w.sums.stride, w.sums.plane = own, columns, plane
            w.values = own + sums_bytes
            w.findings.doubtful = <int32_t*>(w.values + row_bytes)
            w.findings.selected = NULL
            w.selected = <int32_t*>(w.values + 2 * row_bytes)
            w.scratch = w.values + 3 * row_bytes
            w.packed_start = w.staged_start = -1
            w.unpolled_cost = 0
            memset(w.upcoming, 0, sizeof(w.upcoming))
        return 0

    cdef void sweep(self, Workspace* w, Block region) noexcept nogil:
        """Call `take` for all pairs of a region, each row from left to right.

        The region's rows of B must start at the start of a group.
        """
        cdef Py_ssize_t step = self.source.column_step
        cdef Py_ssize_t i, j, position, pairs
        cdef Block block = region
        w.region = region
        w.group_stop = region.b_start
        while w.group_stop < region.b_stop:
            w.group_start = w.group_stop
            w.group_stop = min(w.group_start + self.source.group_columns, region.b_stop)
            block.a_stop = region.a_start
            while block.a_stop < region.a_stop:
                block.a_start = block.a_stop
                block.a_stop = min(block.a_start + self.source.block_rows, region.a_stop)
                block.b_stop = w.group_start
                if region.above_diagonal and block.a_start >= w.group_start:
                    block.b_stop += (block.a_start + 1 - w.group_start) // step * step
                pairs = 0
                while block.b_stop < w.group_stop:
                    block.b_start = block.b_stop
                    block.b_stop = min(
                        block.b_start + self.source.block_columns, w.group_stop
                    )
                    self.announce(w, &block)
                    self.source.accumulate(self, w, &block)
                    for i in range(block.a_start, block.a_stop):
                        j = block.b_start
                        if region.above_diagonal:
                            j = max(j, i + 1)
                        if j >= block.b_stop or self.stopped.load():
                            break
                        position = (i - block.a_start) * w.sums.stride + j - block.b_start
                        self.take(w, position, i, j, block.b_stop - j)
                        pairs += block.b_stop - j
                if self.report is not None:
                    self.units_done.fetch_add(pairs)
                w.unpolled_cost += pairs * self.source.pair_cost
                if w.unpolled_cost > POLL_NANOSECONDS:
                    w.unpolled_cost = 0
                    if self.should_stop(w.thread):
                        return

    cdef void announce(self, Workspace* w, const Block* block) noexcept nogil:
        """Say in `w.upcoming` where a block's distances will go, if that is worth knowing."""

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        """Consume row i of A against `count` rows of B from j, by `source.finish`."""
