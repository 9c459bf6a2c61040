"""Groups the equal items of a vector, by an algorithm chosen from a random sample.

Runs and the two tables may find that the sample misled them. They then give up, within one
pass over the input, and the buckets, which suit any input, take over. All give the same result.
"""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count

from . import key_buckets, key_common, key_few, key_rows, key_tables, permute
from .types import Groups, Request

FEW = 8192  # so few keys are sorted at once, which costs less than choosing

# About what one core takes, to decide on threads.
NANOSECONDS_PER_LOOKUP = 2
NANOSECONDS_PER_SORTED_KEY = 10

KEYS_PER_BUCKET = 16384  # at most, so that a bucket is sorted in the second-level cache
BUCKET_COUNTS = 32, 2048  # the scatter keeps a cache line open for each
SAMPLES_PER_BUCKET = 16  # a bucket then seldom has twice its share of the keys

# Each thread has a table, and one thread merges them, so together they must be much smaller
# than the input. A hash table that outgrows the cache is also no faster than the buckets.
KEYS_PER_DIRECT_SLOT = 4
MOST_DIRECT_SLOTS = 2**24
KEYS_PER_HASHED_KEY = 16
MOST_HASHED_KEYS = 2**17

# Thinning takes three light passes, which is about what sorting this share of the keys does.
LEAST_COMMON_SHARE = 0.4
MOST_COMMON_KEYS = 512  # a quarter of its slots, so that few of them collide

# No result depends on the seed. It is secret so that no input is always the worst case.
SEED = int.from_bytes(os.urandom(8))


class Sample(NamedTuple):
    keys: NDArray[np.uint64]  # sorted
    came_sorted: bool  # rising or falling
    distinct: int  # an estimate for the whole input
    distinct_if_skewed: float = 0


def group(array: NDArray[Any], request: Request, *, may_thin: bool = True) -> Groups:
    """Group a vector of native booleans, integers, floats or times. NaNs form one group."""
    if len(array) <= FEW:
        return by_one_sort(array, request)
    sample = draw_sample(array)
    return (
        (by_runs(array, request) if sample.came_sorted else None)
        or by_direct_table(array, request, sample)
        or (by_thinning(array, request, sample) if may_thin else None)
        or by_hash_table(array, request, sample)
        or by_buckets(array, request, sample)
    )


def draw_sample(array: NDArray[Any]) -> Sample:
    bucket_count = 1 << (len(array) // KEYS_PER_BUCKET).bit_length()
    bucket_count = min(max(bucket_count, BUCKET_COUNTS[0]), BUCKET_COUNTS[1])
    size = bucket_count * SAMPLES_PER_BUCKET
    return Sample(*key_few.draw_sample(array[::-1] if _falls(array) else array, size, SEED))


def _falls(array: NDArray[Any]) -> bool:
    return bool(array[0] > array[-1])


def by_one_sort(array: NDArray[Any], request: Request) -> Groups:
    first, inverse, counts = key_few.group_few(
        array, request.is_sorted, request.inverse, request.counts, request.dtype
    )
    return Groups(None, first, inverse, counts)


def by_runs(array: NDArray[Any], request: Request) -> Groups | None:
    runs = key_tables.SortedRuns(array, _falls(array), lookup_threads(len(array), request))
    labels = runs.labels(request.is_sorted, request.inverse, request.counts, request.dtype)
    return None if labels is None else Groups(None, *labels)


def by_direct_table(array: NDArray[Any], request: Request, sample: Sample) -> Groups | None:
    threads = lookup_threads(len(array), request)
    most_slots = min(len(array) // KEYS_PER_DIRECT_SLOT, MOST_DIRECT_SLOTS)
    most_slots //= (threads + 1) // 2
    lowest, shift, slot_count = key_rows.Columns(sample.keys[:, None], 1).first_range()
    if slot_count > most_slots:
        return None
    # The sample's range, with a margin, usually holds every key and so saves a pass.
    margin = slot_count // 8 + 16
    below = min(margin, lowest >> shift)
    slot_count = min(below + slot_count + margin, ((2**64 - 1 - lowest) >> shift) + below + 1)
    table = key_tables.DirectTable(array, threads)
    wanted = request.counts, request.dtype
    if (found := table.tally(lowest - (below << shift), shift, slot_count, *wanted)) is None:
        lowest, shift, slot_count = key_rows.Columns(array[:, None], threads).first_range()
        if slot_count > most_slots:
            return None
        if (found := table.tally(lowest, shift, slot_count, *wanted)) is None:
            return None
    first, counts = found
    return _finish(table, None if request.is_sorted else first, first, counts, array, request)


def by_hash_table(array: NDArray[Any], request: Request, sample: Sample) -> Groups | None:
    threads = lookup_threads(len(array), request)
    most_keys = _most_hashed_keys(array, threads)
    if sample.distinct > most_keys:
        return None
    table = key_tables.HashTable(array, threads)
    if (found := table.tally(SEED, most_keys, request.counts)) is None:
        return None
    keys, first, counts = found
    return _finish(table, keys if request.is_sorted else first, first, counts, array, request)


def _most_hashed_keys(array: NDArray[Any], threads: int) -> int:
    return min(len(array) // (KEYS_PER_HASHED_KEY * threads), MOST_HASHED_KEYS)


def by_thinning(array: NDArray[Any], request: Request, sample: Sample) -> Groups | None:
    threads = lookup_threads(len(array), request)
    if sample.distinct_if_skewed <= _most_hashed_keys(array, threads):
        return None
    offsets = find_runs(sample.keys, 1)
    assert offsets is not None
    repeats = np.diff(offsets) - 1
    common = np.flatnonzero(repeats)
    common = common[np.argsort(repeats[common])[-MOST_COMMON_KEYS:]]
    if repeats[common].sum() < LEAST_COMMON_SHARE * len(sample.keys):
        return None
    thinning = key_common.Thinning(array, sample.keys[offsets[common]], SEED, threads)
    rows = thinning.kept_rows(request.dtype)
    of_kept = request._replace(inverse=request.inverse or request.counts)
    values, first, labels, counts = group(take(array, rows, request), of_kept, may_thin=False)
    if request.counts:
        thinning.add_repeats(labels, counts)
    first = None if first is None else take(rows, first, request)
    return Groups(values, first, thinning.label(labels) if request.inverse else None, counts)


def by_buckets(array: NDArray[Any], request: Request, sample: Sample) -> Groups:
    threads = thread_count(request.workers, len(array) * NANOSECONDS_PER_SORTED_KEY)
    bucket_count = len(sample.keys) // SAMPLES_PER_BUCKET
    buckets = key_buckets.Buckets(array, sample.keys, bucket_count, threads)
    if request.is_sorted and not (request.first or request.inverse):
        values, counts = buckets.values_and_counts(request.counts, request.dtype)
        return Groups(values, None, None, counts)
    labels = buckets.labels(request.is_sorted, request.inverse, request.counts, request.dtype)
    return Groups(None, *labels)


def _finish(
    table: key_tables.DirectTable | key_tables.HashTable,
    sort_keys: NDArray[Any] | None,
    first: NDArray[Any],
    counts: Any,
    array: NDArray[Any],
    request: Request,
) -> Groups:
    """Order a table's groups by their distinct `sort_keys`, if any, and label the input."""
    labels: Any = None
    counts = counts.astype(request.dtype, copy=False) if request.counts else None
    if sort_keys is not None:
        ranking = Request(True, request.inverse, dtype=request.dtype, workers=request.workers)
        _, order, labels, _ = _sort(sort_keys, ranking)
        first = take(first, order, request)
        counts = take(counts, order, request) if request.counts else None
    inverse = np.empty(len(array), request.dtype) if request.inverse else None
    if inverse is not None:
        table.label(labels, inverse)
    return Groups(None, first.astype(request.dtype, copy=False), inverse, counts)


def _sort(keys: NDArray[Any], request: Request) -> Groups:
    if len(keys) <= FEW:
        return by_one_sort(keys, request)
    return by_buckets(keys, request, draw_sample(keys))


def find_runs(numbers: NDArray[Any], threads: int) -> NDArray[np.int64] | None:
    """Return the offsets of the runs of equal numbers, or None if they are not sorted."""
    return key_tables.SortedRuns(numbers, False, threads).offsets()


def lookup_threads(size: int, request: Request) -> int:
    return thread_count(request.workers, size * NANOSECONDS_PER_LOOKUP)


def take(source: NDArray[Any], rows: NDArray[Any], request: Request) -> NDArray[Any]:
    """Return ``source[rows]`` for a vector or a matrix."""
    threads = 1
    if source.size > FEW or len(rows) > FEW:
        threads = lookup_threads(len(rows) * (source.size // max(len(source), 1)), request)
    return permute.take_rows(source, rows, threads)
