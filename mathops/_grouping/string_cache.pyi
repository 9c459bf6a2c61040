from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from .string_chunks import Chunk

@final
class StringCache:
    def __init__(
        self, row_count: int, inverse: NDArray[Any] | None, seed: int, threads: int
    ) -> None: ...
    def add(self, chunk: Chunk) -> None: ...
    def candidates(self) -> NDArray[np.int64]: ...
    def relabel(self, labels: NDArray[Any]) -> None: ...
