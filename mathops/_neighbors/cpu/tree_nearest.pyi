from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.scorer import Scorer
from mathops._pairs.ruler import Ruler
from mathops._pairs.search import Search
from mathops._pairs.tree.kd_tree import Tree

@final
class Nearest:
    def __init__(
        self,
        tree: Tree,
        ruler: Ruler,
        make_scorer: Callable[[int], Scorer],
        distances: NDArray[Any],
        indices: NDArray[np.intp],
    ) -> None: ...
    def fill(self, search: Search, queries: Tree | NDArray[Any], threads: int) -> None: ...
