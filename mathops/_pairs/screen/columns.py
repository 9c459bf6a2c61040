"""The screen on a few of the columns, for a radius that is tight beside most distances.

Leaving out columns can only shorten the length between two points. So the screen's lower bounds
hold for the whole rows, and there are no upper bounds: each pair that passes is scored.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._distance.cpu.products import row_products
from mathops._distance.rows import Rows
from mathops._pairs import costs
from mathops._pairs.embedding import Embedding, Placement, embed
from mathops._pairs.survey import sample_numbers

from .points import choose_frame
from .producer import Screen

COLUMN_COUNTS = 16, 32, 48, 64, 96, 128, 192, 256, 512, 1024  # of which it takes the cheapest
LEAST_SAVING = 3  # it takes at most one in so many columns
SAMPLED_ROWS = 256  # of each set; one pair in so many squared then costs about a column


class ColumnScreen(Screen):
    """Compares rows in the columns in which they differ most."""

    key = "column screen"

    def applies(self) -> bool:
        radii, is_wide = self.search.radii, self.pairs.b.width >= LEAST_SAVING * COLUMN_COUNTS[0]
        if radii is None or self.need.is_lasting or not (is_wide and super().applies()):
            return False
        # The error of whitened rows follows their whole length.
        return not self.pairs.metric.definition.needs_matrix and bool(np.isfinite(radii).all())

    def least_cost(self) -> float:
        return max(super().least_cost(), 0 if self.is_built else costs.NEGLIGIBLE * costs.SAMPLE)

    @property
    def width(self) -> int:
        if index := self.pairs.b.made.get(self.key):
            return index.cells.depth
        return len(self._choice[0])

    def query_cost(self) -> float:
        """A probe may miss a clump of rows that only the other columns tell apart."""
        passing = self.pairs.count_b * self._choice[1] / (1 + self.is_mirrored)
        return super().query_cost() + passing * self.hit_cost()

    def hit_cost(self) -> float:
        whole_bytes = self.pairs.b.width * self.pairs.arithmetic.itemsize
        return super().hit_cost() + costs.PAIR_ALONE + costs.READ_BYTE * whole_bytes

    def embedding(self) -> Embedding | None:
        if (whole := embed(self.pairs)) is None:
            return None
        columns = self._choice[0]
        return whole._replace(
            place=functools.partial(_take_columns, whole.place, columns),
            ruler=whole.ruler.without_upper_bounds(),
            scale=None if whole.scale is None else whole.scale[columns],
        )

    @cached_property
    def _choice(self) -> tuple[NDArray[np.intp], float]:
        """Return the columns, and the share of the sampled pairs that pass only in them."""
        pairs, embedding = self.pairs, embed(self.pairs)
        if embedding is None or (frame := choose_frame(embedding, pairs.b)) is None:
            return np.arange(COLUMN_COUNTS[0]), 1
        assert self.search.radii is not None
        queries = sample_numbers(pairs.count_a, SAMPLED_ROWS)
        candidates = (sample_numbers(pairs.count_b, SAMPLED_ROWS) + 1) % pairs.count_b
        a = frame.points(pairs.a.take(queries), 1).coordinates
        b = frame.points(pairs.b.take(candidates), 1).coordinates
        reaches = np.array([embedding.ruler.reach_of(r) for r in self.search.radii[queries]])
        widest = np.argsort(-np.minimum(np.abs(b), 1).sum(axis=0), kind="stable")  # no row decides

        def share_within(count: int) -> float:
            x, y = a[:, widest[:count]], b[:, widest[:count]]
            squares = np.add.outer((x * x).sum(axis=1), (y * y).sum(axis=1))
            squares -= 2 * row_products(x, y, 1)
            return float((np.sqrt(np.abs(squares)) <= reaches[:, np.newaxis] / frame.unit).mean())

        near = share_within(pairs.b.width)
        counts = [count for count in COLUMN_COUNTS if LEAST_SAVING * count <= pairs.b.width]
        shares = {count: max(share_within(count) - near, 0) for count in counts}
        count = min(
            counts, key=lambda count: self.pair_cost(count) + shares[count] * self.hit_cost()
        )
        return np.sort(widest[:count]), shares[count]


def _take_columns(
    place: Placement, columns: NDArray[np.intp], rows: Rows, workers: int | None
) -> NDArray[Any]:
    return place(rows, workers).take(columns, axis=1)
