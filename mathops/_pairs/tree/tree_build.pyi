from typing import Any

from numpy.typing import ArrayLike, NDArray

from .kd_tree import Tree

def build_nanoseconds(row_count: int, width: int) -> float: ...
def build_tree(
    coordinates: NDArray[Any],
    p: float = 2,
    scale: ArrayLike | None = None,
    half_box: ArrayLike | None = None,
    originals: NDArray[Any] | None = None,
    workers: int | None = None,
    leaf_size: int = 0,
) -> Tree: ...
