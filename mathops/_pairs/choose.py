"""Chooses how to search. Each nominator in turn may decline, and the blocks never do."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import allocate_result
from mathops._distance.cpu.store import make_source
from mathops._distance.parameters import CallableMetric
from mathops._neighbors.cpu import by_tree as tree
from mathops._neighbors.cpu import insertion
from mathops._neighbors.cpu import sorting as whole_rows
from mathops._pairs.bits import producer as bits
from mathops._pairs.inverted import producer as postings
from mathops._pairs.screen import producer as screen
from mathops._pairs.search import SMALLER_GRAPHS, Search
from mathops._pairs.tree.producer import index_key
from mathops._sparse_input.types import Compressed

from . import copies
from .brute import producer as blocks
from .survey import sampled_distances

# Modules with `nearest` and `within`, which return False and None to decline.
NOMINATORS: list[Any] = [whole_rows, tree, insertion, postings, bits, screen]

FEWEST_SIZED_PAIRS = 2**25  # the graph of fewer takes under 0.4 GB, and soon shows by itself
SIZING_SAMPLE = 256, 512  # queries and candidates: at most 0.4% of those pairs


def prepare(search: Search) -> None:
    """Have the candidates of a search against themselves keep whatever will serve later queries."""
    if not isinstance(search.pairs.metric, CallableMetric):
        make_source(search.pairs, search.workers, is_reproducible=True)
    for nominator in NOMINATORS:
        if hasattr(nominator, "prepare"):
            nominator.prepare(search)


def is_indexed(search: Search) -> bool:
    """Tell whether `prepare` left the candidates with something that beats the blocks."""
    keys = index_key(search.pairs), "screen", postings.KEY, bits.KEY
    return any(search.pairs.b.made.get(key) is not None for key in keys)


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
    """Fill `distances` and `indices`, which have a column for each neighbour."""
    for nominator in NOMINATORS:
        # The screen and the blocks would score every copy of a near row. The others need no help.
        if nominator is screen and copies.nearest(search, distances, indices, _screen_or_blocks):
            return
        if nominator.nearest(search, distances, indices):
            return
    blocks.nearest(search, distances, indices)


def _screen_or_blocks(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
    if not screen.nearest(search, distances, indices):
        blocks.nearest(search, distances, indices)


def within(search: Search, radii: NDArray[Any]) -> Compressed:
    """Find the pairs within their query's radius, which has the result's type."""
    if search.pair_count >= FEWEST_SIZED_PAIRS:
        _refuse_if_too_large(search, radii)
    for nominator in NOMINATORS:
        if (found := nominator.within(search, radii)) is not None:
            return found
    return blocks.within(search, radii)


def _refuse_if_too_large(search: Search, radii: NDArray[Any]) -> None:
    """Raise a MemoryError if a sample leaves no doubt that the graph cannot fit."""
    queries, distances = sampled_distances(search, *SIZING_SAMPLE)
    counts = (distances <= radii[queries, np.newaxis]).sum(axis=1)
    # Less three standard errors, and one for a query that met itself.
    typical = counts.mean() - 3 * counts.std() / math.sqrt(len(counts)) - 1
    entry_bytes = search.pairs.result_type.itemsize + np.dtype(np.int32).itemsize
    entries = int(max(typical, 0) / distances.shape[1] * search.pair_count)
    try:
        allocate_result((entries * entry_bytes,), np.dtype(np.uint8), SMALLER_GRAPHS)
    except MemoryError:
        raise MemoryError(
            f"the graph would have at least {entries:,} entries and need "
            f"{entries * entry_bytes / 1e9:,.1f} GB, which cannot be allocated; {SMALLER_GRAPHS}"
        ) from None
