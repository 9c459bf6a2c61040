from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.scorer import Scorer
from mathops._pairs.ruler import Ruler
from mathops._pairs.search import Search
from mathops._pairs.tree.kd_tree import Tree

@final
class Within:
    def __init__(self, tree: Tree, ruler: Ruler, make_scorer: Callable[[int], Scorer]) -> None: ...
    @property
    def entry_count(self) -> int: ...
    def count(
        self, search: Search, queries: Tree | NDArray[Any], most_entries: int, threads: int
    ) -> NDArray[np.int64]: ...
    def fill(
        self,
        queries: Tree | NDArray[Any],
        data: NDArray[Any],
        indices: NDArray[Any],
        threads: int,
        report: Report,
    ) -> None: ...
