from typing import Any

import numpy as np
from numpy.typing import NDArray

class Ruler:
    pad_per_length: float
    has_formula: bool
    def __init__(
        self,
        form: str,
        p: float,
        dtype: np.dtype[Any],
        *,
        least: float,
        most: float,
        pad: float = 0.0,
        pad_per_length: float = 0.0,
        horizon: float = ...,
        least_of_infinite: float = ...,
    ) -> None: ...
    def without_upper_bounds(self) -> Ruler: ...
    def reach_of(self, distance: float) -> float: ...
    def use_formula(
        self,
        weights: NDArray[Any] | None = None,
        half_box: NDArray[Any] | None = None,
        takes_root: bool = False,
        lowest_sum: float = 0.0,
    ) -> None: ...
