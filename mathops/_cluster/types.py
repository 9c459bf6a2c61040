"""What the parts of clustering pass to each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._grouping.types import Groups


class Merges(NamedTuple):
    """For each merge, one row from each of its two clusters, and its height.

    Centroid and median merges are in order. The others are in order after a stable sort by height.
    """

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    heights: NDArray[np.float64]


def with_copies(merges: Merges, copies: Groups) -> Merges:
    """Turn the merges of the distinct rows, as `find_copies` numbers them, into those of all.

    Equal rows merge first, at 0, and would only tie in every search for the other merges.
    """
    if len(copies.first) == len(copies.inverse):
        return merges
    originals = copies.first[copies.inverse]
    later = np.flatnonzero(originals != np.arange(len(originals)))
    return Merges(
        np.concatenate([originals[later], copies.first[merges.first]], dtype=np.intp),
        np.concatenate([later, copies.first[merges.second]], dtype=np.intp),
        np.concatenate([np.zeros(len(later)), merges.heights]),
    )


class NotFinite(ValueError):
    """A distance is NaN or infinite. The arguments are the two rows and that distance."""

    def __str__(self) -> str:
        first, second, distance = self.args
        return (
            f"all distances must be finite, but the distance between rows {min(first, second)} "
            f"and {max(first, second)} is {distance}"
        )


def pair_count(rows: int) -> int:
    return rows * (rows - 1) // 2
