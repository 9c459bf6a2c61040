from typing import Any, final

from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._cluster.cpu.tally import Tally
from mathops._pairs.tree.kd_tree import Tree
from mathops._pairs.tree.tree_search import TreeSearch

@final
class TreeFeed(TreeSearch):
    def __init__(self, distance: float, *arguments: Any) -> None: ...
    def feed(
        self,
        queries: Tree | NDArray[Any],
        tally: Tally,
        is_triangle: bool,
        threads: int,
        report: Report,
    ) -> None: ...
