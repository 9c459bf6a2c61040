"""`allclose`, `isclose` and `mismatch`: one pass over the operands, each in its own type."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mathops._base.validation import FLOAT32
from mathops._close.operands import NAMES, Misses, Operands, unravel
from mathops._cuda import compiler
from mathops._cuda.arrays import allocate_result, convert, to_gpu, to_host
from mathops._cuda.collectives import (
    across_lanes,
    add,
    block_range,
    blocks_for,
    larger,
    smaller,
    thread_range,
)
from mathops._cuda.compiler import cuda, device_function
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel

from .rule import Rule, choose_rule, make_judge, make_splitter

ENTRIES_PER_TURN = 4  # that a thread loads before judging any, to keep the memory busy
FLOATS_PER_ENTRY = 6  # two each for a and b, and the tolerances


class Arguments(NamedTuple):
    """Each is a scalar, an array of the full shape, or a `Repeated`."""

    a: Any
    b: Any
    rtol: Any
    atol: Any


class Repeated(NamedTuple):
    """An array that broadcasts. `axes` has each axis's full length and step, last axis first."""

    values: Any
    axes: Any
    ndim: int


class BlockMisses(NamedTuple):
    """For each block, what it found among the entries that are not close."""

    total: Any
    worst: Any  # the first flat index that has the largest excess
    excess: Any
    max_abs: Any
    max_rel: Any


def all_close(operands: Operands) -> bool:
    """The arrays among the operands may be on the host or on the GPU."""
    has_miss = xp.zeros(1, np.uint8)
    _set_flags(operands, has_miss, is_each=False)
    return not to_host(has_miss)[0]


def is_close(operands: Operands) -> Any:
    advice = "allclose and mismatch need no such array"
    result = allocate_result(operands.shape, np.dtype(bool), advice)
    _set_flags(operands, result.reshape(-1).view(np.uint8), is_each=True)
    return result


def _set_flags(operands: Operands, flags: Any, *, is_each: bool) -> None:
    count = math.prod(operands.shape)
    options, arguments = _read(operands.values, operands.shape)
    blocks = math.ceil(blocks_for(count) / ENTRIES_PER_TURN)
    _compare(*options, is_each)(blocks, arguments, count, int(operands.equal_nan), flags)


def find_misses(operands: Operands) -> Misses:
    values, shape, equal_nan, _ = operands
    count = math.prod(shape)
    blocks = min(blocks_for(count), compiler.MOST_BLOCKS)
    options, arguments = _read(values, shape)
    whole, floats = xp.empty((2, blocks), np.int64), xp.empty((3, blocks), np.float64)
    misses = BlockMisses(whole[0], whole[1], floats[0], floats[1], floats[2])
    _summarise(*options)(blocks, arguments, count, int(equal_nan), misses)
    found = BlockMisses(*to_host(whole), *to_host(floats))
    if not found.total.any():
        return Misses()
    is_worst = np.isnan(found.excess) | (found.excess == found.excess.max())
    worst = unravel(int(found.worst[is_worst].min()), shape)
    largest = (float(x.max()) for x in (found.excess, found.max_abs, found.max_rel))
    return Misses(int(found.total.sum()), worst, *largest)


def _read(operands: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[tuple[Any, ...], Arguments]:
    """Return the options to build a kernel with, and its operands."""
    accesses, dtypes, arguments = zip(
        *[_read_operand(x, shape, name) for x, name in zip(operands, NAMES, strict=True)],
        strict=True,
    )
    return (choose_rule(operands), accesses, dtypes[:2]), Arguments(*arguments)


def _read_operand(x: Any, shape: tuple[int, ...], name: str) -> tuple[str, np.dtype[Any], Any]:
    if not hasattr(x, "dtype"):
        scalar = np.asarray(int(x) if isinstance(x, bool) else x)[()]
        return "scalar", scalar.dtype, scalar
    values = to_gpu(x, name).reshape(-1)
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    elif values.dtype == np.float16:
        values = convert(values, FLOAT32)
    if len(values) in (1, math.prod(shape)):
        return "single" if len(values) == 1 else "full", values.dtype, values
    own = (1,) * (len(shape) - x.ndim) + x.shape
    steps = [math.prod(own[axis + 1 :]) if own[axis] > 1 else 0 for axis in range(len(own))]
    axes = np.array(list(zip(shape, steps, strict=True))[::-1], np.int64)
    return "repeated", values.dtype, Repeated(values, to_gpu(axes), len(shape))


@device_function
def _read_scalar(operand, i):
    return operand


@device_function
def _read_single(operand, i):
    return operand[0]


@device_function
def _read_full(operand, i):
    return operand[i]


@device_function
def _read_repeated(operand, i):
    position, rest = 0, np.int64(i)
    for axis in range(operand.ndim):
        rest, index = divmod(rest, operand.axes[2 * axis])
        position += index * operand.axes[2 * axis + 1]
    return operand.values[position]


_READERS = {
    "scalar": _read_scalar,
    "single": _read_single,
    "full": _read_full,
    "repeated": _read_repeated,
}


@functools.cache
def _loader(rule: Rule, accesses: tuple[str, ...], dtypes: tuple[np.dtype[Any], ...]) -> Any:
    """Return a function that puts an entry's floats in ``floats[at:]``."""
    real = rule.real
    read_a, read_b, read_rtol, read_atol = (_READERS[access] for access in accesses)
    split_a, split_b = (make_splitter(rule, dtype) for dtype in dtypes)

    @device_function
    def load(operands, i, floats, at):
        floats[at], floats[at + 1] = split_a(read_a(operands.a, i))
        floats[at + 2], floats[at + 3] = split_b(read_b(operands.b, i))
        floats[at + 4] = real(read_rtol(operands.rtol, i))
        floats[at + 5] = real(read_atol(operands.atol, i))

    return load


@functools.cache
def _judger(rule: Rule) -> Any:
    judge = make_judge(rule)

    @device_function
    def judge_at(floats, at, equal_nan):
        a, a_other, b, b_other = floats[at], floats[at + 1], floats[at + 2], floats[at + 3]
        return judge(a, a_other, b, b_other, floats[at + 4], floats[at + 5], equal_nan)

    return judge_at


@kernel
def _compare(rule: Rule, accesses: tuple[str, ...], dtypes: tuple[Any, ...], is_each: bool) -> Any:
    """Write a flag for each entry if `is_each`. Or else set one at a miss, and stop soon after."""
    load, judge, real = _loader(rule, accesses, dtypes), _judger(rule), rule.real
    threads, float_count = compiler.THREADS, ENTRIES_PER_TURN * FLOATS_PER_ENTRY

    def run(operands, count, equal_nan, flags):
        floats = cuda.local.array(float_count, real)
        for first in block_range(count, threads * ENTRIES_PER_TURN):
            if not is_each and flags[0]:
                return
            # Past the end, threads repeat the last entry. With no branch, the loads overlap.
            own = first + cuda.threadIdx.x
            for turn in range(ENTRIES_PER_TURN):
                i = min(own + turn * threads, count - 1)
                load(operands, i, floats, turn * FLOATS_PER_ENTRY)
            for turn in range(ENTRIES_PER_TURN):
                is_close = judge(floats, turn * FLOATS_PER_ENTRY, equal_nan)[0]
                if is_each:
                    flags[min(own + turn * threads, count - 1)] = is_close
                elif not is_close:
                    flags[0] = 1

    return run


@kernel
def _summarise(rule: Rule, accesses: tuple[str, ...], dtypes: tuple[Any, ...]) -> Any:
    load, judge, real = _loader(rule, accesses, dtypes), _judger(rule), rule.real
    threads = compiler.THREADS
    sum_lanes, max_lanes, min_lanes = map(across_lanes, (add, larger, smaller))

    def run(operands, count, equal_nan, misses):
        shared_whole = cuda.shared.array(threads, np.int64)
        shared_floats = cuda.shared.array(threads, np.float64)
        floats = cuda.local.array(FLOATS_PER_ENTRY, real)
        total, worst, most, max_abs, max_rel = 0, count, -np.inf, 0.0, 0.0
        for i in thread_range(count):
            load(operands, i, floats, 0)
            is_close, gap, size, bound, unit = judge(floats, 0, equal_nan)
            if is_close:
                continue
            absolute = relative = excess = np.float64(unit)
            if unit < np.inf:
                absolute *= np.float64(gap)
                relative = np.float64(gap) / np.float64(size)
                excess *= np.float64(gap) - np.float64(bound)
            if total == 0 or excess > most or (excess != excess and most == most):
                worst, most = i, excess
            total += 1
            max_abs, max_rel = larger(max_abs, absolute), larger(max_rel, relative)

        peak = max_lanes(shared_floats, most, threads)
        worst = min_lanes(shared_whole, worst if most == peak or most != most else count, threads)
        total = sum_lanes(shared_whole, total, threads)
        max_abs = max_lanes(shared_floats, max_abs, threads)
        max_rel = max_lanes(shared_floats, max_rel, threads)
        if cuda.threadIdx.x == 0:
            block = cuda.blockIdx.x
            misses.total[block], misses.worst[block], misses.excess[block] = total, worst, peak
            misses.max_abs[block], misses.max_rel[block] = max_abs, max_rel

    return run
