from typing import Any, final

from numpy.typing import NDArray

from mathops._distance.cpu.scorer import Scorer
from mathops._pairs.consumer import Selector
from mathops._sparse_input.types import Compressed

@final
class WithinSelector(Selector):
    def __init__(
        self,
        scorer: Scorer,
        radii: NDArray[Any],
        own_offset: int | None,
        threads: int,
        is_mirrored: bool = ...,
    ) -> None: ...
    def graph(self) -> Compressed: ...
