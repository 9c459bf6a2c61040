"""Chooses how to link, and turns the merges into SciPy's linkage matrix."""

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.run import complete
from mathops._grouping.choose import take
from mathops._grouping.ranks import argsort
from mathops._grouping.types import Request

from .centres import merge_centres
from .core_distances import CoreDistances
from .cpu.forest import number_merges
from .distances import distances_between
from .faults import check_rows
from .matrices import merge_precomputed, merge_rows_by_matrix
from .precomputed import FLOAT32_ROUNDING, ROUNDING, Precomputed, check_entries
from .single import span_rows, span_stored
from .types import Merges

METHODS = "single", "complete", "average", "weighted", "centroid", "median", "ward"
EUCLIDEAN_METHODS = "centroid", "median", "ward"
METHODS_WITH_INVERSIONS = "centroid", "median"
# The Euclidean methods scale the distances by the largest, and square them. A distance below
# LEAST_SHARE of the largest then underflows. Unless the largest is HUGE, it would anyway.
LEAST_SHARE, HUGE = 2.0**-860, 2.0**400
TOUCH_NANOSECONDS = 10  # for the fresh pages of each merge


def link_rows(
    pairs: Pairs, method: str, workers: int | None, report: Report, core_rank: int = 0
) -> NDArray[np.float64]:
    """With a `core_rank`, single linkage is that of HDBSCAN's mutual reachability distances."""
    if method in EUCLIDEAN_METHODS and not _is_euclidean(pairs.metric):
        raise ValueError(
            f"method={method!r} requires the distance metric to be Euclidean, without boxsize. "
            "To apply its formula to other distances, pass the result of pdist"
        )
    pairs = complete(pairs, workers)
    check_rows(pairs, workers)
    if method == "single":
        merges = span_rows(pairs, CoreDistances(core_rank), workers, report)
    elif method in EUCLIDEAN_METHODS:
        merges = merge_centres(pairs, method, workers, report)
        _require_one_scale(merges, method, pairs, workers)
    else:
        merges = merge_rows_by_matrix(pairs, method, workers, report)
    if not isinstance(pairs.metric, BoundMetric):
        # A function such as 1 - r may round below 0, and SciPy's functions refuse such a tree.
        heights = merges.heights
        rounding = FLOAT32_ROUNDING if pairs.arithmetic.itemsize == 4 else ROUNDING
        heights[(heights < 0) & (heights >= -rounding * heights.max())] = 0
    return _linkage_matrix(merges, method, core_rank > 0, workers)


def link_precomputed(
    given: Precomputed,
    method: str,
    may_overwrite: bool,
    workers: int | None,
    report: Report,
    core_rank: int = 0,
) -> NDArray[np.float64]:
    if method == "single":
        given = given.ready()
        merges = span_stored(
            given.values, given.row_count, CoreDistances(core_rank), workers, report
        )
        if core_rank or merges.heights.min() < 0:  # without cores, the least distance is a height
            check_entries(given, workers)
            np.maximum(merges.heights, 0, out=merges.heights)
    else:
        merges = merge_precomputed(given, method, may_overwrite, workers, report)
    if method in EUCLIDEAN_METHODS:
        _require_one_scale(merges, method, None, workers)
    return _linkage_matrix(merges, method, core_rank > 0, workers)


def _require_one_scale(
    merges: Merges, method: str, pairs: Pairs | None, workers: int | None
) -> None:
    """Refuse a tree in which a huge distance has made the squares of small ones underflow."""
    top = merges.heights.argmax()
    if not HUGE < merges.heights[top] < np.inf:
        return
    lowest = merges.heights < LEAST_SHARE * merges.heights[top]
    first, second, distances = (part[lowest] for part in merges)
    if pairs is not None:  # the heights have underflowed to 0
        distances = distances_between(pairs, first, second, workers)
    for at in np.flatnonzero(distances)[:1]:
        raise ValueError(
            f"{method} linkage squares the distances, but they span too wide a range for float64: "
            f"from {distances[at]:.3g} between rows {first[at]} and {second[at]}, to "
            f"{merges.heights[top]:.3g} between the clusters of rows {merges.first[top]} and "
            f"{merges.second[top]}; drop or clip the outliers"
        )


def _is_euclidean(metric: object) -> bool:
    return (
        isinstance(metric, BoundMetric)
        and metric.definition.is_p_norm
        and metric.p == 2
        and not metric.definition.is_squared
        and metric.half_box is None
        and "V" not in metric.definition.parameters
    )


def _linkage_matrix(
    merges: Merges, method: str, has_cores: bool, workers: int | None
) -> NDArray[np.float64]:
    for at in np.flatnonzero(~np.isfinite(merges.heights))[:1]:
        raise ValueError(
            f"the {method} distance between the clusters of rows {merges.first[at]} and "
            f"{merges.second[at]} is not finite; scale the rows down"
        )
    if method not in METHODS_WITH_INVERSIONS:
        order = argsort(merges.heights, workers)
        merges = Merges(*(take(part, order, Request(workers=workers)) for part in merges))
    threads = thread_count(workers, len(merges.heights) * TOUCH_NANOSECONDS)
    return number_merges(*merges, threads, has_cores)
