"""Brute force fused with the k nearest: it scores every pair, and keeps each query's in order.

With no bounds to keep and nothing to score again, that is fastest among few candidates, and
where many tie.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.dense_source import NARROW_DEPTH
from mathops._distance.cpu.store import make_source, threads_for
from mathops._pairs import costs
from mathops._pairs.brute.producer import BruteForce
from mathops._pairs.brute.ties import come_ever_nearer, row_loop_cost, scoring_cost

from .insertion_sink import insert_nearest

MOST_NEIGHBORS = 64  # for more, inserting each in order costs more than selecting does
FEWEST_QUERIES = 16  # the vector lanes hold queries
SAMPLED_FROM = 2**21  # pairs times neighbours; even in the worst order, fewer take about 2 ms


class Insertion(BruteForce):
    is_fused = True
    has_exact_tiles = False  # True once the tiles prove to give the scorer's bits

    def applies(self) -> bool:
        """The distances must come in the result's type."""
        pairs = self.pairs
        if pairs.a.is_sparse or pairs.b.is_sparse:
            return False
        definition = pairs.metric.definition
        is_widened = definition.needs_float64 or definition.planner == "counts"
        if is_widened and pairs.arithmetic != np.float64:
            return False
        return pairs.result_type == pairs.arithmetic

    def least_cost(self) -> float:
        """Start from the cost of brute force, from which it differs only in how it selects."""
        pairs, k = self.pairs, self.need.neighbors
        if k > MOST_NEIGHBORS or pairs.count_a < min(pairs.count_b, FEWEST_QUERIES):
            return math.inf
        selecting = costs.CONSUMER_SETUP + pairs.count_a * costs.selection(k, pairs.count_b)
        computing = self.search.pair_count * self.brute_pair_cost() / (1 + self.search.is_symmetric)
        return max(self.brute_cost - selecting, computing) + self._inserting_cost()

    def run_cost(self) -> float:
        pairs, count, least = self.pairs, self.search.pair_count, self.least_cost()
        if least + count * row_loop_cost(pairs) < self.brute_cost:
            is_sampled = count * max(self.need.neighbors, 8) >= SAMPLED_FROM
            sample = self.survey.distances if is_sampled else None
            cost = least + count * scoring_cost(pairs, sample)
            if cost < self.brute_cost and (sample is None or not come_ever_nearer(sample)):
                return cost - count * row_loop_cost(pairs) * (pairs.a.width <= NARROW_DEPTH)
        if not self.is_tied or self.needs_shuffle:
            return math.inf
        self.has_exact_tiles = self._tiles[1] is None
        return least

    def _inserting_cost(self) -> float:
        insertions = costs.insertions(self.need.neighbors, self.pairs.count_b)
        return self.pairs.count_a * insertions * costs.SORTED_INSERTION

    def fill(self, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
        search, pairs = self.search, self.pairs
        swapped = pairs.with_sides(pairs.b, pairs.a)
        tries_tiles = pairs.a.width <= NARROW_DEPTH or self.has_exact_tiles
        source = make_source(swapped, search.workers) if tries_tiles else None
        if source is None or not source.is_reproducible or source.dtype != distances.dtype:
            source = make_source(swapped, search.workers, is_reproducible=True)
        work = search.pair_count + self._inserting_cost() / source.pair_cost
        threads = threads_for(source, work, search.workers)
        insert_nearest(source, search, distances, indices, threads)
