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


class NearestByTree(KdTree):
    is_fused = True

    def step_costs(self) -> tuple[float, float, float]:
        """Where a consumer has a row scored, a shortlist takes its rough sum."""
        return costs.tree_steps(self.pairs.b.width, has_formula=True)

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
