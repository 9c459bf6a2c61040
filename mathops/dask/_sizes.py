"""How to cut a call into tasks: small enough in bytes, and many enough for their work.

The costs are rough, in nanoseconds of one core. They decide the graph, never a result, and are the
same on every machine.
"""

import math
from typing import Any, TypeAlias

import dask
from dask.utils import parse_bytes

from mathops._base.validation import is_sparse

Chunks: TypeAlias = tuple[int, ...]

TASK_NANOSECONDS = 2e8  # Dask spends about a millisecond on a task
AMPLE_TASKS = 2048  # a few for each core of a large cluster; beyond that, tasks grow longer
FEWEST_BAND_ROWS = 128  # fewer do not repay packing the rows that they meet
SPARSE_ROW_ENTRIES = 1024  # a guess, as a lazy block does not tell how many it stores

PER_STORED_PAIR = 2  # to write a distance to fresh memory


def chunk_bytes() -> int:
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def row_bytes(x: Any) -> int:
    if is_sparse(x._meta):
        return max(min(x.shape[1], SPARSE_ROW_ENTRIES) * (x.dtype.itemsize + 4), 1)
    return max(x.shape[1] * x.dtype.itemsize, 1)


def task_count(nanoseconds: float) -> int:
    return min(max(math.ceil(nanoseconds / TASK_NANOSECONDS), 1), AMPLE_TASKS)


def block_rows(x: Any) -> Chunks:
    """Join the small chunks of a matrix's rows, up to a chunk's bytes."""
    return join_chunks(x.chunks[0], chunk_bytes() // row_bytes(x))


def join_chunks(chunks: Chunks, most: int) -> Chunks:
    """Join neighbouring chunks while they have at most `most`."""
    joined = [chunks[0]]
    for length in chunks[1:]:
        if joined[-1] + length <= most:
            joined[-1] += length
        else:
            joined.append(length)
    return tuple(joined)


def split_chunks(chunks: Chunks, most: int) -> Chunks:
    """Cut chunks evenly into pieces of at most `most`, and drop the empty ones."""
    pieces: list[int] = []
    for length in chunks:
        count = math.ceil(length / max(most, 1))
        pieces += [(length + piece) // count for piece in range(count)]
    return tuple(pieces) or (0,)


def equal_chunks(length: int, most: int) -> Chunks:
    """Cut into chunks of at most `most` that are equal but for a shorter last, as Zarr needs."""
    size = max(split_chunks((length,), most))
    return tuple(min(size, length - start) for start in range(0, length, size or 1)) or (0,)
