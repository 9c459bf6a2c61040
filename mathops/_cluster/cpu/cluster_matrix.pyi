from typing import Any, final

from numpy.typing import NDArray

from .merging import Clusters

@final
class SquareClusters(Clusters):
    def __init__(self, method: str, matrix: NDArray[Any], largest: float, threads: int) -> None: ...

@final
class CondensedClusters(Clusters):
    def __init__(
        self, method: str, vector: NDArray[Any], count: int, largest: float, threads: int
    ) -> None: ...
