"""Counts ordered, reversed and tied pairs.

Each row first counts its *partners* of each kind, in integers. A pair is seen from both
its rows, so each row then adds half its weight for each partner.

In a small query a row looks at every other. A large one is sorted by label and then score,
and merge-sorted by score: a row's reversed partners are those that it moves past. Each
merge is one binary search for each row, so the work is O(n log^2 n).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._cuda import compiler, sorting
from mathops._cuda.arrays import convert, to_host
from mathops._cuda.collectives import (
    blocks_for,
    first_above,
    first_not_below,
    lanes_for,
    thread_range,
)
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel

# Up to here a block of threads compares all pairs, which saves the sorts' many launches.
LARGEST_SMALL_QUERY = 6 if compiler.SIMULATED else 1024
POSITIVE, NEGATIVE, NEUTRAL = range(3)


def count_pairs(
    scores: Any, labels: Any, queries: Any | None, weights: Any | None, per_query: bool
) -> tuple[NDArray[Any], Any | None]:
    """Return the three totals on the host, and with `per_query` a row of each query.

    The arguments are vectors on the GPU, without NaN. With `per_query`, the totals have a
    column for each query, in rising order.
    """
    size = len(scores)
    if not size:
        totals = np.zeros((3, 0) if per_query else 3, np.int64 if weights is None else np.float64)
        return totals, xp.zeros(0, np.int64) if per_query else None
    scores, labels = sorting.keys_of(scores), sorting.keys_of(labels)
    queries = xp.zeros(size, np.int32) if queries is None else sorting.keys_of(queries)
    order = None
    if bool((queries[1:] < queries[:-1]).any()):
        order = sorting.stable_order(queries)
        scores, labels, queries = scores[order], labels[order], queries[order]
        weights = None if weights is None else weights[order]
    heads = sorting.run_heads(queries)
    offsets = sorting.run_offsets(heads)
    partners = _count_partners(scores, labels, sorting.run_numbers(heads), offsets)

    if weights is None:
        totals = to_host(_add_counts(partners, offsets if per_query else None)) // 2
    else:
        totals = _add_weights(partners, convert(weights, np.dtype(np.float64)), offsets, per_query)
    if not per_query:
        return totals, None
    return totals, offsets[:-1] if order is None else order[offsets[:-1]]


def _add_counts(partners: Any, offsets: Any | None) -> Any:
    if offsets is None:
        return xp.stack([row.sum() for row in partners])
    through = xp.stack([xp.cumsum(row)[offsets[1:] - 1] for row in partners])
    counts = through.copy()
    counts[:, 1:] -= through[:, :-1]
    return counts


def _add_weights(partners: Any, weights: Any, offsets: Any, per_query: bool) -> NDArray[Any]:
    size = len(weights)
    if not per_query:  # any runs will do, and short ones keep every block busy
        offsets = xp.minimum(xp.arange(0, size + 4096, 4096, dtype=np.int64), size)
    lanes = lanes_for(size // (len(offsets) - 1))
    with np.errstate(over="ignore", invalid="ignore"):  # huge or infinite weights
        shares = [xp.where(counts > 0, weights * (counts * 0.5), 0.0) for counts in partners]
        sums = np.stack([to_host(sorting.run_sums(share, offsets, lanes)) for share in shares])
        return sums if per_query else sums.sum(axis=1)


def _count_partners(scores: Any, labels: Any, numbers: Any, offsets: Any) -> Any:
    """Count each row's partners, for rows in the order of their queries' `numbers`."""
    size = len(scores)
    partners = xp.empty((3, size), np.int64)
    _small_queries()(blocks_for(size), scores, labels, numbers, offsets, size, partners)
    lengths = offsets[1:] - offsets[:-1]
    longest = int(lengths.max())
    if longest > LARGEST_SMALL_QUERY:
        rows = xp.flatnonzero((lengths > LARGEST_SMALL_QUERY)[numbers])
        rows = rows[sorting.stable_order(numbers[rows], labels[rows], scores[rows])]
        _count_large_queries(scores, labels, numbers[rows], rows, longest, partners)
    return partners


def _count_large_queries(
    scores: Any, labels: Any, numbers: Any, rows: Any, longest: int, partners: Any
) -> None:
    """`rows` are sorted by query, label and score, and `numbers` are their queries."""
    count, blocks = len(rows), blocks_for(len(rows))
    heads = sorting.run_heads(numbers)
    queries = sorting.run_numbers(heads), sorting.run_offsets(heads), count
    keys = scores[rows]
    _start_counts()(blocks, labels[rows], keys, rows, *queries, len(scores), partners)

    state = keys, rows, xp.zeros(count, np.int64)
    spare = tuple(xp.empty_like(array) for array in state)
    width = 1
    while width < longest:
        _merge()(blocks, *state, *queries, width, *spare)
        state, spare, width = spare, state, 2 * width
    _finish_counts()(blocks, *state, *queries, len(scores), partners)


@kernel
def _small_queries() -> Any:
    def run(scores, labels, numbers, offsets, size, partners):
        for i in thread_range(size):
            start, stop = offsets[numbers[i]], offsets[numbers[i] + 1]
            if stop - start > LARGEST_SMALL_QUERY:
                continue
            score, label = scores[i], labels[i]
            positive = negative = neutral = 0
            for j in range(start, stop):
                differs, ties = labels[j] != label, scores[j] == score
                agrees = (labels[j] < label) == (scores[j] < score)
                positive += np.int64(differs and not ties and agrees)
                negative += np.int64(differs and not ties and not agrees)
                neutral += np.int64(differs and ties)
            partners[POSITIVE * size + i] = positive
            partners[NEGATIVE * size + i] = negative
            partners[NEUTRAL * size + i] = neutral

    return run


@kernel
def _start_counts() -> Any:
    """Note each row's partners in all, and the rows that match it in both label and score."""

    def run(labels, scores, rows, numbers, offsets, count, size, partners):
        for i in thread_range(count):
            start, stop = offsets[numbers[i]], offsets[numbers[i] + 1]
            low = first_not_below(labels, start, i, labels[i])
            high = first_above(labels, i, stop, labels[i])
            twins = first_above(scores, i, high, scores[i])
            twins -= first_not_below(scores, low, i, scores[i])
            partners[POSITIVE * size + rows[i]] = (stop - start) - (high - low)
            partners[NEUTRAL * size + rows[i]] = twins

    return run


@kernel
def _merge() -> Any:
    """Merge sorted runs of `width` rows in twos, within each query. Ties keep their order."""

    def run(scores, rows, passed, numbers, offsets, count, width, new_scores, new_rows, new_passed):
        for i in thread_range(count):
            start, stop = offsets[numbers[i]], offsets[numbers[i] + 1]
            left = start + ((i - start) & -(2 * width))
            middle, right = min(left + width, stop), min(left + 2 * width, stop)
            if i < middle:
                move = first_not_below(scores, middle, right, scores[i]) - middle
            else:
                move = first_above(scores, left, middle, scores[i]) - middle
            new_scores[i + move], new_rows[i + move] = scores[i], rows[i]
            new_passed[i + move] = passed[i] + abs(move)

    return run


@kernel
def _finish_counts() -> Any:
    """Turn the notes of `_start_counts` into counts, now that the rows are sorted by score."""

    def run(scores, rows, passed, numbers, offsets, count, size, partners):
        for i in thread_range(count):
            start, stop = offsets[numbers[i]], offsets[numbers[i] + 1]
            tied = first_above(scores, i, stop, scores[i])
            tied -= first_not_below(scores, start, i, scores[i])
            neutral = tied - partners[NEUTRAL * size + rows[i]]
            partners[POSITIVE * size + rows[i]] -= neutral + passed[i]
            partners[NEGATIVE * size + rows[i]] = passed[i]
            partners[NEUTRAL * size + rows[i]] = neutral

    return run
