"""Brute force as a producer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._base.progress import share_of
from mathops._distance.cpu.engine import Source
from mathops._distance.cpu.plan import uses_tiles
from mathops._distance.cpu.sparse_plan import goes_dense, heavy_columns
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Kind, Meter, Producer

from .block_sink import offer_blocks
from .margins import Margin, lowered_products, margin_of_blocks
from .ties import are_tied, come_ever_nearer


class BruteForce(Producer):
    """Computes every pair, or one triangle of a set against itself."""

    def applies(self) -> bool:
        return True

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED, Kind.CLUMPED, Kind.FAR, Kind.INFINITE, Kind.NAN}

    def run_cost(self) -> float:
        return self.brute_cost

    def threads(self) -> int:
        source, pairs = self._tiles[0], self.pairs
        selecting = pairs.count_a * costs.selection(self.need.neighbors, pairs.count_b)
        work = self.search.pair_count + selecting / source.pair_cost
        return threads_for(source, work, self.search.workers)

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        search, pairs, numbers = self.search, self.pairs, None
        source, margin = self._tiles
        saved = pairs.count_b * source.pair_cost - self.need.neighbors * costs.TRIANGLE_NEIGHBOR
        is_triangle = consumer.is_mirrored or (
            search.is_symmetric and self.need.neighbors > 0 and saved >= 0 and not self.is_tied
        )
        if self.needs_shuffle:
            numbers = np.random.default_rng(0).permutation(pairs.count_b)
            shuffled = pairs.b.take(numbers)
            pairs = pairs.with_sides(shuffled if is_triangle else pairs.a, shuffled)
            source, margin = self._plan_tiles(pairs)
        if self.is_tied and margin is not None:
            source, margin = make_source(pairs, search.workers, is_reproducible=True), None
        if is_triangle and search.report is not None:
            search.report(pairs.count_a)
        report = share_of(search.report, 1 + is_triangle)
        offer_blocks(source, margin, consumer, is_triangle, numbers, report)

    @property
    def sample(self) -> NDArray[Any] | None:
        """The survey's distances, or None if the search is too small to act on them."""
        is_large = self.brute_cost >= costs.NEGLIGIBLE * costs.SAMPLE / 3
        is_named = not isinstance(self.pairs.metric, CallableMetric)
        is_useful = self.need.neighbors and is_named and is_large and uses_tiles(self.pairs)
        return self.survey.distances if is_useful else None

    @cached_property
    def needs_shuffle(self) -> bool:
        return self.sample is not None and come_ever_nearer(self.sample)

    @cached_property
    def is_tied(self) -> bool:
        """Whether so many pairs are too near a limit to tell that all had better be scored."""
        return self.sample is not None and are_tied(self.survey, self._tiles[1])

    @cached_property
    def _tiles(self) -> tuple[Source, Margin | None]:
        return self._plan_tiles(self.pairs)

    def _plan_tiles(self, pairs: Pairs) -> tuple[Source, Margin | None]:
        """There is no margin if the source's distances can stand for the scorer's."""
        workers, is_sparse = self.search.workers, pairs.a.is_sparse or pairs.b.is_sparse
        if not self.need.needs_scores or isinstance(pairs.metric, CallableMetric):
            return make_source(pairs, workers), None
        has_fast_form = pairs.arithmetic.itemsize <= 8 and (
            uses_tiles(pairs) or pairs.metric.definition.needs_matrix
        )
        if has_fast_form and (
            not is_sparse or goes_dense(pairs) or heavy_columns(pairs) is not None
        ):
            source = make_source(pairs, workers)
            if source.is_reproducible:
                return source, None
            if pairs.metric.definition.error == "terms":
                return lowered_products(pairs, workers)
            if (margin := margin_of_blocks(pairs, source)) is not None:
                return source, margin
        return make_source(pairs, workers, is_reproducible=True), None


class ExactBruteForce(BruteForce):
    """Computes every pair as the scorer does, for queries that are known to have many ties."""

    def _plan_tiles(self, pairs: Pairs) -> tuple[Source, Margin | None]:
        return make_source(pairs, self.search.workers, is_reproducible=True), None
