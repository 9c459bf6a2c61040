from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .engine import Kernel, Source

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
    ) -> None: ...

class RowSource(DenseSource): ...
class TileSource(DenseSource): ...

class Values(NamedTuple):
    lowest: float
    highest: float
    smallest_nonzero: float
    has_nan: bool
    is_whole: bool

def prepare(
    kernel: Kernel, preparation: str, rows: NDArray[Any], threads: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def survey(matrices: Iterable[NDArray[Any]], threads: int) -> Values: ...
