"""The screen as a producer."""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.embedding import embed, has_embedding
from mathops._pairs.producer import Kind, Meter, Producer

from .cells import find_centres, homes_of, make_cells, order_by_home
from .points import Frame, Points, choose_frame
from .screen_cells import Cells, product_instructions
from .screen_scan import scan_cells

FEWEST_COLUMNS = 8  # in fewer, a code is no shorter than the facts beside it
MOST_COLUMNS = 2**14  # a sum of this many products of bytes still fits 32 bits
FEWEST_ORDERED = 16  # fewer queries are scanned together in any case, and need no homes
MOST_CELLS = 1024  # their two tables then take 8 MB
LARGEST_KEPT = 1.25  # times the rows' bytes, since an index may keep a prepared copy too
OWN_POINTS = "screen points"  # the candidates keep these while their own rows are the queries


class Index(NamedTuple):
    frame: Frame
    cells: Cells
    homes: NDArray[np.int16]  # of the candidates

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.homes.nbytes


class Screen(Producer):
    """Skips the cells that are beyond a query's limit, and compares the others' rows as bytes."""

    key = "screen"
    has_loose_bounds = is_probed = True
    rows_per_cell: ClassVar[int] = 384  # smaller cells skip more, but a query is encoded for each
    queries_per_cell: ClassVar[int] = 100  # each cell costs what three queries do by brute force

    def applies(self) -> bool:
        pairs = self.pairs
        if not (FEWEST_COLUMNS <= pairs.b.width <= MOST_COLUMNS and has_embedding(pairs)):
            return False
        is_norm = pairs.metric.definition.is_p_norm
        return not is_norm or (pairs.metric.p == 2 and pairs.metric.half_box is None)

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED, Kind.FAR, Kind.INFINITE}

    def build_cost(self) -> float:
        encoding = costs.SCREEN_VALUE * self.pairs.arithmetic.itemsize / 4
        per_value = 2 * (encoding + self._cell_count() * costs.CENTRE_VALUE)
        return costs.SCREEN_SETUP + self.pairs.b.data.size * per_value

    def build(self) -> Index | None:
        rows, workers, embedding = self.pairs.b, self.search.workers, embed(self.pairs)
        if embedding is None or (frame := choose_frame(embedding, rows)) is None:
            return None
        points = frame.points(rows, workers)
        centres = find_centres(points, self._cell_count(), workers)
        homes = homes_of(points, centres, workers)
        index = Index(frame, make_cells(points, centres, homes, workers), homes.astype(np.int16))
        if self.need.is_lasting:
            return index if index.nbytes < LARGEST_KEPT * rows.nbytes else None
        if self.search.own_offset is not None:
            rows.made[OWN_POINTS] = points
        return index

    def forget(self) -> None:
        super().forget()
        self.pairs.b.made.pop(OWN_POINTS, None)

    def run_cost(self) -> float:
        count, cell_rows = self.pairs.count_b, self.pairs.count_b / self._cell_count()
        pairs = min(
            self.survey.rows_within(costs.SCREEN_REACH) + costs.SCREEN_CELLS * cell_rows, count
        )
        hits = costs.HITS_PER_NEIGHBOR * self.need.neighbors or self.survey.rows_within(1)
        steps = float(np.dot([pairs / cell_rows, pairs, hits], self.step_costs()))
        return self.pairs.count_a * (steps / (1 + self.is_mirrored) + self.query_cost())

    def step_costs(self) -> tuple[float, float, float]:
        width, itemsize = self.pairs.b.width, self.pairs.arithmetic.itemsize
        # Brute force's lanes, so that a build without vectors weighs the two alike.
        visit = costs.SCREEN_VISIT[0] + costs.SCREEN_VISIT[1] * width
        pair = (
            costs.INSTRUCTION * (product_instructions(width) + costs.SCREEN_FINISH) / costs.lanes()
        )
        return visit, pair, costs.SCREEN_HIT[0] + costs.SCREEN_HIT[1] * width * itemsize

    def query_cost(self) -> float:
        per_value = costs.SCREEN_VALUE + self._cell_count() * costs.CENTRE_VALUE
        selecting = costs.SCREEN_QUERY + costs.SCREEN_NEIGHBOR * self.need.neighbors
        return selecting + (self.search.own_offset is None) * self.pairs.a.width * per_value

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        frame, cells, _ = self.index
        points, homes = self._queries()
        order = order_by_home(homes, self.search.workers)  # those with one home need the same cells
        scan_cells(cells, frame, points, homes, order, consumer, meter, self.search.report)

    def _queries(self) -> tuple[Points, NDArray[np.intp]]:
        """Return their points and their homes. Those of the candidates are not found again."""
        (frame, cells, homes), pairs, first = self.index, self.pairs, self.search.own_offset
        if first is None:
            points = frame.points(pairs.a, self.search.workers)
            if pairs.count_a < FEWEST_ORDERED:
                return points, np.zeros(pairs.count_a, np.intp)
            return points, homes_of(points, cells.centres, self.search.workers)
        own, kept = slice(first, first + pairs.count_a), pairs.b.made.get(OWN_POINTS)
        points = (
            Points(*(x[own] for x in kept)) if kept else frame.points(pairs.a, self.search.workers)
        )
        return points, homes[own].astype(np.intp)

    def _cell_count(self) -> int:
        if index := self.pairs.b.made.get(self.key):
            return index.cells.count
        most = MOST_CELLS if self.need.is_lasting else self.pairs.count_a // self.queries_per_cell
        return max(min(self.pairs.count_b // self.rows_per_cell, most, MOST_CELLS), 1)
