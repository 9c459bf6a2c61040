from typing import Any, final

from numpy.typing import NDArray

class Tally: ...

@final
class MatrixTally(Tally):
    def __init__(self, matrix: NDArray[Any], count: int) -> None: ...
