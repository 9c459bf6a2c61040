"""Cuts a search into blocks. Importing this needs the extra "cuda"."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mathops._base.progress import Report
from mathops._cuda.arrays import allocate_result, convert
from mathops._cuda.callers import working_for as working_for
from mathops._cuda.driver import wait, xp
from mathops._distance.cuda import store, tile
from mathops._distance.cuda.plan import Launcher, make_plan
from mathops._distance.cuda.run import FROM_HOST
from mathops._distance.cuda.run import read_inputs as read_inputs
from mathops._distance.pairs import Pairs
from mathops._distance.run import complete
from mathops._neighbors.types import FEWER_NEIGHBORS

from . import screen
from .selection import NO_OWN_ROW, ByThreshold, consumer_for

FEWEST_QUERIES = 1024  # in a block, if there are so many; each keeps a block of threads busy
CANDIDATES_PER_NEIGHBOR = 4  # in a block; with fewer, merging would cost more than the new pairs
SCREENED_QUERIES = 8192  # in a band, so that even its first blocks have a tile for each processor
FEWEST_UNSCREENED = 512  # candidates, whose distances give each query its first neighbours
HIT_BYTES = 16  # a row and a distance


def nearest(
    pairs: Pairs, k: int, is_one_set: bool, include_self: bool, report: Report
) -> tuple[Any, Any]:
    """Return the distances and indices on the GPU."""
    shape = pairs.count_a, k
    indices = allocate_result(shape, np.dtype(np.int64), FEWER_NEIGHBORS)
    distances = allocate_result(shape, pairs.result_type, FEWER_NEIGHBORS)
    others = np.s_[:, int(include_self) :]
    if indices.size:
        ready = store.apply_parameters(complete(pairs, None, FROM_HOST))
        plan = make_plan(ready.a.data, ready.b.data, ready.metric, is_pairwise=True)
        if include_self:
            distances[:, 0] = convert(plan.own_distances(), distances.dtype)
            indices[:, 0] = xp.arange(pairs.count_a)
        if k > include_self:
            search = _search_screened if screen.try_screen(plan, k - include_self) else _search
            search(plan, is_one_set, distances[others], indices[others], report)
        indices[xp.isnan(distances)] = pairs.count_b
    if report is not None and not indices[others].size:
        report(pairs.count_a * pairs.count_b)
    return distances, indices


def _search(plan: Launcher, is_one_set: bool, distances: Any, indices: Any, report: Report) -> None:
    k, dtype = distances.shape[1], distances.dtype
    consumer_type, steps_per_pair = consumer_for(k), max(plan.a.shape[1], tile.SLAB)
    pair_bytes = plan.dtype.itemsize + consumer_type.SCRATCH_PER_PAIR
    limit = min(store.PIECE_BYTES // pair_bytes, store.PIECE_STEPS // steps_per_pair)
    height, width = block_shape(len(plan.a), len(plan.b), k, limit)

    steps = 0  # launched since the last wait, which leaves the GPU idle for a moment
    for top, rows in _spans(len(plan.a), height):
        consumer = consumer_type(rows, width, k, dtype, top if is_one_set else NO_OWN_ROW)
        for left, columns in _spans(len(plan.b), width):
            if steps >= store.PIECE_STEPS:
                wait()
                steps = 0
            # Ranked as they are returned, so that what rounds to a tie is in the order of a tie.
            consumer.offer(
                convert(plan.distances("matrix", (top, rows), (left, columns)), dtype), left
            )
            steps += rows * columns * steps_per_pair
            if report is not None:
                report(rows * columns)
        distances[top : top + rows], indices[top : top + rows] = consumer.finish()


def _search_screened(
    plan: Launcher, is_one_set: bool, distances: Any, indices: Any, report: Report
) -> None:
    k, dtype, count = distances.shape[1], distances.dtype, len(plan.b)
    height = min(
        SCREENED_QUERIES, max(store.PIECE_BYTES // (HIT_BYTES * screen.capacity_for(k)), 1)
    )
    for top, rows in _spans(len(plan.a), height):
        consumer = ByThreshold(rows, 0, k, dtype, top if is_one_set else NO_OWN_ROW)
        widest, left = max(store.PIECE_STEPS // (rows * plan.a.shape[1]), 1), 0
        while left < count:
            columns = min(left or max(FEWEST_UNSCREENED, 2 * k), widest, count - left)
            spans = (top, rows), (left, columns)
            for first, size in screen.offer_near(plan, consumer, *spans) if left else [(0, rows)]:
                width = max(store.PIECE_BYTES // (size * plan.dtype.itemsize), 1)
                for start, length in _spans(columns, width):
                    block = plan.distances("matrix", (top + first, size), (left + start, length))
                    consumer.offer(convert(block, dtype), left + start, first)
            left += columns
            if report is not None:
                report(rows * columns)
        distances[top : top + rows], indices[top : top + rows] = consumer.finish()


def block_shape(queries: int, candidates: int, k: int, limit: int) -> tuple[int, int]:
    """Choose a block of at most `limit` pairs, or else one query and `k` candidates."""
    fewest = min(FEWEST_QUERIES, limit // (CANDIDATES_PER_NEIGHBOR * k))
    most = max(limit // candidates, fewest, 1)
    height = min(queries, 1 << (most.bit_length() - 1))  # a power of two fills whole tiles
    return height, min(candidates, max(limit // height, k))


def _spans(count: int, size: int) -> Iterator[tuple[int, int]]:
    return ((first, min(size, count - first)) for first in range(0, count, size))
