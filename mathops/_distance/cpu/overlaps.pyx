"""Names the overlaps, and sums each sparse row against a row of zeros."""

import numpy as np

from mathops._base.runtime cimport Job, add_exactly, ceil_div, first_row_from
from mathops._distance.cpu.engine cimport Kernel
from mathops._sparse_input.csr cimport compressed_view, value_at

OVERLAPS = {
    None: NO_OVERLAP,
    "product": PRODUCT,
    "absolute": ABSOLUTE,
    "power": POWER,
    "unequal": UNEQUAL,
    "canberra": CANBERRA,
    "divergence": DIVERGENCE,
    "truth": TRUTH,
    "largest": LARGEST,
}

cdef enum:
    WORK_PER_TASK = 65536  # rows and entries: about 0.1 ms


cdef class RowTotals(Job):
    cdef CompressedView rows
    cdef Overlap kind
    cdef double p
    cdef const double* weights
    cdef double[::1] totals, sums

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const int64_t* indptr = self.rows.indptr
        cdef Py_ssize_t count = self.totals.shape[0]
        cdef Py_ssize_t i, at
        cdef double x, weight, total, carry, plain_sum, plain_carry
        for i in range(
            first_row_from(indptr, count, task * WORK_PER_TASK),
            first_row_from(indptr, count, (task + 1) * WORK_PER_TASK),
        ):
            total = carry = plain_sum = plain_carry = 0
            for at in range(indptr[i], indptr[i + 1]):
                x = value_at(&self.rows, at)
                weight = self.weights[index_at(&self.rows, at)] if self.weights else 1
                add_exactly(&plain_sum, &plain_carry, weight * x)
                if self.kind == LARGEST:
                    total = max(total, fabs(x))
                elif x == x or self.kind == TRUTH:
                    add_exactly(&total, &carry, weight * overlap_of(self.kind, x, x, self.p))
            self.totals[i] = total + carry
            self.sums[i] = plain_sum + plain_carry


def row_totals(Kernel kernel, str overlap, matrix, int threads):
    """Return S for each row, and its weighted sum, which is NaN if any entry is not finite."""
    cdef RowTotals job = RowTotals()
    totals, sums = np.empty((2, matrix.shape[0]))
    job.rows, job.kind = compressed_view(matrix), OVERLAPS[overlap]
    job.p, job.weights = kernel.params.p, <const double*>kernel.columns.weights
    job.totals, job.sums = totals, sums
    job.execute(ceil_div(len(matrix.data) + len(totals), WORK_PER_TASK), threads)
    return totals, sums
