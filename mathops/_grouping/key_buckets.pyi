from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Labels: TypeAlias = tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None]

class Buckets:
    def __init__(
        self, array: NDArray[Any], sample: NDArray[np.uint64], bucket_count: int, threads: int
    ) -> None: ...
    def values_and_counts(
        self, wants_counts: bool, dtype: np.dtype[Any]
    ) -> tuple[NDArray[Any], NDArray[Any] | None]: ...
    def labels(
        self, is_sorted: bool, wants_inverse: bool, wants_counts: bool, dtype: np.dtype[Any]
    ) -> _Labels: ...
