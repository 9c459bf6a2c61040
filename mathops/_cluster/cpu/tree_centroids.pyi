from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._pairs.tree.kd_tree import Tree

from .centroids import Centroids

@final
class TreeCentroids(Centroids):
    def __init__(
        self,
        method: str,
        points: NDArray[np.float64],
        sizes: NDArray[Any],
        scales: NDArray[np.float64],
        exponent: int,
        threads: int,
        tree: Tree,
    ) -> None: ...
    @property
    def step_count(self) -> int: ...
    def probe(self, clusters: NDArray[np.intp]) -> float: ...
