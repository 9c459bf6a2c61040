from typing import Any, final

from numpy.typing import NDArray

from .merging import Clusters

class StoredClusters(Clusters):
    def __init__(
        self, method: str, matrix: NDArray[Any], count: int, largest: float, threads: int
    ) -> None: ...

@final
class SquareClusters(StoredClusters): ...

@final
class CondensedClusters(StoredClusters): ...
