"""Integer keys that sort as values do, and the runs of equal keys. CuPy does the sorting."""

from typing import Any

import numpy as np

from . import compiler
from .arrays import to_gpu
from .collectives import across_lanes, add, block_range, blocks_for, compensated_add, thread_range
from .compiler import cuda
from .driver import xp
from .kernels import kernel


def nan_key(dtype: np.dtype[Any]) -> int:
    """Return the key of every NaN of a float type: the one after that of infinity."""
    return int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}")) + 1


def keys_of(values: Any) -> Any:
    """Return contiguous integers in the order of real values. The two zeros have one key."""
    values = to_gpu(values)
    if values.dtype.kind != "f":
        return values.view(np.uint8) if values.dtype.kind == "b" else values
    bits = values.view(f"i{values.dtype.itemsize}")
    keys, mask = xp.empty_like(bits), int(np.iinfo(bits.dtype).max)
    _float_keys()(blocks_for(bits.size), bits, bits.size, mask, nan_key(values.dtype), keys)
    return keys


@kernel
def _float_keys() -> Any:
    def run(bits, count, magnitude_mask, key_of_nan, keys):
        for i in thread_range(count):
            magnitude = min(np.int64(bits[i]) & magnitude_mask, key_of_nan)
            keys[i] = -magnitude if bits[i] < 0 and magnitude != key_of_nan else magnitude

    return run


def stable_order(*keys: Any) -> Any:
    """Sort by some vectors of integers. The first is the most significant."""
    order = xp.argsort(keys[-1], kind="stable")
    for key in keys[-2::-1]:
        order = order[xp.argsort(key[order], kind="stable")]
    return order


def run_heads(*keys: Any) -> Any:
    """Mark the first position, and each at which one of some vectors changes."""
    heads = xp.zeros(len(keys[0]), np.bool_)
    heads[:1] = True
    for key in keys:
        _mark_changes()(blocks_for(len(key)), key, len(key), heads.view(np.uint8))
    return heads


@kernel
def _mark_changes() -> Any:
    def run(keys, count, heads):
        for i in thread_range(count - 1):
            if keys[i] != keys[i + 1]:
                heads[i + 1] = 1

    return run


def run_offsets(heads: Any) -> Any:
    """Return where each run starts, and then where the last one ends."""
    starts = xp.flatnonzero(heads)
    offsets = xp.full(len(starts) + 1, len(heads), np.int64)
    offsets[:-1] = starts
    return offsets


def run_numbers(heads: Any) -> Any:
    return xp.cumsum(heads, dtype=np.int64) - 1


def run_sums(values: Any, offsets: Any, lanes: int) -> Any:
    """Add up each run of floats, with `lanes` threads to a run."""
    sums = xp.empty(len(offsets) - 1, values.dtype)
    launch = _run_sums(values.dtype.type)
    launch(blocks_for(len(sums), lanes), values, offsets, len(sums), lanes, sums)
    return sums


@kernel
def _run_sums(real: Any) -> Any:
    zero, threads = real(0), compiler.THREADS
    fold, sum_lanes = compensated_add(real), across_lanes(add)

    def run(values, offsets, count, lanes, sums):
        shared = cuda.shared.array(threads, real)
        team, lane = divmod(np.int64(cuda.threadIdx.x), lanes)
        for first in block_range(count, threads // lanes):
            number = first + team
            total = rest = zero
            if number < count:
                for i in range(offsets[number] + lane, offsets[number + 1], lanes):
                    total, rest = fold(total, rest + values[i])
            total = sum_lanes(shared, total, lanes)
            if number < count and lane == 0:
                sums[number] = total

    return run
