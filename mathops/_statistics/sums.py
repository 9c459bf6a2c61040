"""Sums of a kernel's terms, over all pairs or over those that are near enough to count.

A query's nearest candidates bound the sum of its terms' sizes from below. Its *radius* is where
all the weights together could add only a small part of the tolerance times that bound.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._base.threads import check_workers
from mathops._base.validation import arithmetic_type
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.metrics import METRICS
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.run import complete_for_sums
from mathops._neighbors.cpu.nearest import find_nearest
from mathops._pairs import costs
from mathops._pairs.brute.producer import BruteForce
from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.embedding import is_embeddable
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Kind
from mathops._pairs.scoring import TOLERANCES
from mathops._pairs.search import Need, Search
from mathops._pairs.survey import distances_of, own_distances

from .cpu.summing import LEAST_EXPONENT, MOST_EXPONENT, NearTerms, sum_all_terms
from .duplicates import Merged, merge_copies
from .kernels import KernelFunction

BYTES_PER_SUM = 48  # with its carries or its fixed point, and the result
SKIPPED_SHARE = 1 / 4  # of the tolerance. Fixed point loses half as much again.
SMALLEST_SHARE = 2.0**-900  # of its column's largest; a smaller weight is summed apart
# Terms are raised by a power of two, so that one below float64's range still counts under a large
# weight. A function as the metric may be negative, and needs room above 1.
NAMED_SHIFT, FUNCTION_SHIFT = 1000, 64
LEAST_FLOAT_EXPONENT = -1074
EVEN_WEIGHTS = 2**8  # if no ratio of weights is larger, one neighbour's term is a good bound
UNEVEN_NEIGHBORS = 8  # otherwise the bound uses this many
SLACK_SHARES = {4: 0.9, 8: 0.25}  # of the tolerance, by the type's size; the sums need the rest
SAFE_RATE = 2.0**40  # a square beyond the range of float32 then has the term 0 or 1
LEAST_RATE = 2.0**-1000  # at which every radius is finite
SUSPECT_PAIRS = 2**16  # that are looked at together for a NaN
NEAR_ROUNDS = 2  # the search for the nearest costs about as much as the sums do


class AllPairs(BruteForce):
    """Keeps the terms of each block in vectors, and needs neither radii nor fixed point."""

    is_fused = True

    def slowed_by(self) -> set[Kind]:
        return set()

    def run_cost(self) -> float:
        columns = (self.need.pair_cost - costs.NEAR_KERNEL_PAIR) / costs.NEAR_KERNEL_COLUMN
        term = (self.brute_pair_cost() + costs.KERNEL_PAIR) / (1 + self.search.is_symmetric)
        return self.search.pair_count * (term + columns * costs.KERNEL_COLUMN) / self.need.rounds


FUSED: Producers = [AllPairs if kind is BruteForce else kind for kind in PRODUCERS]


class Terms(NamedTuple):
    """A kernel, and weights scaled so that a column's sizes add up to between 1/2 and 1."""

    kernel: KernelFunction
    weights: NDArray[np.float64]
    exponents: NDArray[np.intc]  # by column: the powers of two that undo the scaling

    def unscaled(self, sums: NDArray[np.float64], shifts: Any) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return np.ldexp(sums, self.exponents - shifts, order="C")


def sum_kernel(
    pairs: Pairs,
    kernel: KernelFunction,
    weights: NDArray[np.float64],
    workers: int | None,
    report: Report,
    producers: Producers = FUSED,
) -> NDArray[np.float64]:
    """Sum for each query and each column of `weights`. Only tests give `producers`."""
    check_workers(workers)
    if not (math.prod(pairs.item_shape) and weights.size):
        return np.zeros((pairs.count_a, weights.shape[1]))
    own_offset = 0 if pairs.layout == "condensed" else None
    pairs = complete_for_sums(pairs, workers)._replace(
        layout="matrix", result_type=arithmetic_type(pairs.result_type)
    )
    search = Search(pairs, own_offset, workers, report)
    if merged := merge_copies(pairs, search.is_symmetric, [weights], workers):
        return _sum_merged(search, *merged, kernel, weights, producers)
    return _sum_scaled(search, kernel, weights, producers)


def _sum_merged(
    search: Search,
    queries: Merged,
    candidates: Merged,
    kernel: KernelFunction,
    weights: NDArray[np.float64],
    producers: Producers,
) -> NDArray[np.float64]:
    pairs = search.pairs.with_sides(queries.rows, candidates.rows)
    report = share_of(search.report, search.pair_count / (pairs.count_a * pairs.count_b))
    search = search._replace(pairs=pairs, report=report)
    sums = np.zeros((pairs.count_a, weights.shape[1]))
    if pairs.count_a > 1 or not search.is_symmetric:
        sums = _sum_scaled(search, kernel, candidates.totals(weights), producers)
    sums = sums[queries.inverse]
    if search.is_symmetric:  # a row has left out its copies along with itself
        own = own_distances(pairs, queries.rows, search.workers)[queries.inverse, np.newaxis]
        has_copies = (queries.counts > 1)[queries.inverse, np.newaxis]
        with np.errstate(all="ignore"):
            terms = kernel.weighted_terms(own, queries.of_other_copies(weights))
            np.add(sums, terms, out=sums, where=has_copies)
    return sums


def _sum_scaled(
    search: Search, kernel: KernelFunction, weights: NDArray[np.float64], producers: Producers
) -> NDArray[np.float64]:
    sizes = np.abs(weights.T, order="C")
    with np.errstate(under="ignore"):
        exponents = np.frexp(sizes.max(axis=1))[1]
        np.ldexp(sizes, -exponents[:, np.newaxis], out=sizes)
    is_tiny = (sizes.T < SMALLEST_SHARE) & (weights != 0)
    if is_tiny.any():
        search = search._replace(report=share_of(search.report, 0.5))
        large, tiny = (
            _sum_scaled(search, kernel, np.where(is_kept, weights, 0), producers)
            for is_kept in (~is_tiny, is_tiny)
        )
        with np.errstate(all="ignore"):
            return large + tiny
    exponents += np.frexp(sizes.sum(axis=1))[1]
    terms = Terms(kernel, np.ldexp(weights, -exponents, order="C"), exponents)
    if _may_skip(search.pairs, kernel):
        sums = _sum_near(search, terms, producers)
        if sums is not None:
            return sums
    return _sum_all(search, terms)


def _sum_all(
    search: Search, terms: Terms, queries: NDArray[np.intp] | None = None
) -> NDArray[np.float64]:
    """Add every term of some queries, or of all. A mask of the candidates applies."""
    pairs, workers, weights = search.pairs, search.workers, terms.weights
    is_named = isinstance(pairs.metric, BoundMetric)  # a function may be asymmetric
    is_triangle = search.is_symmetric and is_named and queries is None and search.where is None
    own_rows = np.arange(pairs.count_a) if search.is_symmetric else np.full(pairs.count_a, -1)
    if search.where is not None:
        kept = np.flatnonzero(search.where)
        pairs, weights = pairs.with_sides(pairs.a, pairs.b.take(kept, workers)), weights[kept]
        if search.is_symmetric:
            own_rows = np.where(search.where, kept.searchsorted(own_rows), -1)
    if queries is not None:
        pairs = pairs.with_sides(pairs.a.take(queries, workers), pairs.b)
        own_rows = own_rows[queries]
    pairs, kernel = _without_roots(pairs, terms.kernel)
    source = make_source(pairs, workers)
    threads = threads_for(source, pairs.count_a * pairs.count_b, workers)
    report = share_of(search.report, 1 + is_triangle)
    shift = 0 if kernel.power is None else NAMED_SHIFT if is_named else FUNCTION_SHIFT
    sums = sum_all_terms(source, kernel, shift, weights, own_rows, is_triangle, threads, report)
    return terms.unscaled(sums, shift)


def _without_roots(pairs: Pairs, kernel: KernelFunction) -> tuple[Pairs, KernelFunction]:
    """Turn a Gaussian of Euclidean distances into an exponential of their squares.

    A term's relative error is then the absolute one of its exponent. So the dot form need not redo
    the pairs that are merely close beside the bandwidth.
    """
    metric = pairs.metric
    is_euclidean = isinstance(metric, BoundMetric) and metric.definition.is_p_norm and metric.p == 2
    is_safe = 1 / SAFE_RATE < kernel.rate < SAFE_RATE and pairs.result_type.itemsize <= 8
    if not (kernel.power == 2 and is_euclidean and is_safe) or metric.definition.is_squared:
        return pairs, kernel
    rate = kernel.rate**2
    slack = SLACK_SHARES[pairs.result_type.itemsize] / (rate * math.log(2))
    squared = metric._replace(definition=METRICS["sqeuclidean"], slack=slack)
    # New rows, since what they keep is for one metric.
    return pairs.map_rows(lambda rows: rows)._replace(metric=squared), KernelFunction(1, rate)


def _may_skip(pairs: Pairs, kernel: KernelFunction) -> bool:
    """A skipped pair must not be NaN. Under these metrics, the rows at fault can be found."""
    metric, itemsize = pairs.metric, pairs.arithmetic.itemsize
    has_radii = kernel.power is not None and kernel.rate > LEAST_RATE
    if not (has_radii and isinstance(metric, BoundMetric)) or itemsize > 8:
        return False
    return is_embeddable(metric, itemsize) or metric.definition.planner == "counts"


def _sum_near(search: Search, terms: Terms, producers: Producers) -> NDArray[np.float64] | None:
    """Return None if even the shortest radii would leave too many pairs."""
    pairs, has_weight = search.pairs, np.asarray(terms.weights.any(axis=1))
    least_radius = terms.kernel.distances(_margin(pairs) - math.log2(pairs.count_b))
    hopeful = search._replace(radii=np.broadcast_to(least_radius, pairs.count_a))
    if not _plan(hopeful, _need(terms)._replace(rounds=NEAR_ROUNDS), producers):
        return None
    if (is_nan := _find_nan_queries(search)) is None:
        return None
    sums = np.zeros((pairs.count_a, terms.weights.shape[1]))
    if has_weight.any() and not is_nan.all():
        search = search if has_weight.all() else search._replace(where=has_weight)
        sums = _sum_within_radii(search, terms, producers)
    sums[is_nan] = np.nan
    return sums


def _sum_within_radii(search: Search, terms: Terms, producers: Producers) -> NDArray[np.float64]:
    """Sum the near terms. A query whose terms fixed point cannot span is left to `_sum_all`."""
    margin, columns = _margin(search.pairs), terms.weights.shape[1]
    vanishing = LEAST_FLOAT_EXPONENT - terms.exponents.max()  # a smaller sum is 0 once unscaled
    horizon = np.broadcast_to(terms.kernel.distances(vanishing + margin), search.pairs.count_a)
    nearest, bounds = _bound_sums(search._replace(radii=horizon, report=None), terms)
    edges = np.fmax(bounds, vanishing) + margin
    is_left = nearest - edges + _edge_exponent(terms) > MOST_EXPONENT
    radii = np.where(is_left | ~np.isfinite(nearest), 0, terms.kernel.distances(edges))
    if not (plan := _plan(search._replace(radii=radii), _need(terms), producers)):
        return _sum_all(search, terms)
    left_cost = is_left.sum() * search.pairs.count_b * costs.KERNEL_PAIR
    if columns > 1 and left_cost > columns * NEAR_ROUNDS * plan.producer.cost:
        # Alone, a column takes its bounds from the candidates that have a weight in it.
        search = search._replace(report=share_of(search.report, 1 / columns))
        alone = (
            Terms(terms.kernel, terms.weights[:, [at]], terms.exponents[[at]])
            for at in range(columns)
        )
        return np.hstack([_sum_column(search, column, producers) for column in alone])
    consumer = plan.make_consumer()
    plan.feed(consumer)
    sums = terms.unscaled(*consumer.sums())
    if is_left.any():
        sums[is_left] = _sum_all(search._replace(report=None), terms, np.flatnonzero(is_left))
    return sums


def _sum_column(search: Search, terms: Terms, producers: Producers) -> NDArray[np.float64]:
    if not terms.weights.any():
        return np.zeros((search.pairs.count_a, 1))
    return _sum_within_radii(search._replace(where=terms.weights[:, 0] != 0), terms, producers)


def _margin(pairs: Pairs) -> float:
    """Return the binary logarithm of the share of a sum that may be skipped."""
    return math.log2(SKIPPED_SHARE * TOLERANCES[pairs.result_type.itemsize])


def _edge_exponent(terms: Terms) -> float:
    """Return the exponent of the term at a radius, at which rounding loses less than skipping."""
    return LEAST_EXPONENT + math.log2(len(terms.weights)) + 3


def _need(terms: Terms) -> Need:
    consumer = functools.partial(
        NearTerms, kernel=terms.kernel, weights=terms.weights, edge_exponent=_edge_exponent(terms)
    )
    columns = terms.weights.shape[1]
    return Need(consumer, pair_cost=costs.NEAR_KERNEL_PAIR + columns * costs.NEAR_KERNEL_COLUMN)


def _find_nan_queries(search: Search) -> NDArray[np.bool_] | None:
    """Tell which queries have a NaN distance, or return None if no query is ordinary.

    A row is ordinary if its distance from itself is not NaN. If a row's distance from one ordinary
    row is NaN, all its distances are. Any other NaN is between two rows that are not ordinary.
    """
    pairs, workers = search.pairs, search.workers
    is_nan = np.isnan(own_distances(pairs, pairs.a, workers))
    if is_nan.all():
        return None
    ordinary = pairs.a.slice(int(is_nan.argmin()), 1)
    if np.isnan(distances_of(pairs._replace(layout="paired"), ordinary, pairs.b, workers)).any():
        return np.ones_like(is_nan)
    if not len(unsure := np.flatnonzero(is_nan)):
        return is_nan
    rows = np.append(0, np.flatnonzero(np.isnan(own_distances(pairs, pairs.b, workers))))
    while len(rows) and len(unsure):
        some, rows = np.split(rows, [SUSPECT_PAIRS // len(unsure) + 1])
        found = np.isnan(distances_of(pairs, pairs.a.take(unsure), pairs.b.take(some), workers))
        if search.is_symmetric:
            found &= unsure[:, np.newaxis] != some
        unsure = unsure[~found.any(axis=1)]
    is_nan[unsure] = False
    return is_nan


def _plan(search: Search, need: Need, producers: Producers) -> Plan | None:
    plan = plan_pairs(search, need, producers)
    return None if isinstance(plan.producer, AllPairs) else plan


def _bound_sums(search: Search, terms: Terms) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each query, return the binary logarithms of its largest term and of a lower bound.

    The term is not weighted. In every column, the weighted terms' sizes add up to the bound or
    more. Both are -inf or NaN if it has no neighbour.
    """
    pairs = search.pairs
    sizes = np.abs(terms.weights[:, terms.weights.any(axis=0)])
    counted = sizes if search.where is None else sizes[search.where]
    is_even = counted.min() * EVEN_WEIGHTS > counted.max()
    k = 1 if is_even else min(UNEVEN_NEIGHBORS, pairs.count_b - search.is_symmetric)
    distances = np.empty((pairs.count_a, k), pairs.result_type)
    indices = np.empty((pairs.count_a, k), np.intp)
    find_nearest(search, distances, indices)

    exponents = terms.kernel.exponents(distances)
    nearest, bounds = exponents[:, 0], np.zeros((pairs.count_a, sizes.shape[1]))
    with np.errstate(all="ignore"):
        for found, rows in zip(exponents.T, indices.T, strict=True):
            shares = np.where(rows < pairs.count_b, np.exp2(found - nearest), 0)
            bounds += shares[:, np.newaxis] * sizes.take(rows, axis=0, mode="clip")
        return nearest, nearest + np.log2(bounds.min(axis=1))
