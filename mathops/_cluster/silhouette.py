"""Silhouettes. Rows are sorted by cluster, and cut into the bands of `cpu.cluster_sums`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._base.validation import float_result_type
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.run import complete
from mathops._grouping.object_hashes import find_missing
from mathops._grouping.ranks import argsort, label_codes
from mathops._unique.api import unique

from .cpu.cluster_sums import ClusterSums
from .cpu.feed import Feed
from .cpu.stored_sums import sum_stored
from .faults import check_rows
from .precomputed import Precomputed, check_entries
from .types import NotFinite, pair_count

# A band packs all later rows for itself, which this many rows repay. Few rows get lower bands, so
# that there are still enough for many threads.
BAND_ROWS = range(32, 512 + 1, 8)
FEWEST_BANDS = 64
# Threads idle at the end of each wave, and each of its bands holds a total for every row.
WAVE_BYTES = 2**25
FEWEST_WAVE_BANDS = 4  # for each thread
STORED_NANOSECONDS = 2  # to read a distance for both its rows


def read_labels(labels: Any, row_count: int, workers: int | None) -> NDArray[np.int64]:
    """Return each row's cluster, numbered consecutively from 0."""
    clusters, count = label_codes(labels, "labels", workers)
    if len(clusters) != row_count:
        raise ValueError(
            f"labels must have one value for each of the {row_count} rows, got {len(clusters)}"
        )
    names, firsts = unique(labels, return_index=True, sorted=False, workers=workers)
    is_missing = find_missing(np.asarray(names).astype(object))
    if type(names) is not np.ndarray and np.ma.isMaskedArray(names):
        is_missing |= names.recordmask
    if is_missing.any():
        raise ValueError(
            f"the label of row {firsts[is_missing].min()} is missing; drop the rows that have no "
            "label, or give them one"
        )
    if not 1 < count < row_count:
        raise ValueError(
            f"Number of labels is {count}, but a silhouette needs from 2 to n - 1 = "
            f"{row_count - 1} clusters"
        )
    return clusters


def precomputed_silhouettes(
    given: Precomputed, clusters: NDArray[np.integer[Any]], workers: int | None, report: Report
) -> NDArray[Any]:
    dtype, sizes = given.result_type, np.bincount(clusters)
    # The sums are float64, so another type for the distances would only cost a copy.
    given = given._replace(result_type=float_result_type(given.values.dtype)).ready()
    check_entries(given, workers)
    threads = thread_count(workers, pair_count(given.row_count) * STORED_NANOSECONDS)
    own, nearest = sum_stored(given.values, clusters.astype(np.intp), sizes, threads, report)
    return _scores(own, nearest, sizes[clusters], np.arange(len(own)), dtype)


def silhouettes(
    pairs: Pairs, clusters: NDArray[np.integer[Any]], workers: int | None, report: Report
) -> NDArray[Any]:
    count, sizes = len(clusters), np.bincount(clusters)
    order = argsort(clusters, workers)
    starts = np.concatenate([[0], np.cumsum(sizes)], dtype=np.intp)
    cuts = _cut_bands(starts)
    pairs = complete(pairs, workers)
    check_rows(pairs, workers)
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
    return _scores(*sums.results(), sizes.repeat(sizes), order, pairs.result_type)


def _scores(
    own: NDArray[np.float64],
    nearest: NDArray[np.float64],
    sizes: NDArray[np.intp],
    order: NDArray[np.integer[Any]],
    dtype: np.dtype[Any],
) -> NDArray[Any]:
    """For the rows `order`, take the sum within their own cluster, and the least other mean."""
    for at in np.flatnonzero(~(np.isfinite(own) & np.isfinite(nearest)))[:1]:
        raise ValueError(
            f"the distances from row {order[at]} are too large to add up in float64; drop the "
            "outliers, or scale the data down"
        )
    with np.errstate(all="ignore"):  # a lone row, or one among copies, gives 0 / 0
        own /= sizes - 1
        scores = (nearest - own) / np.maximum(nearest, own)
        result = np.empty(len(order), dtype)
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
