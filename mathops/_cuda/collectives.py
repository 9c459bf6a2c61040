"""What the threads of a block do together, and how work is dealt out to them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import compiler
from .compiler import cuda, device_function

VALUES_PER_LANE = 4  # fewer would leave a thread more barriers than loads


def blocks_for(items: int, lanes: int = 1) -> int:
    """Count the blocks that give `lanes` threads to each item."""
    return -(-items * lanes // compiler.THREADS)


def lanes_for(length: int) -> int:
    """Choose how many threads share a row: a power of two, at most a block."""
    return min(1 << max((length // VALUES_PER_LANE).bit_length() - 1, 0), compiler.THREADS)


@device_function
def thread_range(count):
    """This thread's share of `count` items, in a grid-stride loop."""
    threads = np.int64(cuda.blockDim.x)
    return range(cuda.blockIdx.x * threads + cuda.threadIdx.x, count, cuda.gridDim.x * threads)


@device_function
def block_range(count, per_block):
    """The first item of each turn of this block, which takes `per_block` at a time."""
    return range(cuda.blockIdx.x * per_block, count, cuda.gridDim.x * per_block)


@device_function
def add(x, y):
    return x + y


@device_function
def larger(x, y):
    """The maximum, or NaN if either is."""
    return y if (y > x) | (y != y) else x


@device_function
def smaller(x, y):
    """The minimum, or NaN if either is."""
    return y if (y < x) | (y != y) else x


@functools.cache
def compensated_add(real: Any) -> Callable[..., Any]:
    """Return Kahan's step: a new total, and the rest of `part` that it could not hold."""
    zero, largest = real(0), np.finfo(real).max

    @device_function
    def fold(total, part):
        both = total + part
        return both, (part - (both - total) if abs(both) <= largest else zero)

    return fold


@functools.cache
def across_lanes(merge: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that merges a value over each run of `lanes` threads, in a fixed order.

    Every thread of the block must call it, and each gets the result of its own run.
    """

    @device_function
    def reduce(shared, value, lanes):
        thread = np.int64(cuda.threadIdx.x)
        lane = thread & (lanes - 1)
        shared[thread] = value
        cuda.syncthreads()
        reach = lanes >> 1
        while reach > 0:
            if lane < reach:
                shared[thread] = merge(shared[thread], shared[thread + reach])
            cuda.syncthreads()
            reach >>= 1
        merged = shared[thread - lane]
        cuda.syncthreads()
        return merged

    return reduce


@device_function
def first_not_below(values, start, stop, bound):
    """Search the sorted ``values[start:stop]``. The answer is `stop` if all are below."""
    low, high = np.int64(start), np.int64(stop)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < bound else (low, middle)
    return low


@device_function
def first_above(values, start, stop, bound):
    """Search the sorted ``values[start:stop]``. The answer is `stop` if none is above."""
    low, high = np.int64(start), np.int64(stop)
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if values[middle] > bound else (middle + 1, high)
    return low
