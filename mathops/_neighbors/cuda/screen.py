"""Selects inside the tile, so that a search writes no distances but those of likely neighbours.

Once a query has `k` neighbours, the tile of ``dot_tile.py`` lists the later candidates that may be
nearer than its k-th. Those few are scored as ``tile.all_pairs`` would, so a pair keeps its one
value, and are merged in. Each block of candidates is at most as long as all before it. In random
order it then holds about `k` that are nearer. A query with far more, as among ties or sorted rows,
is left to the plain way for that block.

With n the sum of two rows' squared norms, the dot form is within ``tol * n / 2`` of their squared
distance s. That is at most 2 n, so the scorer's error, at most ``2 tol * s``, is within 4 tol * n.
An inner product's terms add up to at most n / 2. `MARGIN` covers either, and the test's roundings.
"""

from typing import Any, NamedTuple

import numpy as np

from mathops._cuda.arrays import to_host
from mathops._cuda.collectives import block_range, blocks_for, thread_range
from mathops._cuda.compiler import atomic_add, cuda, device_function, with_registers
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel
from mathops._distance.cuda import dot_form, dot_tile, tile
from mathops._distance.cuda.cores import Variant
from mathops._distance.cuda.plan import Launcher, centre_of
from mathops._distance.guards import TOLERANCES

from .selection import NO_ROW, ByThreshold, Neighbors, consumer_for

MARGIN = 6  # times tol * n
CANDIDATES_PER_NEIGHBOR = 256  # with fewer, scoring and merging outweigh the tile
HITS_PER_NEIGHBOR, SPARE_HITS = 3, 32  # room that random order overflows less than once in 2^32


class Hits(NamedTuple):
    counts: Any  # by query; one beyond the capacity has overflowed
    rows: Any  # `capacity` for each query
    capacity: int


def capacity_for(k: int) -> int:
    return HITS_PER_NEIGHBOR * k + SPARE_HITS


def try_screen(plan: Launcher, k: int) -> bool:
    """Tell whether the screen suits a search, and if so prepare the plan for it."""
    is_signed, counts = plan.variant.value == "signed", (len(plan.a), len(plan.b))
    suits = (
        (is_signed or dot_form.sums_squares(plan))
        and dot_form.is_worth_it(plan, *counts)
        and consumer_for(k) is ByThreshold
        and counts[1] >= CANDIDATES_PER_NEIGHBOR * k
    )
    if suits:
        origin = np.zeros(plan.a.shape[1], plan.dtype)
        dot_form.set_centre(plan, origin if is_signed else centre_of(plan))
    return suits


def offer_near(
    plan: Launcher, consumer: ByThreshold, queries: tuple[int, int], candidates: tuple[int, int]
) -> list[tuple[int, int]]:
    """Offer a consumer of one list what it needs of a block, given as (offset, size) on each side.

    Return the spans of its queries that got nothing, and must be offered the whole block.
    """
    kept, size, variant = consumer.kept.distances, dot_tile.tile_size(plan.dtype.type), plan.variant
    count, k = len(kept), kept.shape[-1]
    shape = count, capacity_for(k)
    hits = Hits(xp.zeros(count, np.int32), xp.empty(shape, np.int64), shape[1])
    start, parameters = xp.zeros(1, np.int64), plan.parameters()
    a, b = plan.sides((start, start), queries, candidates)
    tiles = -(-a.size // size) * -(-b.size // size)
    _list_hits(variant.real, variant.value)(tiles, a, b, parameters, kept, k, hits)

    # Whole tiles, joined into runs, take fewer launches than single queries would.
    has_overflowed = np.pad(to_host(hits.counts) > hits.capacity, (0, -count % size))
    is_left = has_overflowed.reshape(-1, size).any(axis=1)
    ends = np.minimum(np.flatnonzero(np.diff(is_left, prepend=False, append=False)) * size, count)
    runs = ends.reshape(-1, 2).tolist()
    for first, stop in runs:
        hits.counts[first:stop] = 0

    scores = xp.empty(shape, kept.dtype)
    _score_hits(variant)(blocks_for(scores.size), a, b, parameters, hits, scores)
    consumer.offer_listed(Neighbors(scores, hits.rows))
    return [(first, stop - first) for first, stop in runs]


@kernel
def _list_hits(real: Any, value: str) -> Any:
    """List the pairs whose sum may be below that of the query's k-th. A later tie would lose."""
    products, across = dot_tile.tile_products(real), dot_tile.ACROSS
    own, size, info = dot_tile.results_per_side(real), dot_tile.tile_size(real), np.finfo(real)
    is_signed, has_root, results = value == "signed", value == "square_root", own * own
    # A sum is at least `share` times the squared norms, plus `factor` times the product.
    share = real((not is_signed) - MARGIN * TOLERANCES[info.dtype.itemsize])
    factor, sums_per_distance = real(-1 if is_signed else -2), real(2 if value == "angle" else 1)
    zero, infinity, longest, underflow = map(real, (0, np.inf, info.max / 16, info.tiny / info.eps))

    @device_function
    def least_share(side, i, parameters):
        """A row whose products could overflow is near all. One with a NaN stays NaN."""
        norm = side.norms[side.offset + min(i, side.size - 1)]
        return -infinity if norm > longest else share * norm - (parameters.lowest + underflow)

    @device_function
    def sum_at(distance):
        if distance == zero and not is_signed:
            return -infinity
        return distance * (distance if has_root else sums_per_distance)

    def run(a, b, parameters, kept, k, hits):
        totals, shares_b = cuda.local.array(results, real), cuda.local.array(own, real)
        down, right = cuda.threadIdx.x // across, cuda.threadIdx.x % across
        tiles_a, tiles_b = (a.size + size - 1) // size, (b.size + size - 1) // size

        for number in block_range(tiles_a * tiles_b, 1):
            tile_j, tile_i = divmod(number, tiles_a)  # the queries stay in the cache
            top, left = tile_i * size, tile_j * size
            products(totals, a, a.offset, top, b, b.offset, left, parameters)

            for c in range(own):
                shares_b[c] = least_share(b, left + right + c * across, parameters)
            near = np.uint64(0)  # a bit for each result
            for r in range(own):
                i = min(top + down + r * across, a.size - 1)
                reach = sum_at(real(kept[i * k + k - 1])) - least_share(a, i, parameters)
                for c in range(own):
                    is_far = cuda.fma(factor, totals[r * own + c], shares_b[c]) > reach
                    near = dot_tile.with_bit(near, r * own + c, not is_far)

            while near:
                at, near = dot_tile.take_lowest_bit(near)
                i, j = top + down + at // own * across, left + right + at % own * across
                if (i < a.size) & (j < b.size):
                    norms = a.norms[a.offset + i] + b.norms[b.offset + j]
                    if norms == norms:  # or else the distance is NaN, and no neighbour
                        slot = atomic_add(hits.counts, i, np.int32(1))
                        if slot < hits.capacity:
                            hits.rows[i * hits.capacity + slot] = b.offset + j

    return with_registers(run, dot_tile.ALL_REGISTERS)


@kernel
def _score_hits(variant: Variant) -> Any:
    """Give each hit its distance, and fill the other places as those of an empty list."""
    distance, nan = tile.one_pair(variant), variant.real(np.nan)

    def run(a, b, parameters, hits, scores):
        for place in thread_range(a.size * hits.capacity):
            i, slot = divmod(place, hits.capacity)
            if slot < hits.counts[i]:
                start_a, start_b = (
                    (a.offset + i) * parameters.width,
                    hits.rows[place] * parameters.width,
                )
                scores[place] = distance(a.rows, start_a, b.rows, start_b, parameters)
            else:
                scores[place], hits.rows[place] = nan, NO_ROW

    return run
