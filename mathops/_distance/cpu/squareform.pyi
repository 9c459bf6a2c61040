from typing import Any

from numpy.typing import NDArray

def copy_triangle(
    condensed: NDArray[Any], square: NDArray[Any], expands: bool, threads: int
) -> None: ...
