"""Equal rows merge first, at 0, and would only tie in every search for the other merges."""

import numpy as np

from mathops._grouping.types import Groups

from .types import Merges


def with_copies(merges: Merges, copies: Groups) -> Merges:
    """Turn the merges of the distinct rows, as `find_copies` numbers them, into those of all."""
    if len(copies.first) == len(copies.inverse):
        return merges
    originals = copies.first[copies.inverse]
    later = np.flatnonzero(originals != np.arange(len(originals)))
    return Merges(
        np.concatenate([originals[later], copies.first[merges.first]], dtype=np.intp),
        np.concatenate([later, copies.first[merges.second]], dtype=np.intp),
        np.concatenate([np.zeros(len(later)), merges.heights]),
    )
