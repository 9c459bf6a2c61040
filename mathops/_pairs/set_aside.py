"""Groups rows by kind, where duplicates, outliers or non-finite rows would slow a producer.

One ordinary candidate is the *pivot*. A row's distance from it, its *length*, tells whether the row
is far, infinite or NaN. By the triangle inequality, it also tells which far rows a query can skip.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._grouping.ranks import argsort

from . import costs
from .clumps import find_clumps, in_clumps
from .copies import find_copies
from .producer import Kind, Producer
from .search import Search
from .survey import (
    CANDIDATES,
    Survey,
    as_lengths,
    distances_of,
    has_lengths,
    own_distances,
    sample_numbers,
)

# In a smaller search, even the worst rows cost little more than finding them would.
FEWEST_QUERIES, FEWEST_PAIRS = 16, 2**22
SAMPLED_ONE_IN = 256  # rows of a large set, which a smaller share of outliers can slow
FAR_FACTOR = 16  # times the typical distance from the pivot; the screen's bytes cannot resolve more
FEWEST_COPIES = 32  # of one row; ties among fewer cost a query less than its search does
LENGTH_ERROR = 1e-3  # far above that of any p-norm


class Pivot(NamedTuple):
    row: Rows
    far: float  # the length beyond which a row is far


class Group(NamedTuple):
    """The rows of one kind. Each stands for ``numbers[starts[j] : starts[j + 1]]``, if copied."""

    rows: Rows
    numbers: NDArray[np.intp]
    lengths: NDArray[np.float64] | None = None  # of each number from the pivot, if they are known
    starts: NDArray[np.intp] | None = None


Groups = dict[Kind, Group]


def classify_rows(survey: Survey, producer: Producer) -> tuple[Groups, Groups] | None:
    """Return the groups of queries and of candidates, or None if it is cheaper to leave them."""
    search, pairs = survey.search, survey.search.pairs
    candidates = kept_groups(pairs.b)
    queries = candidates if pairs.a is pairs.b else None
    if _may_pay(search, producer):
        if candidates is None and _classify_side(survey, producer, pairs.b):
            candidates = kept_groups(pairs.b)
        if pairs.a is pairs.b or _classify_side(survey, producer, pairs.a):
            queries = kept_groups(pairs.a)
    if queries is None and candidates is None:
        return None
    if not survey.neighbors and search.radii is not None and np.isinf(search.radii).any():
        return None  # there is nothing to skip
    return queries or _as_one_group(pairs.a), candidates or _as_one_group(pairs.b)


def kept_groups(rows: Rows) -> Groups | None:
    """Each group's rows are kept under a key of their own, where `Rows.borrowed` sees them."""
    kept = rows.made.get("groups")
    return kept and {kind: Group(rows.made["group", kind], *parts) for kind, *parts in kept}


def in_mask(groups: Groups, where: NDArray[np.bool_] | None) -> Groups:
    """Drop the groups that are outside a mask, and such rows of those that are offered in runs."""
    if where is None:
        return groups
    kept = {}
    for kind, group in groups.items():
        if not (is_kept := where[group.numbers]).any():
            continue
        if group.starts is not None:
            starts = np.append(0, np.cumsum(is_kept))[group.starts]
            left = np.flatnonzero(np.diff(starts))
            group = group._replace(rows=group.rows.take(left), starts=starts[np.append(left, -1)])
        if kind in (Kind.COPIED, Kind.INFINITE):
            lengths = None if group.lengths is None else group.lengths[is_kept]
            group = group._replace(numbers=group.numbers[is_kept], lengths=lengths)
        kept[kind] = group
    return kept


def with_lengths(search: Search, queries: Group) -> Group:
    """Measure queries that were not worth classifying, so that they can skip far candidates."""
    if queries.lengths is not None or not search.pairs.metric.definition.is_p_norm:
        return queries
    pivot = search.pairs.b.made["pivot"]
    return queries._replace(lengths=_lengths(search.pairs, pivot.row, queries.rows, search.workers))


def least_distances(
    pairs: Pairs, own: NDArray[np.float64], others: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Bound each query's distances to a group from below, given their lengths."""
    info = np.finfo(pairs.result_type)
    floor, ceiling = as_lengths(pairs, np.array([info.tiny, info.max]))
    with np.errstate(over="ignore", under="ignore"):
        outside = np.minimum(own, ceiling) * (1 - LENGTH_ERROR) - others.max()
        inside = min(others.min(), ceiling) * (1 - LENGTH_ERROR) - own
        least = np.maximum(np.maximum(outside, inside) * (1 - LENGTH_ERROR) - 4 * floor, 0)
        return least**2 if pairs.metric.definition.is_squared else least


def _as_one_group(rows: Rows) -> Groups:
    return {Kind.ORDINARY: Group(rows, np.arange(len(rows)))}


def _may_pay(search: Search, producer: Producer) -> bool:
    pairs = search.pairs
    if isinstance(pairs.metric, CallableMetric) or pairs.arithmetic.itemsize > 8:
        return False
    is_large = pairs.count_a >= FEWEST_QUERIES and search.pair_count >= FEWEST_PAIRS
    return is_large and bool(_slow_kinds(search, producer)) and pairs.count_b < 2**31


def _slow_kinds(search: Search, producer: Producer) -> set[Kind]:
    """Once far candidates are set aside, each group gets a producer that far queries may slow."""
    kinds = producer.slowed_by() | {Kind.FAR}.intersection(kept_groups(search.pairs.b) or ())
    return kinds if producer.need.neighbors else kinds - {Kind.CLUMPED}  # a radius needs no order


def _classify_side(survey: Survey, producer: Producer, rows: Rows) -> bool:
    """Cache one side's groups, if first a sample and then all its rows show that this pays."""
    search, pairs = survey.search, survey.search.pairs
    slow = _slow_kinds(search, producer) - ({Kind.COPIED} if rows is not pairs.b else set())
    sorting = costs.SET_ASIDE_SHARE * producer.cost + costs.SET_ASIDE_BYTE * rows.nbytes
    least_share = sorting / (costs.OUTLIER_PAIR * search.pair_count)
    if not slow:
        return False

    shares = rows.cached("shares of kinds", lambda: _sampled_shares(survey, rows))
    clumps = pairs.b.cached("clumps", lambda: find_clumps(survey)) if Kind.CLUMPED in slow else None
    if clumps is not None and clumps.share < least_share:
        clumps = None
    if clumps is None and sum(shares[kind] for kind in slow) < least_share:
        return False
    kinds, lengths = _kinds_of(survey, rows, is_needed=bool(shares[Kind.FAR :].any()))
    if clumps is not None:
        kinds[in_clumps(survey, rows, clumps) & (kinds == Kind.ORDINARY)] = Kind.CLUMPED
    copies = None
    if Kind.COPIED in slow and shares[Kind.COPIED]:
        copies = find_copies(rows, search.workers)._replace(values=None)
        is_copied = (copies.counts >= FEWEST_COPIES)[copies.inverse]
        kinds[is_copied & (kinds <= Kind.FAR)] = Kind.COPIED
    counts = np.bincount(kinds, minlength=len(Kind))
    if sum(counts[kind] for kind in slow) < least_share * len(rows):
        if copies is not None:  # each row has too few copies; later searches need not look again
            shares[Kind.COPIED] = counts[Kind.COPIED] / len(rows)
        return False

    rows.made["groups"] = kept = []
    for kind in map(Kind, np.flatnonzero(counts).tolist()):
        numbers = distinct = np.flatnonzero(kinds == kind)
        starts = None
        if kind == Kind.COPIED and copies is not None:
            numbers = numbers[argsort(copies.inverse[numbers], search.workers)]
            starts = np.flatnonzero(np.diff(copies.inverse[numbers], prepend=-1, append=-1))
            distinct = numbers[starts[:-1]]
        is_searched = kind < Kind.INFINITE
        rows.made["group", kind] = rows.take(
            distinct if is_searched else distinct[:0], search.workers
        )
        kept.append((kind, numbers, None if lengths is None else lengths[numbers], starts))
    return True


def _sampled_shares(survey: Survey, rows: Rows) -> NDArray[np.float64]:
    """Estimate each kind's share of the rows. Any copy in the sample may be one of many."""
    is_candidates, size = rows is survey.search.pairs.b, len(rows) // SAMPLED_ONE_IN
    if is_candidates and size <= CANDIDATES:
        sample = survey.candidate_rows
    else:
        sample = rows.take(sample_numbers(len(rows), max(size, CANDIDATES)))
    kinds = _kinds_of(survey, sample)[0]
    counts = np.bincount(kinds, minlength=len(Kind))
    if is_candidates:
        copies = find_copies(sample, 1)
        counts[Kind.COPIED] = (copies.counts - 1)[kinds[copies.first] <= Kind.FAR].sum()
    return counts / len(sample)


def _kinds_of(
    survey: Survey, rows: Rows, is_needed: bool = True
) -> tuple[NDArray[np.int8], NDArray[np.float64] | None]:
    """Find the far, infinite and NaN rows. Under a p-norm, also return each row's length."""
    pairs, workers = survey.search.pairs, survey.search.workers
    kinds = np.zeros(len(rows), np.int8)
    if pairs.metric.is_signed and is_needed:  # an infinite or a long row may be the nearest of all
        kinds[np.isnan(own_distances(pairs, rows, workers))] = Kind.NAN
        return kinds, None
    pivot = pairs.b.cached("pivot", lambda: _find_pivot(survey)) if is_needed else None
    if pivot is None:
        return kinds, None
    lengths = _lengths(pairs, pivot.row, rows, workers)
    kinds[np.isnan(lengths)], kinds[lengths > pivot.far] = Kind.NAN, Kind.FAR
    if len(overflowed := np.flatnonzero(np.isinf(lengths))):
        kinds[overflowed[_has_infinity(rows.take(overflowed))]] = Kind.INFINITE
    return kinds, lengths if pairs.metric.definition.is_p_norm else None


def _find_pivot(survey: Survey) -> Pivot | None:
    pairs = survey.search.pairs
    if not has_lengths(pairs):
        return None
    typical = np.sort(survey.distances, axis=0)[len(survey.distances) // 2]
    row = survey.candidate_rows.take(np.argsort(typical)[:1])
    lengths = _lengths(pairs, row, survey.candidate_rows, 1)
    if not (lengths == 0).any():  # so the pivot itself is NaN or infinite
        return None
    positive = lengths[lengths > 0]
    is_bounded = pairs.metric.definition.is_p_norm and len(positive)
    return Pivot(
        row, FAR_FACTOR * float(np.sort(positive)[len(positive) // 2]) if is_bounded else np.inf
    )


def _lengths(pairs: Pairs, pivot: Rows, rows: Rows, workers: int | None) -> NDArray[np.float64]:
    paired = pairs._replace(layout="paired")
    return as_lengths(pairs, distances_of(paired, pivot.borrowed(), rows, workers))


def _has_infinity(rows: Rows) -> NDArray[Any]:
    if not rows.is_sparse:
        return np.isinf(rows.data).any(axis=1)
    return np.diff(np.cumsum(np.append(0, np.isinf(rows.data.data)))[rows.data.indptr]) > 0
