"""The bit slices as a producer."""

from mathops._base.caching import cached_property
from mathops._base.threads import thread_count
from mathops._distance.cpu.dense_plan import bits_of
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Kind, Meter, Producer

from .bit_scan import FORMULAS, offer_bits
from .bit_slices import BLOCK_ROWS, MOST_WORDS, Slices, slice_rows

FEWEST_SURVEYED = 64  # queries; for fewer, the survey would cost more than it can save


class BitSlices(Producer):
    """Adds up only the columns of a query's set bits."""

    key = "bit slices"

    def applies(self) -> bool:
        pairs = self.pairs
        if isinstance(pairs.metric, CallableMetric) or pairs.a.is_sparse or pairs.b.is_sparse:
            return False
        fits = self._formula in FORMULAS and 0 < self._bit_count <= 64 * MOST_WORDS
        return fits and self._words is not None

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED}

    def build_cost(self) -> float:
        per_row = costs.SLICE_ROW + costs.SLICE_WORD * self._bit_count / 64
        return costs.SAMPLE + self.pairs.count_b * per_row

    def build(self) -> Slices:
        assert self._words is not None
        candidates, threads = self._words[1], thread_count(self.search.workers, self.build_cost())
        return slice_rows(candidates.data, candidates.stats, threads)

    def run_cost(self) -> float:
        assert self._words is not None
        queries, count = self._words[0], self.pairs.count_b
        per_block = costs.TALLY_BLOCK * len(queries) + costs.TALLY_LINE * queries.stats.sum()
        near = float(costs.TALLIED_PER_NEIGHBOR * self.need.neighbors)
        if not near and len(queries) >= FEWEST_SURVEYED:
            near = self.survey.counts_within_radii().mean() * count / len(self.survey.candidates)
        cost = -(-count // BLOCK_ROWS) * per_block + costs.TALLIED_PAIR * near * len(queries)
        selecting = len(queries) * costs.selection(self.need.neighbors, count)
        return float(cost) / (1 + self.is_mirrored) + selecting

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        assert self._words is not None
        report = self.search.report
        offer_bits(self._words[0], self.index, self._formula, self._bit_count, consumer, report)

    @cached_property
    def _words(self) -> tuple[Rows, Rows] | None:
        """Both sides as words, with their counts of bits."""
        return bits_of(self.pairs, self.search.workers)

    @property
    def _formula(self) -> str:
        """The keys of `FORMULAS` are the metrics' names."""
        return self.pairs.metric.definition.name

    @property
    def _bit_count(self) -> int:
        return self.pairs.metric.packed_bits or self.pairs.a.width
