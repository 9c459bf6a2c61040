"""The distances from one row of A to rows of B that are listed by number."""

from mathops._distance.cpu.engine cimport copy_value, rows_from
from mathops._simd.distance.api cimport Strided


cdef class Scorer:
    """Gives each pair its one value, on any of `threads` threads.

    The source must be planned for paired rows, in float32 or float64. Distances are rounded to
    `result_type`, but for float16: that would tie them, and overflow, before they are compared.
    """

    def __init__(self, Source source, result_type, int threads):
        if source.kernel.itemsize > <Py_ssize_t>sizeof(double):
            raise TypeError("a scorer has no longdouble arithmetic")
        self.source, self.workspaces = source, Workspaces(source, threads)
        self.rounds_to_float = result_type.itemsize < sizeof(double)

    cdef void score(
        self, Job job, int thread, Py_ssize_t i, const int64_t* rows, Py_ssize_t count, double* out
    ) noexcept nogil:
        """Fill `out` with the distances from row i to `count` rows. `job` is the one running."""
        cdef Workspace* w = &self.workspaces.of[thread]
        cdef Py_ssize_t k, size, start = 0
        while start < count:
            size = min(count - start, self.source.block_columns)
            self.score_block(job, w, i, rows + start, size)
            for k in range(size):
                if self.source.kernel.itemsize == sizeof(float):
                    out[start + k] = (<float*>w.values)[k]
                elif self.rounds_to_float:
                    out[start + k] = <float>(<double*>w.values)[k]
                else:
                    out[start + k] = (<double*>w.values)[k]
            start += size

    cdef void score_block(
        self, Job job, Workspace* w, Py_ssize_t i, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Leave up to `block_columns` distances in `w.values`."""
        cdef Py_ssize_t k, n, itemsize = self.source.kernel.itemsize
        cdef Strided stats = self.source.stats_b
        cdef char* gathered = <char*>w.selected  # as long as `w.values`, and not otherwise used
        self.source.accumulate_listed(w, i, rows, count)
        if stats.stride:
            for k in range(count):
                copy_value(
                    gathered + k * itemsize, rows_from(stats, rows[k], 0, itemsize).data, itemsize
                )
            stats.data = gathered
        self.source.kernel.finish(
            &self.source.kernel.params, w.sums, rows_from(self.source.stats_a, i, 0, itemsize),
            stats, count, w.values, &w.findings,
        )
        for n in range(w.findings.doubtful_count):
            k = w.findings.doubtful[n]
            self.source.redo(job, w, i, rows[k], w.values + k * itemsize)
