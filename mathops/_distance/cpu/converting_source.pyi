from typing import Any

from numpy.typing import NDArray

from .engine import Kernel, Source

class ConvertingSource(Source):
    def __init__(
        self, kernel: Kernel, a: NDArray[Any], b: NDArray[Any], count_a: int, count_b: int
    ) -> None: ...
