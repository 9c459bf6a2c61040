"""Lets one row stand for all its copies, with the sum of their weights.

The copies of a row are all near each other, so their pairs could never be skipped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.rows import Rows
from mathops._grouping.ranks import argsort
from mathops._pairs.copies import find_copies

FEWEST_PAIRS = 2**22  # with fewer, looking for copies in a sample does not pay
FEWEST_SAMPLED, SAMPLED_ONE_IN = 1024, 256
PAIRS_PER_ROW = 32  # take about as long as merging does
LARGEST_WEIGHT = 1e290  # any number of such weights add up within float64
DOMINANT_SHARE = 3 / 4  # of its copies' sizes, which only one weight can have


class Merged(NamedTuple):
    """The distinct rows of a set."""

    rows: Rows
    inverse: NDArray[np.intp]  # by given row: the number of its distinct one
    counts: NDArray[np.intp]
    order: NDArray[np.intp]  # of the given rows, in which copies are adjacent

    def totals(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Add up the weights of each distinct row. Unlike `bincount`, this adds pairwise."""
        return np.add.reduceat(weights[self.order], np.cumsum(self.counts) - self.counts)

    def of_other_copies(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Sum the weights of each row's other copies, without subtracting a dominant weight."""
        sizes = np.abs(weights)
        is_dominant = sizes / DOMINANT_SHARE > self.totals(sizes)[self.inverse]
        lesser = self.totals(np.where(is_dominant, 0, weights))[self.inverse]
        return np.where(is_dominant, lesser, self.totals(weights)[self.inverse] - weights)


def merge_copies(
    pairs: Pairs, is_one_set: bool, weights: list[NDArray[Any]], workers: int | None
) -> tuple[Merged, Merged] | None:
    """Merge both sides, or return None if that would not pay."""
    is_plain = isinstance(pairs.metric, BoundMetric) and pairs.arithmetic.itemsize <= 8
    if not is_plain or pairs.count_a * pairs.count_b < FEWEST_PAIRS:
        return None
    sides = [pairs.a] if is_one_set else [pairs.a, pairs.b]
    share = max(map(_share_of_equal_pairs, sides))
    if share * min(map(len, sides)) < PAIRS_PER_ROW:
        return None
    if max(np.abs(side).max() for side in weights) > LARGEST_WEIGHT:
        return None
    merged = [_merge(side, workers) for side in sides]
    return merged[0], merged[-1]


def _share_of_equal_pairs(rows: Rows) -> float:
    """The sample is random, since an even one would miss copies that come in runs."""
    size = min(max(FEWEST_SAMPLED, len(rows) // SAMPLED_ONE_IN), len(rows))
    sample = rows.take(np.random.default_rng(0).choice(len(rows), size, replace=False))
    counts = find_copies(sample, 1).counts
    return float((counts * (counts - 1)).sum() / size**2)


def _merge(rows: Rows, workers: int | None) -> Merged:
    copies = find_copies(rows, workers)
    distinct = rows.take(copies.first, workers)
    return Merged(distinct, copies.inverse, copies.counts, argsort(copies.inverse, workers))
