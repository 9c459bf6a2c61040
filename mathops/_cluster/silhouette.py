"""Silhouettes: sorts the rows by cluster, and cuts them into the bands of `cpu.cluster_sums`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.run import complete
from mathops._grouping.ranks import argsort

from .cpu.cluster_sums import ClusterSums
from .cpu.feed import Feed
from .types import NotFinite, pair_count

# A band packs all later rows for itself, which this many rows repay. Few rows get lower bands, so
# that there are still enough for many threads.
BAND_ROWS = range(32, 512 + 1, 8)
FEWEST_BANDS = 64
# Threads idle at the end of each wave, and each of its bands holds a total for every row.
WAVE_BYTES = 2**25
FEWEST_WAVE_BANDS = 4  # for each thread


def silhouettes(
    pairs: Pairs, clusters: NDArray[np.integer[Any]], workers: int | None, report: Report
) -> NDArray[Any]:
    """`clusters` has each row's cluster, numbered from 0 without gaps."""
    count, sizes = len(clusters), np.bincount(clusters)
    order = argsort(clusters, workers)
    starts = np.concatenate([[0], np.cumsum(sizes)], dtype=np.intp)
    cuts = _cut_bands(starts)
    pairs = complete(pairs, workers)
    rows = pairs.a.take(order, workers)
    source = make_source(pairs.with_sides(rows, rows), workers)
    threads = threads_for(source, pair_count(count), workers)
    bands = len(cuts) - 1
    wave = min(max(WAVE_BYTES // (8 * count), FEWEST_WAVE_BANDS * threads), bands)
    sums = ClusterSums(starts, cuts, wave, threads)
    feed = Feed(source, sums, threads, report)
    for first in range(0, bands, wave):
        try:
            feed.run_bands(cuts[first : first + wave + 1])
        except NotFinite as error:
            i, j, distance = error.args
            raise NotFinite(order[i], order[j], distance) from None
        sums.end_wave(first, min(first + wave, bands), threads)

    own, nearest = sums.results()
    for at in np.flatnonzero(~(np.isfinite(own) & np.isfinite(nearest)))[:1]:
        raise ValueError(
            f"the distances from row {order[at]} are too large to add up in float64; drop the rows "
            "that lie so far out, or scale all down"
        )
    with np.errstate(all="ignore"):  # a lone row, or one among copies, gives 0 / 0
        own /= sizes.repeat(sizes) - 1
        scores = (nearest - own) / np.maximum(nearest, own)
        result = np.empty(count, pairs.result_type)
        result[order] = np.nan_to_num(scores)
    return result


def _cut_bands(starts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Cut so that a band is either whole clusters or a piece of one."""
    count = starts[-1]
    height = next((h for h in BAND_ROWS if h * FEWEST_BANDS >= count), BAND_ROWS[-1])
    is_large = np.diff(starts) > height
    wanted = np.arange(0, count, height)
    cluster = starts.searchsorted(wanted, "right") - 1
    cuts = np.where(is_large[cluster], wanted, starts[cluster])
    return np.unique(np.concatenate([cuts, starts[:-1][is_large], starts[1:][is_large], [count]]))
