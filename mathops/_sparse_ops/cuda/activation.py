"""Sparse activations, on the stored values.

A softmax needs each row's *summary*: its peak, how many entries tie at the peak, and the
sum of ``exp(x - peak)`` over the rest. Keeping the ties apart lets `log1p` see a tiny
rest. Short rows take one kernel, with a few threads to a row. Long rows are cut into
pieces, a block to each, whose summaries are merged.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from mathops._cuda import compiler, sorting
from mathops._cuda.collectives import (
    across_lanes,
    add,
    block_range,
    blocks_for,
    compensated_add,
    lanes_for,
    larger,
    thread_range,
)
from mathops._cuda.compiler import cuda, device_function, exp, log1p
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel

ENTRIES_PER_THREAD = 2 if compiler.SIMULATED else 32  # in a piece of a long row
LONGEST_SHARE = 8 * ENTRIES_PER_THREAD  # a row is long if it gives its threads more than this


class Summaries(NamedTuple):
    peaks: Any
    ties: Any
    rests: Any


def rectify(values: Any, slope: float, ceiling: float) -> Any:
    """Scale the negative values, and limit the others."""
    out, real = xp.empty_like(values), values.dtype.type
    with np.errstate(over="ignore", under="ignore"):
        limits = real(slope), real(ceiling), int(slope == 0)
    _rectify(real)(blocks_for(len(values)), values, len(values), *limits, out)
    return out


def softmax_rows(values: Any, indptr: Any, is_log: bool) -> Any:
    """Normalise each run of a vector. `indptr` is int64."""
    out, real, count = xp.empty_like(values), values.dtype.type, len(indptr) - 1
    if not len(values):
        return out
    lanes = lanes_for(len(values) // count)
    longest = lanes * LONGEST_SHARE
    _short_rows(real, is_log)(blocks_for(count, lanes), values, indptr, count, lanes, longest, out)
    if len(values) > longest:
        rows = xp.flatnonzero(indptr[1:] - indptr[:-1] > longest)
        if len(rows):
            _softmax_long_rows(values, indptr[rows], indptr[rows + 1], is_log, out)
    return out


def softmax_groups(values: Any, numbers: Any, is_log: bool) -> Any:
    """Normalise each set of values that have one number."""
    out = xp.empty_like(values)
    if len(values):
        order = sorting.stable_order(numbers)
        offsets = sorting.run_offsets(sorting.run_heads(numbers[order]))
        out[order] = softmax_rows(values[order], offsets, is_log)
    return out


def _softmax_long_rows(values: Any, starts: Any, stops: Any, is_log: bool, out: Any) -> None:
    real, size = values.dtype.type, compiler.THREADS * ENTRIES_PER_THREAD
    piece_counts = (stops - starts + (size - 1)) // size
    after_pieces = xp.cumsum(piece_counts)
    first_pieces = after_pieces - piece_counts
    numbers = xp.arange(int(after_pieces[-1]), dtype=np.int64)
    rows = xp.searchsorted(after_pieces, numbers, side="right")
    piece_starts = starts[rows] + (numbers - first_pieces[rows]) * size
    piece_stops = xp.minimum(piece_starts + size, stops[rows])

    def summarise(parts: Summaries, is_raw: bool, firsts: Any, ends: Any) -> Summaries:
        found = Summaries(*(xp.empty(len(firsts), real) for _ in range(3)))
        _summarise_spans(real, is_raw)(len(firsts), parts, firsts, ends, len(firsts), found)
        return found

    of_pieces = summarise(Summaries(values, values, values), True, piece_starts, piece_stops)
    of_rows = summarise(of_pieces, False, first_pieces, after_pieces)
    spans = piece_starts, piece_stops, len(rows)
    _write_spans(real, is_log)(len(rows), values, *spans, rows, of_rows, out)


@kernel
def _rectify(real: Any) -> Any:
    zero = real(0)

    def run(values, count, slope, ceiling, is_flat, out):
        for i in thread_range(count):
            x = values[i]
            below = zero if is_flat else slope * x  # 0 times -inf would be NaN
            out[i] = below if x < zero else ceiling if x > ceiling else x

    return run


@functools.cache
def _summariser(real: Any, is_raw: bool) -> Any:
    """Return a function that merges summaries, or values if `is_raw`. All threads call it."""
    zero, one, infinity = real(0), real(1), real(np.inf)
    fold, sum_lanes, max_lanes = compensated_add(real), across_lanes(add), across_lanes(larger)

    @device_function
    def summarise(shared, peaks, all_ties, all_rests, start, stop, lanes):
        peak = -infinity
        for i in range(start, stop, lanes):
            peak = larger(peak, peaks[i])
        peak = max_lanes(shared, peak, lanes)
        ties = rest = carry = zero
        for i in range(start, stop, lanes):
            own_ties, term = (one, zero) if is_raw else (all_ties[i], all_rests[i])
            if peaks[i] == peak:
                ties += own_ties
            else:
                term = (own_ties + term) * exp(peaks[i] - peak)
            rest, carry = fold(rest, carry + term)
        return peak, sum_lanes(shared, ties, lanes), sum_lanes(shared, rest, lanes)

    return summarise


@functools.cache
def _writer(real: Any, is_log: bool) -> Any:
    zero, one, infinity, nan = map(real, (0, 1, np.inf, np.nan))

    @device_function
    def write(values, start, stop, lanes, peak, ties, rest, out):
        # A row of -inf is not shifted, and so stays -inf, or gives zeros.
        shift = zero if peak == -infinity else nan if peak == infinity else peak
        total = log1p((ties - one) + rest) if is_log else ties + rest
        for i in range(start, stop, lanes):
            out[i] = (values[i] - shift) - total if is_log else exp(values[i] - shift) / total

    return write


@kernel
def _short_rows(real: Any, is_log: bool) -> Any:
    summarise, write, threads = _summariser(real, True), _writer(real, is_log), compiler.THREADS

    def run(values, indptr, count, lanes, longest, out):
        shared = cuda.shared.array(threads, real)
        team, lane = divmod(np.int64(cuda.threadIdx.x), lanes)
        for first in block_range(count, threads // lanes):
            row, start, stop = first + team, 0, 0
            if row < count and indptr[row + 1] - indptr[row] <= longest:
                start, stop = indptr[row] + lane, indptr[row + 1]
            peak, ties, rest = summarise(shared, values, values, values, start, stop, lanes)
            write(values, start, stop, lanes, peak, ties, rest, out)

    return run


@kernel
def _summarise_spans(real: Any, is_raw: bool) -> Any:
    summarise, threads = _summariser(real, is_raw), compiler.THREADS

    def run(parts, starts, stops, count, found):
        shared = cuda.shared.array(threads, real)
        for span in block_range(count, 1):
            start = starts[span] + cuda.threadIdx.x
            peak, ties, rest = summarise(
                shared, parts.peaks, parts.ties, parts.rests, start, stops[span], threads
            )
            if cuda.threadIdx.x == 0:
                found.peaks[span], found.ties[span], found.rests[span] = peak, ties, rest

    return run


@kernel
def _write_spans(real: Any, is_log: bool) -> Any:
    write, threads = _writer(real, is_log), compiler.THREADS

    def run(values, starts, stops, count, rows, of_rows, out):
        for span in block_range(count, 1):
            start, row = starts[span] + cuda.threadIdx.x, rows[span]
            peak, ties, rest = of_rows.peaks[row], of_rows.ties[row], of_rows.rests[row]
            write(values, start, stops[span], threads, peak, ties, rest, out)

    return run
