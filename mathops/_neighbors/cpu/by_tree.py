"""The tree fused with each search, which about halves its time."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._pairs import costs
from mathops._pairs.scoring import make_scorer
from mathops._pairs.tree.producer import KdTree
from mathops._sparse_input.types import Compressed

from .graph_size import index_type, most_entries, needing_graph
from .tree_nearest import Nearest
from .tree_within import Within

LEAST_SHARE = 1 / 3  # of the usual cost, once all lanes of a packet go the same way


class NearestByTree(KdTree):
    is_fused = True

    def step_costs(self) -> tuple[float, float, float]:
        """Where a consumer has a row scored, a shortlist takes its rough sum."""
        fork, scan, score = costs.tree_steps(self.pairs.b.width, has_formula=True)
        share = self._share_of_cost()
        return share * fork, share * scan, share * score

    def run_cost(self) -> float:
        return self._share_of_cost() * super().run_cost()

    def query_cost(self) -> float:
        return self._share_of_cost() * super().query_cost()

    def _share_of_cost(self) -> float:
        """Queries that lie denser than the candidates share more of a packet's walk."""
        sparseness = self.pairs.count_b / self.pairs.count_a
        return min(max(sparseness**0.25, LEAST_SHARE), 1)

    def fill(self, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
        job = Nearest(*_arguments(self), distances, indices)
        job.fill(self.search, self.queries, self.threads())


class WithinByTree(KdTree):
    """Counts each query's neighbours, and then writes them in place."""

    is_fused = True

    def step_costs(self) -> tuple[float, float, float]:
        """Each walk is made twice, and a neighbour costs less than in a consumer."""
        fork, scan, _ = super().step_costs()
        return 2 * fork, 2 * scan, -costs.TREE_ENTRY_SAVES

    def graph(self) -> Compressed:
        search, dtype, threads = self.search, self.pairs.result_type, self.threads()
        job = Within(*_arguments(self))
        indptr = job.count(search, self.queries, most_entries(search.pair_count, dtype), threads)
        with needing_graph(size := job.entry_count, dtype):
            data, indices = np.empty(size, dtype), np.empty(size, index_type(size))
        job.fill(self.queries, data, indices, threads, search.report)
        return Compressed(data, indices, indptr, (self.pairs.count_a, self.pairs.count_b))


def _arguments(tree: KdTree) -> tuple[Any, Any, Any]:
    scorer = functools.partial(make_scorer, tree.search)
    return tree.walked, tree.embedding.ruler, scorer
