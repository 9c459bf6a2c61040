"""What the parts of clustering pass to each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Merges(NamedTuple):
    """For each merge, a row of either side, and the height.

    Under centroid and median they are in order. Otherwise a stable sort by height orders them.
    """

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    heights: NDArray[np.float64]


class NotFinite(ValueError):
    """Its arguments are two rows and their distance."""

    def __str__(self) -> str:
        first, second, distance = self.args
        return (
            f"all distances must be finite, but that between rows {min(first, second)} and "
            f"{max(first, second)} is {distance}"
        )


def pair_count(rows: int) -> int:
    return rows * (rows - 1) // 2
