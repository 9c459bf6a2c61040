"""Squared distances as |u|^2 + |v|^2 - 2 u.v, at about one instruction for each pair and column.

The rows are centred and scaled as they are loaded. A thread sums at most `RUN_LENGTH` columns
before it adds them to a compensated total. With the norms' and the centring's own roundings, the
form is then off by about 80 roundings of the two squared norms at most, at any width.
"""

import functools
import math
from typing import Any

import numpy as np

from mathops._cuda import compiler
from mathops._cuda.collectives import block_range
from mathops._cuda.compiler import cuda, device_function, with_registers
from mathops._cuda.kernels import kernel

from .cores import Variant
from .finish import make_finish
from .tile import one_pair, position_of

ACROSS = math.isqrt(compiler.THREADS)  # a block's threads form a square, and load so many columns
WIDEST = 2**24  # columns, so that 32 bits hold an offset within a tile
RUN_LENGTH = 4 if compiler.SIMULATED else 64
ALL_REGISTERS = 256  # for a thread, which leaves one block to a multiprocessor


def results_per_side(real: Any) -> int:
    """Size the square of results that one thread keeps: 64 registers, and as many for totals."""
    return 8 if real is np.float32 else 4


def tile_size(real: Any) -> int:
    return ACROSS * results_per_side(real)


@device_function
def with_bit(bits, at, is_set):
    """The bits are unsigned throughout, since a thread has as many results as they have places."""
    return bits | np.uint64(is_set) << np.uint64(at)


@device_function
def take_lowest_bit(bits):
    """Return its place, and the other bits."""
    lower = bits - np.uint64(1)
    return np.int64(cuda.popc(~bits & lower)), bits & lower


@functools.cache
def tile_products(real: Any) -> Any:
    """Return a function that all threads of a block call, for the products of a tile of rows.

    Result ``r * own + c`` of thread ``down * ACROSS + right`` is that of rows ``down + r * ACROSS``
    and ``right + c * ACROSS``, so that neighbours write neighbouring addresses. In shared memory, a
    thread's rows lie together in groups that one load of 128 bits fetches.
    """
    across, own, zero, run_length = ACROSS, results_per_side(real), real(0), RUN_LENGTH
    group = 16 // np.dtype(real).itemsize
    tile = tile_size(real)
    pitch = tile + group  # so that the columns start in different banks
    panel_size, results = across * pitch, own * own
    shared_size = 4 * panel_size  # one slab of each side is read while the next is written

    @device_function
    def place(lane, r):
        return (r // group * across + lane) * group + r % group

    @device_function
    def fetch(values, rows, first_row, row_count, column, depth):
        """Past an edge the last row or column repeats. With no branch, the loads overlap."""
        start = first_row * depth + min(column, depth - 1)
        last = np.uint32((min(row_count, tile) - 1) * depth)
        for r in range(own):
            offset = np.uint32((cuda.threadIdx.x // across + r * across) * depth)
            values[r] = rows[np.uint64(start + min(offset, last))]

    @device_function
    def add_column(parts, panels, at):
        x, y = cuda.local.array(own, real), cuda.local.array(own, real)
        down, right = cuda.threadIdx.x // across, cuda.threadIdx.x % across
        for r in range(own):
            x[r] = panels[np.uint64(at + place(down, r))]
            y[r] = panels[np.uint64(at + panel_size + place(right, r))]
        for r in range(own):
            for c in range(own):
                parts[r * own + c] = cuda.fma(x[r], y[c], parts[r * own + c])

    @device_function
    def products(totals, a, first_a, top, b, first_b, left, parameters):
        """Take the rows from `top` and `left` on, of sides that start at the two first rows."""
        depth = parameters.width
        panels = cuda.shared.array(shared_size, real, alignment=16)
        parts = cuda.local.array(results, real)
        next_a, next_b = cuda.local.array(own, real), cuda.local.array(own, real)
        down, right = cuda.threadIdx.x // across, cuda.threadIdx.x % across
        for r in range(own):
            for c in range(own):
                totals[r * own + c] = parts[r * own + c] = zero
        fetch(next_a, a.rows, first_a + top, a.size - top, right, depth)
        fetch(next_b, b.rows, first_b + left, b.size - left, right, depth)
        cuda.syncthreads()  # the last tile may still be read

        first = 0
        while first < depth:
            stop = min(first + run_length, depth)
            while first < stop:
                base = (first // across & 1) * 2 * panel_size
                centre, scale = parameters.centre[first + right], parameters.scale[first + right]
                for r in range(own):
                    at = base + right * pitch + place(down, r)
                    panels[np.uint64(at)] = (next_a[r] - centre) * scale
                    panels[np.uint64(at + panel_size)] = (next_b[r] - centre) * scale
                cuda.syncthreads()
                first += across
                fetch(next_a, a.rows, first_a + top, a.size - top, first + right, depth)
                fetch(next_b, b.rows, first_b + left, b.size - left, first + right, depth)
                column = 0
                while column < across:
                    add_column(parts, panels, base + column * pitch)
                    add_column(parts, panels, base + (column + 1) * pitch)
                    column += 2
            for r in range(own):
                for c in range(own):  # Kahan's step; a sum that is not finite is never trusted
                    total = totals[r * own + c] + parts[r * own + c]
                    parts[r * own + c] -= total - totals[r * own + c]
                    totals[r * own + c] = total

    return products


@kernel
def guarded_pairs(variant: Variant) -> Any:
    """Do as `tile.all_pairs` for the core "square". A pair below the guard is redone by it."""
    real, across = variant.real, ACROSS
    own, tile = results_per_side(real), tile_size(real)
    products, value, redo = tile_products(real), make_finish(variant).value, one_pair(variant)
    minus_two, infinity, results = real(-2), real(np.inf), own * own

    def run(a, b, sets, depth, is_condensed, set_size, parameters, out):
        totals = cuda.local.array(results, real)
        down, right = cuda.threadIdx.x // across, cuda.threadIdx.x % across
        tiles_a, tiles_b = (a.size + tile - 1) // tile, (b.size + tile - 1) // tile

        for number in block_range(sets * tiles_a * tiles_b, 1):
            strip, tile_j = divmod(number, tiles_b)
            item, tile_i = divmod(strip, tiles_a)
            if is_condensed and tile_j < tile_i:
                continue
            top, left = tile_i * tile, tile_j * tile
            first_a, first_b = a.starts[item] + a.offset, b.starts[item] + b.offset
            products(totals, a, first_a, top, b, first_b, left, parameters)

            doubtful = np.uint64(0)  # a bit for each result
            for r in range(own):
                i = top + down + r * across
                start = item * set_size + position_of(i, 0, b.size, is_condensed)
                for c in range(own):
                    j, at = left + right + c * across, r * own + c
                    if (i < a.size) & (j < b.size) & ((j > i) | (is_condensed == 0)):
                        norms = a.norms[first_a + i] + b.norms[first_b + j]
                        totals[at] = cuda.fma(minus_two, totals[at], norms)
                        least = cuda.fma(parameters.guard, norms, parameters.lowest)
                        doubtful = with_bit(doubtful, at, not least <= totals[at] < infinity)
                        out[start + j] = value(totals, at, parameters)

            while doubtful:
                at, doubtful = take_lowest_bit(doubtful)
                i, j = top + down + at // own * across, left + right + at % own * across
                position = item * set_size + position_of(i, j, b.size, is_condensed)
                start_a, start_b = (first_a + i) * depth, (first_b + j) * depth
                out[position] = redo(a.rows, start_a, b.rows, start_b, parameters)

    return with_registers(run, ALL_REGISTERS)
