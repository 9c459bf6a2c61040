from typing import Any

import numpy as np
from numpy.typing import NDArray

class Kernel:
    dtype: np.dtype[Any]
    def __init__(
        self,
        dtype: np.dtype[Any],
        core: str,
        value: str = ...,
        *,
        form: str = ...,
        exact: str | None = ...,
        p: float = ...,
        root: float = ...,
        divisor: float = ...,
        total: float = ...,
        guard: float = ...,
        floor: float = ...,
        underflow_margin: float | None = ...,
        epsilon: float = ...,
        weights: NDArray[Any] | None = ...,
        half_box: NDArray[Any] | None = ...,
        centre: NDArray[Any] | None = ...,
        column_scale: NDArray[Any] | None = ...,
        matrix: NDArray[Any] | None = ...,
        matrix_scale: NDArray[Any] | None = ...,
        result_scale: float = ...,
    ) -> None: ...

class Source:
    count_a: int
    count_b: int
    pair_cost: float
    @property
    def dtype(self) -> np.dtype[Any]: ...
