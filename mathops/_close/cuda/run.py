"""Runs `allclose`, `isclose` and `mismatch` on a GPU. Importing this needs the extra "cuda"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.device import gpu_library
from mathops._base.threads import check_workers
from mathops._base.validation import is_sparse
from mathops._close.operands import (
    NAMES,
    Misses,
    Operands,
    defers_to_numpy,
    drop_masked,
    read_operands,
)
from mathops._cuda.callers import borrow, outline, working_for

from . import compare

Mask = NDArray[np.bool_] | None


def all_close(given: tuple[Any, ...], equal_nan: bool, workers: int | None) -> bool:
    with working_for(*given):
        operands, _ = _read(given, equal_nan, workers, drops_masked=True)
        return compare.all_close(operands)


def is_close(given: tuple[Any, ...], equal_nan: bool, workers: int | None) -> tuple[Any, Mask]:
    with working_for(*given) as give_back:
        operands, mask = _read(given, equal_nan, workers, drops_masked=False)
        return give_back(compare.is_close(operands)), mask


def find_misses(
    given: tuple[Any, ...], equal_nan: bool, workers: int | None
) -> tuple[Misses, Operands, Mask]:
    with working_for(*given):
        operands, mask = _read(given, equal_nan, workers, drops_masked=True)
        return compare.find_misses(operands), operands, mask


def _read(
    given: tuple[Any, ...], equal_nan: bool, workers: int | None, *, drops_masked: bool
) -> tuple[Operands, Mask]:
    """Check a, b, rtol and atol. Those on the GPU stay there."""
    check_workers(workers)
    if any(map(is_sparse, given)) or defers_to_numpy(*given):
        names = " and ".join(type(x).__name__ for x in given[:2])
        raise TypeError(f"on a GPU, a and b must be plain dense arrays, got {names}")
    borrowed = [borrow(x, name) for x, name in zip(given, NAMES, strict=True)]
    operands, mask = read_operands(tuple(map(outline, borrowed)), equal_nan, workers)
    pairs = zip(borrowed, operands.values, strict=True)
    operands = operands._replace(values=tuple(x if gpu_library(x) else read for x, read in pairs))
    return drop_masked(operands, mask) if drops_masked and mask is not None else operands, mask
