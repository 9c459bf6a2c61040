"""The two distance kernels, each built from a metric's core and finish."""

import functools
import math
from typing import Any

import numpy as np

from mathops._cuda import compiler
from mathops._cuda.collectives import across_lanes, block_range
from mathops._cuda.compiler import cuda, device_function, with_registers
from mathops._cuda.kernels import kernel

from .cores import Variant, make_core
from .finish import make_finish

# Columns in shared memory at once. Each slab is summed apart and then added to the total
# with compensation, so that the error does not grow with the width.
SLAB = 4 if compiler.SIMULATED else 32
MOST_RESULTS_PER_SIDE = 2 if compiler.SIMULATED else 4


def results_per_side(variant: Variant) -> int:
    """Size the square of results that one thread keeps in registers."""
    core = make_core(variant.real, variant.core, variant.gap)
    is_light = core.sum_count == 1 and not core.is_heavy and variant.value != "root"
    return MOST_RESULTS_PER_SIDE if is_light else 2


def tile_size(variant: Variant) -> int:
    """Count the rows of each side that one block takes."""
    return math.isqrt(compiler.THREADS) * results_per_side(variant)


@device_function
def position_of(i, j, count_b, is_condensed):
    skipped = ((i + 1) * (i + 2)) >> 1 if is_condensed else 0
    return i * count_b + j - skipped


@device_function
def _is_tiny(x, parameters):
    return (abs(x) < parameters.smallest_safe) & (abs(x) > np.float32(0))


@kernel
def all_pairs(variant: Variant) -> Any:
    """Each row of `a` against each row of `b`, or only the later ones if `is_condensed`.

    A block takes a square tile of pairs. Its threads form a square too, and each one's
    results are `across` apart, so that neighbours read and write neighbouring addresses.
    """
    real, is_weighted, is_periodic = variant.real, variant.is_weighted, variant.gap == "periodic"
    is_rescaled, is_whitened = variant.redo == "rescaled", variant.redo == "whitened"
    step, sum_count, _, identity, _, fold, difference = make_core(real, variant.core, variant.gap)
    value, doubts, redo = make_finish(variant)
    zero, one = real(0), real(1)
    slab, threads = SLAB, compiler.THREADS
    own, across, tile = results_per_side(variant), math.isqrt(threads), tile_size(variant)
    sums_per_thread = own * own * sum_count
    rows_per_turn = threads // slab
    turns = tile // rows_per_turn
    pitch = tile + 1  # odd, so that a row's columns are stored in different banks
    panel_size = slab * pitch

    @device_function
    def load(panel, rows, first_row, row_count, first_column, depth, parameters):
        """Transpose a slab of rows into shared memory, and tell if a value could underflow."""
        column, own_row = cuda.threadIdx.x % slab, cuda.threadIdx.x // slab
        # Past an edge the last row or column repeats. With no branch, the loads overlap.
        start = first_row * depth + min(first_column + column, depth - 1)
        position, last = start + own_row * depth, start + (row_count - 1) * depth
        loaded = cuda.local.array(turns, real)
        for turn in range(turns):
            position = min(position, last)
            loaded[turn] = rows[position]
            position += rows_per_turn * depth
        has_tiny = False
        for turn in range(turns):
            panel[np.uint32(column * pitch + own_row + turn * rows_per_turn)] = loaded[turn]
            has_tiny |= is_rescaled and _is_tiny(loaded[turn], parameters)
        return has_tiny

    def run(a, b, sets, depth, is_condensed, set_size, parameters, out):
        panel_a = cuda.shared.array(panel_size, real)
        panel_b = cuda.shared.array(panel_size, real)
        totals = cuda.local.array(sums_per_thread, real)
        parts = cuda.local.array(sums_per_thread, real)
        down, right = cuda.threadIdx.x // across, cuda.threadIdx.x % across
        tiles_a, tiles_b = (a.size + tile - 1) // tile, (b.size + tile - 1) // tile

        for number in block_range(sets * tiles_a * tiles_b, 1):
            strip, tile_j = divmod(number, tiles_b)
            item, tile_i = divmod(strip, tiles_a)
            if is_condensed and tile_j < tile_i:
                continue
            top, left = tile_i * tile, tile_j * tile
            first_a, first_b = a.starts[item] + a.offset, b.starts[item] + b.offset

            for at in range(sums_per_thread):
                totals[at] = parts[at] = identity
            has_tiny = False
            for first in range(0, depth, slab):
                cuda.syncthreads()
                has_tiny |= load(
                    panel_a, a.rows, first_a + top, a.size - top, first, depth, parameters
                )
                has_tiny |= load(
                    panel_b, b.rows, first_b + left, b.size - left, first, depth, parameters
                )
                cuda.syncthreads()
                column, columns = 0, min(slab, depth - first)
                while column < columns:  # unlike a range, this is unrolled
                    weight = parameters.weights[first + column] if is_weighted else one
                    half_box = parameters.half_box[first + column] if is_periodic else one
                    for r in range(own):
                        x = panel_a[np.uint64(column * pitch + down + r * across)]
                        for c in range(own):
                            y = panel_b[np.uint64(column * pitch + right + c * across)]
                            gap = difference(x, y, half_box, parameters.epsilon)
                            step(parts, (r * own + c) * sum_count, x, y, gap, weight, parameters)
                    column += 1
                for at in range(sums_per_thread):
                    totals[at], parts[at] = fold(totals[at], parts[at])

            # Without tiny values a sum of 0 is exact, and equal rows need no second look.
            lowest = zero
            if is_rescaled and cuda.syncthreads_or(np.int32(has_tiny or parameters.p < zero)):
                lowest = parameters.lowest
            doubtful = 0  # a bit for each result
            for result in range(own * own):
                i, j = top + down + result // own * across, left + right + result % own * across
                if (i < a.size) & (j < b.size) & ((j > i) | (is_condensed == 0)):
                    at = result * sum_count
                    norms = a.norms[first_a + i] + b.norms[first_b + j] if is_whitened else zero
                    doubtful |= np.int64(doubts(totals, at, lowest, norms, parameters)) << result
                    position = item * set_size + position_of(i, j, b.size, is_condensed)
                    out[position] = value(totals, at, parameters)

            # This comes last, when the registers of the tile are free.
            result = 0
            while doubtful >> result:
                if (doubtful >> result) & 1:
                    i, j = top + down + result // own * across, left + right + result % own * across
                    start_a, start_b = (first_a + i) * depth, (first_b + j) * depth
                    position = item * set_size + position_of(i, j, b.size, is_condensed)
                    out[position] = redo(a.originals, start_a, b.originals, start_b, parameters)
                result += 1

    return with_registers(run, 32 * np.dtype(real).itemsize)


@functools.cache
def one_pair(variant: Variant) -> Any:
    """Return a function for one distance in one thread, with the bits that `all_pairs` gives it.

    It serves the cores of one sum, with no box and no whitening.
    """
    real, is_weighted, slab = variant.real, variant.is_weighted, SLAB
    step, _, _, identity, _, fold, _ = make_core(real, variant.core, variant.gap)
    value, doubts, redo = make_finish(variant)
    one = real(1)

    @device_function
    def distance(a, start_a, b, start_b, parameters):
        total, part = cuda.local.array(1, real), cuda.local.array(1, real)
        total[0] = part[0] = identity
        for first in range(0, parameters.width, slab):
            column = first
            while column < min(first + slab, parameters.width):
                x, y = a[start_a + column], b[start_b + column]
                weight = parameters.weights[column] if is_weighted else one
                step(part, 0, x, y, x - y, weight, parameters)
                column += 1
            total[0], part[0] = fold(total[0], part[0])
        found = value(total, 0, parameters)
        if doubts(total, 0, parameters.lowest, identity, parameters):
            found = redo(a, start_a, b, start_b, parameters)
        return found

    return distance


@kernel
def paired(variant: Variant) -> Any:
    """Row i of `a` against row i of `b`, with `lanes` threads to a pair. One row is repeated."""
    real, is_weighted, is_periodic = variant.real, variant.is_weighted, variant.gap == "periodic"
    is_rescaled, is_whitened = variant.redo == "rescaled", variant.redo == "whitened"
    step, sum_count, _, identity, merge, fold, difference = make_core(
        real, variant.core, variant.gap
    )
    value, doubts, redo = make_finish(variant)
    zero, one = real(0), real(1)
    threads, merge_lanes = compiler.THREADS, across_lanes(merge)

    def run(a, b, sets, depth, lanes, set_size, parameters, out):
        shared = cuda.shared.array(threads, real)
        totals = cuda.local.array(sum_count, real)
        parts = cuda.local.array(sum_count, real)
        team, lane = divmod(np.int64(cuda.threadIdx.x), lanes)

        for first in block_range(sets * set_size, threads // lanes):
            position = first + team
            is_active = position < sets * set_size
            item, i = divmod(position if is_active else 0, set_size)
            row_a = a.starts[item] + a.offset + (i if a.size > 1 else 0)
            row_b = b.starts[item] + b.offset + (i if b.size > 1 else 0)

            for at in range(sum_count):
                totals[at] = parts[at] = identity
            has_tiny = False
            for column in range(lane, depth if is_active else 0, lanes):
                x, y = a.rows[row_a * depth + column], b.rows[row_b * depth + column]
                weight = parameters.weights[column] if is_weighted else one
                half_box = parameters.half_box[column] if is_periodic else one
                gap = difference(x, y, half_box, parameters.epsilon)
                step(parts, 0, x, y, gap, weight, parameters)
                for at in range(sum_count):
                    totals[at], parts[at] = fold(totals[at], parts[at])
                has_tiny |= is_rescaled and _is_tiny(gap, parameters)
            for at in range(sum_count):
                totals[at] = merge_lanes(shared, totals[at], lanes)

            lowest = zero
            if is_rescaled and cuda.syncthreads_or(np.int32(has_tiny or parameters.p < zero)):
                lowest = parameters.lowest
            if is_active and lane == 0:
                norms = a.norms[row_a] + b.norms[row_b] if is_whitened else zero
                distance = value(totals, 0, parameters)
                if doubts(totals, 0, lowest, norms, parameters):
                    start_a, start_b = row_a * depth, row_b * depth
                    distance = redo(a.originals, start_a, b.originals, start_b, parameters)
                out[position] = distance

    return run
