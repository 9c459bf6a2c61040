"""The screen as a producer."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.rows import Rows
from mathops._grouping.ranks import argsort
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.embedding import Embedding, embed, has_embedding
from mathops._pairs.producer import Kind, Meter, Producer

from .cells import find_centres, homes_of, make_cells
from .points import Frame, Points, choose_frame
from .screen_cells import Cells, product_instructions
from .screen_join import join_cells
from .screen_scan import scan_cells

FEWEST_COLUMNS = 8  # in fewer, a code is no shorter than its scale, norm and error
MOST_COLUMNS = 2**14  # a sum of this many products of bytes still fits 32 bits
FEWEST_ORDERED = 16  # fewer queries are scanned together in any case, and need no homes
MOST_ROWS = 2**31 - 1
MOST_CELLS = 2**14  # a cell's number takes 16 bits
# Times the rows' bytes. An index may keep a prepared copy too, unless its values are 8 or 16 bits.
LARGEST_KEPT, LARGEST_KEPT_OF_NARROW = 1.25, 1.75


class Index(NamedTuple):
    frame: Frame
    cells: Cells
    homes: NDArray[np.int16]  # the cell of each candidate
    points: Points | None  # without coordinates, if the candidates are to be queries too

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.homes.nbytes


def is_small_enough(index_bytes: int, rows: Rows) -> bool:
    largest = LARGEST_KEPT if rows.dtype.itemsize > 2 else LARGEST_KEPT_OF_NARROW
    return index_bytes < largest * rows.nbytes


class Screen(Producer):
    """Skips the cells that are beyond a query's limit, and compares the others' rows as bytes."""

    key = "screen"
    has_loose_bounds = is_probed = True
    reading_queries = costs.SCREEN_READING
    rows_per_cell: ClassVar[int] = 384  # smaller cells skip more, but a query is encoded for each
    queries_per_cell: ClassVar[int] = 100  # each cell costs what three queries do by brute force
    joined_per_cell: ClassVar[int] = 256  # with fewer queries of another set, a scan beats a join

    def applies(self) -> bool:
        fits = max(self.pairs.count_a, self.pairs.count_b) <= MOST_ROWS
        return fits and FEWEST_COLUMNS <= self.pairs.b.width <= MOST_COLUMNS and self.takes_metric()

    def takes_metric(self) -> bool:
        metric = self.pairs.metric
        return has_embedding(self.pairs) and (
            not metric.definition.is_p_norm or (metric.p == 2 and metric.half_box is None)
        )

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED, Kind.CLUMPED, Kind.FAR, Kind.INFINITE}

    def build_cost(self) -> float:
        encoding = costs.SCREEN_VALUE * self.pairs.arithmetic.itemsize / 4
        per_value = 2 * (encoding + self.cell_count() * costs.CENTRE_VALUE)
        return costs.SCREEN_SETUP + self.pairs.b.data.size * per_value

    def embedding(self) -> Embedding | None:
        return embed(self.pairs)

    def build(self) -> Index | None:
        rows, workers, embedding = self.pairs.b, self.search.workers, self.embedding()
        if embedding is None or (frame := choose_frame(embedding, rows)) is None:
            return None
        points = frame.points(rows, workers)
        centres = find_centres(points, self.cell_count(), workers)
        homes = homes_of(points, centres, workers)
        has_words = self._is_symmetric() and not self.need.is_lasting
        cells = make_cells(points, centres, homes, has_words, workers)
        own = points.without_coordinates() if has_words else None
        index = Index(frame, cells, homes.astype(np.int16), own)
        return index if not self.need.is_lasting or is_small_enough(index.nbytes, rows) else None

    def run_cost(self) -> float:
        count, cell_rows = self.pairs.count_b, self.pairs.count_b / self.cell_count()
        pairs = min(
            self.survey.rows_within(costs.SCREEN_REACH) + costs.SCREEN_CELLS * cell_rows, count
        )
        hits = costs.HITS_PER_NEIGHBOR * self.need.neighbors or self.survey.rows_within(1)
        steps = float(np.dot([pairs / cell_rows, pairs, hits], self.step_costs()))
        return self.pairs.count_a * (steps / (1 + self.is_mirrored) + self.query_cost())

    @property
    def width(self) -> int:
        """Count the columns that it compares."""
        return self.pairs.b.width

    def step_costs(self) -> tuple[float, float, float]:
        share = self.share_of_pairs()
        visit = costs.SCREEN_VISIT[0] + costs.SCREEN_VISIT[1] * self.width
        return share * visit, share * self.pair_cost(self.width), self.hit_cost()

    def pair_cost(self, width: int) -> float:
        # Brute force's lanes, so that a build without vectors weighs the two alike.
        instructions = product_instructions(width) + costs.SCREEN_FINISH
        return costs.INSTRUCTION * instructions / costs.lanes()

    def hit_cost(self) -> float:
        row_bytes = self.pairs.b.width * self.pairs.arithmetic.itemsize
        return costs.SCREEN_HIT[0] + costs.SCREEN_HIT[1] * row_bytes

    def share_of_pairs(self) -> float:
        """Return the share of its pairs that a query computes, if each product serves two rows."""
        is_shared = self._is_symmetric() and not (self.is_mirrored or self.need.is_lasting)
        return costs.JOINED_SHARE if is_shared else 1

    def query_cost(self) -> float:
        per_value = costs.SCREEN_VALUE + self.cell_count() * costs.CENTRE_VALUE
        selecting = costs.SCREEN_QUERY + costs.SCREEN_NEIGHBOR * self.need.neighbors
        return selecting + (self.search.own_offset is None) * self.pairs.a.width * per_value

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        (frame, cells, homes, own_points), search = self.index, self.search
        fed = consumer, self.need.neighbors
        if meter is None and self._is_symmetric() and cells.has_words:
            join_cells(cells, cells, frame, own_points, *fed, search.report)
            cells.drop_words()
            return consumer.suggest_order(argsort(homes, search.workers))
        points = frame.points(self.pairs.a, search.workers)
        homes = self._homes_of(points)
        if meter is not None or not self._is_join():
            order = argsort(homes, search.workers)  # one home's queries need the same cells
            return scan_cells(cells, frame, points, order, *fed, meter, search.report)
        own = make_cells(points, cells.centres, homes, True, search.workers)
        points = points.without_coordinates()
        join_cells(own, own if self._is_symmetric() else cells, frame, points, *fed, search.report)

    def _homes_of(self, points: Points) -> NDArray[np.intp]:
        """Return each query's cell. Queries that are also candidates have theirs already."""
        (_, cells, homes, _), pairs = self.index, self.pairs
        first = 0 if pairs.a is pairs.b else self.search.own_offset
        if first is not None:
            return homes[first : first + pairs.count_a].astype(np.intp)
        if pairs.count_a < FEWEST_ORDERED and not self._is_join():
            return np.zeros(pairs.count_a, np.intp)
        return homes_of(points, cells.centres, self.search.workers)

    def _is_symmetric(self) -> bool:
        """Tell whether one product of codes can serve both of its rows."""
        labels = self.search.labels
        return self.pairs.a is self.pairs.b and (
            labels is None
            or labels.of_candidates is None
            or np.array_equal(labels.of_queries, labels.of_candidates)
        )

    def _is_join(self) -> bool:
        is_large = self.pairs.count_a >= self.joined_per_cell * self.cell_count()
        return is_large or self._is_symmetric()

    def cell_count(self) -> int:
        """With the root of the rows, finding their homes stays a small part of the search."""
        if index := self.pairs.b.made.get(self.key):
            return index.cells.count
        count = self.pairs.count_b
        most = min(count // self.rows_per_cell, max(math.isqrt(count), 64), MOST_CELLS)
        if not self.need.is_lasting:
            most = min(most, self.pairs.count_a // self.queries_per_cell)
        return max(most, 1)
