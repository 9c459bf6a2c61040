"""The k-d tree as a producer."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._base.sampling import spread_over
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.embedding import Embedding, embed, has_embedding
from mathops._pairs.producer import Meter, Producer

from .kd_tree import MOST_COLUMNS, MOST_ROWS, PACKET_ROWS, Tree
from .tree_build import build_nanoseconds, build_tree
from .tree_scan import TreeScan
from .tree_search import FEWEST_ORDERED

WIDEST_UNSURVEYED = 5  # columns; in so few a tree prunes well on any rows, so none are sampled
MASKED = "masked tree"  # the key under which the candidates keep the last one, with its mask
SAMPLED_RUNS = 32  # of queries; seven in eight must be compact for their order to be kept


class KdTree(Producer):
    """Visits only the boxes that are within a query's limit."""

    is_probed = True

    @property
    def key(self) -> Hashable:
        return "tree", self.pairs.arithmetic, self.pairs.result_type

    @property
    def embedding(self) -> Embedding:
        embedding = embed(self.pairs)
        assert embedding is not None
        return embedding

    def applies(self) -> bool:
        pairs = self.pairs
        fits = pairs.b.width <= MOST_COLUMNS and max(pairs.count_a, pairs.count_b) <= MOST_ROWS
        return fits and has_embedding(pairs)

    def build_cost(self) -> float:
        count, width = self.pairs.count_b, self.pairs.b.width
        looking = 2 * costs.SAMPLE if width > WIDEST_UNSURVEYED else 0
        return costs.TREE_SETUP + looking + build_nanoseconds(count, width)

    def build(self, leaf_size: int = 0) -> Tree | None:
        if (embedding := embed(self.pairs)) is None:
            return None
        rows, workers = self.pairs.b, self.search.workers
        norm = embedding.p, embedding.scale, embedding.half_box
        originals = None if embedding.keeps_rows else rows.data
        return build_tree(embedding.place(rows, workers), *norm, originals, workers, leaf_size)

    def run_cost(self) -> float:
        width, scanned = self.pairs.b.width, None
        if width > WIDEST_UNSURVEYED:
            scanned = self.survey.rows_within(costs.TREE_REACH) * (1 + width / costs.TREE_COLUMNS)
        per_query = costs.tree_query(width, self.need.neighbors, scanned) + self._sorting_cost()
        return self.pairs.count_a * per_query / (1 + self.is_mirrored)

    def step_costs(self) -> tuple[float, float, float]:
        fork, scan, score = costs.tree_steps(self.pairs.b.width, self.embedding.ruler.has_formula)
        return fork, scan, score + self.need.pair_cost

    def query_cost(self) -> float:
        return costs.tree_query(0, self.need.neighbors, 0) + self._sorting_cost()

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        scan = TreeScan(self.walked, self.embedding.ruler, consumer, meter)
        scan.feed(self.queries, self.search.report)

    def probe(self, count: int) -> Meter:
        _ = self.walked  # the probe must walk the same tree as the whole search
        return super().probe(count)

    @property
    def walked(self) -> Tree:
        """The index; or, where that is quicker, a copy with only the rows in the mask."""
        where, made = self.search.where, self.pairs.b.made
        if where is None:
            return self.index
        if made.get(MASKED, [None])[0] is not where:
            skipping, copying = self.mask_costs()
            if skipping <= copying:
                return self.index
            made[MASKED] = where, self.index.restricted(where)
        return made[MASKED][1]

    def mask_costs(self) -> tuple[float, float]:
        """Estimate what a mask adds to the walks, and what it takes to drop its rows instead."""
        count, width = self.pairs.count_b, self.pairs.b.width
        if not (share := self.survey.share_in_mask):
            return 0, 0
        walking = self.pairs.count_a * costs.tree_query(min(width, 4), self.need.neighbors)
        growth = share**-costs.MASKED_POWER - 1 + costs.MASKED_TESTS
        return walking * growth, count * (costs.RESTRICTED_ROW + width)

    @cached_property
    def queries(self) -> Tree | NDArray[Any]:
        """A tree of the queries, whose leaves are packets; or coordinates, if they need none."""
        if self.pairs.a is self.pairs.b:
            return self.index
        coordinates = self.embedding.place(self.pairs.a, self.search.workers)
        if not self._sorting_cost() or _are_in_order(coordinates, self.index):
            return coordinates
        # Queries need not be told apart more finely than the candidates lie.
        scale, leaf_size = self.embedding.scale, self.pairs.count_a // self.pairs.count_b
        return build_tree(coordinates, 2, scale, workers=self.search.workers, leaf_size=leaf_size)

    def forget(self) -> None:
        super().forget()
        self.pairs.b.made.pop(MASKED, None)

    def _sorting_cost(self) -> float:
        sorts = self.pairs.a is not self.pairs.b and self.pairs.count_a >= FEWEST_ORDERED
        return build_nanoseconds(1, self.pairs.a.width) if sorts else 0


def _are_in_order(queries: NDArray[Any], tree: Tree) -> bool:
    """Tell whether runs of queries are no wider than the tree's leaves, as on a grid or a track."""
    _, nodes, boxes = tree.parts()
    leaves = spread_over(len(nodes), 4 * SAMPLED_RUNS)
    leaves = leaves[nodes["children"][leaves] <= 0]
    starts = spread_over(len(queries) - PACKET_ROWS, SAMPLED_RUNS)
    with np.errstate(all="ignore"):
        runs = np.ptp(queries[starts[:, np.newaxis] + np.arange(PACKET_ROWS)], axis=1)
        runs, sides = (
            np.sort((x * tree.scale).max(axis=1)) for x in (runs, np.ptp(boxes[leaves], 2))
        )
    return len(sides) > 0 and bool(runs[-1 - len(runs) // 8] <= sides[len(sides) // 2])
