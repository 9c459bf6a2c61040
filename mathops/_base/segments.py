"""Finds and splits the long ones among segments, such as rows or queries.

Segment ``i`` covers ``offsets[i]:offsets[i + 1]``, and the offsets start at 0.
"""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


def longer_than(offsets: Indices, limit: int) -> Indices:
    """Number the segments longer than `limit`, without visiting the others."""
    if offsets[-1] <= limit:
        return np.empty(0, np.int64)
    # Each of them covers a multiple of the limit.
    found = np.searchsorted(offsets, np.arange(0, offsets[-1], limit), side="right") - 1
    found = found[offsets[found + 1] - offsets[found] > limit]
    return found[np.diff(found, prepend=-1) > 0]


def offsets_of(lengths: Indices) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def split(lengths: Indices, size: int) -> tuple[Indices, Indices, Indices]:
    """Cut segments into pieces of `size`.

    Return each piece's segment, its start within that, and the offsets that group
    the pieces by segment.
    """
    counts = -(-lengths // size)
    first_piece = offsets_of(counts)
    owners = np.repeat(np.arange(len(lengths)), counts)
    return owners, (np.arange(len(owners)) - first_piece[owners]) * size, first_piece
