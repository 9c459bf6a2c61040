"""Groups points around k-means centres. Any grouping is right; a good one skips more."""

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._grouping.radix import order_of

from .points import Points
from .screen_cells import Cells, find_homes

# More rounds, or more rows to learn from, leave under 5% fewer pairs on cell-like data.
ROUNDS, SAMPLE_PER_CELL = 4, 24
SORT_NANOSECONDS = 10  # for each point
CENTRE_NANOSECONDS = 0.03  # for each column of a point and a centre


def make_cells(points: Points, count: int, workers: int | None) -> Cells:
    centres = _centres(points, count, workers)
    order, homes = order_by_home(points, centres, workers)
    offsets = homes.searchsorted(np.arange(len(centres) + 1))
    work = points.coordinates.size * (2 + len(centres) * CENTRE_NANOSECONDS)
    return Cells(*points, centres, order, offsets, thread_count(workers, work))


def order_by_home(
    points: Points, centres: NDArray[np.float32], workers: int | None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Sort the points by their nearest centre, with the odd ones last, and number those."""
    homes = _nearest_centres(points.coordinates, centres, workers)
    homes[np.isinf(points.errors)] = len(centres)
    threads = thread_count(workers, len(homes) * SORT_NANOSECONDS)
    order = np.ascontiguousarray(order_of(homes, np.array([0, len(homes)]), threads)[:, 1])
    return order, homes[order]


def _centres(points: Points, count: int, workers: int | None) -> NDArray[np.float32]:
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
    work = coordinates.size * len(centres) * CENTRE_NANOSECONDS
    return find_homes(coordinates, centres, thread_count(workers, work))
