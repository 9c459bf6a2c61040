"""The screen for inner products. ``screen_products.pyx`` has its bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.cpu.products import row_products
from mathops._grouping.ranks import argsort
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.embedding import weighted_rows
from mathops._pairs.producer import Kind, Meter
from mathops._pairs.scoring import TOLERANCES

from .points import Frame, choose_frame
from .producer import Screen, is_small_enough
from .screen_cells import Cells
from .screen_products import scan_products

# From the origin, in typical spreads. A row within both is within the points' horizon.
FARTHEST_CENTRE, LONGEST_ROW = 2.0**38, 2.0**39
SHORTEST_QUERY = 2.0**-30  # of the typical one; the code of a shorter one has too few digits


class Index(NamedTuple):
    frame: Frame
    cells: Cells
    norms: NDArray[np.float32]  # about the origin, falling, and rounded up past the scorer's error

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.norms.nbytes


class ProductScreen(Screen):
    """Compares rows as bytes, from the longest down, until they are too short to matter."""

    def takes_metric(self) -> bool:
        pairs = self.pairs
        is_dense = not (pairs.a.is_sparse or pairs.b.is_sparse)
        return is_dense and pairs.metric.is_signed and pairs.arithmetic.itemsize <= 8

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED}

    def build(self) -> Index | None:  # type: ignore[override]
        rows, workers = self.pairs.b, self.search.workers
        frame = choose_frame(weighted_rows(self.pairs), rows)
        if frame is None or not np.linalg.norm(frame.centre * frame.factors) < FARTHEST_CENTRE:
            return None
        norms = frame._replace(centre=np.zeros(rows.width)).points(rows, workers).norms
        points = frame.points(rows, workers)
        is_nan = np.isnan(points.errors)
        is_regular = ~is_nan & (norms < LONGEST_ROW)
        keys = np.where(is_regular, -norms, np.float32(1) + is_nan)  # then outliers, then NaN
        order = argsort(keys, workers)
        offsets = np.array([0, np.count_nonzero(is_regular), np.count_nonzero(~is_nan)])
        threads = thread_count(workers, rows.data.size * costs.SCREEN_VALUE)
        cells = Cells(points, np.zeros((1, rows.width), np.float32), order, offsets, False, threads)
        index = Index(frame, cells, norms[order] * np.float32(1 + self._error()))
        return index if not self.need.is_lasting or is_small_enough(index.nbytes, rows) else None

    def run_cost(self) -> float:
        hits = costs.HITS_PER_NEIGHBOR * self.need.neighbors
        steps = float(np.dot([1, self.pairs.count_b, hits], self.step_costs()))
        return self.pairs.count_a * (steps + self.query_cost())

    def share_of_pairs(self) -> float:
        return 1

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        (frame, cells, norms), pairs, workers = self.index, self.pairs, self.search.workers
        own = choose_frame(frame.embedding, pairs.a, is_centred=False)
        own = own or frame._replace(centre=np.zeros(pairs.a.width))
        queries, unit = own.points(pairs.a, workers), own.unit * frame.unit
        centre = (frame.centre * frame.factors).astype(np.float32)
        bases = row_products(queries.coordinates, centre[np.newaxis], workers).ravel()

        info = np.finfo(pairs.result_type)
        longest = float(info.max) / 4 / unit / max(float(norms[0]), 1)  # so that no score overflows
        is_outlier = (queries.norms < SHORTEST_QUERY) | (queries.norms > np.float64(longest))
        queries.errors[is_outlier & ~np.isnan(queries.errors)] = np.inf
        pad = self._error() * float(np.linalg.norm(centre.astype(float)))
        margins = unit, pad, pairs.a.width * float(info.tiny)
        fed = consumer, self.need.neighbors, meter, self.search.report
        scan_products(cells, norms, queries, bases, np.arange(pairs.count_a), margins, *fed)

    def _error(self) -> float:
        """Bound the scorer's error and that of a float32 product, relative to the two norms."""
        return 2 * TOLERANCES[self.pairs.result_type.itemsize] + (self.pairs.b.width + 8) * 2.0**-23

    def cell_count(self) -> int:
        return 1
