"""The memory that a radius graph needs, and the most entries that can fit."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from mathops._base.memory import UNCHECKED_BYTES, needing_memory, total_memory

SMALLER_GRAPHS = "use a smaller radius, pass fewer queries at once, or use kneighbors"


def index_type(*sizes: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if max(sizes) < 2**31 else np.int64)


def needing_graph(entries: int, dtype: np.dtype[Any]) -> AbstractContextManager[int]:
    size = entries * (dtype.itemsize + index_type(entries).itemsize)
    return needing_memory(size, f"the graph, of at least {entries:,} entries,", SMALLER_GRAPHS)


def most_entries(pair_count: int, dtype: np.dtype[Any]) -> int:
    """Return the count beyond which a search may stop, as `needing_graph` will refuse it."""
    entry_bytes = dtype.itemsize + index_type(0).itemsize
    return (
        pair_count if pair_count * entry_bytes < UNCHECKED_BYTES else total_memory() // entry_bytes
    )
