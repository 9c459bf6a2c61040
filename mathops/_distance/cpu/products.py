"""Matrix products on the engine's own tile.

BLAS would do, but its threads go on spinning after a call, and would take cores from
the kernel that comes next.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count

from .dense_source import TileSource
from .engine import Kernel
from .spec import KernelSpec
from .store_sink import store_all_pairs


def row_products(
    a: NDArray[Any], b: NDArray[Any], workers: int | None, out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Return ``a @ b.T``, for two matrices of one float type."""
    if out is None:
        out = np.empty((len(a), len(b)), a.dtype)
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    source = TileSource(Kernel(KernelSpec(a.dtype, "dot")), a, b, len(a), len(b))
    store_all_pairs(source, out, "matrix", (), thread_count(workers, out.size * source.pair_cost))
    return out


def products_within(stack: NDArray[Any], workers: int | None) -> NDArray[Any]:
    """Return ``stack @ stack.mT``, for contiguous matrices of floats."""
    count, height, depth = stack.shape
    rows, out = stack.reshape(count * height, depth), np.empty((count, height, height), stack.dtype)
    source = TileSource(Kernel(KernelSpec(stack.dtype, "dot")), rows, rows, height, height)
    threads = thread_count(workers, out.size * source.pair_cost)
    store_all_pairs(source, out, "matrix", ((count, 1, 1),), threads)
    return out
