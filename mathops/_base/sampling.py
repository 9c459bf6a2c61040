"""Picks the rows by which a plan is chosen."""

import math

import numpy as np
from numpy.typing import NDArray


def spread_over(count: int, size: int, shift: float = 0) -> NDArray[np.intp]:
    """Pick up to `size` ascending rows, one from each of as many equal runs.

    The golden ratio chooses within a run, so that no periodic order can fool it.
    """
    size = min(size, count)
    starts = np.arange(size + 1) * count // max(size, 1)
    places = (np.arange(size) + shift) * (math.sqrt(5) - 1) / 2 % 1
    return starts[:-1] + (places * np.diff(starts)).astype(np.intp)
