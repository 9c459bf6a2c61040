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
from mathops._distance.run import complete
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
from .kernels import KernelFunction

BYTES_PER_SUM = 48  # with its carries or its fixed point, and the result
SKIPPED_SHARE = 1 / 4  # of the tolerance. Fixed point loses half as much again.
SMALLEST_SHARE = 2.0**-900  # of its column's largest; a smaller weight is summed apart
# Terms are raised by a power of two, so that one below float64's range still counts under a large
# weight. A function as the metric may be negative, and needs room above 1.
NAMED_SHIFT, FUNCTION_SHIFT = 1000, 64
LEAST_FLOAT_EXPONENT = -1074
EVEN_WEIGHTS = 2**8  # if none is so many times another, one neighbour's term is a good bound
UNEVEN_NEIGHBORS = 8  # or else so many are taken
SLACK_SHARES = {4: 0.9, 8: 0.25}  # of the tolerance, by the type's size; the sums need the rest
SAFE_RATE = 2.0**40  # a square beyond the range of float32 then has the term 0 or 1
LEAST_RATE = 2.0**-1000  # at which every radius is finite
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
    pairs = complete(pairs, workers)._replace(
        layout="matrix", result_type=arithmetic_type(pairs.result_type)
    )
    return _sum_scaled(Search(pairs, own_offset, workers, report), kernel, weights, producers)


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
    """Add every term of some queries, or of all."""
    pairs, workers = search.pairs, search.workers
    is_named = isinstance(pairs.metric, BoundMetric)  # a function may be asymmetric
    is_triangle = search.is_symmetric and is_named and queries is None
    if queries is None:
        queries = np.arange(pairs.count_a)
    else:
        pairs = search.take(queries).pairs
    own_rows = queries if search.is_symmetric else np.full(len(queries), -1)
    pairs, kernel = _without_roots(pairs, terms.kernel)
    source = make_source(pairs, workers)
    threads = threads_for(source, pairs.count_a * pairs.count_b, workers)
    report = share_of(search.report, 1 + is_triangle)
    shift = 0 if kernel.power is None else NAMED_SHIFT if is_named else FUNCTION_SHIFT
    sums = sum_all_terms(
        source, kernel, shift, terms.weights, own_rows, is_triangle, threads, report
    )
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
    """Return None if it is cheaper to add all terms."""
    pairs, workers, kernel = search.pairs, search.workers, terms.kernel
    columns = terms.weights.shape[1]
    # Rounding each term to fixed point then loses less than skipping does.
    edge_exponent = LEAST_EXPONENT + math.log2(pairs.count_b) + 3
    need = Need(
        functools.partial(
            NearTerms, kernel=kernel, weights=terms.weights, edge_exponent=edge_exponent
        ),
        pair_cost=costs.NEAR_KERNEL_PAIR + columns * costs.NEAR_KERNEL_COLUMN,
    )
    margin = math.log2(SKIPPED_SHARE * TOLERANCES[pairs.result_type.itemsize])
    least_radius = kernel.distances(margin - math.log2(pairs.count_b))
    radii = np.broadcast_to(least_radius, pairs.count_a)
    if not _plan(search._replace(radii=radii), need._replace(rounds=NEAR_ROUNDS), producers):
        return None

    # A row that is at NaN from one that is not at NaN from itself, is so from every row.
    is_odd = np.isnan(own_distances(pairs, pairs.a, workers))
    if is_odd.all():
        return None
    paired, ordinary = pairs._replace(layout="paired"), pairs.a.slice(int(is_odd.argmin()), 1)
    if np.isnan(distances_of(paired, ordinary, pairs.b, workers)).any():
        return np.full((pairs.count_a, columns), np.nan)
    is_void = np.zeros_like(is_odd)
    if is_odd.any() and not search.is_symmetric:
        is_void = np.isnan(distances_of(paired, pairs.a, pairs.b.slice(0, 1), workers))

    has_weight = np.asarray(terms.weights.any(axis=1))
    weighted = search if has_weight.all() else search._replace(where=has_weight)
    nearest, bounds = _bound_sums(weighted, terms)
    vanishing = LEAST_FLOAT_EXPONENT - terms.exponents.max()  # a smaller sum is 0 once unscaled
    edges = np.fmax(bounds, vanishing) + margin
    radii = kernel.distances(edges)
    is_left = (is_odd | (nearest - edges + edge_exponent > MOST_EXPONENT)) & ~is_void
    radii[is_left | is_void] = 0
    if not (plan := _plan(weighted._replace(radii=radii), need, producers)):
        return None
    consumer = plan.make_consumer()
    plan.feed(consumer)
    sums = terms.unscaled(*consumer.sums())
    sums[is_void] = np.nan
    if is_left.any():
        sums[is_left] = _sum_all(search._replace(report=None), terms, np.flatnonzero(is_left))
    return sums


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
    is_even = counted.min(initial=1) * EVEN_WEIGHTS > counted.max(initial=0)
    k = 1 if is_even else min(UNEVEN_NEIGHBORS, pairs.count_b - search.is_symmetric)
    distances = np.empty((pairs.count_a, k), pairs.result_type)
    indices = np.empty((pairs.count_a, k), np.intp)
    find_nearest(search._replace(report=None), distances, indices)

    exponents = terms.kernel.exponents(distances)
    nearest, bounds = exponents[:, 0], np.zeros((pairs.count_a, sizes.shape[1]))
    with np.errstate(all="ignore"):
        for found, rows in zip(exponents.T, indices.T, strict=True):
            shares = np.where(rows < pairs.count_b, np.exp2(found - nearest), 0)
            bounds += shares[:, np.newaxis] * sizes.take(rows, axis=0, mode="clip")
        return nearest, nearest + np.log2(bounds.min(axis=1, initial=1))
