"""The inverted index as a producer."""

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._base.threads import thread_count
from mathops._distance.cpu.sparse_plan import goes_dense, longest_row, sparse_source
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Kind, Meter, Producer
from mathops._pairs.survey import as_lengths, sample_numbers

from .list_scan import LONGEST_ROW, ListScan
from .lists import Lists, build_lists
from .ranked_rows import Ranker

# The slack of their sums leaves rows this close to parallel in no order, so they are all scored.
PARALLEL_COSINE = 0.999
SAMPLED_ROWS = 64  # tell the entries that a pair shares within a fifth, where those matter
LARGEST_WEIGHT = 2.0**100  # so that a regular row's size has lost no term to underflow


class InvertedIndex(Producer):
    """Visits only the rows that share a column with a query."""

    key = "inverted index"

    def applies(self) -> bool:
        pairs = self.pairs
        if not pairs.b.is_sparse or self._formula is None or pairs.count_b >= 2**31:
            return False
        if goes_dense(pairs._replace(layout="paired")) or not len(pairs.b.data.data):
            return False
        weights = None if self.is_built else self._weights  # which were checked for the build
        if weights is not None and (
            not ((weights > 1 / LARGEST_WEIGHT) & (weights < LARGEST_WEIGHT)).all()
        ):
            return False
        return all(
            (longest_row(x) if x.is_sparse else x.width) <= LONGEST_ROW for x in (pairs.a, pairs.b)
        )

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED, Kind.CLUMPED, Kind.INFINITE}

    def build_cost(self) -> float:
        return costs.LISTS_SETUP + costs.LISTS_ENTRY * len(self.pairs.b.data.data)

    def build(self) -> Lists:
        threads = thread_count(self.search.workers, self.build_cost())
        return build_lists(self._sides[1], str(self._formula), self._weights, threads)

    def run_cost(self) -> float:
        cost: float = self.pairs.count_a * costs.LISTS_NEIGHBOR * self.need.neighbors
        search = self.search
        if self.is_built and not search.is_symmetric:
            return cost
        has_radii = search.radii is not None and search.radii[0] < np.inf
        if search.is_symmetric and self.need.neighbors and not (has_radii or self.need.is_lasting):
            # Brute force would take each pair once.
            cost += costs.LISTS_SHARED_ENTRY * self._shared_per_pair() * search.pair_count
        return cost + costs.PAIR_ALONE * self._share_of_parallel_pairs() * self.search.pair_count

    def threads(self) -> int:
        """Unlike the cost, the work includes the entries that rows share."""
        if not self.is_built:
            return super().threads()
        queries, lists = self.pairs.a, self.index
        entries = len(queries.data.data) if queries.is_sparse else queries.data.size
        work = entries * (costs.LISTS_QUERY_ENTRY + lists.typical_length)
        work += (
            len(queries) * costs.LISTS_NEIGHBOR * (self.need.neighbors + 1 + len(lists.extremes))
        )
        return min(thread_count(self.search.workers, work), len(queries))

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        self.make_scan(consumer).feed(self.search.report)

    def make_scan(self, consumer: Consumer) -> ListScan:
        lists, formula = self.index, str(self._formula)
        queries = consumer.scorer.source.overlapped[0]
        ranker = Ranker(queries, lists.by_column.indptr, lists.columns, formula, self._weights)
        return ListScan(ranker, lists, formula, consumer)

    def _shared_per_pair(self) -> float:
        """Estimate how many columns two candidates have in common."""
        sample = self.pairs.b.take(sample_numbers(self.pairs.count_b, SAMPLED_ROWS))
        counts = np.unique(sample.data.indices, return_counts=True)[1]
        return float(counts @ (counts - 1)) / max(len(sample) * (len(sample) - 1), 1)

    def _share_of_parallel_pairs(self) -> float:
        """Leave out copies, which are set aside if there are many."""
        survey, distances = self.survey, self.survey.distances
        if self._formula in ("jaccard", "product"):
            return 0
        highest = 1 - PARALLEL_COSINE
        if self._formula != "cosine":
            a, b = self._sides
            own, others = (
                np.sqrt(a.stats[survey.queries, np.newaxis]),
                np.sqrt(b.stats[survey.candidates]),
            )
            with np.errstate(all="ignore"):
                distances = as_lengths(self.pairs, distances)
                highest = np.sqrt((own - others) ** 2 + 2 * highest * own * others)
                highest *= own * others > 0
        return float(np.median(((distances > 0) & (distances <= highest)).mean(axis=1)))

    @cached_property
    def _sides(self) -> tuple[Rows, Rows]:
        """The rows as the scorer has them, with their sizes as their statistics."""
        paired = self.pairs._replace(layout="paired")
        return sparse_source(paired, self.search.workers, True).overlapped

    @cached_property
    def _weights(self) -> NDArray[np.float64] | None:
        weights = self.pairs.metric.weights
        return None if weights is None else np.ascontiguousarray(weights, np.float64)

    @cached_property
    def _formula(self) -> str | None:
        """Name the metric's line in ``geometry.pxd``, if it has one."""
        metric = self.pairs.metric
        if isinstance(metric, CallableMetric) or self.pairs.arithmetic.itemsize > 8:
            return None
        definition = metric.definition
        if definition.value == "jaccard":
            return "jaccard" if metric.weights is None else None
        if definition.core == "product":
            return "product"
        if definition.value == "angle":
            return "cosine" if definition.preparation == "unit" else None
        if definition.is_p_norm and metric.p == 2 and metric.half_box is None:
            return "squared" if definition.is_squared else "euclidean"
        return None
