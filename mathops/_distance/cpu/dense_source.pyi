from typing import Any, final

from numpy.typing import NDArray

from .engine import Kernel, Source

NARROW_DEPTH: int

class DenseSource(Source):
    def __init__(
        self,
        kernel: Kernel,
        a: NDArray[Any],
        b: NDArray[Any],
        count_a: int,
        count_b: int,
        stats_a: NDArray[Any] | None = ...,
        stats_b: NDArray[Any] | None = ...,
        originals: tuple[NDArray[Any], NDArray[Any]] | None = ...,
        original_stats: tuple[NDArray[Any], NDArray[Any]] | None = ...,
    ) -> None: ...

@final
class RowSource(DenseSource): ...

class TileSource(DenseSource): ...
