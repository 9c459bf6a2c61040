"""The one sample of a search, which tells how to run it. No result depends on it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._base.sampling import spread_over
from mathops._distance.cpu.store import store
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows

from .search import Search

QUERIES, CANDIDATES = 16, 512
# Radii can differ by query, so a large search by radius samples more queries.
MANY_QUERIES, MANY_PAIRS = 256, 2**26
NEAREST = 8  # of a query's sampled distances; those of 16 queries tell a dimension within a tenth


def sample_numbers(count: int, size: int) -> NDArray[np.intp]:
    """The first row is often a placeholder, so it is no likelier to be picked than any other."""
    return spread_over(count, size, shift=0.5)


def distances_of(pairs: Pairs, a: Rows, b: Rows, workers: int | None) -> NDArray[Any]:
    sample = pairs.with_sides(a, b)
    distances = np.empty(sample.shape, pairs.result_type)
    store(sample, distances, workers, None)
    return distances


def own_distances(pairs: Pairs, rows: Rows, workers: int | None) -> NDArray[Any]:
    """Return each row's distance from itself, which under some metrics is not 0."""
    return distances_of(pairs._replace(layout="paired"), rows, rows, workers)


def has_lengths(pairs: Pairs) -> bool:
    """Tell a p-norm or an angle, under which `as_lengths` obeys the triangle inequality."""
    if isinstance(metric := pairs.metric, CallableMetric):
        return False
    return (metric.definition.is_p_norm and metric.p >= 1) or metric.definition.value == "angle"


def as_lengths(pairs: Pairs, distances: NDArray[Any]) -> NDArray[np.float64]:
    """Take the root of a distance that is a square, so that it grows as a length does."""
    definition = pairs.metric.definition
    is_square = definition.is_squared or definition.value == "angle"
    return np.sqrt(distances, dtype=np.float64) if is_square else distances.astype(np.float64)


class Survey:
    """The distances from some queries to some candidates, computed when they are first needed.

    What it tells of the queries is a median over them, so that outliers decide nothing.
    """

    def __init__(self, search: Search, neighbors: int) -> None:
        self.search, self.neighbors = search, neighbors

    @cached_property
    def share_in_mask(self) -> float:
        where = self.search.where
        return 1 if where is None else int(np.count_nonzero(where)) / len(where)

    @cached_property
    def queries(self) -> NDArray[np.intp]:
        takes_many = not self.neighbors and self.search.pair_count >= MANY_PAIRS
        # Another shift keeps a set's sampled queries from being its sampled candidates.
        return spread_over(self.search.pairs.count_a, MANY_QUERIES if takes_many else QUERIES, 0.8)

    @cached_property
    def candidates(self) -> NDArray[np.intp]:
        return sample_numbers(self.search.pairs.count_b, CANDIDATES)

    @cached_property
    def candidate_rows(self) -> Rows:
        return self.search.pairs.b.take(self.candidates)

    @cached_property
    def distances(self) -> NDArray[Any]:
        """The candidates are in their order. A pair that the filter leaves out is NaN."""
        search = self.search
        queries = search.pairs.a.take(self.queries)
        distances = distances_of(search.pairs, queries, self.candidate_rows, search.workers)
        if (labels := search.labels_of(self.queries)) is not None:
            own, others = labels
            others = self.candidates if others is None else others[self.candidates]
            distances[own[:, np.newaxis] == others] = np.nan
        if search.where is not None:
            distances[:, ~search.where[self.candidates]] = np.nan
        return distances

    def counts_within_radii(self) -> NDArray[np.intp]:
        """Count each sampled query's sampled candidates that are within its radius."""
        assert self.search.radii is not None
        return (self.distances <= self.search.radii[self.queries, np.newaxis]).sum(axis=1)

    def rows_within(self, factor: float) -> float:
        """Estimate the candidates within so many times a typical query's last limit."""
        lengths, limits, dimension = self._profile
        nearest = min(NEAREST, lengths.shape[1])
        with np.errstate(all="ignore"):
            reaches = factor * limits
            # Where they are too few to count, they follow the power law.
            inferred = nearest * (reaches / lengths[:, nearest - 1]) ** dimension
        counted = (lengths <= reaches[:, np.newaxis]).sum(axis=1)
        counts = np.where(counted >= nearest, counted, np.fmin(inferred, nearest))
        return float(np.median(counts)) * self.search.pairs.count_b / lengths.shape[1]

    @cached_property
    def _profile(self) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
        """Return the sorted lengths, each query's last limit, and the rows' local dimension.

        Near a query, the rows within a length grow as its power to that dimension.
        """
        search, pairs = self.search, self.search.pairs
        lengths = as_lengths(pairs, np.sort(self.distances, axis=1))
        nearest, limits = lengths[:, :NEAREST], np.full(len(lengths), np.inf)
        with np.errstate(all="ignore"):
            logs = np.log(nearest[:, -1:] / nearest).sum(axis=1)
            dimension = (nearest.shape[1] - 1) / np.median(np.fmax(logs, 0))
            dimension = float(np.fmax(np.fmin(dimension, pairs.b.width), 1))
            if rank := self.neighbors * lengths.shape[1] / pairs.count_b:
                known = min(max(round(rank), NEAREST), lengths.shape[1])
                limits = lengths[:, known - 1] * (rank / known) ** (1 / dimension)
        if search.radii is not None:
            limits = np.fmin(limits, as_lengths(pairs, search.radii[self.queries]))
        return lengths, limits, dimension
