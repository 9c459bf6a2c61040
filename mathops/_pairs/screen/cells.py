"""Groups points around k-means centres. Any grouping is right; a good one skips more."""

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._grouping.radix import order_of
from mathops._pairs import costs

from .points import Points
from .screen_cells import Cells, find_homes

# More rounds, or more rows to learn from, leave under 5% fewer pairs on single-cell data.
ROUNDS, SAMPLE_PER_CELL = 4, 24
SORT_NANOSECONDS = 10  # for each point


def make_cells(
    points: Points,
    centres: NDArray[np.float32],
    homes: NDArray[np.intp],
    has_words: bool,
    workers: int | None,
) -> Cells:
    order = order_by_home(homes, workers)
    offsets = homes[order].searchsorted(np.arange(len(centres) + 2))
    work = points.coordinates.size * (costs.SCREEN_VALUE + len(centres) * costs.CENTRE_VALUE)
    threads = thread_count(workers, work)
    return Cells(points, centres, order, offsets, has_words, threads)


def homes_of(points: Points, centres: NDArray[np.float32], workers: int | None) -> NDArray[np.intp]:
    """Return each point's *home*: its nearest centre. Outliers and NaN get the next two numbers."""
    homes = _nearest_centres(points.coordinates, centres, workers)
    homes[np.isinf(points.errors)], homes[np.isnan(points.errors)] = len(centres), len(centres) + 1
    return homes


def order_by_home(homes: NDArray[np.intp], workers: int | None) -> NDArray[np.int64]:
    threads = thread_count(workers, len(homes) * SORT_NANOSECONDS)
    return np.ascontiguousarray(order_of(homes, np.array([0, len(homes)]), threads)[:, 1])


def find_centres(points: Points, count: int, workers: int | None) -> NDArray[np.float32]:
    sample = points.coordinates[spread_over(len(points.errors), SAMPLE_PER_CELL * count)]
    centres = sample[spread_over(len(sample), count)]
    for _ in range(ROUNDS):
        homes = _nearest_centres(sample, centres, workers)
        order = np.argsort(homes, kind="stable")
        starts = np.flatnonzero(np.diff(homes[order], prepend=-1))  # empty cells are dropped
        sizes = np.diff(starts, append=len(sample)).astype(np.float32)
        centres = np.add.reduceat(sample[order], starts)
        centres /= sizes[:, np.newaxis]
    return centres


def _nearest_centres(
    coordinates: NDArray[np.float32], centres: NDArray[np.float32], workers: int | None
) -> NDArray[np.intp]:
    work = coordinates.size * len(centres) * costs.CENTRE_VALUE
    return find_homes(coordinates, centres, thread_count(workers, work))
