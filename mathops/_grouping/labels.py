"""Numbers the distinct strings or Python objects of a vector.

Comparing such values is slow. So a cheap pass first finds rows that are surely equal, by their
bytes, addresses, hashes or category codes, and only one row of each such set is compared.
"""

import datetime
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.cells import unfold
from mathops._base.promotion import check_time_units
from mathops._base.threads import thread_count

from . import arrays, choose, object_hashes, permute, string_sort
from .choose import take
from .string_cache import StringCache
from .string_chunks import Chunk
from .string_copies import CopiedChunks, NotTextError
from .types import Groups, Labels, Request

NANOSECONDS_PER_STRING = 20  # about what one core takes, to decide on threads
ROWS_PER_SHARED_OBJECT = 4  # with fewer, grouping the addresses costs more than it saves
INT64 = np.dtype(np.int64)


def to_groups(labels: Labels, request: Request) -> Groups:
    """Give each missing value a group of its own unless `equal_nan`, and count the groups."""
    if labels.missing is not None and not request.equal_nan:
        return arrays.unique(to_keys(labels), request._replace(first=True))._replace(values=None)
    counts = None
    if request.counts:
        counting = Request(counts=True, dtype=request.dtype, workers=request.workers)
        counts = choose.group(labels.inverse, counting).counts
    return Groups(None, labels.first.astype(request.dtype, copy=False), labels.inverse, counts)


def to_keys(labels: Labels) -> NDArray[np.float64]:
    return np.where(labels.inverse == labels.missing, np.nan, labels.inverse)


def label_vector(entries: NDArray[Any], request: Request) -> Labels:
    """Label objects or ``StringDType``."""
    if entries.dtype.kind == "O" and len(entries) > choose.FEW:
        addresses = object_hashes.addresses_of(entries)
        if choose.draw_sample(addresses).distinct * ROWS_PER_SHARED_OBJECT < len(entries):
            rows, inverse = representatives(addresses, request)
            found = _label_each(entries[rows], request._replace(inverse=True))
            return spread(found, rows, inverse, request)
    return _label_each(entries, request)


def representatives(keys: NDArray[Any], request: Request) -> tuple[NDArray[Any], Any]:
    """Return the first row with each key, in ascending order, and each row's index among those."""
    by_key = request._replace(first=True, inverse=_needs_inverse(request), counts=False)
    return choose.group(keys, by_key._replace(is_sorted=False))[1:3]


def label_strings(chunks: Iterable[Chunk], size: int, request: Request) -> Labels:
    threads = string_threads(size, request)
    inverse = np.empty(size, request.dtype) if _needs_inverse(request) else None
    cache = StringCache(size, inverse, choose.SEED, threads)
    for chunk in chunks:
        cache.add(chunk)
    candidates = cache.candidates()
    if not len(candidates):
        return Labels(np.empty(0, INT64), inverse, None)
    # All threads or one: OpenMP ends those that a step leaves out, and must start them again.
    threads = threads if len(candidates) > choose.FEW else 1
    items = string_sort.sort(candidates, threads)
    first, labels = string_sort.number_groups(candidates, items, inverse is not None, threads)
    missing = len(first) - 1 if candidates[items[-1, 1], 1] < 0 else None
    if not request.is_sorted:
        ranking = Request(first=True, inverse=True, workers=request.workers)
        _, order, places, _ = choose.group(first, ranking)
        first = permute.take_rows(first, order, threads)
        labels = None if inverse is None else permute.take_rows(places, labels, threads)
        missing = None if missing is None else int(places[missing])
    if inverse is not None:
        cache.relabel(labels)
    return Labels(first, inverse, missing)


def string_threads(size: int, request: Request) -> int:
    return thread_count(request.workers, size * NANOSECONDS_PER_STRING)


def _needs_inverse(request: Request) -> bool:
    return request.inverse or request.counts or not request.equal_nan


def spread(found: Labels, rows: NDArray[Any], inverse: Any, request: Request) -> Labels:
    """Give every row the label that was `found` for its representative among `rows`."""
    if inverse is not None:
        inverse = take(found.inverse.astype(request.dtype, copy=False), inverse, request)
    return Labels(rows[found.first], inverse, found.missing)


def _label_each(entries: NDArray[Any], request: Request) -> Labels:
    threads = string_threads(len(entries), request)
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
    collisions = object_hashes.find_collisions(entries, entries[rows], inverse)
    rank = _rank_by_sorting if request.is_sorted else _rank_by_position
    if len(collisions):  # each gets a group of its own, and `rank` then merges the equal ones
        keys = rows[inverse]
        keys[collisions] = collisions
        _, rows, inverse, _ = choose.group(keys, by_hash)
        rank = _rank_by_sorting if request.is_sorted else _rank_by_sort_or_hash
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
    """Return a hashable form of a nested cell. It sorts by its items, with missing ones last."""
    if isinstance(value, np.ndarray) and value.ndim:  # as objects, nanoseconds would be integers
        value = list(value) if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, dict):
        return "dict", *((key, _frozen_item(value[key])) for key in sorted(value, key=repr))
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", *map(_frozen_item, value)
    return frozenset(value) if isinstance(value, set) else unfold(value)


def _frozen_item(item: Any) -> tuple[Any, ...]:
    item = _frozen(item)
    return (True,) if object_hashes.is_missing(item) else (False, item)


def _label_distinct(
    entries: NDArray[Any], rank: Callable[[list[Any]], NDArray[np.int64]], request: Request
) -> Labels:
    """Label objects of which few are equal, and keep missing values from `rank`."""
    is_missing = object_hashes.find_missing(entries)
    keys = np.full(len(entries), len(entries))
    keys[~is_missing] = rank(entries[~is_missing].tolist())
    _, first, inverse, _ = choose.group(keys, request._replace(first=True, inverse=True))
    return Labels(first, inverse, int(inverse[is_missing.argmax()]) if is_missing.any() else None)


def _rank_by_position(values: list[Any]) -> NDArray[np.int64]:
    return np.arange(len(values))


def _rank_by_sort_or_hash(values: list[Any]) -> NDArray[np.int64]:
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
    cure = "if they are hashable, pass sorted=False to get them in order of first appearance"
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
        ordered = list(map(values.__getitem__, order))
        rises = np.fromiter(map(operator.lt, ordered, ordered[1:]), bool)
        for at in np.flatnonzero(~rises).tolist():
            if ordered[at] != ordered[at + 1]:
                raise TypeError(f"{ordered[at]!r} and {ordered[at + 1]!r} have no order")
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"the values cannot be compared, so they cannot be sorted ({error}); {cure}"
        ) from error
    ranks = np.zeros(len(values), INT64)
    ranks[order[1:]] = np.cumsum(rises)
    return ranks
