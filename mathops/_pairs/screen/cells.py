"""Groups points around k-means centres. Any grouping is right; a good one skips more."""

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.segments import offsets_of
from mathops._base.threads import thread_count
from mathops._distance.rows import Rows
from mathops._grouping.ranks import argsort
from mathops._pairs import costs

from .points import Points
from .screen_cells import Cells, find_homes, find_means

# More rounds, or more rows to learn from, leave under 5% fewer pairs on single-cell data.
ROUNDS, SAMPLE_PER_CELL = 4, 24
MEAN_NANOSECONDS = 0.3  # to add one value to its cell's mean


def make_cells(
    points: Points,
    centres: NDArray[np.float32],
    homes: NDArray[np.intp],
    has_words: bool,
    workers: int | None,
) -> Cells:
    order = argsort(homes, workers)
    offsets = homes[order].searchsorted(np.arange(len(centres) + 2))
    work = points.coordinates.size * (costs.SCREEN_VALUE + len(centres) * costs.CENTRE_VALUE)
    threads = thread_count(workers, work)
    return Cells(points, centres, order, offsets, has_words, threads)


def homes_of(points: Points, centres: NDArray[np.float32], workers: int | None) -> NDArray[np.intp]:
    """Return each point's *home*: its nearest centre. Outliers and NaN get the next two numbers."""
    homes = _nearest_centres(points.coordinates, centres, workers)
    homes[np.isinf(points.errors)], homes[np.isnan(points.errors)] = len(centres), len(centres) + 1
    return homes


def find_centres(points: Points, count: int, workers: int | None) -> NDArray[np.float32]:
    numbers = spread_over(len(points.errors), SAMPLE_PER_CELL * count)
    sample = Rows(points.coordinates).take(numbers, workers).data
    centres = sample[spread_over(len(sample), count)]
    threads = thread_count(workers, sample.size * MEAN_NANOSECONDS)
    for _ in range(ROUNDS):
        homes = _nearest_centres(sample, centres, workers)
        sizes = np.bincount(homes)
        offsets = offsets_of(sizes[sizes > 0])  # empty cells are dropped
        centres = find_means(sample, argsort(homes, 1), offsets, threads)
    return centres


def _nearest_centres(
    coordinates: NDArray[np.float32], centres: NDArray[np.float32], workers: int | None
) -> NDArray[np.intp]:
    work = coordinates.size * len(centres) * costs.CENTRE_VALUE
    return find_homes(coordinates, centres, thread_count(workers, work))
