"""The optimal leaf ordering of Bar-Joseph et al. (2003), in the cubic time of `cpu.leaf_paths`.

Merges of one level do not need each other, so each level is cut into bands for the threads.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.memory import needing_memory
from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT64

from .cpu.leaf_paths import Ascent, flip_branches, gather, lay_out
from .types import pair_count

# A band reads its merge's matrices once, and a tile of the products has four rows.
FEWEST_BAND_ROWS, MOST_BAND_ROWS = 4, 64
BANDS_PER_THREAD = 4
NANOSECONDS_PER_TERM, NANOSECONDS_PER_GATHERED = 0.05, 3
OVERFLOW_SCALE = 2.0**-64  # leaves room for a sum over any number of leaves


def allocate_costs(count: int, distance_type: np.dtype[Any]) -> NDArray[np.float64]:
    """Return the ordering's working matrix, if it fits beside the condensed distances."""
    shape = count, (count | 15) + 9  # an odd number of cache lines, so that rows share no set
    size = shape[0] * shape[1] * FLOAT64.itemsize + pair_count(count) * distance_type.itemsize
    what = f"the optimal ordering of {count:,} leaves"
    with needing_memory(size, what, "leave out optimal_ordering"):
        return np.empty(shape)


def order_leaves(
    tree: NDArray[np.float64],
    distances: NDArray[Any],
    costs: NDArray[np.float64],
    least: float,
    workers: int | None,
    report: Report,
) -> None:
    """Swap children in `tree`, so that the distances between adjacent leaves have the least sum.

    `distances` is contiguous, condensed or square. Those below `least` count as that.
    """
    count, clusters = len(costs), lay_out(tree)
    root = clusters[-1]
    threads = thread_count(workers, pair_count(count) * NANOSECONDS_PER_GATHERED)
    stages = list(_stages(clusters, count, workers))
    ascent = Ascent(clusters, costs, MOST_BAND_ROWS, max(stage[1] for stage in stages), report)
    whole_paths = costs[root["split"] :, : root["split"]]
    for scale in 1.0, OVERFLOW_SCALE:
        gather(clusters, costs, distances, scale, least, threads)
        for stage in stages:
            ascent.run_bands(*stage)
        shortest = whole_paths.min(axis=1)
        if np.isfinite(shortest.min()):
            break
    row = shortest.argmin()
    first, last = whole_paths[row].argmin(), root["split"] + row
    if tree[-1, 0] != root["larger"]:
        first, last = last, first
    flip_branches(clusters, costs, tree, int(first), int(last))


def _stages(
    clusters: NDArray[np.void], count: int, workers: int | None
) -> Iterator[tuple[NDArray[np.intp], int]]:
    """Yield bands, and the threads for them. A run of levels too small to share is one stage."""
    merges = count + clusters["level"][count:].argsort(kind="stable")
    levels = clusters["level"][merges] - 1
    widths = clusters["split"] - clusters["start"]
    heights = clusters["stop"] - clusters["split"]
    # A path through a leaf has one pair of ends, and one through a merge has these.
    end_pairs = np.maximum(2.0 * widths * heights, 1)
    terms = heights[merges] * end_pairs[clusters["larger"][merges]]
    terms += widths[merges] * end_pairs[clusters["smaller"][merges]]
    level_terms = np.bincount(levels, terms)
    nanoseconds = level_terms * NANOSECONDS_PER_TERM
    most = thread_count(workers, nanoseconds.max())
    threads = np.array([thread_count(most, time) for time in nanoseconds.tolist()])

    wanted = BANDS_PER_THREAD * (threads[levels] - 1) * terms / level_terms[levels] + 1
    rows = np.ceil(heights[merges] / wanted / FEWEST_BAND_ROWS).astype(np.intp) * FEWEST_BAND_ROWS
    bands = _cut_bands(clusters, merges, np.minimum(rows, MOST_BAND_ROWS))

    is_alone = threads == 1
    firsts = np.flatnonzero(np.append(True, ~(is_alone[1:] & is_alone[:-1])))
    cuts = clusters["level"][bands[:, 0]].searchsorted(firsts[1:] + 1)
    yield from zip(np.split(bands, cuts), threads[firsts].tolist(), strict=True)


def _cut_bands(
    clusters: NDArray[np.void], merges: NDArray[np.intp], rows: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return a merge, a start and a stop for each run of so many leaves of its smaller child."""
    splits, stops = clusters["split"][merges], clusters["stop"][merges]
    counts = -((splits - stops) // rows)
    owners = np.arange(len(merges)).repeat(counts)
    within = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    starts = splits[owners] + within * rows[owners]
    ends = np.minimum(starts + rows[owners], stops[owners])
    return np.column_stack([merges[owners], starts, ends])
