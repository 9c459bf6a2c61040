"""Reads a ``cupyx.scipy.sparse`` CSR or CSC matrix, trusting neither its flags nor its indices."""

import copy
from typing import Any

import numpy as np

from mathops._base.validation import float_result_type, require_real
from mathops._cuda import sorting
from mathops._cuda.arrays import convert, to_gpu, to_host
from mathops._cuda.collectives import blocks_for, first_not_below, thread_range
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel

INT64 = np.dtype(np.int64)

# What `_inspect` reports.
FIRST, SIZE, NOT_MONOTONE, OUT_OF_RANGE, NOT_CANONICAL = range(5)


class ResidentEntries:
    """The checked entries of `x`, with duplicates summed. `indptr` is int64."""

    data: Any
    indices: Any
    indptr: Any

    def __init__(self, x: Any) -> None:
        if getattr(x, "format", None) not in ("csr", "csc"):
            raise TypeError(
                f"on a GPU, x must be in CSR or CSC format, got {type(x).__name__}; use tocsr()"
            )
        require_real(x.data.dtype, "x")
        self.x = x
        self.compressed_axis = 0 if x.format == "csc" else len(x.shape) - 1
        rows = 1 if len(x.shape) == 1 else x.shape[1 - self.compressed_axis]
        size, is_canonical = self._check(rows, x.shape[self.compressed_axis])
        self.data = convert(x.data[:size], float_result_type(x.data.dtype))
        self.indices = self.indices[:size]
        if not is_canonical:
            self._sum_duplicates()

    def with_data(self, data: Any) -> Any:
        """Return an object like `x` that holds `data`, and shares no memory with `x`."""
        result = copy.copy(self.x)
        result.data, result.indices = data, self.indices.copy()
        result.indptr = self.indptr.astype(self.x.indptr.dtype)
        result.has_canonical_format = True
        return result

    def _check(self, rows: int, width: int) -> tuple[int, bool]:
        x = self.x
        if x.data.ndim != 1 or any(
            index.ndim != 1 or index.dtype.kind != "i" for index in (x.indices, x.indptr)
        ):
            raise _corrupt("data must be a vector, and indices and indptr vectors of integers")
        rule = f"indptr must start at 0 and have {rows + 1} entries"
        if len(x.indptr) != rows + 1:
            raise _corrupt(rule)
        self.indices, self.indptr = to_gpu(x.indices), convert(x.indptr, INT64)
        room, report = min(len(x.indices), len(x.data)), xp.zeros(5, np.int64)
        blocks = blocks_for(max(room, rows, 1))
        _inspect()(blocks, self.indptr, rows, self.indices, room, width, report)
        found = to_host(report).tolist()
        if found[FIRST]:
            raise _corrupt(rule)
        if found[NOT_MONOTONE]:
            raise _corrupt("indptr is not monotone")
        if found[SIZE] > room:
            raise _corrupt(f"indptr ends at {found[SIZE]}, past the end of indices or data")
        if found[OUT_OF_RANGE]:
            raise _corrupt(f"an index is out of range for an axis of length {width}")
        return found[SIZE], not found[NOT_CANONICAL]

    def _sum_duplicates(self) -> None:
        positions = xp.arange(len(self.indices), dtype=np.int64)
        rows = xp.searchsorted(self.indptr, positions, side="right")
        order = sorting.stable_order(rows, self.indices)  # which leaves `rows` as it is
        indices = self.indices[order]
        offsets = sorting.run_offsets(sorting.run_heads(rows, indices))
        self.data = sorting.run_sums(self.data[order], offsets, lanes=1)
        if self.x.data.dtype.kind == "b":
            self.data = xp.minimum(self.data, 1.0)
        self.indices = indices[offsets[:-1]]
        self.indptr = xp.searchsorted(offsets, self.indptr)


def _corrupt(fault: str) -> ValueError:
    return ValueError(f"x is a corrupt sparse matrix: {fault}")


@kernel
def _inspect() -> Any:
    def run(indptr, rows, indices, room, width, report):
        for _ in thread_range(1):
            report[FIRST], report[SIZE] = indptr[0], indptr[rows]
        for row in thread_range(rows):
            if indptr[row] > indptr[row + 1]:
                report[NOT_MONOTONE] = 1
        for i in thread_range(min(indptr[rows], room)):
            if not 0 <= indices[i] < width:
                report[OUT_OF_RANGE] = 1
            falls = i > 0 and indices[i] <= indices[i - 1]
            if falls and indptr[first_not_below(indptr, 0, rows, i)] != i:  # within a row
                report[NOT_CANONICAL] = 1

    return run
