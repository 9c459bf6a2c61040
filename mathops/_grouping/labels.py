"""Numbers the distinct strings or Python objects of a vector.

Comparing such values is dear. So a cheap pass first finds rows that are surely equal, by their
bytes, addresses, hashes or category codes, and only one row of each such set is compared.
"""

import datetime
import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.cells import unfold
from mathops._base.promotion import check_time_units
from mathops._base.threads import thread_count

from . import arrays, choose, key_tables, object_hashes, permute, string_sort
from .choose import take
from .string_cache import StringCache
from .string_chunks import Chunk
from .string_copies import CopiedChunks, NotTextError
from .types import Groups, Labels, Request

NANOSECONDS_PER_STRING = 20  # about what one core takes, to decide on threads
ROWS_PER_SHARED_OBJECT = 4  # with fewer, grouping the addresses costs more than it saves
INT64 = np.dtype(np.int64)


def to_groups(labels: Labels, request: Request) -> Groups:
    """Part the gaps if they are unequal, and count."""
    if labels.gap is not None and not request.equal_nan:
        return arrays.unique(to_keys(labels), request._replace(first=True))._replace(values=None)
    counts = None
    if request.counts:
        counting = Request(counts=True, dtype=request.dtype, workers=request.workers)
        counts = choose.group(labels.inverse, counting).counts
    return Groups(None, labels.first.astype(request.dtype, copy=False), labels.inverse, counts)


def to_keys(labels: Labels) -> NDArray[np.float64]:
    return np.where(labels.inverse == labels.gap, np.nan, labels.inverse)


def label_vector(entries: NDArray[Any], request: Request) -> Labels:
    """Label objects or ``StringDType``."""
    if entries.dtype.kind == "O" and len(entries) > choose.FEW:
        addresses = object_hashes.addresses_of(entries)
        if choose.draw_sample(addresses).distinct * ROWS_PER_SHARED_OBJECT < len(entries):
            rows, inverse = stand_ins(addresses, request)
            found = _label_each(entries[rows], request._replace(inverse=True))
            return spread(found, rows, inverse, request)
    return _label_each(entries, request)


def stand_ins(keys: NDArray[Any], request: Request) -> tuple[NDArray[Any], Any]:
    """Return the first row with each key, rising, and which of those stands for each row."""
    by_key = request._replace(first=True, inverse=_needs_inverse(request), counts=False)
    return choose.group(keys, by_key._replace(is_sorted=False))[1:3]


def label_strings(chunks: Iterable[Chunk], size: int, request: Request) -> Labels:
    threads = thread_count(request.workers, size * NANOSECONDS_PER_STRING)
    inverse = np.empty(size, request.dtype) if _needs_inverse(request) else None
    cache = StringCache(size, inverse, choose.SEED, threads)
    for chunk in chunks:
        cache.add(chunk)
    candidates = cache.candidates()
    if not len(candidates):
        return Labels(np.empty(0, INT64), inverse, None)
    # All threads or one: OpenMP ends those that a step leaves out, and must start them again.
    threads = threads if len(candidates) > choose.FEW else 1
    take_rows = functools.partial(permute.take_rows, threads=threads)
    equals, order = string_sort.sort(candidates, threads).T
    runs = key_tables.SortedRuns(equals, False, threads).labels(True, True, False, INT64)
    assert runs is not None
    starts, ranks, _ = runs
    assert ranks is not None
    first = np.minimum.reduceat(take_rows(candidates[:, 2], order), starts)
    gap = len(first) - 1 if candidates[order[-1], 1] < 0 else None
    if not request.is_sorted:
        ranking = Request(first=True, inverse=True, workers=request.workers)
        _, ordered, places, _ = choose.group(first, ranking)
        first, ranks = take_rows(first, ordered), take_rows(places, ranks)
        gap = None if gap is None else int(places[gap])
    if inverse is not None:
        cache.relabel(take_rows(ranks, permute.invert(np.ascontiguousarray(order), threads)))
    return Labels(first, inverse, gap)


def _needs_inverse(request: Request) -> bool:
    return request.inverse or request.counts or not request.equal_nan


def spread(found: Labels, rows: NDArray[Any], inverse: Any, request: Request) -> Labels:
    """Give all rows the labels that were `found` for the rising `rows` that stand for them."""
    if inverse is not None:
        inverse = take(found.inverse.astype(request.dtype, copy=False), inverse, request)
    return Labels(rows[found.first], inverse, found.gap)


def _label_each(entries: NDArray[Any], request: Request) -> Labels:
    threads = thread_count(request.workers, len(entries) * NANOSECONDS_PER_STRING)
    try:
        return label_strings(CopiedChunks(entries, threads), len(entries), request)
    except NotTextError:
        pass
    entries = _with_comparable_times(entries)
    if (hashes := _hashes_of(entries)) is None:
        entries = np.fromiter(map(_frozen, entries), object, len(entries))
        if (hashes := _hashes_of(entries)) is None:  # they may still have an order
            return _label_distinct(entries, _rank_by_sorting, request)
    by_hash = Request(first=True, inverse=True, is_sorted=False, workers=request.workers)
    _, rows, inverse, _ = choose.group(hashes, by_hash)
    strays = object_hashes.find_strays(entries, entries[rows], inverse)
    rank = _rank_by_sorting if request.is_sorted else _rank_as_they_are
    if len(strays):  # their hashes collide. Each stands for itself, and no table is searched.
        keys = rows[inverse]
        keys[strays] = strays
        _, rows, inverse, _ = choose.group(keys, by_hash)
        rank = _rank_by_sorting if request.is_sorted else _rank_by_any_means
    return spread(_label_distinct(entries[rows], rank, request), rows, inverse, request)


def _with_comparable_times(entries: NDArray[Any]) -> NDArray[Any]:
    """Python takes two instants of a repeated hour for one, and NumPy overflows to compare."""
    types = object_hashes.types_of(entries)
    for kind in types & {np.datetime64, np.timedelta64}:
        check_time_units([time for time in entries if type(time) is kind], "an array of objects")
    if datetime.datetime in types and object_hashes.has_fold(entries):
        return np.fromiter(map(unfold, entries), object, len(entries))
    return entries


def _hashes_of(entries: NDArray[Any]) -> NDArray[np.int64] | None:
    try:
        return object_hashes.hashes_of(entries)
    except TypeError:
        return None


def _frozen(value: Any) -> Any:
    """Return a hashable stand-in for a nested cell. It sorts by its items, with gaps last."""
    if isinstance(value, np.ndarray) and value.ndim:  # as objects, nanoseconds would be integers
        value = list(value) if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, dict):
        return "dict", *((key, _frozen_item(value[key])) for key in sorted(value, key=repr))
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", *map(_frozen_item, value)
    return frozenset(value) if isinstance(value, set) else unfold(value)


def _frozen_item(item: Any) -> tuple[Any, ...]:
    item = _frozen(item)
    return (True,) if object_hashes.is_gap(item) else (False, item)


def _label_distinct(
    entries: NDArray[Any], rank: Callable[[list[Any]], NDArray[np.int64]], request: Request
) -> Labels:
    """Label objects of which few are equal, with the gaps set aside for `rank`."""
    is_gap = object_hashes.find_gaps(entries)
    keys = np.full(len(entries), len(entries))
    keys[~is_gap] = rank(entries[~is_gap].tolist())
    _, first, inverse, _ = choose.group(keys, request._replace(first=True, inverse=True))
    return Labels(first, inverse, int(inverse[is_gap.argmax()]) if is_gap.any() else None)


def _rank_as_they_are(values: list[Any]) -> NDArray[np.int64]:
    return np.arange(len(values))


def _rank_by_any_means(values: list[Any]) -> NDArray[np.int64]:
    """Prefer a sort, as colliding hashes make a dictionary quadratic."""
    try:
        return _rank_by_sorting(values)
    except TypeError:
        seen: dict[Any, int] = {}
        return np.fromiter(map(seen.setdefault, values, itertools.count()), INT64, len(values))


def _rank_by_sorting(values: list[Any]) -> NDArray[np.int64]:
    if any(issubclass(kind, np.floating) for kind in set(map(type, values))):
        # To compare an integer with a float, NumPy's scalars round it. Python's do not.
        values = [x.item() if isinstance(x, np.floating | np.integer) else x for x in values]
    cure = "pass sorted=False for the order of first appearance, which needs them hashable"
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
        ordered = list(map(values.__getitem__, order))
        rises = np.fromiter(map(operator.lt, ordered, ordered[1:]), bool)
        for at in np.flatnonzero(~rises).tolist():
            if ordered[at] != ordered[at + 1]:
                raise TypeError(f"{ordered[at]!r} and {ordered[at + 1]!r} have no order")
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"the values cannot be compared, and so sorted ({error}); {cure}") from error
    ranks = np.zeros(len(values), INT64)
    ranks[order[1:]] = np.cumsum(rises)
    return ranks
