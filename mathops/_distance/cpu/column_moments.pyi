from typing import Any

from numpy.typing import NDArray

def centre_columns(
    columns: NDArray[Any], exponent_of_zero: int, threads: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]: ...
