from typing import Any, final

from numpy.typing import NDArray

from .engine import Kernel, Source
from .prepare import _Matrix

NARROW_DEPTH: int
SLAB_DEPTH: int

class DenseSource(Source):
    def __init__(
        self,
        kernel: Kernel,
        a: _Matrix,
        b: _Matrix,
        count_a: int,
        count_b: int,
        stats_a: NDArray[Any] | None = ...,
        stats_b: NDArray[Any] | None = ...,
        originals: tuple[_Matrix, _Matrix] | None = ...,
        original_stats: tuple[NDArray[Any], NDArray[Any]] | None = ...,
    ) -> None: ...

@final
class RowSource(DenseSource): ...

class TileSource(DenseSource): ...
