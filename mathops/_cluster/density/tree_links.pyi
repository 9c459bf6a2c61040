from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._cluster.results import DBSCANResult
from mathops._distance.cpu.scorer import Scorer
from mathops._pairs.ruler import Ruler
from mathops._pairs.tree.kd_tree import Tree

@final
class TreeLinks:
    def __init__(
        self,
        tree: Tree,
        ruler: Ruler,
        make_scorer: Callable[[int], Scorer],
        eps: float,
        weights: NDArray[np.int64] | None,
        least: int,
    ) -> None: ...
    @property
    def reaches_infinity(self) -> bool: ...
    def cluster(self, budget: float, threads: int, report: Report) -> DBSCANResult | None: ...
