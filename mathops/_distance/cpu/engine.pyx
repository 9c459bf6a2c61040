"""The distance engine's three parts, all blind to the element type.

A `Kernel` is a metric's arithmetic: vector loops and their parameters. A
`Source` applies one to two sets of rows, dense or sparse, a block of pairs at a
time. A `Sink` walks over the blocks on several threads and does something with
each row of distances while it is in cache; it is in scheduler.pyx.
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
    REDOS_PER_POLL = 32  # reading the clock costs about as much as the shortest redo
    FEWEST_REDONE_TOGETHER = 4  # as many as the row loop takes at once

cdef long double NO_STATISTIC = 0


cdef const DistanceFunctions* functions_for(cnp.dtype dtype) except NULL:
    if dtype.type_num == cnp.NPY_FLOAT:
        return loops.float_distance_loops(target())
    if cnp.PyArray_EquivTypenums(dtype.type_num, cnp.NPY_DOUBLE):  # an 8-byte longdouble too
        return loops.double_distance_loops(target())
    if dtype.type_num == cnp.NPY_LONGDOUBLE:
        return loops.long_double_distance_loops()
    raise TypeError(f"the engine has no arithmetic in {dtype}")


cdef Strided strided_rows(cnp.ndarray rows, cnp.dtype dtype) except *:
    """View a matrix whose rows are each contiguous."""
    cdef Strided view
    if not (
        rows.ndim == 2
        and cnp.PyArray_EquivTypenums(rows.descr.type_num, dtype.type_num)
        and cnp.PyArray_ISBEHAVED_RO(rows)
        and (rows.strides[1] == dtype.itemsize or rows.shape[1] < 2 or not rows.shape[0])
    ):
        raise ValueError(f"the engine needs contiguous, aligned rows of {dtype}")
    view.data = rows.data
    view.stride = rows.strides[0] // dtype.itemsize
    return view


cdef class Kernel:
    """The vector loops and the parameters that a `KernelSpec` names, for the CPU target in use."""

    def __init__(self, spec):
        form = spec.form
        cdef double root = spec.root
        self.spec, self.dtype = spec, spec.dtype
        self.itemsize = self.dtype.itemsize
        self.functions = functions_for(self.dtype)
        self.arrays = []

        self.params.p = spec.p
        self.params.root = root
        self.params.inverse_root[0] = 1 / root
        self.params.inverse_root[1] = fma(-1 / root, root, 1) / root
        self.params.divisor = spec.divisor
        self.params.total = spec.total
        self.params.checks_range = spec.underflow_margin is not None
        self.params.underflow_margin = spec.underflow_margin or 0
        self.params.epsilon = spec.epsilon
        self.params.unit_weight = 1
        self.params.matrix_scale = self.keep(spec.matrix_scale)
        self.params.matrix = self.keep(spec.matrix)
        self.params.matrix_size = 0 if spec.matrix is None else len(spec.matrix)
        self.params.guard = form.guard
        self.params.floor = form.floor
        self.params.result_scale = form.result_scale
        self.params.centre = self.keep(form.centre)
        self.params.column_scale = self.keep(form.column_scale)
        self.columns.weights = self.keep(spec.weights)
        self.columns.half_box = self.keep(spec.half_box)
        self.columns.scales = self.keep(spec.scales)
        self.look_up(form.core or spec.core, spec.core, form.name, spec.value)

    cdef int look_up(self, str core, str exact, str form, str value) except -1:
        cdef bint is_weighted = self.columns.weights != NULL
        cdef loops.Gap gap = loops.GAP_SHIFTED if self.params.epsilon else loops.GAP_PLAIN
        if self.columns.half_box != NULL:
            gap = loops.GAP_PERIODIC
        cdef loops.CoreEntry entry = self.functions.core(core.encode(), gap, is_weighted)
        cdef loops.FinishEntry finish = self.functions.finish(form.encode(), value.encode())
        if core == "common_bits":
            entry = loops.common_bits_core(target())[0]
        self.core, self.column_cost = entry.kernel, entry.cost * self.itemsize
        if exact != core:
            entry = self.functions.core(exact.encode(), gap, is_weighted)
        self.exact, self.plain_core = entry.exact, entry.kernel
        if form == "overlap" and value == "norm" and self.params.result_scale == 1:
            if self.plain_core.paired != NULL:
                self.plain_finish = self.functions.finish(b"direct", b"norm").function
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

    If `is_reproducible`, a pair's distance has the bits that it has among paired rows,
    whatever other rows there are. One that `holds_gil` gains nothing from threads.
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

    cdef void accumulate_listed(
        self, Workspace* w, Py_ssize_t i, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Fill the first row of `w.sums` for row i against the listed rows of B."""
        cdef void* first = w.sums.data
        cdef Py_ssize_t k
        for k in range(count):
            w.sums.data = <char*>first + k * self.kernel.itemsize
            self.accumulate_paired(w, i, 0, rows[k], 0, 1)
        w.sums.data = first

    cdef void redo(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, void* out
    ) noexcept nogil:
        """Compute one distance by its definition."""

    cdef void redo_together(
        self, Job job, Workspace* w, Py_ssize_t i, Py_ssize_t j, char* out
    ) noexcept nogil:
        """Redo any of the doubtful pairs of row i and the rows from j, and strike them off."""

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
        if w.findings.doubtful_count >= FEWEST_REDONE_TOGETHER and step_a == 0 and step_b == 1:
            self.redo_together(job, w, i, j, out)
        for n in range(w.findings.doubtful_count):
            if n % REDOS_PER_POLL == REDOS_PER_POLL - 1 and job.should_stop(w.thread):
                return
            k = w.findings.doubtful[n]
            self.redo(job, w, i + k * step_a, j + k * step_b, out + k * itemsize)


cdef class Workspaces:
    """The memory in which each of several threads runs a source."""

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    def __cinit__(self, Source source, int threads):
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

        self.memory = PyMem_RawMalloc(CACHE_LINE + header_bytes + threads * thread_bytes)
        if self.memory == NULL:
            raise MemoryError(f"cannot allocate {threads * thread_bytes} bytes of scratch")
        base = <char*>self.memory + (CACHE_LINE - <size_t>self.memory % CACHE_LINE)
        self.of = <Workspace*>base
        for thread in range(threads):
            w = &self.of[thread]
            own = base + header_bytes + thread * thread_bytes
            w.thread = thread
            w.sums.data, w.sums.stride, w.sums.plane = own, columns, plane
            w.values = own + sums_bytes
            w.findings.doubtful = <int32_t*>(w.values + row_bytes)
            w.findings.selected = NULL
            w.findings.column_bounds = NULL
            w.selected = <int32_t*>(w.values + 2 * row_bytes)
            w.scratch = w.values + 3 * row_bytes
            w.packed_start = w.staged_start = -1
            w.unpolled_cost = 0
            memset(w.upcoming, 0, sizeof(w.upcoming))
